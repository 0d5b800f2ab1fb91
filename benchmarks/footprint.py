"""What the daemon takes of an edge box: resident memory, and bytes written to its disk.

Both come from Linux's /proc. Writes are counted only on a real disk, so TMPDIR must not be a tmpfs.
That count takes a cached group of pages as written whole, so over hours it can exceed the disk's.
Nothing here is timed, so the parts run side by side. The dashboard is on in all of them.
"""

import contextlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import polars as pl
import psutil

from benchmarks.mqtt import JSON, messages
from benchmarks.tail import CHANNELS, FILE_SOURCE, START, append_rows, append_steady
from benchmarks.timing import Figure
from streamsfa.service.pipeline import JOURNAL_BYTES
from tests.mqtt.broker import Mosquitto, find_mosquitto, wait_for
from tests.mqtt.running import COMPILE_PATIENCE, FILTER, Running, mqtt_source, table

BUDGET_MB = 250
MOST_WRITES = 3  # bytes for each byte of readings
BASELINE = 100
PACED_ASSETS = 20
SAVE_SECONDS = JOURNAL_BYTES / (PACED_ASSETS * 400)  # a lone row counts for at most 400 bytes
DAY_ROWS = 1_440
WEB = table("[web]", listen="127.0.0.1:0")
PAGES = "/", "/api/fleet", "/api/asset?asset=m0", "/api/history?asset=m0", "/metrics"


def get(daemon: Running, path: str) -> str:
    address = wait_for(lambda: re.search(r"dashboard at (\S+)", daemon.log), COMPILE_PATIENCE)[1]
    with urlopen(address + path) as response:
        return response.read().decode()


def peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def first_start(rows: int) -> list[Figure]:
    """One asset by file and one by MQTT, with an empty cache of kernels."""
    with tempfile.TemporaryDirectory() as name, Mosquitto(find_mosquitto(), name) as broker:
        folder, compiler = Path(name), 0.0
        limit = table('[asset."*"]', alarm_if=["a > 9"])  # which brings forecasts
        tables = limit, FILE_SOURCE, mqtt_source(broker, topics=[FILTER]), WEB
        daemon = Running(folder, "auto", *tables)
        daemon.environment["NUMBA_CACHE_DIR"] = str(folder / "cache")

        def scored() -> bool:
            nonlocal compiler
            for child in psutil.Process(daemon.process.pid).children():
                with contextlib.suppress(OSError, IndexError):  # it has just ended
                    compiler = max(compiler, peak_mb(child.pid))
            return daemon.count() == rows

        append_steady(folder, 1, 0, rows)
        with daemon:
            wait_for(scored, COMPILE_PATIENCE)
            broker.wait_for_subscription(FILTER)
            broker.publish(messages(JSON, 1, 0, rows))
            daemon.wait_for_readings(2 * rows)
            for path in PAGES:
                get(daemon, path)
            own = peak_mb(daemon.process.pid)
    job = "Peak resident memory with file, MQTT and web, on a start that compiles"
    return [
        Figure(job, own, "the budget", BUDGET_MB, "MB", 1),
        Figure("The child process that compiles, until it ends", compiler, "the daemon", own, "MB"),
    ]


def learning_mb(assets: int, days: int) -> float:
    """Return the peak until a day after the baseline. Rows come in a file for each day."""
    source = table("[[source]]", type="file", path="*.csv", asset_column="asset")
    conditions = table('[asset."*"]', conditions=CHANNELS[:2])
    with (
        tempfile.TemporaryDirectory() as folder,
        Running(folder, f"{days}d", conditions, source, WEB, readings=False) as daemon,
    ):

        def rows_scored() -> float:
            return float(
                re.findall(r"^streamsfa_rows_total (.+)", get(daemon, "/metrics"), re.M)[0]
            )

        for day in range(days + 1):
            draft, goal = Path(folder, "draft"), (day + 1) * assets * DAY_ROWS
            _a_day(assets, day).write_csv(draft, float_precision=4)
            file = draft.rename(draft.with_name(f"{day}.csv"))
            wait_for(lambda goal=goal: rows_scored() == goal, COMPILE_PATIENCE, pause=0.5)
            file.unlink()
        if 'status="learning"} 1' in get(daemon, "/metrics"):
            raise RuntimeError("an asset is still learning")
        return peak_mb(daemon.process.pid)


def _a_day(assets: int, day: int) -> pl.DataFrame:
    values = np.random.default_rng(day).normal(size=(len(CHANNELS), assets * DAY_ROWS))
    values[2:] += values[0] + values[1] / 2
    minutes = np.repeat(day * DAY_ROWS + np.arange(DAY_ROWS), assets)
    names = pl.Series([f"m{asset}" for asset in range(assets)] * DAY_ROWS)
    channels = dict(zip(CHANNELS, values, strict=True))
    return pl.DataFrame({"time": START + 60 * minutes, "asset": names, **channels})


def learning_fleet(assets: int, days: int) -> list[Figure]:
    one = learning_mb(1, days)
    job = f"Peak memory that {assets:,} assets add, learning {days} days of minutes"
    return [Figure(job, learning_mb(assets, days) - one, "the budget", BUDGET_MB, "MB", 1)]


def writes(source: str, seconds: int) -> list[Figure]:
    """Send each asset's rows at 1 Hz, out of step with the others', and then stop the daemon.

    A stop writes what a running daemon puts off, so it is counted too. Of that, the models are
    saved only once in `SAVE_SECONDS`. What they take is seen at an earlier stop.
    """
    with (
        tempfile.TemporaryDirectory() as name,
        Mosquitto(find_mosquitto(), name) as broker,
        broker.client() as client,
        Running(name, BASELINE, FILE_SOURCE, mqtt_source(broker), WEB) as daemon,
    ):

        def feed(first: int, rows: int, pause: float) -> None:
            start = time.monotonic()
            for count, (topic, text) in enumerate(messages(JSON, PACED_ASSETS, first, rows), 1):
                if source == "file":
                    row = np.array([[*json.loads(text).values()]])
                    path = daemon.folder / "in" / f"{topic.split('/')[1]}.csv"
                    append_rows(path, row[:, 0], row[:, 1:])
                else:
                    client.publish(topic, text, qos=1)
                time.sleep(max(0.0, start + count * pause - time.monotonic()))
            daemon.wait_for_readings(PACED_ASSETS * (first + rows))

        def cost(first: int, rows: int) -> np.ndarray:
            """Return the bytes written from the first of some rows to a stop, and the output's."""
            process = psutil.Process(daemon.process.pid)
            before = process.io_counters().write_bytes, daemon.output.stat().st_size
            feed(first, rows, 1 / PACED_ASSETS)
            process.terminate()
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # which keeps its counts
            after = process.io_counters().write_bytes, daemon.output.stat().st_size
            daemon.process.wait()
            return np.subtract(after, before)

        def restart(row: int) -> None:
            daemon.start()
            feed(row, 1, 0)

        broker.wait_for_subscription(FILTER)
        feed(0, BASELINE + 1, 0)
        daemon.stop()
        restart(BASELINE + 1)
        save, _ = cost(BASELINE + 2, 0)
        restart(BASELINE + 2)
        written, readings = cost(BASELINE + 3, seconds)
    written -= save * (1 - seconds / SAVE_SECONDS)
    job = f"Written to disk for each byte of readings, {PACED_ASSETS} assets at 1 Hz by {source}"
    return [Figure(job, written / readings, "the budget", MOST_WRITES, "bytes", 1)]


def measure(quick: bool) -> Iterator[Figure]:
    rows, assets, days, seconds = (300, 20, 1, 5) if quick else (5_000, 1_000, 14, 180)
    with tempfile.TemporaryDirectory() as folder, Running(folder, BASELINE, FILE_SOURCE) as daemon:
        append_steady(Path(folder), 1, 0, 1)
        daemon.wait_for_readings(1)  # fills the cache, so that only the first part compiles
    with ThreadPoolExecutor() as pool:
        parts = [
            pool.submit(first_start, rows),
            pool.submit(learning_fleet, assets, days),
            *(pool.submit(writes, source, seconds) for source in ("file", "MQTT")),
        ]
        for part in parts:
            yield from part.result()
