"""From starting the daemon to its first reading, beside importing Numba and running one kernel."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.analyze import write_log
from benchmarks.tail import BASELINE, FILE_SOURCE, append_steady
from benchmarks.timing import Figure, fastest
from tests.mqtt.running import Running

TARGET = 3.0
ONE_KERNEL = """
import numba, numpy

@numba.njit(cache=True)
def total(values):
    return values.sum()

total(numpy.ones(3))
"""


def first_reading() -> None:
    with tempfile.TemporaryDirectory() as folder:
        append_steady(Path(folder), 1, 0, 10)
        with Running(folder, BASELINE, FILE_SOURCE) as daemon:
            daemon.wait_for_readings(1)


def first_analyze() -> Figure:
    """Time a run that compiles into an empty cache, and the next."""
    with tempfile.TemporaryDirectory() as folder:
        write_log(log := Path(folder, "log.csv"), 5)
        command = [sys.executable, "-m", "streamsfa", "analyze", log]
        empty = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        job = {"run": lambda: subprocess.run(command, env=empty, capture_output=True, check=True)}
        first, later = (fastest(job, rounds)["run"] for rounds in (1, 3))
    return Figure("A first analyze, which compiles", first, "a later one", later, "s", 1 / 6)


def measure(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "one_kernel.py")
        script.write_text(ONE_KERNEL)
        jobs = {
            "ours": first_reading,
            "floor": lambda: subprocess.check_call([sys.executable, script]),
        }
        best = fastest(jobs, rounds=2 if quick else 6)  # the first round fills the caches
    peer = "importing Numba and one cached kernel"
    yield Figure("Start to first reading", best["ours"], peer, best["floor"], "s", 1 / TARGET)
    if not quick:
        yield first_analyze()
