"""What every source delivers, and how the daemon drives one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

MAX_CHANNELS = 2_000  # of one asset; a model's memory grows with the square of its channels
REJECT_BYTES = 2_048  # kept of unusable input: enough to see what is wrong with it


@dataclass(slots=True)
class Records:
    """Rows of one asset, in the order that they came."""

    asset: str
    channels: tuple[str, ...]
    values: NDArray[np.float64]  # (rows, channels); NaN where there is no value
    times: NDArray[np.float64] | None = None  # (rows,) seconds since the epoch, all finite
    partial: bool = False  # NaN means "not reported in this row", not "the sensor gave nothing"
    arrival: bool = False  # the times are the receiver's, so equal times are not repeats
    backlog: bool = False  # the rows waited at a broker, so their arrival times are too late
    from_file: bool = False  # each row is read once and in order, so none is a redelivery
    units: Mapping[str, str] | None = None  # by channel, as far as the input states them


@dataclass(slots=True)
class Interleaved:
    """Rows of many assets that send alike, which would cost far more as a `Records` each."""

    assets: list[str]  # one for each row
    rows: Records  # whose own `asset` is empty


@dataclass(slots=True)
class Waveform:
    """Fast samples of one asset: a snapshot, or the next piece of a continuous stream."""

    asset: str
    channels: tuple[str, ...]
    samples: NDArray[np.float64]  # (samples, channels)
    sample_rate: float | None = None  # in Hz, where the input states it
    time: float | None = None  # of the first sample, in seconds since the epoch
    continuous: bool = False
    arrival: bool = False
    backlog: bool = False
    from_file: bool = False
    units: Mapping[str, str] | None = None


@dataclass(frozen=True, slots=True)
class Reject:
    """Input that could not be used."""

    origin: str  # a topic, an asset, or a file and line
    reason: str
    content: bytes = b""


@dataclass(frozen=True, slots=True)
class Notice:
    """What a source knows besides the rows themselves."""

    # offline: the asset has said that it is gone, and is silent from now until its next row.
    # hole: some of the asset's rows will never come.
    # interrupted: the source was not listening for a while. This explains a gap in any of its
    # assets' times, and the rows that waited may come mixed in with newer ones.
    kind: Literal["offline", "hole", "interrupted"]
    asset: str  # empty if it concerns the whole source
    cause: str  # in words, for a person
    rows: int | None = None  # how many are missing, as far as the source can tell


@dataclass(slots=True)
class Delivery:
    """All that one look at a source found."""

    records: list[Records | Waveform] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)  # newly seen field -> why it is left out
    positions: dict[str, str | None] = field(default_factory=dict)  # changed ones; None deletes
    # "offline" applies after the records, and the other kinds before them.
    notices: list[Notice] = field(default_factory=list)
    # Only from a broker. An asset that is in one of these is in no other, nor in `records`.
    interleaved: list[Interleaved] = field(default_factory=list)

    def extend(self, other: "Delivery") -> None:
        self.records += other.records
        self.rejects += other.rejects
        self.ignored |= other.ignored
        self.positions |= other.positions
        self.notices += other.notices
        self.interleaved += other.interleaved

    def timed(self) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
        """Return the times and values of each batch of rows that has times."""
        batches = (batch for batch in self.records if isinstance(batch, Records))
        return [(batch.times, batch.values) for batch in batches if batch.times is not None]

    def __bool__(self) -> bool:
        rows = self.records or self.interleaved
        return bool(rows or self.rejects or self.ignored or self.positions or self.notices)


@dataclass(slots=True)
class Health:
    """How a source is doing."""

    ok: bool = True
    detail: str = ""  # what it is reading or waiting for, or what is wrong
    reconnects: int = 0
    finished: bool = False  # nothing more can come, as at the end of standard input
    waiting: bool = False  # nothing is wrong yet, but nothing has come either


class Source(Protocol):
    """A supply of records that can resume. The daemon calls it from one thread."""

    health: Health

    def start(self, positions: Mapping[str, str]) -> None:
        """Begin, from the positions that were stored with earlier deliveries."""

    def poll(self) -> Delivery:
        """Return a bounded amount of what is ready, without waiting."""

    def confirm(self) -> None:
        """Take note that every delivery so far is durable."""

    def fileno(self) -> int | None:
        """Return a descriptor that turns readable when `poll` has work, if there is one."""

    def close(self) -> None:
        """Let go of files and connections."""
