"""Slow, obvious twins of the product's numerics."""

import itertools

import numpy as np
from scipy import linalg, signal, stats


def sfa(*stretches, difference="forward", half_life=None):
    """Batch SFA of stretches with gaps between, from complete rows: slowness, weights, mean."""
    reach = {"forward": 1, "central": 2}[difference]
    X = np.vstack(stretches)
    D = np.vstack([_differences(stretch, reach) for stretch in stretches])
    weights = 0.5 ** (np.arange(len(X))[::-1] / (half_life or np.inf))
    mean, A = _moments(X, weights)
    _, B = _moments(D, weights)
    slowness, W = linalg.eigh(B, A)
    return slowness, W * np.sign((linalg.sqrtm(A) @ W).sum(axis=0)), mean


def _differences(X, reach):
    """The difference that ends at each row; NaN if any row that it spans lacks a value."""
    D = np.full(X.shape, np.nan)
    for t in range(reach, len(X)):
        if np.isfinite(X[t - reach : t + 1]).all():
            D[t] = (X[t] - X[t - reach]) / reach
    return D


def _moments(X, weights):
    whole = np.isfinite(X).all(axis=1)
    X, weights = X[whole], weights[whole]
    return np.average(X, axis=0, weights=weights), np.atleast_2d(np.cov(X.T, aweights=weights))


def embed(X, lags, delay=1):
    rows = range(lags * delay, len(X))
    return np.array([np.concatenate([X[t - k * delay] for k in range(lags + 1)]) for t in rows])


def expand(X, degree):
    return np.column_stack(
        [
            X[:, factors].prod(axis=1)
            for size in range(1, degree + 1)
            for factors in itertools.combinations_with_replacement(range(X.shape[1]), size)
        ]
    )


def vibration(W, sample_rate):
    """The features of `VibrationFeatures`, written plainly with SciPy."""
    x = np.asarray(W, float).transpose(0, 2, 1)
    x = x - x.mean(axis=-1, keepdims=True)
    nyquist, spacing = sample_rate / 2, sample_rate / x.shape[-1]

    def spectrum(x):
        hertz, density = signal.periodogram(x, sample_rate, "hann", detrend=False)
        density[..., [0, -1] if x.shape[-1] % 2 == 0 else 0] *= 2  # these lines are half as wide
        return hertz, density * spacing

    def log_bands(hertz, power, edges):
        share = np.diff(np.clip((edges[:, None] - hertz) / spacing + 0.5, 0, 1), axis=0)
        return np.log10(power @ share.T)

    hertz, power = spectrum(x)
    moving = (hertz >= max(10, 1.5 * spacing)) & (hertz <= 1000)
    velocity = np.sqrt((power[..., moving] / (2 * np.pi * hertz[moving]) ** 2).sum(axis=-1))
    rms, peak = x.std(axis=-1), np.abs(x).max(axis=-1)
    kurtosis = stats.kurtosis(x, axis=-1, fisher=False)
    carrier = np.fft.irfft(np.fft.rfft(x) * (hertz >= nyquist / 8), x.shape[-1])
    envelope = signal.detrend(np.abs(signal.hilbert(carrier)), type="constant")
    features = [
        np.stack([rms, velocity, peak, peak / rms, kurtosis], axis=-1),
        log_bands(hertz, power, nyquist * np.linspace(0, 1, 13) ** 2),
        log_bands(*spectrum(envelope), nyquist / 8 * np.linspace(0, 1, 5) ** 2),
    ]
    return np.concatenate(features, axis=-1).reshape(len(x), -1)
