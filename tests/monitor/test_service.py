"""Machines whose load and weather change, as they do in service."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import machines
from benchmarks.machines import CULPRITS, DAY, MACHINES, Fault
from benchmarks.service import blamed, flagged
from streamsfa import Monitor

each_machine = pytest.mark.parametrize("machine", MACHINES)
FAULTS = [(m, kind) for m in MACHINES for kind in CULPRITS if CULPRITS[kind] not in MACHINES[m]]


def told(machine, days, *fault):
    rows = machine(days, 600, fault=Fault(*fault))
    return Monitor("14d", conditions=MACHINES[machine]).update_many(rows)


def from_day(readings, day):
    return readings.part(slice(day * 144, None))


@each_machine
@pytest.mark.parametrize("seed", range(2))
def test_a_healthy_year_is_quiet(machine, seed):
    monitor = Monitor("14d", conditions=MACHINES[machine])
    assert flagged(monitor.update_many(machine(365, 600, seed))).mean() <= 0.02


@pytest.mark.parametrize(("machine", "kind"), FAULTS)
def test_a_fault_stays_flagged_through_the_seasons_and_is_named(machine, kind):
    readings = from_day(told(machine, 300, kind, 30), 32)
    assert flagged(readings).all()
    assert blamed(readings, CULPRITS[kind]).mean() > 0.9


@pytest.mark.parametrize(("machine", "kind"), FAULTS)
def test_learning_does_not_hide_a_slow_fault(machine, kind):
    assert flagged(from_day(told(machine, 200, kind, 30, 90), 125)).mean() > 0.95


@each_machine
def test_expected_is_what_the_healthy_machine_shows(machine):
    healthy, hot = (from_day(told(machine, 45, *fault), 32) for fault in [(), ("hot", 30)])
    column = hot.inputs.index("bearing_t")
    assert abs(np.mean(hot.expected[:, column] - healthy.observed[:, column])) < 1


def test_expected_does_not_follow_other_faulty_sensors():
    rng = np.random.default_rng(0)
    rows = 1 + 0.05 * rng.normal(size=(1200, 1)) + 0.01 * rng.normal(size=(1200, 12))
    rows[1000:] *= np.linspace(2, 4, 12)
    np.testing.assert_allclose(Monitor().update_many(rows).expected[-100:], 1, atol=0.1)


@each_machine
def test_a_row_a_second_needs_no_options(machine):
    flags = flagged(Monitor().update_many(machine(7, 1, fault=Fault("hot", 6))))
    assert flags[: 6 * DAY].mean() <= 0.02
    assert flags[6 * DAY :].mean() >= 0.8


@pytest.mark.parametrize("spacing", [10, 60, 600])
@pytest.mark.parametrize("kind", CULPRITS)
def test_an_on_off_machine_needs_no_conditions_at_any_rate(spacing, kind):
    flags = flagged(Monitor().update_many(machines.compressor(40, spacing, fault=Fault(kind, 16))))
    assert not flags[: 16 * DAY // spacing].any()
    assert flags[17 * DAY // spacing :].all()


def test_conditions_are_guessed_from_plain_names_and_never_blamed():
    rows, monitor = machines.pump(20, 600), Monitor()
    rows.iloc[2500:, 0] *= 1.1
    readings = monitor.update_many(rows)
    assert monitor.condition_inputs == ("ambient", "rpm")
    assert "ambient, rpm" in monitor.notes[0]
    assert flagged(readings)[2600:].all()
    assert not np.isin(readings.top_index, [0, 1]).any()


def test_conditions_can_be_patterns_or_none_and_a_misspelt_one_is_noted():
    rows = machines.pump(4, 600)
    named, none = Monitor(conditions=["amb*", "rmp"]), Monitor(conditions=[])
    for monitor in named, none:
        monitor.update_many(rows)
    assert (named.condition_inputs, none.condition_inputs) == (("ambient",), ())
    assert "'rmp' is not in use" in named.notes[0]


@pytest.mark.parametrize(
    ("value", "fault"), [(np.nan, "missing"), (-273.15, "wild"), (20, "stuck")]
)
def test_a_failed_condition_is_reported_and_blames_no_sensor(value, fault):
    rows = machines.pump(30, 600)
    rows.iloc[3000:3500, 1] = value
    readings = Monitor("14d").update_many(rows)
    assert readings["sensor_faults"][3400] == {"ambient": fault}
    assert not flagged(readings).any()


def test_a_speed_that_the_baseline_never_saw_is_learned_and_then_watched():
    healthy, hot = (machines.pump(60, 600, fault=Fault(*f)) for f in [(), ("hot", 50)])
    seen = (healthy["rpm"] < 2500).rolling(12).min().fillna(0).astype(bool)
    kept = seen | (healthy.index > "2026-02-01")
    assert not flagged(Monitor(600).update_many(healthy[kept])).any()
    assert flagged(Monitor(600).update_many(hot[kept]))[-1200:].all()


def shifts(days, fault_day=np.inf):
    """A motor that runs from 6 to 18 o'clock, and cools overnight."""
    rng, hours = np.random.default_rng(0), np.arange(days * 144) / 6
    load = ((hours % 24 >= 6) & (hours % 24 < 18)) * (70 + 20 * np.sin(hours))
    heat = pd.Series(20 + load / 2 + 8 * (hours > 24 * fault_day)).ewm(alpha=0.25).mean()
    true = pd.DataFrame({"load": load, "heat": heat, "current": load / 5})
    return (true + rng.normal(0, 0.2, true.shape)).set_index(pd.to_datetime(hours, unit="h"))


@pytest.mark.parametrize("logs_stops", [False, True])
def test_cold_starts_are_no_fault(logs_stops):
    rows = shifts(60, fault_day=50)
    rows = rows if logs_stops else rows[rows["load"] > 10]
    flags = flagged(Monitor().update_many(rows))
    assert flags[rows.index < "1970-02-20"].mean() < 0.01
    assert flags[rows.index > "1970-02-22"].all()


def test_a_hole_in_the_rows_is_not_taken_for_a_stop():
    rows = shifts(60)
    rows = rows[(rows.index < "1970-02-10 12:00") | (rows.index > "1970-02-12 12:00")]
    assert not flagged(Monitor("14d", idle="load < 10").update_many(rows)).any()


def test_surges_that_keep_passing_leave_the_limit_on_a_drop_narrow():
    rows = machines.pump(120, 600)
    flow = rows.columns.get_loc("flow")
    for day in range(20, 100, 4):
        rows.iloc[day * 144 : day * 144 + 72, flow] += 3
    rows.iloc[110 * 144 :, flow] -= 3
    flags = flagged(Monitor("14d").update_many(rows))
    assert flags[20 * 144 : 21 * 144].any()
    assert not flags[80 * 144 : 110 * 144].any()
    assert flags[111 * 144 :].all()


def test_a_ramp_that_conditions_explain_poorly_is_not_followed():
    assert flagged(from_day(told(machines.compressor, 120, "hot", 20, 20), 45)).all()


@each_machine
@pytest.mark.parametrize(("seed", "day"), [(0, 6), (1, 5.3), (3, 3.9)])
def test_a_fault_that_begins_while_auto_still_learns_is_never_learned(machine, seed, day):
    rows = machine(17, 20, seed, Fault("hot", day))
    assert flagged(Monitor().update_many(rows))[int((day + 0.5) * DAY / 20) :].all()
