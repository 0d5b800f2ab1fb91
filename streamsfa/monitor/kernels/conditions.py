"""Row by row: what the conditions predict, and how new they are.

The terms are, in this order: straight pieces of each condition's curve; products of pairs of
conditions; and for each lag, an average of 1 and of coarser pieces. The lagged terms fade in a gap,
as a stopped machine cools.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.state import Record, Table

LEFT_RANGE = 0.999  # evidence at which a range doubles: 1, less the rounding of its sum
BAND = 4  # rows of the whitener that are multiplied in one pass over the terms


@subkernel
def _place(channel: Record) -> float:
    """Return where a condition stands in its range, from −1/2 to 1/2."""
    place: float = (channel.value - channel.low) / channel.width - 0.5
    return min(max(place, -0.5 - c.MARGIN), 0.5 + c.MARGIN)


@subkernel
def _piece(place: float, number: int, pieces: int) -> float:
    return max(place + 0.5 - number / pieces, 0.0) if number else place


@subkernel
def follow(summary: Record, channels: Table, first: int, terms: Floats) -> bool:
    """Update the terms from the conditions, which start at `first`. Say whether all are known."""
    known, at = True, 0
    for i in range(first, first + summary.conditions):
        channel = channels[i]
        beyond = abs((channel.value - channel.low) / channel.width - 0.5) - 0.5
        if beyond <= 0 or channel.absence:
            channel.outside *= 0.99
        else:
            channel.outside += 1 / (c.RAISE_ROWS if beyond > c.MARGIN else c.MARGIN_ROWS)
            if channel.outside >= LEFT_RANGE:
                summary.due = 0  # the next solve widens its range
        known &= beyond <= c.MARGIN and not channel.absence
        place = _place(channel)
        for number in range(summary.pieces):
            terms[s.TERMS, at + number] = _piece(place, number, summary.pieces)
        at += summary.pieces
    for i in range(summary.conditions if summary.conditions <= c.PAIRED_CONDITIONS else 0):
        for j in range(i):
            terms[s.TERMS, at] = _place(channels[first + i]) * _place(channels[first + j])
            at += 1
    for lag in range(len(c.LAGS) - summary.lags, len(c.LAGS)):
        rate = max(-math.expm1(-summary.step / c.LAGS[lag]), 1 / summary.rows)
        kept = (1 - rate) * (math.exp(-summary.away / c.LAGS[lag]) if summary.away else 1.0)
        terms[s.TERMS, at] = kept * terms[s.TERMS, at] + rate
        at += 1
        for i in range(first, first + summary.conditions):
            place = _place(channels[i])
            for number in range(summary.lagged_pieces):
                piece = _piece(place, number, summary.lagged_pieces)
                terms[s.TERMS, at] = kept * terms[s.TERMS, at] + rate * piece
                at += 1
    if summary.lags and not known:  # the lags go on from a wrong value, as after a hole
        stale = 1 - (1 - math.sqrt(summary.unsure)) * math.exp(-summary.step / c.LAGS[-1])
        summary.unsure = stale**2
    elif summary.hole and summary.lags:
        summary.unsure = max(summary.unsure, math.expm1(-summary.hole / c.LAGS[-1]) ** 2)
    elif summary.unsure:
        summary.unsure *= math.exp(-2 * summary.step / c.LAGS[1]) * (summary.unsure > 1e-12)
    return known


@subkernel
def warmth(summary: Record, terms: Floats) -> float:
    """Return the slowest lag's average of 1, which is 0 after a long stop."""
    own = 1 + summary.conditions * summary.lagged_pieces
    return float(terms[s.TERMS, terms.shape[1] - own]) if summary.lags else 1.0


@subkernel
def predict(terms: Floats, curves: Floats, whitener: NDArray[np.float32], vectors: Floats) -> float:
    """Predict each sensor, and return the row's leverage: its share in what the curves know."""
    count, sensors = terms.shape[1], vectors.shape[1]
    for j in range(count):
        terms[s.CENTRED, j] = terms[s.TERMS, j] - terms[s.TERM_MEANS, j]
    for i in range(sensors):
        total = 0.0
        for j in range(count):
            total += curves[i, j] * terms[s.CENTRED, j]
        vectors[s.PREDICTED, i] = vectors[s.CENTRE, i] + total
    at, leverage = 0, 0.0
    for length in range(BAND, count + BAND, BAND):
        s0 = s1 = s2 = s3 = 0.0
        for j in range(min(length, count)):
            term, k = terms[s.CENTRED, j], np.uintp(at + j)  # unsigned, so it vectorises
            s0, s1 = s0 + whitener[0, k] * term, s1 + whitener[1, k] * term
            s2, s3 = s2 + whitener[2, k] * term, s3 + whitener[3, k] * term
        leverage += s0**2 + s1**2 + s2**2 + s3**2
        at += min(length, count)
    return leverage
