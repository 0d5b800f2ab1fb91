"""Telling new input from repeated input, by its own timestamps. See docs/rows.md."""

import functools
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.jit import kernel, subkernel
from streamsfa.fleet.output import Output

# Verdicts. From BLANK on, the row is not used; UNDECIDED needs later rows.
NEW, STEPPED_BACK, BLANK, REPEATED, UNDECIDED = range(5)
_ALONE = -1  # a step back by one late row, after which the clock goes on as before

RECENT = 512  # latest rows whose fingerprints are kept
LANDMARKS = 512  # fingerprints of older rows, which give away a redelivery from further back
LANDMARK_EVERY = 17  # a prime, so that messages which take turns all get some
_LANDMARK, _UNKNOWN = RECENT + 1, RECENT + 2  # in place of a row's age
LOOK_AHEAD = 2 * LANDMARK_EVERY  # rows; a redelivery this long holds a landmark
LEAP_STEPS = 8  # a step of this many usual ones is an outage, or a wild time
FIRST_STEP = 60 / LEAP_STEPS  # seconds; stands in until a channel has shown its own
FINE_TIMES = 3  # in a row with one row each, which show that the clock is not coarse
COARSE_TIMES = 100  # for which two rows at one time show that it is

# Each channel's state: its latest time, the one before, the latest two steps, the number of the
# first row at the latest time, and the count of its latest times that had one row each.
LAST, BEFORE, STEP, OLD_STEP, SINCE, SINGLES = range(6)
UNSEEN = np.array([[-np.inf, -np.inf, FIRST_STEP, FIRST_STEP, 0, 0]])
# The asset's state: the rows accepted; the count up to which even a later time may be a repeat,
# since the clock stepped back; whether the last row was a repeat; how many more old rows belong to
# a redelivery that a landmark gave away; and whether the clock stepped back twice in a short time.
COUNT, WARY_UNTIL, REPEATING, REPLAY_LEFT, RESTLESS = range(5)


@functools.lru_cache(maxsize=64)  # a fleet's assets mostly share their names
def keys(channels: tuple[str, ...]) -> NDArray[np.uint64]:
    """Return a number for each name, so that a fingerprint does not depend on column order."""
    return np.array([zlib.crc32(name.encode()) for name in channels], np.uint64)


@subkernel
def _mix(bits: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@subkernel
def _fingerprint(values: Any, times: Any, names: Any, row: int) -> np.uint64:
    mark = _mix(np.float64(times[row]).view(np.uint64))
    for column in range(len(names)):
        if not np.isnan(values[row, column]):
            mark += _mix(np.float64(values[row, column]).view(np.uint64) + names[column])
    return mark


@subkernel
def _age(memory: NDArray[np.uint64], count: int, mark: np.uint64, oldest: int) -> int:
    """Return how many rows ago a fingerprint came, or _UNKNOWN if not within the `oldest` age."""
    for age in range(1, min(oldest, RECENT) + 1):
        if memory[(count - age) % RECENT] == mark:
            return age
    for place in range(RECENT, len(memory) if oldest == _LANDMARK else 0):
        if memory[place] == mark:
            return _LANDMARK
    return _UNKNOWN


@subkernel
def _look_ahead(
    rows: Any, row: int, column: int, last: float, seen: bool, oldest: int, memory: Any, count: int
) -> int:
    """Judge a row that steps back from `last` by those after it. `seen`: it equals a recent one."""
    values, times, names = rows
    is_next = True
    for later in range(row + 1, row + 1 + LOOK_AHEAD):
        if later == len(values):
            return UNDECIDED
        age = _age(memory, count, _fingerprint(values, times, names, later), oldest)
        # A repeat goes on to where it left off, and a coarse sensor's luck does not.
        if seen and times[later] < last and age > RECENT:
            return STEPPED_BACK
        # The row may be a forgotten one if an old one follows it.
        is_old = oldest == _LANDMARK and RECENT - LOOK_AHEAD < age < _UNKNOWN
        if is_old and not seen and times[later] >= times[row]:
            return REPEATED
        if not np.isnan(values[later, column]):
            if times[later] >= last:
                return REPEATED if seen else _ALONE if is_next else STEPPED_BACK
            is_next = False
    return REPEATED if seen else STEPPED_BACK


@subkernel
def _undoes_leap(clock: Any, time: float) -> bool:
    """Whether a step back to this time shows that the channel's last time was wild."""
    usual = max(clock[OLD_STEP], time - clock[BEFORE] if clock[BEFORE] > -np.inf else 0.0)
    return bool(time >= clock[BEFORE] and clock[LAST] - time > LEAP_STEPS * usual)


@subkernel
def _rewind(clocks: Any, time: float) -> None:
    for slot in range(len(clocks)):
        if clocks[slot, LAST] > time:
            before = clocks[slot, BEFORE]
            clocks[slot, LAST] = before if before <= time else -np.inf
            clocks[slot, BEFORE], clocks[slot, STEP] = -np.inf, clocks[slot, OLD_STEP]


@kernel
def _judge(
    values: NDArray[np.float64],
    times: NDArray[np.float64],
    partial: bool,
    from_file: bool,
    final: bool,
    slots: NDArray[np.int64],
    names: NDArray[np.uint64],
    clocks: NDArray[np.float64],
    last_marks: NDArray[np.uint64],
    memory: NDArray[np.uint64],
    counts: NDArray[np.int64],
    verdicts: NDArray[np.uint8],
) -> tuple[int, int]:
    """Fill in `verdicts` up to an undecided row. Return how many were judged, and repeats."""
    repeats = 0
    for row in range(len(verdicts)):
        time, count = times[row], counts[COUNT]
        mark = _fingerprint(values, times, names, row)
        lead, lead_column, last = -1, -1, -np.inf  # the row's channel whose clock is furthest on
        for column in range(len(slots)):
            slot = slots[column]
            if slot < 0 or (partial and np.isnan(values[row, column])):
                continue
            if lead < 0 or (clocks[slot, LAST], slot) > (last, lead):
                lead, lead_column, last = slot, column, clocks[slot, LAST]

        verdict, seen = NEW, False
        wary = count < counts[WARY_UNTIL]
        # A clock that keeps starting again shows the same times, so rows can be equal by chance.
        restless = wary and counts[RESTLESS] > 0
        oldest = RECENT if restless else _LANDMARK
        # A file repeats rows only where it overlaps another, which begins with a step back.
        may_repeat = not from_file or (not restless and (counts[REPEATING] > 0 or time < last))
        if lead < 0:
            verdict = BLANK
        elif time == last and not wary:
            at_this_time = min(count - int(clocks[lead, SINCE]), RECENT)
            seen = mark == last_marks[lead] or _age(memory, count, mark, at_this_time) <= RECENT
            if seen and (may_repeat or clocks[lead, SINGLES] >= FINE_TIMES):
                verdict = REPEATED
        elif may_repeat and (time < last or wary):
            age = _age(memory, count, mark, oldest)
            seen = mark == last_marks[lead] or age <= RECENT
            if seen:
                if not from_file or counts[REPEATING]:
                    verdict, counts[REPLAY_LEFT] = REPEATED, 0
            elif age == _LANDMARK:
                verdict, counts[REPLAY_LEFT] = REPEATED, LOOK_AHEAD
            elif time < last and counts[REPLAY_LEFT]:
                verdict, counts[REPLAY_LEFT] = REPEATED, counts[REPLAY_LEFT] - 1

        if verdict == NEW and time < last:
            verdict = STEPPED_BACK
            if seen or not _undoes_leap(clocks[lead], time):
                rows = values, times, names
                verdict = _look_ahead(rows, row, lead_column, last, seen, oldest, memory, count)
            if verdict == UNDECIDED:
                if not final:
                    return row, repeats
                verdict = REPEATED if seen else STEPPED_BACK
            if verdict != REPEATED:
                counts[WARY_UNTIL] = count + RECENT
                counts[RESTLESS] = restless if verdict == _ALONE else wary
                verdict = STEPPED_BACK
                _rewind(clocks, time)
        verdicts[row], counts[REPEATING] = verdict, verdict == REPEATED
        if verdict >= BLANK:
            repeats += verdict == REPEATED
            continue

        for column in range(len(slots)):
            slot = slots[column]
            if slot < 0 or (partial and np.isnan(values[row, column])):
                continue
            last = clocks[slot, LAST]
            if time > last:
                if last > -np.inf:
                    clocks[slot, OLD_STEP], clocks[slot, STEP] = clocks[slot, STEP], time - last
                    clocks[slot, SINGLES] += 1
                clocks[slot, BEFORE], clocks[slot, LAST], clocks[slot, SINCE] = last, time, count
            else:
                clocks[slot, SINGLES] = -COARSE_TIMES
            last_marks[slot] = mark
        memory[count % RECENT] = mark
        if count % LANDMARK_EVERY == 0:
            memory[RECENT + count // LANDMARK_EVERY % LANDMARKS] = mark
        counts[COUNT], counts[REPLAY_LEFT] = count + 1, 0
    return len(verdicts), repeats


class Clock:
    """Each channel's latest time, and fingerprints of the rows that were accepted."""

    def __init__(self, channels: int = 0) -> None:
        self.clocks = UNSEEN.repeat(channels, axis=0)
        self.last_marks = np.zeros(channels, np.uint64)  # so that a slow channel's is never lost
        self.memory = np.zeros(RECENT + LANDMARKS, np.uint64)
        self.counts = np.zeros(5, np.int64)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the state, less the room that is not in use."""
        used = np.flatnonzero(self.memory)
        return {
            "clocks": self.clocks,
            "last_marks": self.last_marks,
            "counts": self.counts,
            "places": used.astype(np.uint16),
            "memory": self.memory[used],
        }

    def load(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Take up the state that `arrays` returned, in this format or in format 1."""
        self.clocks = arrays["clocks"][:, : SINGLES + 1].copy()
        self.counts[: len(arrays["counts"])] = arrays["counts"]
        self.memory[arrays["places"]] = arrays["memory"]
        if "prints" in arrays:
            self.last_marks = arrays["prints"][:, 0].copy()
            self.clocks[:, SINGLES] = FINE_TIMES
        else:
            self.last_marks = arrays["last_marks"]

    def rearrange(self, order: list[int]) -> None:
        """Keep the channels at these slots, in this order; -1 adds a new one."""
        self.clocks = np.concatenate([self.clocks, UNSEEN]).take(order, axis=0)
        self.last_marks = np.concatenate([self.last_marks, np.zeros(1, np.uint64)]).take(order)

    def judge(
        self,
        values: NDArray[np.float64],
        times: NDArray[np.float64],
        partial: bool,
        slots: NDArray[np.int64],
        names: NDArray[np.uint64],
        output: Output,
        rows: int | None = None,
        from_file: bool = False,
        final: bool = True,
    ) -> NDArray[np.uint8]:
        """Return the verdicts of the first `rows`, and count the repeats among them in `output`.

        `slots` gives each column's channel, or -1 for a field that only tells rows apart. Unless
        the input is `final`, the verdicts stop at a row that cannot be judged without later ones.
        """
        verdicts = np.empty(len(values) if rows is None else rows, np.uint8)
        state = self.clocks, self.last_marks, self.memory, self.counts
        judged, repeats = _judge(
            values, times, partial, from_file, final, slots, names, *state, verdicts
        )
        if repeats:
            output.drop("repeated", repeats)
        return verdicts[:judged]

    def is_new(self, time: float, checksum: int, output: Output) -> bool:
        """Judge a piece of a waveform as if it were one row of one channel."""
        row, slots = np.array([[checksum]], float), np.zeros(1, np.int64)
        verdicts = self.judge(row, np.array([time], float), False, slots, keys(("",)), output)
        return bool(verdicts[0] < BLANK)
