"""A field is left out only if its values agree with its name."""

import numpy as np
import pytest

from streamsfa_connectors.records import Records
from tests.fleet.feeding import new_fleet, noise

NOISE = noise(400, 1, seed=1)[:, 0]


def watched(name, values):
    rows = np.column_stack([noise(400, 2), values])
    fleet = new_fleet(baseline=300)
    outputs = [fleet.feed(Records("pump", ("a", "b", name), part)) for part in np.split(rows, 80)]
    return fleet, [event for output in outputs for event in output.events]


@pytest.mark.parametrize(
    ("name", "level"),
    [("battery_voltage", 48), ("Battery", 400), ("vbat", 24), ("I_bat", -30), ("snr", 70)],
)
def test_a_sensor_with_a_housekeeping_name_is_watched(name, level):
    fleet, events = watched(name, level + 0.1 * NOISE + 2 * (np.arange(400) > 350))
    assert not fleet.ignored("pump")
    assert [e.contributors[0]["sensor"] for e in events if e.kind == "alarm_start"] == [name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("battery", np.round(80 + NOISE)),
        ("battery", np.linspace(100, 60, 400)),
        ("battery_level", 80 + NOISE),
        ("BattV_Min", 12.6 + 0.1 * NOISE),
        ("vbat", np.round(3300 + 10 * NOISE)),
        ("rssi", -70 + NOISE),
        ("snr", 9 + NOISE),
        ("linkquality", np.round(120 + 9 * NOISE)),
        ("free_heap", 27 + NOISE),
    ],
)
def test_what_a_device_says_of_itself_is_left_out(name, values):
    assert list(watched(name, values)[0].ignored("pump")) == [name]
