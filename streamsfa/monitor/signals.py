"""How much a stretch of standardised signals shows of their long run."""

import numpy as np

from streamsfa.core.frames import Floats
from streamsfa.core.jit import kernel

SWING = 0.7  # standard deviations either side of the mean
DOUBTFUL_SAMPLES = (
    16.0  # with so few independent ones, the true variance may be three times that seen
)


@kernel
def smooth(signals: Floats, rate: float) -> Floats:
    """Return each column's exponential moving average, starting from zero."""
    smoothed = np.empty(signals.shape)
    for t in range(len(signals)):
        for j in range(signals.shape[1]):
            before = smoothed[t - 1, j] if t else 0.0
            smoothed[t, j] = before + rate * (signals[t, j] - before)
    return smoothed


def independent_samples(slowness: Floats, rows: int) -> Floats:
    """Return how many independent samples so many rows are worth, for an AR(1) process."""
    return rows * slowness / 4


def unseen(signals: Floats, samples: Floats | float) -> Floats:
    """Return how many times more variance a longer stretch of each signal might show."""
    # A smooth cycle is slow too, but each swing shows its whole range.
    doubt = DOUBTFUL_SAMPLES / np.maximum(samples, _swings(signals))
    return 1 + doubt + doubt**4


def creep(variance: Floats, slowness: Floats, rate: float, margin: float = 1.0) -> Floats:
    """Return how far the variance of smoothed signals exceeds `margin` times what their steps
    explain. Noise on a slowly moving level has such an excess, and an AR(1) process has none."""
    memory = (1 - rate) * np.maximum(1 - slowness / 2, 0)
    return np.maximum(variance - margin * rate / (2 - rate) * (1 + memory) / (1 - memory), 0)


@kernel
def _swings(signals: Floats) -> Floats:
    swings = np.zeros(signals.shape[1])
    for j in range(signals.shape[1]):
        side = 0.0
        for t in range(len(signals)):
            if abs(signals[t, j]) > SWING and signals[t, j] * side <= 0:
                swings[j] += side != 0
                side = signals[t, j]
    return swings
