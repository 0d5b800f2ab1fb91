"""An output file on a disk that may stall, as a network mount does, without stalling the daemon."""

import contextlib
import errno
import fcntl
import functools
import glob
import os
import stat
import threading
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO, TypedDict, TypeVar

PATIENCE_SECONDS = 2.0  # for one call to the system
SLOWEST_DISK = 5e6  # bytes a second, as of a poor SD card; syncing gets that much longer
FINGERPRINT_BYTES = 1024  # the last few readings identify a file that was renamed
READ_BYTES = 1 << 20  # read back by one call

Result = TypeVar("Result")


class Extent(TypedDict):
    """How much of a file is durable, and how to know that file again."""

    size: int
    fingerprint: int
    inode: int


class Caller:
    """Makes calls on a thread of its own. While one of them hangs, the others fail at once."""

    def __init__(self) -> None:
        self.patience = PATIENCE_SECONDS
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._hanging: Future[Any] | None = None
        # Unlike an executor's thread, this does not keep the process from ending.
        threading.Thread(target=self._work, name="disk", daemon=True).start()

    def __call__(self, job: Callable[[], Result], more_seconds: float = 0.0) -> Result:
        if not self._hanging or self._hanging.done():
            future = self.later(job)
            if wait([future], self.patience + more_seconds).done:
                return future.result()
            self._hanging = future
        raise TimeoutError(errno.ETIMEDOUT, "its disk does not answer")

    def later(self, job: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._jobs.put((future, job))
        return future

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)


class OutputFile:
    """Each method may raise an OSError, and then what it began may still be done later."""

    def __init__(self, path: Path) -> None:
        self.path, self.call = path, Caller()
        self.is_open = False
        self.size = self.synced = 0  # bytes
        self._opened = contextlib.ExitStack()  # this and `_file` belong to the caller's thread
        self._closing: Future[None] | None = None

    def open(self) -> None:
        self.size = self.synced = self.call(self._open)
        self.is_open = True

    def close(self) -> None:
        self.is_open = False
        try:
            self.call(self._opened.close)
        except OSError:
            if not self._closing or self._closing.done():  # or a long stall would pile them up
                self._closing = self.call.later(self._opened.close)

    def append(self, lines: bytes) -> None:
        self.size += len(lines)
        self.call(functools.partial(_write_all, self._file, lines), len(lines) / SLOWEST_DISK)

    def sync(self) -> Extent:
        extent = self.call(self._sync, (self.size - self.synced) / SLOWEST_DISK)
        self.size = self.synced = extent["size"]
        return extent

    def is_in_place(self) -> bool:
        """Whether the path still leads to this file, and nobody else has changed its size."""
        try:
            named, own = self.call(lambda: (self.path.stat(), os.fstat(self._file.fileno())))
        except FileNotFoundError:
            return False
        return os.path.samestat(named, own) and named.st_size == self.size

    def shift(self, files: list[Path]) -> None:
        """Rename each file to the next, up to a free name: a shift cut short then loses none."""
        free = (age for age, file in enumerate(files) if not self.call(file.exists))
        for age in reversed(range(next(free, len(files) - 1))):
            self.call(functools.partial(files[age].replace, files[age + 1]))

    def find(self, extent: Extent) -> Path | None:
        """Return the file that had this extent. It may have been renamed, or copied and emptied."""
        return self.call(functools.partial(_find, self.path, extent))

    def read_back(self, path: Path, offset: int, mend: bool) -> Iterator[bytes]:
        """Yield the lines from `offset` on, and remove what a crash left of an unfinished one."""
        start = offset
        while lines := self.call(functools.partial(_whole_lines, path, offset, mend)):
            offset += sum(map(len, lines))
            yield from lines
        self.call(functools.partial(_fsync, path), (offset - start) / SLOWEST_DISK)

    def _open(self) -> int:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._opened.enter_context(self.path.open("a+b", buffering=0))
        found = os.fstat(self._file.fileno())
        if not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EINVAL, "it is no longer a plain file")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BlockingIOError(
                f"{self.path} is being written by another sink or daemon"
            ) from None
        _fsync(self.path.parent)  # or a power cut could take the new name, and all under it
        return found.st_size

    def _sync(self) -> Extent:
        descriptor = self._file.fileno()
        os.fsync(descriptor)
        found = os.fstat(descriptor)
        fingerprint = _fingerprint(descriptor, found.st_size)
        return Extent(size=found.st_size, fingerprint=fingerprint, inode=found.st_ino)


def _write_all(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _find(path: Path, extent: Extent) -> Path | None:
    siblings = sorted(path.parent.glob(f"{glob.escape(path.stem)}*"))
    for other in filter(Path.is_file, [path, *siblings]):
        with contextlib.suppress(PermissionError), other.open("rb") as file:
            if _fingerprint(file.fileno(), extent["size"]) == extent["fingerprint"] and (
                extent["size"] or other.stat().st_ino == extent["inode"]
            ):
                return other
    return None


def _whole_lines(path: Path, offset: int, mend: bool) -> list[bytes]:
    with path.open("r+b") as file:
        file.seek(offset)
        lines = file.readlines(READ_BYTES)
        for number, line in enumerate(lines):
            unfinished = not line.endswith(b"\n")
            # A power cut can leave zeros where blocks were not yet written.
            if (mend and b"\0" in line) or (unfinished and (mend or line.startswith(b'{"asset":'))):
                file.truncate(offset + sum(map(len, lines[:number])))
                return lines[:number]
            if unfinished:  # someone else's last line
                file.write(b"\n")
                lines[-1] += b"\n"
    return lines


def _fingerprint(descriptor: int, size: int) -> int:
    count = min(size, FINGERPRINT_BYTES)
    return zlib.crc32(os.pread(descriptor, count, size - count))
