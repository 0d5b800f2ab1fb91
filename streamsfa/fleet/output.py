"""What the fleet says of an asset after each input."""

from dataclasses import dataclass, field
from typing import Literal

from streamsfa.monitor.readings import Contributor, Readings
from streamsfa_connectors.records import Reject

EventKind = Literal[
    "baseline_learned",
    "alarm_start",
    "alarm_end",
    "new_normal",
    "drift_start",
    "drift_end",
    "sensor_fault",
    "sensor_ok",
    "rebaselined",
    "silent",
    "resumed",
    "acknowledged",
]


@dataclass(frozen=True, slots=True)
class Event:
    """A change that a person may want to hear of."""

    asset: str
    kind: EventKind
    seq: int  # of the reading at which it happened, or else of the latest one
    time: float | None = None
    episode: int | None = None  # 1, 2, 3… for each asset; on the events of an alarm
    contributors: list[Contributor] = field(default_factory=list)
    message: str = ""
    sensor: str | None = None  # on `sensor_fault` and `sensor_ok`


@dataclass(slots=True)
class Output:
    """All that one input led to."""

    asset: str
    readings: Readings | None = None  # None, not empty, when no row was scored
    backlog: bool = False  # the rows waited at a broker, so their arrival times are too late
    events: list[Event] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the log; each is said once
    dropped: dict[str, int] = field(default_factory=dict)  # rows: "late", "repeated", "refused"

    def drop(self, cause: str, rows: int) -> None:
        """Count rows that gave no reading."""
        self.dropped[cause] = self.dropped.get(cause, 0) + rows
