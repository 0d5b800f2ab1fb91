import logging
import shutil
import subprocess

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


@pytest.fixture(scope="session")
def namespace():
    """The start of a command line that may mount things, which no other process then sees."""
    command = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*command, "true"]):
        pytest.skip("mount namespaces are not available")
    return command
