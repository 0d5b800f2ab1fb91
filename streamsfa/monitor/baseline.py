"""Collecting the baseline's rows, in bounded memory."""

import math

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import kernel, subkernel
from streamsfa.monitor import readings as r
from streamsfa.monitor.sensors import ABSURD, admit
from streamsfa.monitor.state import Record, Table

MIN_ROWS = 10  # two for each fold of the calibration
# A longer baseline is thinned to evenly spaced stretches, which keep its dynamics.
SAMPLE_ROWS = 32_768  # three weeks at a row a minute
STRETCH = 32


@subkernel
def _count_time(stream: Record, spacing: float, duration: float) -> None:
    """Add to the time spent learning. A lone leap is a wild clock or an outage, and adds none."""
    leap = abs(spacing) > duration / 2
    if not math.isnan(spacing) and (not leap or (spacing > 0 and stream.leapt)):
        stream.elapsed += spacing
    stream.leapt = leap and spacing > 0


@subkernel
def _keep(row: Floats, spacing: float, stream: Record, sample: Floats) -> None:
    if stream.kept == SAMPLE_ROWS and stream.rows // STRETCH % stream.stride == 0:
        stream.kept //= 2
        stream.stride *= 2
        for target in range(stream.kept):
            for column in range(sample.shape[1]):
                sample[target, column] = sample[target + target // STRETCH * STRETCH, column]
    if stream.rows // STRETCH % stream.stride == 0:
        sample[stream.kept, 0] = math.inf if stream.broken else spacing
        for column in range(len(row)):
            sample[stream.kept, 1 + column] = row[column]
        stream.kept += 1


@kernel
def collect(
    values: Floats,
    times: Floats,
    streams: Table,
    sample: Floats,
    rows: float,
    duration: float,
    table: Floats,
    faults: NDArray[np.uint8],
) -> tuple[int, bool]:
    """Take rows until the baseline has its `rows` or its `duration`, one of which is infinite.

    Each row of `sample` holds the seconds since the row before (infinite after a gap), then the
    values. Returns how many rows were taken, and whether the baseline is complete.
    """
    stream = streams[0]
    for t in range(len(values)):
        if stream.rows:
            _count_time(stream, times[t] - stream.time, duration)
        if stream.rows >= rows or (stream.elapsed >= duration and stream.rows >= MIN_ROWS):
            return t, True
        spacing = admit(values[t], times[t], stream, table[t])
        if stream.idle:
            continue
        table[t, r.STATUS] = r.LEARNING
        usable = False
        for column in range(values.shape[1]):
            usable |= abs(values[t, column]) < ABSURD
            if abs(values[t, column]) >= ABSURD:
                faults[t, column] = r.WILD
        if usable:
            _keep(values[t], spacing, stream, sample)
            stream.rows += 1
        stream.broken = not usable
    return len(values), stream.rows >= rows
