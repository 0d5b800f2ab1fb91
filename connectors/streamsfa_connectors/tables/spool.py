"""Putting a file's rows in time order, in constant memory."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import polars as pl

from streamsfa_connectors.tables.parser import TIME

PAGE_ROWS = 4_096  # a merge holds one page of each block
MERGED_PAGES = 16  # read between two sorts


def backwards(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield the rows from the last to the first."""
    with TemporaryFile() as file:
        places = [_store(file, frame.reverse()) for frame in frames]
        for place in reversed(places):
            yield _load(file, place)


def by_time(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield the rows in time order. Those with equal times keep theirs."""
    with TemporaryFile() as file:
        pages, count = [], 0
        for frame in frames:
            ordered = frame.with_row_index("row").cast({"row": pl.Int64}).sort(TIME, "row")
            for page in ordered.with_columns(pl.col("row") + count).iter_slices(PAGE_ROWS):
                pages.append((page.item(0, TIME), _store(file, page)))
            count += frame.height
        pages.sort()
        held: list[pl.DataFrame] = []
        for start in range(0, len(pages), MERGED_PAGES):
            end = start + MERGED_PAGES
            held += [_load(file, place) for _, place in pages[start:end]]
            merged = pl.concat(held, how="diagonal").sort(TIME, "row")
            # No page still on disk has a row from before its own first.
            ready = int(
                merged[TIME].search_sorted(pages[end][0] if end < len(pages) else np.inf, "left")
            )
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
