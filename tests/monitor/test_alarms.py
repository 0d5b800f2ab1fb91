import numpy as np
import pytest

from benchmarks.datasets import steady
from streamsfa import Monitor
from tests.monitor.machines import autoregressive, episodes, pump, share, watch

seeds = pytest.mark.parametrize("seed", range(3))


@seeds
@pytest.mark.parametrize(("heavy", "rate"), [(False, 0.0001), (True, 0.01)])
def test_a_steady_machine_keeps_to_the_documented_false_alarm_rate(seed, heavy, rate):
    readings = watch(steady(seed, 1_000_000, heavy).rows)
    assert share(readings, "alarm") <= rate
    assert share(readings, "drifting") <= heavy * 0.0001


@seeds
def test_a_fault_alarms_for_as_long_as_it_lasts_and_names_its_sensor(seed):
    healthy = pump(3000, seed)
    rows = healthy.copy()
    rows[1000:1900, 3] += 1.5
    readings = watch(rows)
    assert not readings["alarm"][:1000].any()
    assert readings["alarm"][1020:1900].all()
    assert share(readings, "ok", 1980) == 1
    assert episodes(readings) == 1
    assert not readings["adopted"].any()
    assert (readings.top_index[1020:1900, 0] == 3).all()
    top = readings.reading(1500)["contributors"][0]
    assert top["observed"] == rows[1500, 3]
    assert top["expected"] == pytest.approx(healthy[1500, 3], abs=0.7)
    assert top["share"] > 0.8


def test_two_faulty_sensors_are_both_named():
    rows = pump(1200)
    rows[1000:, [1, 6]] += 2, -3
    assert [c["sensor"] for c in watch(rows).reading(-1)["contributors"]][:2] == [6, 1]


@seeds
def test_added_noise_shows_in_the_dynamics(seed):
    rows = pump(1400, seed)
    rows[1000:, 5] += 0.8 * np.random.default_rng(9).standard_normal(400)
    readings = watch(rows)
    assert share(readings, "alarm", 1030) > 0.9
    assert np.median(readings["se2"][1030:]) > max(1, np.median(readings["te2"][1030:]))
    assert np.mean(readings.top_index[readings["alarm"], 0] == 5) > 0.95


def test_a_spike_scores_high_but_raises_no_alarm():
    rows = pump(1200)
    rows[1000, 2] += 500
    readings = watch(rows)
    assert readings["score"][1000] > 100
    assert share(readings, "ok") == 1


def with_fault(kind, rows=20_000):
    values = pump(rows)
    noise = np.random.default_rng(1).normal(size=rows - 1000)
    values[1000:, 3] += 2 if kind == "offset" else 2 * noise
    return values


@pytest.mark.parametrize("kind", ["offset", "noise"])
@pytest.mark.parametrize("timed", [False, True])
def test_an_unfixed_fault_never_returns_to_ok(kind, timed):
    readings = watch(with_fault(kind), np.arange(20_000) if timed else None, "auto")
    assert share(readings, "ok", stop=1000) == 1
    assert share(readings, "ok", 1030) == 0
    assert not readings["adopted"].any()
    assert np.mean(readings.top_index[1030:, 0] == 3) > 0.95


@pytest.mark.parametrize("kind", ["offset", "noise"])
def test_an_accepted_fault_is_normal_at_once_and_the_next_is_still_found(kind):
    rows, monitor = with_fault(kind, 3000), Monitor()
    assert monitor.update_many(rows[:1200])["alarm"][-1]
    monitor.accept()
    after = monitor.update_many(rows[1200:])
    assert share(after, "ok", 0) == 1
    assert np.flatnonzero(after["adopted"]).tolist() == [0]

    monitor = Monitor()
    monitor.update_many(rows[:1200])
    monitor.accept()
    rows[1200:, 6] += 2
    after = monitor.update_many(rows[1200:])
    assert share(after, "alarm", 30) == 1
    assert after.reading(-1)["contributors"][0]["sensor"] == 6


def test_accepting_a_past_episode_keeps_the_old_normal_and_watches_for_worse():
    rows, monitor = pump(4000), Monitor()
    for start, size in (1000, 2), (2000, 2), (3000, 6):
        rows[start : start + 300, 3] += size
    assert episodes(monitor.update_many(rows[:1600])) == 1
    monitor.accept()
    after = monitor.update_many(rows[1600:])
    assert share(after, "ok", 0, 1400) == share(after, "alarm", 1430, 1700) == 1


def test_accepting_an_alarm_keeps_the_wear_before_it():
    rows, monitor = pump(12_000), Monitor()
    rows[:, 4] += np.interp(np.arange(12_000), [1000, 9000], [0, 0.4])
    rows[10_000:, 3] += 2
    before = monitor.update_many(rows[:10_200])
    monitor.accept()
    worn = before["wear"][9500:10_000].mean()
    assert monitor.update_many(rows[10_200:])["wear"].mean() == pytest.approx(worn, rel=0.25)
    assert worn > 2 * before["wear"][500:1000].mean()


def test_alarms_that_keep_passing_widen_only_their_own_sensors_limit():
    rows = pump(9000)
    for start in range(1000, 8000, 400):
        rows[start : start + 40, 3] += 0.7
    rows[8300:8340, 6] += 0.7
    rows[8700:, 3] += 4
    alarm = watch(rows)["alarm"]
    assert alarm[1000:1100].any()
    assert not alarm[6000:8300].any()
    assert alarm[8300:8400].any()
    assert alarm[8750:].all()


def test_a_return_to_the_baseline_is_no_lasting_alarm():
    rows = pump(5000)
    rows[1000:3000, 3] += 2
    assert share(watch(rows), "ok", 3300) == 1


@seeds
def test_a_jump_in_a_slow_channel_is_not_learned(seed):
    rows = autoregressive(np.random.default_rng(seed), 2000, [0.98, 0.5, 0.9, 0])
    rows[1000:1500, 0] += 10
    readings = watch(rows)
    assert share(readings, "alarm", 1020, 1500) == 1
    assert share(readings, "alarm", 1650) == 0


@seeds
def test_a_channel_that_warms_up_raises_no_alarm(seed):
    rng = np.random.default_rng(seed)
    casing = np.cumsum(0.01 + 0.02 * rng.standard_normal(8000))
    assert share(watch(np.column_stack([pump(8000, seed), casing])), "alarm") == 0


def test_sensitivity_multiplies_the_score():
    rows = pump(1100)
    rows[1000:, 3] += 0.25
    usual, keen = watch(rows), watch(rows, sensitivity=4)
    assert keen["score"][500] == pytest.approx(4 * usual["score"][500])
    assert keen["alarm"][-1]
    assert not usual["alarm"].any()


@seeds
def test_a_baseline_that_is_short_for_its_width_gives_honest_limits(seed):
    rows = pump(3000, seed, channels=40)
    rows[2500:, 7] += 3
    readings = watch(rows, baseline=100)
    assert share(readings, "ok", 100, 2500) > 0.99
    assert share(readings, "alarm", 2520) == 1


def test_outliers_in_the_baseline_do_not_blunt_the_limits():
    rows = pump(1200)
    rows[[50, 51, 200, 333], 3] += 300
    rows[120, 3], rows[400, 1] = -7999, 9.9e37
    rows[1000:, 3] += 1.5
    readings = watch(rows)
    assert share(readings, "ok", stop=1000) == 1
    assert share(readings, "alarm", 1020) == 1


@pytest.mark.parametrize("digits", [3, 2, 1, 0])
def test_later_rows_with_fewer_digits_are_no_fault(digits):
    rows = pump(4000)
    rows = np.column_stack([rows, rows[:, 0] + rows[:, 1], 2 * rows[:, 2]])
    rows[500:] = rows[500:].round(digits)
    readings = watch(rows)
    assert share(readings, "ok", 700) == 1
    assert readings.fault_code.mean() < 0.001


def test_switching_between_the_baselines_own_states_is_normal():
    rows = pump(20_000)
    on = np.arange(20_000) % 700 < 200
    rows = np.column_stack([rows + 10 * on[:, None], on])
    assert share(watch(rows, baseline=2100), "ok", 2100) == 1


def test_a_lone_sensor_is_embedded_so_that_a_change_of_rhythm_shows():
    t = np.arange(2000)
    signal = np.sin(2 * np.pi * t / np.where(t < 1500, 40, 25))
    readings = watch((signal + 0.03 * np.random.default_rng(0).normal(size=2000))[:, None])
    assert share(readings, "ok", stop=1500) == 1
    assert share(readings, "alarm", 1540) == 1
    assert [c["sensor"] for c in readings.reading(-1)["contributors"]] == [0]


def test_a_plain_fault_alarms_however_often_it_passes():
    rows, starts = pump(12_000), range(1000, 12_000, 1000)
    for start in starts:
        rows[start : start + 400, 3] += 12
    alarm = watch(rows)["alarm"]
    assert all(alarm[start + 10 : start + 400].all() for start in starts)


def test_accepting_an_alarm_on_a_worn_machine_accepts_no_more_than_it_was():
    rows, monitor = pump(13_000), Monitor(sensitivity=0.25)
    rows[:, 3] += np.interp(np.arange(13_000), [1000, 9000], [0, 0.5])
    rows[11_000:, 3] += 1.5
    rows[12_000:, 3] += 1.5
    assert monitor.update_many(rows[:11_300])["alarm"][-1]
    monitor.accept()
    after = monitor.update_many(rows[11_300:])
    assert share(after, "ok", 0, 700) == share(after, "alarm", 800) == 1
