from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from benchmarks import machines
from streamsfa import Monitor
from tests.monitor.machines import autoregressive, pump, share, watch


def learning_rows(readings):
    return np.sum(readings["status"] == "learning")


def test_rows_with_no_times_count_as_ten_minutes_apart():
    rows = pump(1500)
    timed = watch(rows, 1.79e9 + 600 * np.arange(1500))
    np.testing.assert_allclose(timed["score"], watch(rows)["score"], rtol=0.02, atol=1e-3)


def test_a_lone_sensors_past_does_not_reach_over_a_gap():
    rows = np.sin(np.arange(3000) / 9)[:, None] + 0.01 * pump(3000)[:, :1]
    kept = np.r_[:1000, 1020:1025]
    marked = Monitor()
    marked.update_many(rows[:1000])
    marked.mark_gap()
    after_mark = marked.update_many(rows[1020:1025])["score"].max()
    assert max(after_mark, watch(rows[kept], kept)["score"][1000:].max()) < 1
    assert watch(rows[kept])["score"][1000:].max() > 1


def test_wider_spacing_raises_no_lasting_alarm():
    rows = autoregressive(np.random.default_rng(0), 9000, [0.95] * 6)
    kept = np.r_[:1000, 1000:9000:5]
    assert share(watch(rows[kept], kept), "alarm") < 0.05


@pytest.mark.parametrize("spacing", [1, 60, 3600])
def test_stops_and_outages_do_not_count_towards_a_baseline(spacing):
    rows, times = pump(2000), spacing * np.arange(2000.0)
    times[60:] += 30 * 86_400
    rows[200:500, 0] = 0
    readings = watch(rows, times, f"{1000 * spacing}s", idle="0 < 10")
    assert learning_rows(readings) == 1000


def test_old_rows_mixed_in_with_live_ones_raise_no_alarm():
    rows = machines.pump(1, 10)
    order = np.r_[:5000, np.column_stack([np.arange(5000, 5300), np.arange(5300, 5600)]).ravel()]
    readings = Monitor().update_many(rows[: len(order)], rows.index[order])
    assert share(readings, "ok") == 1


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_a_datetime_index_is_the_time(zone):
    index = pd.date_range("2026-03-01", periods=400, freq="s", tz=zone)
    readings = Monitor("5min").update_many(pd.DataFrame(pump(400), index))
    assert learning_rows(readings) == 300
    assert readings["time"][0] == index[0].timestamp()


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


def test_late_rows_among_live_ones_do_not_hurry_a_baseline():
    times = 60.0 * np.arange(3000)
    times[100::2] -= 3000
    learning = Monitor("2d").update_many(pump(3000), times)["status"] == "learning"
    assert learning.sum() == pytest.approx(2880, abs=5)
