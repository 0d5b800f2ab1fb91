"""Which file on disk is which file that has been read, as they are rotated, copied and deleted."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from streamsfa_connectors.records import Delivery, Notice
from streamsfa_connectors.tables.text import Content
from streamsfa_connectors.tail.listing import OLDEST, Listed, Pattern, Stamp, stamp
from streamsfa_connectors.tail.logs.log_file import LogFile, Place
from streamsfa_connectors.tail.logs.marks import has_marks
from streamsfa_connectors.tail.logs.search import Search
from streamsfa_connectors.tail.settings import FileSettings

MAX_LOST = 64  # files that are remembered after they vanish, in case they come back


class Roster:
    """The files of one source. `news` collects the positions to store, and the losses to report."""

    def __init__(
        self, pattern: Pattern, settings: FileSettings, positions: Mapping[str, str]
    ) -> None:
        self._pattern, self._settings = pattern, settings
        self._options = settings.alone()
        self.begun: dict[int, LogFile] = {}
        self.fresh: dict[str, LogFile] = {}
        self.news = Delivery()
        # Rotated copies up to this time were there before the source first ran.
        self._since = int(positions["since"]) if "since" in positions else None
        serials = (int(key.removeprefix("place/")) for key in positions if key.startswith("place/"))
        for serial in sorted(serials):
            place = Place.load(positions[f"place/{serial}"])
            file = self._file(place.path, Listed(place.origin, place.asset, True, OLDEST))
            file.restore(serial, place, positions[f"layout/{serial}"])
            if not pattern.covers(place.origin):  # the config has changed
                file.lost_at, file.accounted = 0.0, True
            self.begun[serial] = file

    def __iter__(self) -> Iterator[LogFile]:
        return chain(self.begun.values(), self.fresh.values())

    def _file(self, path: str, listed: Listed) -> LogFile:
        return LogFile(path, listed._replace(asset=self._asset(listed)), self._options)

    def _asset(self, listed: Listed) -> str:
        return self._settings.asset or listed.asset

    def begin(self, file: LogFile) -> None:
        file.serial = next(reversed(self.begun), 0) + 1
        self.begun[file.serial] = self.fresh.pop(file.path)

    def forget(self, file: LogFile) -> None:
        self.begun.pop(file.serial).close()
        self.news.positions |= {f"place/{file.serial}": None, f"layout/{file.serial}": None}

    def report(self, file: LogFile, what: str, rows: int | None) -> None:
        """Say that rows of a file will never be read."""
        asset = file.listed.asset if self._settings.asset_column is None else ""
        self.news.notices.append(Notice("hole", asset, f"{file.feed.name} {what}", rows))

    def report_unread(self, file: LogFile) -> None:
        self.report(file, "went away before it was read to its end", file.unread_rows)
        file.accounted = True

    def scan(self) -> None:
        """Look at every file once. One that has not changed is not opened."""
        listing = self._pattern.list()
        stamps = {path: found for path in listing if (found := stamp(path))}
        if self._since is None:
            old = (found.modified for path, found in stamps.items() if not listing[path].matched)
            self._since = max(old, default=0)
            self.news.positions["since"] = str(self._since)
        claimed: set[str] = set()
        displaced = []
        for file in reversed(self.begun.values()):  # of two claims on a path, the later is right
            if not file.lost:
                found = stamps.get(file.path) or stamp(file.path)
                if file.path not in claimed and found and _is_in_place(file, found, listing):
                    claimed.add(file.path)
                else:
                    displaced.append(file)
        free = {path: listing[path] for path in stamps if path not in claimed}
        wanted = {p for p in free if listing[p].matched or stamps[p].modified > self._since}
        changed = [p for p in wanted if p not in self.fresh or self.fresh[p].differs(stamps[p])]
        if displaced or changed:
            self._relocate(displaced, changed, free, claimed)
        for path in sorted(set(changed) - claimed):
            file = self.fresh[path] = self.fresh.get(path) or self._file(path, listing[path])
            file.close()
            file.feed.layout, file.stamp, file.pending = None, stamps[path], True
            file.suspect = False
        vanished = [self.fresh.pop(path) for path in self.fresh.keys() - (wanted - claimed)]
        for file in vanished:
            file.close()
        if (displaced or vanished) and stamps:  # if all files vanish, the disk may be unmounted
            self._write_off([file for file in displaced if file.lost] + vanished, listing, stamps)
        if any(file.pending for file in self.fresh.values()):
            self._distrust_moving(listing, stamps)

    def _distrust_moving(self, listing: Mapping[str, Listed], stamps: Mapping[str, Stamp]) -> None:
        """Leave for the next scan the fresh files whose copies were renamed during this one.

        It may have missed one of those, which is older and must be read first.
        """
        origins = {file.listed.origin for file in self.fresh.values() if file.pending}
        before = _inodes(listing, origins, stamps.get)
        moving = {origin for origin, _, _ in before ^ _inodes(self._pattern.list(), origins, stamp)}
        for file in self.fresh.values():
            if file.listed.origin in moving:
                file.stamp = None

    def _relocate(
        self,
        displaced: list[LogFile],
        changed: list[str],
        free: Mapping[str, Listed],
        claimed: set[str],
    ) -> None:
        """Find displaced files by their content, and lost ones that have come back."""
        search = Search(claimed, changed, free)
        for file in displaced + [file for file in self.begun.values() if file.lost]:
            if file.lost:  # only its own asset's: idle machines can write identical files
                places = [
                    p for p in search.returned(file) if self._asset(free[p]) == file.listed.asset
                ]
            else:
                places = search.moved(file)
            if path := next((path for path in places if _has_marks(path, file)), None):
                if file.lost:
                    file.listed = file.listed._replace(origin=free[path].origin)
                file.move(path, free[path].rotation if path in free else OLDEST)
                self.news.positions |= file.positions()
                claimed.add(path)
            elif not file.lost:
                file.lose(next((p for p in search.archived(file) if _has_marks(p, file)), None))

    def _write_off(
        self, gone: list[LogFile], listing: Mapping[str, Listed], stamps: Mapping[str, Stamp]
    ) -> None:
        """Report the files that took unread rows with them, and forget the oldest lost ones."""
        origins = {listing[path].origin for path in stamps}
        inodes = {found.inode for found in stamps.values()}
        for file in gone:
            renamed = not file.serial and file.stamp and file.stamp.inode in inodes
            has_heir = file.listed.origin in origins  # a successor of its name may hold the rows
            # A lost file is pending while it can be finished. A fresh one is until it is judged.
            unread = file.unread > 0 and (not file.pending if file.serial else file.pending)
            if unread and not renamed and not has_heir:
                self.report_unread(file)
        # The last file to have had a name is kept, since an edited form of it may have that name.
        lost = [file for file in self.begun.values() if file.lost]
        latest = {file.listed.origin: file for file in self.begun.values()}
        for file in lost[:-MAX_LOST]:
            if file.listed.origin not in origins or latest[file.listed.origin] is not file:
                self.forget(file)


def _inodes(
    listing: Mapping[str, Listed], origins: set[str], look: Callable[[str], Stamp | None]
) -> set[tuple[str, str, int | None]]:
    """Return the origin, path and inode of each listed file of these origins."""
    return {
        (listed.origin, path, found.inode if (found := look(path)) else None)
        for path, listed in listing.items()
        if listed.origin in origins
    }


def _is_in_place(file: LogFile, found: Stamp, listing: Mapping[str, Listed]) -> bool:
    if not file.differs(found):
        return True
    same = _has_marks(file.path, file)
    if same is None:  # unreadable for now, which reading will report
        file.pending = True
    elif same:
        if file.stamp is None or file.stamp.inode != found.inode:
            file.move(file.path, listing[file.path].rotation if file.path in listing else OLDEST)
        file.stamp, file.suspect = found, False
        file.pending = found.size != file.feed.cursor.offset or file.trail is None
    return same is not False


def _has_marks(path: str, file: LogFile) -> bool | None:
    if stamp(path):
        with suppress(OSError, ValueError), closing(Content.open(Path(path))) as content:
            return has_marks(content, file.marks)
    return None
