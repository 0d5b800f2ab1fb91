"""The kernel that judges rows and learns from them. Every way of calling a monitor ends here."""

import math

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import inplace_kernel, subkernel
from streamsfa.monitor import readings as r
from streamsfa.monitor.kernels import (
    blame,
    clock,
    conditions,
    learning,
    residuals,
    sensors,
    tolerance,
    verdict,
)
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.features import project_both
from streamsfa.monitor.kernels.state import Record, Table

LEAST_SOLVE_ROWS = 16


@inplace_kernel
def watch(
    values: Floats,
    table: Floats,
    expected: Floats,
    faults: NDArray[np.uint8],
    summaries: Table,
    channels: Table,
    vectors: Floats,
    terms: Floats,
    history: Floats,
    weights: Floats,
    curves: Floats,
    whitener: NDArray[np.float32],
    curve_rows: Floats,
    shift_rows: Floats,
    trail: Floats,
    start: int,
    sensitivity: float,
    learn: bool,
) -> int:
    """Fill in the readings from row `start` on, until a buffer is full or a solve is due.

    Returns the next row, or its complement (~) if the model needs tending first. Unless `learn`
    is set, it judges one row, and must be given a rehearsal of the arrays. If `expected` has no
    columns, nothing is explained.
    """
    summary, count = summaries[0], vectors.shape[1]
    for t in range(start, len(values) if learn else start + 1):
        reading = table[t]
        if reading[r.STATUS] == r.IDLE:
            clock.tick(summary, reading[r.TIME], False)
            continue
        absent, frozen = sensors.check(values[t], channels, count, history, faults[t])
        usable = absent < count or bool(summary.judging)
        clock.tick(summary, reading[r.TIME], usable)
        if summary.away:
            history[:] = math.nan

        # What the conditions explain, and how far that can be trusted.
        known = conditions.follow(summary, channels, count, terms) if usable else False
        leverage = conditions.predict(terms, curves, whitener, vectors)
        novelty = leverage * summary.span / c.STRETCHES
        doubt = math.sqrt(1 + novelty + summary.blindness * (summary.unsure if known else 1.0))
        residuals.find(summary, channels, vectors, weights, doubt, absent)

        # The slow features of the rest, and the verdict.
        project_both(vectors, weights)
        taken, jump = verdict.take_surprise(summary, vectors, doubt, absent)
        statistics, worst, side = verdict.judge(summary, vectors, weights, jump, sensitivity)
        score = max(*statistics, frozen)
        wear = verdict.take_wear(summary, vectors)
        if summary.judging:
            wear_limit = math.sqrt(summary.wear_limit / sensitivity)
            tolerance.follow_excursion(summary, vectors, score / sensitivity, worst, side)
            verdict.update_alarm(summary, score)
            verdict.update_drift(summary, vectors, weights, wear, wear_limit)
            status = r.ALARM if summary.alarm else r.DRIFTING if summary.drifting else r.OK
            blame.follow_noise(summary, vectors, weights, statistics[3] > c.CLEAR / 2)
            for rank in range(r.TOP):
                summary.named[rank] = -1
            if expected.shape[1]:
                if status != r.OK:
                    cause = _cause(statistics) if summary.alarm else blame.WORN
                    blame.name_sensors(cause, summary, channels, vectors, weights)
                blame.expect(summary, channels, vectors, weights)
                for i in range(count):
                    expected[t, channels[i].column] = vectors[s.HEALTHY, i]
            if _outranks(status, score, reading):
                reading[r.STATUS], reading[r.SCORE] = status, score
                reading[r.WEAR], reading[r.WEAR_LIMIT] = wear, wear_limit
                _report(statistics, summary, channels, vectors, reading)
        if not learn or not usable:
            continue

        flagged, young = summary.alarm or summary.drifting, not summary.mature
        learning.hold_or_excuse(summary, novelty)
        if known and absent < count:
            if learning.may_teach_curves(summary, score, leverage, terms):
                learning.teach_curves(summary, vectors, terms, curve_rows, taken, doubt)
                summary.leverage += min(leverage, c.SOLVE_LEVERAGE / LEAST_SOLVE_ROWS)
            if not summary.held:
                learning.teach_features(summary, channels, vectors, shift_rows, taken, doubt)
        learning.follow_level(summary, vectors, sensitivity)
        tolerance.follow_peaks(summary, count, jump)
        if flagged:
            learning.follow_episode(summary, vectors, weights)
        summary.episode_open = flagged
        if summary.judging:
            learning.extend_trail(summary, vectors, trail, wear)
        if len(history):
            learning.extend_history(channels, history, statistics[2] > 1 and not summary.alarm)

        summary.due -= 1
        if summary.leverage > c.SOLVE_LEVERAGE or (young and clock.baseline_is_over(summary)):
            summary.due = 0
        full = summary.curve_rows == len(curve_rows) or summary.shift_rows == len(shift_rows)
        if full or summary.due <= 0:
            return ~(t + 1)
    return len(values) if learn else start + 1


@subkernel
def _outranks(status: int, score: float, reading: Floats) -> bool:
    """Whether a verdict is worse than that of the asset's other models, if it has any."""
    other = reading[r.STATUS]
    return bool(status > other or (status == other == r.ALARM and score > reading[r.SCORE]))


@subkernel
def _cause(statistics: verdict.Statistics) -> int:
    """Choose what to explain: a shift if there is one, since it is the steadiest evidence."""
    single, together, jumped, noisy = statistics
    shifted = max(single, together)
    if shifted > 1 or shifted > max(jumped, noisy):
        return blame.SHIFTED
    return blame.NOISY if noisy > 1 or noisy > jumped else blame.JUMPED


@subkernel
def _report(
    statistics: verdict.Statistics,
    summary: Record,
    channels: Table,
    vectors: Floats,
    reading: Floats,
) -> None:
    for index, statistic in enumerate(statistics):
        reading[r.FIRST_STATISTIC + index] = statistic
    for j in range(min(vectors.shape[1], len(reading) - r.FIRST_SLOW)):
        reading[r.FIRST_SLOW + j] = vectors[s.OF_RESIDUAL, j]
    for rank in range(r.TOP):
        named = summary.named[rank]
        reading[r.FIRST_INDEX + rank] = channels[named].column if named >= 0 else -1
        reading[r.FIRST_SHARE + rank] = summary.shares[rank] if named >= 0 else math.nan
