import logging

import pytest

from tests.mqtt.broker import Mosquitto
from tests.service.site import Site


@pytest.fixture
def site(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    made = Site(tmp_path / "site")
    yield made
    for process in made.processes:
        with process:
            process.kill()


@pytest.fixture
def broker(program, tmp_path):
    with Mosquitto(program("mosquitto"), tmp_path) as running:
        yield running
