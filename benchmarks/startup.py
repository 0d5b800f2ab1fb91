"""From starting the daemon to its first reading, beside importing Numba and running one kernel."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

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
