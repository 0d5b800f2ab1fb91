"""Gathering interleaved input by asset, so that each is scored in few, long batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from streamsfa_connectors.records import Records, Waveform

ITEM_BYTES = 300  # what an item takes in memory beside its numbers
BYTES_AN_ASSET = 256 << 10  # thousands of rows, over which the cost of a call vanishes
MOST_BYTES = 8 << 20  # for all assets together
BATCH_ROWS = 1024  # scored at a time, which bounds the memory of their JSON


class _OfAnAsset(Protocol):
    @property
    def asset(self) -> str: ...


Item = TypeVar("Item", bound=_OfAnAsset)


class Gathering(Generic[Item]):
    """Each asset's items stay in order. Those that are not `Records` pass through as they are."""

    def __init__(self, most_bytes: int = MOST_BYTES, batch_rows: int = BATCH_ROWS) -> None:
        self.items: dict[str, list[Item]] = {}
        self.size = 0  # in bytes
        self._most_bytes, self._batch_rows = most_bytes, batch_rows

    def add(self, items: Sequence[Item]) -> None:
        size = ITEM_BYTES * len(items)
        for item in items:
            self.items.setdefault(item.asset, []).append(item)
            if isinstance(item, Records):
                size += item.values.nbytes
            elif isinstance(item, Waveform):
                size += item.samples.nbytes
        self.size += size

    @property
    def full(self) -> bool:
        return self.size > min(self._most_bytes, BYTES_AN_ASSET * len(self.items))

    def batches(self) -> Iterator[Item]:
        """Start afresh, and return all that was gathered, asset by asset."""
        gathered, self.items, self.size = self.items, {}, 0
        return (batch for items in gathered.values() for batch in joined(items, self._batch_rows))


def joined(items: Iterable[Any], batch_rows: int = BATCH_ROWS) -> Iterator[Any]:
    """Yield one asset's items, with neighbouring records of one form joined into batches."""
    for shape, alike in groupby(items, form):
        run = list(alike)
        yield from run if shape is None else _recut(run, batch_rows)


def form(item: object) -> object:
    """Return what records must share to be joined, or None for any other item."""
    if not isinstance(item, Records):
        return None
    flags = item.partial, item.arrival, item.backlog, item.from_file
    return item.channels, item.times is None, flags, item.units


def _recut(run: list[Records], batch_rows: int) -> Iterator[Records]:
    first = run[0]
    values, times = first.values, first.times
    if len(run) == 1 and len(values) <= batch_rows:
        yield first
        return
    if len(run) > 1:
        values = np.concatenate([records.values for records in run])
        if times is not None:
            times = np.concatenate([records.times for records in run])
    for start in range(0, len(values), batch_rows):
        rows = slice(start, start + batch_rows)
        yield replace(first, values=values[rows], times=None if times is None else times[rows])
