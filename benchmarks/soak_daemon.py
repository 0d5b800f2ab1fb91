"""The daemon through a simulated year of healthy machines, at a row a minute for each.

The machines have a daily cycle of load and of ambient temperature, warm up after each weekend's
stop, and never wear. So every alarm and every `drifting` row is false.
"""

import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from scipy.signal import lfilter

from benchmarks.tail import FILE_SOURCE, append_rows
from benchmarks.timing import Figure
from tests.mqtt.broker import wait_for
from tests.mqtt.running import COMPILE_PATIENCE, Running, table

DAY = 1440  # rows
WEEK = 7 * DAY
MONDAY = 1_767_571_200  # 5 January 2026
BASELINE_WEEKS = 2
WEEKS_A_MONTH = 52 / 12
CHANNELS = ("rpm", "load", "amps", "flow", "pressure", "vibration", "bearing", "ambient")
STATE_MB = 32  # the journal, the input that is being scored, and the write-ahead log
HISTORY_MB = 1.5  # an asset's, before a roll-up
# A model holds its baseline's rows while it learns them, and the journal may grow as large.
ASSET_MB = HISTORY_MB + 2 * BASELINE_WEEKS * WEEK * (1 + len(CHANNELS)) * 8 / 1e6
_STATUS = re.compile(rb'^{"asset":"(\w+)".*?"status":"(\w+)"', re.MULTILINE)


class Machine:
    def __init__(self, seed: int) -> None:
        self._dice = np.random.default_rng(seed)
        self._size = self._dice.uniform(0.7, 1.3, len(CHANNELS))
        self._lags: dict[str, np.ndarray] = {}

    def week(self) -> np.ndarray:
        minute = np.arange(WEEK)
        running = minute < 5 * DAY
        noise = self._dice.normal(size=(len(CHANNELS) + 2, WEEK))
        day = 2 * np.pi * minute / DAY
        load = running * (60 + 15 * np.sin(day - 2) + 30 * self._lag("demand", noise[-1], 30))
        ambient = 20 + 4 * np.sin(day - 2.5) + 40 * self._lag("weather", noise[-2], 360)
        columns = [
            running * (1480 - 0.3 * load + 1.5 * noise[0]),
            load + running * 0.5 * noise[1],
            running * (4 + 0.2 * load + 0.1 * noise[2]),
            running * (10 + 0.5 * load + 0.4 * noise[3]),
            running * (6 - 0.02 * load) + 0.03 * noise[4],
            running * (1.5 + 0.01 * load) * np.exp(0.05 * noise[5]),
            ambient + self._lag("heat", running * (20 + 0.2 * load), 45) + 0.1 * noise[6],
            ambient + 0.1 * noise[7],
        ]
        return np.column_stack(columns) * self._size

    def _lag(self, name: str, drive: np.ndarray, minutes: float) -> np.ndarray:
        """A first-order lag that carries on from the week before."""
        before = self._lags.get(name, np.zeros(1))
        lagged, self._lags[name] = lfilter([1 / minutes], [1, 1 / minutes - 1], drive, zi=before)
        return lagged


class Tally:
    """Counts statuses and alarm episodes."""

    def __init__(self) -> None:
        self.rows: Counter[bytes] = Counter()
        self.episodes = 0
        self._last: dict[bytes, bytes] = {}

    def collect(self, lines: bytes) -> None:
        for asset, status in _STATUS.findall(lines):
            self.rows[status] += 1
            self.episodes += status == b"alarm" != self._last.get(asset)
            self._last[asset] = status


def take_output(daemon: Running, count: int) -> bytes:
    """Wait for so many readings, and empty the file as a collector would."""

    def lines() -> bytes:
        if daemon.process.poll() is not None:
            raise RuntimeError(f"the daemon ended by itself:\n{daemon.log}")
        time.sleep(0.2)
        data = daemon.output.read_bytes()
        return data if data.count(b"\n") == count else b""

    data = wait_for(lines, COMPILE_PATIENCE)
    daemon.output.write_bytes(b"")
    return data


def measure(quick: bool) -> Iterator[Figure]:
    assets, weeks = (2, 5) if quick else (20, 52)
    machines, tally = [Machine(seed) for seed in range(assets)], Tally()
    resident, stored = [], []
    rule = table('[asset."*"]', idle="rpm < 100")
    web = table("[web]", listen="127.0.0.1:0")
    with (
        tempfile.TemporaryDirectory() as folder,
        Running(folder, f"{BASELINE_WEEKS}w", rule, FILE_SOURCE, web) as daemon,
    ):
        for week in range(weeks):
            times = MONDAY + 60 * (week * WEEK + np.arange(WEEK))
            for number, machine in enumerate(machines):
                append_rows(Path(folder, "in", f"m{number}.csv"), times, machine.week(), CHANNELS)
            tally.collect(take_output(daemon, assets * WEEK))
            resident.append(psutil.Process(daemon.process.pid).memory_info().rss / 1e6)
            stored.append(sum(f.stat().st_size for f in Path(folder, "state").iterdir()) / 1e6)

    job = f"{weeks} weeks of {assets} healthy assets"
    early = max(resident[: max(weeks // 4, BASELINE_WEEKS + 1)])
    months = assets * (weeks - BASELINE_WEEKS) / WEEKS_A_MONTH
    bound = STATE_MB + ASSET_MB * assets
    yield Figure(f"{job}: most resident", max(resident), "the first quarter's", early, "MB", 0.97)
    yield Figure(f"{job}: largest state folder", max(stored), "its bound", bound, "MB", 1)
    rate = tally.episodes / months
    yield Figure(f"{job}: false alarms", rate, "the goal", 1, "episodes an asset-month", 1)
    # A goal of none has no ratio, so it stands as half a row: any whole one misses it.
    yield Figure(f"{job}: drifting", tally.rows[b"drifting"], "the goal, none", 0.5, "rows", 1)
