"""The headline figures, so that no change loses them unnoticed."""

import numpy as np
import pytest

from benchmarks import datasets, detection, forecasts, service
from tests.monitor.machines import watch


def figures(lines, runs, method=detection.streamsfa):
    return dict(lines(method, list(runs)))


@pytest.mark.parametrize(
    ("told", "flagged", "episodes", "steps", "ramps"),
    [(True, 1.5, 0.5, 65, 85), (False, 4, 1, 40, 60)],
)
def test_turbines(public_data, told, flagged, episodes, steps, ramps):
    found = dict(service.on_turbines(list(service.turbines(public_data)), told))
    assert found["quiet rows flagged, %"] <= flagged
    assert found["episodes a month"] <= episodes
    assert found["steps found, %"] >= steps
    assert found["ramps found, %"] >= ramps
    assert found["real changes named, of 2"] == 2


def test_forecasts_of_engines(public_data):
    found = dict(forecasts.engines(public_data))
    assert found["within 30%, %"] >= 75
    assert 70 <= found["range covers the truth, %"] <= 90


def test_rivers_filter_which_skips_faulty_rows_finds_skabs_faults_too(public_data):
    assert figures(detection.skab, datasets.skab(public_data), detection.filtered)["F1"] >= 0.73


def test_tennessee_eastman(public_data):
    found = figures(detection.tennessee, datasets.tennessee(public_data))
    assert found["detected, %"] >= 79
    assert found["false alarms, %"] <= 1


def test_tennessee_plant_shutdowns_are_alarms_not_just_stuck_sensors(public_data):
    runs = list(datasets.tennessee(public_data))
    for fault in 6, 18:
        assert watch(runs[fault].rows)["alarm"][-300:].all()


def test_skab(public_data):
    found = figures(detection.skab, datasets.skab(public_data))
    assert found["F1"] >= 0.82
    assert found["false alarms, %"] <= 13


def test_skab_healthy_run(public_data):
    shares = [detection.streamsfa(run).alarm.mean() for run in datasets.skab_healthy(public_data)]
    assert np.mean(shares) <= 0.02


def test_femto_bearings(public_data):
    trend, ending_high, _, least_warning = figures(
        detection.wearing, detection.femto(public_data)
    ).values()
    assert trend >= 0.75
    assert ending_high == 7
    assert least_warning >= 20


def test_cmapss_engines(public_data):
    assert figures(detection.wearing, datasets.cmapss(public_data))["mean trend"] >= 0.95
