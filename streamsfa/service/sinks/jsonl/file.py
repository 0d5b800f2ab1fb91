"""Readings in a JSON Lines file, each exactly once.

Lines go straight to the file, with no copy in the outbox. Now and then the file is synced, and the
store keeps a mark: how long it was, and for which journal entries. After a crash the lines past the
mark are read back, and the replay leaves out those readings. While the file cannot be written,
or its disk does not answer, lines wait in a `Backlog`.
"""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic_core import from_json

from streamsfa.service.sinks.jsonl.backlog import Backlog
from streamsfa.service.sinks.jsonl.disk import PATIENCE_SECONDS, Extent, OutputFile
from streamsfa.service.sinks.settings import JsonlSettings
from streamsfa.service.store.database import Store

log = logging.getLogger(__name__)

BUFFER_BYTES = 256 << 10
RETRY_SECONDS = 5.0
FIRST_SECONDS = 30.0  # for the disk to answer when a failure would refuse the start
# Of the latest lines, kept in memory in case their disk stalls before they reach it. Linux writes
# within about 30 s, so this covers some 300 readings a second.
UNSYNCED_BYTES = 4 << 20


class _Mark(Extent):
    through: int
    held: dict[str, list[int] | int]  # a bare number in format 1


class JsonlFile:
    """Only a file that has never been written, or that another holds, is refused at the start."""

    def __init__(
        self, store: Store, slot: str, name: str, path: Path, settings: JsonlSettings
    ) -> None:
        self.path, self._file = path, OutputFile(path)
        self.backlog = Backlog(store, slot, name, settings.outbox_bytes)
        self._store, self._key, self._settings = store, f"mark of {slot}", settings
        # The last journal entry that the file and its backlog have whole, and the next span's.
        self.through = self._span = int(store.fact("scored", 0))
        # The last seq of each asset that the file has beyond that entry. An asset that was removed
        # and came back counts from 1 again, and so has several.
        self._held: dict[str, list[int]] = {}
        self._lines: list[bytes] = []
        self._unsynced: deque[bytes] = deque()
        self._buffered = self._unsynced_bytes = 0
        self._diverted = bool(self.backlog)  # new lines go to the backlog
        self._unmarked: set[int] = set()  # hashes of lines that both may have
        self._retry_at = 0.0
        mark = store.fact(self._key)
        if self._diverted:
            self.through = self.backlog.through
            return
        try:
            self._file.call.patience = PATIENCE_SECONDS if mark else FIRST_SECONDS
            self._file.open()
            self._recover(mark)
            self._sync()
        except OSError as error:
            if not mark or isinstance(error, BlockingIOError):
                self.close()
                raise OSError(self._explained(error)) from error
            self.through = mark["through"]
            self._divert(error)
        self._file.call.patience = PATIENCE_SECONDS

    def begin(self, through: int) -> None:
        """Before a span that ends at this journal entry."""
        self._span = through
        if not self._diverted:
            with self._diverting():
                self._renew()

    def write(self, asset: str, first_seq: int, rows: int, lines: bytes) -> None:
        """Add an asset's readings, other than those that the file has."""
        if held := self._held.get(asset):
            known = held[0] - first_seq + 1
            lines = lines.split(b"\n", max(known, 0))[-1]
            if known <= rows:
                del held[0]
        self._lines.append(lines)
        self._buffered += len(lines)
        if self._buffered > BUFFER_BYTES:
            self._flush()

    def end(self) -> None:
        """After a span: hand its lines to the system, or else to the backlog."""
        self._flush()
        self.through = self._span
        if self._diverted:
            self.backlog.commit(self.through)
        elif self._file.size and not self._file.synced:
            self.sync()  # so that the mark has a fingerprint, which an empty file lacks

    def replayed(self, seqs: Mapping[str, int]) -> None:
        """Take note that the journal has been replayed, and of each asset's last `seq`."""
        foreign = any(held and held[-1] > seqs.get(name, 0) for name, held in self._held.items())
        self._held = {}
        if foreign and not self._diverted:
            log.warning("%s has readings that this state did not make: rotating it", self.path)
            with self._diverting():
                self._rotate()
        else:
            self.sync()

    def retry(self, now: float) -> None:
        """Between spans: give the file some of its backlog, if it takes that by now."""
        if self._diverted and now >= self._retry_at:
            with self._diverting():
                self._catch_up()

    def sync(self) -> None:
        """Between spans: make the file durable and mark how far, with any backlog that it takes."""
        with self._diverting():
            while self._diverted:
                self._catch_up()
            self._sync()

    def close(self) -> None:
        self._file.close()
        self._file.call.close()

    def _sync(self) -> None:
        mark = self._synced_mark()
        with self._store.transaction(durable=True):
            self._store.set_fact(self._key, mark)

    def _synced_mark(self) -> _Mark:
        return _Mark(**self._sync_file(), through=self.through, held=dict(self._held))

    def _sync_file(self) -> Extent:
        extent = self._file.sync()
        self._unsynced.clear()
        self._unsynced_bytes = 0
        return extent

    @contextlib.contextmanager
    def _diverting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._divert(error)

    def _divert(self, error: OSError) -> None:
        if type(error) is OSError and error.errno is None:  # the store's, which ends the daemon
            raise error
        self.backlog.failed(self._explained(error))
        self._diverted, self._retry_at = True, time.monotonic() + RETRY_SECONDS
        if self._unsynced:  # the journal may be trimmed before the next mark
            with contextlib.suppress(OSError):
                self._sync_file()
        self._file.close()
        if self._unsynced:
            self.backlog.put(self._span, b"".join(self._unsynced))
            self._unsynced, self._unsynced_bytes = deque(), 0
            if self._span == self.through:
                self.backlog.commit(self.through)

    def _catch_up(self) -> None:
        """Move one batch from the backlog to the file, less the lines that got there before."""
        if not self._file.is_open:
            self._resume()
        self._renew()
        lines = self.backlog.oldest()
        self._file.append(b"".join(line for line in lines if hash(line) not in self._unmarked))
        mark = self._synced_mark()
        with self.backlog.written():
            self._store.set_fact(self._key, mark)
        if not self.backlog:
            self._diverted, self._unmarked = False, set()

    def _resume(self) -> None:
        file, mark = self._file, self._store.fact(self._key)
        file.open()
        if marked := mark and file.find(mark):
            self._unmarked.update(map(hash, file.read_back(marked, mark["size"], mend=True)))
        if marked == self.path:
            file.sync()  # for its size, now that it is mended
        else:
            deque(file.read_back(self.path, 0, mend=False), maxlen=0)
            self._sync()

    def _renew(self) -> None:
        """Start a new file if this one is full, or was moved, removed or emptied."""
        if self._file.size >= self._settings.max_mb * 1e6:
            self._rotate()
        elif not self._file.is_in_place():
            self._sync_file()
            self._reopen()

    def _reopen(self) -> None:
        self._file.close()
        self._file.open()
        self._sync()

    def _rotate(self) -> None:
        self._sync()
        self._file.shift(self._settings.files(self.path))
        self._reopen()

    def _flush(self) -> None:
        lines = b"".join(self._lines)
        self._lines, self._buffered = [], 0
        if lines and not self._diverted:
            with self._diverting():
                self._file.append(lines)
                self._unsynced.append(lines)
                self._unsynced_bytes += len(lines)
                while self._unsynced_bytes - len(self._unsynced[0]) > UNSYNCED_BYTES:
                    self._unsynced_bytes -= len(self._unsynced.popleft())
        if self._diverted:
            self.backlog.put(self._span, lines)

    def _recover(self, mark: _Mark | None) -> None:
        marked = None
        if mark:
            for asset, held in mark["held"].items():
                self._held[asset] = held if isinstance(held, list) else [held]
            self.through = max(self.through, mark["through"])
            # Only if the marked file is found can the replay fill in what that file lacks.
            if marked := self._file.find(mark):
                self.through = mark["through"]
                self._hold(self._file.read_back(marked, mark["size"], mend=True))
        if marked != self.path:
            self._hold(self._file.read_back(self.path, 0, mend=False))
        if not marked:  # the replay does not go back to where this file began
            self._held = {name: held[-1:] for name, held in self._held.items()}

    def _hold(self, lines: Iterator[bytes]) -> None:
        for line in lines:
            with contextlib.suppress(ValueError, TypeError, KeyError):
                reading = from_json(line)
                seq, held = int(reading["seq"]), self._held.setdefault(reading["asset"], [])
                held.append(seq if seq == 1 or not held else max(seq, held.pop()))

    def _explained(self, error: OSError) -> str:
        return f"cannot write {self.path}: {error.strerror}" if error.errno else str(error)
