"""The kernel that scores rows and learns from them. Every way of calling a monitor ends here."""

import math

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import kernel
from streamsfa.monitor import blame, sensors, statistics, tracking
from streamsfa.monitor import readings as r
from streamsfa.monitor.state import Table

BLAME_FROM = 0.5  # the share of its limit from which the dynamics are traced to channels


@kernel
def watch(
    values: Floats,
    times: Floats,
    table: Floats,
    faults: NDArray[np.uint8],
    streams: Table,
    channels: Table,
    features: Table,
    summaries: Table,
    weights: Floats,
    history: Floats,
    sensitivity: float,
    learn: bool,
) -> float:
    """Fill `table` and `faults` with a reading for each row, and return the last score.

    Unless `learn` is set, it works on a copy of the state.
    """
    if not learn:
        streams, summaries, history = streams.copy(), summaries.copy(), history.copy()
        channels, features = channels.copy(), features.copy()
    work = np.empty((statistics.SCRATCH_ROWS, len(features)))
    score = 0.0
    for t in range(len(values)):
        # Within the loop, since a record does not keep its array alive, and these may be copies.
        stream, summary, reading = streams[0], summaries[0], table[t]
        spacing = sensors.admit(values[t], times[t], stream, reading)
        if stream.idle:
            continue
        gap = stream.broken or spacing < 0 or spacing > summary.longest_spacing
        stream.broken = 0
        if gap:
            history[:] = math.nan
        stuck, returned = sensors.check(
            values[t], history, channels, summary.freeze_limit, faults[t]
        )
        if gap or returned:
            tracking.loosen(features)

        statistics.project(channels, features, weights, spacing / summary.spacing, work)
        t2, te2 = statistics.operating_point(features, summary, work)
        s2, se2 = statistics.dynamics(features, summary, work, gap)
        wear, noise_share = statistics.wear(features, work)
        wear_limit = summary.wear_limit / math.sqrt(sensitivity)
        frozen = stuck >= summary.freeze_limit
        score = max(t2, te2, s2, se2) * sensitivity
        if frozen:
            score = max(score, (stuck + 1) / summary.freeze_limit)

        adopted = tracking.update_alarm(summary, score, frozen)
        tracking.update_drift(summary, wear / wear_limit, adopted)
        tracking.learn(features, summary, work, score, sensitivity)
        blame.follow_steps(channels, weights, work, max(s2, se2) * sensitivity > BLAME_FROM)

        reading[r.SCORE], reading[r.WEAR], reading[r.WEAR_LIMIT] = score, wear, wear_limit
        reading[r.ADOPTED] = adopted
        for index, statistic in enumerate((t2, te2, s2, se2)):
            reading[r.FIRST_STATISTIC + index] = statistic * sensitivity
        for j in range(min(len(features), len(reading) - r.FIRST_SLOW)):
            reading[r.FIRST_SLOW + j] = work[statistics.VALUE, j]
        if summary.alarm:
            reading[r.STATUS] = r.ALARM
            jittery = max(s2, se2) > max(t2, te2, BLAME_FROM / sensitivity)
            cause = blame.JITTERY if jittery else blame.MOVED
        elif summary.drifting:
            reading[r.STATUS] = r.DRIFTING
            cause = blame.NOISIER if noise_share > 0.5 else blame.DRIFTED
        else:
            reading[r.STATUS] = r.OK
            continue
        blame.name_sensors(cause, channels, features, weights, work, reading)
    return score
