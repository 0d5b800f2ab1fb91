"""A crew's commands, and what the daemon says by itself."""

import contextlib
import re
import signal
import time
from dataclasses import replace

import numpy as np
import pytest

from streamsfa.service import status, timeouts
from streamsfa.views.overview import AssetState
from tests.mqtt.broker import wait_for
from tests.readings import readings_of
from tests.service.site import (
    BASELINE,
    FILES,
    JSONL,
    MONITOR,
    START,
    Site,
    messages,
    mqtt_source,
    seqs,
    stop,
    up_to,
    values,
)


@pytest.fixture
def alarmed(site):
    site.append(0, 300)
    site.append(300, 330, fault=12)
    site.run_to(330)
    return site


@pytest.fixture(params=["running", "stopped"])
def daemon_or_not(request, alarmed):
    return alarmed.running if request.param == "running" else contextlib.nullcontext


def test_an_acknowledgement_lasts_until_the_next_alarm(alarmed, daemon_or_not):
    with daemon_or_not():
        assert alarmed.command("ack", "pump").output == "pump: acknowledged\n"
        assert "acknowledged" in alarmed.command("status").output
    assert alarmed.run_to(330).acknowledged
    alarmed.append(330, 600)
    alarmed.append(600, 630, fault=12)
    state = alarmed.run_to(630)
    assert (state.status, state.acknowledged) == ("alarm", False)


def test_a_rebaseline_learns_anew_and_goes_on_counting(alarmed, daemon_or_not):
    with daemon_or_not():
        assert "learning a new baseline" in alarmed.command("rebaseline", "pump").output
        assert alarmed.status()["assets"][0]["status"] == "learning"
        assert alarmed.command("ack", "pump").output == "nothing to acknowledge\n"
    alarmed.append(330, 600, fault=12)
    assert alarmed.run_to(600).status == "ok"
    readings = alarmed.readings()
    assert seqs(readings) == up_to(600)
    assert [reading["status"] for reading in readings[330:]].count("learning") == BASELINE


def events(caplog, *kinds):
    """The kinds of the events that were logged, in order; only these kinds if any are given."""
    found = re.findall(r"pump #\d+ (\w+):", caplog.text)
    return [kind for kind in found if kind in (kinds or found)]


def test_an_alarm_needs_attention_through_a_stop_and_an_acknowledgement_outlasts_one(site):
    site.configure(MONITOR + 'idle = ["b < -50", "c > 1000"]', FILES, JSONL)
    site.append(0, 300)
    site.append(300, 330, fault=12)
    site.append(330, 400, fault=-100)
    state = site.run_to(400)
    assert (state.status, state.episode_kind, state.needs_attention) == ("idle", "alarm", True)
    site.command("ack", "pump", "--note", "bearing\non order")
    site.append(400, 405)
    site.append(405, 430, fault=12)
    state = site.run_to(430)
    assert (state.episode, state.acknowledged, state.note) == (1, True, "bearing on order")
    assert not state.needs_attention


def test_an_alarm_that_ended_unseen_still_needs_attention(alarmed):
    alarmed.append(330, 900)
    state = alarmed.run_to(900)
    assert (state.status, state.episode, state.unseen[0]) == ("ok", None, "alarm")
    alarmed.command("ack", "pump")
    state = alarmed.run_to(900)
    assert not state.needs_attention and not state.acknowledged


def test_a_fault_that_grows_ends_an_acknowledgement(alarmed, caplog):
    alarmed.command("ack", "pump", "-m", "seen")
    alarmed.append(330, 380, fault=60)
    state = alarmed.run_to(380)
    assert (state.episode, state.needs_attention, state.note) == (1, True, None)
    assert "escalation" in events(caplog)


def test_one_blank_cell_needs_no_attention(site):
    site.append(0, 300)
    with (site.folder / "in" / "pump.csv").open("a") as file:
        file.write(f"{START + 300},0.1,,0.2\n")
    state = site.run_to(301)
    assert not state.needs_attention and not state.sensor_faults


def test_an_accepted_episode_is_normal_until_that_is_undone(alarmed, daemon_or_not, caplog):
    with daemon_or_not():
        assert "learned as normal" in alarmed.command("accept", "pump").output
    alarmed.append(330, 400, fault=12)
    state = alarmed.run_to(400)
    assert (state.status, state.needs_attention, state.undoable) == ("ok", False, "accept")
    assert events(caplog, "alarm_end", "accepted") == ["alarm_end", "accepted"]
    with daemon_or_not():
        assert "earlier model is back" in alarmed.command("undo", "pump").output
        assert "no accept or rebaseline to undo" in alarmed.command("undo", "pump").output
    alarmed.append(400, 430, fault=12)
    state = alarmed.run_to(430)
    assert (state.status, state.episode, state.needs_attention) == ("alarm", 2, True)
    assert seqs(alarmed.readings()) == up_to(430)


def test_there_is_nothing_to_accept_before_an_episode(site):
    site.append(0, 300)
    site.run_to(300)
    result = site.command("accept", "pump")
    assert result.exit_code == 1 and "no episode" in result.output


def test_a_rebaseline_can_be_undone_even_if_it_was_asked_for_twice(alarmed):
    for _ in range(2):
        alarmed.command("rebaseline", "pump")
    alarmed.append(330, 350, fault=12)
    assert alarmed.run_to(350).status == "learning"
    alarmed.command("undo", "pump")
    alarmed.append(350, 370, fault=12)
    assert alarmed.run_to(370).status == "alarm"
    assert seqs(alarmed.readings()) == up_to(370)


def test_at_a_terminal_a_rebaseline_of_all_asks_first(alarmed, monkeypatch):
    monkeypatch.setattr("streamsfa.cli.crew.at_terminal", lambda: True)
    assert alarmed.command("rebaseline", "*", input="n\n").exit_code == 1
    assert alarmed.status()["assets"][0]["status"] == "alarm"
    assert "learning a new baseline" in alarmed.command("rebaseline", "*", input="y\n").output


def test_a_muted_asset_sends_and_learns_nothing(site, caplog):
    site.configure(MONITOR + 'alarm_if = "b > 100"', FILES, JSONL)
    site.append(0, 100)
    site.run_to(100)
    assert site.command("mute", "p*", "--for", "2h", "-m", "overhaul").output.endswith("2 h\n")
    site.append(100, 500, fault=40)
    state = site.run_to(500)
    assert (state.status, state.note) == ("learning", "overhaul")
    assert state.muted_until == pytest.approx(time.time() + 7200, abs=300)
    site.command("unmute", "pump")
    site.append(500, 700)
    assert site.run_to(700).status == "ok"
    site.command("mute", "pump", "--for", "2h")
    site.append(700, 730, fault=200)
    state = site.run_to(730)
    assert (state.status, state.episode, state.needs_attention) == ("alarm", None, False)
    assert events(caplog) == ["muted", "unmuted", "baseline_learned", "muted"]


def test_a_mute_ends_by_itself_and_a_fault_that_remains_is_then_sent(site, caplog):
    site.append(0, 300)
    with site.running() as daemon:
        site.wait_for_seq(daemon, 300)
        daemon.submit("mute", "pump", seconds=0.1)
        wait_for(lambda: site.wait_for_seq(daemon, 300).muted_until is None)
    site.command("mute", "pump", "--for", "1ms")  # and this one ends while the daemon is down
    site.append(300, 330, fault=12)
    assert site.run_to(330).needs_attention
    assert events(caplog)[1:6] == ["muted", "unmuted", "muted", "unmuted", "alarm_start"]


def test_a_removed_asset_is_gone_and_starts_anew_if_it_sends_again(alarmed, daemon_or_not):
    with daemon_or_not():
        assert "add --yes" in alarmed.command("remove", "pump").output
        assert alarmed.command("remove", "pump", "--yes").output == "pump: removed\n"
        assert alarmed.status()["assets"] == []
    with alarmed.running() as daemon:
        assert daemon.overview().assets == []
    assert alarmed.status()["assets"] == []
    alarmed.append(330, 340)
    state = alarmed.run_to(10)
    assert (state.seq, state.status) == (10, "learning")


def test_every_command_survives_a_kill(site):
    assets = "acked", "accepted", "muted", "removed", "restarted", "undone"
    for asset in assets:
        site.append(0, 300, asset)
        site.append(300, 330, asset, fault=12)
    process = site.spawn()
    site.wait_for_lines(330 * len(assets))
    for line in (
        *("remove removed --yes", "ack acked -m seen", "accept accepted", "mute muted --for 1h"),
        *("rebaseline restarted", "rebaseline undone", "undo undone"),
    ):
        assert site.command(*line.split()).exit_code == 0
    before = site.status()["assets"]
    stop(process, signal.SIGKILL)
    assert site.status()["assets"] == before
    with site.running():
        assert site.status()["assets"] == before
    assert len(before) == 5 and len(site.readings()) == 330 * len(assets)


def test_a_mistyped_assets_table_is_pointed_out(site, caplog):
    site.configure(MONITOR, "[asset.pmup]\nsensitivity = 2", '[asset."p*"]', FILES, JSONL)
    site.append(0, 10)
    warning = "[asset.pmup] matches no asset so far; did you mean 'pump'?"
    with site.running() as daemon:
        assert wait_for(lambda: daemon.overview().warnings) == [warning]
    assert caplog.text.count(warning) == 1
    assert warning in site.command("check").output and warning in site.command("status").output


def test_a_logger_that_sends_the_same_row_again_and_again_is_silent(site, broker):
    site.configure(MONITOR + 'silent_after = "1s"', mqtt_source(broker), JSONL)
    with site.running() as daemon:
        broker.wait_for_subscription("plant/+/data")
        broker.publish(messages(0, 50))
        site.wait_for_seq(daemon, 50)
        wait_for(lambda: broker.publish(messages(49, 50)) or daemon.overview().assets[0].silent)
        seen = daemon.overview().assets[0].last_seen
        broker.publish(messages(49, 50))
        daemon.submit("ack", "pump")
        state = daemon.overview().assets[0]
    assert (state.silent, state.seq, state.last_seen) == (True, 50, seen)


@pytest.mark.parametrize("timed", [False, True])
def test_one_outage_is_not_taken_for_an_assets_pace(timed):
    state, now = AssetState("pump"), 0.0
    for wait in [60] * 10 + [2 * 86_400, 60]:
        now += wait
        rows = readings_of(("a",), np.zeros((1, 1)), time=now) if timed else None
        state = replace(state, **status.heard(state, now, now, rows), time=now if timed else None)
        assert state.pause <= 60
    assert state.pause == 60


def test_a_logger_that_uploads_in_batches_teaches_its_pace():
    state = AssetState("pump")
    for now in (1, 2, 3, 3603, 3604, 7204):
        state = replace(state, **status.heard(state, now, now, None))
    assert state.pause > 3000


def test_an_unknown_asset_is_refused_with_the_near_miss(alarmed, daemon_or_not):
    with daemon_or_not():
        result = alarmed.command("rebaseline", "pmup")
    assert result.exit_code == 1
    assert "did you mean 'pump'?" in result.output


def test_commands_say_when_there_has_never_been_a_daemon(site):
    for arguments in (["status"], ["ack", "pump"]):
        assert "has no state" in site.command(*arguments).output
    assert not site.state.exists()


def test_commands_reach_a_daemon_deep_in_folders_and_with_a_broken_config(tmp_path):
    site = Site(tmp_path / ("deep" * 40))
    with site.running():
        site.configure("[monitor]\nbasline = 1")
        assert site.status()["sources"][0]["name"] == "in/*.csv"


def test_silence_is_reported_once_and_so_is_its_end(site, caplog):
    overrides = '[asset.fan]\nsilent_after = "never"'
    site.configure(MONITOR + 'silent_after = "0.5s"', overrides, FILES, JSONL)
    site.append(0, 50, "fan")
    site.append(0, 50)
    with site.running() as daemon:
        wait_for(lambda: site.wait_for_seq(daemon, 50).silent)
    with site.running() as daemon:
        time.sleep(1.2)
        assert [state.name for state in daemon.overview().assets if state.silent] == ["pump"]
        site.append(50, 60)
        site.wait_for_seq(daemon, 60)
    assert caplog.text.count("pump #50 silent") == caplog.text.count("pump #50 resumed") == 1


def test_by_default_silence_is_judged_by_an_assets_own_pace(site, monkeypatch):
    monkeypatch.setattr(timeouts, "LEAST_SILENCE", 0.1)
    for asset, step in (("hourly", 3600), ("quick", 0.01)):
        rows = [f"{START + row * step},{a},{b}\n" for row, (a, b, _) in enumerate(values(0, 50))]
        (site.folder / "in" / f"{asset}.csv").write_text("time,a,b\n" + "".join(rows))
    with site.running() as daemon:
        site.wait_for_seq(daemon, 50, "hourly")
        wait_for(lambda: site.wait_for_seq(daemon, 50, "quick").silent)
        time.sleep(0.6)
        assert not site.wait_for_seq(daemon, 50, "hourly").silent


def test_the_log_says_once_which_fields_are_left_out_and_why(site, caplog):
    rows = [f"{START + n},{a},{b},{c},text,0\n" for n, (a, b, c) in enumerate(values(0, 300))]
    (site.folder / "in" / "pump.csv").write_text("time,a,b,rssi,who,anomaly\n" + "".join(rows))
    assert "rssi" in site.run_to(300).ignored
    assert [caplog.text.count(f"'{name}'") for name in ("rssi", "who", "anomaly")] == [1, 1, 1]
    assert len(caplog.messages) < 15
