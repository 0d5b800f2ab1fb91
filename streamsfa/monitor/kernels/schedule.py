"""At each solve: how far back the averages reach, and when the next solve is due."""

from streamsfa.core.frames import Floats
from streamsfa.core.jit import inplace_kernel
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import tolerance
from streamsfa.monitor.kernels.state import Table

PLAIN_SOLVE_ROWS = 4000  # without curves to fit, a solve changes little, so it may wait this long


@inplace_kernel
def set_rates(summaries: Table, vectors: Floats) -> float:
    """Fit the rates to the span. Return the shift's new rate as a share of its last."""
    summary = summaries[0]
    tolerance.fade(summary, vectors)
    rows, longest = summary.rows, c.LONGEST_SPAN / max(summary.pace, 1e-9)
    by_time = max(min(summary.baseline_seconds / c.LONGEST_SPAN, 1.0) * longest, c.OPENING_ROWS)
    span, before = min(rows, summary.baseline_rows, by_time), summary.shift_rate
    summary.span, summary.seasoned = span, min(span / longest, 1.0) ** 2
    level_rows = (c.LEVEL_AGE + summary.seasoned) * rows
    level_rows = min(level_rows, max(c.LEVEL_SHARE * span, c.LEVEL_ROWS))
    summary.shift_rate = 1 / max(c.SHIFT_SHARE * span, c.SHIFT_ROWS)
    summary.wear_rate = 1 / max(c.WEAR_SHARE * span, c.WEAR_ROWS)
    summary.level_rate = 1 / max(level_rows, c.WEAR_ROWS)
    most = max(c.LONGEST_SOLVE * longest, c.OPENING_ROWS / 2)
    most = most if summary.conditions else max(most, PLAIN_SOLVE_ROWS)
    summary.due = max(min(c.SOLVE_GROWTH * rows, most), c.SOLVE_ROWS)
    summary.leverage = 0.0
    return float(summary.shift_rate / before)
