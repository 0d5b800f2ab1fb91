"""`Monitor`, the river anomaly detector."""

import functools
import math
import os
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from river import base

from streamsfa.core import archive
from streamsfa.core.frames import Floats
from streamsfa.core.rows import align, canonical, read_row
from streamsfa.monitor import forecasts, format_1, rules
from streamsfa.monitor import inputs as given
from streamsfa.monitor import readings as r
from streamsfa.monitor.curves import GUESS
from streamsfa.monitor.durations import seconds
from streamsfa.monitor.inputs import Sheet
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import gate
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.opening import Baseline
from streamsfa.monitor.readings import Reading, Readings
from streamsfa.monitor.roster import Roster

Rules = str | Sequence[str] | None
_RULES = {"idle": gate.STOPS, "warn_if": r.WARNING, "alarm_if": r.CRITICAL}
_PARAMS = ("baseline", "sensitivity", "n_components", "keep", "conditions", *_RULES)


class Monitor(base.AnomalyDetector):
    """Alarms, wear and sensor health for one machine, with no labels and no tuning.

    The conditions explain what they can of each sensor. The slow features of the rest, re-solved
    from running moments for as long as the machine lives, raise alarms. Wear is the change since
    the machine was first seen under the same conditions.

    Parameters
    ----------
    baseline
        How much to take as healthy: a number of rows, or a duration such as `"14d"` if rows come
        with times. `"auto"` judges from row 500 on, and learns from healthy rows for two weeks.
    sensitivity
        Multiplies the score, whose limit is 1, and lowers the wear limit by its square root.
    idle
        One rule or several, such as `"rpm < 100"`. Rows that meet any are neither learned nor
        judged.
    n_components
        How many slow features a reading reports. All are monitored.
    keep
        Channels to use even if they only ever rise, as counters do.
    conditions
        What drives the machine: names, or patterns with `*`. They explain the other channels and
        are never blamed. By default they are the channels with plain names such as `rpm`.
    alarm_if, warn_if
        Hard limits such as `"bearing_t > 90"`, which hold while learning and idle too. Breaking
        one is an alarm, of critical severity or a warning.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> monitor = Monitor(baseline=300)
    >>> for row in range(400):
    ...     load, leak = rng.normal(), 3 * (row >= 350)
    ...     flow, power, heat = load + rng.normal([32, 5, 60], 0.2)
    ...     reading = monitor.update({"flow": flow - leak, "power": power, "heat": heat})
    >>> reading["status"], reading["contributors"][0]["sensor"]
    ('alarm', 'flow')

    """

    def __init__(
        self,
        baseline: int | str | timedelta = "auto",
        sensitivity: float = 1.0,
        idle: Rules = None,
        n_components: int = 3,
        keep: Sequence[Hashable] | None = None,
        conditions: Sequence[Hashable] | None = None,
        alarm_if: Rules = None,
        warn_if: Rules = None,
    ) -> None:
        if not isinstance(n_components, int | np.integer) or n_components < 1:
            raise ValueError(f"n_components must be a whole number from 1, not {n_components!r}")
        self.baseline = baseline
        self.sensitivity = _checked_sensitivity(sensitivity)
        self.idle = idle
        self.n_components = n_components
        self.keep = [keep] if isinstance(keep, str) else keep
        self.conditions = [conditions] if isinstance(conditions, str) else conditions
        self.alarm_if = alarm_if
        self.warn_if = warn_if

        self._seq = 0
        self._accepted = False  # since the last reading
        self._roster = Roster(_read_baseline(baseline))
        self._watch_one: Callable[[float, bool], None] | None = None
        self._rules = np.zeros(0, gate.RULE)
        self._prepare()

    def score_one(self, x: Mapping[Any, Any], time: Any = None) -> float:
        """Return a row's score without learning it: 1 is the limit, and 0 while learning."""
        packed = self._load_row(x, time, learn=False)
        if packed and (watch_one := self._watch_one or self._bind_one()):
            watch_one(self.sensitivity, False)
            return self._one.score[0]
        self._advance(self._one.sheet, self._one.times, learn=False)
        return score if (score := float(self._one.score[0])) == score else 0.0

    def learn_one(self, x: Mapping[Any, Any], time: Any = None) -> None:
        """Learn the next row. None, NaN and an absent key are missing values."""
        packed = self._load_row(x, time, learn=True)
        if packed and (watch_one := self._watch_one or self._bind_one()):
            self._seq, self._accepted = self._seq + 1, False
            watch_one(self.sensitivity, True)
        else:
            self._advance(self._one.sheet, self._one.times, learn=True)

    def update(self, x: Mapping[Any, Any], time: Any = None) -> Reading:
        """Score the next row, then learn it. `time` is a datetime or seconds since the epoch."""
        self._load_row(x, time, learn=True)
        values, table, expected, faults = sheet = self._one.sheet
        faults.fill(r.SOUND)
        expected.fill(math.nan)
        self._advance(sheet, self._one.times, learn=True)
        return r.describe(self.inputs, table[0].tolist(), values[0], expected[0], faults[0])

    def update_many(
        self, X: Any, time: Any = None, inputs: Sequence[Hashable] | None = None, learn: bool = True
    ) -> Readings:
        """Do `update` for each row of a data frame or 2-D array.

        Times come from `time`, or else from a `DatetimeIndex`. An array's columns are named by
        `inputs`, or else are the monitor's own. Unless `learn` is set, the model stays as it is.
        """
        values, names = given.read_table(X, inputs, self.inputs)
        times = given.read_times(given.index_times(X) if time is None else time, len(values))
        self._meet(names, times)
        values = np.array(align(values, names, self.inputs), order="C")
        sheet = Sheet.blank(values, self.n_components)
        self._advance(sheet, times, learn)
        self._seq += 0 if learn else len(values)
        return Readings(self.inputs, values, sheet.expected, sheet.table, sheet.faults)

    def mark_gap(self) -> None:
        """Say that the next row does not follow the last. Rows with times need no such call."""
        for model in self._roster.models:
            model.arrays.history[:] = math.nan

    def accept(self) -> None:
        """Learn the present or last episode as normal. All else that was learned stays."""
        models = [model for model in self._roster.models if model.summary["episode_rows"]]
        present = [model for model in models if model.summary["episode_open"]]
        for model in present or models:
            model.accept()
        self._accepted = bool(models)

    def forecast(self, rule: str) -> forecasts.Forecast | None:
        """Say when a rule such as `"bearing_t > 90"` or `"wear > 12"` will hold, at today's pace.

        Gives an 80% range in seconds from the last row, or in rows if they have no times; or None
        if no clear trend leads there. A sensor is taken under its average conditions.
        """
        channel, low, high = rules.parse(rule)
        names = [str(name) for name in self.inputs]
        if channel not in names and channel != "wear" and self._roster.models:
            raise ValueError(f"{rule!r} names neither wear nor a channel; found {names!r:.200}")
        column = names.index(channel) if channel in names else None
        found = (forecasts.forecast(model, column, low, high) for model in self._roster.models)
        return min(filter(None, found), key=lambda each: each["likely"], default=None)

    def rebaseline(self) -> None:
        """Forget the model and take the next rows as healthy, as after a repair."""
        self._roster = Roster(self._roster.baseline, self.inputs)
        self._prepare()

    def end_baseline(self) -> None:
        """End learning now, with the rows so far."""
        self._roster.end_baseline(self._patterns, self.keep or ())
        self._watch_one = None

    @property
    def inputs(self) -> tuple[Hashable, ...]:
        """Every channel that has been seen."""
        return self._roster.inputs

    @property
    def condition_inputs(self) -> tuple[Hashable, ...]:
        """The channels that serve as conditions. Empty until the opening rows are in."""
        return self._roster.conditions

    @property
    def ignored(self) -> dict[Hashable, str]:
        """The channels that are not watched, and why."""
        return self._roster.ignored

    @property
    def notes(self) -> list[str]:
        """Plain words on what was guessed, and on what a baseline could not show."""
        return self._roster.notes + (self._rule_notes if self._roster.models else [])

    @property
    def progress(self) -> float:
        """The share of learning that is done. It is 1 only once rows are being judged."""
        return self._roster.progress

    @property
    def slowness(self) -> Floats:
        """Of the baseline's features, from 0 to white noise's 2. Empty while learning."""
        if self.progress < 1:
            return np.empty(0)
        slowness: Floats = self._roster.models[0].arrays.vectors[s.SLOWNESS].copy()
        return slowness

    @property
    def weights(self) -> Floats:
        """Each input's weight in each feature, in its own units, summed over any lags."""
        weights = np.zeros((len(self.inputs), len(self.slowness)))
        if weights.size:
            model = self._roster.models[0]
            np.add.at(weights, model.sensors["column"], model.arrays.weights[s.REFERENCE].T)
        return weights

    def to_bytes(self) -> bytes:
        """Return the monitor in a versioned format that runs no code when it is loaded."""
        params = {name: getattr(self, name) for name in _PARAMS}
        if isinstance(self.baseline, timedelta):
            params["baseline"] = f"{self.baseline.total_seconds():f}s"
        fields, arrays = self._roster.dump()
        fields |= {"params": params, "seq": self._seq, "accepted": self._accepted}
        return archive.pack("Monitor", fields, arrays | {"holds": self._rules["holds"]})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Undo `to_bytes`."""
        fields, arrays = archive.unpack("Monitor", bytes(data))
        monitor = cls(**fields["params"])
        if "stream" in arrays:
            fields, arrays = format_1.upgrade(fields, arrays, monitor._roster.baseline)
        monitor._restore(fields, arrays)
        return monitor

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_bytes` to a file, replacing it in one step."""
        archive.write(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Undo `save`."""
        return cls.from_bytes(Path(path).read_bytes())

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        return self.from_bytes, (self.to_bytes(),)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a new monitor with the same options, and a copy of what was learned if asked."""
        clone = super().clone(new_params)
        if include_attributes:
            clone._restore(*archive.unpack("Monitor", self.to_bytes()))
        return clone

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"sensitivity", *_RULES}

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change `sensitivity` or the rules, and keep what was learned."""
        _checked_sensitivity(new_attrs.get("sensitivity", 1))
        for name in _RULES.keys() & new_attrs.keys():
            rules.parse_all(new_attrs[name])
        super().mutate(new_attrs)
        self._prepare()

    @functools.cached_property
    def _one(self) -> given.OneRow:
        return given.OneRow(self.inputs, self.n_components)

    @property
    def _patterns(self) -> Sequence[Hashable]:
        return [GUESS] if self.conditions is None else self.conditions

    def _restore(self, fields: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
        self._seq, self._accepted = fields["seq"], fields["accepted"]
        self._roster = Roster.load(self._roster.baseline, fields, arrays)
        self._prepare()
        if len(arrays["holds"]) == len(self._rules):
            self._rules["holds"] = arrays["holds"]

    def _prepare(self) -> None:
        """Bring what depends on the inputs and the rules up to date."""
        vars(self).pop("_one", None)
        self._watch_one = None
        held = {rule[:-1]: rule[-1] for rule in self._rules.tolist()}
        names, table = [str(name) for name in self.inputs], []
        self._rule_notes = []
        for option, severity in _RULES.items():
            for text, (channel, low, high) in rules.parse_all(getattr(self, option)).items():
                if channel in names:
                    rule = names.index(channel), low, high, severity
                    table.append((*rule, held.get(rule, 0)))
                else:
                    note = f"The {option} rule {text!r} names no channel, so it never applies."
                    self._rule_notes.append(note)
        self._rules = np.array(table, gate.RULE)

    def _meet(self, names: Sequence[Hashable], times: Floats) -> None:
        """Check that rows can be learned, and take note of channels not seen before."""
        if self._roster.by_time and self.progress < 1 and not np.isfinite(times).all():
            raise ValueError(
                f"the baseline is a duration ({self.baseline}), so each row needs a time; "
                "give times, or a number of rows as the baseline"
            )
        if names != self.inputs and self._roster.meet(names):
            self._prepare()

    def _load_row(self, x: Mapping[Any, Any], time: Any, learn: bool) -> bool:
        """Put a row into the sheet for one. Say whether it held just the inputs, all numbers."""
        one, roster = self._one, self._roster
        moment = math.nan if time is None else given.read_time(time)
        timeless = roster.by_time and moment != moment and roster.progress < 1
        if type(x) is dict and len(x) == len(roster.inputs) and not timeless:
            try:
                one.pack(one.buffer, 0, *one.pick(x), 0, moment, r.LEARNING, 0)
                return True
            except (KeyError, TypeError, OverflowError, struct.error):
                pass
        values, names = read_row(x)
        if learn:
            self._meet(canonical(names), np.array([moment]))
        one = self._one
        one.times[:], one.sheet.values[:] = moment, align(values, names, self.inputs)
        return False

    def _advance(self, sheet: Sheet, times: Floats, learn: bool) -> None:
        rules = self._rules if learn else self._rules.copy()
        gate.begin(sheet.values, times, self._seq, rules, sheet.table)
        self._seq += len(times) * learn
        self._roster.run(sheet, float(self.sensitivity), learn, self._patterns, self.keep or ())
        gate.enforce(sheet.table)
        if self._accepted and learn and len(times):
            sheet.table[0, r.ADOPTED], self._accepted = 1, False

    def _bind_one(self) -> Callable[[float, bool], None] | None:
        """Tie the kernel to the sheet for one row, if one model and no rule is all there is."""
        if len(self._rules) or not self._roster.is_settled:
            return None
        sheet = self._one.sheet._replace(expected=np.empty((1, 0)))
        self._watch_one = self._roster.models[0].bind(sheet)
        return self._watch_one


def _read_baseline(baseline: Any) -> Baseline:
    if isinstance(baseline, str) and baseline.strip().lower() == "auto":
        return Baseline(math.inf, c.LONGEST_SPAN, auto=True)
    if isinstance(baseline, str | timedelta):
        return Baseline(math.inf, seconds(baseline), auto=False)
    if isinstance(baseline, int | np.integer) and baseline >= gate.FEWEST_ROWS:
        return Baseline(float(baseline), math.inf, auto=False)
    raise ValueError(
        f'baseline is {baseline!r}; give "auto", at least {gate.FEWEST_ROWS} rows, '
        'or a duration like "7d"'
    )


def _checked_sensitivity(sensitivity: float) -> float:
    if not 0 < sensitivity < math.inf:
        raise ValueError(f"sensitivity must be a positive number, not {sensitivity!r}")
    return sensitivity
