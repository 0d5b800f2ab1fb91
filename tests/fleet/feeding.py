"""Making records, and reading what a fleet makes of them."""

import json

import numpy as np

from streamsfa.fleet.encode import reading_lines
from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.settings import AssetSettings
from streamsfa_connectors.records import Records

T0 = 1_790_000_000.0
CHANNELS = ("a", "b", "c")


def new_fleet(**options):
    return Fleet(lambda asset: AssetSettings(**{"baseline": 100} | options))


def noise(rows, channels=3, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, channels))


def whole(times, values=None, **flags):
    """Complete rows, whose values follow from their times unless given."""
    times = np.array(times, float)
    if values is None:
        values = np.sin(np.outer(times, [1.1, 2.3, 3.7]))
    return Records("pump", CHANNELS, np.array(values, float), T0 + times, **flags)


def pieces(*messages, **flags):
    """Partial rows, each given as (time, {channel: value})."""
    channels = tuple(dict.fromkeys(name for _, fields in messages for name in fields))
    values = [[fields.get(name, np.nan) for name in channels] for _, fields in messages]
    times = T0 + np.array([time for time, _ in messages], float)
    return Records("pump", channels, np.array(values, float), times, partial=True, **flags)


def scored_times(*outputs):
    return [t - T0 for o in outputs if o.readings for t in o.readings.time.tolist()]


def scored_rows(*outputs):
    """Each scored row as (time, {channel: value}), without what is missing."""
    return [
        (time - T0, {n: v for n, v in zip(o.readings.inputs, row, strict=True) if v == v})
        for o in outputs
        if o.readings
        for time, row in zip(o.readings.time.tolist(), o.readings.observed.tolist(), strict=True)
    ]


def as_json(*outputs):
    return [json.loads(line) for output in outputs for line in reading_lines(output).splitlines()]
