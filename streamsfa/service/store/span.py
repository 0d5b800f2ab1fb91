"""Consecutive entries of the journal, gathered by asset for scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse
from typing import Literal, NamedTuple

import numpy as np

from streamsfa.fleet.gathering import ITEM_BYTES, Gathering, form, joined
from streamsfa_connectors.records import Interleaved, Records, Waveform

Command = Literal["ack", "accept", "undo", "rebaseline", "mute", "unmute", "remove"]
Action = Command | Literal["flush", "silent", "offline", "hole", "interrupted"]

ROW_BYTES = 32  # what an interleaved row's time and asset take beside its values


@dataclass(frozen=True, slots=True)
class Control:
    """A person's command, a timeout or a source's notice. It is journalled as rows are."""

    action: Action
    asset: str
    time: float = 0.0  # by the daemon's clock
    text: str | None = None  # a person's note, or a notice's cause
    # mute: its seconds. hole: its rows. silent: the `last_seen` that it was judged by.
    amount: float | None = None


OfAnAsset = Records | Waveform | Control
Item = OfAnAsset | Interleaved


class Arrival(NamedTuple):
    time: float  # by the daemon's clock
    source: str | None = None  # its slot


class Span(Gathering[OfAnAsset]):
    """Interleaved rows are piled up as they come, and sorted by asset as late as can be."""

    def __init__(self) -> None:
        super().__init__()
        self.through = 0  # the last entry's id
        self.first: dict[str, Arrival] = {}  # of each asset's rows
        self.last: dict[str, Arrival] = {}
        self._piles: dict[str, list[Interleaved]] = {}  # by the form of their rows
        self._pile_of: dict[str, str] = {}  # an asset's rows there come after its `items`

    def add_entry(self, entry: int, arrival: Arrival, items: Sequence[Item]) -> None:
        heard: dict[str, Arrival] = {}
        for item in items:
            if isinstance(item, Interleaved):
                self._pile_up(item)
                heard |= dict.fromkeys(item.assets, arrival)
                continue
            if item.asset in self._pile_of:
                self._sort()
            self.add([item])
            if not isinstance(item, Control):
                heard[item.asset] = arrival
        for asset in filterfalse(self.first.__contains__, heard):
            self.first[asset] = arrival
            self.items.setdefault(asset, [])
        self.through = entry
        self.last.update(heard)

    def batches(self) -> Iterator[OfAnAsset]:
        """Yield each asset's items in order, with its records joined."""
        self._sort()
        for items in self.items.values():
            yield from joined(items)

    def _pile_up(self, batch: Interleaved) -> None:
        pile = repr(form(batch.rows))
        if not {None, pile}.issuperset(map(self._pile_of.get, batch.assets)):
            self._sort()
        self._piles.setdefault(pile, []).append(batch)
        self._pile_of |= dict.fromkeys(batch.assets, pile)
        self.size += batch.rows.values.nbytes + ROW_BYTES * len(batch.assets)

    def _sort(self) -> None:
        for pile in self._piles.values():
            for records in by_asset(pile):
                self.items.setdefault(records.asset, []).append(records)
                self.size += ITEM_BYTES
        self._piles, self._pile_of = {}, {}


def by_asset(batches: Sequence[Interleaved]) -> Iterator[Records]:
    """Yield each asset's rows from batches of one form."""
    assets = [*chain.from_iterable(batch.assets for batch in batches)]
    numbers = {asset: number for number, asset in enumerate(dict.fromkeys(assets))}
    owners = np.fromiter(map(numbers.__getitem__, assets), int, len(assets))
    order = owners.argsort(kind="stable")
    [rows] = joined([batch.rows for batch in batches], len(assets))
    values, times = rows.values[order], None if rows.times is None else rows.times[order]
    flags = rows.partial, rows.arrival, rows.backlog, rows.from_file, rows.units
    ends = np.bincount(owners).cumsum().tolist()
    for asset, own in zip(numbers, map(slice, [0, *ends], ends), strict=True):
        own_times = None if times is None else times[own]
        yield Records(asset, rows.channels, values[own], own_times, *flags)
