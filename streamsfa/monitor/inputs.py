"""Lining up what callers pass with a monitor's channels and clock."""

import math
import struct
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.core import frames
from streamsfa.core.frames import Floats
from streamsfa.core.rows import Keys, getter
from streamsfa.monitor.readings import FIRST_SLOW, SCORE, TIME


def read_table(X: Any, names: Sequence[Hashable] | None, known: Keys) -> tuple[Floats, Keys]:
    """Return a table's values and names. An unnamed array's columns are the `known` channels."""
    values, columns = frames.read(X)
    names = tuple(names) if names is not None else columns
    if names is None:
        names = known or tuple(range(values.shape[1]))
    if len(names) != values.shape[1] or len(set(names)) < len(names):
        raise ValueError(
            f"found {values.shape[1]} columns for the channels {names!r:.200}; "
            "pass a data frame, or `inputs` with a distinct name for each column"
        )
    return values, names


def read_time(time: Any) -> float:
    """Return seconds since the epoch, or NaN for no time. A time with no zone is UTC."""
    if isinstance(time, datetime) and time == time:  # pandas' NaT is a datetime
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if isinstance(time, np.datetime64):
        return float(read_times([time], 1)[0])
    seconds = math.nan if isinstance(time, datetime) else frames.number(time, "time")
    return seconds if math.isfinite(seconds) else math.nan


def index_times(X: Any) -> Any:
    """Return the times in a pandas frame's index, or None."""
    index = getattr(X, "index", None)
    return index if getattr(getattr(index, "dtype", None), "kind", None) == "M" else None


def read_times(times: Any, rows: int) -> Floats:
    if times is None:
        return np.full(rows, math.nan)
    zoned = getattr(getattr(times, "dtype", None), "tz", None)  # pandas would box each of these
    array = np.asarray(times, "datetime64[us]" if zoned else None)
    if array.shape != (rows,):
        raise ValueError(f"expected a time for each of {rows} rows, found the shape {array.shape}")
    if array.dtype.kind == "M":
        array = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif array.dtype.kind not in "fiu":
        array = np.array([read_time(time) for time in array.tolist()], float)
    return np.array(array, np.float64)


class Sheet(NamedTuple):
    """Rows, and the arrays in which kernels fill in their readings."""

    values: Floats
    table: Floats
    expected: Floats
    faults: NDArray[np.uint8]

    @classmethod
    def blank(cls, values: Floats, n_components: int) -> "Sheet":
        table = np.empty((len(values), FIRST_SLOW + n_components))
        return cls(values, table, np.full(values.shape, math.nan), np.zeros(values.shape, np.uint8))


class OneRow:
    """A sheet for one row at a time, made once since that costs more than scoring the row.

    `pack` writes the values and the first columns of the reading into `buffer` in one call.
    """

    def __init__(self, inputs: Keys, n_components: int) -> None:
        width = len(inputs)
        self.buffer = bytearray(8 * (width + FIRST_SLOW + n_components))
        self.pack = struct.Struct(f"{width + SCORE + 1}d").pack_into
        self.pick = getter(inputs)
        floats = np.frombuffer(self.buffer).reshape(1, -1)
        self.score = memoryview(self.buffer).cast("d")[width + SCORE :]
        self.times = floats[0, width + TIME : width + TIME + 1]
        blank = Sheet.blank(floats[:, :width], n_components)
        self.sheet = blank._replace(table=floats[:, width:])
