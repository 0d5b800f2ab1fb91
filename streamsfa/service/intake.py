"""Taking input from the sources and into the journal, which is what lets them acknowledge it."""

import logging
import select
import socket
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from streamsfa.fleet.gathering import MOST_BYTES
from streamsfa.fleet.phrases import printable
from streamsfa.service.cadence import FILE_ROWS, WINDOW_ROWS, Cadence
from streamsfa.service.logbook import Logbook
from streamsfa.service.store.database import Store
from streamsfa.service.store.journal import Journal
from streamsfa.service.store.span import Arrival, Control, Item, Span
from streamsfa.views.overview import SourceState
from streamsfa_connectors.records import Delivery, Records, Source

log = logging.getLogger(__name__)

REST_SECONDS = 0.2  # between looks at a source that had nothing and cannot wake the loop
LONGEST_REST_SECONDS = 1.0
REST_FACTOR = 100  # times the look itself, so that watching a thousand files costs little
MAX_IGNORED = 1000  # fields remembered for a source


@dataclass(slots=True)
class _Watched:
    slot: str
    name: str
    source: Source
    rested: float = 0.0  # when it has had a rest since the last look
    has_more: bool = False  # perhaps, since that look found something
    ignored: dict[str, str] = field(default_factory=dict)

    @property
    def pushes(self) -> bool:
        """Whether its input comes unasked, as from a connected broker."""
        return self.source.fileno() is not None


class Intake:
    """`span` holds what is in the journal and has not been taken for scoring."""

    def __init__(
        self,
        store: Store,
        journal: Journal,
        logbook: Logbook,
        sources: Mapping[str, tuple[str, Source]],
        assets_of: Callable[[str], list[str]],
    ) -> None:
        self.span = Span()
        self.span_began = 0.0
        self.behind_at = 0.0  # when a source last gave so much at once that more may be queued
        self._store, self._journal, self._logbook = store, journal, logbook
        self._assets_of = assets_of  # a source's slot
        self._watched: list[_Watched] = []
        alike: Counter[str] = Counter()
        for slot, (address, source) in sources.items():
            alike[address] += 1
            name = f"{address} ({alike[address]})" if alike[address] > 1 else address
            self._watched.append(_Watched(slot, name, source))
        self._gathered: list[tuple[_Watched, Delivery]] = []
        self._cadence = Cadence()

    @property
    def finished(self) -> bool:
        return all(each.source.health.finished for each in self._watched)

    @property
    def connected(self) -> bool:
        return all(each.source.health.ok for each in self._watched)

    @property
    def waiting(self) -> set[str]:
        """The assets with input that has not been scored."""
        assets = {*self.span.items}
        for _, delivery in self._gathered:
            assets.update(item.asset for item in delivery.records)
            assets.update(*(batch.assets for batch in delivery.interleaved))
        return assets

    @property
    def states(self) -> list[SourceState]:
        return [
            SourceState(each.name, replace(each.source.health), each.ignored.copy(), each.slot)
            for each in self._watched
        ]

    def start(self) -> None:
        for each in self._watched:
            each.source.start(self._store.positions(each.slot))

    def poll(self, now: float, busy: bool) -> None:
        """Gather what is ready, and commit it when that is due. `busy` is while scoring."""
        for each in self._watched:
            source = each.source
            if not self._wants(each, now, busy):
                continue
            began, first = time.monotonic(), not each.rested
            delivery = source.poll()
            rest = max(REST_SECONDS, REST_FACTOR * (time.monotonic() - began))
            each.rested, each.has_more = now + min(rest, LONGEST_REST_SECONDS), bool(delivery)
            if delivery:
                self._gather(each, delivery, now)
            if first:
                log.info("%s", printable(source.health.detail))
        if now >= self._cadence.due:
            self.commit(now)

    def commit(self, now: float, controls: Sequence[Control] = ()) -> None:
        """Make what was gathered durable, with the positions that it came from, and say so."""
        gathered, self._gathered = self._gathered, []
        if not gathered and not controls:
            return
        arrival = time.time()
        entries: dict[str | None, list[Item]] = {}  # by source
        positions: dict[str, dict[str, str | None]] = {}
        for each, delivery in gathered:
            positions.setdefault(each.slot, {}).update(delivery.positions)
            entries.setdefault(each.slot, []).extend(self._items(each.slot, delivery, arrival))
        entries[None] = list(controls)
        rejects = [reject for _, delivery in gathered for reject in delivery.rejects]
        if not self.span.items:
            self.span_began = now
        with self._store.transaction(durable=True):
            made = [(Arrival(arrival, slot), items) for slot, items in entries.items() if items]
            ids = [self._journal.append(*entry) for entry in made]
            for slot, changes in positions.items():
                self._store.set_positions(slot, changes)
            if rejects:
                self._store.add_dead_letters(arrival, rejects)
        for each in self._watched:
            each.source.confirm()
        self._cadence.committed(now)
        self._logbook.rejects(rejects)
        for number, entry in zip(ids, made, strict=True):
            self.span.add_entry(number, *entry)

    def take(self) -> Span:
        span, self.span = self.span, Span()
        return span

    def wait(self, longest: float, wake: socket.socket) -> bool:
        """Sleep until there may be input or a byte on `wake`. Return False if none came."""
        now = time.monotonic()
        due = self._cadence.due
        poller = select.poll()
        poller.register(wake, select.POLLIN)
        for each in self._watched:
            if each.source.health.finished:
                continue
            if (descriptor := each.source.fileno()) is None:
                due = min(due, now if each.has_more else each.rested)
            else:
                poller.register(descriptor, select.POLLIN)
        ready = dict(poller.poll(1000 * max(0.0, min(due - now, longest))))
        if wake.fileno() in ready:
            wake.recv(1)
        return bool(ready) or due <= now

    def close(self) -> None:
        for each in self._watched:
            each.source.close()

    def _wants(self, each: _Watched, now: float, busy: bool) -> bool:
        if each.source.health.finished or self.span.size > MOST_BYTES:
            return False
        # Files lose nothing by waiting for the scoring to catch up, unlike a broker in a burst.
        ready = now >= each.rested or (each.has_more and not busy)
        return each.pushes or (ready and not self.span.full)

    def _items(self, slot: str, delivery: Delivery, time: float) -> list[Item]:
        before: list[Item] = []
        after: list[Item] = []
        for notice in delivery.notices:
            assets = [notice.asset] if notice.asset else self._assets_of(slot)
            controls = [Control(notice.kind, a, time, notice.cause, notice.rows) for a in assets]
            (after if notice.kind == "offline" else before).extend(controls)
            if notice.kind == "hole" and not assets:
                self._logbook.note("rows are missing", notice.cause)
        return [*before, *delivery.interleaved, *delivery.records, *after]

    def _gather(self, each: _Watched, delivery: Delivery, now: float) -> None:
        self._gathered.append((each, delivery))
        rows = len(delivery.rejects) + sum(len(batch.assets) for batch in delivery.interleaved)
        for item in delivery.records:  # a waveform is large enough for a commit of its own
            rows += len(item.values) if isinstance(item, Records) else FILE_ROWS
        self._cadence.gathered(now, rows, each.pushes)
        if rows >= WINDOW_ROWS // 2:
            self.behind_at = now
        for name, why in delivery.ignored.items():
            if name not in each.ignored and len(each.ignored) < MAX_IGNORED:
                each.ignored[name] = why
                self._logbook.note(each.name, f"leaving out {name!r}: {why}")
