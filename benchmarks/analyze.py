"""`streamsfa analyze` beside `pandas.read_csv` with its times parsed, each as a whole process."""

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import streamsfa
import streamsfa_connectors
from benchmarks.timing import Figure

CHANNELS = 8
CHUNK_ROWS = 100_000
MEMORY_GOAL = 400  # MB
PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1], parse_dates=['time'])"
# A child's peak memory starts from its parent's, so a small process stands between.
WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_log(path: Path, megabytes: float, assets: int = 1) -> None:
    """Write healthy machines, a row a second each, whose channels share a varying load."""
    rng, done = np.random.default_rng(0), 0
    rows = min(CHUNK_ROWS, int(megabytes * 10_000))
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            second, asset = np.divmod(done + np.arange(rows), assets)
            load = np.sin(second / 7)[:, None] * np.arange(CHANNELS)
            values = 50 + load + rng.normal(size=(rows, CHANNELS))
            table = pl.DataFrame(
                {"time": ((1_790_000_000 + second) * 1000).astype("datetime64[ms]")}
            )
            if assets > 1:
                table = table.with_columns(unit="pump" + pl.Series(asset).cast(pl.String))
            table = table.hstack(
                pl.DataFrame(values, [f"s{n}" for n in range(CHANNELS)], orient="row")
            )
            table.write_csv(
                file, include_header=not done, float_precision=5, datetime_format="%F %T"
            )
            done += rows


def run(folder: Path, *arguments: str) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of a Python process, and delete its output."""
    command = [sys.executable, "-c", WATCH, sys.executable, *arguments]
    seconds, peak = map(float, subprocess.check_output(command, cwd=folder).split())
    for output in folder.glob("out.*"):
        output.unlink()
    return seconds, peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


def compare(
    job: str, path: Path, options: list[str], rounds: int, target: float | None = None
) -> Iterator[Figure]:
    commands = ["-m", "streamsfa", "analyze", path.name, *options], ["-c", PANDAS, path.name]
    runs = [[run(path.parent, *command) for command in commands] for _ in range(rounds)]
    (ours, theirs), peak = np.min(runs, axis=0)[:, 0], np.max(runs, axis=0)[0, 1]
    yield Figure(job, ours, "pandas.read_csv", theirs, "s", target)
    yield Figure(f"{job}, peak memory", peak, "the goal", MEMORY_GOAL, "MB", target and 1)


def measure(quick: bool) -> Iterator[Figure]:
    large, rounds = (20, 1) if quick else (1000, 2)
    goal = None if quick else 0.5
    for package in streamsfa, streamsfa_connectors:  # as installing does, and did for pandas
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        write_log(path, 0.1)
        run(path.parent, "-m", "streamsfa", "analyze", path.name, "--out", "out.jsonl")  # compiles
        yield from compare("analyze, 0.1 MB", path, [], 2 * rounds)
        write_log(path, large)
        yield from compare(f"analyze, {large} MB", path, [], rounds, goal)
        size = large // 5
        write_log(path, size)
        for option, name in ("--report", "out.html"), ("--out", "out.csv"), ("--out", "out.jsonl"):
            job, target = f"analyze {option} {name}, {size} MB", goal if "jsonl" in name else None
            yield from compare(job, path, [option, name], rounds, target)
        for assets in (20,) if quick else (20, 1000):
            write_log(path, size, assets)
            job = f"analyze, {size} MB of {assets:,} assets interleaved"
            yield from compare(job, path, ["--asset", "unit"], rounds, goal)
