from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from streamsfa import Monitor
from tests.monitor.machines import autoregressive, pump, share, watch


def learning_rows(readings):
    return np.sum(readings["status"] == "learning")


def test_even_times_change_nothing():
    rows = pump(1500)
    timed = watch(rows, 1.79e9 + 0.1 * np.arange(1500))
    np.testing.assert_array_equal(timed.table[:, 2:], watch(rows).table[:, 2:])


def test_a_gap_is_never_differenced():
    rows = autoregressive(np.random.default_rng(0), 5000, [0.999] * 4)
    kept = np.r_[:1000, 4000:4001]
    marked = Monitor()
    marked.update_many(rows[:1000])
    marked.mark_gap()
    timed = watch(rows[kept], kept)["score"][-1]
    assert timed == marked.update_many(rows[4000:4001])["score"][0]
    assert timed < 1 < watch(rows[kept])["score"][-1]


def test_wider_spacing_allows_larger_steps():
    rows = autoregressive(np.random.default_rng(0), 9000, [0.95] * 6)
    kept = np.r_[:1000, 1000:9000:5]
    assert share(watch(rows[kept], kept), "alarm") == 0
    assert share(watch(rows[kept]), "alarm") > 0.3


@pytest.mark.parametrize("baseline", ["5min", "300 s", timedelta(minutes=5)])
def test_a_baseline_can_be_a_duration(baseline):
    assert learning_rows(watch(pump(400), np.arange(400), baseline)) == 300


@pytest.mark.parametrize(("row", "time"), [(0, 0), (0, 4e9), (50, 0), (50, 4e9)])
def test_a_wild_time_neither_ends_nor_blocks_a_baseline(row, time):
    times = 1.79e9 + np.arange(400)
    times[row] = time
    assert 300 <= learning_rows(watch(pump(400), times, "5min")) <= 302


def test_a_duration_needs_times():
    with pytest.raises(ValueError, match="each row needs a time"):
        Monitor(baseline="1h").learn_one({"a": 1.0})


def test_times_may_be_datetimes():
    moment = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    for time in moment, moment.replace(tzinfo=None), np.datetime64("2026-01-02T03:04:05"):
        assert Monitor().update({"a": 1}, time)["time"] == moment.timestamp()
        assert Monitor().update_many([[1]], [time])["time"][0] == moment.timestamp()


def test_idle_rows_are_neither_learned_nor_alarmed():
    rows = pump(4000)
    stopped = np.arange(4000) % 400 >= 300
    rows[stopped] = 0
    rows[1310, 0] = np.nan
    rows[1700, 0] = -7999
    readings = Monitor(idle="rpm < 10").update_many(rows, inputs=["rpm", *"abcdefg"])
    np.testing.assert_array_equal(readings["status"] == "idle", stopped)
    assert learning_rows(readings) == 500
    assert set(readings["status"][600:]) == {"ok", "idle"}
    assert np.isnan(readings["score"][stopped]).all()


@pytest.mark.parametrize("rule", ["rpm", "rpm < fast", "a < 1 and b < 2", "rpm != 3", ""])
def test_a_bad_idle_rule_is_refused(rule):
    with pytest.raises(ValueError, match='such as "rpm < 100"'):
        Monitor(idle=rule)


def test_an_idle_rule_for_an_unknown_channel_is_noted():
    monitor = Monitor(idle="rmp < 100")
    monitor.update_many(pump(500))
    assert any("names no channel" in note for note in monitor.notes)
