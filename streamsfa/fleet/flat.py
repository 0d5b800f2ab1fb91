"""Many outputs' readings as the flat columns of one table, for CSV and for Spark."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.fleet.output import Output
from streamsfa.monitor.readings import FAULTS, FIRST_INDEX, FIRST_SHARE, Readings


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
        # Most rows have no contributors. The next three are (rows that have, rank).
        self.blaming = np.flatnonzero(self.readings.table[:, FIRST_INDEX] >= 0)
        self.top = self.readings.table[self.blaming, FIRST_INDEX:FIRST_SHARE].astype(np.intp)
        self.observed, self.expected = (
            np.where(self.top >= 0, values[self.blaming[:, None], self.top], np.nan)
            for values in (whole.observed, whole.expected)
        )

    def faults(self, after_name: str, between: str) -> Texts:
        """Return each row's faulty sensors and their faults as one text."""
        inputs, codes = self.readings.inputs, self.readings.fault_code

        def describe(row: list[int]) -> str:
            pairs = zip(inputs, row, strict=True)
            return between.join(f"{name}{after_name}{FAULTS[code]}" for name, code in pairs if code)

        rows = np.flatnonzero(codes.any(axis=1)) if codes.any() else np.empty(0, np.intp)
        return self._described(rows, codes[rows], describe)

    def contributors(self, between: str) -> Texts:
        """Return the names of each row's contributors as one text."""

        def describe(row: list[int]) -> str:
            return between.join(self.readings.inputs[index] for index in row if index >= 0)

        return self._described(self.blaming, self.top, describe)

    def _described(
        self, rows: NDArray[np.intp], codes: NDArray[Any], describe: Callable[[list[int]], str]
    ) -> Texts:
        """Return a text for each of these rows, made once for equal codes, and None for others."""
        choices = np.zeros(self.readings.rows, np.int32)
        if not len(rows):
            return Texts([None], choices)
        patterns = np.ascontiguousarray(codes).view(f"V{codes[0].nbytes}").ravel()
        _, firsts, inverse = np.unique(patterns, return_index=True, return_inverse=True)
        choices[rows] = inverse + 1
        return Texts([None, *map(describe, codes[firsts].tolist())], choices)
