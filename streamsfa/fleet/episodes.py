"""The events in an asset's readings: alarm episodes, drift and sensor faults."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.fleet.output import Event, EventKind
from streamsfa.monitor.readings import ALARM, DRIFTING, FAULTS, IDLE, LEARNING, OK, Readings
from streamsfa.monitor.readings import Contributor as Cause

QUIET_ROWS = 20  # clear rows that end a drift or a sensor fault
MAX_QUIET_ROWS = QUIET_ROWS * 2**9  # the wait doubles up to this while the trouble comes back
RELAPSE = 10  # trouble that returns within this many waits is the same trouble
FAULTY_ROWS, FAULT_SPAN = 3, 10  # so many of so many rows make an event; a lone blank does not


@dataclass
class Latch:
    """A condition that starts at once and ends after a quiet spell, so that it cannot flap."""

    on: bool = False
    last: int = -RELAPSE * MAX_QUIET_ROWS  # the latest row at which the condition held
    quiet: int = QUIET_ROWS

    def advance(self, marks: NDArray[np.int64], now: int) -> Iterator[tuple[int, bool]]:
        """Yield each (row, on) change up to row `now`, given the rows that hold the condition."""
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


def in_words(causes: list[Cause]) -> str:
    """Name the sensors behind an event, with their observed and expected values."""

    def one(cause: Cause) -> str:
        if cause["observed"] is None or cause["expected"] is None:
            return cause["sensor"]
        digits = 4
        while (
            digits < 12 and f"{cause['observed']:.{digits}g}" == f"{cause['expected']:.{digits}g}"
        ):
            digits += 2
        observed, expected = (f"{cause[key]:.{digits}g}" for key in ("observed", "expected"))
        return f"{cause['sensor']} {observed} (expected {expected})"

    return ", ".join(map(one, causes))


@dataclass
class Episodes:
    """What is going on at an asset, and the events at which that changes."""

    count: int = 0  # of alarm episodes so far
    learned: bool = False
    alarm_since: int | None = None  # the seq at which the open episode began
    peak: float = 0.0  # its highest score
    causes: list[Cause] = field(default_factory=list)  # at that score
    judged: int = 0  # rows that were ok or drifting: an alarm or a stop does not end a drift
    drift: Latch = field(default_factory=Latch)
    faults: dict[str, Latch] = field(default_factory=dict)
    latest_faults: dict[str, list[int]] = field(default_factory=dict)  # seqs, for each sensor

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Episodes":
        """Undo `dataclasses.asdict`."""
        faults = {name: Latch(**latch) for name, latch in fields["faults"].items()}
        return replace(cls(**fields), drift=Latch(**fields["drift"]), faults=faults)

    def find(self, asset: str, readings: Readings) -> list[Event]:
        """Return the events of the next readings, in order."""
        # Searching bytes costs far less than a NumPy call, and most batches hold nothing.
        statuses = readings.status_code.tobytes()
        events: list[Event] = []

        def add(kind: EventKind, row: int, message: str, **details: Any) -> None:
            reading = readings.reading(row)
            events.append(Event(asset, kind, reading.seq, reading.time, message=message, **details))

        if not self.learned and (rest := statuses.lstrip(bytes([LEARNING, IDLE]))):
            self.learned = True
            add("baseline_learned", len(statuses) - len(rest), "the baseline is learned")
        if self.alarm_since is not None or ALARM in statuses:
            self._alarms(readings, add)
        if self.drift.on or DRIFTING in statuses:
            self._drift(readings, add)
        else:
            self.judged += statuses.count(OK)
        if np.count_nonzero(readings.fault_code) or any(f.on for f in self.faults.values()):
            self._sensors(readings, add)
        events.sort(key=lambda event: event.seq)
        return events

    def close(self, asset: str, seq: int, time: float | None) -> list[Event]:
        """End all that is open, as the baseline is about to be learned again."""
        why = "ended by a new baseline"
        events = [
            Event(asset, "sensor_ok", seq, time, message=f"{name}: {why}", sensor=name)
            for name, latch in sorted(self.faults.items())
            if latch.on
        ]
        if self.drift.on:
            events.append(Event(asset, "drift_end", seq, time, message=f"drift {why}"))
        if self.alarm_since is not None:
            message = f"alarm {why}"
            events.append(Event(asset, "alarm_end", seq, time, self.count, self.causes, message))
        return events

    def _alarms(self, readings: Readings, add: Any) -> None:
        alarm = (readings.status_code == ALARM).tobytes()
        adopted = readings.adopted
        row = 0
        while True:
            if self.alarm_since is None:
                if (row := alarm.find(True, row)) < 0:
                    return
                first = readings.reading(row)
                self.count, self.alarm_since, self.peak = self.count + 1, first.seq, -math.inf
                message = _with_causes("alarm", first.contributors)
                add(
                    "alarm_start", row, message, episode=self.count, contributors=first.contributors
                )
            end = alarm.find(False, row)
            scores = readings.score[row : None if end < 0 else end]
            if len(scores) and scores.max() > self.peak:
                highest = readings.reading(row + int(scores.argmax()))
                self.peak, self.causes = float(scores.max()), highest.contributors
            details = {"episode": self.count, "contributors": self.causes}
            for index in np.flatnonzero(adopted[row : None if end < 0 else end + 1]).tolist():
                message = _with_causes("a lasting change is now taken as normal", self.causes)
                add("new_normal", row + index, message, **details)
            if end < 0:
                return
            rows = readings.reading(end).seq - self.alarm_since
            message = f"alarm ended after {rows:,} rows, with a top score of {self.peak:,.1f}"
            add("alarm_end", end, _with_causes(message, self.causes), **details)
            self.alarm_since, row = None, end

    def _drift(self, readings: Readings, add: Any) -> None:
        status = readings.status_code
        judged = np.flatnonzero((status == OK) | (status == DRIFTING))
        first, self.judged = self.judged, self.judged + len(judged)
        marks = first + np.flatnonzero(status[judged] == DRIFTING)
        for number, on in self.drift.advance(marks, self.judged - 1):
            row = int(judged[number - first])
            if on:
                causes = readings.reading(row).contributors
                add("drift_start", row, _with_causes("drifting", causes), contributors=causes)
            else:
                add("drift_end", row, "no longer drifting")

    def _sensors(self, readings: Readings, add: Any) -> None:
        first = int(readings.seq[0])
        faulty = np.count_nonzero(readings.fault_code, axis=0)
        for name, column in sorted((name, i) for i, name in enumerate(readings.inputs)):
            if not faulty[column] and not (name in self.faults and self.faults[name].on):
                continue
            codes = readings.fault_code[:, column]
            earlier = np.array(self.latest_faults.get(name, []), np.int64)
            seqs = np.concatenate([earlier, first + np.flatnonzero(codes)])
            self.latest_faults[name] = seqs[1 - FAULTY_ROWS :].tolist()
            later = seqs[FAULTY_ROWS - 1 :]
            marks = later[later - seqs[: len(later)] < FAULT_SPAN]
            latch = self.faults.setdefault(name, Latch())
            for seq, on in latch.advance(marks, first + readings.rows - 1):
                state = FAULTS[codes[seq - first]] if on else "sound again"
                kind = "sensor_fault" if on else "sensor_ok"
                add(kind, seq - first, f"sensor {name} is {state}", sensor=name)


def _with_causes(message: str, causes: list[Cause]) -> str:
    return f"{message}: {in_words(causes)}" if causes else message
