"""All that a monitor knows, as arrays that kernels update in place.

These layouts are part of the saved format: changing one needs a new version and a migration.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats

Table = NDArray[Any]  # a structured array
Record = Any  # one of its rows, with fields as attributes inside a kernel

# One for each sensor that the model uses, and for each delayed copy of a lone sensor.
CHANNEL = np.dtype(
    [
        ("column", "i8"),  # in the monitor's inputs
        ("lag", "i8"),  # rows of delay
        ("mean", "f8"),
        ("deviation", "f8"),  # zero if the channel was constant
        ("step", "f8"),  # RMS change from row to row
        ("ceiling", "f8"),  # a greater magnitude is wild
        ("hold", "f8"),  # most equal values in a row; infinite if the channel cannot stick
        ("reach", "i8"),  # rows that a value stands for, beyond its own, if the channel is sparse
        ("first_grid", "f8"),  # the power of ten that the baseline was rounded to, or zero
        ("top_grid", "f8"),  # the coarsest rounding that is looked for
        # The rest change with each row.
        ("grid", "f8"),  # that of the last new value
        ("earlier_grid", "f8"),
        ("rounding", "f8"),  # rounding error's variance beyond the baseline's, standardised
        ("last", "f8"),  # the last sound value
        ("z", "f8"),  # the same, standardised
        ("run", "i8"),  # rows that it has lasted
        ("silence", "i8"),  # rows since it last had a value
        ("absence", "i8"),  # rows since the channel was last usable
        ("earlier_absence", "i8"),  # the same, one row ago
        ("blame", "f8"),  # its recent part in changed dynamics
    ]
)

# One for each slow feature, slowest first. Values are in baseline standard deviations.
FEATURE = np.dtype(
    [
        ("slowness", "f8"),  # the variance of a step in the baseline
        ("spread", "f8"),  # the variance allowed to `offset` at first
        ("tolerance", "f8"),  # times its spread: how far it may shift, beyond chance
        ("allowance", "f8"),  # at least 1: the square of its unit in wear
        ("wanders", "i8"),  # 1 if the baseline was too short to show where it belongs
        # The tracking model.
        ("level", "f8"),
        ("tracked_slowness", "f8"),
        ("tracked_spread", "f8"),
        ("slack", "f8"),  # variance for where a wandering feature may have gone while unwatched
        ("held", "i8"),  # 1 while a wandering feature's level waits for it to come back
        ("offset_squares", "f8"),  # sums over this block
        ("step_squares", "f8"),
        ("earlier_offset_squares", "f8"),  # and over the block before
        ("earlier_step_squares", "f8"),
        # Recent rows.
        ("last", "f8"),
        ("offset", "f8"),  # from `level`, smoothed
        ("position", "f8"),  # from the baseline's mean, smoothed alike
        ("drift", "f8"),  # from the baseline's mean, smoothed for wear
    ]
)

# Exactly one. Pairs are for the slow group of features and the rest.
SUMMARY = np.dtype(
    [
        ("slow_count", "i8"),
        ("t_limit", "f8", 2),
        ("s_limit", "f8", 2),
        ("s_normal", "f8", 2),
        ("wear_limit", "f8"),
        ("freeze_limit", "f8"),  # this many stuck channels are an alarm
        ("spacing", "f8"),  # usual seconds between rows; NaN without times
        ("longest_spacing", "f8"),  # any more is a gap
        ("memory", "f8"),  # rows over which the tracking model learns
        ("patience", "i8"),  # rows of alarm after which a change is the new normal
        ("drift_patience", "i8"),  # rows just over the wear limit before `drifting`
        # The rest change with each row.
        ("s_smooth", "f8", 2),
        ("alarm", "i8"),
        ("streak", "i8"),  # rows in a row that speak for changing `alarm`
        ("age", "i8"),  # rows of this alarm
        ("absorbed", "i8"),  # 1 if a level moved to meet the change behind this alarm
        ("drifting", "i8"),
        ("drift_evidence", "f8"),
        ("block_rows", "i8"),
        ("tainted_blocks", "i8"),  # blocks still to pass before one is learned
    ]
)

# Exactly one, kept from the first row on.
STREAM = np.dtype(
    [
        ("seq", "i8"),
        ("time", "f8"),  # of the last row; NaN if it had none
        ("broken", "i8"),  # 1 if the next row follows a gap
        ("idle", "i8"),
        ("idle_column", "i8"),  # -1 without a rule, or until its channel is seen
        ("idle_low", "f8"),  # the machine is idle from this value
        ("idle_high", "f8"),  # up to this one
        ("rows", "i8"),  # usable rows of baseline so far
        ("kept", "i8"),  # how many of them the sample holds
        ("stride", "i8"),  # it holds one stretch in this many
        ("elapsed", "f8"),  # seconds of baseline so far
        ("leapt", "i8"),  # 1 if the clock leapt forward at the last row
    ]
)


class Model(NamedTuple):
    """A learned monitor. Kernels take its members as separate arguments, which is faster."""

    channels: Table
    features: Table
    summary: Table
    weights: Floats  # (channels, features), on standardised values
    history: Floats  # a lone sensor's last values, newest first; empty for several sensors

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: plain(array) for name, array in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        dtypes = CHANNEL, FEATURE, SUMMARY, np.float64, np.float64
        return cls(*(arrays[name].view(d) for name, d in zip(cls._fields, dtypes, strict=True)))


def plain(array: NDArray[Any]) -> NDArray[np.int64]:
    """Return the form in which an array is saved. Any field takes 8 bytes."""
    return array.view(np.int64)
