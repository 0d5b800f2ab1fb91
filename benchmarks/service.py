"""How quiet the monitor is on machines in service, and how many faults it finds there.

python -m benchmarks.service --data DIR
"""

import argparse
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import machines
from benchmarks.detection import Lines, episodes
from benchmarks.machines import CULPRITS, MACHINES, Fault
from streamsfa import Monitor
from streamsfa.monitor.readings import ALARM, DRIFTING, Readings

DAY = pd.Timedelta(days=1)
FAULT_DAYS = range(60, 509, 56)
LATER_STARTS = 5, 16, 31, 44, 70  # days
EDP_CONDITIONS = ["Amb_*", "*RPM*", "Blds_*", "Grd_Prod_*", "Prod_*", "Nac_Direction*"]
EDP_SENSORS = ["Gear_Bear", "Gen_Bear", "Gear_Oil", "HVTrafo_Phase2"]
# Stretches with real changes, whose bounds are model-labelled.
CHANGED = {
    "edp_T01": [("2017-08-01", "2100")],
    "edp_T07": [("2016-06-25", "2016-09-01"), ("2017-10-31", "2100")],
}
TRANSFORMER_NAMED_BY = {"edp_T01": "2017-08-15", "edp_T07": "2016-07-10 03:46"}


class Turbine(NamedTuple):
    name: str
    rows: pd.DataFrame
    quiet: np.ndarray
    conditions: list[str]

    def with_fault(self, rows: pd.DataFrame, number: int, grown: Any, ramp: bool) -> Any:
        """Return rows with the fault that is `number` in turn, and its sensor."""
        if self.name not in CHANGED:
            return rows.assign(power_kw=rows["power_kw"] * (1 - 0.15 * grown)), "power_kw"
        sensor = f"{EDP_SENSORS[number % 4]}_Temp_Avg"
        return rows.assign(**{sensor: rows[sensor] + np.round(grown * (8 + 2 * ramp))}), sensor


def turbines(data: Path) -> Iterator[Turbine]:
    for path in sorted(data.glob("turbines/*.parquet")):
        rows = pd.read_parquet(path).set_index("time").tz_localize(None)
        quiet = rows.index >= rows.index[0] + 14 * DAY
        for start, end in CHANGED.get(path.stem, ()):
            quiet &= (rows.index < start) | (rows.index >= end)
        conditions = EDP_CONDITIONS if path.stem in CHANGED else [*rows.columns.drop("power_kw")]
        yield Turbine(path.stem, rows, quiet, conditions)


def flagged(readings: Readings) -> np.ndarray:
    return np.isin(readings.status_code, (DRIFTING, ALARM))


def blamed(readings: Readings, prefix: str) -> np.ndarray:
    """Tell which rows are flagged with a sensor that starts so as their first contributor."""
    named = [column for column, name in enumerate(readings.inputs) if name.startswith(prefix)]
    return flagged(readings) & np.isin(readings.top_index[:, 0], named)


def from_day(turbine: Turbine, day: int) -> Turbine:
    """Begin later, so that the baseline and every fault meet other weather."""
    start = turbine.rows.index[0] + day * DAY
    kept = turbine.rows.index >= start
    quiet = turbine.quiet & (turbine.rows.index >= start + 14 * DAY)
    return turbine._replace(rows=turbine.rows[kept], quiet=quiet[kept])


def windows(turbine: Turbine, monitor: Monitor) -> Iterator[tuple[Monitor, slice, int, Any, bool]]:
    """Run the monitor, and stop for each fault with a copy of it, the rows and their growth."""
    times, done = turbine.rows.index, 0
    for number, day in enumerate(FAULT_DAYS):
        start = times[0] + day * DAY
        monitor.update_many(turbine.rows[done : (done := times.searchsorted(start))])
        for ramp, days in (False, 3), (True, 60):
            span = slice(done, times.searchsorted(start + days * DAY))
            if span.stop - done >= 72 and turbine.quiet[span].all():
                grown = np.asarray((times[span] - start) / (days * DAY)) if ramp else 1
                yield copy.deepcopy(monitor), span, number, grown, ramp


def on_turbines(fleet: list[Turbine], told: bool) -> Lines:
    shares, rates, found, named = [], [], ([], []), 0
    for turbine in fleet:
        options = {"baseline": "14d", "conditions": turbine.conditions} if told else {}
        times, clean = turbine.rows.index, Monitor(**options).update_many(turbine.rows)
        shares.append(100 * flagged(clean)[turbine.quiet].mean())
        days = len(np.unique((times[turbine.quiet] - times[0]) // DAY))
        rates.append(episodes(flagged(clean) & turbine.quiet) / (days / 30.4))
        if turbine.name in CHANGED:
            then = (times >= CHANGED[turbine.name][0][0]) & (
                times < TRANSFORMER_NAMED_BY[turbine.name]
            )
            named += blamed(clean, "HVTrafo")[then].any()
        for monitor, span, *fault in windows(turbine, Monitor(**options)):
            rows, sensor = turbine.with_fault(turbine.rows[span], *fault)
            news = blamed(monitor.update_many(rows), sensor) & ~blamed(clean, sensor)[span]
            found[fault[-1]].append(news.any())
    yield "quiet rows flagged, %", np.mean(shares)
    yield "episodes a month", np.mean(rates)
    yield "steps found, %", 100 * np.mean(found[False])
    yield "ramps found, %", 100 * np.mean(found[True])
    yield f"real changes named, of {sum(each.name in CHANGED for each in fleet)}", named


def told_conditions(seeds: range) -> Lines:
    """Ten-minute rows, with the conditions named and a baseline of two weeks."""
    healthy, steps, ramps, named = [], [], [], []
    for seed in seeds:
        for machine, conditions in MACHINES.items():

            def run(*fault: Any, machine: Any = machine, seed: int = seed) -> Readings:
                rows = machine(365, 600, seed, Fault(*fault))
                return Monitor("14d", conditions=MACHINES[machine]).update_many(rows)

            healthy.append(flagged(run()).mean())
            for kind in (kind for kind, sensor in CULPRITS.items() if sensor not in conditions):
                step = run(kind, 30).part(slice(32 * 144, None))
                steps.append(flagged(step).mean())
                named.append(blamed(step, CULPRITS[kind]).sum() / max(flagged(step).sum(), 1))
                ramps.append(flagged(run(kind, 30, 60))[90 * 144 :].mean())
    yield "healthy year flagged, worst, %", 100 * max(healthy)
    yield "step flagged from day 2 to the year's end, worst, %", 100 * min(steps)
    yield "its sensor named first, worst, %", 100 * min(named)
    yield "60-day ramp flagged once grown, mean, %", 100 * np.mean(ramps)


def no_options(seeds: range) -> Lines:
    """A row a second, for six healthy days and one with a hot bearing."""
    flags = [
        flagged(Monitor().update_many(machine(7, 1, seed, Fault("hot", 6))))
        for seed in seeds
        for machine in MACHINES
    ]
    healthy, hot = np.split(np.array(flags), [6 * machines.DAY], axis=1)
    yield "healthy rows flagged, worst, %", 100 * healthy.mean(axis=1).max()
    yield "hot rows flagged, worst, %", 100 * hot.mean(axis=1).min()


def show(trials: dict[str, Lines]) -> None:
    print("| Data | Measure | Result |\n|---|---|---|")
    for name, lines in trials.items():
        for index, (measure, figure) in enumerate(lines):
            print(f"| {'' if index else name} | {measure} | {figure:.3g} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    fleet = list(turbines(parser.parse_args().data))
    later = [from_day(turbine, day) for day in LATER_STARTS for turbine in fleet]
    trials = {
        "Turbines, with conditions and 14 days": on_turbines(fleet, told=True),
        "Turbines, no options": on_turbines(fleet, told=False),
        "Later starts, with conditions and 14 days": on_turbines(later, told=True),
        "Later starts, no options": on_turbines(later, told=False),
        "Simulated, with conditions and 14 days": told_conditions(range(3)),
        "Simulated at 1 Hz, no options": no_options(range(3)),
    }
    show(trials)


if __name__ == "__main__":
    main()
