"""Turning vibration waveforms into features that change slowly as a machine wears."""

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from river import base

from streamsfa.core.frames import Floats, floats
from streamsfa.core.jit import kernel

VELOCITY_BAND = (10.0, 1000.0)  # Hz, the range of the ISO 20816 severity zones
# As a share of the Nyquist frequency. Impacts ring a machine above this, and repeat below it.
CARRIER_EDGE = 1 / 8
# Edges rise with the square of their number: finer at the low end, where shaft harmonics lie,
# yet never so fine that a short snapshot leaves a band with too few lines to average.
BAND_EDGES = np.linspace(0, 1, 12 + 1) ** 2
ENVELOPE_EDGES = np.linspace(0, 1, 4 + 1) ** 2 * CARRIER_EDGE
STATISTICS = ("rms", "velocity_rms", "peak", "crest_factor", "kurtosis")
MIN_SAMPLES = 16  # fewer leave no spectral line under the carrier
MIN_DEFAULT_WINDOW = 1024  # gives the narrowest band three lines
NOISE_FLOOR = 1e-12  # of the total energy, so that an empty band does not report rounding error
SILENCE = 1e-30  # the energy of a constant signal, since zero has no logarithm
CHUNK_SAMPLES = 1 << 15  # transformed together, within the processor's cache


class VibrationFeatures(base.Transformer):
    """Named features of acceleration waveforms.

    Wear does not show in a raw waveform's slow features, but in how its energy is spread. Each
    channel gives its RMS, velocity RMS over 10–1000 Hz, peak, crest factor and kurtosis, then
    log10 of the energy in 12 bands, and in 4 bands of its high frequencies' envelope. The mean is
    removed first. A channel with a missing sample gives NaN for that snapshot.

    Parameters
    ----------
    sample_rate
        In Hz.
    window
        The number of samples that `cut` puts in a snapshot. By default a second's worth, and at
        least 1,024.

    Examples
    --------
    >>> import numpy as np
    >>> hum = 2 * np.sin(2 * np.pi * 50 * np.arange(8000) / 8000)
    >>> features = VibrationFeatures(sample_rate=8000).transform_one({"x": hum})
    >>> round(features["x_rms"], 3), round(features["x_kurtosis"], 3)
    (1.414, 1.5)
    >>> round(10 ** features["x_band_27.8_111hz"], 3)
    2.0

    """

    def __init__(self, sample_rate: float, window: int | None = None) -> None:
        if not 0 < sample_rate < math.inf:
            raise ValueError(f"sample_rate must be a positive number of Hz, not {sample_rate!r}")
        if window is None:
            window = max(round(sample_rate), MIN_DEFAULT_WINDOW)
        if not isinstance(window, int | np.integer) or window < MIN_SAMPLES:
            raise ValueError(
                f"window must be a whole number of samples, {MIN_SAMPLES} or more, not {window!r}"
            )
        self.sample_rate = sample_rate
        self.window = window

    def names(self, channels: Iterable[Hashable]) -> list[str]:
        """Return the names of `transform_many`'s columns, given those of its channels."""
        features = list(STATISTICS)
        for kind, edges in ("band", BAND_EDGES), ("envelope", ENVELOPE_EDGES):
            hertz = [float(f"{edge * self.sample_rate / 2:.3g}") for edge in edges]
            features += [f"{kind}_{low:g}_{high:g}hz" for low, high in itertools.pairwise(hertz)]
        return [f"{channel}_{feature}" for channel in channels for feature in features]

    def cut(self, samples: ArrayLike, leftover: Floats | None = None) -> tuple[Floats, Floats]:
        """Cut the next (samples, channels) piece of a stream into snapshots.

        Returns the snapshots, of which there may be none, and the samples left over. Pass those
        back with the next piece.
        """
        stream = floats(samples)
        if stream.ndim != 2:
            raise ValueError(f"expected the shape (samples, channels), found {stream.shape}")
        if leftover is not None and len(leftover):
            stream = np.concatenate([leftover, stream])
        count = len(stream) // self.window
        whole, rest = np.split(stream, [count * self.window])
        return whole.reshape(count, self.window, stream.shape[1]), rest.copy()

    def transform_one(self, x: Mapping[Any, ArrayLike]) -> dict[str, float]:
        """Return the features of one snapshot, given as each channel's samples."""
        features: dict[str, float] = {}
        for channel, samples in x.items():
            values = self.transform_many(floats(samples)[None, ..., None])[0]
            features.update(zip(self.names([channel]), values.tolist(), strict=True))
        return features

    def transform_many(self, W: ArrayLike) -> Floats:
        """Turn (snapshots, samples, channels) into one row of features a snapshot."""
        W = np.asarray(W)
        if W.ndim != 3 or W.shape[1] < MIN_SAMPLES:
            raise ValueError(
                f"expected the shape (snapshots, samples, channels) with at least {MIN_SAMPLES} "
                f"samples, found {W.shape}"
            )
        snapshots, samples, channels = W.shape
        width = len(STATISTICS) + len(BAND_EDGES) - 1 + len(ENVELOPE_EDGES) - 1
        features = np.empty((snapshots, channels * width))
        tapers = _hann(samples), _hann(samples // 2)
        step = max(CHUNK_SAMPLES // max(samples * channels, 1), 1)
        with np.errstate(all="ignore"):  # bad samples turn into NaN below
            for start in range(0, snapshots, step):
                signals = np.array(floats(W[start : start + step]).transpose(0, 2, 1), order="C")
                out = features[start : start + step].reshape(-1, width)
                self._measure(signals.reshape(-1, samples), *tapers, out)
                out[~np.isfinite(out).all(axis=1)] = np.nan
        return features

    def _measure(self, signals: Floats, taper: Floats, half_taper: Floats, out: Floats) -> None:
        samples = signals.shape[1]
        nyquist = samples / 2  # in spectral lines
        extremes = signals.min(axis=1), signals.max(axis=1)
        rms, peak, crest_factor, kurtosis = _describe_and_taper(signals, *extremes, taper)
        spectra = np.fft.rfft(signals, norm="forward")

        # The carrier's lines alone, moved down to zero, give the envelope at half the rate. It
        # comes out tapered already.
        carrier = spectra[:, math.ceil(CARRIER_EDGE * nyquist) :]
        envelopes = 2 * np.abs(np.fft.ifft(carrier, len(half_taper), norm="forward"))
        envelopes -= envelopes.sum(axis=1, keepdims=True) / half_taper.sum() * half_taper
        envelope_spectra = np.fft.rfft(envelopes, norm="forward")

        spacing = self.sample_rate / samples  # Hz a line
        velocity = _velocity_rms(spectra, spacing)
        energies = np.hstack(
            [
                _band_energies(spectra, BAND_EDGES * nyquist),
                _band_energies(envelope_spectra, ENVELOPE_EDGES * nyquist),
            ]
        )
        out[:, : len(STATISTICS)].T[:] = rms, velocity, peak, crest_factor, kurtosis
        out[:, len(STATISTICS) :] = np.log10(energies + NOISE_FLOOR * rms[:, None] ** 2 + SILENCE)


def _hann(samples: int) -> Floats:
    """Return a periodic Hann window whose mean square is one, so that it preserves energy."""
    return np.hanning(samples + 1)[:-1].astype(np.float64, copy=False) / math.sqrt(3 / 8)


@kernel
def _describe_and_taper(signals: Floats, lows: Floats, highs: Floats, taper: Floats) -> Floats:
    """Return each signal's RMS, peak, crest factor and kurtosis; centre and taper it in place."""
    count, samples = signals.shape
    out = np.empty((4, count))
    for i in range(count):
        total = squares = fourths = 0.0
        for t in range(samples):
            total += signals[i, t]
        mean = lows[i] if lows[i] == highs[i] else total / samples  # rounding must leave no signal
        for t in range(samples):
            value = signals[i, t] - mean
            squares += value**2
            fourths += value**4
            signals[i, t] = value * taper[t]
        out[0, i] = math.sqrt(squares / samples)
        out[1, i] = max(highs[i] - mean, mean - lows[i])
        out[2, i] = out[1, i] / out[0, i] if fourths else 0.0
        out[3, i] = samples * fourths / (squares * squares) if fourths else 0.0
    return out


@kernel
def _band_energies(spectra: NDArray[np.complex128], edges: Floats) -> Floats:
    """Sum the mean square between edges given in lines. A line on an edge is shared out."""
    out = np.empty((len(spectra), len(edges) - 1))
    for i in range(len(spectra)):
        for band in range(len(edges) - 1):
            low, high = edges[band], edges[band + 1]
            energy = 0.0
            for line in range(int(low + 0.5), math.ceil(high + 0.5)):
                top = high if high < line + 0.5 else line + 0.5
                bottom = low if low > line - 0.5 else line - 0.5
                value = spectra[i, line]
                energy += (top - bottom) * (value.real * value.real + value.imag * value.imag)
            out[i, band] = 2 * energy
    return out


def _velocity_rms(spectra: NDArray[np.complex128], spacing: float) -> Floats:
    """Integrate acceleration over `VELOCITY_BAND`, where line k stands for k · `spacing` Hz."""
    low, high = VELOCITY_BAND
    # The taper spreads what is left of the mean over line 1, and integrating would inflate it.
    first = max(math.ceil(low / spacing), 2)
    lines = spectra[:, first : math.floor(high / spacing) + 1]
    radians = 2 * np.pi * spacing * np.arange(first, first + lines.shape[1])
    rms: Floats = np.sqrt(2 * ((lines.real**2 + lines.imag**2) / radians**2).sum(axis=1))
    return rms
