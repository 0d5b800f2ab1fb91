import dataclasses
import json

import numpy as np
import pytest

from streamsfa.fleet.encode import event_json, iso_time
from streamsfa.fleet.episodes import QUIET_ROWS, Episodes
from streamsfa.monitor import readings as r
from tests.fleet.feeding import as_json, new_fleet, noise, whole


def events_of(statuses, faults=(), adopted=(), batch=10**6):
    """The (kind, seq) events of readings whose statuses are given by their first letters."""
    table = np.zeros((len(statuses), r.FIRST_SLOW))
    table[:, r.SEQ] = 1 + np.arange(len(statuses))
    table[:, r.STATUS] = ["lodai".index(letter) for letter in statuses]
    table[list(adopted), r.ADOPTED] = 1
    codes = np.zeros((len(statuses), 1), np.uint8)
    codes[list(faults)] = r.MISSING
    episodes, events = Episodes(learned=True), []
    for rows in (slice(start, start + batch) for start in range(0, len(table), batch)):
        events += episodes.find("pump", r.Readings(("a",), table[rows], table[rows], codes[rows]))
    return [(event.kind, event.seq) for event in events]


def test_an_alarm_is_an_episode_with_a_start_an_end_and_causes():
    values = noise(500)
    values[300:330, 1] += 30
    output = new_fleet(baseline=200).feed(whole(range(500), values))
    start, end = (event for event in output.events if event.episode)
    alarms = output.readings.seq[output.readings["alarm"]]
    assert (start.kind, start.seq, start.episode) == ("alarm_start", alarms[0], 1)
    assert (end.kind, end.seq, end.episode) == ("alarm_end", alarms[-1] + 1, 1)
    assert start.contributors[0]["sensor"] == end.contributors[0]["sensor"] == "b"
    assert start.message.startswith("alarm: b ")
    assert json.loads(event_json(start))["time"] == iso_time(start.time)


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_a_lasting_change_is_announced(batch):
    events = events_of("ooaaaoo", adopted=[5], batch=batch)
    assert events == [("alarm_start", 3), ("new_normal", 6), ("alarm_end", 6)]


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_a_drift_outlasts_a_wobble_and_a_stop(batch):
    statuses = "ooddodod" + "i" * 100 + "d" + "o" * 50
    assert events_of(statuses, batch=batch) == [("drift_start", 3), ("drift_end", 109 + QUIET_ROWS)]


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_a_sensor_fault_has_a_start_and_an_end_and_a_lone_blank_has_none(batch):
    events = events_of("o" * 200, faults=[10, *range(50, 100)], batch=batch)
    assert events == [("sensor_fault", 53), ("sensor_ok", 100 + QUIET_ROWS)]


@pytest.mark.parametrize("period", [2, 10, 60, 200])
def test_a_flapping_sensor_makes_few_events(period):
    faults = np.flatnonzero(np.arange(20_000) % period < period / 2)
    assert 1 <= len(events_of("o" * 20_000, faults)) <= 9


@pytest.mark.parametrize("asset", ["pump", 'a"\\%d\n%%é\ud800'])
def test_json_lines_hold_exactly_the_readings(asset):
    values = noise(400)
    values[300:330, 1] += 30
    values[[5, 310], 0], values[320, 2] = np.nan, np.inf
    records = whole(np.arange(400) / 8, values, backlog=True)
    output = new_fleet().feed(dataclasses.replace(records, asset=asset, channels=(asset, "b", "c")))
    assert as_json(output) == [
        {"asset": asset, **reading, "time": iso_time(reading.time), "backlog": True}
        for reading in output.readings.dicts()
    ]


def test_any_time_can_be_written():
    texts = [iso_time(time) for time in (None, 0, 10.000001, 1e300)]
    assert texts == [
        None,
        "1970-01-01T00:00:00Z",
        "1970-01-01T00:00:10.000001Z",
        "9999-12-31T23:59:59Z",
    ]
