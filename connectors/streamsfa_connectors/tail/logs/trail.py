"""Fingerprints of some of the lines that were read, which find them again in an edited file."""

import math
import re
import string
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from streamsfa_connectors.records import Delivery

VALUES = 3  # of the last row, kept to know it by when its text has changed
DENSE = 8  # lines that are all kept at each end; further back, half as many in twice the span
SURE_BITS = 10  # of evidence beyond chance, so that a false match has odds of one in a thousand
SHORTEST_RUN = 6  # lines that must match, since two runs timed from zero share a few by chance
FEWEST_LINES = 4  # that differ from each other, and show that two files start alike
CHANGED_LINES = 2  # of a trail's, that may have been edited where they stand
DISTINCT = 0.99  # of a file's lines, so that one of them is unlikely to be an old one by chance
FEWEST_SCATTERED = 3  # such lines, in their old order

# What programs change when they save a table: separators, quotes, spaces, the T and Z of a time,
# and the zeros that end a fraction.
_LAST_ZEROS = re.compile(rb"(\.\d*?)0+(?!\d)")
_KEPT = set(string.digits + string.ascii_letters + "\n") - set("TZ")
_DROPPED = bytes(code for code in range(256) if chr(code) not in _KEPT)

Prints = NDArray[np.uint32]


def fingerprints(lines: Sequence[bytes], separator: str) -> Prints:
    """Return a number for each line, which stays the same when the table is saved another way.

    >>> fingerprints([b"12:00,1.50,2"], ",") == fingerprints([b'"12:00";1,5;2,0'], ";")
    array([ True])
    """
    text = b"\n".join(lines)
    if separator != ",":
        text = text.replace(b",", b".")
    plain = _LAST_ZEROS.sub(rb"\1", text).translate(None, _DROPPED)
    return np.fromiter(map(zlib.crc32, plain.split(b"\n")), np.uint32, len(lines))


@lru_cache(maxsize=8)
def kept_lines(count: int) -> list[int]:
    """Return which of `count` lines a trail holds. One that is dropped is never wanted again.

    >>> kept_lines(100)[DENSE:]
    [16, 32, 40, 48, 56, 64, 68, 72, 76, 80, 84, 86, 88, 90, 92, 93, 94, 95, 96, 97, 98, 99]
    """
    numbers = set(range(min(DENSE, count)))
    for level in range(count.bit_length()):
        step = 1 << level
        numbers.update(range((count - 1) // step * step, -1, -step)[:DENSE])
    return sorted(numbers)


class Trail(BaseModel):
    """What is remembered of a file's rows. Its size grows with the logarithm of their number."""

    count: int = 0  # of the lines under the header, not counting empty ones
    packed: str = ""  # the fingerprints of `kept_lines(count)`
    time: float | None = None  # of the last row
    values: list[float] = []  # a few of that row's
    step: float = 0.0  # the longest between the last few rows

    @property
    def prints(self) -> Prints:
        return np.frombuffer(bytes.fromhex(self.packed), "<u4")

    def wanted(self, count: int) -> list[int]:
        """Return which of `count` more lines are to be kept, counted from 0."""
        return [n - self.count for n in kept_lines(self.count + count) if n >= self.count]

    def extend(self, count: int, wanted: Prints) -> None:
        """Add `count` lines, given the fingerprints of those that are wanted."""
        before = dict(zip(kept_lines(self.count), self.prints.tolist(), strict=True))
        old = [before[number] for number in kept_lines(self.count + count) if number < self.count]
        self.packed = np.array(old + wanted.tolist(), "<u4").tobytes().hex()
        self.count += count

    def end_with(self, block: Delivery) -> None:
        """Note the last row of a block, if its rows have times."""
        if timed := block.timed():
            times, values = max(timed, key=lambda batch: batch[0][-1])
            latest = [self.time or math.inf, *times[-DENSE:].tolist()][-DENSE:]
            self.step = max(0.0, *(later - time for time, later in pairwise(latest))) or self.step
            self.time = latest[-1]
            self.values = list(filter(math.isfinite, values[-1].tolist()))[:VALUES]

    def last_in(self, lines: Prints) -> tuple[int, int] | None:
        """Find the latest of the trail's lines in a file. Return its number here, and there."""
        numbers, prints = kept_lines(self.count), self.prints
        if len(lines) >= self.count and np.array_equal(lines[numbers], prints):
            return self.count - 1, self.count - 1  # every kept line is still in its place
        if not (run := _latest_run(numbers, prints, lines)):
            return None
        entry, place = run
        # An edit near the end leaves too few lines behind it to make a run of their own.
        if len(numbers) - entry <= DENSE + 1 or len(set(prints.tolist())) == len(prints):
            for later in range(entry + 1, len(numbers)):
                stretch = lines[place + 1 : place + 1 + numbers[later] - numbers[entry]]
                if len(hits := np.flatnonzero(stretch == prints[later])):
                    entry, place = later, place + 1 + int(hits[0])
        return numbers[entry], place

    def last_of_scattered(self, lines: Prints) -> tuple[int, int] | None:
        """Do as `last_in` does, for a file that has lost rows all through or nearly all of them."""
        unique, places, counts = np.unique(lines, return_index=True, return_counts=True)
        if len(unique) < DISTINCT * len(lines):
            return None
        once = (counts == 1) & np.isin(unique, self.prints)
        place_of = dict(zip(unique[once].tolist(), places[once].tolist(), strict=True))
        kept = zip(kept_lines(self.count), self.prints.tolist(), strict=True)
        found = [(number, place_of[each]) for number, each in kept if each in place_of]
        if len(found) < FEWEST_SCATTERED:
            return None
        numbers, there = np.array(found).T
        lost = numbers - there  # rows before each
        in_order = (np.diff(there) > 0).all() and (np.diff(lost, prepend=0) >= 0).all()
        # Two runs of a logger that counts its rows agree only at one distance.
        return found[-1] if in_order and lost[-1] > (lost[0] if there[0] else 0) else None


def _latest_run(numbers: list[int], prints: Prints, lines: Prints) -> tuple[int, int] | None:
    """Return the last entry that ends a telling run of lines at their old distances, and its place.

    One line proves nothing, since a coarse sensor with no clock writes the same one again and
    again. So each counts by how rare it is, and a line that repeats its neighbour not at all.
    """
    shared = Counter(lines[np.isin(lines, prints)].tolist())
    if not shared:
        return None
    seen = shared + Counter(prints.tolist())
    counts = np.array([seen[each] for each in prints.tolist()])
    bits = np.log2((len(lines) + len(prints)) / counts)
    bits[:-1][prints[:-1] == prints[1:]] = 0
    enough = math.log2(len(lines) * len(prints)) + SURE_BITS

    def ends_of_run(last: int) -> NDArray[np.intp]:
        places: NDArray[np.intp] = np.flatnonzero(lines == prints[last])
        evidence = 0.0
        for entry in range(last, -1, -1):
            distance = numbers[last] - numbers[entry]
            places = places[places >= distance]
            places = np.extract(lines[places - distance] == prints[entry], places)
            evidence += bits[entry]
            is_long = last - entry + 1 >= SHORTEST_RUN
            at_start = entry == 0 or (places < numbers[last] - numbers[entry - 1]).all()
            if not len(places) or (evidence >= enough and (is_long or at_start)):
                return places
        # A short file cannot give that much, but it can agree from its first line on.
        varied = len(set(prints[: last + 1].tolist())) >= FEWEST_LINES
        return np.extract((places == numbers[last]) & varied, places)

    for last in reversed(range(len(prints))):
        if len(places := ends_of_run(last)) == 1:
            there = np.array(numbers) + places[0] - numbers[last]
            rare = (there >= 0) & (there < len(lines)) & (counts <= 2)
            agree = lines[there[rare]] == prints[rare]
            # Two runs of a logger that counts from zero agree here and there. A copy does not.
            by_chance = np.sum(agree[:-1] > agree[1:]) > CHANGED_LINES
            return None if by_chance else (last, int(places[0]))
    return None
