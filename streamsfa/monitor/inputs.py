"""Lining up what callers pass with a monitor's channels and clock."""

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamsfa.core import frames
from streamsfa.core.frames import Floats

MAX_CHANNELS = 2000  # the model is a square of this


def canonical(names: Iterable[Hashable]) -> list[Hashable]:
    """Sort names as people would, so that results do not depend on the order of a dict's keys.

    >>> canonical(["x10", "x2", "rpm"])
    ['rpm', 'x2', 'x10']
    """

    def key(name: Hashable) -> tuple[str, str]:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(name)), repr(name)

    return sorted(names, key=key)


def read_table(
    X: Any, names: Sequence[Hashable] | None, known: tuple[Hashable, ...]
) -> tuple[Floats, tuple[Hashable, ...]]:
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


def arrange(values: Floats, names: tuple[Hashable, ...], inputs: tuple[Hashable, ...]) -> Floats:
    """Return a copy of the columns in the order of `inputs`, with NaN for those not given."""
    if names == inputs:
        return np.array(values, order="C")
    arranged = np.full((len(values), len(inputs)), math.nan)
    places = {name: place for place, name in enumerate(inputs)}
    for column, name in enumerate(names):
        if name in places:
            arranged[:, places[name]] = values[:, column]
    return arranged


def read_time(time: Any) -> float:
    """Return seconds since the epoch, or NaN for no time. A time with no zone is UTC."""
    if isinstance(time, datetime) and time == time:  # pandas' NaT is a datetime
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if isinstance(time, np.datetime64):
        return float(read_times([time], 1)[0])
    seconds = math.nan if isinstance(time, datetime) else frames.number(time, "time")
    return seconds if math.isfinite(seconds) else math.nan


def read_times(times: Any, rows: int) -> Floats:
    if times is None:
        return np.full(rows, math.nan)
    array = np.asarray(times)
    if array.shape != (rows,):
        raise ValueError(f"expected a time for each of {rows} rows, found the shape {array.shape}")
    if array.dtype.kind == "M":
        array = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif array.dtype.kind not in "fiu":
        array = np.array([read_time(time) for time in array.tolist()], float)
    return np.where(np.isfinite(array), array, math.nan).astype(np.float64, copy=False)
