"""Messages on their way to one sink: kept until they have arrived, and never waited for."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from streamsfa.fleet.phrases import printable
from streamsfa.service.sinks import Busy, Kind, Message, Refusal, Sink
from streamsfa.service.sinks.queues import Queue, ReadingQueue, StatusQueue, StoredQueue
from streamsfa.service.sinks.settings import OUTBOX_MB
from streamsfa.service.store.database import Store
from streamsfa.views.overview import SinkState
from streamsfa_connectors.records import Reject

log = logging.getLogger(__name__)

SPARE_DISK_BYTES = 1 << 30  # a sink that is only slow may fall further behind, while this is free
STALLED_SECONDS = 30.0  # with no answer for this long, a sink counts as failing
FIRST_RETRY_SECONDS = 0.25
LAST_RETRY_SECONDS = 30.0
IDLE_SECONDS = 1.0  # between two looks at a connection that has nothing to carry


def queue_keys(slot: str) -> tuple[str, str]:
    """Return the keys of a sink's events and of its readings. Format 1 put both under the first."""
    return slot, f"{slot} readings"


class Outbox:
    """The daemon's thread puts messages in, and a thread of its own takes them to the sink.

    Events go first, then statuses, then readings, so that a backlog never delays an alarm.
    """

    def __init__(
        self,
        store: Store,
        slot: str,
        sink: Sink,
        fail: Callable[[Exception], None],
        most_bytes: int = OUTBOX_MB * 10**6,
    ) -> None:
        self.sink = sink
        self._store, self._fail, self._most_bytes = store, fail, most_bytes
        events, readings = queue_keys(slot)
        self._events, self._readings = StoredQueue(store, events), ReadingQueue(store, readings)
        self._statuses = StatusQueue()
        self._queues = self._events, self._statuses, self._readings
        # A sink that failed in the last run still does until it takes a reading, or else every
        # start would let its readings grow further past the bound.
        self._failing_fact = f"{slot} fails"
        self._failing: bool = store.fact(self._failing_fact, False)
        self._unproven = self._failing
        self._trouble = ""  # why the sink cannot be reached
        self._sending_since = math.inf
        self._retry_seconds = 0.0
        self._gathering = self._dropping = False
        self._dropped = 0
        self._room = max(most_bytes, self._readings.size)  # for readings, if the sink fails now
        self._news = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._deliver, name=slot, daemon=True)

    @property
    def through(self) -> int:
        """The journal entry up to which it needs no readings from a replay."""
        return self._readings.through

    @property
    def delivering(self) -> bool:
        """Whether messages wait, and the sink is taking them."""
        held_up = self._trouble or self._gathering or not self._thread.is_alive()
        return not held_up and any(queue.has_new for queue in self._queues)

    @property
    def state(self) -> SinkState:
        refusals = [queue.refusal for queue in self._queues if queue.has_refused]
        problems = [self._outage(), *refusals, "it cannot keep up" if self._dropping else ""]
        detail = next(filter(None, problems), self.sink.doubt)
        if self._dropping:
            detail += "; its oldest readings are being dropped"
        waiting = sum(map(len, self._queues))
        return SinkState(self.sink.name, not detail, detail, waiting, self._dropped)

    def start(self) -> None:
        self._thread.start()

    def put(self, through: int, kind: Kind, asset: str, lines: bytes) -> None:
        """Add messages, one a line, that came of the journal up to entry `through`."""
        (self._readings if kind == "reading" else self._events).put(through, kind, asset, lines)

    def commit(self, scored: int, statuses: Mapping[str, bytes | None]) -> None:
        """Inside the transaction that counts the journal as `scored`: let the messages go."""
        events = len(self._events)
        self._events.commit(scored)
        self._readings.commit(scored)
        if len(self._events) > events:  # if the sink was mended, the older ones must arrive first
            self._events.retry_at = 0.0
        if "status" in self.sink.kinds:
            for asset, body in statuses.items():
                self._statuses.put(asset, body)
        self._bound_readings()
        if any(self._queues):
            self._news.set()

    def sync(self) -> None:
        """Store the readings that only the journal could give again."""
        with self._store.transaction():
            self._readings.store_held()

    def stop(self) -> None:
        """Ask the thread to end after its present attempt. What is left stays stored."""
        self._closing.set()
        self._news.set()

    def join(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(deadline - time.monotonic())

    def _outage(self) -> str:
        stalled = time.monotonic() - self._sending_since > STALLED_SECONDS
        return self._trouble or ("it does not answer" if stalled else "")

    def _bound_readings(self) -> None:
        """Drop the oldest readings as new ones come, once they are too many and the sink fails."""
        size, most = self._readings.size, self._most_bytes
        failing = bool(self._unproven or self._outage() or self._readings.has_refused)
        if failing != self._failing:
            self._failing = failing
            self._store.set_fact(self._failing_fact, failing)
        if size <= most or not (failing or self._tight()):
            self._room, self._dropping = max(most, size), False
        elif dropped := self._readings.shrink(self._room):
            if not self._dropping:
                log.warning("%s: its outbox is full; dropping the oldest readings", self.sink.name)
            self._dropped, self._dropping = self._dropped + dropped, True

    def _tight(self) -> bool:
        return shutil.disk_usage(self._store.path).free < SPARE_DISK_BYTES

    def _deliver(self) -> None:
        try:
            while not self._closing.is_set():
                self._news.clear()
                if not self._send_next():
                    self._news.wait(IDLE_SECONDS)
        except Exception as error:  # the store's, since `_offer` handles the sink's
            self._fail(error)
        finally:
            self.sink.close()

    def _send_next(self) -> bool:
        """Offer the most urgent messages. Return False if there is nothing to do but wait."""
        for queue in self._queues:
            has_new = queue.has_new  # first, since a commit of new events makes a retry due
            if queue.has_refused and time.monotonic() >= queue.retry_at:
                self._send(queue, refused=True)
                return True
            if has_new:
                self._gather()
                self._send(queue, refused=False)
                return True
        return self._offer([]) is None

    def _gather(self) -> None:
        if seconds := self.sink.gathering_seconds():
            self._gathering = True
            self._closing.wait(seconds)  # a stop sends them at once
            self._gathering = False

    def _send(self, queue: Queue, refused: bool) -> None:
        with self._store.transaction():
            messages = queue.take(refused, self.sink.batch_bytes)
        answers = self._offer(messages) or []
        kept = [answer is not None and not answer.final for answer in answers]
        # Refused messages rest for a while: the first of them, and after a retry that moved none.
        if any(kept) and (all(kept) if refused else not queue.has_refused):
            reason = next(it.reason for it in answers if it and not it.final)
            if not refused:
                log.warning("%s: %s; the message is kept and retried", self.sink.name, reason)
            queue.rest(reason, _longer(queue.rest_seconds if refused else 0.0))
        rejects = [
            Reject(self.sink.name, answer.reason, message.body)
            for message, answer in zip(messages, answers, strict=False)
            if answer and answer.final
        ]
        with self._store.transaction():
            queue.settle(kept)
            self._unproven &= not (kept and queue is self._readings)
            if rejects:
                log.warning("%s: %s; it is given up", self.sink.name, printable(rejects[0].reason))
                self._store.add_dead_letters(time.time(), rejects)
                self._dropped += len(rejects)

    def _offer(self, messages: list[Message]) -> Sequence[Refusal | None] | None:
        """Return the sink's answers. If it cannot be reached, wait a while and return None."""
        self._sending_since = time.monotonic()
        try:
            self.sink.keep_alive()
            answers = self.sink.send(messages) if messages else []
        except EOFError:  # nobody will read standard output again, which ends the daemon
            raise
        except Exception as error:  # whatever a sink's library raises, the others go on
            # An unforeseen error is not quoted, since it may hold a secret.
            trouble = (isinstance(error, OSError) and str(error)) or type(error).__name__
            if not self._trouble:
                log.warning("%s: %s; its messages are kept and retried", self.sink.name, trouble)
            self._trouble = trouble
            self._retry_seconds = _longer(self._retry_seconds)
            asked = error.seconds if isinstance(error, Busy) else 0.0
            self._closing.wait(max(self._retry_seconds, asked))
            return None
        finally:
            self._sending_since = math.inf
        if self._trouble:
            log.info("%s is answering again", self.sink.name)
        self._trouble, self._retry_seconds = "", 0.0
        return answers


def _longer(seconds: float) -> float:
    return min(max(2 * seconds, FIRST_RETRY_SECONDS), LAST_RETRY_SECONDS)
