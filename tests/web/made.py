"""Readings with values that a test chooses."""

import numpy as np

from streamsfa.fleet.output import Output
from streamsfa.monitor.readings import ALARM, OK
from streamsfa.views.rollup import Backlog
from tests.readings import readings_of

EPOCH = 1_500_000_000.0


def made(first, rows, asset="pump", step=60.0, inputs=("a", "b"), alarms=(), time=None, **named):
    """Rows from `seq` `first`, whose wear is their `seq`. Rows in `alarms` hold a spike."""
    seq = np.arange(first, first + rows)
    spike = np.isin(seq, alarms)
    observed = np.where(spike, -123.0, np.sin(seq))[:, None] + np.arange(len(inputs))
    readings = readings_of(
        inputs,
        named.pop("observed", observed),
        seq=seq,
        wear=seq,
        time=EPOCH + step * seq if time is None else time,
        status_code=np.where(spike, ALARM, OK),
        score=np.where(spike, 77.0, 0.5),
        **named,
    )
    return Output(asset, readings)


def rolled(output):
    """Return a point for each row of an output."""
    backlog = Backlog()
    backlog.add(output.readings)
    return backlog.rollup()
