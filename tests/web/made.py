"""Readings with values that a test chooses."""

import numpy as np

from streamsfa.fleet.output import Output
from streamsfa.monitor import readings as layout

EPOCH = 1_500_000_000.0


def made(first, rows, asset="pump", step=60.0, inputs=("a", "b"), alarms=(), time=None):
    """Rows from `seq` `first`, whose wear is their `seq`. Rows in `alarms` hold a spike."""
    seq = np.arange(first, first + rows)
    spike = np.isin(seq, alarms)
    table = np.zeros((rows, layout.FIRST_SLOW + 1))
    table[:, layout.SEQ] = table[:, layout.WEAR] = seq
    table[:, layout.TIME] = EPOCH + step * seq if time is None else time
    table[:, layout.STATUS] = np.where(spike, layout.ALARM, layout.OK)
    table[:, layout.SCORE] = np.where(spike, 77.0, 0.5)
    table[:, layout.FIRST_INDEX : layout.FIRST_SHARE] = -1
    observed = np.where(spike, -123.0, np.sin(seq))[:, None] + np.arange(len(inputs))
    faults = np.zeros(observed.shape, np.uint8)
    return Output(asset, layout.Readings(inputs, observed, table, faults))
