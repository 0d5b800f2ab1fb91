"""Joining channels that arrive apart, or at different rates, into whole rows. See docs/rows.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.jit import kernel, subkernel
from streamsfa.fleet.clock import BLANK, STEPPED_BACK

MAX_OPEN = 32  # rows that can wait for a channel whose messages lag
PATIENCE_DECAY = 0.999  # at each row, so that rows stop waiting for a channel that has caught up
DUE_SHARE = 0.9  # of a channel's step; less than all of it, since clocks jitter
SILENCES = 10  # a channel that is silent for this many times its longest silence is missing
FIRST_SILENCE = 10.0  # rows; stands in for the longest until a channel has had a second value
KNOWN_AFTER = 4  # rows with a value, before which a channel's longest silence says little
LEAST_WAIT = 2.0  # seconds of quiet before an open row is closed; well above a network's jitter
WAIT_STEPS = 1.5  # or this many steps of the fastest channel, so that a polling cycle can end
LONGEST_WAIT = 600.0

# How long a row stays open at least, in its own seconds. Arrival times jitter, and those of a
# backlog say nothing. Zero means that the times are the sender's.
SENDER_SLACK, ARRIVAL_SLACK, NO_TIME_SLACK = 0.0, 0.5, np.inf

# Each channel's state: its latest value, that value's time, the step before it, the rows since
# it was in one, the longest such silence, the rows it was in, and whether the value awaits a row.
HELD, LAST, STEP, AGE, LONGEST, REPORTS, UNUSED = range(7)
UNSEEN = (np.nan, np.nan, np.inf, 0, 1, 0, 0)
# An open row: its time, when its first channel is due again, its slack, and then its values.
TIME, DUE, SLACK, FIRST_VALUE = range(4)
# The asset's state: open rows, how many may wait, the sender's time of the latest closed row, and
# whether any row was closed.
OPEN, PATIENCE, CLOSED_TIME, STARTED = range(4)


@subkernel
def _close(
    channels: NDArray[np.float64],
    queue: NDArray[np.float64],
    filled: NDArray[np.bool_],
    state: NDArray[np.float64],
    rows: NDArray[np.float64],
    times: NDArray[np.float64],
    done: int,
    count: int,
) -> int:
    """Write the oldest `count` open rows from `rows[done]` on, and return the next free index."""
    for index in range(count):
        for slot in range(len(channels)):
            age, longest = channels[slot, AGE] + 1, channels[slot, LONGEST]
            if filled[index, slot]:
                channels[slot, HELD] = queue[index, FIRST_VALUE + slot]
            if filled[index, slot] or channels[slot, UNUSED]:
                channels[slot, LONGEST], age = max(longest, age), 0
                channels[slot, REPORTS] += 1
            elif age > SILENCES * longest and channels[slot, REPORTS] >= KNOWN_AFTER:
                channels[slot, HELD] = np.nan
            channels[slot, AGE], channels[slot, UNUSED] = age, 0
            rows[done + index, slot] = channels[slot, HELD]
        times[done + index] = queue[index, TIME]
        if queue[index, SLACK] == SENDER_SLACK:
            state[CLOSED_TIME] = queue[index, TIME]
        state[PATIENCE] = max(1.0, state[PATIENCE] * PATIENCE_DECAY)
        state[STARTED] = 1
    state[OPEN] -= count
    for index in range(int(state[OPEN])):
        for column in range(queue.shape[1]):
            queue[index, column] = queue[index + count, column]
        for slot in range(len(channels)):
            filled[index, slot] = filled[index + count, slot]
    return done + count


@kernel
def _join(
    values: NDArray[np.float64],
    stamps: NDArray[np.float64],
    verdicts: NDArray[np.uint8],
    partial: bool,
    slack: float,
    slots: NDArray[np.int64],
    flush: bool,
    channels: NDArray[np.float64],
    queue: NDArray[np.float64],
    filled: NDArray[np.bool_],
    state: NDArray[np.float64],
    rows: NDArray[np.float64],
    times: NDArray[np.float64],
) -> tuple[int, int]:
    done = lost = 0
    reported = np.empty(len(slots), np.int64)  # the columns that this piece brings
    for piece in range(len(verdicts)):
        if verdicts[piece] >= BLANK:
            continue
        time, width = stamps[piece], 0
        step, again, unused = np.inf, False, False
        for column in range(len(slots)):
            slot = slots[column]
            if slot >= 0 and not (partial and np.isnan(values[piece, column])):
                reported[width] = column
                width += 1
                if time > channels[slot, LAST]:
                    channels[slot, STEP] = time - channels[slot, LAST]
                again |= time == channels[slot, LAST]  # a coarse clock: another row at this time
                channels[slot, LAST] = time
                step = min(step, channels[slot, STEP])
                unused |= channels[slot, UNUSED] > 0
        if not width:
            continue

        lag = state[CLOSED_TIME] - time if slack == SENDER_SLACK else -1.0
        # Start afresh after a step back, or when a value seems to lag by more rows than can wait:
        # the last closed row's time was then wild, or from another clock.
        if verdicts[piece] == STEPPED_BACK or (unused and lag > MAX_OPEN * step):
            done = _close(channels, queue, filled, state, rows, times, done, int(state[OPEN]))
            state[CLOSED_TIME], state[PATIENCE], lag = -np.inf, 1.0, -1.0

        opened = int(state[OPEN])
        too_late = lag > 0 or (lag == 0 and not again and not (opened and queue[0, TIME] == time))
        if too_late and width < len(channels):  # its row has gone, so the next one gets the values
            for column in reported[:width]:
                channels[slots[column], HELD] = values[piece, column]
                channels[slots[column], UNUSED] = 1
            lost += unused
            if step < np.inf:
                state[PATIENCE] = min(MAX_OPEN - 1, state[PATIENCE] + 2)
            continue

        index = opened  # becomes the oldest open row that the piece can join
        for earlier in range(opened - 1, -1, -1):
            taken = False
            for column in reported[:width]:
                taken |= filled[earlier, slots[column]]
            past = time > queue[earlier, TIME] and time >= queue[earlier, DUE]
            if taken or (past and slack == queue[earlier, SLACK]):
                break
            index = earlier
            if time == queue[earlier, TIME] and not (earlier and queue[earlier - 1, TIME] == time):
                break
        if index == opened:
            queue[index, TIME], queue[index, DUE], queue[index, SLACK] = time, np.inf, slack
            filled[index] = False
            state[OPEN] = opened = opened + 1
        if slack == queue[index, SLACK]:
            queue[index, DUE] = min(queue[index, DUE], time + max(slack, DUE_SHARE * step))
        for column in reported[:width]:
            queue[index, FIRST_VALUE + slots[column]] = values[piece, column]
            filled[index, slots[column]] = True

        # Until one row has ended, more channels may be on their way.
        complete = state[STARTED] > 0 or not partial or opened > 1
        for slot in range(len(channels)):
            longest = channels[slot, LONGEST] if channels[slot, REPORTS] > 1 else FIRST_SILENCE
            complete &= filled[index, slot] or channels[slot, AGE] >= SILENCES * longest
        count = max(index + 1 if complete else 0, opened - int(state[PATIENCE]))
        if count:
            done = _close(channels, queue, filled, state, rows, times, done, count)
    if flush:
        done = _close(channels, queue, filled, state, rows, times, done, int(state[OPEN]))
    return done, lost


class Joiner:
    """The rows that are still being joined, and each channel's latest value."""

    def __init__(self) -> None:
        self.channels = np.empty((0, len(UNSEEN)))
        self.queue = np.zeros((MAX_OPEN, FIRST_VALUE))
        self.filled = np.zeros((MAX_OPEN, 0), bool)
        self.state = np.array([0, 1, -np.inf, 0])

    @property
    def open(self) -> int:
        return int(self.state.item(OPEN))

    @property
    def wait(self) -> float:
        """The seconds without input after which open rows should be closed."""
        step = self.channels[:, STEP].min(initial=np.inf)
        return (
            min(max(LEAST_WAIT, WAIT_STEPS * step), LONGEST_WAIT) if step < np.inf else LEAST_WAIT
        )

    @property
    def alive(self) -> NDArray[np.bool_]:
        """Whether each channel has had a value of late."""
        return ~np.isnan(self.channels[:, HELD]) | self.filled[: self.open].any(axis=0)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the state, less the room that is not in use."""
        filled, queue = self.filled[: self.open], self.queue[: self.open].copy()
        queue[:, FIRST_VALUE:][~filled] = 0
        return {"channels": self.channels, "state": self.state, "queue": queue, "filled": filled}

    def load(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Take up the state that `arrays` returned."""
        self.channels, self.state = arrays["channels"], arrays["state"]
        self.queue = np.zeros((MAX_OPEN, FIRST_VALUE + len(self.channels)))
        self.filled = np.zeros((MAX_OPEN, len(self.channels)), bool)
        self.queue[: self.open], self.filled[: self.open] = arrays["queue"], arrays["filled"]

    def rearrange(self, order: list[int]) -> None:
        """Keep the channels at these slots, in this order; -1 adds a new one."""
        self.channels = np.concatenate([self.channels, [UNSEEN]]).take(order, axis=0)
        unfilled = np.zeros((MAX_OPEN, 1), bool)
        self.filled = np.concatenate([self.filled, unfilled], axis=1).take(order, axis=1)
        columns = [*range(FIRST_VALUE), *(max(0, FIRST_VALUE + slot) for slot in order)]
        self.queue = self.queue.take(columns, axis=1)

    def join(
        self,
        values: NDArray[np.float64],
        stamps: NDArray[np.float64],
        verdicts: NDArray[np.uint8],
        partial: bool,
        slack: float,
        slots: NDArray[np.int64],
        flush: bool = False,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], int]:
        """Return the rows that these pieces close, their times, and how many pieces came too late.

        Only pieces with a verdict are taken. `slots` gives each column's channel, or -1. A stamp
        is NaN where there is no time.
        """
        most = len(verdicts) + self.open
        rows, times = np.empty((most, len(self.channels))), np.empty(most)
        state = self.channels, self.queue, self.filled, self.state
        done, lost = _join(
            values, stamps, verdicts, partial, slack, slots, flush, *state, rows, times
        )
        return rows[:done], times[:done], lost

    def flush(self) -> tuple[NDArray[np.float64], NDArray[np.float64], int]:
        """Close every open row."""
        nothing = np.empty((0, 0)), np.empty(0), np.empty(0, np.uint8)
        return self.join(*nothing, False, SENDER_SLACK, np.empty(0, np.int64), flush=True)
