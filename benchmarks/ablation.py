"""What each rule of the monitor is worth: the figures with that rule switched off.

python -m benchmarks.ablation --data DIR
"""

import argparse
import multiprocessing
import os
import tempfile
from pathlib import Path

import numpy as np

from streamsfa.monitor.kernels import constants

NEVER = 1e9
WITHOUT = {
    "Nothing": {},
    "Curves (two pieces each)": {"MOST_PIECES": 2},
    "Lags": {"LAGS": (1e-3, 1e-3, 1e-3)},
    "Products of conditions": {"PAIRED_CONDITIONS": 0},
    "Doubt about new conditions": {"STRETCHES": NEVER, "RIDGE": 1e3, "LAG_RIDGE": 1e4},
    "Learning new conditions": {"NEW": NEVER},
    "Learning a young machine's cycle": {"CYCLE_TIME": 0.0},
    "Waiting after a stop": {"WARM": 0.0},
    "Excusing strange conditions": {"STRANGE": NEVER},
    "Distrust of young curves": {"OPENING_TRUST": 1, "YOUTH_FADING": 0},
    "Re-solving after the baseline": {"SOLVE_GROWTH": NEVER, "LONGEST_SOLVE": NEVER},
    "Averages that follow time": {"SHIFT_SHARE": 0, "WEAR_SHARE": 0},
    "The level": {"LEVEL_AGE": NEVER, "LEVEL_SHARE": NEVER},
    "Clipping": {"CLIP": NEVER},
    "The floor of a digit": {"DIGIT_FLOOR": 0},
    "The floors of the curves": {"CURVE_FLOOR": 0, "WEAR_CURVE_FLOOR": 0},
    "The floor of a shift": {"SHIFT_FLOOR": 0},
    "Doubt from slowness": {"SHIFT_SAMPLES": 1e-9, "WEAR_SAMPLES": 0},
    "Doubt from a short span": {"UNSEASONED": 0},
    "One sensor's shift": {"SHIFT_LIMIT": NEVER},
    "The joint shift and the jump": {"JOINT_LIMIT": NEVER, "JUMP_LIMIT": NEVER},
    "The noise statistic": {"NOISE_LIMIT": NEVER},
    "Peaks": {"JUMP_MARGIN": 0.0, "NOISE_MARGIN": 0.0},
    "Tolerance": {"TOLERANCE_STEP": 1.0},
    "Sparing a trend from tolerance": {"RETURNED": NEVER},
    "Excusing repairs": {"REPAIR": NEVER},
    "Following wandering features": {"BRIEF_ROWS": 1e-9},
}
COLUMNS = (
    "Turbines, told: % flagged, episodes, % of steps, % of ramps",
    "Turbines, no options: % flagged, episodes",
    "Simulated, worst: % healthy flagged, % of a step; mean % of ramps",
    "1 Hz, worst: % healthy, % hot",
    "Tennessee: %",
    "SKAB: F1, % false",
)


def _row(job: tuple[str, Path, str]) -> str:
    """Run in a process of its own, since the constants are compiled into the kernels."""
    name, data, cache = job
    kernels = Path(constants.__file__).parent.glob("*.py")
    if any(f"c.{key}" in path.read_text() for path in kernels for key in WITHOUT[name]):
        os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=cache)
    vars(constants).update(WITHOUT[name])
    from benchmarks import datasets, detection, service

    fleet, seeds, method = list(service.turbines(data)), range(1), detection.streamsfa
    trials = (
        (service.on_turbines(fleet, told=True), [0, 1, 2, 3]),
        (service.on_turbines(fleet, told=False), [0, 1]),
        (service.told_conditions(seeds), [0, 1, 3]),
        (service.no_options(seeds), [0, 1]),
        (detection.tennessee(method, list(datasets.tennessee(data))), [0]),
        (detection.skab(method, list(datasets.skab(data))), [0, 1]),
    )
    figures = (np.array([value for _, value in lines], float)[kept] for lines, kept in trials)
    cells = (", ".join(f"{x:.0f}" if x >= 10 else f"{x:.2f}" for x in each) for each in figures)
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    print(f"| Without | {' | '.join(COLUMNS)} |\n{'|---' * (1 + len(COLUMNS))}|")
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache, spawn.Pool(maxtasksperchild=1) as pool:
        for row in pool.imap(_row, [(name, data, cache) for name in WITHOUT]):
            print(row, flush=True)


if __name__ == "__main__":
    main()
