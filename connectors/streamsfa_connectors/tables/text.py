"""A file's bytes, as blocks of whole lines in UTF-8."""

import gzip
import math
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE
from collections.abc import Iterator
from io import SEEK_END
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from charset_normalizer import from_bytes

MAX_LINE_BYTES = 4 << 20  # what one MQTT message may hold; also the largest block
PREFIX_BYTES = 256 << 10  # what a layout is inferred from: hundreds of rows, even of wide files
PLACES, PLACE_BYTES = 16, 16 << 10  # of a file that may hold one series after another
GZIP_MAGIC = b"\x1f\x8b"


class Unsettled(ValueError):
    """The file holds too little to be read yet."""


class Content:
    """A file's bytes by offset, decompressed if need be."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        file.seek(0)
        self.compressed = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
        file.seek(0)
        self.stream = gzip.GzipFile(fileobj=file) if self.compressed else file
        # Going back in a gzip stream starts it again, so its head and last stretch are kept.
        self._head = b""
        self._kept = bytearray()

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls(path.open("rb", buffering=2))  # a real buffer would hide a rewrite

    def at(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset`, or fewer at the end."""
        if not self.compressed:
            self.stream.seek(offset)
            return self.stream.read(size)
        try:
            return self._inflate(offset, offset + size)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self._kept.clear()
            self.stream.seek(0)
            raise Unsettled(f"the gzip data is cut short or damaged ({error})") from None

    def _inflate(self, start: int, end: int) -> bytes:
        if end <= len(self._head):
            return self._head[start:end]
        if not 0 <= self.stream.tell() - start <= len(self._kept):
            self._kept.clear()
            if self.stream.seek(start) < start:
                return b""
        self._kept += self.stream.read(max(0, end - self.stream.tell()))
        first = start - (self.stream.tell() - len(self._kept))
        data = bytes(self._kept[first : first + end - start])
        del self._kept[: max(0, first - MAX_LINE_BYTES)]
        if start == 0:
            self._head = data[:PREFIX_BYTES]
        return data

    def size(self) -> int:
        if not self.compressed:
            return self.stream.seek(0, SEEK_END)
        size = 0
        while more := len(self.at(size, MAX_LINE_BYTES)):
            size += more
        return size

    def close(self) -> None:
        self.file.close()


class Lines(NamedTuple):
    """A block of a file's lines."""

    lines: bytes  # each ends in "\n"
    size: int  # of the lines, in the file's own bytes
    cut: bool = False  # this is only the start of a line that is too long


def encoding_of(content: Content, given: str | None) -> str:
    """Return the encoding that the user gave, or else Unicode if it fits, or else Windows'."""
    head = content.at(0, PREFIX_BYTES // 4)
    if b"\n" in head:  # so that no character is cut in two
        head = head[: head.rfind(b"\n")]
    head += b"\n" * (len(head) % 2)
    fit = from_bytes(head, cp_isolation=["utf_8", "utf_16"], threshold=math.inf).best()
    encoding = (given or (fit.encoding if fit else "cp1252")).replace("-", "_").removesuffix("_sig")
    if encoding == "utf_16":  # later blocks have no mark of their own
        return "utf_16_be" if head.startswith(BOM_UTF16_BE) else "utf_16_le"
    return encoding


def read_block(content: Content, offset: int, size: int, encoding: str, final: bool) -> Lines:
    """Return about `size` bytes of lines. Unless `final`, a last line with no end is left."""
    raw = content.at(offset, size)
    end = len(raw) if final and len(raw) < size else _last_line_end(raw, encoding)
    if end == 0 and len(raw) == size:
        if size < MAX_LINE_BYTES:
            return read_block(content, offset, MAX_LINE_BYTES, encoding, final)
        # A power cut, or truncation under a running writer, leaves a long hole of zeros.
        if hole := (size - len(raw.lstrip(b"\0"))) & ~1:
            return Lines(b"", hole)
        return Lines(_tidy(raw, encoding), size, cut=True)
    return Lines(_tidy(raw[:end], encoding), end)


def blocks(content: Content, size: int, encoding: str, final: bool) -> Iterator[Lines]:
    """Yield a file's lines from its start."""
    offset = 0
    while (block := read_block(content, offset, size, encoding, final)).size:
        offset += block.size
        if block.lines:
            yield block


def later_lines(content: Content, encoding: str) -> bytes:
    """Return a few lines from each of several places, spread over what follows the prefix."""
    size = 0 if content.compressed else content.size()  # gzip can only be read from its start
    places = range(PREFIX_BYTES, size, max((size - PREFIX_BYTES) // PLACES & ~1, PLACE_BYTES))
    pieces = (_tidy(content.at(place, PLACE_BYTES), encoding) for place in places)
    return b"".join(line for piece in pieces for line in piece.splitlines(True)[1:-1])


def without_last(raw: bytes, count: int, encoding: str) -> Lines:
    """Return the block that `raw` makes without its last `count` lines."""
    for _ in range(count):
        for ending in "\n", "\r":
            raw = raw.removesuffix(ending.encode(encoding))
        raw = raw[: max(_after(raw, "\n", encoding), _after(raw, "\r", encoding))]
    return Lines(_tidy(raw, encoding), len(raw))


def _last_line_end(raw: bytes, encoding: str) -> int:
    # Where lines end in CR LF, a last CR is half of a line end.
    return _after(raw, "\n", encoding) or _after(raw, "\r", encoding)


def _after(raw: bytes, character: str, encoding: str) -> int:
    mark = character.encode(encoding)
    found = raw.rfind(mark)
    while found > 0 and found % len(mark):  # halves of two UTF-16 characters
        found = raw.rfind(mark, 0, found + 1)
    return found + len(mark) if found >= 0 else 0


def _tidy(raw: bytes, encoding: str) -> bytes:
    if encoding.startswith("utf_16") or not raw.isascii():
        raw = raw.decode(encoding, "replace").encode().replace(BOM_UTF8, b"")
    if b"\0" in raw:
        raw = raw.replace(b"\0", b"")
    if b"\r" in raw:
        raw = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return raw + b"\n" if raw and not raw.endswith(b"\n") else raw
