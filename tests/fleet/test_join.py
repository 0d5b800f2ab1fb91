import numpy as np
import pytest

from streamsfa_connectors.records import Records
from tests.fleet.feeding import T0, new_fleet, pieces, scored_rows, scored_times, whole


def both(t):
    return (t, {"a": t, "b": -t})


def test_a_complete_row_is_scored_at_once():
    fleet = new_fleet()
    assert scored_times(fleet.feed(whole([0]))) == [0]
    assert fleet.feed(pieces((1, {"a": 1}), (1, {"c": 3}))).readings is None
    assert list(fleet.pending()) == ["pump"]
    assert scored_rows(fleet.feed(pieces((1, {"b": 2})))) == [(1, {"a": 1, "b": 2, "c": 3})]
    assert not fleet.pending()


def test_a_timeout_scores_the_row_with_held_values():
    fleet = new_fleet()
    fleet.feed(pieces(both(1), both(2), (3, {"a": 3})))
    assert scored_rows(fleet.flush("pump")) == [(3, {"a": 3, "b": -2})]
    assert fleet.flush("pump").readings is None


@pytest.mark.parametrize("slow_first", [False, True])
def test_a_slower_channel_is_held_between_its_values(slow_first):
    messages = [(t, {"a": t}) for t in range(61)] + [(t, {"b": -t}) for t in range(0, 61, 15)]
    messages.sort(key=lambda message: (message[0], ("a" in message[1]) == slow_first))
    fleet = new_fleet()
    rows = scored_rows(fleet.feed(pieces(*messages)), fleet.flush("pump"))
    assert rows == [(t, {"a": t, "b": -(t // 15 * 15)}) for t in range(61)]


@pytest.mark.parametrize("arrival", [False, True])
def test_channels_that_are_polled_in_turn_make_one_row_a_cycle(arrival):
    messages = [m for t in range(0, 600, 60) for m in [(t, {"a": t}), (t + 25, {"b": -t})]]
    fleet = new_fleet()
    output = fleet.feed(pieces(*messages, (600, {"a": 600}), arrival=arrival))
    assert scored_rows(output) == [both(t) for t in range(0, 600, 60)]
    assert fleet.pending() == {"pump": 90}


@pytest.mark.parametrize("arrival", [False, True])
def test_a_lost_message_does_not_put_channels_out_of_step(arrival):
    messages = [m for t in range(10) for m in [(t, {"a": t}), (t, {"b": -t})]]
    del messages[8]
    rows = scored_rows(new_fleet().feed(pieces(*messages, arrival=arrival)))
    assert rows[4:] == [(4, {"a": 3, "b": -4}), *map(both, range(5, 10))]


def test_a_channel_whose_messages_lag_is_joined_by_its_times():
    messages = [m for t in range(5, 60) for m in [(t, {"a": t}), (t - 5, {"b": 5 - t})]]
    assert scored_rows(new_fleet().feed(pieces(*messages)))[-40:] == [*map(both, range(15, 55))]


def test_a_backlog_without_times_is_joined_by_turns():
    times = np.cumsum(np.random.default_rng(0).exponential(1, 40))
    messages = [(time, {"ab"[i % 2]: i // 2}) for i, time in enumerate(times)]
    output = new_fleet().feed(pieces(*messages, arrival=True, backlog=True))
    assert [row for _, row in scored_rows(output)] == [{"a": i, "b": i} for i in range(20)]
    assert output.backlog


def test_a_channel_that_falls_silent_goes_missing_and_is_not_waited_for():
    fleet = new_fleet()
    output = fleet.feed(pieces(*map(both, range(10)), *[(t, {"a": t}) for t in range(10, 30)]))
    assert scored_rows(output)[12] == (12, {"a": 12, "b": -9})
    assert scored_rows(output)[-1] == (29, {"a": 29})


def test_a_sensor_that_says_nan_is_missing_not_held():
    fleet = new_fleet()
    fleet.feed(pieces(both(1), both(2), (3, {"a": 3})))
    output = fleet.feed(Records("pump", ("b",), np.array([[np.nan]]), np.array([T0 + 3])))
    assert scored_rows(output) == [(3, {"a": 3})]


def test_single_values_under_a_coarse_clock_all_reach_a_row():
    messages = [m for i in range(20) for m in [(i // 5, {"a": i}), (i // 5, {"b": -i})]]
    rows = scored_rows(new_fleet().feed(pieces(*messages)))
    assert rows == [(i // 5, both(i)[1]) for i in range(20)]
