"""Row by row: the statistics, and when an alarm or a drift starts and ends."""

import math

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.features import inner, project, pull_back
from streamsfa.monitor.kernels.state import Record

Statistics = tuple[float, float, float, float]  # as in `readings.STATISTICS`
QUICK = 0.5  # the rate of an average whose cause has plainly gone


@subkernel
def take_surprise(
    summary: Record, vectors: Floats, doubt: float, absent: int
) -> tuple[float, float]:
    """Move the shift by the row. Return the share of it that was taken, and the row's own size."""
    count = vectors.shape[1]
    surprise = jump = shift = observed = 0.0
    for j in range(count):
        new, old, by = vectors[s.OF_SURPRISE, j], vectors[s.OF_SHIFT, j], vectors[s.BY_JUMP, j]
        surprise += new**2 * vectors[s.BY_SURPRISE, j]
        jump += (old + new) ** 2 * by
        shift += old**2 * by
        observed += (old + doubt * new) ** 2 * by
    most = c.CLIP**2 * (count + 2)
    taken = math.sqrt(most / surprise) if surprise > most else 1.0
    noise = min(surprise, c.NOISE_CLIP**2 * (count + 2))
    summary.noise += summary.shift_rate * (1 - absent / count) * (noise - summary.noise)
    mended = shift > summary.jump_limit / 2 and observed < c.MENDED * shift
    if mended:
        summary.noise += QUICK * (count - summary.noise)
    summary.cycling |= mended and summary.alarm
    rate = QUICK * doubt if mended else summary.shift_rate * taken
    for i in range(count):
        vectors[s.SHIFT, i] += rate * vectors[s.SURPRISE, i]
        vectors[s.OF_SHIFT, i] += rate * vectors[s.OF_SURPRISE, i]
    return taken, jump


@subkernel
def judge(
    summary: Record, vectors: Floats, weights: Floats, jump: float, sensitivity: float
) -> tuple[Statistics, int, int]:
    """Return the statistics as shares of their limits, the sensor most shifted, and its side."""
    count = vectors.shape[1]
    joint = pull_back(vectors, weights, s.OF_SHIFT, s.BY_SHIFT, s.PARTS)
    single, worst = _single(vectors)
    side = s.TOLERANCE_UP + (vectors[s.PARTS, worst] < 0)
    keenness = sensitivity / vectors[side, worst] ** 2
    joint *= keenness / summary.joint_limit
    jump *= keenness / max(summary.jump_limit, c.JUMP_MARGIN * summary.peaks[0])
    noise = keenness * max(summary.noise - count, 0.0)
    noise /= max(summary.noise_limit, c.NOISE_MARGIN * summary.peaks[1])
    if max(single * sensitivity / summary.shift_limit, joint, jump) > c.SUSPECT:
        left = _excuse_repairs(summary, vectors, weights)
        single, joint, jump = _single(vectors)[0], joint * left, jump * left
    return (single * sensitivity / summary.shift_limit, joint, jump, noise), worst, side


@subkernel
def _single(vectors: Floats) -> tuple[float, int]:
    """Return the largest squared shift of a sensor for its tolerance, and which moved most."""
    single = largest = 0.0
    worst = 0
    for i in range(vectors.shape[1]):
        pull = vectors[s.PARTS, i]
        part = pull**2 * vectors[s.SENSOR_BY_SHIFT, i]
        tolerance = vectors[s.TOLERANCE_DOWN, i] if pull < 0 else vectors[s.TOLERANCE_UP, i]
        single = max(single, part / tolerance**2)
        if part > largest:
            largest, worst = part, i
    return single, worst


@subkernel
def _excuse_repairs(summary: Record, vectors: Floats, weights: Floats) -> float:
    """A shift that undoes the level is a repair, and no fault.

    Take it off each sensor's pull, and return the share of the joint statistics that is left.
    """
    project(vectors, weights, s.TRACKING, s.LEVEL, s.SPARE)
    level = pull_back(vectors, weights, s.SPARE, s.BY_SHIFT, s.HEALTHY)
    for i in range(vectors.shape[1]):
        pull, earlier = vectors[s.PARTS, i], vectors[s.HEALTHY, i]
        if pull * earlier < 0:
            limit = math.sqrt(summary.shift_limit / vectors[s.SENSOR_BY_SHIFT, i])
            undone = min(max(abs(earlier) - c.REPAIR * limit, 0.0), abs(pull))
            vectors[s.PARTS, i] -= math.copysign(undone, pull)
    shift = inner(vectors, s.OF_SHIFT, s.OF_SHIFT, s.BY_SHIFT)
    whole = shift + 2 * inner(vectors, s.OF_SHIFT, s.SPARE, s.BY_SHIFT) + level
    return max(whole, 0.0) / shift if whole < shift else 1.0


@subkernel
def take_wear(summary: Record, vectors: Floats) -> float:
    """Move the wear by the row, and return it."""
    count = vectors.shape[1]
    step = wear = 0.0
    for j in range(count):
        step += (vectors[s.OF_RESIDUAL, j] - vectors[s.OF_WEAR, j]) ** 2 * vectors[s.BY_WEAR, j]
        wear += vectors[s.OF_WEAR, j] ** 2 * vectors[s.BY_WEAR, j]
    most = c.CLIP**2 * (count + 2 + 4 * wear)  # a worn machine may fail fast
    rate = summary.wear_rate * (math.sqrt(most / step) if step > most else 1.0)
    for i in range(count):
        vectors[s.WEAR, i] += rate * (vectors[s.RESIDUAL, i] - vectors[s.WEAR, i])
        vectors[s.OF_WEAR, i] += rate * (vectors[s.OF_RESIDUAL, i] - vectors[s.OF_WEAR, i])
    return math.sqrt(inner(vectors, s.OF_WEAR, s.OF_WEAR, s.BY_WEAR) + summary.added_noise)


@subkernel
def update_drift(
    summary: Record, vectors: Floats, weights: Floats, wear: float, limit: float
) -> None:
    """Start or end a drift. If recent rows are far healthier, the wear comes down quickly."""
    summary.worn_rows = summary.worn_rows + 1 if wear > limit and not summary.alarm else 0
    if wear < c.CLEAR * limit:
        summary.drifting = 0
        return
    for i in range(vectors.shape[1]):
        vectors[s.HEALTHY, i] = vectors[s.LEVEL, i] + vectors[s.SHIFT, i]
    project(vectors, weights, s.REFERENCE, s.HEALTHY, s.SPARE)
    if inner(vectors, s.SPARE, s.SPARE, s.BY_WEAR) < c.MENDED * (wear**2 - summary.added_noise):
        for i in range(vectors.shape[1]):
            vectors[s.WEAR, i] += summary.shift_rate * (vectors[s.HEALTHY, i] - vectors[s.WEAR, i])
    elif summary.worn_rows > c.SHIFT_ROWS or (summary.worn_rows and summary.episode_open):
        summary.drifting = 1


@subkernel
def update_alarm(summary: Record, score: float) -> None:
    """Raise or clear the alarm. The longer it has lasted, the longer it takes to clear."""
    contrary = score < c.CLEAR if summary.alarm else score > 1
    summary.streak = summary.streak + 1 if contrary else 0
    summary.alarm_rows = summary.alarm_rows + 1 if summary.alarm else 0
    patience = min(c.CLEAR_SHARE * summary.alarm_rows, 1 / summary.shift_rate)
    if summary.streak >= max(c.RAISE_ROWS, patience):
        summary.alarm, summary.streak = 1 - summary.alarm, 0
