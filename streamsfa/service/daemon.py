"""The daemon: one loop that journals input, scores it and hands the results on."""

import contextlib
import logging
import socket
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Self

from streamsfa.fleet.phrases import counted, printable
from streamsfa.service import control
from streamsfa.service.config import sources
from streamsfa.service.config.loading import Config
from streamsfa.service.intake import Intake
from streamsfa.service.logbook import Logbook
from streamsfa.service.pipeline import Pipeline, finish
from streamsfa.service.requests import Request, RequestQueue
from streamsfa.service.signals import Systemd
from streamsfa.service.sinks.dispatch import Dispatcher
from streamsfa.service.store import folder
from streamsfa.service.store.database import Store
from streamsfa.service.store.history import History
from streamsfa.service.store.journal import Journal
from streamsfa.service.store.span import Command, Control
from streamsfa.service.timeouts import Timeouts
from streamsfa.service.warmup import warm_up
from streamsfa.views.overview import DEAD_LETTERS_SHOWN, Counters, Overview

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.5  # between looks at the timeouts and the health of sources and sinks
LULL_SECONDS = 0.005  # with no input for this long, what waits is scored
SPAN_SECONDS = 1.0  # and under steady input, at least this often
WORK_SECONDS = 0.001  # of scoring or saving, between two looks at the sources
REQUEST_SECONDS = 60.0  # room for compiling the kernels on a small box
DRAIN_SECONDS = 5.0  # that a slow sink may delay a stop


class Daemon:
    """Making one locks the state folder and replays its journal. `run` ends by closing it.

    `stop`, `overview`, `submit`, `spectra` and `history` are for other threads too.
    """

    def __init__(self, config: Config) -> None:
        self._stopping = False
        self._failure: Exception | None = None
        self._requests = RequestQueue()
        self._work: Iterator[None] | None = None
        self._lag = 0.0
        self._looked = 0.0
        self._warnings: dict[str, str] = {}
        self._warned_at = 0  # the count of assets
        self._systemd = Systemd()
        self._logbook = Logbook()
        self._history: History | None = None
        with contextlib.ExitStack() as opened:
            self._open(config, opened)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._opened.close()

    @property
    def history(self) -> History:
        if self._history is None:
            raise ValueError("a history is kept only when the config has a [web] table")
        return self._history

    def run(self) -> None:
        """Work until `stop` is called or every source has finished."""
        with self:
            self._intake.commit(time.monotonic(), self._timeouts.ended_mutes())
            self._intake.start()
            self._systemd.notify("READY=1")
            while not self._stopping and not self._intake.finished:
                self._turn()
            self._systemd.notify("STOPPING=1")
            self._wind_down()

    def stop(self) -> None:
        """Ask `run` to end. A signal handler may call this."""
        self._stopping = True
        self._wake()

    def overview(self) -> Overview:
        sources, sinks = self._intake.states, self._sinks.states
        counters = Counters(
            rows=self._sinks.rows,
            drops=dict(self._logbook.drops),
            reconnects=sum(source.health.reconnects for source in sources),
            lag=self._lag,
            outbox=sum(sink.waiting for sink in sinks),
        )
        return Overview(
            assets=list(self._pipeline.engine.states.values()),
            sources=sources,
            sinks=sinks,
            dead_letters=self._store.dead_letters(DEAD_LETTERS_SHOWN),
            dead_letter_count=self._store.dead_letter_count(),
            counters=counters,
            since_turn=time.monotonic() - self._turned,
            warnings=[*self._warnings.values()],
        )

    def spectra(self, asset: str) -> list[dict[str, Any]]:
        return self._pipeline.engine.fleet.spectra(asset)

    def submit(self, command: Command, asset: str, note: str = "", seconds: float = 0.0) -> str:
        """Carry out a `Request`, and say what it did. A ValueError says why it did nothing."""
        request = Request(command, asset, note, seconds)
        self._requests.put(request)
        if self._stopping:
            raise OSError("the daemon is stopping; try again in a moment")
        self._wake()
        try:
            return request.answer.result(REQUEST_SECONDS)
        except TimeoutError:
            raise OSError("the daemon is busy, and will carry this out when it can") from None

    def _open(self, config: Config, opened: contextlib.ExitStack) -> None:
        config.monitor.check()
        opened.enter_context(folder.lock(config.state_dir))
        self._sleeper, self._waker = map(opened.enter_context, socket.socketpair())
        self._store = store = Store(config.state_dir)
        opened.callback(store.close)
        slots = sources.assign_slots(store, config.source)
        made = {
            slot: (
                sources.address(settings),
                sources.make_source(config, settings, sources.client_id(store, slot)),
            )
            for slot, settings in slots.items()
        }
        if config.web:
            self._history = opened.enter_context(contextlib.closing(History(config.state_dir)))
        journal = Journal(store)
        self._sinks = Dispatcher(config, store, self._logbook, self._history, self._fail)
        opened.callback(self._sinks.close)
        folder.make_private(config.state_dir)
        self._work = warm_up()
        if not journal.empty:  # its replay needs the kernels
            finish(self._work)
        outlines = sources.outlines(slots)
        self._pipeline = Pipeline(store, journal, self._sinks, config.monitor, outlines)
        self._intake = Intake(store, journal, self._logbook, made, self._assets_of)
        opened.callback(self._intake.close)
        self._turned = time.monotonic()
        self._timeouts = Timeouts(self._pipeline.engine, self._turned)
        opened.callback(self._requests.turn_away)
        opened.enter_context(control.serve(config.state_dir, self._answer))
        states = self._pipeline.engine.states
        known = counted(len(states), "asset") if states else "new"
        log.info("state in %s: %s", config.state_dir, known)
        for state in states.values():
            if state.misfit:
                self._logbook.warn(state.name, state.misfit)

    def _turn(self) -> None:
        now = self._turned = time.monotonic()
        intake = self._intake
        self._systemd.feed_watchdog(now)
        self._logbook.turn_page(now)
        intake.poll(now, busy=self._work is not None)
        if self._work:
            self._advance(self._work)
            return
        if controls := self._controls(now):
            intake.commit(now, controls)
        span = intake.span
        if not span.items:
            self._sleep(LOOK_SECONDS)
        elif (
            controls
            or span.full
            or now - intake.span_began > SPAN_SECONDS
            or not self._sleep(LULL_SECONDS)
        ):
            self._work = self._score()
            self._advance(self._work)

    def _sleep(self, longest: float) -> bool:
        return self._intake.wait(longest, self._sleeper)

    def _advance(self, work: Iterator[None]) -> None:
        deadline = time.monotonic() + WORK_SECONDS
        for _ in work:
            if time.monotonic() > deadline:
                return
        self._work = None

    def _score(self) -> Iterator[None]:
        began, span = self._intake.span_began, self._intake.take()
        yield from self._pipeline.score(span)
        now = time.monotonic()
        self._lag = now - began
        self._timeouts.heard(now)
        self._requests.answer(self._pipeline.engine.refusals)

    def _controls(self, now: float) -> list[Control]:
        controls = self._requests.controls(self._pipeline.engine.states)
        if now - self._looked < LOOK_SECONDS:
            return controls
        self._looked = now
        self._sinks.watch(now, self._intake.states)
        self._warn()
        return controls + self._timeouts.due(now, self._intake)

    def _warn(self) -> None:
        engine = self._pipeline.engine
        if len(engine.states) != self._warned_at:
            said, self._warned_at = self._warnings, len(engine.states)
            self._warnings = engine.monitoring.unmatched(engine.states)
            for table in self._warnings.keys() - said:
                log.warning("%s", printable(self._warnings[table]))

    def _assets_of(self, slot: str) -> list[str]:
        states = self._pipeline.engine.states.values()
        return [state.name for state in states if state.source in (slot, None)]

    def _wind_down(self) -> None:
        self._score_all([])
        if self._intake.finished:  # nothing can complete the rows that are still being joined
            pending = self._pipeline.engine.fleet.pending()
            self._score_all([Control("flush", name, time.time()) for name in pending])
        self._pipeline.save()
        self._logbook.sum_up()
        deadline = time.monotonic() + DRAIN_SECONDS
        while self._sinks.delivering and time.monotonic() < deadline:
            time.sleep(LULL_SECONDS)
            self._turned = time.monotonic()
            self._systemd.feed_watchdog(self._turned)
            if not self._stopping:  # the input ended, and its readings are what was asked for
                deadline = self._turned + DRAIN_SECONDS
        for sink in self._sinks.states:
            if sink.waiting:
                kept = counted(sink.waiting, "message")
                log.warning("%s: %s kept for the next start", sink.name, kept)
        if self._failure:
            raise self._failure
        for source in self._intake.states:
            if source.health.finished and not source.health.ok:
                raise ValueError(source.health.detail)
        log.info("stopped after %s", counted(self._sinks.rows, "reading"))

    def _score_all(self, controls: list[Control]) -> None:
        self._intake.commit(time.monotonic(), controls)
        while self._work or self._intake.span.items:
            self._work = self._work or self._score()
            self._advance(self._work)

    def _fail(self, error: Exception) -> None:
        if isinstance(error, EOFError):
            log.info("%s", error)
        else:
            self._failure = error
        self.stop()

    def _wake(self) -> None:
        with contextlib.suppress(OSError):  # closed, or woken enough
            self._waker.send(b"!", socket.MSG_DONTWAIT)

    def _answer(self, request: dict[str, Any]) -> Any:
        if request["command"] == "status":
            return asdict(self.overview())
        return self.submit(**request)
