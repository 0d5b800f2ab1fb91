"""Row by row: when an alarm or a drift starts and ends, and what the tracking model learns."""

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor.state import Record, Table
from streamsfa.monitor.statistics import OFFSET, SMOOTHING, STEP

LEAST_LIMIT = 34.0  # on T² and Te²: a lone feature alarms at 5.8 times the root of its spread
MOST_TOLERATED = 5.0**2  # a lasting shift of five standard deviations is never put down to nature

RAISE_ROWS = 3  # over the limit; a spike makes two large steps
CLEAR_SCORE = 0.8
CLEAR_SHARE = 0.1  # of an alarm's length, more rows under that score end it
CLEAR_ROWS = 24  # at most
CLEAR_WEAR = 0.8  # of the limit

# Spreads are learned a block late, and only if no alarm fell in or just after the block. So the
# onset of a fault is never learned.
BLOCK_ROWS = 25
SPREAD_GAIN = 1.3  # rows near an alarm are left out, which makes spreads look smaller
LEVEL_MEMORIES = 2.0  # levels move this many times more slowly than spreads
SLOWNESS_MEMORIES = 4.0
SETTLING_ROWS = 100  # the end of a lasting alarm, in which the new normal is learned

WANDER_RATE = 0.1  # how fast the level of a wandering feature follows it
RELEASE = 0.2  # of the limit: a held feature that comes this near is followed again
SLACK_RATE = 0.5  # a held feature's slack grows by this share of a random walk's variance
GAP_SLACK = 25.0  # after a gap, slack is the feature's allowance, up to this


@subkernel
def update_alarm(summary: Record, score: float, frozen: bool) -> bool:
    """Raise or clear the alarm. Return whether it ended by the change becoming the new normal."""
    contrary = score < CLEAR_SCORE if summary.alarm else score > 1
    summary.streak = summary.streak + 1 if contrary else 0
    summary.age = summary.age + 1 if summary.alarm and not frozen else 0
    settling = summary.age > summary.patience
    if settling:
        change = summary.age > summary.patience + SETTLING_ROWS
    else:
        change = summary.streak >= min(RAISE_ROWS + CLEAR_SHARE * summary.age, CLEAR_ROWS)
    adopted = change and summary.alarm and (settling or summary.absorbed)
    if change:
        summary.alarm = not summary.alarm
        summary.streak = summary.age = summary.absorbed = 0
    return bool(adopted)


@subkernel
def update_drift(summary: Record, share: float, adopted: bool) -> None:
    """Start or end a drift, given wear as a share of its limit."""
    # Wear takes a while to fall after a passing fault, so rows in alarm are no evidence.
    counts = share > 1 and not summary.alarm
    summary.drift_evidence = summary.drift_evidence + share**2 if counts else 0.0
    if share < CLEAR_WEAR:
        summary.drifting = 0
    elif summary.drift_evidence >= summary.drift_patience or (adopted and share > 1):
        summary.drifting = 1


@subkernel
def loosen(features: Table) -> None:
    """Allow for wandering features having gone anywhere usual while they were not seen."""
    for feature in features:
        if feature.wanders:
            feature.slack = min(feature.allowance, GAP_SLACK)


@subkernel
def learn(features: Table, summary: Record, work: Floats, score: float, sensitivity: float) -> None:
    """Let the tracking model learn from a row that has been scored."""
    if summary.age > summary.patience:
        _settle(features, summary, work)
    elif score > 1:
        _return_home(features, summary, work)
    rate = 0.0 if summary.alarm else 1 / (LEVEL_MEMORIES * summary.memory)
    for j in range(len(features)):
        feature = features[j]
        if feature.wanders:
            limit = _limit(summary, j) / sensitivity
            _follow(feature, summary, work[OFFSET, j], work[OFFSET + 1, j], limit)
        else:
            feature.level += rate * feature.offset
    if summary.alarm:
        summary.tainted_blocks = 2
    summary.block_rows += 1
    if summary.block_rows == BLOCK_ROWS:
        _close_block(features, summary)


@subkernel
def _follow(
    feature: Record, summary: Record, offset: float, precision: float, limit: float
) -> None:
    """Follow a wandering feature, unless it has jumped: then wait for it, ever less strictly."""
    was_held = feature.held
    feature.held = offset**2 * precision > limit * (RELEASE if was_held else 1.0)
    if feature.held:
        growth = SLACK_RATE * feature.tracked_slowness
        room = MOST_TOLERATED / limit - feature.tracked_spread
        feature.slack = max(feature.slack, min(feature.slack + growth, room))
        return
    if was_held and offset**2 > limit * feature.tracked_spread:
        summary.absorbed = 1
    feature.level += WANDER_RATE * offset
    feature.slack = feature.slack * (1 - SMOOTHING) if feature.slack > 1e-30 else 0.0


@subkernel
def _close_block(features: Table, summary: Record) -> None:
    rate = BLOCK_ROWS / summary.memory
    for j in range(len(features)):
        feature = features[j]
        if not summary.tainted_blocks:
            spread = SPREAD_GAIN * feature.earlier_offset_squares / BLOCK_ROWS
            tolerated = min(LEAST_LIMIT * feature.tolerance * spread, MOST_TOLERATED)
            spread = max(spread, tolerated / _limit(summary, j))
            _approach(
                feature,
                spread,
                feature.earlier_step_squares / BLOCK_ROWS,
                rate,
                rate / SLOWNESS_MEMORIES,
            )
        feature.earlier_offset_squares, feature.offset_squares = feature.offset_squares, 0.0
        feature.earlier_step_squares, feature.step_squares = feature.step_squares, 0.0
    summary.tainted_blocks = max(summary.tainted_blocks - 1, 0)
    summary.block_rows = 0


@subkernel
def _settle(features: Table, summary: Record, work: Floats) -> None:
    """Learn the present state quickly, as the new normal."""
    rate = 2 / SETTLING_ROWS
    for j in range(len(features)):
        feature = features[j]
        if summary.age == summary.patience + 1:
            feature.level = feature.position if feature.wanders else feature.drift
            feature.offset = feature.position - feature.level
        _approach(feature, feature.offset**2, work[STEP, j] ** 2, rate, rate)


@subkernel
def _approach(
    feature: Record, spread: float, slowness: float, spread_rate: float, slowness_rate: float
) -> None:
    """Move the tracked variances towards new ones, but never below the baseline's."""
    spread = feature.tracked_spread + spread_rate * (spread - feature.tracked_spread)
    slowness = feature.tracked_slowness + slowness_rate * (slowness - feature.tracked_slowness)
    feature.tracked_spread = max(spread, feature.spread)
    feature.tracked_slowness = max(slowness, feature.slowness)


@subkernel
def _limit(summary: Record, feature: int) -> float:
    return float(summary.t_limit[int(feature >= summary.slow_count)])


@subkernel
def _return_home(features: Table, summary: Record, work: Floats) -> None:
    """Reset the levels if the machine is back at its baseline, since that is no fault."""
    home = away = 0.0
    for j in range(len(features)):
        if not features[j].wanders:
            home += features[j].position ** 2 * work[OFFSET + 1, j]
            away += features[j].offset ** 2 * work[OFFSET + 1, j]
    if home < CLEAR_SCORE * summary.t_limit.max() < away - home:
        for feature in features:
            if not feature.wanders:
                feature.level, feature.offset = 0.0, feature.position
