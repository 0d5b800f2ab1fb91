import numpy as np
import pytest

from streamsfa.fleet.clock import SET_BACK_ROWS
from streamsfa_connectors.records import Records
from tests.fleet.feeding import CHANNELS, T0, new_fleet, noise, pieces, scored_times, whole

WILD = 2e9


def test_a_late_row_is_dropped_and_counted():
    output = new_fleet().feed(whole([0, 1, 2, 4, 3, 5]))
    assert scored_times(output) == [0, 1, 2, 4, 5]
    assert output.dropped == {"late": 1}


@pytest.mark.parametrize("depth", [1, 20, 1000, 5000])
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


def test_a_clock_that_is_set_back_is_followed():
    fleet, times = new_fleet(baseline=1000), [*range(3600, 3700), *range(100)]
    assert scored_times(fleet.feed(whole(times)))[100:] == list(range(SET_BACK_ROWS, 100))
    assert scored_times(fleet.feed(whole([*times[90:], 100]))) == [100]


def test_a_clock_that_is_set_back_and_stands_still_is_followed():
    output = new_fleet(baseline=1000).feed(whole([*range(100, 150), *[0] * 50], noise(100)))
    assert output.dropped == {"late": SET_BACK_ROWS}


def test_rows_after_a_real_gap_are_scored_at_once():
    assert scored_times(new_fleet().feed(whole([0, 1, 2, 1e6]))) == [0, 1, 2, 1e6]
