"""Slow features of the baseline, and limits set on rows that did not fit them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import kernel
from streamsfa.core.solver import solve
from streamsfa.monitor.state import FEATURE, SUMMARY, Table
from streamsfa.monitor.statistics import S_CLIP, SMOOTHING, WEAR_SMOOTHING
from streamsfa.monitor.tracking import WANDER_RATE

FOLDS = 5
SLOW_QUANTILE = 0.6  # the slow group is slower than this share of the channels
TAIL = 4.26  # standard deviations that leave 1 in 100,000
# Real machines shift by more than χ² expects from a short baseline, and most in slow features.
T_FLOOR_SLOW = 90.0
T_FLOOR_REST = 45.0
T_SCALE = 0.8
SPREAD_MARGIN = 0.005
S_MARGIN = 1.4
PEAK_MARGIN = 1.5  # nothing that lasted in the baseline comes nearer than this to a limit
WEAR_FLOOR = 2.5
WEAR_TAIL = 18.0  # -log of the chance that steady wear is over its limit

# By the number of independent samples that the baseline holds of a signal:
WANDERS_BELOW = 30.0
UNRELATED_BELOW = 40.0
ALLOWANCE_SAMPLES = 14.0  # at which its variance may be twice what was seen
RELATED_STEPS = 0.3  # the share of a channel's steps that others explain, for a real relation
WANDER_SPREAD = 0.25  # a wandering feature's jump is judged unsmoothed, so it needs less room
SWING = 0.7  # standard deviations either side of the mean


class Rows(NamedTuple):
    values: Floats  # standardised
    follows: NDArray[np.bool_]  # False after a gap


def calibrate(rows: Rows, noise: Floats, count: int) -> tuple[Table, Table, Floats, Floats]:
    """Return the features, the summary, the weights and each channel's allowance.

    `rows` is a sample of a baseline of `count` rows, and `noise` is added to each variance.
    """
    Z = rows.values
    steps = np.diff(Z, axis=0, prepend=Z[:1]) * rows.follows[:, None]
    smooth = _smooth(Z, SMOOTHING)
    edges = np.linspace(0, len(Z), FOLDS + 1).astype(int)
    folds = [slice(*edges[f : f + 2]) for f in range(FOLDS)]
    sums = np.array([[x[fold].T @ x[fold] for x in (Z, steps, smooth)] for fold in folds])
    sizes = np.array([[len(Z[fold]), rows.follows[fold].sum(), len(Z[fold])] for fold in folds])

    def moments(sums: Floats, sizes: Floats) -> Floats:
        result: Floats = sums / np.maximum(sizes, 1)[..., None, None]
        return result

    floor = np.diag(noise) * np.array([1, 2, 0])[:, None, None]
    A, B, C = moments(sums.sum(axis=0), sizes.sum(axis=0)) + floor
    if rows.follows.sum() < len(Z) / 10:
        B = 2 * A  # with hardly a step to go by, take the rows as independent
    own_slowness = B.diagonal() / A.diagonal()
    related = _related(A, B, count)
    slowness, weights = _solve(A * related, B * related)
    Y = Z @ weights

    features = np.zeros(len(slowness), FEATURE)
    wanders = _samples(slowness, count) < WANDERS_BELOW
    features["slowness"], features["wanders"] = slowness, wanders
    features["allowance"] = _allowance(slowness, count, Y)
    slow_count = max((slowness < np.sort(own_slowness)[int(SLOW_QUANTILE * len(A))]).sum(), 1)
    groups = np.equal.outer(np.arange(len(A)) >= slow_count, [False, True]).astype(float)
    degrees = np.maximum(groups.sum(axis=0), 1)

    # Each fold is judged by a model of the others.
    growth, S = np.empty((FOLDS, len(A))), np.empty((len(Z), 2))
    others = moments(sums.sum(axis=0) - sums, sizes.sum(axis=0) - sizes) + floor
    for f, fold in enumerate(folds):
        mean = (Z.sum(axis=0) - Z[fold].sum(axis=0)) / (len(Z) - sizes[f, 0])
        A_f, B_f, C_f = others[f] - np.outer(mean, mean) * np.array([1, 0, 1])[:, None, None]
        slowness_f, weights_f = _solve(A_f * related, B_f * related)
        growth[f] = np.mean(((smooth[fold] - mean) @ weights_f) ** 2, axis=0)
        growth[f] /= np.maximum(_along(C_f, weights_f), SMOOTHING / 2)
        S[fold] = (steps[fold] @ weights_f) ** 2 / slowness_f @ groups
    growth[:, wanders] = 1
    inflation = groups @ np.maximum(np.sort(growth @ groups / degrees, axis=0)[FOLDS // 2], 1)

    summary = np.zeros(1, SUMMARY)
    summary["slow_count"] = slow_count
    t_limit = np.maximum(T_SCALE * _chi_square(degrees), [T_FLOOR_SLOW, T_FLOOR_REST])
    summary["t_limit"] = t_limit
    summary["s_normal"], summary["s_limit"] = _dynamics_limits(S[rows.follows], degrees)
    summary["s_smooth"] = summary["s_normal"]

    offsets, levels = _offsets(Y, wanders, rows.follows)
    spread = np.where(
        wanders,
        WANDER_SPREAD * np.mean(offsets**2, axis=0) + slowness,
        inflation * np.maximum(_along(C, weights), SMOOTHING / 2) + SPREAD_MARGIN,
    )
    features["spread"] = _cover_peaks(spread, offsets, groups, t_limit)
    features["level"], features["last"], features["position"] = levels, Y[-1], smooth[-1] @ weights
    features["tracked_slowness"], features["tracked_spread"] = slowness, features["spread"]
    summary["wear_limit"] = _wear_limit(Y, features["allowance"], inflation)
    return features, summary, weights, _allowance(own_slowness, count, Z)


def _solve(A: Floats, B: Floats) -> tuple[Floats, Floats]:
    slowness, weights = solve(A, B)
    signs = np.where(weights.sum(axis=0) < 0, -1.0, 1.0)
    return slowness, np.ascontiguousarray(weights * signs)


def _along(covariance: Floats, weights: Floats) -> Floats:
    variances: Floats = (covariance @ weights * weights).sum(axis=0)
    return variances


def _samples(slowness: Floats, count: int) -> Floats:
    """Return how many independent samples `count` rows of a slow signal are worth."""
    return count * slowness / 4


def _related(A: Floats, B: Floats, count: int) -> NDArray[np.bool_]:
    """Tell which pairs of channels may be modelled together.

    A channel that wanders by itself, such as a warming casing, correlates with others by chance.
    Once it leaves its baseline range, those correlations would raise an alarm on the others.
    """
    precision = np.linalg.inv(A)
    unexplained_slowness = _along(B, precision) / precision.diagonal()
    explained_steps = 1 - 1 / (np.linalg.inv(B).diagonal() * B.diagonal())
    tied = (
        (_samples(B.diagonal() / A.diagonal(), count) >= UNRELATED_BELOW)
        | (_samples(unexplained_slowness, count) >= 2 * UNRELATED_BELOW)
        | (explained_steps >= RELATED_STEPS)
    )
    return np.outer(tied, tied) | np.eye(len(A), dtype=bool)


def _allowance(slowness: Floats, count: int, signals: Floats) -> Floats:
    # A smooth cycle is slow too, but each swing shows its whole range.
    samples = np.maximum(_samples(slowness, count), _swings(signals))
    return 1 + (ALLOWANCE_SAMPLES / samples) ** 3


def _chi_square(degrees: Floats) -> Floats:
    """Return the upper `TAIL` quantile of χ² (Wilson and Hilferty, 1931)."""
    return degrees * (1 - 2 / (9 * degrees) + TAIL * np.sqrt(2 / (9 * degrees))) ** 3


def _dynamics_limits(S: Floats, degrees: Floats) -> tuple[Floats, Floats]:
    """Return the usual values and the limits of smoothed S² and Se², from held-out steps."""
    S = np.vstack([S, degrees])
    normal = np.maximum(S.mean(axis=0), degrees)
    variance = np.maximum(
        _smooth(S - S.mean(axis=0), SMOOTHING).var(axis=0), SMOOTHING * normal**2 / degrees
    )
    matched = 2 * normal**2 / variance  # the degrees of a scaled χ² with these moments
    limit = S_MARGIN * normal / matched * _chi_square(matched)
    peak = (normal + _smooth(np.minimum(S, S_CLIP * limit) - normal, SMOOTHING)).max(axis=0)
    return normal, np.maximum(limit, normal + PEAK_MARGIN * (peak - normal))


def _cover_peaks(spread: Floats, offsets: Floats, groups: Floats, limits: Floats) -> Floats:
    """Widen the spreads so that what the baseline itself did, such as switching, is no alarm."""
    squares = PEAK_MARGIN * offsets**2
    spread = np.maximum(spread, squares.max(axis=0) / (groups @ limits))
    widened: Floats = spread * (groups @ np.maximum((squares / spread @ groups).max(0) / limits, 1))
    return widened


def _wear_limit(Y: Floats, allowance: Floats, inflation: Floats) -> float:
    squares = _smooth(Y, WEAR_SMOOTHING) ** 2 / allowance
    # Twice the variance seen: later rows lie about the true mean, not about the baseline's.
    variances = 2 * inflation * np.maximum(squares.mean(axis=0), WEAR_SMOOTHING / 2 / allowance)
    # A bound on a weighted sum of χ² terms (Laurent and Massart, 2000).
    bound = variances.sum() + 2 * math.sqrt(WEAR_TAIL * variances @ variances)
    bound += 2 * WEAR_TAIL * variances.max()
    return math.sqrt(max(WEAR_FLOOR**2, bound, PEAK_MARGIN**2 * squares.sum(axis=1).max()))


@kernel
def _smooth(values: Floats, rate: float) -> Floats:
    smooth = np.empty(values.shape)
    for t in range(len(values)):
        for j in range(values.shape[1]):
            before = smooth[t - 1, j] if t else 0.0
            smooth[t, j] = before + rate * (values[t, j] - before)
    return smooth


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


@kernel
def _offsets(
    Y: Floats, wanders: NDArray[np.bool_], follows: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Return what the tracking model would have judged in each row, and its levels at the end."""
    offsets, levels = _smooth(Y, SMOOTHING), np.zeros(Y.shape[1])
    for j in range(Y.shape[1]):
        for t in range(len(Y) if wanders[j] else 0):
            offsets[t, j] = Y[t, j] - levels[j] if follows[t] else 0.0
            levels[j] = Y[t, j] - (1 - WANDER_RATE) * offsets[t, j]
    return offsets, levels
