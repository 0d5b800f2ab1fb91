"""Telling new input from late or repeated input, by its own timestamps. See docs/rows.md."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.jit import kernel, subkernel
from streamsfa.fleet.output import Output

# Verdicts. From BLANK on, the row is not used.
NEW, STEPPED_BACK, BLANK, LATE, REPEATED = range(5)

RECENT = 512  # latest rows whose fingerprints are kept
LANDMARKS = 512  # older ones, which show that a long run of late rows is a redelivery
LANDMARK_EVERY = 16
SET_BACK_ROWS = 2 * LANDMARK_EVERY  # a redelivery this long would have met a landmark
WILD_STEPS = 8  # a leap this many usual steps long is undone when the next row comes back
FIRST_STEP = 60 / WILD_STEPS  # seconds; stands in until a channel has shown its own

# Each channel's state: its latest time, the one before, the latest two steps, the number of the
# first row at the latest time, and the length and latest time of a run of late rows.
LAST, BEFORE, STEP, OLD_STEP, SINCE, RUN, RUN_TIME = range(7)
UNSEEN = (-np.inf, -np.inf, FIRST_STEP, FIRST_STEP, 0, 0, -np.inf)
LAST_PRINT, RUN_PRINT = range(2)
# The asset's state: rows accepted, and up to which row a time ahead of the clock may be a repeat.
COUNT, WARY_UNTIL = range(2)


def keys(channels: Sequence[str]) -> NDArray[np.uint64]:
    """Return a number for each name, so that a fingerprint does not depend on column order."""
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in channels], np.uint64)


@subkernel
def _mix(bits: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@subkernel
def _remembered(memory: NDArray[np.uint64], count: int, depth: int, mark: np.uint64) -> bool:
    """Tell whether a fingerprint is among those kept of the latest `depth` rows."""
    found = False
    if depth >= RECENT:
        for kept in memory:
            found |= kept == mark
    else:
        for number in range(count - depth, count):
            found |= memory[number % RECENT] == mark
    return found


@kernel
def _judge(
    values: NDArray[np.float64],
    times: NDArray[np.float64],
    partial: bool,
    slots: NDArray[np.int64],
    names: NDArray[np.uint64],
    clocks: NDArray[np.float64],
    prints: NDArray[np.uint64],
    memory: NDArray[np.uint64],
    counts: NDArray[np.int64],
    verdicts: NDArray[np.uint8],
) -> int:
    bits, time_bits = values.view(np.uint64), times.view(np.uint64)
    unused = 0
    for row in range(len(values)):
        time, count = times[row], counts[COUNT]
        mark = _mix(time_bits[row])
        lead, last = -1, -np.inf  # the row's channel whose clock is furthest on
        for column in range(len(slots)):
            slot, blank = slots[column], np.isnan(values[row, column])
            if not blank:
                mark += _mix(bits[row, column] + names[column])
            if slot < 0 or (blank and partial):
                continue
            if lead < 0 or (clocks[slot, LAST], slot) > (last, lead):
                lead, last = slot, clocks[slot, LAST]

        verdict = NEW
        wary = count < counts[WARY_UNTIL]
        if lead < 0:
            verdict = BLANK
        elif time <= last or wary:
            depth = count - int(clocks[lead, SINCE]) if time == last and not wary else RECENT
            if mark == prints[lead, LAST_PRINT] or _remembered(memory, count, depth, mark):
                verdict = REPEATED
                clocks[:, RUN] = 0
            elif time < last:
                before, usual = clocks[lead, BEFORE], clocks[lead, OLD_STEP]
                if before > -np.inf:
                    usual = max(usual, time - before)
                if time < clocks[lead, RUN_TIME]:
                    clocks[lead, RUN] = 0
                if mark != prints[lead, RUN_PRINT]:
                    clocks[lead, RUN] += 1
                clocks[lead, RUN_TIME], prints[lead, RUN_PRINT] = time, mark
                was_wild = time >= before and last - time > WILD_STEPS * usual
                verdict = STEPPED_BACK if was_wild or clocks[lead, RUN] > SET_BACK_ROWS else LATE
        verdicts[row] = verdict
        if verdict >= BLANK:
            unused += 1
            continue

        if verdict == STEPPED_BACK:
            counts[WARY_UNTIL] = count + RECENT
            for slot in range(len(clocks)):
                if clocks[slot, LAST] > time:
                    before = clocks[slot, BEFORE]
                    clocks[slot, LAST] = before if before <= time else -np.inf
                    clocks[slot, BEFORE], clocks[slot, STEP] = -np.inf, clocks[slot, OLD_STEP]
        for column in range(len(slots)):
            slot = slots[column]
            if slot < 0 or (partial and np.isnan(values[row, column])):
                continue
            last = clocks[slot, LAST]
            if time > last:
                if last > -np.inf:
                    clocks[slot, OLD_STEP], clocks[slot, STEP] = clocks[slot, STEP], time - last
                clocks[slot, BEFORE], clocks[slot, LAST], clocks[slot, SINCE] = last, time, count
            clocks[slot, RUN], prints[slot, LAST_PRINT] = 0, mark
        memory[count % RECENT] = mark
        if count % LANDMARK_EVERY == 0:
            memory[RECENT + count // LANDMARK_EVERY % LANDMARKS] = mark
        counts[COUNT] = count + 1
    return unused


class Clock:
    """Each channel's latest time, and fingerprints of the rows that were accepted."""

    def __init__(self, channels: int = 0) -> None:
        self.clocks = np.tile(np.array(UNSEEN), (channels, 1))
        self.prints = np.zeros((channels, 2), np.uint64)
        self.memory = np.zeros(RECENT + LANDMARKS, np.uint64)
        self.counts = np.zeros(2, np.int64)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the state, less the room that is not in use."""
        used = np.flatnonzero(self.memory)
        return {
            "clocks": self.clocks,
            "prints": self.prints,
            "counts": self.counts,
            "places": used.astype(np.uint16),
            "memory": self.memory[used],
        }

    def load(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Take up the state that `arrays` returned."""
        self.clocks, self.prints, self.counts = arrays["clocks"], arrays["prints"], arrays["counts"]
        self.memory[arrays["places"]] = arrays["memory"]

    def rearrange(self, order: list[int]) -> None:
        """Keep the channels at these slots, in this order; -1 adds a new one."""
        self.clocks = np.vstack([self.clocks, UNSEEN])[order]
        self.prints = np.vstack([self.prints, np.zeros(2, np.uint64)])[order]

    def judge(
        self,
        values: NDArray[np.float64],
        times: NDArray[np.float64],
        partial: bool,
        slots: NDArray[np.int64],
        names: NDArray[np.uint64],
        output: Output,
    ) -> NDArray[np.uint8]:
        """Return each row's verdict, and count the late and repeated ones in `output`.

        `slots` gives each column's channel, or -1 for a field that only tells rows apart.
        """
        verdicts = np.empty(len(values), np.uint8)
        state = self.clocks, self.prints, self.memory, self.counts
        if _judge(values, times, partial, slots, names, *state, verdicts):
            for cause, verdict in (("late", LATE), ("repeated", REPEATED)):
                if rows := int(np.count_nonzero(verdicts == verdict)):
                    output.drop(cause, rows)
        return verdicts
