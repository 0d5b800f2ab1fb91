"""`status`, `ack` and `rebaseline`, and what the daemon says by itself."""

import contextlib
import time

import pytest

from streamsfa.service import timeouts
from tests.mqtt.broker import wait_for
from tests.service.site import BASELINE, FILES, JSONL, MONITOR, START, Site, seqs, up_to, values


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
        assert "alarm, acknowledged" in alarmed.command("status").output
    assert alarmed.run_to(330).acknowledged
    alarmed.append(330, 600)
    alarmed.append(600, 630, fault=12)
    state = alarmed.run_to(630)
    assert (state.status, state.acknowledged) == ("alarm", False)


def test_a_rebaseline_learns_anew_and_goes_on_counting(alarmed, daemon_or_not):
    with daemon_or_not():
        assert "learning a new baseline" in alarmed.command("rebaseline", "pump").output
        assert "learning 0%" in alarmed.command("status").output
        assert alarmed.command("ack", "pump").output == "nothing to acknowledge\n"
    alarmed.append(330, 600, fault=12)
    assert alarmed.run_to(600).status == "ok"
    readings = alarmed.readings()
    assert seqs(readings) == up_to(600)
    assert [reading["status"] for reading in readings[330:]].count("learning") == BASELINE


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
