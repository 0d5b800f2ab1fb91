"""Finding short excursions in each channel, so that they can be treated as missing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamsfa.core.frames import LARGEST, Floats
from streamsfa.core.jit import kernel, subkernel
from streamsfa.core.moments import BLOCK

LIMIT = 8.0  # in typical steps: 9σ of white noise
NEIGHBOURS = 15  # on each side. An excursion that outlasts these is a real change of level.
MEMORY = 32  # steps that the typical step so far counts for, against those of a new block


@dataclass
class Spikes:
    """A Hampel filter: a spike lies far from the value before it and from the median around it."""

    recent: Floats  # (rows, channels), without their spikes
    step: Floats  # each channel's typical change from row to row, NaN until it has changed

    @classmethod
    def empty(cls, history: int) -> Self:
        return cls(np.empty((max(history, NEIGHBOURS), 0)), np.empty(0))

    def remove(self, rows: Floats, history: int) -> tuple[Floats, int]:
        """Return `rows` with NaN for spikes, and how many. The first `history` were seen before."""
        known = len(self.recent)
        rows = np.concatenate([self.recent, rows[history:]])
        count = _remove(rows, known, self.step)
        self.recent = rows[-known:].copy()
        return rows[known - history :], count


@kernel
def _remove(rows: Floats, first: int, typical: Floats) -> int:
    removed = 0
    values, steps = np.empty(NEIGHBOURS + BLOCK), np.empty(BLOCK)
    for start in range(first, len(rows), BLOCK):
        block = rows[start - NEIGHBOURS : start + BLOCK]
        size = len(block)
        for j in range(rows.shape[1]):
            for t in range(size):
                values[t] = block[t, j] if abs(block[t, j]) <= LARGEST else np.nan
            count, last = 0, np.nan
            for t in range(size):
                step = abs(values[t] - last)
                if t >= NEIGHBOURS and step > 0:  # held values say nothing of a step's size
                    steps[count] = step
                    count += 1
                last = values[t] if values[t] == values[t] else last
            if count:
                if not typical[j] > 0:
                    typical[j] = _median(steps, count)
                total, cap = MEMORY * typical[j], LIMIT * typical[j]
                for t in range(count):
                    total += steps[t] if steps[t] < cap else cap
                typical[j] = total / (MEMORY + count)

            limit, last = LIMIT * typical[j], np.nan
            for t in range(size):
                value = values[t]
                if value != value:
                    continue
                if t >= NEIGHBOURS and not abs(value - last) <= limit:
                    above = below = around = 0
                    for other in values[t - NEIGHBOURS : min(t + NEIGHBOURS + 1, size)]:
                        above += other > value + limit
                        below += other < value - limit
                        around += other == other
                    if 2 * max(above, below) > around:
                        block[t, j] = np.nan
                        removed += 1
                        continue
                last = value
    return removed


@subkernel
def _median(values: Floats, count: int) -> float:
    """Return the lower median of the first `count`. NumPy's takes seconds to compile."""
    for k in range(count):
        below = equal = 0
        for other in range(count):
            below += values[other] < values[k]
            equal += values[other] == values[k]
        if below <= (count - 1) // 2 < below + equal:
            break
    return float(values[k])
