"""A billion rows through `SFA` with forgetting, against a fresh fit on the recent rows."""

from collections.abc import Iterator

import numpy as np

from benchmarks.timing import Figure
from streamsfa import SFA
from tests import naive

ROWS, QUICK_ROWS = 10**9, 2 * 10**6
HALF_LIFE = 10_000
PIECE = 50 * HALF_LIFE  # all older rows together weigh 2⁻⁵⁰
OFFSETS = np.array([0, 1e6, -300, 1e3])
SCALES = np.array([1e-4, 1, 10, 1e4])
TOLERANCE = 1e-6


def pieces(rows: int) -> Iterator[np.ndarray]:
    """Yield noisy waves whose mixing and level keep changing, with some values missing."""
    rng = np.random.default_rng(0)
    waves = np.sin(np.arange(PIECE)[:, None] / [300, 30, 5, 1])
    level = OFFSETS.copy()
    for _ in range(rows // PIECE):
        mixing, _ = np.linalg.qr(rng.normal(size=(4, 4)))
        level += SCALES * rng.normal(size=4)
        X = (waves + 0.3 * rng.random(waves.shape)) @ (mixing * SCALES) + level
        X[rng.integers(PIECE, size=100), rng.integers(4, size=100)] = np.nan
        yield X


def measure(quick: bool) -> Iterator[Figure]:
    sfa = SFA(half_life=HALF_LIFE)
    for recent in pieces(QUICK_ROWS if quick else ROWS):
        sfa.learn_many(recent)
    sfa.solve()
    slowness, weights, mean = naive.sfa(recent, half_life=HALF_LIFE)
    rows = recent[np.isfinite(recent).all(axis=1)]
    ours, fresh = sfa.transform_many(rows), (rows - mean) @ weights[:, :3]
    errors = {
        "outputs": np.abs(ours * np.sign((ours * fresh).sum(axis=0)) - fresh).max(),
        "slowness": np.abs(sfa.slowness / slowness[:3] - 1).max(),
    }
    for name, error in errors.items():
        job = f"SFA {name} after {sfa.n_rows:,} rows, against a fresh batch fit"
        yield Figure(job, float(error), "the tolerance", TOLERANCE, "error", target=1)
