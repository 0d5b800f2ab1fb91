import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyspark
import pytest
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F

from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.settings import AssetSettings
from streamsfa.spark import monitor_events, monitor_fleet, workers
from streamsfa_connectors.records import Records
from tests.spark.cluster import BASELINE, CHANNELS, SOURCES, T0, collected, history, in_one_process
from tests.spark.drivers import start_query

ROOT = Path(__file__).parents[2]
DEADLINE = 600


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


@contextlib.contextmanager
def driver(program, folder, path=SOURCES):
    """Run a program of drivers.py, and in the end kill it along with its JVMs and workers."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join([path, str(ROOT)])}
    env["SPARK_HOME"] = str(home := folder / "home")  # executors write their logs under it
    home.mkdir()
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).with_name(part))
    command = [sys.executable, "-m", "tests.spark.drivers", program, str(folder)]
    with subprocess.Popen(command, cwd=folder, env=env, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_shuffled_and_repeated_rows_give_the_readings_of_one_process(spark):
    rows = spark.createDataFrame(shuffled(pd.concat([history(), history()[100:200]])))
    expected = in_one_process(history())
    assert any(reading["contributors"] for reading in expected)
    assert any(reading["sensor_faults"] for reading in expected)
    assert collected(monitor_fleet(rows.repartition(4), baseline=BASELINE)) == expected


@pytest.mark.parametrize("kind", ["timestamp", "timestamp_ntz"])
def test_times_and_assets_keep_their_types(spark, kind):
    text = F.format_string("2026-09-21 14:13:%02d.123457", "id")
    rows = spark.range(60).select(F.lit(7).alias("unit"), text.cast(kind).alias("at"), F.rand(0))
    readings = monitor_fleet(rows, asset="unit", time="at")
    assert sorted(readings.select("asset", "time").collect()) == rows.select("unit", "at").collect()


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
@pytest.mark.parametrize("kind", ["timestamp", "timestamp_ntz"])
def test_times_are_kept_through_a_change_of_the_sessions_clocks(spark, kind, day):
    zone = "Z" if kind == "timestamp" else ""
    text = F.format_string(f"{day} %02d:%02d:00{zone}", F.floor(F.col("id") / 60), F.col("id") % 60)
    rows = spark.range(300).select(F.lit("a").alias("asset"), text.cast(kind).alias("time"))
    times = monitor_fleet(rows.withColumn("flow", F.rand(0))).orderBy("seq").select("time")
    assert times.toArrow().column(0).equals(rows.select("time").toArrow().column(0))


@pytest.mark.parametrize("streaming", [False, True])
def test_the_events_are_those_of_one_process(spark, tmp_path, streaming):
    frame = history(assets=1, rows=600)
    frame = frame.drop(frame.index[400:500]).assign(time=lambda it: T0 + (it["time"] - T0) * 4)
    values, times = frame[list(CHANNELS)].to_numpy(), frame["time"].to_numpy()
    fleet = Fleet(lambda asset: AssetSettings(baseline=BASELINE))
    expected = fleet.feed(Records("pump0", CHANNELS, values, times)).events
    assert {"alarm_start", "hole"} <= {event.kind for event in expected}
    if streaming:
        (tmp_path / "in").mkdir()
        frame.to_parquet(tmp_path / "in" / "rows.parquet", index=False)
        assert start_query(spark, tmp_path, monitor_events).awaitTermination(DEADLINE)
        events = spark.read.parquet(str(tmp_path / "out"))
    else:
        events = monitor_events(spark.createDataFrame(frame), baseline=BASELINE)
    for found, event in zip(collected(events), expected, strict=True):
        fields = dataclasses.asdict(event)
        for moment in ("start", "peak", "end"):
            fields[moment] = fields[moment] and {"score": None} | fields[moment]
        assert found == {name: fields[name] for name in found}


def test_a_hard_limit_is_critical_in_readings_and_events(spark):
    rows = spark.createDataFrame(history(assets=1)).withColumn("time", F.timestamp_seconds("time"))
    options = {"baseline": 1000, "alarm_if": ["flow > 20"], "conditions": ["head.m"]}
    critical = monitor_fleet(rows, **options).where("severity = 'critical'").orderBy("seq").first()
    event = monitor_events(rows, **options).where("kind = 'alarm_start'").first()
    assert 200 < critical.seq == event.seq < 210
    assert (event.severity, event.limits) == ("critical", ["flow > 20"])
    assert event.time == event.start.time == critical.time


def test_one_assets_bad_data_does_not_fail_the_job(spark):
    good, bad = history(assets=1), history(assets=4).query("asset != 'pump0'").copy()
    bad.loc[bad["asset"] == "pump1", ["flow", "head.m"]] = [np.inf, 1e300]
    bad.loc[bad["asset"] == "pump2", "time"] = [np.nan, np.inf, 1e300] * 100
    bad.loc[bad["asset"] == "pump3", "asset"] = [None, "x" * 1000] * 150
    rows = spark.createDataFrame(pd.concat([good, bad])).withColumn("remark", F.lit("text"))
    readings = collected(monitor_fleet(rows, baseline=BASELINE))
    assert [reading for reading in readings if reading["asset"] == "pump0"] == in_one_process(good)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "when"}, "no column 'when'"),
        ({"time": "asset"}, "cast it"),
        ({"basline": 1}, "basl"),
    ],
)
def test_a_mistake_is_named_before_the_job_starts(spark, options, message):
    with pytest.raises(ValueError, match=message):
        monitor_fleet(spark.createDataFrame(history(rows=2)), **options)


def test_a_killed_query_loses_and_repeats_nothing(spark, tmp_path):
    batches = [history()[start : start + 180] for start in range(0, 900, 180)]
    late = batches[0][:3].assign(time=T0 + 0.1)
    batches[3] = pd.concat([batches[3], late, batches[2][-30:]])
    (tmp_path / "in").mkdir()
    for number, batch in enumerate(batches):
        shuffled(batch).to_parquet(file := tmp_path / "in" / f"{number}.parquet", index=False)
        os.utime(file, (T0 + number, T0 + number))

    with driver("stream", tmp_path) as process:
        deadline = time.monotonic() + DEADLINE
        while not (tmp_path / "checkpoint" / "offsets" / "2").exists():
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.01)
    assert not (tmp_path / "checkpoint" / "commits" / "4").exists()

    with pytest.raises(StreamingQueryException, match="baseline was 100 and is 50"):
        start_query(spark, tmp_path, baseline=50).awaitTermination(DEADLINE)
    assert start_query(spark, tmp_path).awaitTermination(DEADLINE)
    readings = collected(spark.read.parquet(str(tmp_path / "out")))
    assert readings == in_one_process(*batches)
    assert len(readings) == len(in_one_process(history())) + len(late)


def test_a_long_micro_batch_is_sorted_on_disk(monkeypatch):
    monkeypatch.setattr(workers, "SORT_BYTES", 1000)
    rows = np.column_stack([np.arange(25_000.0), -np.arange(25_000.0)])
    chunks = np.array_split(np.random.default_rng(0).permutation(rows), 7)
    np.testing.assert_array_equal(np.concatenate([*workers._by_time(chunks)]), rows)


def test_separate_executors_run_the_built_wheel(program, tmp_path):
    program("java")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    with driver("on_executors", tmp_path, str(tmp_path / "site")) as process:
        assert process.wait(DEADLINE) == 0


def test_the_core_does_not_import_spark():
    code = "import sys, streamsfa.fleet.fleet, streamsfa.cli; sys.exit('pyspark' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], env={"PYTHONPATH": SOURCES}, check=True)
