"""Readings thinned for charts. A point keeps the least and greatest value of the rows it covers.

Points cover aligned runs of 2, 4, 8… rows, not spans of time. So one rule serves any rate, assets
with no times and replayed data, and a wrong clock cannot thin anything away.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamsfa.core import archive
from streamsfa.monitor.readings import STATUSES, WILD, Readings

FLAGS = (*STATUSES, "wild")  # the bits of `Rollup.flags`, lowest first
MEASURES = ("score", "wear", "wear_limit")
# These start the names of a sensor's two columns, since a sensor may itself be called "score".
SENSOR, EXPECTED = "sensor:", "expected:"
BACKLOG_BYTES = 8 << 20  # what all assets' backlogs may hold before they are rolled up
# A run is split at a gap that takes this share of its time. Just under a half, so that the jump
# to a wild time and the jump back both split it, and it never falls into more than three points.
GAP_SHARE = 0.4
WRONG_CLOCK = 5 * 365 * 86_400  # seconds; a clock that resets jumps further, and no stop does
_KIND = "roll-up"


class Window(NamedTuple):
    """Rows that keep more detail than those around them: runs of at most 2**`shift` rows."""

    first: int
    last: int
    shift: int = 0


@dataclass(frozen=True, slots=True)
class Rollup:
    """Points in the order of their rows. While each is one row, `low` is `high`."""

    columns: tuple[str, ...]
    seq: NDArray[np.int64]  # of each point's first row
    start: NDArray[np.float64]  # earliest and latest time; NaN where rows have none
    end: NDArray[np.float64]
    flags: NDArray[np.uint8]
    low: NDArray[np.float32]  # (points, columns)
    high: NDArray[np.float32]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put consecutive roll-ups end to end. A column that one lacks is NaN there."""
        if not parts:
            times, values = np.empty(0), np.empty((0, len(MEASURES)), np.float32)
            seq, flags = np.empty(0, np.int64), np.empty(0, np.uint8)
            return cls(MEASURES, seq, times, times, flags, values, values)
        if len(parts) == 1:
            return parts[0]
        columns = tuple(dict.fromkeys(name for part in parts for name in part.columns))
        parts = [part.with_columns(columns) for part in parts]

        def join(field: str) -> NDArray[Any]:
            return np.concatenate([getattr(part, field) for part in parts])

        start, low = join("start"), join("low")
        single = all(part.low is part.high for part in parts)
        end, high = (start, low) if single else (join("end"), join("high"))
        return cls(columns, join("seq"), start, end, join("flags"), low, high)

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, points: NDArray[Any] | slice) -> Self:
        start, low = self.start[points], self.low[points]
        end, high = (start, low) if self.low is self.high else (self.end[points], self.high[points])
        return type(self)(self.columns, self.seq[points], start, end, self.flags[points], low, high)

    @property
    def sensors(self) -> list[str]:
        return [name.removeprefix(SENSOR) for name in self.columns if name.startswith(SENSOR)]

    def with_columns(self, columns: tuple[str, ...]) -> Self:
        """Return just these columns, with NaN for any that is not here."""
        if columns == self.columns:
            return self
        here = {name: index for index, name in enumerate(self.columns)}
        indices = np.array([here.get(name, -1) for name in columns], np.intp)

        def pick(values: NDArray[np.float32]) -> NDArray[np.float32]:
            return np.where(indices < 0, np.float32(np.nan), values[:, indices])

        low = pick(self.low)
        high = low if self.low is self.high else pick(self.high)
        return replace(self, columns=columns, low=low, high=high)

    def ages(self) -> NDArray[np.float64]:
        """Return how long before the last point each one ended: in seconds, or else in rows.

        Only the clock's steps forward count, so rows from before it was set back stay in reach.
        """
        if np.isnan(self.end[-1]):
            return np.asarray(self.seq[-1] - self.seq, np.float64)
        times = np.pad(self.end, 1, "edge")
        steady = np.median([times[:-2], times[1:-1], times[2:]], axis=0)  # less lone wild times
        steps = np.diff(steady, append=steady[-1])
        steps[~((steps > 0) & (steps < WRONG_CLOCK))] = 0
        ages: NDArray[np.float64] = np.cumsum(steps[::-1])[::-1]
        return ages

    def thinned(self, points: int, windows: Sequence[Window] = ()) -> Self:
        """Cover the rows outside `windows` with about `points` runs of equal length, or fewer.

        Up to twice as many single rows are left as they are, since they take no more room.
        """
        shift = (int(self.seq[-1] - self.seq[0]) // points).bit_length() if len(self) else 0
        return self._merged(np.full(len(self), shift), windows) if shift > 1 else self

    def faded(self, detail: int, windows: Sequence[Window] = ()) -> Self:
        """Thin older rows more: outside `windows`, a run is at most 1/`detail` of its age."""
        if self.seq[-1] - self.seq[0] < 2 * detail:
            return self
        shift = np.maximum(np.frexp((self.seq[-1] - self.seq) // detail)[1] - 1, 0)
        return self._merged(shift, windows)

    def _merged(self, shift: NDArray[Any], windows: Sequence[Window]) -> Self:
        """Make one point of each run of 2**`shift` rows, and split it at each large gap in time.

        Otherwise a peak just after a stop would be drawn before it, and a row with a wild time
        would drag its neighbours away.
        """
        for window in windows:
            inside = shift[slice(*self.seq.searchsorted([window.first, window.last + 1]))]
            np.minimum(inside, window.shift, out=inside)
        run = self.seq >> shift
        opens = np.ones(len(self), bool)
        opens[1:] = (run[1:] != run[:-1]) | (shift[1:] != shift[:-1])
        gap = np.where(opens, 0.0, np.abs(self.start - np.roll(self.end, 1)))
        first = np.flatnonzero(opens)
        duration = np.add.reduceat(gap + (self.end - self.start), first)
        opens |= gap > np.repeat(GAP_SHARE * duration, np.diff(first, append=len(self)))
        first = np.flatnonzero(opens)
        if len(first) == len(self):
            return self
        return type(self)(
            self.columns,
            self.seq[first],
            np.fmin.reduceat(self.start, first),
            np.fmax.reduceat(self.end, first),
            np.bitwise_or.reduceat(self.flags, first),
            np.fmin.reduceat(self.low, first),
            np.fmax.reduceat(self.high, first),
        )

    def to_bytes(self) -> bytes:
        """Return the stored form, which is compressed to spare an SD card."""
        arrays = {name: getattr(self, name) for name in ("seq", "start", "flags", "low")}
        if self.low is not self.high:  # as changed bits, of which a single row has none
            arrays |= {"end": _xor(self.end, self.start), "high": _xor(self.high, self.low)}
        # The like bytes of a column's numbers go side by side, where they compress far better.
        planes = {
            name: np.ascontiguousarray(a)[..., None].view("u1").T for name, a in arrays.items()
        }
        types = {name: array.dtype.str for name, array in arrays.items()}
        fields = {"columns": self.columns, "types": types}
        return zlib.compress(archive.pack(_KIND, fields, planes), level=1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read what `to_bytes` returned, or the plain arrays of format 1."""
        plain = data.startswith(archive.MAGIC)
        try:
            fields, arrays = archive.unpack(_KIND, data if plain else zlib.decompress(data))
        except zlib.error as error:
            raise ValueError(f"a stored {_KIND} is damaged: {error}") from None
        for name, dtype in fields.get("types", {}).items():
            arrays[name] = np.ascontiguousarray(arrays[name].T).view(dtype)[..., 0]
        for name, other in ("end", "start"), ("high", "low"):
            if name not in arrays:
                arrays[name] = arrays[other]
            elif not plain:
                arrays[name] = _xor(arrays[name], arrays[other])
        return cls(tuple(fields["columns"]), **arrays)


def _xor(one: NDArray[Any], other: NDArray[Any]) -> NDArray[Any]:
    bits = f"u{one.itemsize}"
    changed: NDArray[Any] = one.view(bits) ^ other.view(bits)
    return changed.view(one.dtype)


# The arrays of `Readings` that charts need, in the order of a roll-up's columns.
_VALUES = (*MEASURES, "slow", "observed", "expected")
_CHARTED = {"seq": "i8", "time": "f8", "status_code": "u1", "fault_code": "u1"}
_CHARTED |= dict.fromkeys(_VALUES, "f8")


class Backlog:
    """One asset's readings that wait to be rolled up, kept as bytes so that a lone row is cheap."""

    __slots__ = ("_runs",)

    def __init__(self) -> None:
        # A run of rows for each set of inputs and number of slow features, with each array's bytes.
        self._runs: list[tuple[tuple[tuple[str, ...], int], list[bytearray]]] = []

    def add(self, readings: Readings) -> int:
        """Take a copy of the readings, and return its size in bytes."""
        shape = readings.inputs, readings.slow.shape[1]
        if not self._runs or self._runs[-1][0] != shape:
            self._runs.append((shape, [bytearray() for _ in _CHARTED]))
        size = 0
        for buffer, (name, dtype) in zip(self._runs[-1][1], _CHARTED.items(), strict=True):
            data = np.asarray(getattr(readings, name), dtype).tobytes()
            buffer += data
            size += len(data)
        return size

    def copy(self) -> "Backlog":
        """Return a backlog that another thread can read while this one grows."""
        twin = Backlog()
        twin._runs = [(shape, [*map(bytearray, buffers)]) for shape, buffers in self._runs]
        return twin

    def rollup(self) -> Rollup:
        """Return a point for each row."""
        runs = ((*shape, map(np.frombuffer, data, _CHARTED.values())) for shape, data in self._runs)
        return Rollup.joined([_points(*run) for run in runs])


def points_of(readings: Readings) -> Rollup:
    """Return a point for each row. For long batches this costs less than a `Backlog`."""
    arrays = (getattr(readings, name) for name in _CHARTED)
    return _points(readings.inputs, readings.slow.shape[1], arrays)


def _points(inputs: tuple[str, ...], slow: int, arrays: Iterable[NDArray[Any]]) -> Rollup:
    seq, time, status, faults, *parts = arrays
    with np.errstate(over="ignore"):
        values = np.hstack([part.reshape(len(seq), -1) for part in parts], dtype=np.float32)
    values[np.isinf(values)] = np.nan
    flags = np.left_shift(1, status, dtype=np.uint8)
    flags[np.flatnonzero(faults == WILD) // max(1, len(inputs))] |= 1 << FLAGS.index("wild")
    columns = (
        *MEASURES,
        *(f"slow_{number + 1}" for number in range(slow)),
        *(f"{prefix}{name}" for prefix in (SENSOR, EXPECTED) for name in inputs),
    )
    time = time.copy()  # or the buffer could not grow
    return Rollup(columns, seq.copy(), time, time, flags, values, values)
