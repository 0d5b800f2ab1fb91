import json
import ssl
import traceback

import pytest
import trustme

from streamsfa.service.sinks import Message
from streamsfa.service.sinks.webhook import WebhookSettings, WebhookSink
from tests.mqtt.broker import HOST, free_port
from tests.mqtt.receiver import Receiver

EVENT = {"asset": "<!here>", "kind": "alarm_start", "message": "flow 29.1, expected 32.0"}
MESSAGES = [Message("event", EVENT["asset"], json.dumps(EVENT).encode())]
SECRET = "s3cret"


def open_sink(base, **settings):
    return WebhookSink(WebhookSettings(**settings), base)


def shown(error):
    return "".join(traceback.format_exception(error.value))


def test_an_event_is_posted_with_a_token_and_a_line_for_people(receiver, tmp_path, monkeypatch):
    (tmp_path / "url").write_text(f"{receiver.url}/hook/{SECRET}\n")
    monkeypatch.setenv("TOKEN", "abc")
    sink = open_sink(tmp_path, url_file="url", token_env="TOKEN")
    assert sink.send(MESSAGES * 2) == 1
    ((path, headers),) = receiver.requests
    assert (path, headers["Authorization"]) == (f"/hook/{SECRET}", "Bearer abc")
    assert headers["Content-Type"] == "application/json"
    assert receiver.accepted == [{**EVENT, "text": "&lt;!here&gt;: flow 29.1, expected 32.0"}]
    assert sink.name == receiver.url


@pytest.mark.parametrize(
    ("answer", "failure"),
    [
        *((status, OSError) for status in (302, 307, 401, 404, 429, 503)),
        *((status, ValueError) for status in (400, 413, 422)),
        (b"", OSError),
        (f"what is {SECRET}?\r\n".encode(), OSError),
    ],
)
def test_a_failure_says_whether_to_retry_and_shows_no_secret(receiver, tmp_path, answer, failure):
    receiver.answers = [answer]
    sink = open_sink(tmp_path, url=f"{receiver.url}/{SECRET}?key={SECRET}")
    with pytest.raises(failure) as error:
        sink.send(MESSAGES)
    assert SECRET not in shown(error)
    assert len(receiver.requests) == 1


def test_a_server_that_is_away_is_retried(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    with pytest.raises(OSError, match="cannot connect") as error:
        open_sink(tmp_path, url=f"http://{HOST}:{free_port()}/{SECRET}").send(MESSAGES)
    assert SECRET not in shown(error)


def test_a_certificate_that_nobody_vouches_for_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert(HOST).configure_cert(context)
    receiver = Receiver()
    receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
    with receiver, pytest.raises(OSError, match="certificate verify failed"):
        open_sink(tmp_path, url=receiver.url.replace("http", "https")).send(MESSAGES)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"url": f"http://{HOST}/{SECRET}", "url_env": "URL"},
        {"url": f"ftp://{HOST}/{SECRET}"},
        {"url": f"http://{HOST}/{SECRET} x"},
        {"url": f"http://{HOST}:{SECRET}/"},
        {"url": f"http://me:{SECRET}@{HOST}/"},
        {"url_env": f"http://{HOST}/{SECRET}"},
        {"url": f"http://{HOST}/", "token_file": "token"},
    ],
)
def test_bad_settings_are_refused_without_showing_a_secret(tmp_path, settings):
    (tmp_path / "token").write_text(f"{SECRET}\nX-Other: 1")
    with pytest.raises(ValueError, match=r"url|token") as error:
        open_sink(tmp_path, **settings)
    assert SECRET not in shown(error)
