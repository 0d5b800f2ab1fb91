"""The headline figures, so that no change loses them unnoticed."""

import numpy as np

from benchmarks import datasets, detection
from tests.monitor.machines import watch


def figures(lines, runs):
    return dict(lines(detection.streamsfa, list(runs)))


def test_tennessee_eastman(public_data):
    found = figures(detection.tennessee, datasets.tennessee(public_data))
    assert found["detected, %"] >= 82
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
