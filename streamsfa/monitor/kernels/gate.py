"""What happens to a row before and after the models: rules, and the opening rows."""

import math

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import inplace_kernel
from streamsfa.monitor import readings as r
from streamsfa.monitor.kernels import clock
from streamsfa.monitor.kernels.sensors import is_sound
from streamsfa.monitor.kernels.state import Table
from streamsfa_connectors.quality import ABSURD

FEWEST_ROWS = 10  # of a baseline
STOPS = 0  # the `severity` of an idle rule

RULE = np.dtype(
    [("column", "i8"), ("low", "f8"), ("high", "f8"), ("severity", "i8"), ("holds", "i8")]
)


@inplace_kernel
def begin(values: Floats, times: Floats, seq: int, rules: Table, table: Floats) -> None:
    """Start a blank reading for each row, and note which rules hold.

    A failed or missing value leaves a rule as it was. The worst broken hard limit waits in the
    reading for `enforce`.
    """
    for t in range(len(values)):
        time = times[t] if math.isfinite(times[t]) else math.nan  # it may lie in the table
        for column in range(table.shape[1]):
            table[t, column] = math.nan
        table[t, r.SEQ], table[t, r.TIME] = seq + t + 1, time
        table[t, r.STATUS], table[t, r.SEVERITY], table[t, r.ADOPTED] = r.LEARNING, r.CALM, 0
        for rank in range(r.TOP):
            table[t, r.FIRST_INDEX + rank] = -1
        for rule in rules:
            value = values[t, rule.column]
            if is_sound(value):
                rule.holds = rule.low <= value <= rule.high
            if rule.holds and rule.severity == STOPS:
                table[t, r.STATUS] = r.IDLE
            elif rule.holds and rule.severity > table[t, r.SEVERITY]:
                table[t, r.SEVERITY], table[t, r.BROKEN] = rule.severity, rule.column


@inplace_kernel
def enforce(table: Floats) -> None:
    """Give each reading its severity. A broken hard limit is an alarm, and is named first."""
    for reading in table:
        if reading[r.SEVERITY] == r.CALM:
            reading[r.SEVERITY] = reading[r.STATUS] == r.ALARM or reading[r.STATUS] == r.DRIFTING
            continue
        broken = index = reading[r.BROKEN]
        reading[r.STATUS], reading[r.BROKEN], share = r.ALARM, 0, 1.0
        for rank in range(r.TOP):
            if reading[r.FIRST_INDEX + rank] >= 0:
                named = reading[r.FIRST_INDEX + rank] == index
                share = reading[r.FIRST_SHARE + rank] if named else 0.0
                if named:
                    break
        for rank in range(r.TOP):
            index, reading[r.FIRST_INDEX + rank] = reading[r.FIRST_INDEX + rank], index
            share, reading[r.FIRST_SHARE + rank] = reading[r.FIRST_SHARE + rank], share
            if index == broken or index < 0:
                break


@inplace_kernel
def collect(
    values: Floats,
    table: Floats,
    faults: NDArray[np.uint8],
    start: int,
    columns: NDArray[np.intp],
    awaited: int,
    late: bool,
    summaries: Table,
    opening: Floats,
) -> int:
    """Hold rows from `start` on, each as its time and its values in `columns`.

    The first `awaited` of those are what it waits for. Returns the next row, or its complement
    (~) if `opening` is full or the baseline is over.
    """
    summary = summaries[0]
    for t in range(start, len(values)):
        usable = late and summary.rows > 0  # the other sensors show that the machine runs
        for place, column in enumerate(columns):
            opening[summary.rows, 1 + place] = values[t, column]
            usable |= place < awaited and abs(values[t, column]) < ABSURD
            if abs(values[t, column]) >= ABSURD:
                faults[t, column] = r.WILD
        opening[summary.rows, 0] = table[t, r.TIME]
        clock.tick(summary, table[t, r.TIME], usable and table[t, r.STATUS] != r.IDLE)
        over = summary.rows >= FEWEST_ROWS and clock.baseline_is_over(summary)
        if over or summary.rows == len(opening):
            return ~(t + 1)
    return len(values)


@inplace_kernel
def is_over(summaries: Table) -> bool:
    """Whether the baseline is complete."""
    return clock.baseline_is_over(summaries[0])
