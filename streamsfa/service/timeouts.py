"""What the passing of time does to assets. Each timeout becomes an entry in the journal."""

import functools
import math
import time

from streamsfa.fleet.fleet import MAX_ASSETS
from streamsfa.monitor.durations import seconds
from streamsfa.service.engine import Engine
from streamsfa.service.intake import Intake
from streamsfa.service.store.span import Control
from streamsfa.views.overview import AssetState

SILENT_PAUSES = 3  # so that one or two lost messages raise nothing
LEAST_SILENCE = 300.0  # outlasts a reboot of the sensor, its gateway or the broker
FIRST_SILENCE = 86_400.0  # for an asset whose pace is not known yet
RECONNECT_SECONDS = 60.0  # how long an open row waits for a source that is away
BACKLOG_SECONDS = 600.0  # and for one that stays busy


class Timeouts:
    """Counts on the monotonic clock, since a box with no battery sets its date after it boots."""

    def __init__(self, engine: Engine, now: float) -> None:
        self._engine = engine
        self._heard: dict[str, float] = {}
        self._started = self._connected = self._settled = now
        self._silent_after = functools.lru_cache(MAX_ASSETS)(
            lambda asset: engine.monitoring.of(asset).silent_after
        )

    def heard(self, now: float) -> None:
        """Take note of the assets that the engine has just had fresh input for."""
        self._heard.update(dict.fromkeys(self._engine.fresh, now))
        for asset in self._heard.keys() - self._engine.states.keys():
            del self._heard[asset]

    def ended_mutes(self) -> list[Control]:
        """Return the mutes that are over. They go by the date, since they outlast a restart."""
        date = time.time()
        return [
            Control("unmute", asset, date)
            for asset, state in self._engine.states.items()
            if state.muted_until is not None and state.muted_until <= date
        ]

    def due(self, now: float, intake: Intake) -> list[Control]:
        """Return the timeouts that have run out."""
        if intake.connected:
            self._connected = now
        elif now - self._connected < RECONNECT_SECONDS:
            self._settled = now
        date, waiting = time.time(), intake.waiting
        flushes = [
            Control("flush", asset, date)
            for asset, wait in self._engine.fleet.pending().items()
            if asset not in waiting
            and (quiet := now - max(self._heard.get(asset, 0.0), self._settled)) > wait
            # The rest of the row may be in a backlog, and closing it would change the readings.
            and (now - intake.behind_at > wait or quiet > BACKLOG_SECONDS)
        ]
        silences = [
            Control("silent", asset, date, amount=state.last_seen or 0.0)
            for asset, state in self._engine.states.items()
            if not state.silent
            and state.muted_until is None
            and now - self._heard.get(asset, self._started) > self._limit(state)
        ]
        return flushes + silences + self.ended_mutes()

    def _limit(self, state: AssetState) -> float:
        setting = self._silent_after(state.name)
        if setting != "auto":
            return _seconds(setting)
        if state.seq <= 1 and not state.pause:
            return FIRST_SILENCE
        return max(LEAST_SILENCE, SILENT_PAUSES * state.pause)


@functools.cache
def _seconds(setting: str) -> float:
    return math.inf if setting == "never" else seconds(setting)
