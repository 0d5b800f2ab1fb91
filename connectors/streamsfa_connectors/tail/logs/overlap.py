"""Where the new rows begin in a file that holds old ones: an edited log, a copy, an export."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from io import BytesIO
from typing import NamedTuple

import numpy as np

from streamsfa_connectors.records import Delivery
from streamsfa_connectors.tables.layout import Layout
from streamsfa_connectors.tables.reader import Cursor, Reader
from streamsfa_connectors.tables.text import Content, read_block, without_last
from streamsfa_connectors.tail.logs.marks import has_marks, marks_at
from streamsfa_connectors.tail.logs.trail import DENSE, Prints, Trail, fingerprints, kept_lines

STRETCH_BYTES = 1 << 16
SET_CLOCK = 1e9  # 2001; earlier times count from a start, and so come again with other rows
PROBE_LINES = 8  # that are parsed to learn the time at a place, since some may be unreadable
TIED_LINES = 256  # with one time, among which the last row is looked for
ROUNDING = 1e-3  # of a value, as a share, by a program that saves fewer digits
_BLANK = b' \t,;"'


class Stretch(NamedTuple):
    """Some lines of a file that follow each other."""

    offset: int
    size: int
    line: int  # how many lie before it
    lines: list[bytes]  # those of the header, and those with no cell filled, are made empty

    @property
    def rows(self) -> list[bytes]:
        return list(filter(None, self.lines))


def stretches(
    content: Content, layout: Layout, offset: int = 0, line: int = 0, end: float = math.inf
) -> Iterator[Stretch]:
    """Yield a file's whole lines, from the start of one up to the offset `end`."""
    while offset < end:
        size = int(min(STRETCH_BYTES, end - offset))
        block = read_block(content, offset, size, layout.encoding, content.compressed)
        if not block.size:
            return
        lines = [] if block.cut else block.lines.split(b"\n")[:-1]
        header = min(max(0, layout.skip - line), len(lines))
        rows = [text if text.strip(_BLANK) else b"" for text in lines[header:]]
        yield Stretch(offset, block.size, line, [b""] * header + rows)
        offset, line = offset + block.size, line + len(lines)


class Overlap(NamedTuple):
    rows: int  # at the start of the file, which were read before
    settled: bool = True  # or else the rows after those may be old too, and more must come to tell
    inserted: int = 0  # rows among the old ones that were never read
    doubtful: int = 0  # rows after the old ones that may be old too, with no way to tell


class FreshRows:
    """The lines under the header of a file that has not been read, by number."""

    def __init__(self, content: Content, layout: Layout, size: int) -> None:
        self._content, self._layout = content, layout
        self._marks = marks_at(content, 0, size)
        self._starts: list[int] = []  # the number of each stretch's first row
        self._places: list[tuple[int, int]] = []  # and its offset and line

    def is_intact(self) -> bool:
        """Whether the file has at most grown since this was made."""
        return has_marks(self._content, self._marks)

    @cached_property
    def prints(self) -> Prints:
        parts, count = [np.empty(0, np.uint32)], 0
        for stretch in stretches(self._content, self._layout):
            parts.append(fingerprints(stretch.rows, self._layout.separator))
            self._starts.append(count)
            self._places.append((stretch.offset, stretch.line))
            count += len(parts[-1])
        return np.concatenate(parts)

    def overlap(self, trail: Trail, same_name: bool, gone: bool) -> Overlap:
        """Say how many of the rows were read from the file that left `trail`, and may be `gone`."""
        time = trail.time if trail.time and trail.time > SET_CLOCK else None
        is_long = bool(self._content.at(STRETCH_BYTES, 1))
        if time and is_long and not same_name and self._time_at(0) > time:
            return Overlap(0)  # the next file of a series, which needs no search
        prints = self.prints
        if found := trail.last_in(prints):
            return self._past(*found, trail, time, same_name and gone)
        # A clock that counts from a start can give the same lines again.
        scattered = same_name and gone and (time or not (self._layout.clock or trail.time))
        if scattered and (found := trail.last_of_scattered(prints)):
            return self._past(*found, trail, time, replaces=True)
        # Lines differ when columns or spellings do, but the last row still has its values.
        related = same_name or trail.prints[-1] in prints
        if time and related and (old := self._through_row(time, trail.values)):
            return Overlap(old)
        if len(prints) < DENSE and np.array_equal(prints, trail.prints[: len(prints)]):
            return Overlap(len(prints), settled=False)  # it may be being written out again
        return Overlap(0)

    def _past(
        self, number: int, place: int, trail: Trail, time: float | None, replaces: bool
    ) -> Overlap:
        """Find the first new row. The latest known line was row `number`, and is `place`."""
        old, count, inserted = place + 1, len(self.prints), max(0, place - number)
        if not (missing := trail.count - 1 - number):
            return Overlap(old, inserted=inserted)
        # The last rows that were read are gone, or else the file is still being written out.
        unknown = min(kept for kept in kept_lines(trail.count) if kept > number) - number - 1
        if time:
            later = self._first_after(time, old, old + missing)
            if self._time_at(later - 2) < time:
                return Overlap(later, later < count, inserted)
            # The clock is coarse, so a row with the last time may be new, as with no clock.
            tied = self._first_after(math.nextafter(time, 0), old, later)
            old, unknown = tied, max(0, unknown - (tied - old))
        if count - old <= unknown:
            return Overlap(old, settled=False)
        # With no dates, a new log may well start as the last one did, with a machine at rest.
        return Overlap(old, True, inserted, unknown) if time or replaces else Overlap(0)

    def after(self, count: int) -> tuple[int, int]:
        """Return the offset at which the first `count` rows end, and the lines up to there."""
        start, stretch = self._stretch_with(count - 1)
        ends = [index for index, line in enumerate(stretch.lines, 1) if line]
        taken = max(ends[: count - start], default=0)
        raw = self._content.at(stretch.offset, stretch.size)
        size = without_last(raw, len(stretch.lines) - taken, self._layout.encoding).size
        return stretch.offset + size, stretch.line + taken

    def _stretch_with(self, row: int) -> tuple[int, Stretch]:
        index = bisect_right(self._starts, row) - 1
        start, place = (self._starts[index], self._places[index]) if row else (0, (0, 0))
        found = (each for each in stretches(self._content, self._layout, *place) if each.rows)
        return start, next(found, Stretch(0, 0, 0, []))

    def _parsed(self, row: int, count: int) -> Delivery:
        start, stretch = self._stretch_with(row)
        text = b"".join(line + b"\n" for line in stretch.rows[row - start :][:count])
        layout = self._layout.model_copy(update={"skip": 0, "encoding": "utf_8"}, deep=True)
        found = Reader("", "", layout, Cursor()).read(Content(BytesIO(text)), len(text) + 1, True)
        return found or Delivery()

    def _time_at(self, row: int) -> float:
        batches = self._parsed(row, PROBE_LINES).timed()
        return min((times[0] for times, _ in batches), default=math.inf)

    def _first_after(self, time: float, first: int, last: int) -> int:
        count = len(self.prints)
        return bisect_right(range(count), time, first, min(last, count), key=self._time_at)

    def _through_row(self, time: float, values: list[float]) -> int:
        """Count the rows through the one with this time and most of these values, at least half."""
        end = self._first_after(time, 0, len(self.prints))
        tied = self._first_after(math.nextafter(time, 0), max(0, end - TIED_LINES), end)
        best = math.ceil(len(values) / 2), 0
        for row in range(max(0, min(tied, end - PROBE_LINES)), end):
            for times, found in self._parsed(row, 1).timed():
                alike = np.isclose(found.reshape(-1, 1), values, ROUNDING).any(axis=0)
                if time in times:
                    best = max(best, (int(alike.sum()), row + 1))
        return best[1]
