"""From the moments of what the conditions leave, to slow features and their limits.

The series is the residual's short average. Its covariance is the residual's slow part, and that
of its steps, over the square of the rate, is the fast part. SFA makes both diagonal, so each
feature's slowness tells how far it may move in a row, in an average, and in wear.
"""

import numpy as np
from scipy.linalg import lapack

from streamsfa.core.frames import Floats
from streamsfa.core.moments import ROWS, Moments
from streamsfa.core.solver import solve
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels import variances
from streamsfa.monitor.kernels.state import Arrays


def set_features(arrays: Arrays, shifts: Moments) -> None:
    """Solve for the slow features, and set their limits.

    While the model is young, they also become the ones that wear is measured in.
    """
    summaries, channels, vectors = arrays[:3]
    summary, weights, covariances = summaries[0], arrays.weights, shifts.covariances()
    variances.add_floors(summaries, channels, vectors, covariances, shifts.means[ROWS])
    slow, fast = covariances
    found, shares = _features(slow, fast, vectors[s.FLOOR])
    # An alarm that began in the baseline keeps the limits that raised it. A holds the fault's
    # onset, which among so few rows could widen them past the fault.
    if not (summary["held"] and summary["rows"] - summary["alarm_rows"] < summary["span"]):
        vectors[s.WANDER] = found @ lapack.dgesv(weights[s.TRACKING], vectors[s.WANDER])[2]
        weights[s.TRACKING] = found
        variances.set_tracking(summaries, vectors, weights, shares)
    if summary["mature"]:
        noise = _variances(weights[s.REFERENCE], fast)
        variances.allow_for_noise(summaries, channels, vectors, weights, noise)
        return
    if summary["conditions"]:
        found, shares = _features(slow, fast, vectors[s.FLOOR] + vectors[s.WEAR_FLOOR])
    # Each feature keeps the sign that agrees with what it was.
    likeness = np.vecdot(weights[s.REFERENCE] @ (slow + fast), found)
    weights[s.REFERENCE] = found * np.copysign(1, likeness)[:, None]
    variances.set_baseline(summaries, vectors, weights, shares)


def _features(slow: Floats, fast: Floats, floor: Floats) -> tuple[Floats, Floats]:
    """Return the weights, (features, sensors), and the features' fast and slow shares."""
    whole = slow + fast
    whole.flat[:: len(whole) + 1] += floor
    fast_share, weights = solve(whole, fast)
    return weights.T, np.array([fast_share, _variances(weights.T, slow)])


def _variances(weights: Floats, covariance: Floats) -> Floats:
    found: Floats = np.vecdot(weights @ covariance, weights)
    return found
