"""Sensor faults that last, as against a lone blank or spike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.fleet.events.episodes import MAX_QUIET_ROWS, QUIET_ROWS, RELAPSE
from streamsfa.monitor.readings import FAULTS, SOUND, STUCK, Readings

FAULTY_ROWS, FAULT_SPAN = 3, 10  # so many of so many rows make a fault


@dataclass
class _Sensor:
    """A fault starts at once and ends after a run of sound rows, which doubles at each relapse."""

    on: bool = False
    last: int = -RELAPSE * MAX_QUIET_ROWS  # the latest seq at which the fault held
    quiet: int = QUIET_ROWS
    faulty: list[int] = field(default_factory=list)  # the seqs of its latest faulty rows
    kind: str = "missing"

    def advance(self, faulty: NDArray[np.int64], now: int) -> Iterator[tuple[int, bool]]:
        """Yield each seq up to `now` at which a fault starts (True) or ends."""
        seqs = np.concatenate([np.array(self.faulty, np.int64), faulty])
        self.faulty = seqs[1 - FAULTY_ROWS :].tolist()
        later = seqs[FAULTY_ROWS - 1 :]
        marks = later[later - seqs[: len(later)] < FAULT_SPAN]
        gaps = np.diff(marks, prepend=self.last)
        for index in np.flatnonzero(gaps > QUIET_ROWS).tolist():
            mark, gap = int(marks[index]), int(gaps[index])
            if self.on:
                if gap <= self.quiet:
                    continue
                yield mark - gap + self.quiet, False
            relapse = gap <= RELAPSE * self.quiet
            self.quiet = min(2 * self.quiet, MAX_QUIET_ROWS) if relapse else QUIET_ROWS
            self.on = True
            yield mark, True
        if len(marks):
            self.last = int(marks[-1])
        if self.on and now - self.last >= self.quiet:
            self.on = False
            yield self.last + self.quiet, False


class SensorFaults:
    def __init__(self, fields: Mapping[str, Any] | None = None) -> None:
        self._sensors = {name: _Sensor(**sensor) for name, sensor in (fields or {}).items()}
        self._list()

    def fields(self) -> dict[str, Any]:
        return {name: vars(sensor) for name, sensor in self._sensors.items()}

    def follow(self, readings: Readings, turns: list[int]) -> list[tuple[int, str, str | None]]:
        """Return (row, sensor, fault) for each start of a fault, and with None for each end.

        At the rows in `turns` the logger freezes and thaws. No sensor gets stuck in between.
        """
        if not self.lasting and not np.count_nonzero(readings.fault_code):
            return []
        changes = []
        for turn, (start, stop) in enumerate(pairwise([0, *turns, readings.rows])):
            faults = readings.fault_code[start:stop]
            if turn % 2:
                new = np.array([name not in self.lasting for name in readings.inputs])
                faults = np.where((faults == STUCK) & new, SOUND, faults)
            found = self._advance(readings.inputs, int(readings.seq[0]) + start, faults)
            changes += [(start + row, name, fault) for row, name, fault in found]
        return changes

    def _advance(
        self, inputs: Sequence[str], first: int, faults: NDArray[np.uint8]
    ) -> Iterator[tuple[int, str, str | None]]:
        counts = np.count_nonzero(faults, axis=0)
        for name, column in sorted((name, i) for i, name in enumerate(inputs) if len(faults)):
            if not counts[column] and name not in self.lasting:
                continue
            codes = faults[:, column]
            sensor = self._sensors.setdefault(name, _Sensor())
            for seq, on in sensor.advance(first + np.flatnonzero(codes), first + len(codes) - 1):
                row = max(seq - first, 0)  # a fault that ended while the asset was muted
                fault = FAULTS[codes[row]] if on else None
                sensor.kind = fault or sensor.kind
                yield row, name, fault
        self._list()

    def _list(self) -> None:
        self.lasting = {name: s.kind for name, s in sorted(self._sensors.items()) if s.on}
