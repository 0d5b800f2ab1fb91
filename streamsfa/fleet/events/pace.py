"""Whether an asset's rows come as they used to: holes in their times, and a frozen logger."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.jit import kernel, subkernel
from streamsfa.fleet.events.episodes import record_fields
from streamsfa.fleet.output import Moment, moment
from streamsfa.monitor.readings import ALARM, IDLE, STUCK, Readings

HOLE_PAUSES = 5  # a step of this many times the longest usual one is a hole
KNOWN_STEPS = 10  # before which the usual step is not known
PAUSE_DECAY = 0.99  # at each step
MEAN_ROWS = 4096  # over which the mean step is taken, roughly
CONFIRMING_ROWS = 10  # that must follow in order: a wild time or a backlog steps back before that
LEAST_MISSING = 0.2  # of the rows expected in a hole; a backlog's size is only known so well
LONGEST_HOLE = 365 * 86_400.0  # a longer leap is a clock that was set

FROZEN_ROWS = 30  # that repeat the last row in every channel
FROZEN_RUNS = 10  # or this many times the longest such run, for a slow signal with few digits
STUCK_RUNS = 4  # or this many times, once the monitor alarms or finds a sensor stuck
KNOWN_ROWS = 100  # before which that run is not known, and the limit is FROZEN_RUNS times as high
COUNTING = 0.9  # of all rows; a channel that rose in as many is a counter, and shows no life
# A machine that is off may well stand still, so a channel at zero excuses a run. But it does not if
# most of the recent rows in which it was zero still changed, as with a switch or a rain gauge.
ZERO_DECAY, STIRRING = 0.9, 0.5  # at each row, and the share that counts as most
LIVELY = 0.25  # of all rows; a channel that rose in as many seldom stands still
HAS_STUCK = 128  # added to the status of a row in which the monitor finds a sensor stuck

# What a row can bring.
NOTHING, HOLE, FREEZES, THAWS = range(4)
# Whose times the rows have.
OWN, ARRIVAL, BACKLOG = range(3)

_STATE = np.dtype(
    [
        ("time", "f8"),  # of the last row
        ("steps", "i8"),  # forward ones, so far
        ("longest", "f8"),  # recent step
        ("pause", "f8"),  # the second longest, so that one outage is not taken for the pace
        ("elapsed", "f8"),  # over the next field's rows, without holes
        ("timed", "f8"),
        ("left", "f8"),  # the time from which the clock stepped back
        ("since_left", "i8"),  # rows
        ("interrupted", "?"),  # the source was away, so a gap in arrival times is a hole too
        ("following", "i8"),  # rows since a hole that is not yet confirmed; 0 if there is none
        ("filled", "i8"),  # rows of a backlog that belong in it
        ("hole", "f8", 3),  # the seq after it, and the times on both sides
        ("rows", "i8"),
        ("still", "i8"),  # rows that repeated the last
        ("run", "i8"),  # the same, unless the machine looked stopped
        ("longest_run", "i8"),
        ("frozen", "?"),
    ]
)
_CHANNEL = np.dtype(
    [
        ("last", "f8"),  # value
        ("rises", "i8"),
        ("stirring", "f8"),  # the share of recent rows that changed, of those in which it was zero
    ]
)


class Hole(NamedTuple):
    start: Moment
    end: Moment
    seconds: float
    rows: int


@subkernel
def _step(now: Any, seq: int, time: float, clock: int) -> bool:
    """Take a row's time. Return False, taking nothing, if an earlier hole must be told first."""
    step, since, filled = time - now.time, now.time, 0
    if now.time < now.left <= time:  # back from a wrong date or a backlog, whose rows count
        since, filled = now.left, now.since_left
    mean = now.elapsed / max(now.timed, 1)
    leap = now.steps >= KNOWN_STEPS and step > HOLE_PAUSES * now.pause
    is_hole = leap and HOLE_PAUSES * now.pause + filled * mean < time - since < LONGEST_HOLE
    if is_hole and (clock == OWN or now.interrupted):
        if now.following:
            return False
        now.following, now.filled = 1, filled
        now.hole[0], now.hole[1], now.hole[2] = seq, since, time
    elif now.following and clock != BACKLOG:
        now.following += 1
    now.time = time
    now.since_left += 1
    if clock == BACKLOG:
        now.filled += 1
    elif step < 0:
        now.left, now.since_left = time - step, 1
        if time < now.hole[2]:  # the leap was a wild time, or a backlog is filling it
            now.following = 0
    elif step >= 0:
        now.interrupted = False
        if since == now.left:
            now.left = np.nan
        elif step > 0:
            now.pause = max(PAUSE_DECAY * now.pause, min(step, now.longest))
            now.longest = max(PAUSE_DECAY * now.longest, step)
            now.steps += 1
        if not leap and now.pause > 0:
            keep = 1 - 1 / MEAN_ROWS
            now.elapsed = keep * now.elapsed + min(time - since, HOLE_PAUSES * now.pause)
            now.timed = keep * now.timed + 1 + min(filled, 1)  # and a late row before it
    return True


@subkernel
def _repeat(now: Any, values: Any, row: int, status: int, channels: Any) -> int:
    """Take a row's values, and return whether the logger freezes or thaws."""
    same, present, stopped, lively = True, False, status == IDLE, 0
    counting, often = max(COUNTING * now.rows, FROZEN_ROWS), LIVELY * now.rows
    for column in range(values.shape[1]):
        channel, value = channels[column], values[row, column]
        channel.rises += value > channel.last
        if channel.rises < counting:  # or else it is the logger's own count
            same &= (value == channel.last) | (np.isnan(value) & np.isnan(channel.last))
            present |= not np.isnan(value)
            lively += channel.rises > often
            stopped |= (value == 0) & (channel.stirring < STIRRING)
    for column in range(values.shape[1]):
        channel, value = channels[column], values[row, column]
        if channel.last == 0 and now.still and not same:
            channel.stirring *= ZERO_DECAY ** float(now.still)
        if value == 0 and not same:
            channel.stirring += (1 - ZERO_DECAY) * (1 - channel.stirring)
        channel.last = value
    now.rows += 1
    now.still = now.still + 1 if same else 0
    limit = max(FROZEN_ROWS, FROZEN_RUNS * now.longest_run)
    if same and present and not stopped:
        now.run += 1
        is_long = now.run >= limit * (1 if now.rows - now.run >= KNOWN_ROWS else FROZEN_RUNS)
        is_unusual = now.run > STUCK_RUNS * (now.longest_run + 1)
        alarms, has_stuck = status % HAS_STUCK == ALARM, status >= HAS_STUCK
        noticed = (alarms and has_stuck) or (lively > 1 and (alarms or has_stuck))
        if (is_long or (is_unusual and noticed)) and not now.frozen:
            now.frozen = True
            return FREEZES
        return NOTHING
    # A run that was announced only doubles the limit, so that one outage is not taken as usual.
    now.longest_run = max(now.longest_run, 2 * limit // FROZEN_RUNS if now.frozen else now.run)
    change, now.run, now.frozen = THAWS if now.frozen else NOTHING, 0, False
    return change


@kernel
def _follow(
    times: NDArray[np.float64],
    values: NDArray[np.float64],
    statuses: bytes,
    first_seq: int,
    clock: int,
    first: int,
    state: NDArray[np.void],
    channels: NDArray[np.void],
) -> tuple[int, int]:
    """Take rows from `first` on, up to a change. Return the next row to take, and the change."""
    now: Any = state[0]
    for row in range(first, len(times)):
        if now.following > CONFIRMING_ROWS or not _step(now, first_seq + row, times[row], clock):
            return row, HOLE
        change = _repeat(now, values, row, statuses[row], channels)
        if change != NOTHING:
            return row + 1, change
    return len(times), NOTHING


class Pace:
    def __init__(self) -> None:
        self._state = np.zeros(1, _STATE)
        self._state["left"] = np.nan
        self._channels = np.zeros(0, _CHANNEL)
        self._now = self._state[0]
        self.frozen = False
        self.forget_time()

    @property
    def doubt(self) -> bool:
        """Whether there is a hole that no later rows have confirmed yet."""
        return bool(self._now["following"])

    @property
    def run(self) -> int:
        return int(self._now["run"])

    def follow(
        self, readings: Readings, statuses: bytes, first_seq: int, clock: int
    ) -> Iterator[tuple[int, int]]:
        """Yield each row that brings something, and what. After `HOLE`, call `take_hole`."""
        times, values = readings.time.copy(), np.ascontiguousarray(readings.observed)
        if STUCK in readings.fault_code.tobytes():
            stuck = (readings.fault_code == STUCK).any(axis=1)
            statuses = (readings.status_code + HAS_STUCK * stuck).astype(np.uint8).tobytes()
        if values.shape[1] > len(self._channels):
            self._channels, known = np.zeros(values.shape[1], _CHANNEL), self._channels
            self._channels[: len(known)] = known
        row = 0
        while True:
            row, change = _follow(
                times, values, statuses, first_seq, clock, row, self._state, self._channels
            )
            if change == NOTHING:
                return
            self.frozen = bool(self._now["frozen"])
            yield (row if change == HOLE else row - 1), change

    def take_hole(self) -> Hole | None:
        """Return the hole that was in doubt, unless a backlog has filled it."""
        now = self._now
        seq, start, end = now["hole"].tolist()
        now["following"] = 0
        expected = (end - start) * now["timed"] / max(now["elapsed"], 1e-9) - 1
        missing = round(expected - now["filled"])
        if missing <= LEAST_MISSING * expected:
            return None
        return Hole(moment(seq - 1, start), moment(seq, end), end - start, missing)

    def interrupt(self) -> None:
        """Take note that the asset's source was not listening for a while."""
        self._now["interrupted"] = True

    def forget_time(self) -> None:
        """Take the next step for no hole, since it is explained already."""
        self._now["time"] = np.nan

    def fields(self) -> dict[str, Any]:
        return {"state": record_fields(self._now), "channels": self._channels.tolist()}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Pace":
        pace = cls()
        for name, value in fields["state"].items():
            pace._state[name] = value
        pace._channels = np.array([*map(tuple, fields["channels"])], _CHANNEL)
        pace.frozen = fields["state"]["frozen"]
        return pace
