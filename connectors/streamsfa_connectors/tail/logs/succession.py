"""One asset's files, and what a fresh one takes over from those before it."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from streamsfa_connectors.records import REJECT_BYTES, Delivery, Reject
from streamsfa_connectors.tables.text import Unsettled
from streamsfa_connectors.tail.logs.log_file import LogFile, Replaced
from streamsfa_connectors.tail.logs.marks import HEAD_BYTES
from streamsfa_connectors.tail.logs.overlap import FreshRows, Overlap
from streamsfa_connectors.tail.logs.roster import Roster
from streamsfa_connectors.tail.logs.trail import Trail

log = logging.getLogger(__name__)

NAMESAKES = 4  # the latest files of a name, in which a fresh file's rows are looked for
SAVING_SECONDS = 1.0  # that an editor is given to write out a file that it has emptied
GAP_STEPS = 2.5  # between two files, before rows are taken to be missing; clocks jitter


class NotYet(Exception):
    """The file is to be tried again shortly."""


class Succession:
    """Reads one asset's files. They are indexed, since there may be thousands."""

    def __init__(self, roster: Roster, files: list[LogFile], one_asset: bool) -> None:
        self._roster, self._one_asset = roster, one_asset
        self._begun: list[LogFile] = []
        self._by_origin: dict[str, list[LogFile]] = defaultdict(list)
        self._by_first_row: dict[int, LogFile] = {}
        self._known: dict[str | None, LogFile] = {}  # with a layout: by origin, and the latest
        for file in files:
            if file.serial:
                self._add(file)

    def _add(self, file: LogFile) -> None:
        self._begun.append(file)
        self._by_origin[file.listed.origin].append(file)
        self._by_first_row[file.marks[0].checksum] = file
        self._known[file.listed.origin] = self._known[None] = file

    def prepare(self, file: LogFile) -> None:
        """Infer a layout. What the file does not settle is taken from the one before it."""
        before = self._known.get(file.listed.origin) or self._known.get(None)
        previous = before.feed.layout if before else None
        file.feed.prepare(file.content, file.content.compressed, previous)
        self._known[file.listed.origin] = self._known[None] = file

    def read(self, file: LogFile, final: bool = False) -> bool:
        """Read a file's next block into the roster's news. Return False if there is none."""
        if not file.serial:
            return self._begin(file)
        found = file.read(final)
        if found is not None:
            self._hand_over(file, found)
        return found is not None

    def _hand_over(self, file: LogFile, found: Delivery) -> None:
        if not file.serial:
            self._roster.begin(file)
            self._add(file)
        found.positions |= file.positions()
        self._roster.news.extend(found)

    def _begin(self, file: LogFile) -> bool:
        file.pin()
        if not self._begun:
            found = file.read()
        else:
            rows = FreshRows(file.content, file.layout, file.unread)
            old, overlap = self._most_shared(file, rows)
            if overlap.rows:
                return self._carry_on(file, rows, old, overlap)
            last = (self._by_origin[file.listed.origin] or self._begun)[-1]
            if last.has_changed() and self._catch_up(last):
                return True
            found = self._follow(file, last)
        if found is not None:
            self._hand_over(file, found)
        return found is not None

    def _catch_up(self, old: LogFile) -> bool:
        """Read the next block of an earlier file, if it has grown since its turn."""
        with _visiting(old):
            return self.read(old)
        return False

    def _most_shared(self, file: LogFile, rows: FreshRows) -> tuple[LogFile, Overlap]:
        """Return the earlier file that accounts for most of a fresh one's rows."""
        namesakes = self._by_origin[file.listed.origin][-NAMESAKES:]
        twin = self._by_first_row.get(file.first_mark().checksum, self._begun[-1])
        overlaps = {
            old: rows.overlap(old.trail, old in namesakes, old.lost)
            for old in dict.fromkeys([*reversed(namesakes), twin, self._begun[-1]])
            if old.trail and old.trail.count
        }
        return max(overlaps.items(), key=lambda it: it[1].rows, default=(twin, Overlap(0)))

    def _carry_on(self, file: LogFile, rows: FreshRows, old: LogFile, overlap: Overlap) -> bool:
        """Begin a file after the rows that it shares with an old one."""
        if self._catch_up(old):  # or both files would give the rows that came meanwhile
            return True
        replaces = old.lost and old.listed.origin == file.listed.origin
        if not overlap.settled and replaces:
            raise Unsettled("it was rewritten, and does not yet reach past the rows already read")
        if not overlap.settled or (overlap.rows == len(rows.prints) and not replaces):
            return False  # a mere copy, so far
        file.skip(rows, overlap.rows, old.trail or Trail())
        file.feed.cursor.timeline = old.feed.cursor.timeline.model_copy(deep=True)
        self._hand_over(file, Delivery())
        name, line = file.feed.name, file.feed.cursor.line + 1
        log.info("%s repeats rows that were read before: going on from line %d", name, line)
        if overlap.doubtful:
            log.warning(
                "%s lost its last rows: up to %d of those before them may be read a second time",
                *(name, overlap.doubtful),
            )
        if replaces and overlap.inserted:
            self._roster.report(file, "gained rows among those already read", overlap.inserted)
        # If it came back, or is a copy still being made, it would lead to rows that are read here.
        if replaces or (old.listed.origin == file.listed.origin and old.marks[0] == file.marks[0]):
            self._roster.forget(old)
            self._by_first_row[old.marks[0].checksum] = file
            self._begun.remove(old)
            self._by_origin[old.listed.origin].remove(old)
        return True

    def _follow(self, file: LogFile, last: LogFile) -> Delivery | None:
        """Read the first block of a file that comes after `last`."""
        emptied = last.path == file.path and last.feed.cursor.offset > HEAD_BYTES
        if emptied and last.lost_at and time.monotonic() < last.lost_at + SAVING_SECONDS:
            raise NotYet
        if self._one_asset:
            file.feed.cursor.timeline = last.feed.cursor.timeline.model_copy(deep=True)
        self._read_end(last, file)
        found = file.read()
        if found is not None and last.lost and not last.accounted:
            self._account(last, file, found)
            last.accounted = True
        return found

    def _read_end(self, last: LogFile, file: LogFile) -> None:
        """Deal with a last line that has no line end, now that the writer has moved on."""
        last.waits_for = ""
        with _visiting(last):
            rest = last.unfinished()
            if not rest or file.feed.take_over(rest, file.content):
                return
            if last.layout.json_lines and rest.startswith(b"{"):  # cut JSON cannot pass for whole
                self.read(last, final=True)
            else:
                origin = f"{last.feed.name}:{last.feed.cursor.line + 1}"
                reason = "the file's last line has no line end, so it may be cut short"
                self._roster.news.rejects.append(Reject(origin, reason, rest[:REJECT_BYTES]))

    def _account(self, last: LogFile, file: LogFile, found: Delivery) -> None:
        """Report the rows that a file took with it, judging by the first block of the next."""
        starts = [times[0] for times, _ in found.timed()]
        trail = last.trail or Trail()
        end, step = trail.time, max(trail.step, last.layout.step)
        if starts and end and step > 0 and min(starts) >= end:
            if (steps := (min(starts) - end) / step) > GAP_STEPS:
                what = "was emptied or moved away, and its successor starts later than it ended"
                self._roster.report(last, what, round(steps) - 1)
        elif last.unread:
            self._roster.report_unread(last)
        elif not last.archive and (last.stamp is None or _took_place(file, last)):
            what = "was emptied or moved away unwatched, with any rows that it had gained"
            self._roster.report(last, what, None)


def _took_place(file: LogFile, last: LogFile) -> bool:
    """Whether another file is under the last one's name, as against the same one emptied."""
    inodes = {each.stamp.inode for each in (file, last) if each.stamp}
    return file.path == last.path and len(inodes) > 1


@contextmanager
def _visiting(old: LogFile) -> Iterator[None]:
    """Pass over an earlier file that cannot be read, and leave it closed if it was."""
    was_open = old.is_open
    try:
        yield
    except (Replaced, FileNotFoundError):
        was_open = False
        if not old.lost:  # it was rotated since the scan, and the next will find it
            old.suspect = True
            raise
    except (ValueError, OSError):
        was_open = False
    finally:
        if not was_open:
            old.close()
