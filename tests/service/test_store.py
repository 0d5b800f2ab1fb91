"""A state folder that is in use, damaged, full, or made for other settings."""

import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.settings import AssetSettings
from streamsfa.service import offline, pipeline
from streamsfa.service.store.history import History
from streamsfa_connectors.records import Records
from tests.mqtt.broker import wait_for
from tests.service.site import (
    BASELINE,
    FILES,
    JSONL,
    MONITOR,
    PATIENCE,
    START,
    messages,
    mqtt_source,
    seqs,
    up_to,
    values,
)


@pytest.fixture
def used(site):
    site.append(0, 300)
    site.run_to(300)
    return site


def edit(site, statement):
    with closing(sqlite3.connect(site.state / "state.db")) as db, db:
        return db.execute(statement).fetchall()


def test_a_second_daemon_is_refused_and_the_first_goes_on(used):
    with used.running() as daemon:
        second = used.command("run")
        used.append(300, 310)
        used.wait_for_seq(daemon, 310)
        assert used.status()["running"]
    assert second.exit_code == 1
    assert "already running" in second.output


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"not a database" * 100,
        lambda data: data[:1024] + bytes(3072) + data[4096:],
        lambda data: data.replace(b'"kind": "asset"', b'"kind": "assey"'),
    ],
    ids=["empty", "cut short", "something else", "zeroed pages", "a bit in a model"],
)
def test_a_damaged_store_is_named_and_nothing_is_overwritten(used, damage):
    store = used.state / "state.db"
    damaged, output = damage(store.read_bytes()), used.out.read_bytes()
    store.write_bytes(damaged)
    result = used.command("run")
    assert result.exit_code == 1
    assert f"{store} is damaged" in result.output
    assert (store.read_bytes(), used.out.read_bytes()) == (damaged, output)


def test_a_damaged_journal_is_never_skipped(used):
    edit(used, "INSERT INTO journal VALUES (100, x'00')")
    assert "journal entry 100 cannot be read" in used.command("run").output


def test_a_store_from_a_later_release_is_refused(used):
    edit(used, "PRAGMA user_version = 3")
    assert "upgrade streamsfa" in used.command("run").output


def test_a_full_disk_acknowledges_nothing_that_it_could_not_keep(site, broker, namespace):
    site.configure(MONITOR, mqtt_source(broker), JSONL)
    with site.running():
        broker.wait_for_subscription("plant/+/data")
    broker.publish(messages(0, 10_000))
    on_a_small_disk = (
        'cd ..; cp -r state before; mount -t tmpfs -o size=200k none state; cp before/* state; "$@"'
        "; ended=$?; cp -r state after; exit $ended"
    )
    assert site.spawn(*namespace, "sh", "-c", on_a_small_disk, "sh").wait(PATIENCE) == 1
    assert "disk is full" in site.log and "Traceback" not in site.log
    site.state.rename(site.folder / "old")
    (site.folder / "after").rename(site.state)
    assert 0 < site.status()["assets"][0]["seq"] < 10_000
    site.run_to(10_000)
    assert seqs(site.readings()) == up_to(10_000)


def test_a_setting_that_does_not_fit_one_model_stops_no_asset(used, caplog):
    used.configure(MONITOR, "[asset.pump]\nbaseline = 100", FILES, JSONL)
    result = used.command("check")
    assert result.exit_code == 1
    assert "baseline was 200 and is 100" in result.output and "*" not in result.output
    used.append(0, 50, "fan")
    used.append(300, 310)
    with used.running() as daemon:
        assert used.wait_for_seq(daemon, 50, "fan").misfit is None
        pump = used.wait_for_seq(daemon, 310)
    assert pump.status == "ok" and "rebaseline this asset" in pump.misfit
    assert pump.misfit in caplog.text

    assert used.command("rebaseline", "pump").exit_code == used.command("check").exit_code == 0
    used.append(310, 450)
    assert used.run_to(450).misfit is None
    statuses = [reading["status"] for reading in used.readings() if reading["seq"] > 310]
    assert statuses.count("learning") == 100


@pytest.mark.parametrize("change", ['exclude = ["b"]', 'include = ["a", "c"]'])
def test_a_source_that_leaves_out_a_models_channel_is_a_change_of_settings(used, change):
    used.configure(MONITOR, FILES + change, JSONL)
    assert "'b' is in the model, and its source leaves it out" in used.command("check").output
    assert "'b' is in the model" in used.run_to(300).misfit
    used.command("rebaseline", "pump")
    assert used.command("check").exit_code == 0


def test_no_other_user_can_read_the_state_also_one_from_an_earlier_release(used):
    def modes():
        return {path.stat().st_mode & 0o077 for path in [used.state, *used.state.iterdir()]}

    assert modes() == {0}
    for path in [used.state, *used.state.iterdir()]:
        path.chmod(0o755)
    used.configure(MONITOR, FILES, JSONL, '[web]\nlisten = "127.0.0.1:0"')
    with used.running():
        assert modes() == {0}


def test_a_state_among_other_files_leaves_their_folder_as_it_is(site):
    site.configure('state_dir = "."', FILES)
    site.folder.chmod(0o755)
    with site.running():
        assert site.folder.stat().st_mode & 0o077 == 0o055
        assert (site.folder / "state.db").stat().st_mode & 0o077 == 0


def test_a_password_in_an_unusable_message_is_never_shown(site, broker, caplog):
    site.configure(MONITOR, mqtt_source(broker), JSONL)
    with site.running() as daemon:
        broker.wait_for_subscription("plant/+/data")
        secrets = '{"user": "me", "password": "hunter2"}', '{"password": "hunter2', "hunter2"
        broker.publish([("plant/pump/data", secret) for secret in secrets])
        wait_for(lambda: daemon.overview().dead_letter_count == 3)
        shown = site.command("status", "--json").output
    assert "password" in shown and "hunter2" not in shown + caplog.text


def test_a_backup_of_a_running_daemon_carries_on_with_its_history(site, tmp_path):
    site.configure(MONITOR, FILES, JSONL, '[web]\nlisten = "127.0.0.1:0"')
    site.append(0, 300)
    backup = tmp_path / "backup"
    with site.running() as daemon:
        site.wait_for_seq(daemon, 300)
        assert site.command("backup", str(backup)).exit_code == 0
        assert "exists already" in site.command("backup", str(backup)).output
    assert backup.stat().st_mode & 0o077 == 0
    shutil.rmtree(site.state)
    backup.rename(site.state)
    site.append(300, 310)
    with site.running() as daemon:
        assert site.wait_for_seq(daemon, 310).status == "ok"
        assert [event.kind for event in daemon.history.events("pump")] == ["baseline_learned"]
    assert seqs(site.readings()) == up_to(310)


def test_reordering_globs_is_a_change_of_settings(site):
    globs = ['[asset."p*"]\nbaseline = 100', '[asset."*p"]\nbaseline = 200']
    site.configure(*globs, FILES, JSONL)
    site.append(0, 300)
    site.run_to(300)
    site.configure(*reversed(globs), FILES, JSONL)
    assert "baseline was 200 and is 100" in site.run_to(300).misfit


def test_a_new_sensitivity_needs_no_relearning(used):
    used.configure(MONITOR + "sensitivity = 2", FILES, JSONL)
    used.append(300, 310)
    assert used.run_to(310).status != "learning"


def test_a_source_whose_path_is_edited_keeps_its_place(site):
    path = site.folder / "in" / "pump.csv"
    path.write_text("a,b\n" + "1.5,2\n0.5,7\n2.5,1\n" * 100)
    site.run_to(300)
    site.configure(MONITOR, FILES.replace("*", "pump"), JSONL)
    with path.open("a") as file:
        file.write("3,3\n")
    assert site.run_to(301).seq == 301


def test_the_journal_is_trimmed_as_it_runs(site, monkeypatch):
    monkeypatch.setattr(pipeline, "JOURNAL_BYTES", 1000)
    monkeypatch.setattr(pipeline, "JOURNAL_MODELS", 1)
    site.append(0, 10_000)
    with site.running() as daemon:
        site.wait_for_seq(daemon, 10_000)
        [(size,)] = edit(site, "SELECT total(length(data)) FROM journal")
        assert edit(site, "SELECT name FROM assets") == [("pump",)]
    assert size < 10_000 * 4 * 8 / 2


def test_a_daemon_carries_on_from_models_made_elsewhere(site):
    settings = AssetSettings(baseline=BASELINE)
    fleet = Fleet(lambda asset: settings)
    times = START + np.arange(300.0)
    fleet.feed(Records("pump", ("a", "b", "c"), np.array(values(0, 300)), times))
    offline.create(site.state, [("pump", fleet.dump("pump"))], settings)
    with pytest.raises(ValueError, match="already holds a state"):
        offline.create(site.state, [], settings)
    assert [(asset["seq"], asset["status"]) for asset in site.status()["assets"]] == [(300, "ok")]
    site.append(300, 310)
    assert site.run_to(310).status != "learning"
    assert seqs(site.readings()) == up_to(310)[300:]


def test_a_state_folder_in_format_1_still_opens_whole(site):
    """It holds a model of 250 rows, 50 more in the journal, and a history. Never write it again."""
    with zipfile.ZipFile(Path(__file__).with_name("format_1.zip")) as saved:
        saved.extractall(site.state)
    with closing(History(site.state)) as history:
        assert [event.kind for event in history.events("pump")] == ["baseline_learned"]
        assert history.newest("pump") >= START + 249
    site.append(290, 400)
    site.append(400, 420, fault=20)
    site.run_to(420)
    statuses = {reading["seq"]: reading["status"] for reading in site.readings()}
    assert {statuses[seq] for seq in range(301, 401)} == {"ok"}
    assert (max(statuses), statuses[420]) == (420, "alarm")
