import json
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest

from streamsfa import Monitor
from tests.backtest.logs import (
    CHANNELS,
    START,
    pump,
    read_lines,
    read_table,
    stamped,
    write,
    write_wav,
)
from tests.features.rigs import SKF_6205, Rig

DEADLINE = 60


def test_the_verdict_tells_the_alarm_and_its_sensor_and_the_readings_are_the_monitors(run):
    verdict = run("analyze", write("pump.csv", stamped(pump())), "--out", "out.jsonl").stdout
    expected = Monitor().update_many(pump(), START + 60 * np.arange(900), inputs=CHANNELS)
    first = expected.seq[expected["alarm"]][0]
    assert "pump: 900 rows, from 2026-03-01 00:00:00 to 2026-03-01 14:59:00 UTC" in verdict
    [alarm] = (line for line in verdict.splitlines() if "Alarm 1" in line)
    assert f"(row {first})" in alarm
    assert ": flow " in alarm
    scores = np.array([reading["score"] for reading in read_lines("out.jsonl")], float)
    np.testing.assert_array_equal(scores, expected.score)


def test_the_verdict_tells_when_drift_began(run):
    values = np.random.default_rng(0).normal(size=(6000, 3))
    values[1000:, 2] += np.linspace(0, 12, 5000)
    write("pump.csv", stamped(values))
    verdict = run("analyze", "pump.csv", "--baseline", 500, "--out", "out.jsonl").stdout
    first = next(r for r in read_lines("out.jsonl") if r["status"] == "drifting")
    assert f"Drift began at {first['time'][:19].replace('T', ' ')}" in verdict


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        (["--baseline", "200"], 200),
        (["--baseline", "5h"], 300),
        (["--baseline", "2026-03-01 06:00"], 360),
        (["--baseline", "2026-03-01 06:00", "--timezone", "Asia/Tokyo"], 360),
    ],
)
def test_the_baseline_is_rows_a_duration_or_a_date(run, options, rows):
    run("analyze", write("pump.csv", stamped(pump())), *options, "--out", "out.csv")
    assert [row["status"] for row in read_table("out.csv")].count("learning") == rows


def test_csv_holds_what_json_lines_hold(run):
    values = pump()
    values[600:605, 1], values[602, 2] = np.nan, np.nan
    write("pump.csv", stamped(values))
    run("analyze", "pump.csv", "--out", "out.csv")
    piped = run("analyze", "pump.csv", "--out", "-").stdout.splitlines()
    for row, reading in zip(read_table("out.csv"), map(json.loads, piped), strict=True):
        faults = reading.pop("sensor_faults").items()
        reading["sensor_faults"] = ", ".join(f"{name} {kind}" for name, kind in faults)
        for rank, contributor in enumerate(reading.pop("contributors"), 1):
            reading |= {f"{key}_{rank}": value for key, value in contributor.items()}
        for key, cell in row.items():
            value = reading.get(key)
            assert (cell if isinstance(value, str) else json.loads(cell or "null")) == value


def test_csv_names_each_assets_own_sensors_and_needs_no_times(run):
    write("north.csv", pump().tolist(), CHANNELS)
    write("south.csv", pump().tolist(), ("rate", "lift", "heat"))
    run("analyze", "north.csv", "south.csv", "--out", "out.csv")
    rows = read_table("out.csv")
    blamed = {(row["asset"], row["sensor_1"]) for row in rows if row["seq"] == "720"}
    assert blamed == {("north", "flow"), ("south", "rate")}
    assert (len(rows), {row["time"] for row in rows}) == (1800, {""})


def test_the_size_of_blocks_and_stretches_changes_no_reading(run, monkeypatch):
    logs = [[[*row, f"p{seed}"] for row in stamped(pump(seed=seed))] for seed in range(5)]
    rows = [row for rows in zip(*logs, strict=True) for row in rows]
    write("fleet.csv", rows, ("time", *CHANNELS, "unit"))
    whole = run("analyze", "fleet.csv", "--asset", "unit", "--out", "-")
    monkeypatch.setattr("streamsfa_connectors.tables.files.MAX_LINE_BYTES", 4_000)
    monkeypatch.setattr("streamsfa.backtest.inputs.GATHERED_BYTES", 20_000)
    pieces = run("analyze", "fleet.csv", "--asset", "unit", "--out", "-")
    assert pieces.stdout != whole.stdout  # the assets take turns
    assert sorted(pieces.stdout.splitlines()) == sorted(whole.stdout.splitlines())
    assert pieces.stderr == whole.stderr


def test_users_text_stays_text_in_a_spreadsheet_and_on_a_terminal(run):
    rows = [[time, "=cmd|x;@y\x1b[2J", *row] for time, *row in stamped(pump())]
    write("log.csv", rows, ("time", "unit", "+flow", "head", "temp"))
    verdict = run("analyze", "log.csv", "--asset", "unit", "--out", "out.csv", color=True).stdout
    alarm = next(row for row in read_table("out.csv") if row["alarm"] == "true")
    assert (alarm["asset"], alarm["sensor_1"]) == ("'=cmd|x;'@y\x1b[2J", "'+flow")
    assert "\x1b" not in verdict


@pytest.mark.parametrize("columns", [("unit", "time", "temp"), ("2", "1", "5")])
def test_interleaved_assets_are_each_monitored_alone(run, columns):
    logs = [stamped(pump(seed=seed)) for seed in range(12)]
    rows = [[log[i][0], f"p{n}", *log[i][1:]] for i in range(900) for n, log in enumerate(logs)]
    write("plant.csv", rows, ("time", "unit", *CHANNELS))
    options = np.column_stack([["--asset", "--time", "--exclude"], columns]).ravel()
    verdict = run("analyze", "plant.csv", *options, "--out", "all.jsonl").stdout
    run("analyze", write("p7.csv", logs[7]), "--exclude", "temp", "--out", "one.jsonl")
    assert [r for r in read_lines("all.jsonl") if r["asset"] == "p7"] == read_lines("one.jsonl")
    assert verdict.startswith("12 of 12 assets drifted or raised an alarm.")
    assert "Not told here" in verdict


def test_files_of_one_asset_are_read_in_time_order_and_their_overlap_once(run):
    rows = stamped(pump())
    run("analyze", write("pump.csv", rows), "--out", "whole.jsonl")
    parts = write("a.csv", rows[400:]), write("b.csv", rows[:500])
    verdict = run("analyze", *parts, "--name", "pump", "--out", "parts.jsonl").stdout
    assert read_lines("parts.jsonl") == read_lines("whole.jsonl")
    assert "100 repeated" in verdict


def test_namesakes_in_two_folders_are_two_assets(run):
    files = [write(f"{folder}/pump.csv", stamped(pump(20))) for folder in ("north", "south")]
    verdict = run("analyze", *files).stdout
    assert "north/pump: 20 rows" in verdict
    assert "south/pump: 20 rows" in verdict
    assert "ends within the baseline" in verdict


def test_long_format_gives_the_readings_of_wide(run):
    rows = stamped(pump())
    run("analyze", write("wide/pump.csv", rows), "--out", "wide.jsonl")
    long = [[time, *cell] for time, *row in rows for cell in zip(CHANNELS, row, strict=True)]
    run("analyze", write("pump.csv", long, ("time", "tag", "value")), "--out", "long.jsonl")
    assert read_lines("long.jsonl") == read_lines("wide.jsonl")


def test_a_single_sensor_on_standard_input_is_embedded(run):
    steps = np.where(np.arange(1000) < 800, 0.2, 0.6)  # the same values, at another pace
    values = np.sin(steps.cumsum()) + np.random.default_rng(0).normal(0, 0.02, 1000)
    text = "level\n" + "\n".join(f"{value:.4f}" for value in values)
    assert "Alarm 1 from row 8" in run("analyze", "-", input=text).stdout


@pytest.mark.parametrize("kind", ["recording", "folder"])
def test_a_new_tone_in_a_waveform_raises_an_alarm(run, kind):
    snapshots = np.random.default_rng(0).normal(size=(200, 1024))
    snapshots[170:] += 3 * np.sin(np.arange(1024))
    Path("folder").mkdir()
    write_wav("recording", snapshots.ravel())
    for number, snapshot in enumerate(snapshots):
        write_wav(f"folder/{number}.wav", snapshot)
    verdict = run("analyze", kind, "--baseline", 150, "--window", 1024).stdout
    [alarm] = (line for line in verdict.splitlines() if "Alarm 1" in line)
    assert f"{kind}: 200 rows" in verdict
    assert "row 17" in alarm


def test_a_recording_gets_its_zone_and_its_defect(run):
    rig = Rig(SKF_6205, 1480, 8192, 2500, seconds=40, rng=np.random.default_rng(0))
    shaking = 12e-3 * np.sqrt(2) * 2 * np.pi * rig.rpm / 60  # 12 mm/s, in m/s²
    write_wav("fan.wav", rig.tone(1, shaking) + rig.defect("outer") + rig.noise(0.5), rig.rate)
    signal = "--unit", "m/s2", "--scale", 32.768, "--group", 2, "--support", "rigid"
    shaft = "--rpm", 1480, "--bearing", "balls=9,ball_diameter=7.94,pitch_diameter=39.04"
    verdict = run("analyze", "fan.wav", *signal, *shaft).stdout
    [alarm] = (line for line in verdict.splitlines() if "Critical alarm 1" in line)
    assert "outer race defect" in alarm
    assert "zone D" in alarm
    assert "velocity_rms is 12" in alarm
    assert " mm/s" in alarm


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--group", "1"], "both a group"),
        (["--group", "1", "--support", "rigid"], "zones are in mm/s"),
        (["--bearing", "outer=3.6,inner=5.4,ball=2.4,cage=0.4"], "needs rpm"),
        (["--rpm", "900", "--bearing", "outer=3.6"], "takes outer, inner, ball and cage"),
    ],
)
def test_vibration_options_that_lack_others_say_which(run, options, message):
    write("pump.csv", stamped(pump(20)))
    assert message in run("analyze", "pump.csv", *options, code=2).stderr


def test_limits_and_several_idle_rules_apply(run):
    values = pump()
    values[100:110, 2], values[800:820, 1], values[850:870, 0] = 95, 0, 0
    rules = "--alarm-if", "temp > 90", "--idle", "head < 1", "--idle", "flow < 1"
    shown = "--units", "temp=°C,flow=m³/h", "--names", "temp=Bearing, drive end"
    verdict = run("analyze", write("pump.csv", stamped(values)), *rules, *shown, "--out", "o.csv")
    rows = read_table("o.csv")
    assert (rows[105]["status"], rows[105]["severity"]) == ("alarm", "critical")
    assert [n for n, row in enumerate(rows) if row["status"] == "idle"] == [
        *range(800, 820),
        *range(850, 870),
    ]
    assert "Bearing, drive end is 95 °C" in verdict.stdout


def test_conditions_are_never_blamed(run):
    values = pump()
    values[:, 2] += 3 * (values[:, 1] - 5)
    values[600:640, 2] += 15
    write("pump.csv", stamped(values))
    run("analyze", "pump.csv", "--conditions", "he*,flow", "--out", "out.jsonl")
    assert {c["sensor"] for r in read_lines("out.jsonl") for c in r["contributors"]} == {"temp"}


@pytest.mark.parametrize(("faults", "in_report"), [(60, "all"), (130, "50")])
def test_the_verdict_says_how_many_untold_episodes_the_report_has(run, faults, in_report):
    values = np.random.default_rng(0).normal(size=(1000 + 500 * faults, 3)).round(3)
    values[1000:].reshape(faults, 500, 3)[:, :5, 0] = np.nan
    verdict = run("analyze", write("pump.csv", values.tolist(), CHANNELS)).stdout
    assert f"Episodes not told here: {faults - 50}. --report lists {in_report} of them." in verdict


def test_rejected_lines_show_in_the_terminal_and_in_the_report(run):
    rows = stamped(pump())
    for row in rows[600:650]:
        row[0] = "soon"
    verdict = run("analyze", write("pump.csv", rows), "--report", "report.html").stdout
    for text in verdict, Path("report.html").read_text():
        assert "Input that could not be used (50)" in text


@pytest.mark.parametrize(
    "output", [("--report", "r.html"), ("--out", "o.csv"), ("--out", "o.json")]
)
def test_an_output_replaces_only_its_own_kind(run, output):
    path, log = Path(output[1]), write("pump.csv", stamped(pump(20)))
    run("analyze", log, *output)
    run("analyze", log, *output, "--name", "second")
    assert "second" in path.read_text()
    path.write_text('<!doctype html><title>Mine</title>{"asset": "pump"}')
    assert "left as it is" in run("analyze", log, *output, code=1).stderr
    assert "Mine" in path.read_text()


def test_the_saved_config_holds_every_option(run):
    name = 'Süd "1"\x7f'
    options = "--no-time", "--header", 1, "--name", name, "--conditions", "", "--idle", "flow < 1"
    zones = "--group", 1, "--support", "rigid", "--velocity", "head"
    run(
        "analyze",
        write("pump.csv", pump().tolist(), CHANNELS),
        *options,
        *zones,
        "--save-state",
        "e",
    )
    config = tomllib.loads(Path("e/streamsfa.toml").read_text())
    assert config["monitor"] == {
        "baseline": "auto",
        "conditions": [],
        "idle": ["flow < 1"],
        "vibration": {"group": 1, "support": "rigid", "velocity": ["head"]},
    }
    assert config["source"][0].items() >= {"asset": name, "time": False, "header": 1}.items()
    run("check", "e/streamsfa.toml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "pump.csv"], "already an input"),
        (["--out", "out.xls"], ".csv or .jsonl"),
        (["--report", "no/report.html"], "no folder"),
        (["--baseline", "soon"], "--baseline"),
        (["--baseline", "3"], "at least 10 rows"),
        (["--sensitivity", "0"], "--sensitivity"),
        (["--timezone", "Mars"], "--timezone"),
        (["--out", "kept.csv"], "not a file of readings"),
        (["--report", "kept.csv"], "not a report"),
        (["--baseline", "1d"], "no times"),
        (["--alarm-if", "hot"], "--alarm-if"),
        (["--units", "kW"], "--units"),
        (["--unit", "volts"], "--unit"),
        (["--rpm", "-5"], "--rpm"),
    ],
)
def test_a_mistake_is_named_and_overwrites_nothing(run, options, message):
    files = [write(name, pump(20).tolist(), CHANNELS) for name in ("pump.csv", "kept.csv")]
    code = 2 if message.startswith("--") else 1
    assert message in run("analyze", "pump.csv", *options, code=code).stderr
    assert [len(read_table(file)) for file in files] == [20, 20]


@pytest.mark.parametrize("timed", [True, False])
def test_the_daemon_carries_on_from_a_saved_state(run, timed):
    rows, header = (stamped(pump()), ("time", *CHANNELS)) if timed else (pump().tolist(), CHANNELS)
    options = "--baseline", "2026-03-01 06:00" if timed else 300, "--exclude", "temp"
    run("analyze", write("whole/pump[1].csv", rows, header), *options, "--out", "whole.jsonl")
    write("pump[1].csv", rows[:600], header)
    printed = run("analyze", "pump[1].csv", *options, "--save-state", "edge").stdout
    config = Path("edge/streamsfa.toml")
    assert config.read_text() in printed
    assert "exists already" in run("analyze", "pump[1].csv", "--save-state", "edge", code=1).stderr

    write("pump[1].csv", rows[600:], mode="a")
    config.write_text(config.read_text().partition("[web]")[0])
    out, deadline = Path("edge/readings.jsonl"), time.monotonic() + DEADLINE
    with subprocess.Popen([sys.executable, "-m", "streamsfa", "run", config]) as daemon:
        try:
            while not out.exists() or out.read_text().count("\n") < 300:
                assert daemon.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
        finally:
            daemon.terminate()
    assert read_lines(out) == read_lines("whole.jsonl")[600:]


def test_public_files_go_in_as_they_are(run, public_data):
    assert "Alarm 1" in run("analyze", public_data / "skab/valve1/1.csv", "--baseline", 400).stdout
    assert "Alarm 1" in run("analyze", public_data / "tep/d01_te.dat", "--baseline", 150).stdout
    engines = public_data / "cmapss/train_FD002.txt"
    assert "260 assets" in run("analyze", engines, "--asset", 1, "--baseline", 60).stdout
