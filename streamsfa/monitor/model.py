"""One model of some sensors: its moments, its schedule of solves, and what it can be told."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import LARGEST, Floats
from streamsfa.core.jit import direct
from streamsfa.core.moments import BLOCK, ROWS, STEPS, Moments
from streamsfa.monitor import curves, limits
from streamsfa.monitor.inputs import Sheet
from streamsfa.monitor.kernels import constants as c
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.conditions import BAND
from streamsfa.monitor.kernels.gate import is_over
from streamsfa.monitor.kernels.schedule import set_rates
from streamsfa.monitor.kernels.state import Arrays, Record, Table
from streamsfa.monitor.kernels.watch import watch

PEAK_OVER_MEAN = 3.0  # at most, for an accepted change
ALIKE = 0.8  # the cosine from which an accepted change continues an earlier one
CURVE_BUFFER = 32  # rows; few, since each holds a hundred terms
_UNFADED = np.ones(BLOCK + 1)
_APART = np.ones(BLOCK, np.uint8)  # for `Moments.add`: no row follows another,
_JOINED = np.full(BLOCK + 1, 2, np.uint8)  # or each does
_OF_AN_ALARM = "alarm", "held", "streak", "excursion"
_OF_AN_EPISODE = *_OF_AN_ALARM, "drifting", "episode_rows", "episode_open", "trail_rows"
_MOMENTS = ("totals", "means", "scatters")


@dataclass
class Model:
    """The sensors that a monitor met together. Any that come later get a model of their own."""

    arrays: Arrays
    curve_moments: Moments  # of the terms and the sensors, when first seen under those conditions
    shift_moments: Moments  # A and B, from every healthy row

    @classmethod
    def blank(cls, summaries: Table, channels: Table, conditions: int) -> Self:
        """Make a model that has seen nothing. The last `conditions` channels explain the rest."""
        terms, count = curves.choose_shape(summaries[0], conditions), len(channels) - conditions
        arrays = Arrays(
            summaries,
            channels,
            vectors=np.zeros((s.VECTORS, count)),
            terms=np.zeros((3, terms)),
            history=np.full(channels["delay"].max(), math.nan),
            weights=np.array([np.eye(count)] * 2),
            curves=np.zeros((count, terms)),
            whitener=np.zeros((BAND, sum(curves.band_ends(terms))), np.float32),
            curve_rows=np.zeros((0, terms + count)),
            shift_rows=np.zeros((1, count)),
            trail=np.zeros((s.TRAIL_STRETCHES, s.FIRST_RESIDUAL + count)),
        )
        arrays.vectors[s.TOLERANCE_UP : s.TOLERANCE_DOWN + 1] = summaries["shift_rows"] = 1
        arrays.vectors[s.BY_SURPRISE : s.BY_WEAR + 1] = LARGEST**-1  # nothing surprises it yet
        arrays.vectors[s.CENTRE] = channels["mean"][:count]
        return cls(arrays, Moments.empty(terms + count, steps=False), Moments.empty(count))

    def __post_init__(self) -> None:
        self.summary: Record = self.arrays.summaries[0]
        room = CURVE_BUFFER if self.arrays.terms.size else BLOCK
        self.arrays = self.arrays._replace(
            curve_rows=_with_room(self.arrays.curve_rows, room),
            shift_rows=_with_room(self.arrays.shift_rows, BLOCK + 1),
        )

    @property
    def sensors(self) -> Table:
        return self.arrays.channels[: self.arrays.vectors.shape[1]]

    @property
    def conditions(self) -> Table:
        return self.arrays.channels[self.arrays.vectors.shape[1] :]

    def run(self, sheet: Sheet, start: int, sensitivity: float, learn: bool) -> None:
        """Judge the rows from `start` on, and fill in their readings."""
        while start < len(sheet.values):
            arrays = self.arrays if learn else self.arrays.rehearsal()
            start = watch(*sheet, *arrays, start, sensitivity, learn)
            if start < 0:
                start = ~start
                self.tend()

    def bind(self, sheet: Sheet) -> Callable[[float, bool], None]:
        """Return the fastest way to `run` a sheet of one row, again and again."""
        real, rehearsal = self.arrays, self.arrays.rehearsal()
        run = direct(watch, *sheet, *real, 0, 1.0, True)
        learning, judging = (partial(run, *sheet, *arrays, 0) for arrays in (real, rehearsal))
        copies = [
            (copy.view(np.uint8).ravel().data, array.view(np.uint8).ravel().data)
            for copy, array in zip(rehearsal, real, strict=True)
            if copy is not array and array.size
        ]

        def watch_one(sensitivity: float, learn: bool) -> None:
            if not learn:
                for copy, array in copies:
                    copy[:] = array
                judging(sensitivity, False)
            elif learning(sensitivity, True) < 0:
                self.tend()

        return watch_one

    def tend(self) -> None:
        """Do what the kernel has stopped for: empty a full buffer, or solve."""
        summary = self.summary
        due = summary["due"] <= 0
        if due or summary["curve_rows"] == len(self.arrays.curve_rows):
            self.learn_curve_rows()
        if due or summary["shift_rows"] == len(self.arrays.shift_rows):
            self.learn_shift_rows()
        if due:
            self.solve(is_over(self.arrays.summaries))

    def learn_curve_rows(self) -> None:
        if count := self.summary["curve_rows"]:
            self.curve_moments.add(self.arrays.curve_rows[:count], 0, 1, _APART, True, _UNFADED)
            self.summary["curve_rows"] = 0

    def learn_shift_rows(self) -> None:
        rows = self.arrays.shift_rows[: self.summary["shift_rows"]]
        self.shift_moments.add(rows, 1, 1, _JOINED, True, _UNFADED)
        rows[0], self.summary["shift_rows"] = rows[-1], 1

    def solve(self, baseline_over: bool) -> None:
        """Fit the curves, re-whiten, and find the slow features anew."""
        summary, arrays = self.summary, self.arrays
        young = not summary["mature"]
        if (slowing := set_rates(arrays.summaries, arrays.vectors)) != 1:
            # The steps that were learned become those of an average at the new rate.
            self.shift_moments.scatters[STEPS] *= slowing**2
            self.shift_moments.means[STEPS] *= slowing
        if summary["conditions"]:
            if young:
                self._fade(slowing**c.YOUTH_FADING)
            self.curve_moments = curves.widen(arrays, self.curve_moments)
        moments = self.curve_moments
        if (rows := moments.totals[ROWS, 0]) != summary["fitted_rows"]:
            curves.fit(arrays, moments)
            summary["fitted_rows"] = rows
        if baseline_over and young:
            constant = self.sensors["changes"] <= 1  # any move of these is news, if only by a digit
            for field in "digit", "next_digit", "coarsest":
                self.sensors[field][constant] = 0
        whole = moments.scatters[ROWS].diagonal()[arrays.terms.shape[1] :]
        arrays.vectors[s.WHOLE] = whole / max(rows, 1)
        limits.set_features(arrays, self.shift_moments)
        if baseline_over:
            summary["mature"] = summary["judging"] = 1

    def _fade(self, kept: float) -> None:
        self.shift_moments.fade(kept)
        for field in "taught", "trust", "peaks":
            self.summary[field] *= kept
        self.sensors["absent_rows"] *= kept

    def end_baseline(self) -> None:
        self.summary["baseline_rows"], self.summary["due"] = self.summary["rows"], 0
        self.tend()

    def accept(self) -> None:
        """Take the present or last episode as normal: its change of level, and its noise."""
        summary, vectors, sensors = self.summary, self.arrays.vectors, self.sensors
        weights, rows = self.arrays.weights[s.TRACKING], summary["episode_rows"]
        if summary["episode_drifted"]:  # or the wear that came before it is kept
            vectors[s.LEVEL] = 0
        change = vectors[s.EPISODE] / rows - vectors[s.LEVEL]
        size = vectors[s.BY_JUMP] @ (weights @ change) ** 2
        if size > 0:  # its peak was normal too, unless that was noise about a small mean
            change *= math.sqrt(min(max(summary["episode_peak"] / size, 1), PEAK_OVER_MEAN**2))
            self._remember(change)
        usual = (np.linalg.inv(weights) ** 2) @ (1 / vectors[s.BY_SURPRISE])
        noise = vectors[s.EPISODE_STEPS] / rows / 2
        vectors[s.ACCEPTED_NOISE] += np.where(noise > 2 * usual, noise, 0)
        if summary["episode_drifted"]:
            vectors[s.BASELINE_NOISE] += vectors[s.ADDED_NOISE] * vectors[s.SENSOR_BY_WEAR]
        sensors["longest"] = np.maximum(sensors["longest"], sensors["run"])
        vectors[s.SHIFT] = vectors[s.WANDER] = self.arrays.trail[:] = 0
        vectors[s.WEAR] = vectors[s.LEVEL]
        for field in _OF_AN_EPISODE:
            summary[field] = 0
        summary["noise"], summary["due"] = len(sensors), 0
        self.tend()

    def _remember(self, change: Floats) -> None:
        """Keep an accepted change. One that continues an earlier one makes that longer."""
        vectors, summary = self.arrays.vectors, self.summary
        earlier = vectors[s.ACCEPTED : s.ACCEPTED + summary["accepted"]]
        whitened = np.vstack([change, earlier]) @ self.arrays.weights[s.TRACKING].T
        whitened *= np.sqrt(vectors[s.BY_JUMP])
        whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
        alike = whitened[1:] @ whitened[0]
        if alike.max(initial=0) > ALIKE or len(earlier) == s.MOST_ACCEPTED:
            earlier[alike.argmax()] += change
        else:
            vectors[s.ACCEPTED + len(earlier)] = change
            summary["accepted"] += 1

    def dump(self) -> dict[str, NDArray[Any]]:
        """Return plain arrays, without the unused rows of the buffers."""
        arrays, summary = self.arrays._asdict(), self.summary
        for name in "summaries", "channels":
            arrays[name] = arrays[name].view(np.int64)
        for name in "curve_rows", "shift_rows":
            arrays[name] = arrays[name][: summary[name]]
        for kind, moments in ("curve", self.curve_moments), ("shift", self.shift_moments):
            arrays |= {f"{kind}_{name}": getattr(moments, name) for name in _MOMENTS}
        return arrays

    @classmethod
    def load(cls, saved: Mapping[str, NDArray[Any]]) -> Self:
        """Undo `dump`."""
        arrays = {name: saved[name] for name in Arrays._fields}
        arrays["summaries"] = saved["summaries"].view(s.SUMMARY)
        arrays["channels"] = saved["channels"].view(s.CHANNEL)
        moments = (
            Moments(*(saved[f"{k}_{name}"] for name in _MOMENTS)) for k in ("curve", "shift")
        )
        return cls(Arrays(**arrays), *moments)


def _with_room(rows: Floats, room: int) -> Floats:
    buffer = np.zeros((room, rows.shape[1]))
    buffer[: len(rows)] = rows
    return buffer
