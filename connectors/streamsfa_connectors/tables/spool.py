"""Putting a file's rows in time order, in constant memory."""

import math
from collections.abc import Iterator
from io import BytesIO
from typing import IO

import polars as pl

from streamsfa_connectors.tables.parser import TIME

PAGE_ROWS = 4_096  # a merge holds one page of each block
MERGED_PAGES = 16  # read between two sorts


class Backwards:
    """Takes frames, and gives their rows back from the last to the first."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: list[tuple[int, int]] = []

    def add(self, frame: pl.DataFrame) -> None:
        self._places.append(_store(self._file, frame.reverse()))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (_load(self._file, place) for place in reversed(self._places))


class ByTime:
    """Takes frames, and gives their rows back in time order. Equal times keep theirs."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._pages: list[tuple[float, tuple[int, int]]] = []
        self._rows = 0

    def add(self, frame: pl.DataFrame) -> None:
        numbered = frame.with_columns(row=pl.int_range(self._rows, self._rows + frame.height))
        for page in numbered.sort(TIME, "row").iter_slices(PAGE_ROWS):
            self._pages.append((page.item(0, TIME), _store(self._file, page)))
        self._rows += frame.height

    def __iter__(self) -> Iterator[pl.DataFrame]:
        pages = sorted(self._pages)
        held: list[pl.DataFrame] = []
        for start in range(0, len(pages), MERGED_PAGES):
            end = start + MERGED_PAGES
            held += [_load(self._file, place) for _, place in pages[start:end]]
            merged = pl.concat(held).sort(TIME, "row")
            # No page that is still on disk has a row from before its own first.
            unread = pages[end][0] if end < len(pages) else math.inf
            ready = int(merged[TIME].search_sorted(unread, "left"))
            held = [merged[ready:]]
            if ready:
                yield merged[:ready].drop("row")


def _store(file: IO[bytes], frame: pl.DataFrame) -> tuple[int, int]:
    # A slice of text would bring the whole block's buffers with it, in the newest format.
    data = frame.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()
    return file.tell(), file.write(data)


def _load(file: IO[bytes], place: tuple[int, int]) -> pl.DataFrame:
    file.seek(place[0])
    return pl.read_ipc(BytesIO(file.read(place[1])))
