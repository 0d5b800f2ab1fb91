"""Turning what goes on at an asset into events, with their messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamsfa.fleet import phrases
from streamsfa.fleet.events import episodes as e
from streamsfa.fleet.events import pace as p
from streamsfa.fleet.events.faults import SensorFaults
from streamsfa.fleet.events.limits import Limit, broken_at, count_broken
from streamsfa.fleet.output import Event, EventKind, Forecast, Moment, moment
from streamsfa.monitor.readings import (
    ALARM,
    DRIFTING,
    IDLE,
    OK,
    Contributor,
    Readings,
)

_OPENINGS: dict[int, tuple[EventKind, str]] = {
    e.ALARMS: ("alarm_start", "alarm"),
    e.DRIFTS: ("drift_start", "drifting"),
    e.WORSENS: ("escalation", "worse"),
    e.GROWS: ("escalation", "growing"),
    e.SPREADS: ("escalation", "spreading"),
}
LINGERING_ROWS = 40  # for which an alarm that a frozen logger caused may outlast it, as it fades
_USUAL_CAUSE = "the logger or its link was down, or its clock was put forward"


class Announcer:
    """The asset keeps `limits`, `forecasts`, `labels` and `conditions` up to date."""

    def __init__(self, asset: str) -> None:
        self.asset = asset
        self.limits: list[Limit] = []
        self.forecasts: list[Forecast] = []
        self.labels: dict[str, phrases.Label] = {}
        self.conditions: list[str] = []
        self.learned = False
        self.episodes = e.Episodes()
        self.faults = SensorFaults()
        self.pace = p.Pace()
        self.broken: list[str] = []  # the limits that the open episode has broken
        self.thawed = -LINGERING_ROWS  # the `seq` at which a frozen logger last came back
        self.frozen_score = 0.0  # of its last row before that
        self.holes = self.missed_rows = 0
        self.interruption: tuple[float, str] | None = None  # the source's latest: when, and why

    def follow(self, readings: Readings, first: int, clock: int, defect: str | None) -> list[Event]:
        """Return the events of the next readings, in order. `first` is the first one's `seq`."""
        # Searching bytes costs far less than a NumPy call, and most batches hold nothing.
        statuses = readings.status_code.tobytes()
        flagged = ALARM in statuses or DRIFTING in statuses
        events = []

        def at(row: int) -> Moment:
            return moment(first + row, readings.time[row].item())

        if not self.learned and (flagged or OK in statuses):
            for row in np.flatnonzero(np.isfinite(readings.score))[:1].tolist():
                self.learned = True
                events.append(self.event("baseline_learned", at(row), "the baseline is learned"))
        turns = [0] if self.pace.frozen else []  # the rows at which the logger freezes and thaws
        for row, change in self.pace.follow(readings, statuses, first, clock):
            events += self._pace_events(change, at(row))
            turns += [] if change == p.HOLE else [row]
        if turns or first < self.thawed + LINGERING_ROWS:
            statuses = self._without_freezes(readings, first, turns)
        if flagged or self.episodes.kinds:
            broken = count_broken(self.limits, readings)
            for row, change in self.episodes.follow(readings, statuses, broken, defect):
                if change == e.ENDS:
                    events += self.end_episode(at(row), "ended")
                else:
                    events.append(self._episode_event(change, readings, row))
        else:
            self.episodes.pass_over(statuses)
        for row, sensor, fault in self.faults.follow(readings, turns):
            events.append(self._sensor_event(at(row), sensor, fault, "is sound again"))
        return sorted(events, key=lambda event: event.seq)

    def event(self, kind: EventKind, at: Moment, message: str, **details: Any) -> Event:
        return Event(self.asset, kind, at["seq"], at["time"], message=message, **details)

    def end_episode(self, at: Moment, how: str) -> list[Event]:
        """Close the open episode, if there is one."""
        episodes, events = self.episodes, []
        for kind in episodes.kinds:
            end = episodes.end or at
            rows = end["seq"] - episodes.start["seq"] + (episodes.end is None)
            heading = f"{kind} {how} after {phrases.counted(rows, 'row')}"
            if (score := episodes.peak["score"]) is not None:
                heading += f", with a top score of {score:,.1f}; at its worst"
            ending: EventKind = "alarm_end" if kind == "alarm" else "drift_end"
            events.append(self._about_episode(ending, at, heading, episodes.blame, end=end))
        episodes.close()
        self.broken = []
        return events

    def start_again(self, at: Moment, how: str, learned: bool) -> list[Event]:
        """End all that is open, as the asset takes another model."""
        events = [self._sensor_event(at, name, None, how) for name in self.faults.lasting]
        events += self.end_episode(at, how)
        self.episodes, self.faults = e.Episodes(self.episodes.count), SensorFaults()
        self.learned, self.forecasts = learned, []
        return events

    def hole(self, at: Moment, rows: int | None, what: str, **sides: Moment) -> Event:
        self.holes, self.missed_rows = self.holes + 1, self.missed_rows + (rows or 0)
        return self.event("hole", at, what, rows=rows, **sides)

    def confirm_hole(self, at: Moment) -> list[Event]:
        """Announce the hole that is in doubt, if there is one."""
        hole = self.pace.take_hole() if self.pace.doubt else None
        if hole is None:
            return []
        when, cause = self.interruption or (0.0, _USUAL_CAUSE)
        if when < (hole.start["time"] or 0.0):  # the source was back before the hole began
            cause = _USUAL_CAUSE
        what = f"about {phrases.counted(hole.rows, 'row')} missing over "
        what += f"{phrases.spoken(hole.seconds)}; most likely {cause}"
        return [self.hole(at, hole.rows, what, start=hole.start, end=hole.end)]

    def standing(self) -> dict[str, Any]:
        """Return the fields of an `AssetState` that come from events."""
        episodes, is_open = self.episodes, bool(self.episodes.kinds)
        return {
            "episode": episodes.count if is_open else None,
            "episode_kind": episodes.kinds[-1] if is_open else None,
            "severity": episodes.severity if is_open else None,
            "start": episodes.start if is_open else None,
            "peak": episodes.peak if is_open else None,
            "blame": episodes.blame if is_open else [],
            "limits": self.broken,
            "rules": self.limits,
            "defect": episodes.defect,
            "sensor_faults": self.faults.lasting,
            "frozen": self.pace.frozen,
            "silent": self.pace.frozen,
            "holes": self.holes,
            "missed_rows": self.missed_rows,
            "forecasts": self._ahead(),
            "conditions": self.conditions,
            "labels": self.labels,
        }

    def fields(self) -> dict[str, Any]:
        """Return the state, for `load`."""
        parts = {name: getattr(self, name).fields() for name in ("episodes", "faults", "pace")}
        return parts | {name: getattr(self, name) for name in _PLAIN}

    def load(self, fields: Mapping[str, Any]) -> None:
        self.episodes = e.Episodes.from_fields(fields["episodes"])
        self.faults, self.pace = SensorFaults(fields["faults"]), p.Pace.from_fields(fields["pace"])
        vars(self).update({name: fields[name] for name in _PLAIN})

    def _ahead(self) -> list[Forecast]:
        """Return the forecasts, less those of limits that the open episode has reached already."""
        return [each for each in self.forecasts if each["what"] not in self.broken]

    def _without_freezes(self, readings: Readings, first: int, turns: list[int]) -> bytes:
        """Return the statuses, as idle where a frozen logger explains them."""
        rows = np.arange(readings.rows)
        passed = np.searchsorted(turns, rows, side="right")
        frozen = passed % 2 == 1
        thaws = np.array([self.thawed - first, *turns[1::2]])
        self.thawed, since = first + int(thaws[-1]), rows - thaws[passed // 2]
        latest_frozen = np.maximum.accumulate(frozen * (rows + 1))
        ceiling = np.r_[self.frozen_score, readings.score][latest_frozen]
        self.frozen_score = ceiling[-1].item()
        fading = (since < LINGERING_ROWS) & (readings.score < np.fmax(ceiling, 1))
        excused = frozen | (fading & (readings.status_code == ALARM))
        if (broken := count_broken(self.limits, readings)) is not None:
            excused &= broken == 0
        statuses = readings.status_code.copy()
        statuses[excused] = IDLE
        return statuses.tobytes()

    def _pace_events(self, change: int, at: Moment) -> list[Event]:
        if change == p.HOLE:
            return self.confirm_hole(at)
        if change == p.THAWS:
            return [self.event("resumed", at, "its values change again")]
        message = f"no fresh data: the last {self.pace.run:,} rows repeat one in every channel"
        return [self.event("silent", at, message, severity="warning")]

    def _sensor_event(self, at: Moment, sensor: str, fault: str | None, ending: str) -> Event:
        details = {"sensor": sensor, "labels": self._labels_of([sensor])}
        if fault is None:
            name = phrases.name(sensor, self.labels)
            return self.event("sensor_ok", at, f"sensor {name} {ending}", **details)
        message = f"sensor {phrases.fault(sensor, fault, self.labels)}"
        return self.event("sensor_fault", at, message, severity="warning", **details)

    def _episode_event(self, change: int, readings: Readings, row: int) -> Event:
        reading, (kind, heading) = readings.reading(row), _OPENINGS[change]
        causes, trend = reading.contributors, None
        self.broken = broken_at(self.limits, readings, row) or self.broken
        if change == e.GROWS and None not in (causes[0]["observed"], causes[0]["expected"]):
            trend = "rising" if causes[0]["observed"] > causes[0]["expected"] else "falling"
        if self.episodes.severity == "critical":
            heading = "critical" if change == e.WORSENS else f"{heading}, critical"
        at: Moment = {"seq": reading.seq, "time": reading.time}
        return self._about_episode(kind, at, heading, causes, trend=trend)

    def _about_episode(
        self, kind: EventKind, at: Moment, heading: str, causes: list[Contributor], **details: Any
    ) -> Event:
        episodes = self.episodes
        forecasts = [] if "end" in details else self._ahead()
        parts = [
            *self.broken,
            episodes.defect,
            phrases.causes(causes, self.labels, self.conditions),
            *map(phrases.forecast, forecasts[:1]),
        ]
        return self.event(
            kind,
            at,
            ": ".join(filter(None, [heading, "; ".join(filter(None, parts))])),
            episode=episodes.count,
            contributors=causes,
            severity=episodes.severity,
            start=episodes.start,
            peak=episodes.peak,
            limits=self.broken,
            defect=episodes.defect,
            forecasts=forecasts,
            labels=self._labels_of([cause["sensor"] for cause in causes]),
            **details,
        )

    def _labels_of(self, sensors: list[str]) -> dict[str, phrases.Label]:
        return {name: self.labels[name] for name in sensors if name in self.labels}


_PLAIN = (
    "learned",
    "forecasts",
    "broken",
    "holes",
    "missed_rows",
    "interruption",
    "thawed",
    "frozen_score",
)
