"""Handing each output to everything that wants it, once, also when the journal is replayed."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import get_args

from streamsfa.fleet.encode import reading_lines
from streamsfa.fleet.output import Output
from streamsfa.service.config.loading import Config
from streamsfa.service.logbook import Logbook
from streamsfa.service.sinks import Kind
from streamsfa.service.sinks.catalog import make_sinks
from streamsfa.service.sinks.jsonl.file import JsonlFile
from streamsfa.service.sinks.mqtt.statuses import Statuses
from streamsfa.service.sinks.notices import Failures
from streamsfa.service.sinks.outbox import Outbox
from streamsfa.service.sinks.slots import Claim, assign_slots
from streamsfa.service.store.database import DEAD_LETTERS_KEPT, Store
from streamsfa.service.store.history import History
from streamsfa.views.overview import AssetState, SinkState, SourceState
from streamsfa_connectors.records import Reject

REFRESH_SECONDS = 10.0  # the most that a retained status lags the asset's last reading
CLOSE_SECONDS = 5.0  # for all sinks to finish their present attempt


class Dispatcher:
    """Opens a config's sinks. `fail` is called, from any thread, when the daemon cannot go on."""

    def __init__(
        self,
        config: Config,
        store: Store,
        logbook: Logbook,
        history: History | None,
        fail: Callable[[Exception], None],
    ) -> None:
        self.rows = 0
        self._store, self._logbook, self._history = store, logbook, history
        self._files: dict[str, JsonlFile] = {}
        self._outboxes: list[Outbox] = []
        self._scored: int = store.fact("scored", 0)  # the last entry whose outputs were handed on
        self._through = 0  # the last entry of the span that is being scored
        self._lacking_files: list[JsonlFile] = []  # those that do not have that span's readings yet
        self._lacking_outboxes: list[Outbox] = []
        self._rejects: deque[Reject] = deque(maxlen=DEAD_LETTERS_KEPT)
        self._reject_count = 0
        self._statuses = Statuses()
        self._refreshed_at = 0.0
        self._failures = Failures()
        with contextlib.ExitStack() as opened:
            opened.callback(self.close)
            self._open(config, fail)
            opened.pop_all()
        self._of_kind = {
            kind: [outbox for outbox in self._outboxes if kind in outbox.sink.kinds]
            for kind in get_args(Kind)
        }

    @property
    def cuts(self) -> set[int]:
        """The journal entries up to which one sink or another has everything."""
        takers: list[JsonlFile | Outbox] = [*self._files.values(), *self._of_kind["reading"]]
        return {self._scored, *(taker.through for taker in takers)}

    @property
    def delivering(self) -> bool:
        return any(outbox.delivering for outbox in self._outboxes)

    @property
    def states(self) -> list[SinkState]:
        files = (file.backlog.state for file in self._files.values())
        return [*files, *(outbox.state for outbox in self._outboxes)]

    def begin(self, through: int) -> None:
        """Get ready for the outputs of a span that ends at this journal entry."""
        self._through = through
        self._lacking_files = [file for file in self._files.values() if file.through < through]
        self._lacking_outboxes = [box for box in self._of_kind["reading"] if box.through < through]
        for file in self._lacking_files:
            file.begin(through)

    def add(self, output: Output, state: AssetState | None) -> None:
        """Take an output of that span. `state` is None if the asset is not, or no longer, known."""
        if self._history:
            self._history.add(output)
        if output.readings is not None and (self._lacking_files or self._lacking_outboxes):
            lines = reading_lines(output)
            for file in self._lacking_files:
                file.write(output.asset, int(output.readings.seq[0]), output.readings.rows, lines)
            for outbox in self._lacking_outboxes:
                outbox.put(self._through, "reading", output.asset, lines)
        if self._through <= self._scored:  # a replay of what was handed on
            return
        self.rows += 0 if output.readings is None else output.readings.rows
        self._logbook.output(output)
        self._rejects += output.rejects
        self._reject_count += len(output.rejects)
        for event in output.events:
            for outbox in self._of_kind["event"]:
                if body := outbox.sink.encode(event, state):
                    outbox.put(self._through, "event", event.asset, body + b"\n")
        if self._of_kind["status"]:
            self._statuses.note(output.asset, state, eventful=bool(output.events))

    def end(self) -> None:
        """Put on record that the span's outputs were handed on."""
        for file in self._lacking_files:
            file.end()
        if self._through > self._scored:
            self._scored = self._through
            self._commit()

    def replayed(self, states: Mapping[str, AssetState]) -> None:
        """Go live: tell the sinks where each asset stands, and start delivering."""
        for file in self._files.values():
            file.replayed({name: state.seq for name, state in states.items()})
        self._through = self._scored
        if self._of_kind["status"]:
            for name, state in states.items():
                self._statuses.note(name, state)
        self._refresh()
        for outbox in self._outboxes:
            outbox.start()

    def watch(self, now: float, sources: Sequence[SourceState]) -> None:
        """Retry files, refresh the retained statuses, and tell people of what fails."""
        for file in self._files.values():
            file.retry(now)
        if now - self._refreshed_at < REFRESH_SECONDS or self._through > self._scored:
            return
        self._refreshed_at = now
        notices = list(self._failures.look(now, sources, self.states))
        for outbox in self._of_kind["notice"]:
            for notice in notices:
                if notice.subject != f"sink {outbox.sink.name}":
                    outbox.put(self._scored, "notice", "", notice.encoded() + b"\n")
        self._refresh()

    def sync(self) -> None:
        """Make durable all that the journal could give again, so that it can be trimmed."""
        for file in self._files.values():
            file.sync()
        if self._history:
            self._history.flush()
        self._refresh()  # a stop comes this way too, and should leave the last statuses
        for outbox in self._outboxes:
            outbox.sync()

    def close(self) -> None:
        for outbox in self._outboxes:
            outbox.stop()
        deadline = time.monotonic() + CLOSE_SECONDS
        for outbox in self._outboxes:
            outbox.join(deadline)
        for file in self._files.values():
            file.close()

    def _open(self, config: Config, fail: Callable[[Exception], None]) -> None:
        sinks = make_sinks(config, self._store.fact("id"))
        slots = assign_slots(self._store, [*map(Claim.of, config.sink, sinks, sinks.values())])
        for slot, table, (name, sink) in zip(slots, config.sink, sinks.items(), strict=True):
            if isinstance(sink, Path):
                assert table.type == "jsonl"
                self._files[name] = JsonlFile(self._store, slot, name, sink, table)
            else:
                self._outboxes.append(Outbox(self._store, slot, sink, fail, table.outbox_bytes))

    def _refresh(self) -> None:
        self._statuses.refresh()
        self._commit()

    def _commit(self) -> None:
        statuses = self._statuses.take_due()
        with self._store.transaction():
            self._store.set_fact("scored", self._scored)
            for outbox in self._outboxes:
                outbox.commit(self._scored, statuses)
            if self._rejects:
                self._store.add_dead_letters(time.time(), list(self._rejects), self._reject_count)
        self._rejects.clear()
        self._reject_count = 0
