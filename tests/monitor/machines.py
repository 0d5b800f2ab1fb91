"""Simulated healthy machines, to which tests add faults."""

import numpy as np
from scipy.signal import lfilter

from streamsfa import Monitor

BASELINE = 500


def autoregressive(rng, rows, memories):
    """Independent AR(1) columns of unit variance."""
    shocks = rng.standard_normal((len(memories), rows + 1000))
    columns = [
        lfilter([np.sqrt(1 - m**2)], [1, -m], s) for m, s in zip(memories, shocks, strict=True)
    ]
    return np.transpose(columns)[1000:]


def pump(rows, seed=0, channels=8):
    """Sensors near 50 that three hidden causes move together, each with a little noise."""
    rng = np.random.default_rng(seed)
    mixing = rng.standard_normal((3, channels))
    mixing /= np.linalg.norm(mixing, axis=0)
    noise = 0.15 * rng.standard_normal((rows, channels))
    return 50 + autoregressive(rng, rows, [0.95, 0.8, 0.5]) @ mixing + noise


def watch(rows, time=None, baseline=BASELINE, **options):
    return Monitor(baseline=baseline, **options).update_many(rows, time)


def share(readings, status, start=BASELINE, stop=None):
    return np.mean(readings["status"][start:stop] == status)


def episodes(readings):
    return np.sum(np.diff(readings["alarm"].astype(int)) == 1)
