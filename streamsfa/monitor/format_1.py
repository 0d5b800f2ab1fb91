"""Carrying on from a monitor that was saved in format 1, with nothing to relearn."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.moments import ROWS, STEPS
from streamsfa.monitor import readings as r
from streamsfa.monitor.curves import GUESS
from streamsfa.monitor.inputs import Sheet
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.schedule import set_rates
from streamsfa.monitor.model import Model
from streamsfa.monitor.opening import CONSTANT_DEVIATION, Baseline, Opening
from streamsfa.monitor.roster import COUNTER, SCARCE, Roster, hashable

Saved = tuple[dict[str, Any], dict[str, NDArray[Any]]]
Columns = dict[str, NDArray[Any]]

# Format 1's tables. Each field takes 8 bytes, and a leading # marks a whole number.
_STREAM = "#seq time #broken #idle #idle_column idle_low idle_high #rows #kept #stride elapsed #_"
_CHANNEL = (
    "#column #delay mean deviation _ ceiling hold #reach first_grid top_grid _ _ _ last _ #run"
    " #silence #absence _ _"
)
_FEATURE = "slowness _ _ allowance _ level tracked_slowness _ _ _ _ _ _ _ _ offset _ drift"
_UNCHANGED = "column", "delay", "mean", "deviation", "ceiling", "reach", "run", "silence", "absence"
_SUMMARY = "_ _ _ _ _ _ _ wear_limit _ spacing _ _ _ _ _ _ #alarm _ #age _ #drifting _ _ _"


def upgrade(fields: dict[str, Any], arrays: dict[str, NDArray[Any]], baseline: Baseline) -> Saved:
    """Return the same monitor in today's fields and arrays."""
    stream = {name: column.item() for name, column in _read(arrays["stream"], _STREAM).items()}
    roster = Roster(baseline, hashable(fields["inputs"]))
    if "sample" in arrays:
        _learn_sample(roster, arrays["sample"], stream, fields["params"]["keep"] or ())
    else:
        roster.models = [_model(arrays, stream, baseline)]
        ignored = hashable(fields["ignored"])
        roster.ignored = {name: why if why == COUNTER else SCARCE for name, why in ignored}
        roster.open()
    fields, saved = roster.dump()
    holds = np.array([stream["idle"]] if stream["idle_column"] >= 0 else [], np.int64)
    return fields | {"seq": stream["seq"], "accepted": False}, saved | {"holds": holds}


def _read(array: NDArray[np.int64], layout: str) -> Columns:
    names = layout.split()
    table = array.reshape(-1, len(names))
    return {
        name.lstrip("#"): table[:, at] if name[0] == "#" else table.view(np.float64)[:, at]
        for at, name in enumerate(names)
    }


def _learn_sample(roster: Roster, sample: Floats, stream: dict[str, Any], keep: Any) -> None:
    """Learn the rows of an unfinished baseline. Each starts with the seconds since the last."""
    spacings, sheet = sample[:, 0], Sheet.blank(np.ascontiguousarray(sample[:, 1:]), 0)
    known = np.isfinite(spacings)
    times = np.cumsum(np.where(known, spacings, np.median(spacings[known]) if known.any() else 0))
    sheet.table[:, r.TIME] = times - times[-1:] + stream["time"]
    sheet.table[:, r.STATUS] = r.LEARNING
    roster.run(sheet, 1.0, True, [GUESS], keep)
    for model in roster.models[:1]:  # a long baseline kept only some of its rows
        model.summary["rows"] = stream["rows"]
        model.summary["age"] = max(model.summary["age"], stream["elapsed"])


def _model(arrays: dict[str, NDArray[Any]], stream: dict[str, Any], baseline: Baseline) -> Model:
    """Rebuild the moments from the features, each taken as an AR(1) process of its slowness."""
    old, features = _read(arrays["channels"], _CHANNEL), _read(arrays["features"], _FEATURE)
    was = {name: column.item() for name, column in _read(arrays["summary"], _SUMMARY).items()}
    rows = stream["rows"]
    pace = was["spacing"] if was["spacing"] > 0 else c.UNTIMED_SPACING
    model = Model.blank(Opening.empty((), baseline).summaries, _channels(old), 0)
    summary, vectors, count = model.summary, model.arrays.vectors, len(old["mean"])
    for name in "rows", "baseline_rows", "taught", "trust", "fitted_rows":
        summary[name] = rows
    summary["time"], summary["age"] = stream["time"], rows * pace
    summary["pace"] = summary["usual"] = summary["spacing"] = pace
    summary["drifting"], summary["noise"] = was["drifting"], count
    set_rates(model.arrays.summaries, vectors)

    unit = model.sensors["deviation"]
    weights = (arrays["weights"].view(np.float64).reshape(count, count) / unit[:, None]).T
    mixing, rate = np.linalg.inv(weights), summary["shift_rate"]
    for target, source in (s.LEVEL, "level"), (s.SHIFT, "offset"), (s.WEAR, "drift"):
        vectors[target] = mixing @ features[source]
    memory = (1 - rate) * np.maximum(1 - features["slowness"] / 2, 0)
    slow = rate / (2 - rate) * (1 + memory) / (1 - memory)
    fast = 2 * (1 - slow) / (2 - rate) + (features["tracked_slowness"] - features["slowness"]) / 2
    for moments in model.curve_moments, model.shift_moments:
        moments.totals[:] = rows
    model.curve_moments.means[ROWS] = old["mean"]
    model.curve_moments.scatters[ROWS] = np.diag(rows * old["deviation"] ** 2)
    for kind, variances in (ROWS, slow), (STEPS, rate**2 * fast):
        model.shift_moments.scatters[kind] = np.tril(rows * (mixing * variances) @ mixing.T)
    model.solve(baseline_over=True)

    # An alarm, wear and the slow features in readings go on as they were.
    summary["alarm"] = summary["held"] = was["alarm"]
    summary["alarm_rows"] = was["age"]
    model.arrays.weights[s.REFERENCE] = weights
    vectors[s.BY_BASELINE] = vectors[s.BY_WEAR] = 1 / features["allowance"]
    vectors[s.SENSOR_BY_WEAR] = 1 / (vectors[s.BY_WEAR] @ weights**2)
    vectors[s.SLOWNESS], summary["wear_limit"] = features["slowness"], was["wear_limit"] ** 2
    model.arrays.history[:] = arrays["history"].view(np.float64)
    return model


def _channels(old: Columns) -> s.Table:
    channels = np.zeros(len(old["mean"]), s.CHANNEL)
    for name in _UNCHANGED:
        channels[name] = old[name]
    constant = old["deviation"] == 0
    channels["deviation"][constant] = CONSTANT_DEVIATION * np.maximum(abs(old["mean"][constant]), 1)
    sticks = old["hold"] < math.inf
    channels["value"], channels["longest"] = old["last"], np.where(sticks, old["hold"], 0)
    channels["variety"] = c.LIVELY_CHANGES * sticks
    channels["changes"] = (c.LIVELY_CHANGES + 1) * ~constant
    channels["coarsest"] = channels["next_digit"] = old["top_grid"]
    channels["digit"] = old["first_grid"]
    return channels
