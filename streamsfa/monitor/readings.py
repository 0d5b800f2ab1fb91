"""What a monitor says of each row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.rows import align, positions

STATUSES = ("learning", "ok", "drifting", "alarm", "idle")
LEARNING, OK, DRIFTING, ALARM, IDLE = range(len(STATUSES))
SEVERITIES = (None, "warning", "critical")
CALM, WARNING, CRITICAL = range(len(SEVERITIES))
FAULTS = (None, "missing", "stuck", "wild")
SOUND, MISSING, STUCK, WILD = range(len(FAULTS))
STATISTICS = ("t2", "te2", "s2", "se2")
TOP = 3  # contributors named in a reading

# The columns of the table that the kernel fills, a row for each reading.
SEQ, TIME, STATUS, SCORE, WEAR, WEAR_LIMIT, SEVERITY, ADOPTED, FIRST_STATISTIC = range(9)
BROKEN = ADOPTED  # until a reading is finished: the channel whose hard limit is broken
FIRST_INDEX = FIRST_STATISTIC + len(STATISTICS)
FIRST_SHARE = FIRST_INDEX + TOP
FIRST_SLOW = FIRST_SHARE + TOP


class Contributor(TypedDict):
    """A sensor behind an alarm or a drift, with values in its own units."""

    sensor: str
    share: float
    observed: float | None
    expected: float | None


class Reading(dict[str, Any]):
    """One row's reading: a JSON-ready dict whose keys also work as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


@cache
def _slow_names(count: int) -> tuple[str, ...]:
    return tuple(f"slow_{number + 1}" for number in range(count))


def _describe_faults(inputs: tuple[Any, ...], codes: NDArray[np.uint8]) -> dict[str, str | None]:
    return {name: FAULTS[code] for name, code in zip(inputs, codes.tolist(), strict=True) if code}


def _describe_top(
    inputs: tuple[Any, ...], row: list[float], values: Floats, expected: Floats
) -> list[Contributor]:
    return [
        {
            "sensor": inputs[int(index)],
            "share": row[FIRST_SHARE + rank],
            "observed": _number(float(values[int(index)])),
            "expected": _number(float(expected[int(index)])),
        }
        for rank, index in enumerate(row[FIRST_INDEX:FIRST_SHARE])
        if index >= 0
    ]


def describe(
    inputs: tuple[Any, ...],
    row: list[float],
    values: Floats,
    expected: Floats,
    faults: NDArray[np.uint8],
) -> Reading:
    """Turn one row of the kernel's table into a reading."""
    numbers = [value if value - value == 0 else None for value in row]  # None for NaN and infinity
    reading = Reading(
        seq=int(row[SEQ]),
        time=numbers[TIME],
        status=STATUSES[int(row[STATUS])],
        alarm=row[STATUS] == ALARM,
        severity=SEVERITIES[int(row[SEVERITY])],
        score=numbers[SCORE],
        wear=numbers[WEAR],
        wear_limit=numbers[WEAR_LIMIT],
    )
    reading.update(zip(_slow_names(len(row) - FIRST_SLOW), numbers[FIRST_SLOW:], strict=True))
    reading["t2"], reading["te2"], reading["s2"], reading["se2"] = numbers[
        FIRST_STATISTIC:FIRST_INDEX
    ]
    reading["adopted"] = row[ADOPTED] == 1
    reading["sensor_faults"] = _describe_faults(inputs, faults) if any(faults.tobytes()) else {}
    reading["contributors"] = (
        _describe_top(inputs, row, values, expected) if row[FIRST_INDEX] >= 0 else []
    )
    return reading


@dataclass(frozen=True, eq=False, repr=False)
class Readings(Mapping[str, NDArray[Any]]):
    """The readings of many rows, as a mapping of columns. `pandas.DataFrame({**readings})` works.

    The attributes give the same as plain numeric arrays, for code that must be fast.
    """

    inputs: tuple[Any, ...]
    observed: Floats  # (rows, inputs)
    expected: Floats  # the same for a healthy machine; NaN where that is unknown
    table: Floats
    fault_code: NDArray[np.uint8]  # (rows, inputs), indices into FAULTS

    @property
    def rows(self) -> int:
        return len(self.table)

    @property
    def seq(self) -> NDArray[np.int64]:
        return self.table[:, SEQ].astype(np.int64)

    @property
    def time(self) -> Floats:
        return self.table[:, TIME]

    @property
    def status_code(self) -> NDArray[np.uint8]:
        return self.table[:, STATUS].astype(np.uint8)

    @property
    def severity_code(self) -> NDArray[np.uint8]:
        return self.table[:, SEVERITY].astype(np.uint8)

    @property
    def score(self) -> Floats:
        return self.table[:, SCORE]

    @property
    def wear(self) -> Floats:
        return self.table[:, WEAR]

    @property
    def wear_limit(self) -> Floats:
        return self.table[:, WEAR_LIMIT]

    @property
    def adopted(self) -> NDArray[np.bool_]:
        """True at the first row after `accept`."""
        return np.equal(self.table[:, ADOPTED], 1)

    @property
    def statistics(self) -> Floats:
        return self.table[:, FIRST_STATISTIC:FIRST_INDEX]

    @property
    def top_index(self) -> NDArray[np.int64]:
        """(rows, TOP) indices into `inputs`; -1 where there is no contributor."""
        return self.table[:, FIRST_INDEX:FIRST_SHARE].astype(np.int64)

    @property
    def top_share(self) -> Floats:
        return self.table[:, FIRST_SHARE:FIRST_SLOW]

    @property
    def top_expected(self) -> Floats:
        index = self.top_index
        if not self.inputs:
            return np.full(index.shape, np.nan)
        return np.where(index >= 0, np.take_along_axis(self.expected, index, axis=1), np.nan)

    @property
    def slow(self) -> Floats:
        return self.table[:, FIRST_SLOW:]

    def part(self, rows: slice) -> "Readings":
        """Return some of the rows."""
        return Readings(self.inputs, *(array[rows] for array in self._arrays()))

    def renumbered(self, offset: int) -> "Readings":
        """Return the readings with `offset` added to each `seq`."""
        table = self.table.copy()
        table[:, SEQ] += offset
        return replace(self, table=table)

    @classmethod
    def concatenate(cls, parts: Sequence["Readings"]) -> "Readings":
        """Join readings in order. Their inputs may differ, and the last one's come first."""
        if len(parts) == 1:
            return parts[0]
        inputs = tuple(dict.fromkeys(name for part in parts[::-1] for name in part.inputs))
        parts = [part._with_inputs(inputs) for part in parts]
        return cls(inputs, *map(np.concatenate, zip(*(p._arrays() for p in parts), strict=True)))

    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.observed, self.expected, self.table, self.fault_code

    def _with_inputs(self, inputs: tuple[Any, ...]) -> "Readings":
        if inputs == self.inputs:
            return self
        table = self.table.copy()
        places = np.append(positions(inputs, self.inputs), -1)
        table[:, FIRST_INDEX:FIRST_SHARE] = places[self.top_index]
        faults = align(self.fault_code.astype(float), self.inputs, inputs, SOUND).astype(np.uint8)
        observed, expected = (align(a, self.inputs, inputs) for a in self._arrays()[:2])
        return Readings(inputs, observed, expected, table, faults)

    def reading(self, index: int) -> Reading:
        """Return one row's reading."""
        row = self.table[index].tolist()
        return describe(
            self.inputs, row, self.observed[index], self.expected[index], self.fault_code[index]
        )

    def dicts(self) -> list[Reading]:
        """Return every row's reading."""
        return [self.reading(index) for index in range(self.rows)]

    def __iter__(self) -> Iterator[str]:
        yield from ("seq", "time", "status", "alarm", "severity", "score", "wear", "wear_limit")
        yield from _slow_names(self.slow.shape[1])
        yield from (*STATISTICS, "adopted", "sensor_faults", "contributors")

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in iter(self):
            raise KeyError(name)
        if name == "status":
            return np.array(STATUSES)[self.status_code]
        if name == "severity":
            return np.array(SEVERITIES, object)[self.severity_code]
        if name == "alarm":
            return np.equal(self.status_code, ALARM)
        if name in STATISTICS:
            return self.statistics[:, STATISTICS.index(name)]
        if name.startswith("slow_"):
            return self.slow[:, int(name.removeprefix("slow_")) - 1]
        if name in ("sensor_faults", "contributors"):
            return np.fromiter((self.reading(i)[name] for i in range(self.rows)), object, self.rows)
        column: NDArray[Any] = getattr(self, name)
        return column

    def __repr__(self) -> str:
        return f"<Readings of {self.rows} rows: {', '.join(self)}>"
