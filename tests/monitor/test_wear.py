import numpy as np
import pytest
from scipy.stats import spearmanr

from streamsfa import Monitor
from tests.monitor.machines import autoregressive, pump, share, watch


def test_wear_is_in_baseline_standard_deviations():
    rows = np.random.default_rng(0).normal(size=(8000, 4)) * [1, 10, 100, 1000]
    rows[5000:, 2] += 600
    assert watch(rows, baseline=4000)["wear"][-1] == pytest.approx(6, abs=0.4)


def test_wear_is_flat_on_a_steady_machine():
    wear = watch(pump(100_000))["wear"]
    assert wear[-20_000:].mean() == pytest.approx(wear[500:20_000].mean(), rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_slow_drift_is_drifting_not_alarm_and_goes_away_again(seed):
    rows = pump(45_000, seed)
    rows[:, 4] += np.interp(np.arange(45_000), [1000, 21_000, 41_000], [0, 3, 0])
    readings = watch(rows)
    assert share(readings, "alarm") == 0
    assert share(readings, "drifting", 12_000, 30_000) == 1
    assert share(readings, "ok", 41_000) == 1
    assert spearmanr(readings["wear"][2000:21_000], np.arange(19_000))[0] > 0.99
    top = readings.reading(21_000)["contributors"][0]
    assert top["sensor"] == 4
    assert np.mean((rows - readings.expected)[20_900:21_100, 4]) == pytest.approx(3, abs=0.2)


def test_slowly_growing_noise_is_not_forgotten():
    rows = pump(60_000)
    rows[:, 4] += np.linspace(0, 1.5, 60_000) * np.random.default_rng(5).normal(size=60_000)
    reading = watch(rows).reading(-1)
    assert reading["status"] == "drifting"
    assert reading["contributors"][0]["sensor"] == 4


def test_a_trend_that_the_baseline_cannot_judge_is_no_evidence():
    rows = np.random.default_rng(0).normal(size=(3000, 20)).cumsum(axis=0)
    assert share(watch(rows, np.arange(3000)), "ok") > 0.95


def test_a_note_names_the_channel_that_is_too_slow_for_the_baseline():
    monitor = Monitor()
    rows = autoregressive(np.random.default_rng(0), 500, [0.5, 0.999, 0])
    monitor.update_many(rows, inputs=["flow", "casing", "power"])
    [note] = monitor.notes
    assert "too short to show how far casing normally wanders" in note


def test_a_long_baseline_of_daily_cycles_judges_a_small_drift():
    day = 1440
    t = np.arange(80 * day)
    rows = pump(len(t)) + np.outer(np.sin(2 * np.pi * t / day), np.linspace(2, 20, 8))
    rows[:, 2] += np.interp(t, [40 * day, 80 * day], [0, 2])
    monitor = Monitor(baseline="14d")
    readings = monitor.update_many(rows, 60.0 * t)
    assert share(readings, "ok", 14 * day, 40 * day) == 1
    assert share(readings, "ok", 72 * day) == 0
    assert not monitor.notes


def test_rebaseline_takes_the_repaired_machine_as_healthy():
    rows = pump(2500)
    rows[1000:, 3] += 2
    monitor = Monitor()
    assert monitor.update_many(rows[:1200])["alarm"][-1]
    monitor.rebaseline()
    readings = monitor.update_many(rows[1200:])
    assert share(readings, "learning", 0, 500) == share(readings, "ok") == 1
    assert readings["seq"][0] == 1201


def test_mending_a_slow_drift_is_no_lasting_alarm():
    rows = pump(26_000)
    rows[:21_000, 4] += np.interp(np.arange(21_000), [1000, 21_000], [0, 3])
    readings = watch(rows)
    assert share(readings, "drifting", 20_000, 21_000) == share(readings, "ok", 22_000) == 1
