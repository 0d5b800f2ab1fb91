"""All that a model knows, as arrays that kernels update in place.

These layouts are part of the saved format: changing one needs a new version and a migration.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.monitor.readings import TOP

Table = NDArray[Any]  # a structured array
Record = Any  # one of its rows, with fields as attributes inside a kernel

CLOCK = [
    ("baseline_rows", "f8"),  # the baseline's length; one of these two is infinite
    ("baseline_seconds", "f8"),
    ("rows", "i8"),  # usable ones so far
    ("age", "f8"),  # seconds of running that they cover
    ("elapsed", "f8"),  # the same, with the gaps
    ("time", "f8"),  # of the last row; NaN if it had none
    ("spacing", "f8"),  # the last one that was not zero
    ("stopped", "f8"),  # seconds of idle rows since the last running one
    ("usual", "f8"),  # the usual spacing, if it is not zero
    ("pace", "f8"),  # the mean spacing
    ("away", "f8"),  # seconds of gap just before the last row
    ("hole", "f8"),  # the part of that in which no row came, so that the machine may have run
    ("step", "f8"),  # seconds of running that the last row stands for
]

# Exactly one.
SUMMARY = np.dtype(
    [
        *CLOCK,
        # The model's shape.
        ("conditions", "i8"),
        ("pieces", "i8"),  # of each condition's curve
        ("lagged_pieces", "i8"),
        ("lags", "i8"),  # how many of the longest `LAGS` are slower than the rows
        ("judging", "i8"),  # 0 while readings say "learning"
        ("mature", "i8"),  # 1 once the baseline is over
        # Set by each solve.
        ("shift_rate", "f8"),
        ("wear_rate", "f8"),
        ("level_rate", "f8"),
        ("seasoned", "f8"),  # from 0 to 1, as the span nears two weeks
        ("span", "f8"),  # in rows
        ("shift_limit", "f8"),  # these are squares of deviations
        ("joint_limit", "f8"),
        ("jump_limit", "f8"),
        ("noise_limit", "f8"),
        ("wear_limit", "f8"),
        ("added_noise", "f8"),  # its part of the square of wear
        ("blindness", "f8"),  # the leverage of a row whose conditions are not known
        ("fitted_rows", "f8"),  # that the curves were last solved for
        ("due", "i8"),  # rows until the next solve
        # The rest change with each row.
        ("leverage", "f8"),  # taught since the last solve
        ("curve_rows", "i8"),  # in the buffers
        ("shift_rows", "i8"),
        ("taught", "f8"),  # rows, and the sum of their weights
        ("trust", "f8"),
        ("noise", "f8"),
        ("jumps", "f8", 2),  # of the last two rows
        ("peaks", "f8", 2),  # the largest jump and the most noise that passed with no alarm
        ("rising", "f8", 2),  # the same, until they have passed
        ("alarm", "i8"),
        ("held", "i8"),  # 1 in an alarm that must not be learned
        ("excused", "i8"),  # 1 while a young model learns even from alarms
        ("unsure", "f8"),  # from 0 to 1: how much a hole in the rows still leaves unknown
        ("novelty", "f8"),  # of the conditions, averaged like the shift
        ("cycling", "i8"),  # 1 while changes that come and go are taken as the machine's cycle
        ("alarm_rows", "i8"),
        ("excursion", "f8"),  # the peak of a high score that has not passed yet
        ("excursion_sensor", "i8"),
        ("excursion_side", "i8"),  # the row of its tolerance
        ("unfaded", "i8"),  # healthy rows since the tolerances last faded
        ("streak", "i8"),  # rows in a row that speak for changing `alarm`
        ("worn_rows", "i8"),  # in a row over the wear limit
        ("drifting", "i8"),
        ("named", "i8", TOP),  # sensors, or -1
        ("shares", "f8", TOP),
        ("episode_rows", "i8"),  # of the present or last episode
        ("episode_open", "i8"),
        ("episode_drifted", "i8"),
        ("episode_peak", "f8"),
        ("accepted", "i8"),  # changes that are normal too
        ("trail_rows", "i8"),  # finished stretches in the trail
    ]
)

# One for each sensor, then each delayed copy of a lone sensor, then each condition.
CHANNEL = np.dtype(
    [
        ("column", "i8"),  # in the monitor's inputs
        ("delay", "i8"),  # rows
        ("mean", "f8"),  # in the opening rows
        ("deviation", "f8"),
        ("ceiling", "f8"),  # a greater magnitude is wild
        ("reach", "i8"),  # rows that a value stands for, beyond its own, if the channel is sparse
        ("low", "f8"),  # where a condition's curve starts
        ("width", "f8"),
        ("coarsest", "f8"),  # the first power of ten that is tried as its last digit
        # The rest change with each row.
        ("value", "f8"),  # the last sound one
        ("earlier", "f8"),  # the one before that, and different
        ("digit", "f8"),  # the power of ten that recent values are rounded to, or zero
        ("next_digit", "f8"),
        ("changes", "i8"),
        ("variety", "i8"),  # those that were not a switch flipping back
        ("run", "i8"),  # rows that the value has lasted
        ("longest", "i8"),  # of its earlier runs
        ("silence", "i8"),  # rows since it last had a value
        ("absence", "i8"),  # rows since it could last be used
        ("absent_rows", "f8"),  # learned without it, in long absences
        ("outside", "f8"),  # evidence that a condition has left its range, which doubles at 1
    ]
)

# The rows of `Arrays.vectors`, which have a column for each sensor, in its own units.
(
    CENTRE,  # the mean of what the curves have learned
    PREDICTED,  # by the conditions
    RESIDUAL,  # observed less predicted, as far as it is believed
    SURPRISE,  # the residual, less the level and the shift
    LEVEL,  # the slowest average of the residual
    SHIFT,  # the quickest average of what the level leaves
    WEAR,  # an average of the residual
    TAUGHT,  # the shift, without the alarms: the series whose slow features are sought
    TOLERANCE_UP,  # times the limit
    TOLERANCE_DOWN,
    EXPLAINED,  # the share of its variance that the conditions account for
    JITTER,  # each sensor's recent part in the noise
    ADDED_NOISE,  # its part of the square of wear
    VARIANCE,  # of the residual, in the baseline
    BASELINE_NOISE,  # its variance, given the other sensors
    ACCEPTED_NOISE,
    LAST,  # the last residual, in an episode
    RECENT,  # an average of the last few
    EPISODE,  # their sum over the episode
    EPISODE_STEPS,  # the sum of the squares of their steps
    ACCEPTED,  # the first of `MOST_ACCEPTED`
) = range(21)
MOST_ACCEPTED = 4

(
    # With a column for each feature: one over the variance by which a vector is judged.
    BY_SURPRISE,
    BY_SHIFT,
    BY_JUMP,
    BY_WEAR,
    # The same four for each sensor: its variance, given the others.
    SENSOR_BY_SURPRISE,
    SENSOR_BY_SHIFT,
    SENSOR_BY_JUMP,
    SENSOR_BY_WEAR,
    # More for each feature.
    BY_BASELINE,  # as `BY_WEAR` was when the baseline ended
    SLOWNESS,  # of the baseline's features
    WANDER,  # the part of the shift that is put down to its wandering
    WANDER_RATE,
    # Room for a row to work in. The first four are vectors of sensors, as features.
    OF_SURPRISE,
    OF_SHIFT,
    OF_RESIDUAL,
    OF_WEAR,
    SPARE,
    PARTS,
    HEALTHY,
    VECTORS,  # how many there are
) = range(ACCEPTED + MOST_ACCEPTED, ACCEPTED + MOST_ACCEPTED + 20)
FOR_SENSORS = SENSOR_BY_SURPRISE - BY_SURPRISE

# A solve uses the same room, for variances of sensors.
WHOLE = OF_SURPRISE  # with what the conditions explain
SLACK = OF_SHIFT  # fast variance that is no sign of added noise
FLOOR = OF_RESIDUAL  # slow variance that it is taken to have, beyond what was measured
WEAR_FLOOR = OF_WEAR  # and more of that, for wear

TRACKING, REFERENCE = 0, 1  # the first axis of `Arrays.weights`
TERMS, TERM_MEANS, CENTRED = range(3)  # the rows of `Arrays.terms`
REHEARSED = 5  # of the first `Arrays`
TRAIL_STRETCHES = 48
ROWS, WHEN, WEAR_THEN, FIRST_RESIDUAL = range(4)  # the columns of `Arrays.trail`


class Arrays(NamedTuple):
    """Kernels take these as separate arguments, which is faster."""

    summaries: Table
    channels: Table
    vectors: Floats
    terms: Floats  # what the conditions' curves are made of
    history: Floats  # a lone sensor's last values, newest first; else empty
    weights: Floats  # (2, features, sensors): the latest slow features, and the baseline's
    curves: Floats  # (sensors, terms)
    whitener: NDArray[Any]  # float32, of the terms: a lower triangle, in bands laid side by side
    curve_rows: Floats  # terms and sensors that wait to be learned
    shift_rows: Floats  # `TAUGHT`: the last row that was learned, and those that wait
    trail: Floats  # sums over stretches of rows, which grow with their age

    def rehearsal(self) -> "Arrays":
        """Return the same, with copies of all that a row changes even if it is not learned."""
        return Arrays(*(array.copy() for array in self[:REHEARSED]), *self[REHEARSED:])
