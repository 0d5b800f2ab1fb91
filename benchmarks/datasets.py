"""The public data sets, as runs: rows to monitor, with a baseline length and what is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import lfilter


@dataclass(frozen=True)
class Run:
    name: str
    rows: np.ndarray  # the baseline, then the rows to judge
    baseline: int
    faulty: np.ndarray | None = None  # one label for each row after the baseline
    gap: bool = False  # whether the baseline was recorded apart from the rest
    level: np.ndarray | None = None  # the RMS of the waveform behind each row


def tennessee(data: Path) -> Iterator[Run]:
    """The healthy test file, then the 21 faults, each of which starts at row 160."""
    columns = [*range(22), *range(41, 52)]
    baseline = np.loadtxt(data / "tep/d00.dat").T
    for fault in range(22):
        rows = np.loadtxt(data / f"tep/d{fault:02}_te.dat")
        faulty = (np.arange(len(rows)) >= 160) & (fault > 0)
        yield Run(f"fault {fault}", np.vstack([baseline, rows])[:, columns], 500, faulty, gap=True)


def skab(data: Path, baseline: int = 400) -> Iterator[Run]:
    """The labelled files. A shorter baseline ends at the same row as the usual one."""
    end = max(baseline, 400)
    for path in sorted(data.glob("skab/[ov]*/*.csv")):
        table = np.loadtxt(path, delimiter=";", skiprows=1, usecols=range(1, 10))
        name = f"{path.parent.name}/{path.stem}"
        yield Run(name, table[end - baseline :, :8], baseline, table[end:, 8] > 0)


def skab_healthy(data: Path, step: int = 100) -> Iterator[Run]:
    """The healthy run, from each starting row that leaves at least 1,000 rows to judge."""
    path = data / "skab/anomaly-free/anomaly-free.csv"
    rows = np.loadtxt(path, delimiter=";", skiprows=1, usecols=range(1, 9))
    for start in range(0, len(rows) - 1400, step):
        yield Run(f"from row {start}", rows[start:], 400)


def femto_waveforms(data: Path) -> Iterator[tuple[str, np.ndarray]]:
    for path in sorted(data.glob("femto/*.npz")):
        yield path.stem, np.load(path)["milli_g"] / 1000


def cmapss(data: Path) -> Iterator[Run]:
    table = np.loadtxt(data / "cmapss/train_FD002.txt")
    for unit in np.unique(table[:, 0]):
        yield Run(f"engine {unit:.0f}", table[table[:, 0] == unit, 2:], 60)


def steady(seed: int, rows: int, heavy: bool, channels: int = 8, baseline: int = 500) -> Run:
    """Mixed AR(1) sources from white to slow, with Gaussian or Student-t (3) shocks."""
    rng = np.random.default_rng(seed)
    shape = (channels, rows + 1000)
    shocks = rng.standard_t(3, shape) if heavy else rng.standard_normal(shape)
    memories = 1 - np.geomspace(1, 0.02, channels)
    sources = [
        lfilter([np.sqrt(1 - m**2)], [1, -m], s) for m, s in zip(memories, shocks, strict=True)
    ]
    mixed = np.transpose(sources)[1000:] @ rng.standard_normal((channels, channels))
    return Run(f"seed {seed}", mixed, baseline)
