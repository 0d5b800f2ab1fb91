"""Following logs: each asset's files oldest first, and the assets in turn."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from streamsfa_connectors.records import Delivery
from streamsfa_connectors.tables.text import Unsettled
from streamsfa_connectors.tail.feed import BLOCK_BYTES
from streamsfa_connectors.tail.listing import Pattern
from streamsfa_connectors.tail.logs.log_file import LogFile, Replaced
from streamsfa_connectors.tail.logs.order import oldest_first
from streamsfa_connectors.tail.logs.roster import Roster
from streamsfa_connectors.tail.logs.succession import NotYet, Succession
from streamsfa_connectors.tail.settings import FileSettings

MAX_STEPS = 64  # files that are looked into in one poll
MAX_OPEN = 64  # well under the usual limit of 1,024 descriptors
RETRY_SECONDS = 2.0  # before a file that could not be read is tried again
LOOK_AGAIN_SECONDS = 0.2  # at a file that may be in the middle of being saved
_DONE = -1  # in place of the bytes that a step took
GIVE_UP_BYTES = 1 << 16  # a file this long that still shows no table is reported


class Logs:
    def __init__(
        self, pattern: Pattern, settings: FileSettings, positions: Mapping[str, str]
    ) -> None:
        self._one_asset = settings.asset_column is None  # in each file
        self._roster = Roster(pattern, settings, positions)
        # Each asset that has something to read, and the steps that read it.
        self._queue: deque[tuple[str, Iterator[int | None]]] = deque()
        self._open: dict[LogFile, None] = {}  # least recently read first
        self._troubled: dict[LogFile, None] = {}  # that have a problem or wait for something
        self._stale = False  # a file was not what the last scan took it for

    @property
    def busy(self) -> bool:
        return bool(self._queue) or self._stale

    def count(self) -> int:
        return sum(not file.lost for file in self._roster)

    def problems(self) -> list[str]:
        return [f"{file.feed.name}: {file.problem}" for file in self._troubled if file.problem]

    def waiting_for(self) -> str:
        waiting = (file for file in self._troubled if file.waits_for)
        return next((f"more of {file.feed.name}: {file.waits_for}" for file in waiting), "")

    def scan(self) -> None:
        self._roster.scan()
        self._stale = False
        groups = defaultdict(list)
        for file in self._roster:
            groups[file.listed.asset if self._one_asset else ""].append(file)
        present = (file for file in self._roster if not file.lost)
        self._troubled = dict.fromkeys(file for file in present if file.problem or file.waits_for)
        turns = {asset: turn for turn, (asset, _) in enumerate(self._queue)}
        due = [asset for asset, files in groups.items() if any(map(_is_due, files))]
        due.sort(key=lambda asset: turns.get(asset, len(turns)))
        self._queue = deque((asset, self._steps(groups[asset])) for asset in due)

    def read(self) -> Delivery:
        if self._stale and not self._queue:
            self.scan()
        taken = 0
        for _ in range(MAX_STEPS):
            if not self._queue or taken >= BLOCK_BYTES:
                break
            try:
                size = next(self._queue[0][1], _DONE)
            except Replaced:  # the asset's other files wait until a scan has found that one
                size, self._stale = _DONE, True
            if size == _DONE:
                self._queue.popleft()
            elif size:  # an asset keeps its turn until it has read some rows
                self._queue.rotate(-1)
                taken += size
        delivery, self._roster.news = self._roster.news, Delivery()
        return delivery

    def _steps(self, files: list[LogFile]) -> Iterator[int | None]:
        """Read all that one asset's files hold. Yield the bytes that each step took."""
        succession = Succession(self._roster, files, self._one_asset)
        prepare = partial(self._attempt, succession.prepare)
        due = list(filter(_is_due, files))
        known = any(file.feed.layout for file in files)
        order = yield from oldest_first(due, prepare)
        # A file that could not tell day from month may be able to now that another has.
        if not known and any(file.feed.layout for file in due):
            for file in files:
                file.pending |= bool(file.problem)
            order = yield from oldest_first(list(filter(_is_due, files)), prepare)
        for file in order:
            while _is_due(file):
                offset = file.feed.cursor.offset
                if file.feed.layout is None:
                    prepare(file)
                else:
                    self._attempt(partial(_read_block, succession), file)
                yield max(0, file.feed.cursor.offset - offset)

    def _attempt(self, action: Callable[[LogFile], None], file: LogFile) -> None:
        file.problem = file.waits_for = ""
        try:
            self._hold(file)
            action(file)
        except NotYet:
            file.retry_at = time.monotonic() + LOOK_AGAIN_SECONDS
        except (Replaced, FileNotFoundError):
            file.close()
            file.pending, file.suspect = False, True
            if not file.lost:
                raise Replaced from None
        except (ValueError, OSError) as error:
            file.close()
            file.pending = isinstance(error, OSError)
            small = file.stamp is None or file.stamp.size < GIVE_UP_BYTES
            if isinstance(error, Unsettled) and (small or file.feed.layout):
                file.waits_for = str(error)
            else:
                file.problem = str(error)
                file.retry_at = time.monotonic() + RETRY_SECONDS * file.pending
        if file.problem or file.waits_for:
            self._troubled[file] = None

    def _hold(self, file: LogFile) -> None:
        self._open.pop(file, None)
        self._open[file] = None
        if len(self._open) > MAX_OPEN:
            oldest = next(iter(self._open))
            del self._open[oldest]
            oldest.close()

    def close(self) -> None:
        for file in self._roster:
            file.close()


def _is_due(file: LogFile) -> bool:
    return file.pending and time.monotonic() >= file.retry_at


def _read_block(succession: Succession, file: LogFile) -> None:
    if not succession.read(file):
        file.pending = False
        file.accounted = file.lost and not file.archive  # later files may be archived unseen
        if file.serial and file.unfinished():
            file.waits_for = "its last line has no line end"
        elif file.lost:
            file.close()
