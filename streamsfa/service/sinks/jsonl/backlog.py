"""The readings that wait in the store while a JSON Lines file cannot be written."""

import contextlib
import logging
from collections.abc import Iterator

from streamsfa.service.sinks.outbox import queue_keys
from streamsfa.service.sinks.queues import StoredQueue
from streamsfa.service.store.database import Store
from streamsfa.views.overview import SinkState

log = logging.getLogger(__name__)

BATCH_BYTES = 4 << 20  # handed to the file between two looks at the sources


class Backlog:
    def __init__(self, store: Store, slot: str, name: str, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        _, key = queue_keys(slot)
        self._store, self._mark, self._name = store, f"mark of {key}", name
        # The last journal entry whose readings it has taken whole. A replay gives the later ones.
        self.through: int = min(store.fact(self._mark, 0), store.fact("scored", 0))
        with store.transaction():
            store.execute("DELETE FROM outbox WHERE sink = ? AND through > ?", key, self.through)
        self._queue = StoredQueue(store, key)
        self._trouble = ""
        self._dropped, self._dropping = 0, False

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def state(self) -> SinkState:
        dropping = "; its oldest readings are being dropped" if self._dropping else ""
        detail = self._trouble + dropping
        return SinkState(self._name, not detail, detail, len(self), self._dropped)

    def failed(self, trouble: str) -> None:
        if not self._trouble:
            log.warning("%s; its readings are kept and retried", trouble)
        self._trouble = trouble

    def put(self, through: int, lines: bytes) -> None:
        self._queue.put(through, "reading", "", lines)

    def commit(self, through: int) -> None:
        """Keep what was put, which completes the journal up to this entry."""
        with self._store.transaction():
            self._queue.commit(through)
            self._store.set_fact(self._mark, through)
            dropped = self._queue.shrink(self._most_bytes) if self._trouble else 0
        if dropped:
            if not self._dropping:
                log.warning("%s: its outbox is full; dropping the oldest readings", self._name)
            self._dropped, self._dropping = self._dropped + dropped, True

    def oldest(self) -> list[bytes]:
        """Return the next batch of lines, which stay until they are `written`."""
        with self._store.transaction():
            messages = self._queue.take(refused=False, size=BATCH_BYTES)
            self._queue.settle([])
        return [message.body + b"\n" for message in messages]

    @contextlib.contextmanager
    def written(self) -> Iterator[None]:
        """Let go of that batch, in a transaction that the caller adds to."""
        with self._store.transaction(durable=True):
            self._queue.settle([False] * len(self._queue.take(refused=False, size=BATCH_BYTES)))
            yield
        if self._trouble:
            log.info("%s can be written again", self._name)
        self._trouble, self._dropping = "", False
