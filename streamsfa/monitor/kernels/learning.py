"""Row by row: what a model keeps of a row that it has judged."""

import math

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.conditions import warmth
from streamsfa.monitor.kernels.features import inner, project
from streamsfa.monitor.kernels.state import Record, Table

RECENT_RATE = 1 / c.SHIFT_ROWS
MOST_NOVELTY = 5 * c.STRANGE  # so that one odd row excuses nothing


@subkernel
def hold_or_excuse(summary: Record, novelty: float) -> None:
    """An alarm is held, and teaches nothing, unless a young model may just not know its cause.

    New conditions excuse only an alarm that came with them, not one that had lasted before.
    """
    young = not summary.mature
    summary.cycling &= young and summary.age < c.CYCLE_TIME
    summary.novelty += summary.shift_rate * (min(novelty, MOST_NOVELTY) - summary.novelty)
    settled = summary.held and summary.alarm_rows * summary.shift_rate > 1
    strange = (summary.novelty > c.STRANGE and not settled) or (summary.excused and summary.alarm)
    summary.excused = summary.cycling or (young and strange)
    summary.held = summary.alarm and not summary.excused


@subkernel
def teach_features(
    summary: Record, channels: Table, vectors: Floats, rows: Floats, taken: float, doubt: float
) -> None:
    """Buffer a row for A and B. Once seasoned, they take in no trend, which would hide itself."""
    at, count = summary.shift_rows, vectors.shape[1]
    for i in range(count):
        value = vectors[s.SHIFT, i] + (1 - summary.shift_rate) * taken * vectors[s.SURPRISE, i]
        value -= summary.seasoned * (vectors[s.WEAR, i] - vectors[s.LEVEL, i])
        vectors[s.TAUGHT, i] += summary.shift_rate * (value - vectors[s.TAUGHT, i])
        rows[at, i] = vectors[s.TAUGHT, i]
        channels[i].absent_rows += channels[i].absence > c.LONG_ABSENCE
    summary.shift_rows += 1
    summary.taught += 1
    summary.trust += 1 / doubt**2


@subkernel
def may_teach_curves(summary: Record, score: float, leverage: float, terms: Floats) -> bool:
    """The baseline's healthy rows teach the curves, and after it only those of new conditions."""
    new = leverage * summary.span > c.NEW * terms.shape[1]
    if summary.excused or not summary.judging:
        return True
    if summary.alarm:  # its fault is taken off, unless a stop may just have seen it repaired
        return bool(new and warmth(summary, terms) > c.WARM)
    return bool(score < c.SUSPECT and (new or not (summary.mature or summary.drifting)))


@subkernel
def teach_curves(
    summary: Record, vectors: Floats, terms: Floats, rows: Floats, taken: float, doubt: float
) -> None:
    """Buffer a row for the curves, less its known fault or wear, which so carries over to them."""
    at, count = summary.curve_rows, terms.shape[1]
    worn = summary.mature or (summary.drifting and not summary.excused)
    for j in range(count):
        rows[at, j] = terms[s.TERMS, j]
    for i in range(vectors.shape[1]):
        before = vectors[s.RESIDUAL, i] - vectors[s.SURPRISE, i]  # the level and the shift
        known = before if summary.held else vectors[s.LEVEL, i]
        residual = known + doubt * (before - known + taken * vectors[s.SURPRISE, i])
        fault = before if summary.held else vectors[s.WEAR, i] * worn
        rows[at, count + i] = vectors[s.PREDICTED, i] + residual - fault
    summary.curve_rows += 1


@subkernel
def follow_level(summary: Record, vectors: Floats, sensitivity: float) -> None:
    """Move the level, and follow the features that wander, unless they jump or cause an alarm."""
    rate = 0.0 if summary.held else summary.level_rate
    most = c.SUSPECT * summary.shift_limit / sensitivity if summary.held else math.inf
    summary.unfaded += not summary.held
    for j in range(vectors.shape[1]):
        shift, wander = vectors[s.OF_SHIFT, j], vectors[s.WANDER, j]
        surprise = vectors[s.OF_SURPRISE, j] ** 2 * vectors[s.BY_SURPRISE, j]
        follows = (surprise < c.WANDER_JUMP**2) & (shift**2 * vectors[s.BY_SHIFT, j] < most)
        whole = wander + shift
        wander = (1 - rate) * (wander + follows * vectors[s.WANDER_RATE, j] * shift)
        vectors[s.WANDER, j] = min(max(wander, min(whole, 0.0)), max(whole, 0.0))  # it only excuses
        vectors[s.LEVEL, j] += rate * vectors[s.SHIFT, j]


@subkernel
def extend_history(channels: Table, history: Floats, spike: bool) -> None:
    for back in range(len(history) - 1, 0, -1):
        history[back] = history[back - 1]
    history[0] = math.nan if channels[0].absence or spike else channels[0].value


@subkernel
def follow_episode(summary: Record, vectors: Floats, weights: Floats) -> None:
    """Sum up the flagged rows, so that `accept` can learn them."""
    fresh = not summary.episode_open
    if fresh:
        summary.episode_rows = summary.episode_drifted = 0
        summary.episode_peak = 0.0
    summary.episode_drifted |= summary.drifting
    for i in range(vectors.shape[1]):
        if fresh:
            vectors[s.EPISODE, i] = vectors[s.EPISODE_STEPS, i] = 0.0
            vectors[s.RECENT, i] = vectors[s.LEVEL, i]
            vectors[s.LAST, i] = vectors[s.RESIDUAL, i]
        vectors[s.EPISODE, i] += vectors[s.RESIDUAL, i]
        vectors[s.EPISODE_STEPS, i] += (vectors[s.RESIDUAL, i] - vectors[s.LAST, i]) ** 2
        vectors[s.RECENT, i] += RECENT_RATE * (vectors[s.RESIDUAL, i] - vectors[s.RECENT, i])
        vectors[s.LAST, i] = vectors[s.RESIDUAL, i]
        # An alarm is a change from the level, and a drift is one from the baseline.
        origin = 0.0 if summary.episode_drifted else vectors[s.LEVEL, i]
        vectors[s.PARTS, i] = vectors[s.RECENT, i] - origin
    summary.episode_rows += 1
    project(vectors, weights, s.TRACKING, s.PARTS, s.SPARE)
    summary.episode_peak = max(summary.episode_peak, inner(vectors, s.SPARE, s.SPARE, s.BY_JUMP))


@subkernel
def extend_trail(summary: Record, vectors: Floats, trail: Floats, wear: float) -> None:
    """Add the row to the past that forecasts are made from."""
    at = summary.trail_rows
    trail[at, s.ROWS] += 1
    trail[at, s.WHEN] += summary.elapsed
    trail[at, s.WEAR_THEN] += wear
    for i in range(vectors.shape[1]):
        trail[at, s.FIRST_RESIDUAL + i] += vectors[s.RESIDUAL, i]
    if trail[at, s.ROWS] < min(summary.rows / 128, 2 / summary.shift_rate):
        return
    if at + 1 < len(trail):
        summary.trail_rows += 1
        return
    # Make room by joining the two neighbours that are shortest for their age.
    age, least, first = 0.0, 2.0, 0
    for k in range(at - 1, -1, -1):
        age += trail[k + 1, s.ROWS]
        share = (trail[k, s.ROWS] + trail[k + 1, s.ROWS]) / (trail[k, s.ROWS] + age)
        if share < least:
            least, first = share, k
    for column in range(trail.shape[1]):
        trail[first, column] += trail[first + 1, column]
    for k in range(first + 1, at + 1):
        for column in range(trail.shape[1]):
            trail[k, column] = trail[k + 1, column] if k < at else 0.0
