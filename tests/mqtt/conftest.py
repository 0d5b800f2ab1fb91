import pytest

from tests.mqtt.broker import HOST, Mosquitto
from tests.mqtt.receiver import Receiver


@pytest.fixture
def broker(program, tmp_path):
    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        yield broker


@pytest.fixture(params=["3.1.1", "5"])
def version(request):
    return request.param


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    with Receiver() as receiver:
        yield receiver
