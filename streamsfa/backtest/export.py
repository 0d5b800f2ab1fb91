"""Writing readings to a file, as JSON Lines or as CSV."""

import re
import sys
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from streamsfa.fleet.encode import joined_times, reading_lines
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
        self._waiting: list[tuple[str, r.Readings]] = []
        self._rows = 0

    def add(self, output: Output) -> None:
        if output.readings is None:
            return
        if not self._csv:
            self._opened().write(reading_lines(output))
            return
        self._waiting.append((output.asset, output.readings))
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
        table, self._waiting, self._rows = _table(self._waiting), [], 0
        first = self._file is None
        table.write_csv(self._opened(), include_header=first)


def _table(parts: list[tuple[str, r.Readings]]) -> pl.DataFrame:
    """Return readings with flat columns. Text is gathered from short lists, by index."""

    def gathered(name: str) -> np.ndarray:
        return np.concatenate([getattr(readings, name) for _, readings in parts])

    sensors: dict[str | None, int] = {None: 0}
    faults: dict[str | None, int] = {None: 0}
    sensor_codes, observed, fault_codes = [], [], []
    for _, readings in parts:
        top = readings.top_index
        codes = [sensors.setdefault(name, len(sensors)) for name in readings.inputs]
        sensor_codes.append(np.array([*codes, 0])[top])
        observed.append(np.where(top < 0, np.nan, np.take_along_axis(readings.observed, top, 1)))
        fault_codes.append(_fault_codes(readings, faults))

    def texts(choices: list[str | None], codes: np.ndarray) -> pl.Series:
        return pl.Series([text and as_text(text) for text in choices], dtype=pl.String).gather(
            codes
        )

    def numbers(column: np.ndarray) -> pl.Series:
        return pl.Series(np.where(np.isfinite(column), column, np.nan), nan_to_null=True)

    assets = np.repeat(np.arange(len(parts)), [readings.rows for _, readings in parts])
    status, slow, statistics = map(gathered, ("status_code", "slow", "statistics"))
    times = pl.Series([joined_times(gathered("time"))[:-1].decode()])
    columns = {
        "asset": texts([asset for asset, _ in parts], assets),
        "seq": gathered("seq"),
        "time": times.str.split(",").explode().replace("", None),
        "status": texts([*r.STATUSES], status),
        "alarm": status == r.ALARM,
        **{name: numbers(gathered(name)) for name in ("score", "wear", "wear_limit")},
        **{f"slow_{number}": numbers(column) for number, column in enumerate(slow.T, 1)},
        **{name: numbers(statistics[:, index]) for index, name in enumerate(r.STATISTICS)},
        "adopted": gathered("adopted"),
        "sensor_faults": texts([*faults], np.concatenate(fault_codes)),
    }
    names, values = np.concatenate(sensor_codes), np.concatenate(observed)
    shares, expected = gathered("top_share"), gathered("top_expected")
    for rank in range(r.TOP):
        columns |= {
            f"sensor_{rank + 1}": texts([*sensors], names[:, rank]),
            f"share_{rank + 1}": numbers(shares[:, rank]),
            f"observed_{rank + 1}": numbers(values[:, rank]),
            f"expected_{rank + 1}": numbers(expected[:, rank]),
        }
    return pl.DataFrame(columns | {"severity": texts([*r.SEVERITIES], gathered("severity_code"))})


def _fault_codes(readings: r.Readings, known: dict[str | None, int]) -> np.ndarray:
    """Return the place in `known` of each row's faults in words, and add those that are new."""
    codes = np.zeros(readings.rows, np.int64)
    if np.count_nonzero(readings.fault_code):
        rows = np.flatnonzero(readings.fault_code.any(axis=1))
        flat = np.ascontiguousarray(readings.fault_code[rows]).view(f"V{len(readings.inputs)}")
        _, firsts, inverse = np.unique(flat.ravel(), return_index=True, return_inverse=True)
        found = (readings.reading(row).sensor_faults.items() for row in rows[firsts])
        words = (", ".join(f"{name} {kind}" for name, kind in faults) for faults in found)
        codes[rows] = np.array([known.setdefault(text, len(known)) for text in words])[inverse]
    return codes
