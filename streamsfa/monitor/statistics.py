"""Row by row: the four statistics and wear, from the sensors that can be used."""

import math

import numpy as np

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor.state import Record, Table

SMOOTHING = 0.1  # the newest row's weight in the four statistics
WHITE_SPREAD = SMOOTHING / 2  # about the variance of smoothed white noise
WEAR_SMOOTHING = 0.04
# What is remembered of one row is cut down to these multiples of the limit, so that a spike shows
# in its own score but cannot keep the next rows' scores up.
T_CLIP = 16.0
S_CLIP = 3.0
WEAR_CLIP = 4.0  # times the distance that one row usually lies from the baseline
LATE = 1.25  # spacings up to this many times the usual one count as regular

# A kernel's scratch array has a column for each feature, and these rows. Each vector is followed
# by the precisions (inverse variances) by which it is judged.
OFFSET, STEP, DRIFT, VALUE, ROUNDING, RESIDUAL, SCRATCH_ROWS = 0, 2, 4, 6, 7, 8, 9


@subkernel
def project(
    channels: Table, features: Table, weights: Floats, lateness: float, work: Floats
) -> None:
    """Fill `work` from the channels. `lateness` is this row's spacing over the usual one."""
    count = len(features)
    for j in range(count):
        work[VALUE, j] = work[ROUNDING, j] = 0.0
    absent = 0
    for i in range(len(channels)):
        channel = channels[i]
        absent += channel.absence + channel.earlier_absence > 0
        z = channel.z
        for j in range(count):
            work[VALUE, j] += z * weights[i, j]
        if channel.rounding > 0:
            for j in range(count):
                work[ROUNDING, j] += channel.rounding * weights[i, j] ** 2
    for j in range(count):
        feature, value, rounding = features[j], work[VALUE, j], work[ROUNDING, j]
        slowness = feature.tracked_slowness
        if lateness > LATE and slowness < 2:
            # A slow feature's steps grow with the time between rows; white noise's stay at 2.
            slowness *= lateness / (1 + (lateness - 1) * slowness / 2)
        work[OFFSET, j] = value - feature.level
        work[OFFSET + 1, j] = 1 / (feature.tracked_spread + feature.slack + rounding)
        work[STEP, j] = value - feature.last
        work[STEP + 1, j] = 1 / (slowness + 2 * rounding)
        work[DRIFT, j] = value - feature.drift
        work[DRIFT + 1, j] = 1 / (feature.allowance + rounding)
        feature.last = value
    if absent:
        directions = np.empty((absent, count))
        for vector in range(OFFSET, VALUE, 2):
            _discount(channels, weights, work, vector, directions)
        for j in range(count):
            work[VALUE, j] = features[j].drift + work[DRIFT, j]


@subkernel
def inner(a: Floats, b: Floats, precisions: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j] * precisions[j]
    return total


@subkernel
def remove(vector: Floats, direction: Floats, precisions: Floats) -> float:
    """Take from the vector all that lies along the direction, and return how much that was."""
    amount = inner(vector, direction, precisions) / inner(direction, direction, precisions)
    for j in range(len(vector)):
        vector[j] -= amount * direction[j]
    return amount


@subkernel
def _discount(
    channels: Table, weights: Floats, work: Floats, vector: int, directions: Floats
) -> None:
    """Give the absent channels whatever values make the vector look most normal."""
    count = 0
    for i in range(len(channels)):
        if channels[i].absence or (vector == STEP and channels[i].earlier_absence):
            direction = directions[count]
            for j in range(len(direction)):
                direction[j] = weights[i, j]
            for earlier in range(count):
                remove(direction, directions[earlier], work[vector + 1])
            remove(work[vector], direction, work[vector + 1])
            count += 1


@subkernel
def operating_point(features: Table, summary: Record, work: Floats) -> tuple[float, float]:
    """Return T² and Te² as shares of their limits."""
    raw_slow = raw_rest = slow = rest = 0.0
    for j in range(len(features)):
        raw = work[OFFSET, j] ** 2 * work[OFFSET + 1, j]
        offset = features[j].offset + SMOOTHING * (work[OFFSET, j] - features[j].offset)
        smooth = offset**2 * work[OFFSET + 1, j]
        if j < summary.slow_count:
            raw_slow, slow = raw_slow + raw, slow + smooth
        else:
            raw_rest, rest = raw_rest + raw, rest + smooth
    size = max(raw_slow / summary.t_limit[0], raw_rest / summary.t_limit[1])
    share = math.sqrt(T_CLIP / size) if size > T_CLIP else 1.0
    for j in range(len(features)):
        feature = features[j]
        feature.offset += SMOOTHING * (share * work[OFFSET, j] - feature.offset)
        feature.position += SMOOTHING * (work[VALUE, j] - feature.position)
        feature.offset_squares += feature.offset**2
    return slow / summary.t_limit[0], rest / summary.t_limit[1]


@subkernel
def dynamics(features: Table, summary: Record, work: Floats, gap: bool) -> tuple[float, float]:
    """Return S² and Se², each from 0 at its usual value to 1 at its limit."""
    slow = rest = 0.0
    for j in range(len(features)):
        if gap:
            work[STEP, j] = 0.0
        if j < summary.slow_count:
            slow += work[STEP, j] ** 2 * work[STEP + 1, j]
        else:
            rest += work[STEP, j] ** 2 * work[STEP + 1, j]
    size = max(slow / summary.s_limit[0], rest / summary.s_limit[1])
    share = S_CLIP / size if size > S_CLIP else 1.0
    for j in range(len(features)):
        feature = features[j]
        # As a multiple of what was expected, which allows for lateness and rounding.
        surprise = 1.0 if gap else share * work[STEP, j] ** 2 * work[STEP + 1, j]
        feature.step_squares += surprise * feature.tracked_slowness
    rate = 0.0 if gap else SMOOTHING
    return _smooth(summary, 0, slow, share, rate), _smooth(summary, 1, rest, share, rate)


@subkernel
def _smooth(summary: Record, group: int, value: float, share: float, rate: float) -> float:
    before, normal = summary.s_smooth[group], summary.s_normal[group]
    summary.s_smooth[group] += rate * (share * value - before)
    excess: float = before + rate * (value - before) - normal
    return max(excess / float(summary.s_limit[group] - normal), 0.0)


@subkernel
def wear(features: Table, work: Floats) -> tuple[float, float]:
    """Return wear, and the share of its square that comes from added noise, not a moved mean."""
    size = distance = 0.0
    for j in range(len(features)):
        size += work[DRIFT, j] ** 2 * work[DRIFT + 1, j]
        distance += 1 + features[j].drift ** 2 * work[DRIFT + 1, j]
    share = min(WEAR_CLIP * math.sqrt(distance / size), 1.0) if size > 0 else 1.0
    moved = noise = 0.0
    for j in range(len(features)):
        feature = features[j]
        feature.drift += WEAR_SMOOTHING * share * work[DRIFT, j]
        moved += feature.drift**2 * work[DRIFT + 1, j]
        noise += added_noise(feature) * work[DRIFT + 1, j]
    return math.sqrt(moved + noise), noise / (moved + noise) if noise > 0 else 0.0


@subkernel
def added_noise(feature: Record) -> float:
    """Return the variance of the noise gained since the baseline, past a doubling of the steps'."""
    return max(float(feature.tracked_slowness - 2 * feature.slowness) / 2, 0.0)
