"""Row by row: how long the machine has been seen running."""

import math

from streamsfa.core.jit import subkernel
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels.state import Record

PACE_ROWS, USUAL_ROWS = 256, 16  # over which spacings are averaged


@subkernel
def tick(clock: Record, time: float, running: bool) -> None:
    """Count a row. Stops, outages and wild times add nothing to the age."""
    spacing = (clock.pace or c.UNTIMED_SPACING) if math.isnan(time) else time - clock.time
    clock.time = time
    if not running:
        clock.stopped += spacing if spacing > 0 else 0.0
        return
    clock.rows += 1
    clock.step, clock.away, clock.stopped = clock.pace, clock.stopped, 0.0
    clock.hole = 0.0
    again = math.isnan(time) or spacing / 2 < clock.spacing < spacing * 2
    if not spacing >= 0:  # the first row, or a clock that went back
        clock.spacing = -1.0
    elif clock.spacing < 0 < clock.usual:  # it may only undo that step back, so it tells nothing
        clock.spacing = clock.usual
    elif spacing <= c.GAP_SPACINGS * clock.usual:
        clock.step = spacing
        if spacing:
            clock.spacing = spacing
            clock.usual += (spacing - clock.usual) / USUAL_ROWS
    elif again and not clock.usual:  # one spacing may be wild, so it takes two to show the pace
        clock.age = max(clock.age, clock.spacing)
        clock.usual = clock.pace = clock.step = clock.spacing = spacing
    else:
        if spacing <= c.SHORT_STOP * min(clock.baseline_seconds, c.LONGEST_SPAN):
            clock.age += spacing - clock.step
        if clock.spacing > 0:
            clock.hole = spacing - clock.step
            clock.away += clock.hole
        clock.spacing = spacing
        clock.usual *= 1.5 if again else 1.0  # the logger may have slowed down
    clock.age += clock.step
    clock.elapsed += clock.step + clock.away
    clock.pace += (clock.step - clock.pace) / min(clock.rows, PACE_ROWS)


@subkernel
def baseline_is_over(clock: Record) -> bool:
    """Whether the rows so far, with the time that the last stands for, fill the baseline."""
    seconds = clock.age + 1.001 * clock.pace
    return bool(clock.rows >= clock.baseline_rows or seconds >= clock.baseline_seconds)
