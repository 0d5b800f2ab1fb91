"""Writing readings to a file, as JSON Lines or as CSV."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamsfa.fleet.encode import joined_times, reading_buffer
from streamsfa.fleet.flat import Flat
from streamsfa.fleet.output import Output
from streamsfa.monitor import readings as r

CSV_ROWS = 1 << 15  # written together; a table's fixed cost then vanishes
_JSON_LINES = (".jsonl", ".ndjson", ".json")
# Where a formula could start a cell. Some spreadsheets part cells at semicolons or tabs.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")


def as_text(text: str) -> str:
    """Keep a spreadsheet from running users' text as a formula.

    >>> as_text("=1+1"), as_text("pump-1")
    ("'=1+1", 'pump-1')
    """
    return _FORMULA.sub(r"\1'", text)


class Export:
    """Opens its file at the first reading, so that a failed start overwrites nothing."""

    def __init__(self, path: Path) -> None:
        self._path, self._piped = path, str(path) == "-"
        self._csv = path.suffix.lower() == ".csv"
        if not (self._csv or self._piped or path.suffix.lower() in _JSON_LINES):
            raise ValueError(f"--out {path} should end in .csv or .jsonl, or be - for a pipe")
        self._file: BinaryIO | None = None
        self._waiting: list[Output] = []
        self._inputs: tuple[str, ...] = ()  # of those
        self._rows = 0

    def add(self, output: Output) -> None:
        if output.readings is None:
            return
        if not self._csv:
            self._opened().write(reading_buffer(output))
            return
        if self._waiting and output.readings.inputs != self._inputs:
            self._write_table()
        self._waiting.append(output)
        self._inputs = output.readings.inputs
        self._rows += output.readings.rows
        if self._rows >= CSV_ROWS:
            self._write_table()

    def close(self) -> None:
        if self._waiting:
            self._write_table()
        if self._file:
            (self._file.flush if self._piped else self._file.close)()

    def _opened(self) -> BinaryIO:
        self._file = self._file or (sys.stdout.buffer if self._piped else self._path.open("wb"))
        return self._file

    def _write_table(self) -> None:
        table, self._waiting, self._rows = _table(Flat(self._waiting)), [], 0
        first = self._file is None
        table.write_csv(self._opened(), include_header=first)


def _table(flat: Flat) -> pl.DataFrame:
    readings = flat.readings
    times = pl.Series([joined_times(readings.time)[:-1].decode()])
    columns = {
        "asset": _texts(*flat.assets),
        "seq": readings.seq,
        "time": times.str.split(",").explode().replace("", None),
        "status": _texts(r.STATUSES, readings.status_code),
        "alarm": readings["alarm"],
        **{name: _numbers(readings[name]) for name in ("score", "wear", "wear_limit")},
        **{f"slow_{number}": _numbers(slow) for number, slow in enumerate(readings.slow.T, 1)},
        **{name: _numbers(readings[name]) for name in r.STATISTICS},
        "adopted": readings.adopted,
        "sensor_faults": _texts(*flat.faults(" ", ", ")),
    }

    def spread(blaming: pl.Series) -> pl.Series:
        return blaming.clear(readings.rows).scatter(flat.blaming, blaming)

    for rank in range(r.TOP):
        blame = {
            "sensor": _texts([None, *readings.inputs], flat.top[:, rank] + 1),
            "share": _numbers(readings.top_share[flat.blaming, rank]),
            "observed": _numbers(flat.observed[:, rank]),
            "expected": _numbers(flat.expected[:, rank]),
        }
        columns |= {f"{name}_{rank + 1}": spread(column) for name, column in blame.items()}
    return pl.DataFrame(columns | {"severity": _texts(r.SEVERITIES, readings.severity_code)})


def _texts(distinct: Sequence[str | None], choices: NDArray[np.integer[Any]]) -> pl.Series:
    return pl.Series([text and as_text(text) for text in distinct], dtype=pl.String).gather(choices)


def _numbers(column: NDArray[np.float64]) -> pl.Series:
    return pl.Series(np.where(np.isfinite(column), column, np.nan), nan_to_null=True)
