"""One log file that is being followed, under whatever name it now has."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from streamsfa_connectors.names import legible, natural
from streamsfa_connectors.options import TableOptions
from streamsfa_connectors.records import Delivery
from streamsfa_connectors.tables.layout import Layout
from streamsfa_connectors.tables.reader import Cursor
from streamsfa_connectors.tables.text import PREFIX_BYTES, Content
from streamsfa_connectors.tail.feed import Feed
from streamsfa_connectors.tail.listing import OLDEST, Listed, Stamp, stamp
from streamsfa_connectors.tail.logs.marks import HEAD_BYTES, Mark, has_marks, marks_at
from streamsfa_connectors.tail.logs.overlap import FreshRows, stretches
from streamsfa_connectors.tail.logs.trail import Trail, fingerprints


class Replaced(Exception):
    """The file is not the one that was being read."""


class Place(BaseModel):
    """The stored form of a file's position. Its layout, which seldom changes, is stored apart."""

    path: str
    origin: str
    asset: str
    first_row_end: int
    marks: list[Mark]
    cursor: Cursor
    trail: Trail | None = None  # format 1 has none

    # Unlike pydantic, json can write a path whose bytes are not UTF-8.
    def dump(self) -> str:
        return json.dumps(self.model_dump(exclude_defaults=True), separators=(",", ":"))

    @classmethod
    def load(cls, text: str) -> Self:
        return cls.model_validate(json.loads(text))


class LogFile:
    """A file is fresh until its first row is read, and begun from then on."""

    def __init__(self, path: str, listed: Listed, options: TableOptions) -> None:
        self.path, self.listed = path, listed
        self.feed = Feed(legible(path), listed.asset, options)
        self.serial = 0  # counts the files in the order that they were begun; 0 while fresh
        self.marks: list[Mark] = []  # of what has been read or, while it is fresh, pinned
        self.trail: Trail | None = Trail()
        self.stamp: Stamp | None = None  # when it was last looked at
        self.pending = False  # it may hold lines that have not been read
        self.lost_at: float | None = None  # since when no path leads to it
        self.archive: str | None = None  # where it can still be finished, once it is lost
        self.accounted = False  # it is lost, but was read to its end, or its loss was reported
        self.suspect = False  # it is not what its stamp says, so the next scan must open it
        self.problem = self.waits_for = ""
        self.retry_at = 0.0
        self._first_row_end = 0
        self._stored_place = self._stored_layout = ""
        self._content: Content | None = None

    @property
    def layout(self) -> Layout:
        assert self.feed.layout is not None
        return self.feed.layout

    @property
    def lost(self) -> bool:
        return self.lost_at is not None

    @property
    def unread(self) -> int:
        """How many bytes it had past the position, when it was last looked at."""
        return max(0, self.stamp.size - self.feed.cursor.offset) if self.stamp else 0

    @property
    def unread_rows(self) -> int | None:
        cursor = self.feed.cursor
        return round(self.unread * cursor.line / cursor.offset) or 1 if cursor.offset else None

    def restore(self, serial: int, place: Place, layout: str) -> None:
        self.serial, self.marks, self._first_row_end = serial, place.marks, place.first_row_end
        self.feed.cursor, self.feed.layout = place.cursor, Layout.model_validate_json(layout)
        self.trail = place.trail
        self._stored_place, self._stored_layout = place.dump(), layout

    def positions(self) -> dict[str, str | None]:
        """Return what must be stored now."""
        place = Place(
            path=self.path,
            origin=self.listed.origin,
            asset=self.listed.asset,
            first_row_end=self._first_row_end,
            marks=self.marks,
            cursor=self.feed.cursor,
            trail=self.trail,
        )
        self._stored_place = place.dump()
        positions: dict[str, str | None] = {f"place/{self.serial}": self._stored_place}
        if (layout := self.layout.model_dump_json()) != self._stored_layout:
            positions[f"layout/{self.serial}"] = self._stored_layout = layout
        return positions

    def order(self) -> tuple[object, ...]:
        """Sort an asset's files by name, and the copies of one from oldest to newest."""
        return natural(self.listed.origin), self.listed.rotation

    def move(self, path: str, rotation: tuple[int, ...]) -> None:
        self.close()
        self.path, self.feed.name = path, legible(path)
        self.listed = self.listed._replace(rotation=rotation)
        self.stamp, self.pending, self.lost_at, self.accounted = None, True, None, False

    def lose(self, archive: str | None) -> None:
        self.lost_at, self.archive = time.monotonic(), archive
        self.listed = self.listed._replace(rotation=OLDEST)
        if archive:
            self.close()
        self.pending = self.is_open or bool(archive)

    @property
    def content(self) -> Content:
        """The file, which stays open so that it can be finished if it is moved away or deleted."""
        if self._content is None:
            if not (path := self.archive if self.lost else self.path):
                raise Replaced
            self._content = Content.open(Path(path))
        return self._content

    @property
    def is_open(self) -> bool:
        return self._content is not None

    def close(self) -> None:
        if self._content is not None:
            self._content.close()
            self._content = None

    def skip(self, rows: FreshRows, count: int, before: Trail) -> None:
        """Start after the first `count` rows, which were read from the file that left `before`."""
        offset, line = rows.after(count)
        first_row_end = self.feed.first_row_end(self.content)
        marks = marks_at(self.content, first_row_end, offset)
        if not (rows.is_intact() and has_marks(self.content, self.marks)):
            raise Replaced
        self.feed.cursor.offset, self.feed.cursor.line = offset, line
        self.marks, self._first_row_end = marks, first_row_end
        self.trail = before.model_copy(update={"count": 0, "packed": ""})
        self.trail.extend(count, rows.prints[self.trail.wanted(count)])

    def read(self, final: bool = False) -> Delivery | None:
        """Read the next block. Raise `Replaced`, with nothing read, if the file has changed."""
        content, cursor = self.content, self.feed.cursor
        if not has_marks(content, self.marks):
            raise Replaced
        if self.trail is None:
            self.trail = self._extended(Trail(), 0, 0)
            return Delivery()
        head, start = content.at(0, HEAD_BYTES), (cursor.offset, cursor.line)
        delivery = self.feed.read(content, final or content.compressed)
        if delivery is None:
            return None
        first_row_end = self._first_row_end or self.feed.first_row_end(content)
        marks = marks_at(content, first_row_end, cursor.offset)
        trail = self._extended(self.trail.model_copy(), *start)
        trail.end_with(delivery)
        # The file may have been truncated while it was being read.
        intact = has_marks(content, self.marks) and content.at(0, len(head)) == head
        pinned = self.serial or marks[0].end <= self.marks[-1].end  # a header alone proves nothing
        if not (intact and pinned and content.at(cursor.offset - 1, 1)):
            self.feed.cursor, self.marks = Cursor(), []
            if self.serial:
                self.restore(self.serial, Place.load(self._stored_place), self._stored_layout)
            raise Replaced
        # Flush the writer's data, so that a power cut cannot leave the position past the end.
        with suppress(OSError):
            os.fsync(content.file.fileno())
        self.marks, self._first_row_end, self.trail = marks, first_row_end, trail
        return delivery

    def _extended(self, trail: Trail, offset: int, line: int) -> Trail:
        """Add to a trail the rows from a place up to the position."""
        layout = self.layout
        for stretch in stretches(self.content, layout, offset, line, self.feed.cursor.offset):
            rows = stretch.rows
            kept = [rows[number] for number in trail.wanted(len(rows))]
            trail.extend(len(rows), fingerprints(kept, layout.separator))
        return trail

    def differs(self, found: Stamp) -> bool:
        return self.suspect or found != self.stamp

    def has_changed(self) -> bool:
        """Whether it has, since the last scan."""
        return not self.lost and stamp(self.path) != self.stamp

    def first_mark(self) -> Mark:
        end = self.feed.first_row_end(self.content)
        return marks_at(self.content, end, end)[0]

    def pin(self) -> None:
        """Mark a fresh file's content, and raise `Replaced` unless the last scan saw the same.

        A file that has changed may have been copied and emptied, and the copy must be read first.
        If it has only grown, it will still have these marks after the next scan.
        """
        content = self.content
        if not (self.stamp and self.marks and has_marks(content, self.marks)):
            self.marks = marks_at(content, 0, len(content.at(0, PREFIX_BYTES)))
            if self.stamp != Stamp.of(os.fstat(content.file.fileno())):
                raise Replaced

    def unfinished(self) -> bytes:
        """Return a last line that has no line end, if the file is still the same."""
        rest = self.feed.unfinished(self.content)
        return rest if rest and has_marks(self.content, self.marks) else b""
