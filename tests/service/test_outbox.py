"""A daemon whose sinks are away, refuse messages, fall behind, or are removed."""

import json
import signal
import time
from contextlib import closing
from itertools import chain, cycle, islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsfa.service.sinks import Sink, dispatch, outbox, queues, slots
from streamsfa.service.sinks.queues import ReadingQueue
from streamsfa.service.sinks.webhook import WebhookSink
from streamsfa.service.store.database import Store
from tests.mqtt.broker import HOST, free_port, paused, wait_for
from tests.mqtt.receiver import Receiver
from tests.service.site import FILES, JSONL, MONITOR, PATIENCE, seqs, stop, up_to


class Hook(Receiver):
    """A webhook that answers `code`."""

    def __init__(self, code):
        super().__init__()
        self.code, self.judge = code, lambda body: self.code

    def table(self, path="", more=""):
        return f'[[sink]]\ntype = "webhook"\nurl = "{self.url}/{path}"\n{more}'

    @property
    def kinds(self):
        return [event["kind"] for event in self.accepted if not event["kind"].startswith("drift")]


@pytest.fixture
def hook(site, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    with Hook(503) as server:
        site.configure(MONITOR, FILES, JSONL, server.table())
        yield server


def mqtt_sink(url):
    return f'[[sink]]\ntype = "mqtt"\nurl = "{url}"\n'


def sink_state(daemon, index=-1):
    return daemon.overview().sinks[index]


def test_events_outlast_a_dead_sink_and_a_kill_and_arrive_once_in_order(site, hook):
    site.append(0, 300)
    site.append(300, 330, fault=12)
    process = site.spawn()
    site.wait_for_lines(330)
    site.command("ack", "pump")
    stop(process, signal.SIGKILL)
    with site.running() as daemon:
        wait_for(lambda: "503" in sink_state(daemon).detail)
        hook.code = 204
        wait_for(lambda: not daemon.overview().counters.outbox)
    kinds = [kind for kind in hook.kinds if kind != "escalation"]
    assert kinds == ["baseline_learned", "alarm_start", "acknowledged"]


def test_a_dead_sink_holds_up_nothing_and_loses_only_its_oldest_readings(
    site, hook, broker, caplog
):
    broker.stop()
    hook.code = 204
    site.configure(MONITOR, FILES, JSONL, hook.table(), mqtt_sink(broker.url) + "outbox_mb = 0.1")
    with site.running() as daemon:
        wait_for(lambda: not sink_state(daemon).ok)
        for end in range(100, 1100, 100):
            site.append(end - 100, end, fault=12 * (end == 1000))
            site.wait_for_seq(daemon, end)
        wait_for(lambda: "alarm_start" in hook.kinds)
        state = sink_state(daemon)
    assert seqs(site.readings()) == up_to(1000)
    assert state.dropped > 500
    assert "oldest readings are being dropped" in state.detail
    assert "its outbox is full" in caplog.text
    broker.start()
    with broker.listen("streamsfa/pump/+") as heard, site.running():
        wait_for(lambda: heard and b'"seq":1000' in heard[-1].payload and "read" in heard[-1].topic)

    def of(level):
        return [json.loads(it.payload) for it in heard if it.topic.endswith(level)]

    assert seqs(of("readings")) == up_to(1000)[state.dropped :]
    assert seqs(of("events")) == seqs(hook.accepted)


@given(st.lists(st.tuples(st.sampled_from("pcthsrk"), st.integers(0, 6)), max_size=60))
@settings(deadline=None, derandomize=True, max_examples=80)
def test_a_queue_loses_and_repeats_nothing_whatever_its_two_threads_do(steps):
    """The steps are put, commit, take, store what is held, settle, refuse one, and a kill."""
    small = mock.patch.object(queues, "PARCEL_BYTES", 40)
    with small, TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        queue, journal, scored, taken, arrived = ReadingQueue(store, "q"), [], 0, None, []
        drain = takewhile(lambda _: len(queue), cycle([("t", 0), ("s", 99), ("t", 1), ("s", 99)]))
        for step, number in chain(steps, [("c", 0)], islice(drain, 500)):
            if step == "p":
                journal.append([b"%d.%d" % (len(journal), n) for n in range(number + 1)])
                queue.put(len(journal), "reading", "pump", b"\n".join([*journal[-1], b""]))
            elif step == "k":
                queue, taken = ReadingQueue(store, "q"), None
                for entry, bodies in enumerate(journal[queue.through :], queue.through + 1):
                    queue.put(entry, "reading", "pump", b"\n".join([*bodies, b""]))
            with store.transaction():
                if step in "ck":
                    store.set_fact("scored", scored := len(journal))
                    queue.commit(scored)
                elif step == "h":
                    queue.store_held()
                elif step == "t" and taken is None:
                    taken = queue.take(number % 2 and queue.has_refused, 30)
                elif step in "sr" and taken is not None:
                    kept = [step == "r" and index == 0 for index in range(len(taken))][:number]
                    arrived += [it.body for it, keep in zip(taken, kept, strict=False) if not keep]
                    queue.settle(kept)
                    taken = None
        assert len(queue) == 0
    put = [body for bodies in journal for body in bodies]
    assert sorted(arrived) == sorted(put)
    assert arrived == put or any(step == "r" for step, _ in steps)


class Slow(Sink):
    name, kinds = "slow", ("reading",)

    def __init__(self):
        self.bodies = []

    def send(self, messages):
        time.sleep(0.001)
        self.bodies.append(messages[0].body)
        return [None]


@pytest.mark.parametrize("disk_is_tight", [False, True])
def test_a_sink_that_is_only_slow_loses_nothing_while_the_disk_has_room(
    tmp_path, monkeypatch, disk_is_tight
):
    monkeypatch.setattr(queues, "PARCEL_BYTES", 10)
    monkeypatch.setattr(outbox, "SPARE_DISK_BYTES", float("inf") if disk_is_tight else 0)
    sink, bodies = Slow(), [b"%d" % number for number in range(200)]
    with closing(Store(tmp_path)) as store:
        box = outbox.Outbox(store, "sink jsonl 1", sink, print, most_bytes=50)
        for body in bodies:
            box.put(0, "reading", "pump", body + b"\n")
            with store.transaction():
                box.commit(0, {})
        box.start()
        wait_for(lambda: not box.state.waiting)
        box.stop()
        box.join(time.monotonic() + 60)
    assert sink.bodies == bodies[box.state.dropped :]
    assert bool(box.state.dropped) == disk_is_tight


def test_restarts_do_not_let_a_dead_sinks_readings_grow(site, broker):
    broker.stop()
    site.configure(MONITOR, FILES, mqtt_sink(broker.url) + "outbox_mb = 0.1")
    with site.running() as daemon:
        wait_for(lambda: not sink_state(daemon).ok)
        site.append(0, 1000)
        site.wait_for_seq(daemon, 1000)
    with closing(Store(site.state)) as store:
        box = outbox.Outbox(store, "sink mqtt 1", Slow(), print, most_bytes=100_000)
        scored = store.fact("scored")
        for _ in range(3):  # as a replay does, before the sink has been tried
            box.put(scored, "reading", "pump", (b"0" * 99 + b"\n") * 1000)
            with store.transaction():
                box.commit(scored, {})
        assert box.state.waiting < 1100


def test_an_unforeseen_error_in_a_sink_stops_nothing_and_is_not_quoted(site, hook):
    site.append(0, 300)
    with site.running() as daemon:
        with mock.patch.object(WebhookSink, "send", side_effect=KeyError("s3cret")):
            wait_for(lambda: sink_state(daemon).detail == "KeyError", PATIENCE)
            site.append(300, 310)
            site.wait_for_seq(daemon, 310)
        hook.code = 204
        wait_for(lambda: hook.kinds == ["baseline_learned"])


def test_readings_that_a_sink_takes_at_once_are_never_written_to_the_store(site, broker):
    site.configure(MONITOR, FILES, mqtt_sink(broker.url))
    with broker.listen("streamsfa/pump/readings") as heard, site.running() as daemon:
        for end in range(10, 60, 10):
            site.append(end - 10, end)
            site.wait_for_seq(daemon, end)
            wait_for(lambda end=end: len(heard) == end and not sink_state(daemon).waiting)
        assert not any(
            b'"wear_limit":null,' in file.read_bytes() for file in site.state.glob("*.db*")
        )


def test_a_kill_neither_loses_the_readings_in_memory_nor_repeats_the_delivered(site, broker):
    site.configure(MONITOR, FILES, JSONL, mqtt_sink(broker.url))
    with broker.listen("streamsfa/pump/readings") as heard:
        site.append(0, 20)
        process = site.spawn()
        wait_for(lambda: len(heard) == 20 and not site.status()["counters"]["outbox"], PATIENCE)
        with paused(broker.process):
            for end in 30, 40:  # the second cannot even be sent, while the first has no answer
                site.append(end - 10, end)
                site.wait_for_lines(end)
            wait_for(lambda: site.status()["counters"]["outbox"] >= 20)
            stop(process, signal.SIGKILL)
        with site.running():
            wait_for(lambda: b'"seq":40' in heard[-1].payload)
    received = seqs(json.loads(message.payload) for message in heard)
    assert sorted(set(received)) == up_to(40)
    assert min(received[20:]) == 21


def test_a_webhook_that_refuses_everything_is_not_ok_and_loses_nothing(site, hook):
    hook.code = 400
    site.append(0, 300)
    site.append(300, 330, fault=12)
    with site.running() as daemon:
        site.wait_for_seq(daemon, 330)
        wait_for(lambda: len(hook.requests) > 3)
        assert (sink_state(daemon).ok, sink_state(daemon).detail) == (False, "answered HTTP 400")
        hook.code = 204
        daemon.submit("ack", "pump")
        wait_for(lambda: "acknowledged" in hook.kinds and sink_state(daemon).ok)
        assert not daemon.overview().dead_letters
    kinds = [kind for kind in hook.kinds if kind != "escalation"]
    assert kinds == ["baseline_learned", "alarm_start", "acknowledged"]


def test_one_event_that_a_working_webhook_refuses_becomes_a_dead_letter(site, hook):
    hook.judge = lambda body: 400 if b"baseline_learned" in body else 204
    site.append(0, 300)
    site.append(300, 330, fault=12)
    with site.running() as daemon:
        [letter] = wait_for(lambda: daemon.overview().dead_letters, PATIENCE)
        wait_for(lambda: "alarm_start" in hook.kinds and sink_state(daemon).ok)
        assert sink_state(daemon).dropped == 1
    assert "HTTP 400 to baseline_learned of pump" in letter.reason


def test_a_webhook_is_left_alone_for_as_long_as_it_asks(site, hook):
    hook.code, hook.answers = 204, [b"HTTP/1.0 429 Slow down\r\nRetry-After: 600\r\n\r\n"]
    site.append(0, 300)
    with site.running() as daemon:
        wait_for(lambda: "429" in sink_state(daemon).detail, PATIENCE)
        time.sleep(4 * outbox.FIRST_RETRY_SECONDS)
    assert len(hook.requests) == 1


def delivered_after(site, hook, *tables):
    """Start with these sinks, and return what reaches `hook` before a new event does."""
    site.configure(MONITOR, FILES, *tables)
    with site.running() as daemon:
        daemon.submit("rebaseline", "pump")
        wait_for(lambda: "rebaselined" in hook.kinds)
    return hook.kinds[:-1]


@pytest.fixture
def waiting(site, hook):
    """The webhook, for which one event waits."""
    site.append(0, 300)
    site.run_to(300)
    hook.code = 204
    return hook


def test_correcting_a_url_sends_what_waited_for_it(site, waiting):
    assert delivered_after(site, waiting, waiting.table("right"), JSONL) == ["baseline_learned"]


def test_a_webhook_on_another_server_gets_nothing_that_waited_for_the_old(site, waiting, caplog):
    with Hook(204) as other:
        assert delivered_after(site, other, other.table()) == []
    assert f"1 message kept for the removed sink {waiting.url}" in caplog.text


def test_a_webhook_with_another_name_gets_nothing_even_on_the_same_server(site, waiting):
    assert delivered_after(site, waiting, waiting.table("b", 'name = "team b"')) == []


def test_a_webhook_added_later_gets_nothing_that_waited_for_a_removed_one(site, waiting):
    site.configure(MONITOR, FILES, JSONL)
    site.run_to(300)
    assert delivered_after(site, waiting, waiting.table("other-team")) == []


@pytest.mark.parametrize(("days", "kinds"), [(30, ["baseline_learned"]), (0, [])])
def test_a_removed_sinks_messages_wait_for_some_days(site, waiting, monkeypatch, days, kinds):
    monkeypatch.setattr(slots, "KEPT_DAYS", days)
    site.configure(MONITOR, FILES, JSONL)
    site.run_to(300)
    assert delivered_after(site, waiting, waiting.table()) == kinds


def test_a_name_takes_the_messages_to_another_server(site, waiting):
    with Hook(204) as other:
        table = other.table(more=f'name = "{waiting.url}"')
        assert delivered_after(site, other, table) == ["baseline_learned"]


def test_sinks_on_one_host_have_names_of_their_own(site, hook):
    site.configure(MONITOR, FILES, hook.table("a"), hook.table("b"), hook.table("c", 'name = "c"'))
    with site.running() as daemon:
        assert [sink.name for sink in daemon.overview().sinks] == [hook.url, f"{hook.url} (2)", "c"]


def test_the_retained_status_follows_the_readings(site, broker, monkeypatch):
    monkeypatch.setattr(dispatch, "REFRESH_SECONDS", 0.05)
    site.configure(MONITOR, FILES, mqtt_sink(broker.url))
    site.append(0, 300)
    with broker.listen("streamsfa/pump/status") as heard, site.running() as daemon:
        site.wait_for_seq(daemon, 300)
        site.append(300, 310)
        wait_for(lambda: heard and json.loads(heard[-1].payload)["seq"] == 310)


def test_removing_an_asset_clears_its_retained_topics_even_after_an_outage(site, broker):
    site.configure(MONITOR, FILES, mqtt_sink(broker.url) + "home_assistant = true")
    site.append(0, 50)
    with broker.listen("streamsfa/pump/status") as heard, site.running():
        wait_for(lambda: heard, PATIENCE)
    site.configure(MONITOR, FILES, mqtt_sink(f"mqtt://{HOST}:{free_port()}"))
    with site.running() as daemon:
        daemon.submit("remove", "pump")
    site.configure(MONITOR, FILES, mqtt_sink(broker.url) + "home_assistant = true")
    with broker.listen("#") as heard, site.running():
        wait_for(lambda: sum(not message.payload for message in heard) == 5)
    kept = {message.topic: message.payload for message in heard}
    assert {topic for topic in kept if kept[topic]} <= {"streamsfa/daemon", "streamsfa/pump/events"}
