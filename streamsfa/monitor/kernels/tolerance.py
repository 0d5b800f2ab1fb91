"""Limits that learn from what has passed by itself: gusts, starts and changes of recipe."""

import math

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.state import Record


@subkernel
def follow_excursion(
    summary: Record, vectors: Floats, score: float, sensor: int, side: int
) -> None:
    """Widen a sensor's limit when a high score has passed, most on the side where it went.

    The less the conditions explain of a sensor, the likelier it is that they missed a normal state.
    """
    # An unseasoned model has wide limits already, so only its alarms count.
    if score > max(1 - (1 - c.SUSPECT) * summary.seasoned, summary.excursion):
        summary.excursion, summary.excursion_sensor, summary.excursion_side = score, sensor, side
    if not summary.excursion or score > c.SUSPECT or summary.alarm:
        return
    sensor, side = summary.excursion_sensor, summary.excursion_side
    shift = vectors[s.PARTS, sensor] * math.sqrt(vectors[s.SENSOR_BY_SHIFT, sensor])
    if (shift if side == s.TOLERANCE_UP else -shift) > c.RETURNED:  # a trend only wavers
        return
    unexplained = math.sqrt(1 - vectors[s.EXPLAINED, sensor])
    step = (summary.excursion / c.SUSPECT) ** (c.TOLERANCE_GAIN * unexplained)
    step = min(max(step, summary.excursion**c.ALARM_GAIN), c.TOLERANCE_STEP)
    if summary.excursion < c.PLAIN_FAULT:
        for row in s.TOLERANCE_UP, s.TOLERANCE_DOWN:
            wider = vectors[row, sensor] * (step if row == side else step**unexplained)
            vectors[row, sensor] = min(wider, c.MOST_TOLERANCE)
    summary.excursion = 0.0


@subkernel
def follow_peaks(summary: Record, sensors: int, jump: float) -> None:
    """Remember the worst jump and the most noise that have passed with no alarm."""
    lasting = min(jump, summary.jumps[0], summary.jumps[1])
    summary.jumps[1], summary.jumps[0] = summary.jumps[0], jump
    for kind in range(2):
        size = summary.noise - sensors if kind else lasting
        summary.rising[kind] = 0.0 if summary.held else max(summary.rising[kind], size)
        if size < c.MENDED * summary.rising[kind]:
            summary.peaks[kind] = max(summary.peaks[kind], summary.rising[kind])
            summary.rising[kind] = 0.0


@subkernel
def fade(summary: Record, vectors: Floats) -> None:
    """Narrow the limits again, by the healthy rows since this was last done."""
    kept = math.exp(-summary.unfaded / (c.MEMORY_SPANS * max(summary.span, c.OPENING_ROWS)))
    summary.unfaded = 0
    for kind in range(2):
        summary.peaks[kind] *= kept
    for row in s.TOLERANCE_UP, s.TOLERANCE_DOWN:
        for i in range(vectors.shape[1]):
            vectors[row, i] = 1 + kept * (vectors[row, i] - 1)
