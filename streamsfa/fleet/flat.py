"""Many outputs' readings as the flat columns of one table, for CSV and for Spark."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.fleet.output import Output
from streamsfa.monitor.readings import FAULTS, Readings


class Texts(NamedTuple):
    """A column with few distinct values."""

    distinct: Sequence[str | None]
    choices: NDArray[np.integer[Any]]  # for each row, an index into those


class Flat:
    """At least one output must have readings. Their inputs should be much the same."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        assets = [output.asset for output in outputs if output.readings is not None]
        parts = [output.readings for output in outputs if output.readings is not None]
        whole = Readings.concatenate(parts)
        self.readings = replace(whole, table=np.asfortranarray(whole.table))
        self.assets = Texts(assets, np.repeat(np.arange(len(parts)), [p.rows for p in parts]))
        self.top = self.readings.top_index
        # Each contributor's values, as (rank, row). Most rows have none.
        self.observed, self.expected = np.full((2, *self.top.T.shape), np.nan)
        ranks, rows = np.nonzero(self.top.T >= 0)
        self.observed[ranks, rows] = whole.observed[rows, self.top[rows, ranks]]
        self.expected[ranks, rows] = whole.expected[rows, self.top[rows, ranks]]

    def faults(self, after_name: str, between: str) -> Texts:
        """Return each row's faulty sensors and their faults as one text."""
        inputs, codes = self.readings.inputs, self.readings.fault_code

        def describe(row: list[int]) -> str:
            pairs = zip(inputs, row, strict=True)
            return between.join(f"{name}{after_name}{FAULTS[code]}" for name, code in pairs if code)

        rows = np.flatnonzero(codes.any(axis=1)) if codes.any() else np.empty(0, np.intp)
        return _described(codes, rows, describe)

    def contributors(self, between: str) -> Texts:
        """Return the names of each row's contributors as one text."""

        def describe(row: list[int]) -> str:
            return between.join(self.readings.inputs[index] for index in row if index >= 0)

        return _described(self.top, np.flatnonzero(self.top[:, 0] >= 0), describe)


def _described(
    codes: NDArray[Any], rows: NDArray[np.intp], describe: Callable[[list[int]], str]
) -> Texts:
    """Return a text for these rows of codes, made once for each pattern, and None for the rest."""
    choices = np.zeros(len(codes), np.int32)
    if not len(rows):
        return Texts([None], choices)
    chosen = np.ascontiguousarray(codes[rows])
    patterns = chosen.view(f"V{chosen[0].nbytes}").ravel()
    _, firsts, inverse = np.unique(patterns, return_index=True, return_inverse=True)
    choices[rows] = inverse + 1
    return Texts([None, *map(describe, chosen[firsts].tolist())], choices)
