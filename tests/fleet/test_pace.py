"""Holes in an asset's rows, and a logger that repeats itself."""

import numpy as np
import pytest

from tests.fleet.feeding import T0, new_fleet, noise, whole


def events(*outputs):
    return [event for output in outputs for event in output.events if event.kind in KINDS]


KINDS = ("hole", "silent", "resumed")


def events_of(times, values=None, **options):
    fleet = new_fleet(**{"baseline": 10_000} | options)
    values = noise(len(times)) if values is None else values
    return events(fleet.feed(whole(times, values, from_file=True)), fleet.flush("pump"))


@pytest.mark.parametrize("after", [1, 100])
@pytest.mark.parametrize("step", [0.1, 1, 600])
def test_a_hole_is_told_with_its_size(step, after):
    [hole] = events_of(step * np.array([*range(1000), *range(3000, 3000 + after)]))
    assert hole.rows == pytest.approx(2000, abs=1)
    assert (hole.start["seq"], hole.end["time"]) == (1000, T0 + 3000 * step)


def test_a_hole_under_a_coarse_clock_is_counted_in_rows():
    [hole] = events_of(np.array([*range(3000), *range(6000, 7000)]) // 60 * 60)
    assert hole.rows == pytest.approx(3000, rel=0.05)


def test_a_late_row_just_after_a_hole_does_not_hide_it():
    [hole] = events_of([*range(100), 300, 301, 303, 302, *range(304, 400)])
    assert hole.rows == pytest.approx(200, abs=1)


def test_an_outage_is_not_taken_for_the_pace():
    holes = events_of([*range(100), *range(200_000, 200_020), *range(200_050, 200_100)])
    assert [hole.rows for hole in holes] == [199_900, 30]


@pytest.mark.parametrize(
    "times",
    [
        np.cumsum(np.random.default_rng(0).exponential(60, 5000)),
        np.delete(np.arange(500), [100, 200, 201]),
        [*range(100), 1e6, *range(101, 200)],
        [*np.arange(100) - 26 * 365 * 86_400, *range(100)],
    ],
    ids=["reports on change", "a lost message or two", "one wild time", "a clock that is set"],
)
def test_these_are_no_holes(times):
    assert not events_of(times)


def test_a_hole_is_blamed_on_an_interruption_only_if_that_came_after_its_start():
    fleet = new_fleet()
    fleet.feed(whole(range(100)))
    fleet.report_interruption("pump", T0 + 300, "the broker's queue was full")
    first, second = events(fleet.feed(whole([*range(300, 400), *range(900, 1000)])))
    assert first.message.endswith("most likely the broker's queue was full")
    assert "logger" in second.message
    assert (fleet.standing("pump")["holes"], fleet.standing("pump")["missed_rows"]) == (2, 700)


@pytest.mark.parametrize(("queued", "missing"), [(1000, [2000]), (3000, [])])
def test_with_arrival_times_a_backlog_counts_against_the_hole(queued, missing):
    fleet = new_fleet(baseline=10_000)
    fleet.feed(whole(range(100), arrival=True))
    fleet.report_interruption("pump", T0 + 3100, "away")
    backlog = fleet.feed(whole([3100] * queued, noise(queued), arrival=True, backlog=True))
    live = fleet.feed(whole(range(3101, 3200), arrival=True))
    assert [hole.rows for hole in events(backlog, live)] == missing


def test_a_hole_that_the_source_reports_is_not_counted_again():
    fleet = new_fleet()
    fleet.feed(whole(range(100)))
    told = fleet.report_hole("pump", "its numbers jumped", 50)
    [hole] = events(told, fleet.feed(whole(range(150, 200))))
    assert (hole.rows, hole.message) == (50, "50 rows missing: its numbers jumped")


def test_a_logger_that_repeats_its_last_row_is_silent_until_it_changes():
    values = noise(600)
    values[300:500] = values[299]
    found = events_of(range(600), values)
    assert [(event.kind, event.seq) for event in found] == [("silent", 330), ("resumed", 501)]


def test_a_machine_that_is_off_and_a_slow_signal_with_few_digits_are_not_frozen():
    off = 10 + noise(600)
    off[300:] = 0, 0, 21
    slow = np.round(np.cumsum(noise(20_000), axis=0) / 10) + 100
    assert not events_of(range(600), off)
    assert not events_of(range(20_000), slow)


@pytest.mark.parametrize("share", [1.0, 0.5, 0.1])
def test_a_logger_can_freeze_while_a_channel_is_zero(share):
    values = 10 + noise(600)
    values[:, 2] = np.arange(600) % 100 < 100 * (1 - share)
    values[300:] = values[299]
    assert [(event.kind, event.seq) for event in events_of(range(600), values)] == [("silent", 330)]


def test_a_machine_that_stops_and_cools_down_each_day_is_not_frozen():
    day = 10 + noise(1000)
    day[400:, :2], day[400:, 2] = 0, np.round(21 + 40 * np.exp(-np.arange(600) / 30), 1)
    assert not events_of(range(3000), np.tile(day, (3, 1)))


def kinds_after_a_freeze(rows, batch, fault=0.0, **options):
    values = 10 + noise(1400, seed=rows)
    values[1000 : 1000 + rows] = values[999]
    values[1000 + rows :, 0] += fault
    fleet, found = new_fleet(baseline=500, **options), []
    for start in range(0, 1400, batch):
        found += fleet.feed(whole(range(1400)[start:][:batch], values[start:][:batch])).events
        saved, fleet = fleet.dump("pump"), new_fleet(baseline=500, **options)
        fleet.restore("pump", saved)
    return [(event.kind, event.seq - 1000 - rows) for event in found[1:]]


@pytest.mark.parametrize("batch", [13, 1400])
@pytest.mark.parametrize("rows", [20, 25, 100, 200])
def test_a_frozen_logger_is_no_alarm_of_the_machine_and_no_fault_of_each_sensor(rows, batch):
    assert [kind for kind, _ in kinds_after_a_freeze(rows, batch)] == ["silent", "resumed"]


def test_a_fault_that_a_freeze_hid_is_told_soon_after_and_a_hard_limit_at_once():
    kind, delay = kinds_after_a_freeze(100, 13, fault=20)[2]
    assert kind == "alarm_start" and delay < 10
    assert ("alarm_start", 1) in kinds_after_a_freeze(100, 13, fault=20, warn_if=["a > 20"])


@pytest.mark.parametrize("fresh", [1, 50])
def test_a_logger_that_freezes_before_its_habits_are_known_is_found_later(fresh):
    values = 10 + noise(600)
    values[fresh:] = values[fresh - 1]
    assert [(e.kind, e.seq) for e in events_of(range(600), values)] == [("silent", fresh + 300)]


def test_a_loggers_own_count_does_not_hide_that_it_is_frozen():
    values = 10 + noise(900)
    values[700:], values[:, 2] = values[699], np.arange(900)
    found = new_fleet(baseline=500).feed(whole(range(900), values)).events
    assert [event.kind for event in found] == ["baseline_learned", "silent"]


@pytest.mark.parametrize("seed", range(8))
def test_sensors_with_few_digits_that_freeze_together_make_one_event(seed):
    values = np.round(50 + noise(900, seed=seed), [1, 2][seed % 2])
    values[700:] = values[699]
    found = new_fleet(baseline=500).feed(whole(range(900), values)).events
    assert [event.kind for event in found] == ["baseline_learned", "silent"]


def test_a_stuck_sensor_beside_a_switch_is_never_said_to_be_sound():
    values = np.column_stack([50 + noise(900, 1), np.ones(900), np.arange(900) // 70 % 2 + 1])
    values[700:, 0] = values[699, 0]
    kinds = [event.kind for event in new_fleet(baseline=500).feed(whole(range(900), values)).events]
    assert kinds.count("sensor_fault") == 1 and "sensor_ok" not in kinds
