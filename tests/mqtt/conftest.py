import pytest

from tests.mqtt.broker import Mosquitto


@pytest.fixture
def broker(program, tmp_path):
    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        yield broker
