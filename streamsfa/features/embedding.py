"""Delay (Takens) embedding, and choosing its delay and lags for a single sensor."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamsfa.core.frames import LARGEST, Floats, floats
from streamsfa.core.jit import kernel

MAX_SAMPLES = 20_000  # a choice looks at no more, which bounds its cost
MAX_DELAY = 1000
MAX_LAGS = 15
LEVELS = 32  # of the histogram behind the mutual information
TAIL = 0.01  # the share of values at each end that must not stretch those levels
BLUR = 1.5  # in levels. Sharp cells would put false minima into a periodic signal's curve.
REBOUND = 0.02  # nats that the curve must rise after a minimum, for that not to be noise
PATIENCE = 4  # a minimum that comes this many times later than the information fades is chance
QUERIES = 400  # points whose neighbours are checked
# A neighbour is false if the next lag sets it this many times further off, or this many standard
# deviations away (Kennel, Brown and Abarbanel, 1992).
FALSE_RATIO, FALSE_DISTANCE = 10.0, 2.0
FEW_FALSE = 0.02  # a share of false neighbours too small to be worth another lag


def embed(X: ArrayLike, lags: int, delay: int = 1) -> Floats:
    """Follow each row of X with the rows `delay`, 2 · `delay`, … `lags` · `delay` before it.

    The first `lags` · `delay` rows lack that history, and are left out.

    >>> embed([[0], [1], [2], [3], [4]], lags=1, delay=2)
    array([[2., 0.],
           [3., 1.],
           [4., 2.]])

    """
    if lags < 0 or delay < 1:
        raise ValueError(f"expected lags ≥ 0 and delay ≥ 1, found {lags} and {delay}")
    X = np.ascontiguousarray(floats(X))
    if X.ndim == 1:
        X = X[:, None]
    span, channels = lags * delay, X.shape[1]
    out = np.empty((max(len(X) - span, 0), lags + 1, channels))
    if out.size:
        row = channels * X.itemsize
        out[:] = np.ndarray(out.shape, X.dtype, X, span * row, (row, -delay * row, X.itemsize))
    return out.reshape(len(out), (lags + 1) * channels)


def choose_delay(x: ArrayLike) -> int:
    """Return the delay at the first minimum of a series' mutual information with its own past.

    Noise and iterated maps have no minimum, and get a delay of 1.

    >>> choose_delay(np.sin(2 * np.pi * np.arange(2000) / 40.3))
    10

    """
    series = _series(x)
    known = ~np.isnan(series)
    if not known.any():
        return 1
    low, high = np.quantile(series[known], [TAIL, 1 - TAIL])
    edges = np.linspace(low, high, LEVELS + 1)
    levels = np.where(known, np.searchsorted(edges[1:-1], series), LEVELS)
    blur = np.exp(-0.5 * (np.subtract.outer(np.arange(LEVELS), np.arange(LEVELS)) / BLUR) ** 2)
    blur /= blur.sum(axis=0)

    information: list[float] = []
    lowest = faded = 0
    for delay in range(min(len(series) // 4, MAX_DELAY) + 1):
        cells = levels[delay:] * (LEVELS + 1) + levels[: len(levels) - delay]
        counts = np.bincount(cells, minlength=(LEVELS + 1) ** 2).reshape(LEVELS + 1, -1)
        information.append(_mutual_information(blur @ counts[:-1, :-1] @ blur.T))
        if information[delay] < information[lowest]:
            lowest = delay
        elif lowest and information[delay] > information[lowest] + REBOUND:
            return lowest
        if delay and not faded and information[delay] <= max(information[1] / math.e, REBOUND):
            faded = delay
        if faded and delay > PATIENCE * faded:
            break
    return 1


def choose_lags(x: ArrayLike, delay: int = 1) -> int:
    """Return the fewest lags that leave a series few false nearest neighbours.

    The embedding's dimension is one more. Noise keeps some neighbours false in any dimension, so
    the search also ends where another lag no longer helps.

    >>> choose_lags(np.sin(2 * np.pi * np.arange(2000) / 40.3), delay=10)
    1

    """
    series = _series(x)
    values = np.unique(series[~np.isnan(series)])
    if len(values) < 2:
        return 0
    deviation = float(np.nanstd(series))
    # The error of rounding to the sensor's steps, or failing that, of arithmetic.
    resolution = max(float(np.diff(values).min()) / math.sqrt(12), deviation * 1e-9)
    previous = math.inf
    for lags in range(MAX_LAGS + 1):
        points = embed(series, lags + 1, delay)
        points = points[~np.isnan(points).any(axis=1)]
        share = _false_share(np.ascontiguousarray(points.T), delay, resolution, deviation)
        if share <= FEW_FALSE:
            return lags
        if lags > 1 and share > previous - FEW_FALSE:
            return lags - 1
        previous = share
    return MAX_LAGS


def _series(x: ArrayLike) -> Floats:
    series = floats(x)
    if series.ndim == 0 or series.size != len(series):
        raise ValueError(f"expected the values of one sensor, found the shape {series.shape}")
    series = series.ravel()[:MAX_SAMPLES]
    return np.where(np.abs(series) <= LARGEST, series, np.nan)


def _mutual_information(counts: NDArray[Any]) -> float:
    joint = counts / max(counts.sum(), 1)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = (joint > 0) & (independent > 0)
    return float(joint[seen] @ np.log(joint[seen] / independent[seen]))


@kernel
def _false_share(points: Floats, delay: int, resolution: float, deviation: float) -> float:
    """Return the share of points (columns) whose nearest neighbour parts from it in row 0."""
    size, count = points.shape
    squares = np.empty(count)
    false = checked = 0
    for i in range(0, count, count // QUERIES + 1):
        for j in range(count):
            squares[j] = 0.0
        for k in range(1, size):
            for j in range(count):
                squares[j] += (points[k, j] - points[k, i]) ** 2
        nearest, least = -1, math.inf
        for j in range(count):
            # Neither the next moment nor an exact repeat of a cycle says anything new.
            repeat = squares[j] + (points[0, j] - points[0, i]) ** 2 <= resolution**2
            if squares[j] < least and abs(i - j) > delay and not repeat:
                nearest, least = j, squares[j]
        if nearest >= 0:
            extra = (points[0, nearest] - points[0, i]) ** 2
            checked += 1
            false += (
                extra > FALSE_RATIO**2 * (least + resolution**2)
                or least + extra > (FALSE_DISTANCE * deviation) ** 2
            )
    return false / checked if checked else 0.0
