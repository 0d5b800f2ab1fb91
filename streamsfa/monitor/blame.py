"""Row by row: which sensors are behind an alarm or a drift.

A sensor's part is how much of the statistic would go if that sensor alone were corrected
(reconstruction-based contribution; Alcala and Qin, 2009). Each one that is named is corrected
before the next is sought, so that a fault is not smeared over the sensors that move with it.
"""

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor import readings as r
from streamsfa.monitor.state import Table
from streamsfa.monitor.statistics import (
    DRIFT,
    OFFSET,
    RESIDUAL,
    SMOOTHING,
    STEP,
    VALUE,
    added_noise,
    inner,
    remove,
)

MOVED, JITTERY, DRIFTED, NOISIER = range(4)  # what there is to explain
MIN_SHARE = 0.05


@subkernel
def _part(vector: Floats, direction: Floats, precisions: Floats) -> float:
    return inner(vector, direction, precisions) ** 2 / inner(direction, direction, precisions)


@subkernel
def follow_steps(channels: Table, weights: Floats, work: Floats, watching: bool) -> None:
    """Keep each channel's recent part in the steps, while they are unusually large."""
    for i in range(len(channels)):
        if watching:
            part = _part(work[STEP], weights[i], work[STEP + 1])
            channels[i].blame += SMOOTHING * (part - channels[i].blame)
        else:
            channels[i].blame = 0.0


@subkernel
def _noise_part(features: Table, direction: Floats) -> float:
    """Return how well noise on one channel would match the noise that the features have gained."""
    match = size = 0.0
    for j in range(len(features)):
        pattern = direction[j] ** 2 / features[j].slowness
        match += pattern * added_noise(features[j]) / features[j].slowness
        size += pattern**2
    return match**2 / size


@subkernel
def name_sensors(
    cause: int, channels: Table, features: Table, weights: Floats, work: Floats, reading: Floats
) -> None:
    """Write the top contributors into the reading. This uses up `work`."""
    residual, now = work[RESIDUAL], work[OFFSET]
    precisions = work[DRIFT + 1] if cause >= DRIFTED else work[OFFSET + 1]
    for j in range(len(features)):
        residual[j] = features[j].drift if cause >= DRIFTED else features[j].offset
        if cause >= DRIFTED:
            now[j] = work[VALUE, j] if cause == NOISIER else residual[j]
    total = inner(residual, residual, precisions)
    parts = work[STEP]  # there are as many channels as features
    for rank in range(r.TOP):
        best = 0
        for i in range(len(channels)):
            if channels[i].lag or channels[i].absence or _named(reading, channels[i].column):
                parts[i] = 0.0
            elif cause == JITTERY:
                parts[i] = channels[i].blame ** 2  # squaring tells the culprit from its neighbours
            elif cause == NOISIER:
                parts[i] = _noise_part(features, weights[i])
            else:
                parts[i] = _part(residual, weights[i], precisions)
            if parts[i] > parts[best]:
                best = i
        if rank == 0 and cause in (JITTERY, NOISIER):
            total = parts.sum()
        if not parts[best] > (MIN_SHARE * total if rank else 0.0):
            return
        remove(residual, weights[best], precisions)
        channel = channels[best]
        expected = channel.z - remove(now, weights[best], precisions)
        share = parts[best] / total
        if channels[-1].lag:  # a lone sensor's past shares its fault, and predicts nothing
            share, expected = 1.0, 0.0
        reading[r.FIRST_INDEX + rank], reading[r.FIRST_SHARE + rank] = channel.column, share
        reading[r.FIRST_EXPECTED + rank] = channel.mean + expected * channel.deviation


@subkernel
def _named(reading: Floats, column: int) -> bool:
    named = False
    for rank in range(r.TOP):
        named |= reading[r.FIRST_INDEX + rank] == column
    return named
