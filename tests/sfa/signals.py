"""Streams with a known slow source, and ways to feed and compare models."""

import numpy as np
from scipy.signal import lfilter

from streamsfa import SFA


def mixture(rows=3000, channels=4, seed=0):
    """Return well-conditioned mixtures of sources of distinct speeds, and the slowest source."""
    rng = np.random.default_rng(seed)
    sources = [np.sqrt(2) * np.sin(np.arange(rows) / 40)]
    for memory in np.linspace(0.9, 0, channels - 1):
        sources.append(lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=rows)))
    rotation, _ = np.linalg.qr(rng.normal(size=(channels, channels)))
    scales = rng.uniform(0.5, 2, channels)
    return np.column_stack(sources) @ rotation * scales + rng.normal(size=channels), sources[0]


def dicts(X, keys="abcdefgh"):
    return [dict(zip(keys, row, strict=False)) for row in X.tolist()]


def fed(rows, sfa=None, **options):
    """Return a model that has learned dicts one by one."""
    sfa = sfa or SFA(**options)
    for x in rows:
        sfa.learn_one(x)
    return sfa


def fitted(*stretches, **options):
    """Return a solved model of arrays with gaps between them."""
    sfa = SFA(**options)
    for X in stretches:
        sfa.learn_many(X)
        sfa.mark_gap()
    sfa.solve()
    return sfa


def correlation(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


def assert_matches(sfa, batch, tolerance=1e-9):
    """Compare with what `naive.sfa` returned, up to each feature's sign."""
    slowness, weights, mean = batch
    count = min(sfa.n_components, len(slowness))
    weights = weights[:, :count] * np.sign((weights[:, :count] * sfa.weights).sum(axis=0))
    np.testing.assert_allclose(sfa.slowness, slowness[:count], rtol=tolerance)
    np.testing.assert_allclose(sfa.weights, weights, atol=tolerance * np.abs(weights).max(), rtol=0)
    np.testing.assert_allclose(sfa.mean, mean, rtol=tolerance, atol=tolerance)
