import dataclasses
import json

import numpy as np
import pytest

from streamsfa.fleet.encode import event_json, iso_time
from streamsfa.fleet.events.announcer import Announcer
from streamsfa.fleet.events.episodes import QUIET_ROWS
from streamsfa.fleet.events.pace import OWN
from streamsfa.monitor import readings as r
from tests.fleet.feeding import T0, as_json, new_fleet, noise, whole
from tests.readings import readings_of

batches = pytest.mark.parametrize("batch", [1, 7, 1000])


def announced(statuses, batch=10**6, offsets=None, faults=(), step=1):
    """The events of readings whose statuses are given by their first letters.

    `offsets` are how far sensors "a" and "b" are from their expected values, in each row.
    """
    rows = len(statuses)
    codes = np.array(["lodai".index(letter) for letter in statuses])
    flagged = np.isin(codes, [r.DRIFTING, r.ALARM])
    offsets = np.tile([8.0, 0], (rows, 1)) if offsets is None else offsets
    offsets = offsets + noise(rows, 2) / 10
    order = np.argsort(-abs(offsets), axis=1)
    squares = np.take_along_axis(offsets, order, axis=1) ** 2
    fault_code = np.zeros((rows, 2), np.uint8)
    fault_code[list(faults), 0] = r.MISSING
    readings = readings_of(
        ("a", "b"),
        60 + offsets,
        seq=1 + np.arange(rows),
        time=T0 + step * np.arange(rows),
        status_code=codes,
        severity_code=flagged,
        score=np.where(flagged, squares[:, 0], 0.5),
        top_index=np.where(flagged[:, None], np.column_stack([order, [-1] * rows]), -1),
        top_share=np.column_stack([squares / squares.sum(axis=1, keepdims=True), [0] * rows]),
        expected=60.0,
        fault_code=fault_code,
    )
    announcer, events = Announcer("pump"), []
    announcer.learned = True
    for start in range(0, rows, batch):
        events += announcer.follow(readings.part(slice(start, start + batch)), start + 1, OWN, None)
    return events


def kinds(events):
    return [(event.kind, event.seq) for event in events]


def test_an_alarm_is_an_episode_with_a_start_a_peak_an_end_and_causes():
    values = noise(600)
    values[300:330, 1] += 30
    labelled = {"units": {"*": "°C"}, "names": {"b": "Bearing"}}
    output = new_fleet(baseline=200, **labelled).feed(whole(range(600), values))
    start, *_, end = (event for event in output.events if event.episode)
    flagged = output.readings.seq[output.readings.severity_code > 0]
    assert (start.kind, start.seq, start.episode) == ("alarm_start", flagged[0], 1)
    assert (end.kind, end.episode, end.severity) == ("alarm_end", 1, start.severity)
    assert (end.start["seq"], end.end["seq"]) == (flagged[0], flagged[-1] + 1)
    assert end.peak["score"] == np.nanmax(output.readings.score)
    assert start.contributors[0]["sensor"] == end.contributors[0]["sensor"] == "b"
    assert "Bearing is " in start.message and " °C, " in start.message
    written = json.loads(event_json(end))
    assert written["start"] == {"seq": start.seq, "time": iso_time(start.time)}
    assert written["labels"]["b"] == {"unit": "°C", "name": "Bearing"}


@batches
def test_an_episode_outlasts_a_wobble_a_stop_and_a_change_of_status(batch):
    events = announced("ooddodod" + "i" * 100 + "adada" + "o" * 50, batch)
    ends = 113 + QUIET_ROWS
    assert kinds(events) == [
        ("drift_start", 3),
        ("alarm_start", 109),
        ("drift_end", ends),
        ("alarm_end", ends),
    ]
    assert {event.episode for event in events} == {1}


def test_an_alarm_that_eases_into_a_drift_needs_nobody_again():
    events = announced("ooaaaddd")
    assert [(e.kind, e.needs_person) for e in events] == [
        ("alarm_start", True),
        ("drift_start", False),
    ]


@pytest.mark.parametrize("share", [0.25, 0.6])
def test_a_steady_fault_near_the_limit_is_one_episode(share):
    statuses = np.where(np.random.default_rng(0).random(10_000) < share, "a", "o")
    assert [event.kind for event in announced("aaaaa" + "".join(statuses))] == ["alarm_start"]


def test_a_fault_that_shows_only_at_each_days_peak_load_makes_two_episodes_at_most():
    events = announced(("a" * 24 + "o" * 120) * 60, step=600)
    assert {event.episode for event in events} == {1, 2}


def test_two_good_days_end_any_episode():
    events = announced("".join("a" * 10 + "o" * 2**n for n in range(4, 11)), step=600)
    assert (events[-1].kind, events[-1].seq - events[-1].end["seq"]) == ("alarm_end", 288)


def test_faults_far_apart_are_episodes_of_their_own():
    events = announced(("a" * 30 + "o" * 300) * 5)
    assert [event.episode for event in events] == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]


@batches
def test_a_fault_escalates_each_time_that_it_doubles(batch):
    offsets = np.column_stack([np.linspace(8, 38, 600), np.zeros(600)])
    _, *escalations = announced("a" * 600, batch, offsets)
    assert [(event.kind, event.trend) for event in escalations] == [("escalation", "rising")] * 2
    sizes = [event.contributors[0]["observed"] - 60 for event in escalations]
    assert sizes == pytest.approx([16.6, 33.5], abs=1)


@batches
def test_a_fault_escalates_when_it_spreads_and_blame_is_for_all_of_it(batch):
    offsets = np.zeros((300, 2))
    offsets[:, 0], offsets[200:, 1] = 8, -12
    _, spread, end = announced("a" * 250 + "o" * 100, batch, np.resize(offsets, (350, 2)))
    assert (spread.kind, spread.contributors[0]["sensor"]) == ("escalation", "b")
    assert 200 < spread.seq < 215
    assert [cause["sensor"] for cause in end.contributors] == ["a", "b"]
    assert sum(cause["share"] for cause in end.contributors) == pytest.approx(1)
    assert end.contributors[1]["observed"] == pytest.approx(48, abs=0.5)


@batches
def test_a_sensor_fault_has_a_start_and_an_end_and_a_lone_blank_has_none(batch):
    events = announced("o" * 200, batch, faults=[10, *range(50, 100)])
    assert kinds(events) == [("sensor_fault", 53), ("sensor_ok", 100 + QUIET_ROWS)]


@pytest.mark.parametrize("period", [2, 10, 60, 200])
def test_a_flapping_sensor_makes_few_events(period):
    faults = np.flatnonzero(np.arange(20_000) % period < period / 2)
    assert 1 <= len(announced("o" * 20_000, faults=faults)) <= 9


@pytest.mark.parametrize("asset", ["pump", 'a"\\%d\n%%é'])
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
