"""Row by row: is each sensor sound, and is the machine running?"""

import math

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor import readings as r
from streamsfa.monitor.state import Record, Table

# What loggers and registers write for a failed reading, with either sign.
ERROR_CODES = (999.0, 999.9, 6999.0, 7999.0, 9999.0, 9999.9, 32767.0, 32768.0, 65535.0, 99999.0)
ERROR_CODE_DEVIATIONS = 4  # nearer to the mean than this, such a number may be a real value
ABSURD = 1e30  # instruments report overload as 9.9e37
MOVED = 10.0  # the standardised size given to any move of a channel that was constant
SAME = 1e-14  # relative differences under this are arithmetic noise
GRIDS = 4  # powers of ten tried as a rounding; finer ones vanish under the noise floor
LONG_ABSENCE = 10  # rows after which a returning channel is treated as following a gap


@subkernel
def is_error_code(value: float) -> bool:
    return abs(value) >= ERROR_CODES[0] and abs(value) in ERROR_CODES


@subkernel
def admit(row: Floats, time: float, stream: Record, reading: Floats) -> float:
    """Start a reading, settle whether the machine is idle, and return the row's spacing."""
    stream.seq += 1
    reading[:] = math.nan
    reading[r.SEQ], reading[r.TIME] = stream.seq, time
    reading[r.FIRST_INDEX : r.FIRST_SHARE] = -1
    if stream.idle_column >= 0:
        value = row[stream.idle_column]
        if abs(value) < ABSURD and not is_error_code(value):  # a failed reading changes nothing
            stream.idle = stream.idle_low <= value <= stream.idle_high
    if stream.idle:
        reading[r.STATUS] = r.IDLE
        stream.broken = 1
    spacing: float = time - stream.time
    stream.time = time
    return spacing


@subkernel
def grid_of(value: float, top: float) -> float:
    """Return the largest power of ten, up to `top`, that divides the value; zero if none does."""
    grid = top
    for _ in range(GRIDS):
        multiple = value / grid
        if abs(multiple - np.rint(multiple)) < 1e-3 and abs(multiple) < 1e12:
            return grid
        grid *= 0.1
    return 0.0


@subkernel
def _take(channel: Record, value: float) -> None:
    channel.last, channel.run = value, 1
    if channel.deviation == 0:
        moved = abs(value - channel.mean) > 100 * SAME * abs(channel.mean)
        channel.z = math.copysign(MOVED, value - channel.mean) if moved else 0.0
        return
    channel.z = (value - channel.mean) / channel.deviation
    # Three round values in a row mean that the logger now writes fewer digits.
    grid = grid_of(value, channel.top_grid)
    shared = min(grid, channel.grid, channel.earlier_grid)
    channel.grid, channel.earlier_grid = grid, channel.grid
    coarser = shared > 2 * channel.first_grid
    channel.rounding = (shared / channel.deviation) ** 2 / 12 if coarser else 0.0


@subkernel
def _hold(channel: Record) -> float:
    """Return how long a sound value may repeat. Rounding makes it repeat for longer."""
    if channel.rounding == 0:
        return float(channel.hold)
    steps = math.sqrt(12 * channel.rounding) * channel.deviation / channel.step
    return float(channel.hold + 4 * steps * (1 + steps))


@subkernel
def check(
    row: Floats, history: Floats, channels: Table, freeze_limit: float, faults: NDArray[np.uint8]
) -> tuple[int, bool]:
    """Update the channels from a row, and record its faults.

    Returns the number of stuck channels, and whether one came back from a long absence. A value
    that has repeated for twice as long as any in the baseline is left out at once, before it can
    raise an alarm, but is called stuck only when twice as long again has passed.
    """
    stuck = suspect = 0
    for channel in channels:
        value = history[channel.lag - 1] if channel.lag else row[channel.column]
        channel.silence = channel.silence + 1 if math.isnan(value) else 0
        if 0 < channel.silence <= channel.reach and not channel.absence:
            value = channel.last
        fault = r.SOUND
        if math.isnan(value):
            fault = r.MISSING
        elif abs(value) > channel.ceiling or (
            is_error_code(value)
            and abs(value - channel.mean) > ERROR_CODE_DEVIATIONS * channel.deviation
        ):
            fault = r.WILD
        elif value != channel.last:
            _take(channel, value)
        else:
            channel.run += 1
            suspect += channel.run > 2 * _hold(channel)
            if channel.run > 4 * _hold(channel) + 4:
                fault = r.STUCK
                stuck += 1
        channel.earlier_absence = channel.absence
        channel.absence = channel.absence + 1 if fault == r.MISSING or fault == r.WILD else 0
        if not channel.lag:
            faults[channel.column] = fault
    returned = False
    for channel in channels:
        # Many channels that stop together are the machine's doing, so their values count.
        if 0 < suspect < freeze_limit and channel.run > 2 * _hold(channel):
            channel.absence = channel.earlier_absence + 1
        returned |= channel.earlier_absence > LONG_ABSENCE and not channel.absence
    for lag in range(len(history) - 1, 0, -1):
        history[lag] = history[lag - 1]
    if len(history):
        history[0] = math.nan if channels[0].absence else channels[0].last
    return stuck, returned
