"""Limits for the four statistics and for wear, from the baseline's held-out rows."""

import math

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import kernel
from streamsfa.monitor.decomposition import FOLDS, Decomposition, Rows
from streamsfa.monitor.signals import creep, independent_samples, smooth, unseen
from streamsfa.monitor.state import FEATURE, SUMMARY, Table
from streamsfa.monitor.statistics import S_CLIP, SMOOTHING, WEAR_SMOOTHING
from streamsfa.monitor.tracking import LEAST_LIMIT, MOST_TOLERATED, WANDER_RATE

SLOW_BELOW = 1.75  # clearly slower than white noise, whose slowness is 2
WANDERS_SLOWNESS = 0.3  # a feature wanders if it is slower than this,
WANDERS_SAMPLES = 30.0  # and the baseline holds fewer independent samples of it
JUMP = 5.5  # standard deviations from its moving level, at which a wandering feature has jumped

TAIL = 4.26  # standard deviations that leave 1 in 100,000
T_SCALE = 0.7  # spreads are floored and rounded up, so the χ² quantile itself is too wide
S_SCALE = 1.4  # steps have heavier tails than χ²
PEAK_MARGIN = 1.5  # nothing that lasted in the baseline comes nearer than this to a limit
# Real machines shift by more than chance explains: most in slow features, and the more so the
# less one part of the baseline was like the others.
SLOW_TOLERANCE = 7.0
GROWTH_POWER = 2.2
CREEP_WEIGHT = 2.0
SPREAD_MARGIN = 0.005

WEAR_FLOOR = 2.5  # a smaller drift may be certain, but is not worth a visit
WEAR_SWING = 0.25  # the most that one healthy feature adds to the square of wear, on average
WEAR_TAIL = 8.0  # −log of the chance that steady wear is over its limit in any one row
CREEP_MARGIN = 1.5  # a smaller excess is often chance


def calibrate(rows: Rows, found: Decomposition) -> tuple[Table, Table]:
    """Return the model's features and its summary."""
    Y, slowness = rows.values @ found.weights, found.slowness
    samples = independent_samples(slowness, rows.total)
    wanders = (slowness < WANDERS_SLOWNESS) & (samples < WANDERS_SAMPLES)
    slow = slowness < SLOW_BELOW
    groups = np.column_stack([slow, ~slow]).astype(float)  # sums features into the two statistics
    degrees = np.maximum(groups.sum(axis=0), 1)
    t_limit = np.maximum(T_SCALE * _chi_square(degrees), LEAST_LIMIT)
    limits = groups @ t_limit

    by_fold = np.where(wanders, 1, found.growth) @ groups / degrees
    growth = groups @ np.maximum(np.sort(by_fold, axis=0)[FOLDS // 2], 1)
    # Few rows for the width also make short folds, whose smoothed values are partly in sample.
    inflation = growth / max(1 - len(slowness) / len(Y), 0.25) ** 2
    drift = smooth(Y, WEAR_SMOOTHING)
    drift_spread = np.maximum((drift**2).mean(axis=0), WEAR_SMOOTHING / 2)

    tolerance = np.where(slow, SLOW_TOLERANCE, 1)
    usual = found.spread * growth**GROWTH_POWER + SPREAD_MARGIN
    usual += CREEP_WEIGHT * creep(drift_spread, slowness, WEAR_SMOOTHING)
    tolerated = np.minimum(LEAST_LIMIT * tolerance * usual, MOST_TOLERATED)
    offsets, levels = _replay(Y, wanders, rows.follows)
    spread = np.where(
        wanders,
        JUMP**2 * ((offsets**2).mean(axis=0) + slowness) / limits,
        np.maximum(inflation * found.spread + SPREAD_MARGIN, tolerated / limits),
    )

    features, summary = np.zeros(len(slowness), FEATURE), np.zeros(1, SUMMARY)
    features["slowness"] = features["tracked_slowness"] = slowness
    features["spread"] = features["tracked_spread"] = _cover(spread, offsets, groups, t_limit)
    features["wanders"], features["tolerance"] = wanders, np.where(wanders, 0, tolerance)
    features["level"], features["last"], features["position"] = levels, Y[-1], Y[-1]
    summary["slow_count"], summary["t_limit"] = slow.sum(), t_limit
    summary["s_normal"], summary["s_limit"] = _dynamics_limits(found.surprise @ groups, degrees)
    summary["s_smooth"] = summary["s_normal"]

    creeping = creep(drift_spread, slowness, WEAR_SMOOTHING, CREEP_MARGIN)
    creeping *= unseen(drift / np.sqrt(drift_spread), 1.0)
    # Twice the variance: later rows lie about the true mean, not about the baseline's.
    variances = 2 * np.maximum(drift_spread * unseen(Y, samples), creeping)
    # A feature that swings by nature gets a larger unit, so that it does not hide the others.
    allowance = features["allowance"] = np.maximum(variances / WEAR_SWING, 1)
    summary["wear_limit"] = _wear_limit(inflation * variances / allowance, drift**2 / allowance)
    return features, summary


def _chi_square(degrees: Floats) -> Floats:
    """Return the upper `TAIL` quantile of χ² (Wilson and Hilferty, 1931)."""
    return degrees * (1 - 2 / (9 * degrees) + TAIL * np.sqrt(2 / (9 * degrees))) ** 3


def _dynamics_limits(S: Floats, degrees: Floats) -> tuple[Floats, Floats]:
    """Return the usual values and the limits of smoothed S² and Se², from held-out steps."""
    S = np.vstack([S, degrees])  # never empty
    mean = S.mean(axis=0)
    normal = np.maximum(mean, degrees)
    variance = (smooth(S - mean, SMOOTHING) ** 2).mean(axis=0)
    # The degrees of a scaled χ² with these moments, at most those of independent steps.
    matched = 2 * normal**2 / np.maximum(variance, SMOOTHING * normal**2 / degrees)
    limit = S_SCALE * normal / matched * _chi_square(matched)
    peak = smooth(np.minimum(S, S_CLIP * limit) - normal, SMOOTHING).max(axis=0)
    return normal, np.maximum(limit, normal + PEAK_MARGIN * peak)


def _cover(spread: Floats, offsets: Floats, groups: Floats, limits: Floats) -> Floats:
    """Widen the spreads so that what the baseline itself did, such as switching, is no alarm."""
    squares = PEAK_MARGIN * offsets**2
    spread = np.maximum(spread, squares.max(axis=0) / (groups @ limits))
    peaks = (squares / spread @ groups).max(axis=0) / limits
    widened: Floats = spread * (groups @ np.maximum(peaks, 1))
    return widened


def _wear_limit(variances: Floats, squares: Floats) -> float:
    """Return a limit above chance, for terms of these variances, and above the baseline's own."""
    # A bound on a weighted sum of χ² terms (Laurent and Massart, 2000).
    bound = variances.sum() + 2 * math.sqrt(WEAR_TAIL * variances @ variances)
    bound += 2 * WEAR_TAIL * variances.max()
    return math.sqrt(max(WEAR_FLOOR**2, bound, PEAK_MARGIN**2 * squares.sum(axis=1).max()))


@kernel
def _replay(
    Y: Floats, wanders: NDArray[np.bool_], follows: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Return what the tracking model would have judged in each row, and its levels at the end."""
    offsets, levels = smooth(Y, SMOOTHING), np.zeros(Y.shape[1])
    for j in range(Y.shape[1]):
        for t in range(len(Y) if wanders[j] else 0):
            offsets[t, j] = Y[t, j] - levels[j] if follows[t] else 0.0
            levels[j] = Y[t, j] - (1 - WANDER_RATE) * offsets[t, j]
    return offsets, levels
