"""Knowing a file by what has been read of it. Names and inodes are reused, and headers repeat."""

import zlib
from typing import NamedTuple

from streamsfa_connectors.tables.text import Content

HEAD_BYTES = 4_096  # from the start, or more where the first mark reaches further
LAST_BYTES = 1_024  # before the place where reading stopped


class Mark(NamedTuple):
    start: int
    end: int
    checksum: int


def mark(content: Content, start: int, end: int) -> Mark:
    return Mark(start, end, zlib.crc32(content.at(start, end - start)))


def marks_at(content: Content, first_row_end: int, offset: int) -> list[Mark]:
    """Mark the file through its first row, some way past that, and just before `offset`."""
    first = min(first_row_end, offset)
    return [
        mark(content, max(0, first - HEAD_BYTES), first),
        mark(content, first, min(first + HEAD_BYTES, offset)),
        mark(content, max(0, offset - LAST_BYTES), offset),
    ]


def marks_found(content: Content, marks: list[Mark]) -> int:
    """Count the marks that a file is long enough for, or return 0 if any of those differs."""
    for count, (start, end, checksum) in enumerate(marks):
        data = content.at(start, end - start)
        if len(data) < end - start:
            return count
        if zlib.crc32(data) != checksum:
            return 0
    return len(marks)


def is_being_rewritten(marks: list[Mark], found: int) -> bool:
    """Whether a file is shorter than it was, with a long head intact: the rest will follow."""
    return found == len(marks) - 1 and marks[1].end - marks[1].start == HEAD_BYTES


def may_start(head: bytes, marks: list[Mark]) -> bool:
    """Rule most files out by their first `HEAD_BYTES` alone."""
    start, end, checksum = marks[0]
    return end > HEAD_BYTES or zlib.crc32(head[start:end]) == checksum


def is_start_of(short: Content, long: Content) -> bool:
    """Whether one file is a copy of another, as far as it goes."""
    end = short.size()
    ends = mark(short, 0, min(HEAD_BYTES, end)), mark(short, max(0, end - LAST_BYTES), end)
    return marks_found(long, list(ends)) == len(ends)
