"""What a baseline shows of each channel on its own."""

import numpy as np
from numpy.typing import NDArray

# Noise would make a sensor fall at least once in this many rises.
MIN_COUNTER_RISES = 16


def counters(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Tell, for each column, whether it counts up, with at most a rare reset or wrap-around.

    >>> counters(np.column_stack([np.arange(100.0) % 64, np.sin(np.arange(100.0))]))
    array([ True, False])
    """
    found = np.zeros(values.shape[1], bool)
    for index, column in enumerate(values.T):
        steps = np.diff(column[np.isfinite(column)])
        rises, falls = steps[steps > 0], -steps[steps < 0]
        found[index] = len(rises) >= MIN_COUNTER_RISES * (1 + len(falls)) and bool(
            np.all(falls > MIN_COUNTER_RISES / 2 * np.median(rises))
        )
    return found
