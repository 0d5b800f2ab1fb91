"""The durable file tail to a JSON Lines sink, beside the loop that one would write instead."""

import csv
import json
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from river.anomaly import HalfSpaceTrees

from benchmarks.timing import Figure
from tests.mqtt.running import Running, table

CHANNELS = tuple("abcdefgh")
BASELINE = 100
START = 1_790_000_000
PEER_ROWS = 20_000  # its cost a row does not change after its first window of 250
TARGET = 3.0
SMALL_ROWS = 10  # in each of many small files
FIRST_SECONDS = 5.0  # the goal for the first reading from them, counted from the daemon's start
FILE_SOURCE = table("[[source]]", type="file", path="in/*.csv")


def append_rows(path: Path, times: np.ndarray, values: np.ndarray, channels=CHANNELS) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        header = "" if file.tell() else ",".join(["time", *channels])
        formats = ["%d", *["%.4f"] * len(channels)]
        np.savetxt(file, np.column_stack([times, values]), formats, ",", header=header, comments="")


def append_steady(folder: Path, assets: int, first: int, rows: int) -> None:
    """Add rows to a file for each asset. They lie between 0 and 1, as the peer needs."""
    for asset in range(assets):
        values = np.random.default_rng([asset, first]).normal(0.5, 0.1, (rows, len(CHANNELS)))
        append_rows(folder / "in" / f"m{asset}.csv", START + first + np.arange(rows), values)


def time_plain_loop(folder: Path, rows: int) -> float:
    """Return the seconds a row. One model stands for all assets, which flatters it."""
    append_steady(folder, 1, 0, rows)
    model = HalfSpaceTrees(seed=0)
    start = time.perf_counter()
    with (folder / "in" / "m0.csv").open() as source, (folder / "out.jsonl").open("w") as sink:
        reader = csv.reader(source)
        next(reader)
        for seq, (stamp, *cells) in enumerate(reader, 1):
            x = dict(zip(CHANNELS, map(float, cells), strict=True))
            score = model.score_one(x)
            model.learn_one(x)
            sink.write(json.dumps({"seq": seq, "time": stamp, "score": score}) + "\n")
    return (time.perf_counter() - start) / rows


def time_daemon(folder: Path, assets: int, rows: int, rounds: int) -> float:
    """Return the seconds a row, from when a backlog appears until its last reading is written."""
    done = BASELINE + 10  # before timing begins, so that every asset is being scored
    append_steady(folder, assets, 0, done)
    times = []
    with Running(folder, BASELINE, FILE_SOURCE) as daemon:
        daemon.wait_for_readings(assets * done)
        for _ in range(rounds):
            daemon.process.send_signal(signal.SIGSTOP)
            append_steady(folder, assets, done, rows)
            done += rows
            start = time.perf_counter()
            daemon.process.send_signal(signal.SIGCONT)
            daemon.wait_for_readings(assets * done)
            times.append(time.perf_counter() - start)
    return min(times) / (assets * rows)


def time_small_files(files: int, one_asset: bool) -> tuple[float, float]:
    """Return the seconds from a start to the first reading, and to the last."""
    source = table(
        "[[source]]", type="file", path="in/*.csv", **{"asset": "m"} if one_asset else {}
    )
    with tempfile.TemporaryDirectory() as name:
        folder, values = (
            Path(name),
            np.random.default_rng(0).normal(0.5, 0.1, (files, SMALL_ROWS, 8)),
        )
        for number in range(files):
            times = START + number * SMALL_ROWS + np.arange(SMALL_ROWS)
            append_rows(folder / "in" / f"m{number}.csv", times, values[number])
        start = time.perf_counter()
        with Running(folder, BASELINE, source) as daemon:
            daemon.wait_for_readings(1)
            first = time.perf_counter()
            daemon.wait_for_readings(files * SMALL_ROWS)
            return first - start, time.perf_counter() - start


def small_files(files: int) -> Iterator[Figure]:
    # Many files are read before the first reading, so only a run with one file shows the start-up.
    start_up = min(time_small_files(1, True)[1] for _ in range(2))
    for one_asset, whose in (True, "of one asset"), (False, "of as many assets"):
        _, tenth = time_small_files(files // 10, one_asset)
        first, whole = time_small_files(files, one_asset)
        few, many = (tenth - start_up) / (files // 10), (whole - start_up) / files
        job = f"Tail, {files:,} files of {SMALL_ROWS} rows, {whose}"
        yield Figure(f"{job}: first reading", first, "the goal", FIRST_SECONDS, "s", 1.0)
        yield Figure(job, 1e3 * many, f"{files // 10:,} files", 1e3 * few, "ms a file", 0.8)


def measure(quick: bool) -> Iterator[Figure]:
    total, rounds = (5_000, 1) if quick else (1_000_000, 2)
    for assets in (1, 20) if quick else (1, 30, 1_000):
        with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
            yield Figure(
                f"Tail to JSON Lines, durable, {assets:,} × 8 channels",
                1e6 * time_daemon(Path(ours), assets, total // assets, rounds),
                "csv, HalfSpaceTrees and json.dumps",
                1e6 * time_plain_loop(Path(theirs), min(total, PEER_ROWS)),
                "µs a row",
                TARGET,
            )
    yield from small_files(1_000 if quick else 10_000)
