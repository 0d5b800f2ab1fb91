"""One log file that is being followed, under whatever name it now has."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from streamsfa_connectors.records import Delivery
from streamsfa_connectors.tables.layout import Layout
from streamsfa_connectors.tables.names import legible, natural
from streamsfa_connectors.tables.options import TableOptions
from streamsfa_connectors.tables.reader import Cursor
from streamsfa_connectors.tables.text import Content
from streamsfa_connectors.tail.feed import Feed
from streamsfa_connectors.tail.listing import Listed, Stamp
from streamsfa_connectors.tail.marks import HEAD_BYTES, Mark, marks_at, marks_found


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

    # Unlike pydantic, json can write a path whose bytes are not UTF-8.
    def dump(self) -> str:
        return json.dumps(self.model_dump())

    @classmethod
    def load(cls, text: str) -> Self:
        return cls.model_validate(json.loads(text))


class LogFile:
    def __init__(self, path: str, listed: Listed, options: TableOptions) -> None:
        self.path, self.listed = path, listed
        self.feed = Feed(legible(path), listed.asset, options)
        self.serial = 0  # counts the files in the order that they were begun; 0 until then
        self.marks: list[Mark] = []
        self.stamp: Stamp | None = None  # when it was last looked at
        self.pending = False  # it may hold lines that have not been read
        self.lost = False  # no path leads to it any more
        self.retry_at = 0.0
        self._first_row_end = 0
        self._stored_place = self._stored_layout = ""
        self._content: Content | None = None

    def restore(self, serial: int, place: Place, layout: str) -> None:
        self.serial, self.marks, self._first_row_end = serial, place.marks, place.first_row_end
        self.feed.cursor, self.feed.layout = place.cursor, Layout.model_validate_json(layout)
        self._stored_place, self._stored_layout = place.dump(), layout

    def positions(self) -> dict[str, str | None]:
        """Return what must be stored now."""
        assert self.feed.layout is not None
        place = Place(
            path=self.path,
            origin=self.listed.origin,
            asset=self.listed.asset,
            first_row_end=self._first_row_end,
            marks=self.marks,
            cursor=self.feed.cursor,
        )
        self._stored_place = place.dump()
        positions: dict[str, str | None] = {f"place/{self.serial}": self._stored_place}
        if (layout := self.feed.layout.model_dump_json()) != self._stored_layout:
            positions[f"layout/{self.serial}"] = self._stored_layout = layout
        return positions

    def order(self) -> tuple[object, ...]:
        """Sort an asset's files by name, and the copies of one from oldest to newest."""
        return natural(self.listed.origin), self.listed.rotation

    def move(self, path: str, rotation: tuple[int, ...]) -> None:
        self.close()
        self.path, self.feed.name = path, legible(path)
        self.listed = self.listed._replace(rotation=rotation)
        self.stamp, self.pending, self.lost = None, True, False

    def shorten(self) -> None:
        """Take all of a shorter copy as read."""
        self.feed.cursor.offset = self.content.size()
        self.marks = marks_at(self.content, self._first_row_end, self.feed.cursor.offset)

    @property
    def content(self) -> Content:
        """The file, which stays open so that it can be finished if it is moved away or deleted."""
        if self._content is None:
            if self.lost:
                raise Replaced
            self._content = Content.open(Path(self.path))
        return self._content

    @property
    def is_open(self) -> bool:
        return self._content is not None

    def close(self) -> None:
        if self._content is not None:
            self._content.close()
            self._content = None

    def read(self, final: bool = False) -> Delivery | None:
        """Read the next block. Raise `Replaced`, with nothing read, if the file has changed."""
        content, feed = self.content, self.feed
        assert feed.layout is not None
        if marks_found(content, self.marks) < len(self.marks):
            raise Replaced
        if (
            not self.serial
            and self.stamp
            and self.stamp.inode != os.fstat(content.file.fileno()).st_ino
        ):
            raise Replaced  # rotated since the scan, so an older file is still to be found
        head = content.at(0, HEAD_BYTES)
        delivery = feed.read(content, final or content.compressed)
        if delivery is None:
            return None
        first_row_end = self._first_row_end or feed.first_row_end(content)
        marks = marks_at(content, first_row_end, feed.cursor.offset)
        # Truncation may have come in the middle of reading.
        intact = marks_found(content, self.marks) == len(self.marks)
        if not (
            intact and content.at(0, len(head)) == head and content.at(feed.cursor.offset - 1, 1)
        ):
            self._go_back()
            raise Replaced
        # Or else a power cut could take from the file what the stored position says was read.
        with suppress(OSError):
            os.fsync(content.file.fileno())
        self.marks, self._first_row_end = marks, first_row_end
        return delivery

    def _go_back(self) -> None:
        """Undo a read, to the position that was last handed over."""
        self.feed.cursor = Cursor()
        if self.serial:
            self.restore(self.serial, Place.load(self._stored_place), self._stored_layout)

    def unfinished(self) -> bytes:
        """Return a last line that has no line end, if the file is still the same."""
        rest = self.feed.unfinished(self.content)
        return rest if rest and marks_found(self.content, self.marks) == len(self.marks) else b""
