"""Rows that arrive one at a time, gathered into few arrays."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamsfa_connectors.records import Interleaved, Records, Waveform

# Rows with different channels share one array up to this width. Past it, the array would be
# mostly NaN, and its size would grow with the square of the input.
MAX_MIXED_WIDTH = 64


@dataclass(slots=True)
class _Run:
    """Consecutive rows of one asset that one `Records` can hold."""

    flags: tuple[bool, bool, bool, bool]  # partial, arrival, backlog, and whether there are times
    channels: tuple[str, ...]
    numbers: list[float]  # row after row
    times: list[float | None]
    units: Mapping[str, str] | None = None

    def fit(self, channels: tuple[str, ...], values: list[float]) -> list[float] | None:
        """Return a row of other channels as one of this run, widening it, or else None."""
        reported = dict.fromkeys(self.channels, math.nan)
        reported.update(zip(channels, values, strict=True))
        partial, width = self.flags[0], len(self.channels)
        if not partial or len(reported) > MAX_MIXED_WIDTH:
            return None
        if blanks := [math.nan] * (len(reported) - width):
            narrow, self.numbers, self.channels = self.numbers, [], tuple(reported)
            for start in range(0, len(narrow), width):
                self.numbers += narrow[start : start + width] + blanks
        return list(reported.values())

    def records(self, asset: str) -> Records:
        partial, arrival, backlog, timed = self.flags
        values = np.array(self.numbers, float).reshape(len(self.times), len(self.channels))
        times = np.array(self.times, float) if timed else None
        flags = partial, arrival, backlog
        return Records(asset, self.channels, values, times, *flags, False, self.units)


class Batches:
    """Keeps each asset's rows in order, one for each that was added, so that repeats show."""

    def __init__(self) -> None:
        self._parts: defaultdict[str, list[_Run | Waveform]] = defaultdict(list)

    def add_row(
        self,
        asset: str,
        channels: tuple[str, ...],
        values: list[float],
        time: float | None,
        arrival: bool,
        backlog: bool,
        units: Mapping[str, str] | None = None,
    ) -> None:
        """The caller gives up `values`, and must not change `units` later."""
        # In a partial batch, a NaN that the sensor really sent would pass for "not reported".
        total = sum(values)
        flags = (total == total, arrival, backlog, time is not None)
        parts = self._parts[asset]
        if parts and type(run := parts[-1]) is _Run and run.flags == flags:
            row = values if channels == run.channels else run.fit(channels, values)
            if row is not None:
                run.numbers += row
                run.times.append(time)
                if units and units != run.units:
                    run.units = {**(run.units or {}), **units}
                return
        parts.append(_Run(flags, channels, values, [time], units or None))

    def add_waveform(self, waveform: Waveform) -> None:
        self._parts[waveform.asset].append(waveform)

    def take_interleaved(self) -> list[Interleaved]:
        """Take out the assets that have one run each, of the same form as another's."""
        alike: defaultdict[object, dict[str, _Run]] = defaultdict(dict)
        for asset, parts in self._parts.items():
            if len(parts) == 1 and type(run := parts[0]) is _Run:
                alike[run.flags, run.channels, run.units and tuple(run.units.items())][asset] = run
        return [self._interleave(runs) for runs in alike.values() if len(runs) > 1]

    def take(self) -> list[Records | Waveform]:
        """Return all that is left, and start afresh."""
        taken, self._parts = self._parts, defaultdict(list)
        return [
            part.records(asset) if isinstance(part, _Run) else part
            for asset, parts in taken.items()
            for part in parts
        ]

    def _interleave(self, runs: dict[str, _Run]) -> Interleaved:
        first = next(iter(runs.values()))
        together, assets = _Run(first.flags, first.channels, [], [], first.units), []
        for asset, run in runs.items():
            together.numbers += run.numbers
            together.times += run.times
            assets += [asset] * len(run.times)
            del self._parts[asset]
        return Interleaved(assets, together.records(""))
