"""All that can change a reading, in order: stored before it is scored, replayed after a crash.

A row of input is some thousand times smaller than a model, so models need saving only rarely.
"""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from streamsfa.core import archive
from streamsfa.service.store.database import Store
from streamsfa.service.store.span import Arrival, Control, Item, OfAnAsset, Span, by_asset
from streamsfa_connectors.records import Interleaved, Records, Waveform

# An entry of a trickle is compressed, to spare the disk. Its numbers go as text, which then takes
# half the room, since sensors send few digits.
FEW_NUMBERS = 500
_KIND = "journal entry"


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        newest = store.execute("SELECT coalesce(max(id), 0) FROM journal")[0][0]
        self.last: int = max(newest, store.fact("scored", 0))  # ids go on rising after a trim

    @property
    def empty(self) -> bool:
        return not self._store.execute("SELECT 1 FROM journal LIMIT 1")

    def append(self, arrival: Arrival, items: Sequence[Item]) -> int:
        """Add an entry, as part of the store's transaction, and return its id."""
        data = _pack(arrival, items)
        self._store.execute("INSERT INTO journal VALUES (?, ?)", self.last + 1, data)
        self.last += 1
        return self.last

    def trim(self, through: int) -> None:
        self._store.execute("DELETE FROM journal WHERE id <= ?", through)

    def replay(self, saved: Mapping[str, int], cuts: Collection[int] = ()) -> Iterator[Span]:
        """Yield the entries again, without those up to which an asset was `saved`.

        No span reaches across one of the `cuts`.
        """
        span, last_saved = Span(), max(saved.values(), default=0)
        first = self._store.execute("SELECT min(id) FROM journal")[0][0] or self.last + 1
        for entry in range(first, self.last + 1):
            try:
                [(data,)] = self._store.execute("SELECT data FROM journal WHERE id = ?", entry)
                arrival, items = _unpack(data)
            except (ValueError, zlib.error) as error:
                raise self._store.damaged(f"journal entry {entry} cannot be read") from error
            if entry <= last_saved:
                items = [item for item in _apart(items) if entry > saved.get(item.asset, 0)]
            span.add_entry(entry, arrival, items)
            if span.full or entry in cuts or entry == self.last:
                yield span
                span = Span()


def _apart(items: Sequence[Item]) -> Iterator[OfAnAsset]:
    for item in items:
        yield from by_asset([item]) if isinstance(item, Interleaved) else [item]


def _pack(arrival: Arrival, items: Sequence[Item]) -> bytes:
    """Each item is a list that starts with its kind and assets. Its numbers go in one array."""
    channels: dict[tuple[str, ...], int] = {}  # a fleet's assets mostly share theirs
    heads: list[tuple[object, ...]] = []
    arrays: list[Any] = [np.empty(0)]
    for each in items:
        assets, item = (each.assets, each.rows) if isinstance(each, Interleaved) else (None, each)
        if isinstance(item, Control):
            heads.append((item.action, item.asset, item.time, item.text, item.amount))
            continue
        if isinstance(item, Records):
            kind, values, timed = "records", item.values, item.times is not None
            extras: tuple[object, ...] = (timed, item.partial)
            arrays += (values, item.times) if timed else (values,)
        else:
            kind, values = "waveform", item.samples
            extras = (item.sample_rate, item.time, item.continuous)
            arrays.append(values)
        if item.from_file or item.units:
            extras += (item.from_file, item.units and dict(item.units))
        which = channels.setdefault(item.channels, len(channels))
        head = kind, assets or item.asset, which, len(values), item.arrival, item.backlog
        heads.append(head + extras)
    fields = {**arrival._asdict(), "channels": list(channels), "items": heads}
    numbers = np.concatenate(arrays, None, dtype="<f8")
    if len(numbers) > FEW_NUMBERS:
        return archive.pack(_KIND, fields, {"numbers": numbers})
    digits = np.frombuffer(to_json(numbers.tolist()), np.uint8)
    return zlib.compress(archive.pack(_KIND, fields, {"digits": digits}), 1)


def _unpack(data: bytes) -> tuple[Arrival, list[Item]]:
    """Format 1 has no source, and its lists end sooner."""
    whole = data if data.startswith(archive.MAGIC) else zlib.decompress(data)
    fields, arrays = archive.unpack(_KIND, whole)
    known = [tuple(names) for names in fields["channels"]]
    digits = arrays.get("digits")
    numbers = arrays["numbers"] if digits is None else np.array(from_json(digits.tobytes()), float)
    items: list[Item] = []
    for kind, asset, *head in fields["items"]:
        if kind not in ("records", "waveform"):
            items.append(Control(kind, asset, *(head or [fields["time"]])))
            continue
        which, rows, arrival, backlog, *extras = head
        channels = known[which]
        count = rows * len(channels)
        values, numbers = numbers[:count].reshape(rows, len(channels)), numbers[count:]
        if kind == "records":
            timed, partial, *more = extras
            times, numbers = (numbers[:rows], numbers[rows:]) if timed else (None, numbers)
            rest: tuple[Any, ...] = channels, values, times, partial, arrival, backlog, *more
            many = isinstance(asset, list)
            items.append(Interleaved(asset, Records("", *rest)) if many else Records(asset, *rest))
        else:
            rate, time, continuous, *more = extras
            flags = continuous, arrival, backlog
            items.append(Waveform(asset, channels, values, rate, time, *flags, *more))
    return Arrival(fields["time"], fields.get("source")), items
