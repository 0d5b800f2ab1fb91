"""Which file on disk is which file that has been read, as they are rotated, copied and deleted."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import cache
from itertools import chain
from pathlib import Path

from streamsfa_connectors.tables.text import Content
from streamsfa_connectors.tail.listing import Listed, Pattern, Stamp, files_in, stamp
from streamsfa_connectors.tail.log_file import LogFile, Place
from streamsfa_connectors.tail.marks import (
    HEAD_BYTES,
    is_being_rewritten,
    is_start_of,
    marks_found,
    may_start,
)
from streamsfa_connectors.tail.settings import FileSettings

MAX_LOST = 64  # files that are remembered after they vanish, in case they come back
_OLDEST = (0,)  # the rotation of a file that was given a name of no known form


class Roster:
    """The files of one source. `changes` collects the positions that must be stored."""

    def __init__(
        self, pattern: Pattern, settings: FileSettings, positions: Mapping[str, str]
    ) -> None:
        self._pattern, self._settings = pattern, settings
        self.begun: dict[int, LogFile] = {}
        self.fresh: dict[str, LogFile] = {}  # nothing of these has been read
        self.changes: dict[str, str | None] = {}
        # Rotated copies up to this time were there before the source first ran.
        self._since = int(positions["since"]) if "since" in positions else None
        serials = (int(key.removeprefix("place/")) for key in positions if key.startswith("place/"))
        for serial in sorted(serials):
            place = Place.load(positions[f"place/{serial}"])
            file = self._file(place.path, Listed(place.origin, place.asset, True, _OLDEST))
            file.restore(serial, place, positions[f"layout/{serial}"])
            file.lost = not pattern.covers(place.origin)  # the config has changed
            self.begun[serial] = file

    def __iter__(self) -> Iterator[LogFile]:
        return chain(self.begun.values(), self.fresh.values())

    def _file(self, path: str, listed: Listed) -> LogFile:
        return LogFile(path, listed._replace(asset=self._asset(listed)), self._settings)

    def _asset(self, listed: Listed) -> str:
        return self._settings.asset or listed.asset

    def begin(self, file: LogFile) -> None:
        file.serial = next(reversed(self.begun), 0) + 1
        self.begun[file.serial] = self.fresh.pop(file.path)

    def scan(self) -> None:
        """Look at every file once. One that has not changed is not opened."""
        listing = self._pattern.list()
        stamps = {path: found for path in listing if (found := stamp(path))}
        if self._since is None:
            old = (found.modified for path, found in stamps.items() if not listing[path].matched)
            self._since = max(old, default=0)
            self.changes["since"] = str(self._since)
        claimed: set[str] = set()
        displaced = []
        for file in reversed(self.begun.values()):  # of two claims on a path, the later is right
            if not file.lost:
                found = stamps.get(file.path) or stamp(file.path)
                if file.path not in claimed and found and self._is_in_place(file, found, listing):
                    claimed.add(file.path)
                else:
                    displaced.append(file)
        free = {path: listing[path] for path in stamps if path not in claimed}
        wanted = [p for p in free if listing[p].matched or stamps[p].modified > self._since]
        changed = [p for p in wanted if p not in self.fresh or self.fresh[p].stamp != stamps[p]]
        if displaced or changed:
            self._relocate(displaced, {path: free[path] for path in changed}, free, claimed)
        for path in [*(self.fresh.keys() - wanted), *(self.fresh.keys() & claimed)]:
            if gone := self.fresh.pop(path, None):
                gone.close()
        for path in changed:
            if path not in claimed:
                file = self.fresh[path] = self.fresh.get(path) or self._file(path, listing[path])
                file.close()
                file.feed.layout, file.stamp, file.pending = None, stamps[path], True
        if displaced and stamps:  # with no file at all, it is the disk that has gone
            self._forget([file for file in self.begun.values() if file.lost][:-MAX_LOST])

    def _is_in_place(self, file: LogFile, found: Stamp, listing: Mapping[str, Listed]) -> bool:
        if found == file.stamp:
            return True
        count = _marks_in(file.path, file)
        if count is None:  # unreadable for now, which reading will report
            file.pending = True
            return True
        rewritten = is_being_rewritten(file.marks, count)
        if count < len(file.marks) and not rewritten:
            return False
        if file.stamp is None or file.stamp.inode != found.inode or rewritten:
            file.move(file.path, listing[file.path].rotation if file.path in listing else _OLDEST)
        file.stamp = found
        file.pending = not rewritten and found.size != file.feed.cursor.offset
        return True

    def _relocate(
        self,
        displaced: list[LogFile],
        changed: Mapping[str, Listed],
        free: Mapping[str, Listed],
        claimed: set[str],
    ) -> None:
        """Find displaced files by their content, and lost ones that have come back."""
        head, neighbours = cache(_head), cache(files_in)
        for file in displaced + [file for file in self.begun.values() if file.lost]:
            places: Iterable[str]
            if file.lost:
                places = (p for p in changed if self._asset(changed[p]) == file.listed.asset)
            else:
                kin = sorted(free, key=lambda path: free[path].origin != file.listed.origin)
                places = chain(kin, neighbours(str(Path(file.path).parent)))
            for path in places:
                if path in claimed or not may_start(head(path), file.marks):
                    continue
                count = _marks_in(path, file)
                if path == file.path and is_being_rewritten(file.marks, count or 0):
                    file.lost = False
                    claimed.add(path)
                    break
                # A copy is shorter if lines came, and were read, between it and the truncation.
                is_copy = (
                    path != file.path and path in free and free[path].origin == file.listed.origin
                )
                if count == len(file.marks) or (count and is_copy and not file.lost):
                    if file.lost:
                        file.listed = file.listed._replace(origin=free[path].origin)
                    self.move(file, path, free[path].rotation if path in free else _OLDEST)
                    if count < len(file.marks):
                        file.shorten()
                        self.changes |= file.positions()
                    claimed.add(path)
                    break
            else:
                if not file.lost:
                    file.lost, file.pending = True, file.is_open
                    file.listed = file.listed._replace(rotation=_OLDEST)

    def move(self, file: LogFile, path: str, rotation: tuple[int, ...]) -> None:
        file.move(path, rotation)
        self.changes |= file.positions()

    def holds_copy(self, new: LogFile, kin: Iterable[LogFile]) -> bool:
        """Whether a fresh file repeats one that is begun. Reading goes on in the longer one."""
        head = new.content.at(0, HEAD_BYTES)
        for file in kin:
            if not file.lost and may_start(head, file.marks):
                with closing(Content.open(Path(file.path))) as content:
                    if is_start_of(new.content, content):
                        return True
                    if marks_found(content, file.marks) and is_start_of(content, new.content):
                        self.fresh.pop(new.path).close()
                        self.move(file, new.path, new.listed.rotation)
                        return True
        return False

    def _forget(self, files: list[LogFile]) -> None:
        for file in files:
            self.begun.pop(file.serial).close()
            self.changes |= {f"place/{file.serial}": None, f"layout/{file.serial}": None}


def _head(path: str) -> bytes:
    if stamp(path):  # opening a pipe would wait for its writer
        with suppress(OSError, ValueError), closing(Content.open(Path(path))) as content:
            return content.at(0, HEAD_BYTES)
    return b""


def _marks_in(path: str, file: LogFile) -> int | None:
    with suppress(OSError, ValueError), closing(Content.open(Path(path))) as content:
        return marks_found(content, file.marks)
    return None
