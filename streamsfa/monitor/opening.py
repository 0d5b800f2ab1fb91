"""A model's first rows: which channels can be used, and a start for its moments."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import inplace_kernel, kernel
from streamsfa.core.moments import ROUNDING
from streamsfa.features.embedding import choose_delay, choose_lags
from streamsfa.monitor import readings as r
from streamsfa.monitor.inputs import Sheet
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.gate import collect, is_over
from streamsfa.monitor.kernels.schedule import set_rates
from streamsfa.monitor.kernels.sensors import is_error_code
from streamsfa.monitor.kernels.state import Table
from streamsfa.monitor.model import Model
from streamsfa.sfa.spikes import Spikes
from streamsfa_connectors.quality import ABSURD, ERROR_CODE_DEVIATIONS

SPIKE_SHARE = 0.03  # of the rows; what comes more often is a state of the machine
SPARSE_SHARE = 1 / 3  # a channel is sparse if more of its values than this are followed by none
SPARSE_PATIENCE = 4  # times its usual silence, after which it is missing
CONSTANT_DEVIATION = 1e-3  # of its size: what a constant channel is taken to have
MOST_DELAYS = 7  # copies of a lone sensor
_CLOCK = [name for name, _ in s.CLOCK]


class Baseline(NamedTuple):
    """One of its two lengths is infinite."""

    rows: float
    seconds: float
    auto: bool  # rows are judged from the end of the opening on


@dataclass
class Opening:
    """Rows that are held until there are enough to start a model from."""

    columns: NDArray[np.intp]  # of the monitor's inputs
    summaries: Table  # only the clock is in use
    rows: Floats  # each a time, then the values

    @classmethod
    def empty(cls, columns: Collection[int], baseline: Baseline) -> Self:
        summaries = np.zeros(1, s.SUMMARY)
        summaries[["baseline_rows", "baseline_seconds", "time"]] = *baseline[:2], math.nan
        summaries["judging"] = baseline.auto
        rows = np.empty((int(min(baseline.rows, c.OPENING_ROWS)), 1 + len(columns)))
        return cls(np.array(columns, np.intp), summaries, rows)

    @property
    def held(self) -> Floats:
        return self.rows[: self.summaries["rows"][0]]

    def admit(self, columns: Collection[int]) -> None:
        """Make room in front for channels that have only now appeared."""
        self.columns = np.array([*columns, *self.columns], np.intp)
        new = np.full((len(self.rows), len(columns)), math.nan)
        self.rows = np.hstack([self.rows[:, :1], new, self.rows[:, 1:]])

    def collect(self, sheet: Sheet, start: int, awaited: int, late: bool) -> int:
        """Hold rows from `start` on. Return the next row, or its complement (~) once it is full."""
        if len(self.held) == len(self.rows):
            return ~start
        rows = sheet.values, sheet.table, sheet.faults, start
        return collect(*rows, self.columns, awaited, late, self.summaries, self.rows)

    def survey(self) -> list[list[int]]:
        """Return how many sound values each channel has, and how often it rises and falls."""
        _drop_wild(self.held)
        counts: list[list[int]] = _count(self.held).tolist()
        return counts

    def start(self, sensors: list[int], conditions: list[int]) -> Model:
        """Learn the rows, of the channels at these places among `columns`."""
        places = np.array([*sensors, *conditions])
        values = np.ascontiguousarray(self.held[:, 1 + places])
        _drop_spikes(values)
        channels = _profile(values)
        if len(places) == 1:
            channels = _embed(channels, values)
        over, untimed = is_over(self.summaries), np.isnan(self.held[:, 0]).all()

        # The first pass fits the curves, and finds rough features with which the second can fill
        # in missing values. Only the second's residuals are learned.
        rough = self._replay(values, channels, len(conditions), None)
        rough.solve(baseline_over=False)
        model = self._replay(values, channels, len(conditions), rough)
        model.arrays.channels["column"] = self.columns[places][channels["column"]]
        judging = model.summary["judging"] = self.summaries["judging"][0]
        if judging and untimed:  # nothing says how much of the machine's life more rows would be
            model.summary["baseline_rows"], over = len(values), True
        model.solve(over)
        return model

    def _replay(
        self, values: Floats, channels: Table, conditions: int, rough: Model | None
    ) -> Model:
        model = Model.blank(self.summaries.copy(), channels.copy(), conditions)
        summary, arrays = model.summary, model.arrays
        set_rates(arrays.summaries, arrays.vectors)
        if rough:
            arrays.weights[:], arrays.curves[:] = rough.arrays.weights, rough.arrays.curves
            arrays.whitener[:] = rough.arrays.whitener
            arrays.terms[s.TERM_MEANS] = rough.arrays.terms[s.TERM_MEANS]
            for rows in s.CENTRE, slice(s.BY_SURPRISE, None):
                arrays.vectors[rows] = rough.arrays.vectors[rows]
        for unlimited in "baseline_rows", "baseline_seconds", "jump_limit":
            summary[unlimited] = math.inf
        summary["rows"], summary["judging"], summary["time"] = 0, 0, math.nan
        summary["due"], summary["leverage"] = len(values) + 1, -math.inf  # so that no solve comes
        summary["noise"] = len(model.sensors)
        sheet = Sheet.blank(values, 0)
        sheet.table[:, r.TIME], sheet.table[:, r.STATUS] = self.held[:, 0], r.LEARNING
        model.run(sheet, 0, 1.0, learn=True)
        model.learn_curve_rows()
        model.learn_shift_rows()
        if rough:
            model.curve_moments = rough.curve_moments
        arrays.summaries[_CLOCK] = self.summaries[_CLOCK]
        summary["trust"] *= c.OPENING_TRUST if conditions else 1
        summary["taught"], summary["trust"] = max(summary["taught"], 1), max(summary["trust"], 1)
        return model


@inplace_kernel
def _drop_wild(rows: Floats) -> None:
    """Replace absurd values, and error codes far from a channel's other values, with NaN."""
    for i in range(1, rows.shape[1]):
        count, mean, squares = 0, 0.0, 0.0
        for t in range(len(rows)):
            value = rows[t, i]
            if not abs(value) < ABSURD:
                rows[t, i] = np.nan
            elif not is_error_code(value):
                count += 1
                change = value - mean
                mean += change / count
                squares += change * (value - mean)
        reach = ERROR_CODE_DEVIATIONS * np.sqrt(squares / max(count, 1))
        for t in range(len(rows)):
            if is_error_code(rows[t, i]) and abs(rows[t, i] - mean) > reach:
                rows[t, i] = np.nan


@kernel
def _count(rows: Floats) -> NDArray[np.int64]:
    """Return how many values each channel has, and how often it rises and falls."""
    counts = np.zeros((rows.shape[1] - 1, 3), np.int64)
    for i in range(len(counts)):
        last = math.nan
        for t in range(len(rows)):
            value = rows[t, 1 + i]
            if not math.isnan(value):
                counts[i, 0] += 1
                counts[i, 1] += value > last
                counts[i, 2] += value < last
                last = value
    return counts


def _drop_spikes(values: Floats) -> None:
    spikes = Spikes.empty(0)
    spikes.recent = np.full((len(spikes.recent), values.shape[1]), math.nan)
    spikes.step = np.full(values.shape[1], math.nan)
    known = values == values
    dropped = known & np.isnan(spikes.remove(values, 0)[0])
    values[dropped & (dropped.sum(axis=0) <= SPIKE_SHARE * known.sum(axis=0))] = math.nan


def _profile(values: Floats) -> Table:
    channels, known = np.zeros(values.shape[1], s.CHANNEL), values == values
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    magnitude, varies = np.maximum(-low, high), high > low
    channels["column"], channels["absence"] = np.arange(len(channels)), 1
    counts = known.sum(axis=0)
    channels["mean"] = mean = low + np.fmax(values - low, 0).sum(axis=0) / counts  # NaN adds 0
    deviation = np.sqrt(np.fmax((values - mean) ** 2, 0).sum(axis=0) / counts)
    least = np.where(magnitude, magnitude, 1) * np.where(varies, ROUNDING, CONSTANT_DEVIATION)
    channels["deviation"] = np.maximum(deviation, least)
    channels["ceiling"] = np.where(varies, np.minimum(c.WILD_FACTOR * magnitude, ABSURD), ABSURD)
    channels["coarsest"] = 10 ** np.ceil(np.log10(np.where(varies, high - low, 1)))
    channels["digit"] = channels["next_digit"] = channels["coarsest"]
    channels["low"], channels["width"] = low, np.where(varies, high - low, least)
    channels["value"] = np.nextafter(mean, math.inf)  # so that the first value is a change
    for i in np.flatnonzero(counts < (1 - SPARSE_SHARE) * len(values)):
        silences = np.diff(np.flatnonzero(known[:, i])) - 1
        if np.mean(silences > 0) > SPARSE_SHARE:
            channels["reach"][i] = SPARSE_PATIENCE * np.quantile(silences, 0.9)
    return channels


def _embed(channels: Table, values: Floats) -> Table:
    """Make a vector of a lone sensor, from its own past."""
    room, series = len(values) // 10, values[values == values]
    delay = min(choose_delay(series), max(room // 2, 1))
    copies = min(max(choose_lags(series, delay), 2), MOST_DELAYS, room // delay)
    channels = channels.repeat(copies + 1)
    channels["delay"] = np.arange(copies + 1) * delay
    return channels
