"""At each solve: the variances by which features are judged, from their slowness.

A feature has unit variance, of which `fast` is half its slowness. `slow` is its measured share of
slow variance: the rest of 1, but for the floors.
"""

import math

from streamsfa.core.frames import Floats
from streamsfa.core.jit import inplace_kernel, subkernel
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.state import Record, Table

SLOW, FAST = range(2)  # the covariances: A, and B over the square of the shift's rate
FAST_SHARE, SLOW_SHARE = range(2)  # the rows of `shares`, which have a column for each feature
TINY = 1e-12


@inplace_kernel
def add_floors(
    summaries: Table, channels: Table, vectors: Floats, covariances: Floats, mean: Floats
) -> None:
    """Turn A and B of the shift into the residual's slow and fast covariances, and find floors."""
    summary, count = summaries[0], vectors.shape[1]
    scale = summary.taught / summary.trust  # doubt has shrunk each row that was learned
    for i in range(count):
        for j in range(count):
            covariances[SLOW, i, j] = scale * (covariances[SLOW, i, j] + mean[i] * mean[j])
            covariances[FAST, i, j] *= scale / summary.shift_rate**2
    summary.blindness = 0.0
    for i in range(count):
        slow, digit = covariances[SLOW, i, i], channels[i].digit ** 2
        own, whole = slow + covariances[FAST, i, i], vectors[s.WHOLE, i]
        whole = max(whole, channels[i].deviation ** 2)
        explained = max(1 - own / whole, 0.0) if summary.conditions else 0.0
        filled = channels[i].absent_rows / summary.taught * own  # filled-in values fit too well
        slack = vectors[s.ACCEPTED_NOISE, i] + filled + digit / 12 + c.NOISE_FLOOR * max(whole, own)
        covariances[FAST, i, i] += slack
        vectors[s.EXPLAINED, i], vectors[s.SLACK, i] = explained, slack
        vectors[s.FLOOR, i] = explained * c.CURVE_FLOOR**2 * slow + c.DIGIT_FLOOR**2 * digit
        vectors[s.FLOOR, i] += vectors[s.ACCEPTED_NOISE, i] * summary.shift_rate / 2
        vectors[s.WEAR_FLOOR, i] = math.sqrt(explained) * c.WEAR_CURVE_FLOOR**2 * slow
        summary.blindness = max(summary.blindness, whole / (own + slack))
        if not summary.mature:
            vectors[s.VARIANCE, i] = own + slack


@inplace_kernel
def set_tracking(summaries: Table, vectors: Floats, weights: Floats, shares: Floats) -> None:
    """Set the limits of alarms, and how closely each feature is followed."""
    summary, count = summaries[0], vectors.shape[1]
    unseasoned, crowding = 1 - summary.seasoned, _crowding(summary, shares)
    brief = unseasoned / (1 + (summary.span / c.BRIEF_ROWS) ** 4)
    # Few rows for the width make every direction look a little tighter than it is.
    honesty = max(1 - count / summary.trust, 0.25) ** 2
    for j in range(count):
        fast, samples = min(max(shares[FAST_SHARE, j], TINY), 1.0), _samples(summary, shares, j)
        slow, doubt = 1 - fast, min(1 + (c.SHIFT_SAMPLES / samples) ** 2, c.MOST_DOUBT)
        doubt *= 1 + c.UNSEASONED * unseasoned + crowding
        wanders = brief / (1 + (samples / c.WANDER_SAMPLES) ** 3)
        doubt **= 1 - c.WANDER_TRUST * wanders
        vectors[s.BY_SURPRISE, j] = honesty / (fast * (1 + crowding * slow))
        vectors[s.BY_SHIFT, j] = honesty / (doubt * (slow + c.SHIFT_FLOOR**2))
        vectors[s.BY_JUMP, j] = honesty / (fast + doubt * slow)
        vectors[s.WANDER_RATE, j] = wanders * summary.shift_rate
    for by in s.BY_SURPRISE, s.BY_SHIFT, s.BY_JUMP:
        _set_for_sensors(vectors, weights, s.TRACKING, by)
    summary.shift_limit = c.SHIFT_LIMIT**2
    summary.joint_limit = c.JOINT_LIMIT * _chi_square(count)
    summary.jump_limit = c.JUMP_LIMIT * _chi_square(count)
    summary.noise_limit = c.NOISE_LIMIT * math.sqrt(count)


@inplace_kernel
def set_baseline(summaries: Table, vectors: Floats, weights: Floats, shares: Floats) -> None:
    """Set the unit of wear in each of the baseline's features."""
    summary, count = summaries[0], vectors.shape[1]
    # What was too slow for the baseline may go much further in two weeks, unless conditions say.
    unseen = max(c.LONGEST_SPAN / max(summary.age, 1.0), 1.0)
    most = min(unseen if summary.conditions else 4 * unseen**4, c.MOST_DOUBT)
    crowding = min(_crowding(summary, shares) ** 6, most)
    for j in range(count):
        fast, slow = min(max(shares[FAST_SHARE, j], TINY), 1.0), shares[SLOW_SHARE, j]
        doubt = min((c.WEAR_SAMPLES / _samples(summary, shares, j)) ** 3, most - 1)
        unit = 1 + slow * (doubt + crowding)
        if summary.conditions:
            unit -= (1 - c.WEAR_FAST_SHARE) * fast
        vectors[s.BY_BASELINE, j] = vectors[s.BY_WEAR, j] = 1 / unit
        vectors[s.SLOWNESS, j] = 2 * fast
        vectors[s.BASELINE_NOISE, j] = vectors[s.SENSOR_BY_SURPRISE, j]
    _set_for_sensors(vectors, weights, s.REFERENCE, s.BY_WEAR)
    summary.wear_limit = c.WEAR_LIMIT**2 + c.WEAR_PER_FEATURE * count


@inplace_kernel
def allow_for_noise(
    summaries: Table, channels: Table, vectors: Floats, weights: Floats, fast: Floats
) -> None:
    """Bring wear up to date with the noise since the baseline, given its features' `fast` part."""
    summary, count = summaries[0], vectors.shape[1]
    for j in range(count):
        harmless = 0.0
        for i in range(count):
            rounding = (c.DIGIT_FLOOR * channels[i].digit) ** 2
            harmless += weights[s.REFERENCE, j, i] ** 2 * (rounding + vectors[s.ACCEPTED_NOISE, i])
        # New conditions may bring more noise, against which wear counts for less.
        growth = max(2 * fast[j] / vectors[s.SLOWNESS, j], 1.0) if summary.conditions else 1.0
        vectors[s.BY_WEAR, j] = 1 / (max(1 / vectors[s.BY_BASELINE, j], harmless) * growth)
    _set_for_sensors(vectors, weights, s.REFERENCE, s.BY_WEAR)
    # With none, A and B would learn noise that grows slowly and forget it, were it not wear.
    summary.added_noise = 0.0
    for i in range(0 if summary.conditions else count):
        usual = vectors[s.BASELINE_NOISE, i] + vectors[s.SLACK, i] + channels[i].digit ** 2
        added = max(vectors[s.SENSOR_BY_SURPRISE, i] - 2 * usual, 0.0)
        vectors[s.ADDED_NOISE, i] = added / vectors[s.SENSOR_BY_WEAR, i]
        summary.added_noise += vectors[s.ADDED_NOISE, i]


@subkernel
def _samples(summary: Record, shares: Floats, feature: int) -> float:
    """Return how many independent samples of a feature's slow part have been learned."""
    fast, slow = max(shares[FAST_SHARE, feature], TINY), max(shares[SLOW_SHARE, feature], TINY)
    return float(summary.trust * summary.shift_rate / 2 * fast / slow)


@subkernel
def _crowding(summary: Record, shares: Floats) -> float:
    """Among many slow signals, a short span shows some combination as steady that is not."""
    slow_features = 0.0
    for j in range(shares.shape[1]):
        slow_features += min(c.SHIFT_SAMPLES / 2 / _samples(summary, shares, j), 1.0)
    return float((1 - summary.seasoned) * (slow_features / c.CROWD) ** 4)


@subkernel
def _set_for_sensors(vectors: Floats, weights: Floats, which: int, by: int) -> None:
    """Find each sensor's variance given the others, from the features' precisions in `by`."""
    for i in range(vectors.shape[1]):
        precision = 0.0
        for j in range(vectors.shape[1]):
            precision += weights[which, j, i] ** 2 * vectors[by, j]
        vectors[by + s.FOR_SENSORS, i] = 1 / precision


@subkernel
def _chi_square(degrees: int) -> float:
    """Return the upper `CHANCE` quantile of χ² (Wilson and Hilferty, 1931)."""
    return degrees * (1 - 2 / (9 * degrees) + c.CHANCE * math.sqrt(2 / (9 * degrees))) ** 3
