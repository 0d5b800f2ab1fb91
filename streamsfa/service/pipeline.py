"""From the journal to the sinks: scoring, saving models, and carrying on after a crash.

The long jobs are generators, which the daemon advances between its looks at the sources. A broker
queues only so much, so input must be taken in even while a thousand models are saved.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from streamsfa.service.config.schema import Monitoring
from streamsfa.service.config.sources import Outline
from streamsfa.service.engine import Engine
from streamsfa.service.sinks.dispatch import Dispatcher
from streamsfa.service.store.database import Store
from streamsfa.service.store.journal import Journal
from streamsfa.service.store.span import Span

JOURNAL_BYTES = 16 << 20  # about two hundred thousand rows: a replay of a second or so
# It grows further for large models, so that saving them is a small part of what the disk takes.
JOURNAL_MODELS = 8  # times their size
MOST_JOURNAL_BYTES = 64 << 20  # unless they are larger still


class Pipeline:
    """Making one replays the journal."""

    def __init__(
        self,
        store: Store,
        journal: Journal,
        sinks: Dispatcher,
        monitoring: Monitoring,
        sources: Mapping[str, Outline],
    ) -> None:
        self._store, self._journal, self._sinks = store, journal, sinks
        self._through = journal.last
        self._unsaved = 0  # the size of the journal that has been scored
        # Under the settings of the run that wrote it, or the readings would not be the same.
        self.engine = Engine.as_stored(store, sources)
        for span in journal.replay(self.engine.saved, sinks.cuts):
            finish(self._hand_on(span))
        if repr(self.engine.monitoring) != repr(monitoring):  # the order of globs counts too
            self.save()
            del self.engine  # before the next is made, since a large fleet must not be held twice
            self.engine = Engine(store, monitoring, sources)
            with store.transaction(durable=True):
                store.set_fact("monitoring", asdict(monitoring))
        sinks.replayed(self.engine.states)

    def score(self, span: Span) -> Iterator[None]:
        yield from self._hand_on(span)
        models = self.engine.unsaved_bytes
        limit = max(JOURNAL_BYTES, models, min(JOURNAL_MODELS * models, MOST_JOURNAL_BYTES))
        if self._unsaved > limit or self.engine.removed:
            yield from self._save()

    def save(self) -> None:
        if self._unsaved:
            finish(self._save())

    def _hand_on(self, span: Span) -> Iterator[None]:
        self._sinks.begin(span.through)
        for output in self.engine.score(span):
            self._sinks.add(output, self.engine.states.get(output.asset))
            yield
        self._sinks.end()
        self._through, self._unsaved = span.through, self._unsaved + span.size

    def _save(self) -> Iterator[None]:
        self._sinks.sync()
        yield from self.engine.save(self._through)
        with self._store.transaction(durable=True):
            self.engine.delete_removed()
            self._journal.trim(self._through)
        self._unsaved = 0


def finish(job: Iterator[object]) -> None:
    """Run a generator to its end."""
    deque(job, maxlen=0)
