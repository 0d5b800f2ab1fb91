import itertools
from dataclasses import replace

import numpy as np
import pytest

from streamsfa_connectors.records import Records
from tests.fleet.feeding import (
    CHANNELS,
    T0,
    new_fleet,
    noise,
    pieces,
    scored_rows,
    scored_times,
    whole,
)

WILD = 2e9


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("delay", [1, 5, 40, 700])
def test_late_rows_are_scored_once_and_make_no_event(delay, from_file):
    times = sorted(range(2000), key=lambda t: t + (delay + 0.5) * (t % 50 == 30 and t < 1250))
    outputs = fed(whole([*times, *times[-1000:], 2000], from_file=from_file), 7)
    assert scored_times(*outputs) == [*times, 2000]
    assert not [event for output in outputs for event in output.events]


def test_a_late_row_just_before_a_redelivery_is_not_taken_for_part_of_it():
    assert scored_times(*fed(whole([*range(900), 0.5, *range(870, 901)]), 7))[-2:] == [0.5, 900]


def test_a_late_value_of_one_channel_reaches_a_row():
    messages = [(t, {name: t}) for t in range(30) for name in CHANNELS]
    messages.insert(60, messages.pop(31))
    rows = scored_rows(*fed(pieces(*messages), 7))
    assert [row["b"] for time, row in rows if time == 10] == [9, 10]
    assert rows[-10:] == [(t, dict.fromkeys(CHANNELS, t)) for t in range(20, 30)]


@pytest.mark.parametrize("depth", [1, 20, *range(505, 550, 4), 1000, 5000])
def test_a_redelivery_is_never_counted_again(depth):
    fleet = new_fleet(baseline=10_000)
    fleet.feed(whole(range(6000)))
    output = fleet.feed(whole(range(6000 - depth, 6002)))
    assert scored_times(output) == [6000, 6001]
    assert sum(output.dropped.values()) == depth


@pytest.mark.parametrize("depth", [1, 2, 20, 1000])
@pytest.mark.parametrize("cut", [1200, 1201])
def test_redelivered_single_values_change_nothing(depth, cut):
    messages = [(t, {name: np.sin(t + ord(name))}) for t in range(410) for name in CHANNELS]
    clean = new_fleet(baseline=1000).feed(pieces(*messages))
    again = new_fleet(baseline=1000).feed(pieces(*messages[:cut], *messages[cut - depth :]))
    np.testing.assert_array_equal(again.readings.observed, clean.readings.observed)
    assert scored_times(again) == list(range(410))


def test_a_deep_redelivery_of_messages_that_take_turns_changes_nothing():
    def messages(start, stop):
        for t, name in itertools.product(range(start, stop), "ab"):
            yield Records("pump", (name,), np.array([[np.sin(t + ord(name))]]), np.array([T0 + t]))

    fleet = new_fleet(baseline=10_000)
    assert len(scored_times(*map(fleet.feed, messages(0, 600)))) == 600
    assert scored_times(*map(fleet.feed, messages(100, 602))) == [600, 601]


def test_a_slow_channels_retained_message_is_a_repeat_however_old():
    fleet = new_fleet(baseline=10_000)
    fleet.feed(pieces((0, {"b": 7}), *[(t, {"a": np.sin(t)}) for t in range(2000)]))
    assert fleet.feed(pieces((0, {"b": 7}))).dropped == {"repeated": 1}


def test_a_coarse_clock_loses_no_rows_and_still_knows_repeats():
    fleet, records = new_fleet(), whole(np.arange(50) // 10, noise(50))
    assert fleet.feed(records).readings.rows == 50
    output = fleet.feed(whole(np.arange(35, 50) // 10, noise(50)[35:]))
    assert (output.readings, output.dropped) == (None, {"repeated": 15})


def test_a_field_that_is_left_out_tells_equal_rows_apart():
    values = np.column_stack([np.ones(5), np.arange(5)])
    assert new_fleet().feed(Records("pump", ("a", "seq"), values, np.zeros(5))).readings.rows == 5


@pytest.mark.parametrize("times", [None, T0 + np.array([5.0, 5, 5, 1])])
def test_rows_without_their_own_time_are_never_dropped(times):
    records = Records("pump", CHANNELS, np.ones((4, 3)), times, arrival=times is not None)
    output = new_fleet().feed(records)
    assert (output.readings.rows, output.dropped) == (4, {})


@pytest.mark.parametrize("place", [0, 1, 2, 10])
def test_one_wild_time_blocks_no_later_row(place):
    times = [*range(place), WILD, *range(place, 20)]
    fleet = new_fleet()
    assert scored_times(fleet.feed(whole(times))) == times
    assert fleet.feed(whole(times)).dropped == {"repeated": 21}


@pytest.mark.parametrize("place", [0, 1, 2, 15, 16, 17])
def test_one_wild_time_on_one_channel_blocks_no_later_row(place):
    messages = [(t, {name: np.sin(t + ord(name))}) for t in range(20) for name in CHANNELS]
    messages[place] = (WILD, messages[place][1])
    assert scored_times(new_fleet().feed(pieces(*messages)))[-12:] == list(range(8, 20))


def test_a_wild_time_on_a_slow_channel_does_not_block_a_fast_one():
    fast = [(t, {"a": np.sin(t)}) for t in range(30)]
    output = new_fleet().feed(pieces((0, {"b": 1}), *fast[:5], (WILD, {"b": 2}), *fast[5:]))
    assert scored_times(output)[-20:] == list(range(9, 29))


@pytest.mark.parametrize("wild", [-T0, WILD])
@pytest.mark.parametrize("place", [0, 50])
def test_a_wild_time_neither_ends_nor_blocks_a_baseline_that_is_a_duration(wild, place):
    times = [*range(place), wild, *range(place, 300)]
    output = new_fleet(baseline="200s").feed(whole(times, noise(301)))
    assert 190 <= np.count_nonzero(output.readings["status"] == "learning") <= 215


def fed(records, batch, **options):
    """The outputs of these rows, fed so many at a time and then flushed."""
    fleet, outputs = new_fleet(**{"baseline": 10_000} | options), []
    for start in range(0, len(records.values), batch):
        rows = slice(start, start + batch)
        part = replace(records, values=records.values[rows], times=records.times[rows])
        outputs.append(fleet.feed(part))
    return [*outputs, fleet.flush("pump")]


RESETS = {
    "to 1970": [*range(200), *np.arange(100) - T0],
    "to 1970 for two rows": [*range(200), -T0, 1 - T0, *range(202, 300)],
    "to 1970 for one row": [*range(200), -T0, *range(201, 300)],
    "a wrong year, corrected": [*np.arange(200) + 365 * 86_400, *range(200, 300)],
    "autumn": [*range(4000), *range(400, 4100)],
    "by a few seconds": [*range(200), *range(195, 300)],
    "every 30 rows": [*range(30)] * 20,
    "at the last row": [*range(200), 100],
    "and stands still": [*range(100, 150), *[0] * 50],
}


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("batch", [1, 7, 10_000])
@pytest.mark.parametrize("times", RESETS.values(), ids=RESETS)
def test_a_clock_that_is_set_back_loses_no_row_and_makes_no_hole(times, batch, from_file):
    outputs = fed(whole(times, noise(len(times)), from_file=from_file), batch)
    assert scored_times(*outputs) == times
    assert not [event for output in outputs for event in output.events]


def test_a_file_whose_clock_keeps_starting_again_loses_no_row_that_is_equal_by_chance():
    times = [*range(30)] * 100
    outputs = fed(whole(times, np.round(noise(3000)), from_file=True), 100)
    assert scored_times(*outputs) == times


@pytest.mark.parametrize("times", RESETS.values(), ids=RESETS)
def test_single_values_lose_nothing_to_a_reset_either(times):
    messages = [(t, {name: row}) for row, t in enumerate(times) for name in CHANNELS]
    rows = scored_rows(*fed(pieces(*messages), 7))
    assert rows == [(t, dict.fromkeys(CHANNELS, row)) for row, t in enumerate(times)]


@pytest.mark.parametrize("run", [3, 30])
def test_single_values_from_a_backlog_among_live_ones_all_reach_a_row(run):
    early, stored, live = (
        [(t, {name: t}) for t in span for name in CHANNELS]
        for span in (range(100), range(100, 300), range(300, 500))
    )
    mixed = [m for i in range(0, 600, run) for m in (*live[i : i + run], *stored[i : i + run])]
    rows = scored_rows(*fed(pieces(*early, *mixed), 7))
    assert sorted(rows, key=lambda row: row[0]) == [
        (t, dict.fromkeys(CHANNELS, t)) for t in range(500)
    ]


def test_a_fault_just_after_a_reset_is_found():
    values = noise(320)
    values[300:, 0] += 30
    outputs = fed(whole([*range(300), *np.arange(20) - T0], values), 1, baseline=200)
    assert "alarm_start" in [event.kind for output in outputs for event in output.events]


def test_a_redelivery_across_a_reset_is_still_known():
    fleet, times = new_fleet(baseline=1000), [*range(3600, 3700), *range(100)]
    fleet.feed(whole(times))
    assert scored_times(fleet.feed(whole([*times[90:], 100]))) == [100]


def test_a_reset_of_one_channels_clock_loses_none_of_its_values():
    messages = []
    for t in range(300):
        messages += [(t - 100 * (t >= 200), {"a": t}), (t, {"b": -t})]
    fleet = new_fleet(baseline=1000)
    rows = scored_rows(fleet.feed(pieces(*messages)), fleet.flush("pump"))
    assert {row["a"] for _, row in rows} == set(range(300))


@pytest.mark.parametrize("batch", [1, 10_000])
@pytest.mark.parametrize(("stored", "live"), [(1, 1), (10, 1), (1, 5), (50, 3)])
def test_a_backlog_mixed_with_live_messages_loses_none(stored, live, batch):
    backlog, fresh, times = list(range(200, 800)), itertools.count(800), list(range(200))
    while backlog:
        times += [*itertools.islice(fresh, live), *backlog[:stored]]
        del backlog[:stored]
    times += itertools.islice(fresh, 50)
    outputs = fed(whole(times), batch)
    assert scored_times(*outputs) == times
    assert not [event for output in outputs for event in output.events]


@pytest.mark.parametrize("batch", [1, 10_000])
def test_equal_neighbours_in_a_file_with_a_coarse_clock_are_all_rows(batch):
    values = np.round(np.cumsum(noise(6000), axis=0) / 10)
    records = whole((np.arange(6000) + 59) // 60 * 60, values, from_file=True)
    assert len(scored_times(*fed(records, batch))) == 6000


@pytest.mark.parametrize("batch", [1, 10_000])
def test_a_files_rows_after_a_reset_are_no_repeats_for_being_equal_by_chance(batch):
    times, values = [*range(100), *range(40, 200)], np.ones((260, 3))
    values[110:] = 2
    assert scored_times(*fed(whole(times, values, from_file=True), batch)) == times


def test_files_that_overlap_or_repeat_a_line_count_each_row_once():
    times = [*range(100), 99, *range(100, 200), *range(150, 250)]
    assert scored_times(*fed(whole(times, from_file=True), 7)) == list(range(250))


def test_rows_after_a_real_gap_are_scored_at_once():
    assert scored_times(new_fleet().feed(whole([0, 1, 2, 1e6]))) == [0, 1, 2, 1e6]
