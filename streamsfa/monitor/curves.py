"""How the sensors answer the conditions: which channels those are, and the fit of their curves."""

import re
from collections.abc import Hashable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from streamsfa.core.frames import Floats
from streamsfa.core.moments import ROWS, Moments
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.conditions import BAND, LEFT_RANGE
from streamsfa.monitor.kernels.state import Arrays, Record

MOST_CONDITIONS = 64  # a row's cost grows with their square
_PLAIN = re.compile(r"amb(ient\w*)?|outdoor\w*|outside|wind(speed|dir\w*)?|speed|rpm|load|setpoint")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
GUESS = "auto"  # among patterns, it stands for the plain names


@lru_cache(maxsize=4096)  # a fleet's assets share their names
def is_plain_condition(name: Hashable) -> bool:
    """Tell whether a name plainly says that the channel drives the machine.

    >>> [is_plain_condition(n) for n in ("Amb_Temp", "GenRPM", "setPoint", "winding", "overload")]
    [True, True, True, False, False]
    """
    words = " ".join(_WORDS.findall(str(name))).lower().replace("set point", "setpoint")
    return any(map(_PLAIN.fullmatch, words.split()))


def matching(names: Iterable[Hashable], patterns: Sequence[Hashable]) -> list[Hashable]:
    """Return the names that are among the patterns, in which `*` stands for any text."""
    texts = [pattern for pattern in patterns if isinstance(pattern, str)]
    return [
        name
        for name in names
        if name in patterns
        or any(fnmatchcase(str(name), text) for text in texts)
        or (GUESS in texts and is_plain_condition(name))
    ]


def choose_shape(summary: Record, conditions: int) -> int:
    """Share out the pieces of curve among the conditions, and return the number of terms."""
    lags = sum(lag > summary["pace"] for lag in c.LAGS) if conditions else 0

    def pieces(budget: int, curves: int, least: int) -> int:  # even, so that a range can double
        return max(min(budget // max(curves, 1) // 2 * 2, c.MOST_PIECES), least)

    summary["conditions"], summary["lags"] = conditions, lags
    summary["pieces"] = pieces(c.PIECES, conditions, 2)
    summary["lagged_pieces"] = pieces(c.LAGGED_PIECES, conditions * lags, 1)
    return _first_lag(summary) + lags * (1 + conditions * int(summary["lagged_pieces"]))


def _pairs(conditions: int) -> list[tuple[int, int]]:
    paired = conditions if conditions <= c.PAIRED_CONDITIONS else 0
    return [(i, j) for i in range(paired) for j in range(i)]


def _first_lag(summary: Record) -> int:
    return int(summary["conditions"] * summary["pieces"]) + len(_pairs(summary["conditions"]))


def fit(arrays: Arrays, moments: Moments) -> None:
    """Solve for the curves, and for the matrix that gives a row's leverage."""
    summary, count = arrays.summaries[0], arrays.terms.shape[1]
    arrays.terms[s.TERM_MEANS] = moments.means[ROWS, :count]
    arrays.vectors[s.CENTRE] = moments.means[ROWS, count:]
    if not count:
        return
    scatter = moments.scatters[ROWS]
    ridge = np.where(np.arange(count) < _first_lag(summary), c.RIDGE, c.LAG_RIDGE)
    gram = scatter[:count, :count] + np.diag(ridge * summary["span"] / c.STRETCHES)
    root = lapack.dtrtri(lapack.dpotrf(gram, lower=1)[0], lower=1)[0]
    arrays.curves[:] = scatter[count:, :count] @ root.T @ root
    at = 0
    for end in band_ends(count):
        band = root[(end - 1) // BAND * BAND : end, :end]
        arrays.whitener[: len(band), at : at + end] = band
        at += end


def band_ends(count: int) -> list[int]:
    """Cut a lower triangle into bands of rows, and return how many columns each needs."""
    return [min(end, count) for end in range(BAND, count + BAND, BAND)]


def widen(arrays: Arrays, moments: Moments) -> Moments:
    """Double the range of each condition that has left it, and return the moments to match.

    Every other knot goes. The terms that remain are linear in the old ones, so nothing that was
    learned has to be seen again.
    """
    summary, sensors = arrays.summaries[0], arrays.vectors.shape[1]
    conditions, count = arrays.channels[sensors:], arrays.terms.shape[1]
    for index in np.flatnonzero(conditions["outside"] >= LEFT_RANGE).tolist():
        channel = conditions[index]
        channel["outside"] = 0
        while abs(place := (channel["value"] - channel["low"]) / channel["width"] - 0.5) > 0.5:
            matrix, offset = _doubling(
                summary, index, -0.25 if place > 0 else 0.25, count + sensors
            )
            moments = moments.mapped(matrix, offset)
            arrays.terms[s.TERMS] = matrix[:count, :count] @ arrays.terms[s.TERMS] + offset[:count]
            channel["low"] -= channel["width"] * (place < 0)
            channel["width"] *= 2
            summary["fitted_rows"] = 0
    return moments


def _doubling(summary: Record, condition: int, centre: float, width: int) -> tuple[Floats, Floats]:
    """Return the map from old terms to new, where a condition's place becomes place/2 + centre."""
    matrix, offset = np.eye(width), np.zeros(width)
    conditions, pieces, lagged = (
        int(summary[n]) for n in ("conditions", "pieces", "lagged_pieces")
    )
    own = slice(condition * pieces, (condition + 1) * pieces)
    matrix[own, own], offset[own] = _halved(pieces, centre)
    for at, pair in enumerate(_pairs(conditions), conditions * pieces):
        if condition in pair:
            matrix[at, at], matrix[at, (sum(pair) - condition) * pieces] = 0.5, centre
    for lag in range(summary["lags"]):
        one = _first_lag(summary) + lag * (1 + conditions * lagged)
        own = slice(one + 1 + condition * lagged, one + 1 + (condition + 1) * lagged)
        matrix[own, own], matrix[own, one] = _halved(lagged, centre)
    return matrix, offset


def _halved(pieces: int, centre: float) -> tuple[Floats, Floats]:
    matrix, offset = np.zeros((pieces, pieces)), np.zeros(pieces)
    matrix[0, 0], offset[0] = 0.5, centre
    for number in range(1, pieces):
        knot = number / pieces - 0.5
        old = round((2 * (knot - centre) + 0.5) * pieces)
        if old <= 0:  # below all that was seen, so the piece was a straight line
            matrix[number, 0], offset[number] = 0.5, centre - knot
        elif old < pieces:
            matrix[number, old] = 0.5
    return matrix, offset
