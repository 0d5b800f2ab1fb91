"""The outcome of a solve, and what it does to rows."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamsfa.core import solver
from streamsfa.core.frames import LARGEST, Floats
from streamsfa.core.jit import direct, kernel, subkernel
from streamsfa.core.rows import Keys, align, packer
from streamsfa.features.expansion import Expansion, multiply_in_kernel

CHUNK_CELLS = 1 << 17  # terms that are worked on at once, so that memory does not grow with X


@dataclass
class Solution:
    """Slow features as of one solve. They keep their channels until the next one."""

    expansion: Expansion
    keys: Keys
    origin: Floats  # (channels,)
    covariance: Floats  # A
    slowness: Floats  # of the features that exist, which may be fewer than the outputs
    table: Floats  # (1 + outputs, terms): the mean, then each output's weights

    def __post_init__(self) -> None:
        self.pack = packer(self.keys)
        self.expands = self.table.shape[1] > len(self.keys)

    @classmethod
    def empty(cls, expansion: Expansion, outputs: int) -> Self:
        nothing = np.empty(0)
        return cls(expansion, (), nothing, np.empty((0, 0)), nothing, np.empty((1 + outputs, 0)))

    @functools.cached_property
    def whitening(self) -> Floats:
        """A table like `table` whose outputs are the ZCA-whitened terms."""
        return np.ascontiguousarray(np.vstack([self.table[0], solver.zca(self.covariance).T]))

    def project_row(self, packed: bytes, recent: bytearray, table: Floats) -> Sequence[float]:
        """Return the outputs of `table` for a row whose lags reach into the `recent` rows."""
        expansion = self.expansion
        if not self.expands:
            return plain_projector(len(table) - 1)(packed, table)
        if not expansion.functions:
            lags = expansion.lags, expansion.delay
            return _expanding_projector()(packed, recent, *lags, self.origin, self._recipe, table)
        variables = _variables(packed, recent, expansion.lags, expansion.delay)
        terms = expansion.expand(variables, self.origin)
        return plain_projector(len(table) - 1)(terms.tobytes(), table)

    @functools.cached_property
    def _recipe(self) -> NDArray[np.uintp]:
        return self.expansion.recipe(len(self.keys))

    def project(self, rows: Floats, names: Keys, table: Floats) -> Floats:
        """Return the outputs of `table`, NaN for the first rows, which lack their history."""
        span = self.expansion.span
        out = np.empty((len(rows), len(table) - 1))
        out[:span] = np.nan
        step = max(CHUNK_CELLS // max(table.shape[1], len(names), 1), span, 1)
        for start in range(span, len(rows), step):
            chunk = align(rows[start - span : start + step], names, self.keys)
            terms = self.expansion.terms(np.array(chunk, order="C"), self.origin)
            _project(terms, table, out[start : start + step])
        return out

    def reconstruct(self, outputs: Floats) -> Floats:
        """Return the least-squares estimate of the channels, given the outputs."""
        channels = len(self.keys)
        loadings = self.table[1:] @ self.covariance[:, :channels]
        estimate: Floats = self.table[0, :channels] + outputs @ loadings
        return estimate

    def plain_table(self) -> Floats:
        """Return `table` for plain products, in place of those about the origin."""
        if self.expansion.degree == 1:
            return self.table
        zero = np.zeros_like(self.origin)
        back, offset = self.expansion.move(self.origin, zero)
        there, _ = self.expansion.move(zero, self.origin)
        return np.vstack([back @ self.table[0] + offset, self.table[1:] @ there])

    def arrange(self, values: Floats, keys: Keys, fill: float = 0.0) -> Floats:
        """Rearrange a last axis of this solution's terms into the terms of `keys`."""
        if keys == self.keys:
            return values
        identities = self.expansion.identities
        return align(values, identities(self.keys), identities(keys), fill)


@subkernel
def _output(terms: Floats, t: int, table: Floats, k: int) -> float:
    total = 0.0
    for j in range(table.shape[1]):
        deviation = terms[t, j] - table[0, j] if abs(terms[t, j]) <= LARGEST else 0.0
        total += deviation * table[k + 1, j]
    return total


@kernel
def _project(terms: Floats, table: Floats, out: Floats) -> None:
    for t in range(len(terms)):
        for k in range(len(table) - 1):
            out[t, k] = _output(terms, t, table, k)


@functools.cache
def plain_projector(outputs: int) -> Callable[[bytes, Floats], Sequence[float]]:
    """Return the compiled function that gives a table's outputs for one row of terms."""
    return direct(_project_three if outputs == 3 else _project_packed, b"", np.empty((2, 2)))


@kernel
def _project_packed(packed: bytes, table: Floats) -> Sequence[float]:
    """Bytes and lists cross to and from a kernel faster than arrays."""
    terms = np.frombuffer(packed, np.float64).reshape((1, table.shape[1]))
    return [_output(terms, 0, table, k) for k in range(len(table) - 1)]


@kernel
def _project_three(packed: bytes, table: Floats) -> Sequence[float]:
    """For the default number of outputs. A tuple crosses faster still."""
    terms = np.frombuffer(packed, np.float64).reshape((1, table.shape[1]))
    return _output(terms, 0, table, 0), _output(terms, 0, table, 1), _output(terms, 0, table, 2)


@functools.cache
def _expanding_projector() -> Callable[..., list[float]]:
    like = b"", bytearray(), 0, 0, np.empty(2), np.empty((2, 2), np.uintp), np.empty((2, 2))
    return direct(_project_expanded, *like)


@kernel
def _project_expanded(
    packed: bytes,
    recent: bytearray,
    lags: int,
    delay: int,
    origin: Floats,
    recipe: NDArray[np.uintp],
    table: Floats,
) -> list[float]:
    terms = _variables_in_kernel(packed, recent, lags, delay)
    if len(recipe):
        terms = multiply_in_kernel(terms, origin, recipe)
    return [_output(terms, 0, table, k) for k in range(len(table) - 1)]


def _with_lags(packed: bytes, recent: bytearray, lags: int, delay: int) -> Floats:
    """Return a row and its lags, NaN where there are none.

    A row equal to the last of the `recent` ones is taken to be that row.
    """
    row, past = np.frombuffer(packed, np.float64), np.frombuffer(recent, np.float64)
    width = len(row)
    repeats = len(past) > 0
    for j in range(width if repeats and lags else 0):
        last = past[len(past) - width + j]
        repeats &= row[j] == last or (row[j] != row[j] and last != last)
    out = np.empty((1, (lags + 1) * width))
    for j in range(width):
        out[0, j] = row[j]
    for lag in range(1, lags + 1):
        start = len(past) - (repeats + lag * delay) * width
        for j in range(width):
            out[0, lag * width + j] = past[start + j] if start >= 0 else np.nan
    return out


_variables, _variables_in_kernel = kernel(_with_lags), subkernel(_with_lags)
