"""A daemon at one moment, as `status` and the dashboard show it.

Times are seconds since the epoch. Nothing here is changed once it has been handed out.
"""

from dataclasses import dataclass, field

from streamsfa.monitor.readings import Contributor
from streamsfa_connectors.records import Health


@dataclass(frozen=True, slots=True)
class AssetState:
    """An asset's last reading, and what the daemon knows beside it."""

    name: str
    status: str = "learning"
    score: float | None = None
    wear: float | None = None
    wear_limit: float | None = None
    progress: float = 0.0  # of learning, from 0 to 1
    seq: int = 0
    time: float | None = None  # of the last reading, by the asset's own clock
    last_seen: float | None = None  # when its last input came, by the daemon's clock
    silent: bool = False
    acknowledged: bool = False  # someone has seen the present alarm, drift, fault or silence
    episode: int | None = None  # the alarm episode that is open
    contributors: list[Contributor] = field(default_factory=list)
    sensor_faults: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)  # channel -> why it is left out


@dataclass(frozen=True, slots=True)
class SourceState:
    name: str
    health: Health
    ignored: dict[str, str] = field(default_factory=dict)  # field -> why it is left out


@dataclass(frozen=True, slots=True)
class SinkState:
    name: str
    ok: bool = True
    detail: str = ""  # what is wrong
    waiting: int = 0  # messages in its outbox


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """Input that could not be used, or a message that a sink will never take."""

    time: float
    origin: str
    reason: str
    content: str  # its beginning


@dataclass(frozen=True, slots=True)
class Counters:
    """Counts since the daemon started, and two gauges."""

    rows: int = 0
    drops: dict[str, int] = field(default_factory=dict)  # by cause
    reconnects: int = 0
    lag: float = 0.0  # seconds from taking in the last scored input to writing its readings
    outbox: int = 0  # messages that wait for a sink


@dataclass(frozen=True, slots=True)
class Overview:
    assets: list[AssetState]
    sources: list[SourceState] = field(default_factory=list)
    sinks: list[SinkState] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)  # the last few, newest first
    dead_letter_count: int = 0  # in the life of the state folder
    counters: Counters = field(default_factory=Counters)
    since_turn: float = 0.0  # seconds since the loop last turned; under 2 unless it is compiling
    paused: bool = False  # input is held back, because a sink's outbox is full
