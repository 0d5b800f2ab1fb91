"""A daemon at one moment, as `status` and the dashboard show it.

Times are seconds since the epoch. Nothing here is changed once it has been handed out.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from streamsfa.fleet.output import Forecast, Moment
from streamsfa.fleet.phrases import Label
from streamsfa.monitor.readings import Contributor
from streamsfa_connectors.records import Health

DEAD_LETTERS_SHOWN = 20


@dataclass(frozen=True, slots=True)
class AssetState:
    """Where an asset stands. `Fleet.standing` gives the fields down to `undoable`."""

    name: str
    # Its last reading.
    status: str = "learning"
    score: float | None = None
    wear: float | None = None
    wear_limit: float | None = None
    seq: int = 0
    time: float | None = None  # by the asset's own clock
    contributors: list[Contributor] = field(default_factory=list)
    # Its open episode, which outlasts a stop and a few good rows.
    episode: int | None = None
    episode_kind: str | None = None  # "alarm" once any row of it was one, and "drift" until then
    severity: str | None = None  # the highest so far
    start: Moment | None = None
    peak: Moment | None = None
    blame: list[Contributor] = field(default_factory=list)  # over all of it; values at the peak
    limits: list[str] = field(default_factory=list)  # the hard limits and zones that are broken
    defect: str | None = None
    # Its sensors and its input.
    sensor_faults: dict[str, str] = field(default_factory=dict)  # lasting ones, not a lone blank
    frozen: bool = False  # rows come, but each repeats the last
    silent: bool = False  # there is no fresh data: nothing comes, or it is frozen
    holes: int = 0
    missed_rows: int = 0  # in those holes
    # Its model.
    progress: float = 0.0  # of learning, from 0 to 1
    forecasts: list[Forecast] = field(default_factory=list)  # the soonest first
    # All its hard limits and zones: each one's rule, its name, and whether it is critical.
    rules: list[tuple[str, str, bool]] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    labels: dict[str, Label] = field(default_factory=dict)  # units and display names
    notes: list[str] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)  # channel -> why it is left out
    misfit: str | None = None  # why the config does not fit it, and what to do
    undoable: str | None = None  # "accept" or "rebaseline": what `undo` would take back
    # What only a daemon knows.
    source: str | None = None  # the `key` of the source of its last input
    zone: str | None = None  # that source's `timezone` setting
    last_seen: float | None = None  # when its last fresh input came, by the daemon's clock
    pause: float = 0.0  # the longest usual wait for its input, in seconds
    longest_wait: float = 0.0  # of late, which may have been an outage
    # What nobody has acknowledged, worst first: "alarm", "drift", "sensor_fault" or "silent".
    # The first two stay after their episode has ended.
    unseen: list[str] = field(default_factory=list)
    acknowledged: bool = False  # it is in trouble, and someone has seen all of it
    note: str | None = None  # written with the acknowledgement or the mute
    muted_until: float | None = None

    @property
    def flagged(self) -> bool:
        """Whether its last reading is in alarm or drifting, for more than a frozen logger."""
        return self.status in ("alarm", "drifting") and bool(self.episode_kind or not self.frozen)

    @property
    def needs_attention(self) -> bool:
        return bool(self.unseen) and self.muted_until is None


@dataclass(frozen=True, slots=True)
class SourceState:
    name: str
    health: Health
    ignored: dict[str, str] = field(default_factory=dict)  # field -> why it is left out
    key: str = ""  # which lasts when its address is edited


@dataclass(frozen=True, slots=True)
class SinkState:
    name: str
    ok: bool = True
    detail: str = ""  # what is wrong
    waiting: int = 0  # messages in its outbox
    dropped: int = 0  # readings that it gave up since the daemon started


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """Input that could not be used, or a message that a sink will never take."""

    time: float
    origin: str
    reason: str
    content: str  # the names of its fields only, since a value may be a secret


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
    warnings: list[str] = field(default_factory=list)  # about the config

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """Undo `dataclasses.asdict`."""
        return replace(
            cls(**fields),
            assets=[AssetState(**asset) for asset in fields["assets"]],
            sources=[
                SourceState(**source | {"health": Health(**source["health"])})
                for source in fields["sources"]
            ],
            sinks=[SinkState(**sink) for sink in fields["sinks"]],
            dead_letters=[DeadLetter(**letter) for letter in fields["dead_letters"]],
            counters=Counters(**fields["counters"]),
        )
