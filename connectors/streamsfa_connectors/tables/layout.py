"""How a file is read: inferred once from its first lines, and then stored."""

import zlib
from collections.abc import Iterable

from pydantic import BaseModel, Field

from streamsfa_connectors.numerals import Notation
from streamsfa_connectors.options import TableOptions
from streamsfa_connectors.payloads.habits import Habits
from streamsfa_connectors.times.columns import TimeColumns
from streamsfa_connectors.times.dates import DateOrder
from streamsfa_connectors.times.zones import read_zone

SETTLED_ROWS = 32  # until a growing file has these, its layout is inferred afresh as rows come
MAX_MISSING_WORDS = 4  # that the fast parser is told of; it compares each with every cell


class QualityMark(BaseModel):
    """A column that says whether values are good."""

    about: list[str]  # channels
    good: float | None = None  # its code for good


class Messages(BaseModel):
    """How to read a file with a message on each line, beyond what the options say."""

    asset_field: str | None = None  # found to tell senders apart
    channel_field: str | None = None
    date_order: DateOrder | None = None
    elapsed: bool = False  # the times count from a boot
    ticks: float | None = None  # of such times in a second, if they are not seconds
    habits: Habits = Field(default_factory=lambda: Habits(names_by_id=False))  # as in format 1


class Layout(BaseModel):
    """All that is needed to read any line of a file."""

    encoding: str
    options: TableOptions  # under which it was inferred
    json_lines: bool = False  # or line protocol
    messages: Messages = Field(default_factory=Messages)
    separator: str = ","
    skip: int = 0  # lines above the first row
    header: list[str] | None = None
    known_lines: list[int] = []  # fingerprints of the skipped lines
    names: list[str] = []
    width: int = 0  # the cells in a typical line
    ragged: bool = False  # lines often stop at their last value
    least: int = 0  # a line with fewer cells is torn
    notation: Notation = Notation()
    clock: TimeColumns | None = None
    zone: str | None = None  # the column that gives the zone of each row's time
    asset: str | None = None  # column
    tag: str | None = None  # in long format, the column that names each row's sensor
    attributes: list[str] = []  # in long format, channels that are named after tag and column
    unit_column: str | None = None  # in long format
    # Columns that tell machines apart. Their text is added to the asset's name, or to the tag.
    senders: list[str] = []
    only_sender: str | None = None  # the text in all the first rows, which is not added
    marks: dict[str, QualityMark] = {}
    channels: list[str] = []
    blank: list[str] = []  # channels with no value so far
    units: dict[str, str] = {}  # written after each of a channel's values
    stated: dict[str, str] = {}  # the unit of each channel or tag, wherever it is written
    missing: list[str] = []  # the words that have stood for a missing value
    ignored: dict[str, str] = {}
    foreign: bool = False  # the lines that come next belong to a second table
    # The rest describes the rows that were seen, not how to read them.
    rows: int = 0
    first: float | None = None  # time
    booted: float = 0.0  # when the clock started, if the first rows are dated 1970
    step: float = 0.0  # the typical one, which is negative if the newest row comes first

    @property
    def keys(self) -> set[str]:
        """The columns without which a row means nothing."""
        others = filter(None, (self.zone, self.asset, self.tag))
        return {*(self.clock.inputs if self.clock else ()), *others}

    @property
    def several_machines(self) -> bool:
        return self.asset is not None or (bool(self.senders) and self.only_sender is None)

    def read_zone(self, cell: str) -> float | str | None:
        """Return the offset or the zone in a cell of the zone's column, or None if unclear."""
        return read_zone(self.zone or "", cell, self.options.timezone)

    def note_missing(self, cells: Iterable[str]) -> None:
        """Remember the words that stand for a missing value, so that blocks of them parse fast."""
        for word in cells:
            new = word not in self.missing and not any(map(str.isdigit, word))
            if new and len(self.missing) < MAX_MISSING_WORDS:
                self.missing.append(word)

    def cells_needed(self) -> int:
        needed = self.keys if self.ragged else self.keys | set(self.channels) - set(self.blank)
        last = max((i for i, name in enumerate(self.names, 1) if name in needed), default=0)
        return min(last, self.width)


def fingerprint(cells: list[str]) -> int:
    return zlib.crc32("\n".join(filter(None, cells)).encode())
