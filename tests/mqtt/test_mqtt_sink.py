"""The MQTT sink behind a real outbox, against a real broker."""

import json
import re
import select
import signal
import socket
import socketserver
import threading
from contextlib import closing, contextmanager

import jinja2
import pytest

from streamsfa.service.sinks.mqtt import echo
from streamsfa.service.sinks.mqtt.sink import MqttSink, MqttSinkSettings
from streamsfa.service.sinks.outbox import Outbox
from streamsfa.service.store.database import Store
from streamsfa_connectors.mqtt.topics import TopicPattern
from tests.mqtt.broker import HOST, PATIENCE, Mosquitto, paused, wait_for

ALARM = b'{"kind":"alarm_start"}'
REMOVED = b'{"kind":"removed"}'


class Feed:
    """Puts messages into a sink's outbox, as the daemon does."""

    def __init__(self, store, sink):
        self.store, self.sink, self.failures = store, sink, []
        self.outbox = Outbox(store, "sink mqtt 1", sink, self.failures.append)
        self.outbox.start()

    def put(self, *messages):
        for kind, asset, body in messages:
            if kind != "status":
                self.outbox.put(0, kind, asset, body + b"\n")
        with self.store.transaction():
            self.outbox.commit(0, {m[1]: m[2] for m in messages if m[0] == "status"})

    def deliver(self, *messages):
        self.put(*messages)
        self.wait_until_left(0)

    def wait_until_left(self, count):
        wait_for(lambda: self.outbox.state.waiting == count and not self.outbox.delivering)

    def wait_for_detail(self, text):
        wait_for(lambda: text in self.outbox.state.detail)
        assert not self.outbox.state.ok

    def close(self):
        self.outbox.sync()
        self.outbox.stop()
        self.outbox._thread.join(PATIENCE)
        assert not self.failures


@pytest.fixture
def open_feed(tmp_path):
    feeds = []

    def start(url, **settings):
        sink = MqttSink(MqttSinkSettings(url=url, **settings), tmp_path, "s", "https://edge/")
        feeds.append(Feed(store, sink))
        return feeds[-1]

    with closing(Store(tmp_path)) as store:
        yield start
        for feed in feeds:
            feed.close()


@pytest.fixture(params=["max_queued_messages 1000", "max_queued_messages 0"])
def guarded(program, tmp_path, request):
    """Starts a broker with these access rules. With no queue limit, it hangs up after a denial."""

    def start(*rules):
        (tmp_path / "acl").write_text("".join(f"topic {rule}\n" for rule in rules))
        return Mosquitto(program("mosquitto"), tmp_path, f"acl_file {tmp_path}/acl", request.param)

    return start


def readings(count, asset="pump"):
    return "reading", asset, b"\n".join(b"%d" % number for number in range(count))


def retained(broker):
    """Return all that the broker retains. It sends that before a later message."""
    with broker.listen("#") as heard:
        broker.publish([("end", b"")])
        wait_for(lambda: any(message.topic == "end" for message in heard))
    return {message.topic: message.payload for message in heard if message.retain}


def test_each_kind_has_its_topic_and_a_name_stays_one_level(broker, open_feed, version):
    with broker.listen("#") as heard:
        feed = open_feed(broker.url, prefix="site", version=version, home_assistant=True)
        feed.deliver(*((kind, "a/#\0", b"{}") for kind in ("reading", "event", "status")))
        wait_for(lambda: heard and heard[-1].topic.endswith("readings"))
    topics = {message.topic for message in heard}
    assert topics > {f"site/a%2F%23%00/{level}" for level in ("readings", "events", "status")}
    own = [TopicPattern(text) for text in MqttSinkSettings(url=broker.url, prefix="site").filters]
    assert all(any(it.match(topic) for it in own) for topic in topics)
    assert not any(it.match("site/pump/data") for it in own)


def test_after_an_outage_events_go_first_and_readings_keep_their_order(broker, tmp_path, version):
    sink = MqttSink(MqttSinkSettings(url=broker.url, version=version), tmp_path, "s")
    broker.stop()
    with closing(Store(tmp_path)) as store:
        with closing(Feed(store, sink)) as feed:
            feed.put(readings(1200), ("event", "pump", ALARM))
            feed.wait_for_detail("cannot connect")
        broker.start()
        with broker.listen("streamsfa/pump/+") as heard, closing(Feed(store, sink)):
            wait_for(lambda: heard and heard[-1].payload == b"1199")
    assert [message.payload for message in heard] == [ALARM, *readings(1200)[2].split()]


def test_a_broker_that_hangs_is_reported_and_gets_nothing_twice(broker, open_feed, monkeypatch):
    feed = open_feed(broker.url)
    feed.deliver(("event", "pump", ALARM))
    monkeypatch.setattr("streamsfa.service.sinks.outbox.STALLED_SECONDS", 0.2)
    with broker.listen("streamsfa/+/readings") as heard:
        with paused(broker.process):
            feed.put(readings(2))
            feed.wait_for_detail("does not answer")
        feed.deliver(("reading", "pump", b"last"))
        wait_for(lambda: heard and heard[-1].payload == b"last")
    assert [message.payload for message in heard] == [b"0", b"1", b"last"]


def test_the_latest_status_is_retained_even_by_a_broker_that_forgot(broker, open_feed):
    feed = open_feed(broker.url, home_assistant=True)
    feed.deliver(("status", "pump", b"old"))
    feed.deliver(("status", "pump", b"new"))
    before = retained(broker)
    assert before["streamsfa/pump/status"] == b"new"
    broker.stop()
    (broker.folder / "mosquitto.db").unlink()
    broker.start()
    wait_for(lambda: retained(broker) == before)


def test_removing_an_asset_clears_all_that_is_retained_for_it(broker, open_feed):
    feed = open_feed(broker.url, home_assistant=True)
    feed.deliver(("status", "fan", b"{}"))
    without_pump = retained(broker)
    feed.deliver(("status", "pump", b"{}"))
    assert len(retained(broker)) == len(without_pump) + 5
    feed.deliver(("event", "pump", REMOVED), ("status", "pump", None))
    assert retained(broker) == without_pump
    broker.restart()
    feed.deliver(("event", "fan", ALARM))
    assert retained(broker) == without_pump


@pytest.mark.parametrize("clean", [True, False])
def test_presence_turns_offline_however_the_connection_ends(broker, open_feed, version, clean):
    with broker.listen("streamsfa/daemon") as heard:
        feed = open_feed(broker.url, version=version)
        wait_for(lambda: heard)
        feed.close() if clean else feed.sink._publisher._client.socket().shutdown(socket.SHUT_RDWR)
        wait_for(lambda: len(heard) > 1)
    assert [message.payload for message in heard[:2]] == [b"online", b"offline"]


def test_a_refused_login_is_named(program, tmp_path, open_feed, version):
    with Mosquitto(program("mosquitto"), tmp_path, users={"edge": "s3cret"}) as broker:
        open_feed(broker.url, version=version).wait_for_detail("Not authorized")


def test_by_default_what_a_broker_denies_is_reported_and_kept_until_allowed(guarded, open_feed):
    with guarded("read #") as broker, broker.listen("streamsfa/pump/+") as heard:
        feed = open_feed(broker.url)
        feed.put(readings(3), ("event", "pump", ALARM), ("status", "pump", b"{}"))
        feed.wait_until_left(5)
        feed.wait_for_detail("refused streamsfa/pump/events")
        (broker.folder.parent / "acl").write_text("topic readwrite #\n")
        broker.process.send_signal(signal.SIGHUP)  # read the file again
        wait_for(lambda: len(heard) == 5 and feed.outbox.state.ok)
    assert sorted(message.payload for message in heard) == [b"0", b"1", b"2", ALARM, b"{}"]


@pytest.mark.parametrize("allowed", ["read #", "readwrite streamsfa/daemon"])
def test_what_a_broker_discards_under_3_1_1_is_reported(guarded, open_feed, monkeypatch, allowed):
    monkeypatch.setattr(echo, "ECHO_SECONDS", 0.5)
    with guarded(allowed) as broker:
        feed = open_feed(broker.url, version="3.1.1")
        feed.put(("event", "pump", ALARM))
        wait_for(lambda: re.search("did not pass it on|was lost", feed.outbox.state.detail))
        settings = MqttSinkSettings(url=broker.url, version="3.1.1")
        with pytest.raises(OSError, match=r"did not pass it on|gave no answer"):
            MqttSink(settings, broker.folder, "check").send_test()
        (broker.folder.parent / "acl").write_text("topic readwrite #\n")
        broker.process.send_signal(signal.SIGHUP)
        wait_for(lambda: feed.deliver(("event", "pump", ALARM)) or feed.outbox.state.ok)


def test_a_broker_that_passes_messages_on_under_3_1_1_is_not_doubted(broker, open_feed):
    feed = open_feed(broker.url, version="3.1.1", home_assistant=True)
    feed.deliver(("status", "pump", b"{}"), readings(500), ("event", "pump", ALARM))
    wait_for(lambda: not feed.sink._publisher.echoes.awaited)
    assert feed.outbox.state.ok


def test_one_denied_topic_neither_holds_up_nor_repeats_the_others(guarded, open_feed):
    rules = "readwrite streamsfa/fan/#", "write streamsfa/daemon"
    with guarded(*rules) as broker, broker.listen("streamsfa/fan/+") as heard:
        feed = open_feed(broker.url)
        for _ in range(3):
            feed.put(readings(2), ("event", "pump", ALARM), ("event", "fan", ALARM))
            feed.put(readings(2, "fan"))
        feed.wait_until_left(9)
        feed.put(("reading", "fan", b"last"))
        wait_for(lambda: heard and heard[-1].payload == b"last")
        feed.wait_for_detail("streamsfa/pump/events")
    assert len(heard) == 3 * 3 + 1


@pytest.mark.parametrize(
    "limit", ["max_qos 0", "retain_available false", "max_inflight_messages 2"]
)
def test_a_brokers_stated_limits_are_kept_to(program, tmp_path, open_feed, limit):
    with Mosquitto(program("mosquitto"), tmp_path, limit) as broker:
        feed = open_feed(broker.url)
        feed.deliver(("status", "pump", b"{}"), ("event", "pump", ALARM), readings(300))
        assert feed.outbox.state.ok
        assert len(re.findall(r"New client connected .* as s ", broker.log)) == 1
        feed.close()


@pytest.mark.parametrize("limit", ["max_packet_size 200", "message_size_limit 200"])
def test_a_message_that_is_too_large_holds_up_no_other(program, tmp_path, open_feed, limit):
    with Mosquitto(program("mosquitto"), tmp_path, limit) as broker:
        feed = open_feed(broker.url)
        with broker.listen("streamsfa/+/events") as heard:
            feed.put(("event", "pump", b'{"a":"%0300d"}' % 0), ("event", "fan", ALARM))
            assert wait_for(lambda: heard)[0].payload == ALARM
        feed.wait_until_left(1)
        feed.wait_for_detail("streamsfa/pump/events")


class _Picky(socketserver.StreamRequestHandler):
    """A broker of a kind that Mosquitto cannot play: it speaks only 3.1.1 unless it has a `window`,
    and hangs up on a topic that it denies, or on more unanswered messages than its window."""

    def packet(self):
        kind, length, shift = self.rfile.read(1)[0] >> 4, 0, 0
        while True:
            byte = self.rfile.read(1)[0]
            length, shift = length | (byte & 127) << shift, shift + 7
            if byte < 128:
                return kind, self.rfile.read(length)

    def handle(self):
        window, v5 = self.server.window, self.packet()[1][6] == 5
        if v5 and not window:
            return
        self.wfile.write(b"\x20\x06\0\0\x03\x21\0%c" % window if v5 else b"\x20\x02\0\0")
        while (packet := self.packet())[0] == 3:
            unanswered = [packet[1]]
            while v5 and select.select([self.connection], [], [], 0.02)[0]:
                unanswered.append(self.packet()[1])
            self.server.most_unanswered = max(self.server.most_unanswered, len(unanswered))
            for body in unanswered:
                end = 2 + int.from_bytes(body[:2])
                if b"denied" in body[:end]:
                    return
                self.server.heard.append(body[end + 2 + v5 :])
                self.wfile.write(b"\x40\x02" + body[end : end + 2])

    rbufsize = 0


@contextmanager
def picky_broker(window=0):
    with socketserver.ThreadingTCPServer((HOST, 0), _Picky) as server:
        server.window, server.heard, server.most_unanswered = window, [], 0
        server.url, server.daemon_threads = f"mqtt://{HOST}:{server.server_address[1]}", True
        server.handle_error = lambda *client: None  # of a client that has left
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_an_older_broker_that_hangs_up_on_one_topic_gets_the_others(open_feed):
    with picky_broker() as broker:
        feed = open_feed(broker.url)
        feed.put(("event", "denied", ALARM), ("event", "fan", ALARM), readings(50, "fan"))
        feed.wait_for_detail("refused streamsfa/denied/events: it hung up")
        feed.wait_until_left(1)
    assert [it for it in broker.heard if it != b"online"] == [ALARM, *readings(50)[2].split()]


@pytest.mark.parametrize("answer", [b"HTTP/1.1 400 Bad Request\r\n\r\n", b"\x20\x03\0\xfe\0"])
def test_a_port_that_does_not_speak_mqtt_is_named(open_feed, answer):
    with picky_broker() as server:
        server.finish_request = lambda connection, address: connection.sendall(answer)
        open_feed(server.url).wait_for_detail("check the port")


def test_no_more_messages_are_unanswered_than_the_broker_allows(open_feed):
    with picky_broker(window=10) as broker:
        open_feed(broker.url).deliver(readings(60))
    assert 1 < broker.most_unanswered <= 10


def test_home_assistant_is_given_what_its_schema_asks_for(broker, open_feed):
    name = "Süd/{{ pump }} #1"
    status = {"status": "alarm", "wear": None, "score": 2.5, "episode": 3, "silent": False}
    open_feed(broker.url, home_assistant=True).deliver(
        ("status", name, json.dumps(status).encode())
    )
    kept = retained(broker)

    def rendered(part, topic):
        if "value_template" not in part:
            return kept[topic].decode()
        return jinja2.Template(part["value_template"]).render(value_json=json.loads(kept[topic]))

    states, unique_ids, devices = {}, set(), set()
    for topic in (topic for topic in kept if not topic.startswith("streamsfa/")):
        assert re.fullmatch(r"homeassistant/(binary_)?sensor(/[a-zA-Z0-9_-]+){2}/config", topic)
        config = json.loads(kept[topic])
        assert config.keys() <= {
            *("name", "unique_id", "state_topic", "value_template", "device", "origin"),
            *("availability", "availability_mode", "device_class", "options", "state_class"),
            "suggested_display_precision",
        }
        device = config["device"]
        assert device.keys() <= {"identifiers", "name", "manufacturer", "configuration_url"}
        assert device["name"] == name
        assert device["configuration_url"].startswith("https://edge/#asset=S%C3%BCd%2F")
        assert {rendered(it, it["topic"]) for it in config["availability"]} == {"online"}
        states[config["name"]] = rendered(config, config["state_topic"])
        if "options" in config:  # these need the class "enum", and rule out a state class
            assert (config["device_class"], config.get("state_class")) == ("enum", None)
            assert states[config["name"]] in config["options"]
        unique_ids.add(config["unique_id"])
        devices.update(device["identifiers"])
    assert states == {"Status": "alarm", "Wear": "None", "Score": "2.5", "Problem": "ON"}
    assert (len(unique_ids), len(devices)) == (4, 1)


def test_a_test_message_leaves_the_presence_alone_and_reports_a_denial(guarded, tmp_path):
    with guarded("readwrite streamsfa/#") as broker, broker.listen("streamsfa/#") as heard:
        assert MqttSink(MqttSinkSettings(url=broker.url), tmp_path, "s").send_test()
        with pytest.raises(OSError, match="Not authorized"):
            MqttSink(MqttSinkSettings(url=broker.url, prefix="other"), tmp_path, "s").send_test()
        assert [message.topic for message in wait_for(lambda: heard)] == ["streamsfa/test/events"]


def test_readings_can_be_left_out(tmp_path):
    settings = MqttSinkSettings(url="mqtt://127.0.0.1", readings=False)
    assert MqttSink(settings, tmp_path, "s").kinds == ("event", "status")


@pytest.mark.parametrize("prefix", ["", "a/#", "$SYS", "a/{asset}"])
def test_a_prefix_must_be_a_plain_topic(prefix):
    with pytest.raises(ValueError, match="no wildcard"):
        MqttSinkSettings(url="mqtt://127.0.0.1", prefix=prefix)
