"""Row by row: which sensors are behind an alarm or a drift, and what each should read.

A sensor's part is how much of the statistic would go if that sensor alone were corrected
(reconstruction-based contribution; Alcala and Qin, 2009). Each one that is named is corrected
before the next is sought, so that a fault is not smeared over the sensors that move with it.
"""

import math

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor import readings as r
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.features import SWEEPS, along, correct, inner, project, pull_back
from streamsfa.monitor.kernels.state import Record, Table

SHIFTED, JUMPED, NOISY, WORN = range(4)  # what there is to explain
LEAST_SHARE = 0.05
PLAIN = 4.0  # deviations


@subkernel
def follow_noise(summary: Record, vectors: Floats, weights: Floats, noisy: bool) -> None:
    """Keep each sensor's recent part in the surprises, while they are unusually large."""
    for i in range(vectors.shape[1]):
        if noisy:
            amount, precision = along(vectors, weights, s.TRACKING, s.OF_SURPRISE, s.BY_SURPRISE, i)
            part = amount**2 * precision
            vectors[s.JITTER, i] += summary.shift_rate * (part - vectors[s.JITTER, i])
        else:
            vectors[s.JITTER, i] = 0.0


@subkernel
def name_sensors(
    cause: int, summary: Record, channels: Table, vectors: Floats, weights: Floats
) -> None:
    """Find the top contributors, and their shares."""
    count = vectors.shape[1]
    which = s.REFERENCE if cause == WORN else s.TRACKING
    by = s.BY_WEAR if cause == WORN else s.BY_JUMP if cause == JUMPED else s.BY_SHIFT
    noise = 0.0
    for j in range(count):
        vectors[s.SPARE, j] = vectors[s.OF_WEAR if cause == WORN else s.OF_SHIFT, j]
        vectors[s.SPARE, j] += vectors[s.OF_SURPRISE, j] * (cause == JUMPED)
        vectors[s.SPARE, j] *= cause != NOISY
        # Squaring tells the noisy sensor from those that move with it.
        part = vectors[s.JITTER, j] ** 2 if cause == NOISY else vectors[s.ADDED_NOISE, j]
        vectors[s.PARTS, j] = part if cause >= NOISY else 0.0
        noise += vectors[s.PARTS, j]
        if channels[j].delay or channels[j].absence:
            vectors[s.PARTS, j] = -1.0
    total = inner(vectors, s.SPARE, s.SPARE, by) + noise
    # Among sensors that nearly repeat each other, a large fault in one upsets the rest a little.
    # So while any is plainly out of its own range, those within theirs are not named.
    moved = s.WEAR if cause == WORN else s.SHIFT
    plain = False
    for i in range(count):
        plain |= (
            vectors[s.PARTS, i] >= 0 and vectors[moved, i] ** 2 > PLAIN**2 * vectors[s.VARIANCE, i]
        )
    for rank in range(r.TOP):
        best, most = -1, LEAST_SHARE * total if rank else -1.0
        for i in range(count):
            within = vectors[moved, i] ** 2 < vectors[s.VARIANCE, i] * (PLAIN / 2) ** 2
            if vectors[s.PARTS, i] >= 0 and not (plain and within and cause in (SHIFTED, WORN)):
                amount, precision = along(vectors, weights, which, s.SPARE, by, i)
                if amount**2 * precision + vectors[s.PARTS, i] > most:
                    best, most = i, amount**2 * precision + vectors[s.PARTS, i]
        if best < 0:
            return
        correct(vectors, weights, which, s.SPARE, by, best)
        vectors[s.PARTS, best] = -1.0
        alone = channels[count - 1].delay or not total
        summary.named[rank] = best
        summary.shares[rank] = 1.0 if alone else min(most / total, 1.0)


@subkernel
def expect(summary: Record, channels: Table, vectors: Floats, weights: Floats) -> None:
    """Find what each sensor would read on a healthy machine, given the conditions and the others.

    The named sensors are corrected first. If the rest still look unhealthy, they count for less.
    """
    count = vectors.shape[1]
    for i in range(count):
        vectors[s.HEALTHY, i] = vectors[s.RESIDUAL, i]
    project(vectors, weights, s.TRACKING, s.RESIDUAL, s.SPARE)
    for _ in range(SWEEPS if summary.named[1] >= 0 else 1):
        for rank in range(r.TOP):
            i = summary.named[rank]
            if i >= 0:
                off = correct(vectors, weights, s.TRACKING, s.SPARE, s.BY_JUMP, i)
                vectors[s.HEALTHY, i] -= off
    size = pull_back(vectors, weights, s.SPARE, s.BY_JUMP, s.PARTS)
    belief = (summary.jump_limit / size) ** 2 if size > summary.jump_limit else 1.0
    if channels[count - 1].delay:  # a lone sensor's past shares its fault
        belief = 0.0
    for i in range(count):
        others = vectors[s.HEALTHY, i] - vectors[s.PARTS, i] * vectors[s.SENSOR_BY_JUMP, i]
        if summary.conditions:  # they say what is healthy, and the others only refine that
            most = PLAIN / 2 * math.sqrt(vectors[s.VARIANCE, i])
            others = min(max(others, -most), most)
        vectors[s.HEALTHY, i] = vectors[s.PREDICTED, i] + belief * others
