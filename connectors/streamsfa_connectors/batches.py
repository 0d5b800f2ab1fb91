"""Rows that arrive one at a time, gathered into few arrays."""

import math
from array import array

import numpy as np

from streamsfa_connectors.records import Records, Waveform

# Rows with different channels share one array up to this width. Past it, the array would be
# mostly NaN, and its size would grow with the square of the input.
MAX_MIXED_WIDTH = 64


class _Run:
    """Consecutive rows of one asset that one `Records` can hold."""

    __slots__ = ("_columns", "_flags", "_layouts", "_times")

    def __init__(self, flags: tuple[bool, ...]) -> None:
        self._flags = flags
        self._times: list[float | None] = []
        self._layouts: dict[tuple[str, ...], tuple[list[int], array[float]]] = {}
        self._columns: dict[str, None] = {}

    def fits(self, flags: tuple[bool, ...], channels: tuple[str, ...]) -> bool:
        if flags != self._flags:
            return False
        partial = flags[0]
        return channels in self._layouts or (
            partial and len(self._columns.keys() | channels) <= MAX_MIXED_WIDTH
        )

    def add(self, channels: tuple[str, ...], values: list[float], time: float | None) -> None:
        if channels not in self._layouts:
            self._layouts[channels] = ([], array("d"))
            self._columns.update(dict.fromkeys(channels))
        rows, cells = self._layouts[channels]
        rows.append(len(self._times))
        cells.fromlist(values)
        self._times.append(time)

    def records(self, asset: str) -> Records:
        shape = (len(self._times), len(self._columns))
        if len(self._layouts) == 1:
            ((_, cells),) = self._layouts.values()
            values = np.ndarray(shape, buffer=cells)
        else:
            values = np.full(shape, np.nan)
            position = {name: index for index, name in enumerate(self._columns)}
            for channels, (rows, cells) in self._layouts.items():
                columns = [position[name] for name in channels]
                values[np.ix_(rows, columns)] = np.reshape(cells, (len(rows), len(columns)))
        times = None if self._times[0] is None else np.array(self._times)
        return Records(asset, tuple(self._columns), values, times, *self._flags[:3])


class Batches:
    """Keeps each asset's rows in order, one for each that was added, so that repeats show."""

    def __init__(self, partial: bool) -> None:
        self._partial = partial
        self._parts: dict[str, list[_Run | Waveform]] = {}

    def add_row(
        self,
        asset: str,
        channels: tuple[str, ...],
        values: list[float],
        time: float | None,
        arrival: bool,
        backlog: bool,
    ) -> None:
        # In a partial batch, a NaN that the sensor really sent would pass for "not reported".
        partial = self._partial and not math.isnan(sum(values))
        flags = (partial, arrival, backlog, time is None)
        parts = self._parts.setdefault(asset, [])
        run = parts[-1] if parts else None
        if not (isinstance(run, _Run) and run.fits(flags, channels)):
            parts.append(run := _Run(flags))
        run.add(channels, values, time)

    def add_waveform(self, waveform: Waveform) -> None:
        self._parts.setdefault(waveform.asset, []).append(waveform)

    def take(self) -> list[Records | Waveform]:
        """Return all that was added, and start afresh."""
        parts, self._parts = self._parts, {}
        return [
            part.records(asset) if isinstance(part, _Run) else part
            for asset, its_parts in parts.items()
            for part in its_parts
        ]
