"""A slow, obvious twin of the monitor's method, for complete rows with no conditions or times.

It keeps every row and solves from scratch, where the monitor keeps running moments. It leaves out
what only alarms, rounded values and accepted changes bring into play.
"""

import numpy as np
from scipy import linalg, stats

from streamsfa.monitor.kernels import constants as c

RATE = 1 / c.SHIFT_ROWS


def solve(taught, variances, seasoned, span):
    """Return the weights, and each feature's surprise variance, shift variance and wander rate."""
    rows, count = len(taught) - 1, taught.shape[1]
    slow = np.cov(taught[1:].T) + np.outer(taught[1:].mean(axis=0), taught[1:].mean(axis=0))
    fast = np.cov(np.diff(taught, axis=0).T) / RATE**2
    fast += np.diag(c.NOISE_FLOOR * np.maximum(variances, np.diag(slow + fast)))
    share, W = linalg.eigh(fast, fast + slow)
    samples = rows * RATE / 2 * share / (1 - share)
    slow_features = np.minimum(c.SHIFT_SAMPLES / 2 / samples, 1).sum()
    crowding = (1 - seasoned) * (slow_features / c.CROWD) ** 4
    brief = (1 - seasoned) / (1 + (span / c.BRIEF_ROWS) ** 4)
    wanders = brief / (1 + (samples / c.WANDER_SAMPLES) ** 3)
    doubt = (1 + (c.SHIFT_SAMPLES / samples) ** 2) * (1 + c.UNSEASONED * (1 - seasoned) + crowding)
    doubt **= 1 - c.WANDER_TRUST * wanders
    honesty = (1 - count / rows) ** 2
    surprise = share * (1 + crowding * (1 - share)) / honesty
    return W, surprise, doubt * (1 - share + c.SHIFT_FLOOR**2) / honesty, wanders * RATE


def run(X, baseline=500):
    """Return one sensor's and the joint shift, as shares of their limits, after the baseline."""
    count, mean, variances = X.shape[1], X[:baseline].mean(axis=0), X[:baseline].var(axis=0)
    seasoned = (baseline * c.UNTIMED_SPACING / c.LONGEST_SPAN) ** 2

    def follow(rows, state, features, age):
        """Yield what is judged of each row: its shift in features, less their wandering."""
        level, shift, wear, wander, taught = state
        level_rate = 1 / ((c.LEVEL_AGE + seasoned) * age)
        W, usual, _, wander_rate = features or (np.eye(count), np.inf, None, 0)
        for residual in rows - mean:
            surprise, step = residual - level - shift, residual - wear
            sizes = (surprise @ W) ** 2 / usual
            surprise *= min(1, c.CLIP * np.sqrt((count + 2) / max(sizes.sum(), 1e-9)))
            wear += step / max(c.WEAR_SHARE * baseline, c.WEAR_ROWS)
            value = shift + surprise - seasoned * (wear - level)
            taught.append(taught[-1] + RATE * (value - taught[-1]))
            shift += RATE * surprise
            whole, followed = shift @ W, wander @ W
            yield whole - followed
            followed += (sizes < c.WANDER_JUMP**2) * wander_rate * (whole - followed)
            followed = np.clip((1 - level_rate) * followed, whole.clip(max=0), whole.clip(min=0))
            wander[:] = followed @ np.linalg.inv(W)
            level += level_rate * shift

    features = None
    for _ in range(2):  # the second pass over the baseline is clipped by the first's features
        state = *np.zeros((4, count)), [np.zeros(count)]
        list(follow(X[:baseline], state, features, baseline))
        features = solve(np.array(state[-1]), variances, seasoned, baseline)

    shifts, done = [], baseline
    joint_limit = c.JOINT_LIMIT * stats.chi2.isf(stats.norm.sf(c.CHANCE), count)
    while done < len(X):
        rows, (W, _, variance, _) = X[done : done + int(c.SOLVE_GROWTH * done)], features
        for shift in follow(rows, state, features, done):
            single = np.max((W @ (shift / variance)) ** 2 / (W**2 @ (1 / variance)))
            shifts.append((single / c.SHIFT_LIMIT**2, np.sum(shift**2 / variance) / joint_limit))
        done += len(rows)
        features = solve(np.array(state[-1]), variances, seasoned, baseline)
    return np.array(shifts)
