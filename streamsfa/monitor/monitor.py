"""`Monitor`: a first score and wear from a frozen slow-feature model."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from river import base

from streamsfa.core import archive
from streamsfa.monitor import readings as r
from streamsfa.monitor.channels import counters
from streamsfa.monitor.durations import seconds


class Monitor(base.AnomalyDetector):
    """Scores each row against the slow features of a healthy baseline."""

    def __init__(
        self,
        baseline: int | str | timedelta = 500,
        sensitivity: float = 1.0,
        idle: str | None = None,
        n_components: int = 3,
        keep: Sequence[str] = (),
    ) -> None:
        self.baseline = baseline
        self.sensitivity = sensitivity
        self.idle = idle
        self.n_components = n_components
        self.keep = keep
        self.inputs: tuple[str, ...] = ()
        self._seq = 0
        self.rebaseline()

    def rebaseline(self) -> None:
        self.progress = 0.0
        self.ignored: dict[str, str] = {}
        self.notes: list[str] = []
        self._rows = np.empty((0, len(self.inputs)))
        self._start: float | None = None
        self.slowness = self._mean = self._smooth = self._last = np.empty(0)
        self.weights = np.empty((0, 0))

    def mark_gap(self) -> None:
        self._last = np.full_like(self._last, np.nan)

    def update(self, x: Mapping[str, Any], time: float | None = None) -> r.Reading:
        times = None if time is None else np.array([time])
        return self.update_many(np.array([[*x.values()]], float), times, [*x]).reading(0)

    def learn_one(self, x: dict[Any, Any]) -> None:
        self.update(x)

    def score_one(self, x: dict[Any, Any]) -> float:
        return self.from_bytes(self.to_bytes()).update(x).score or 0.0

    def update_many(
        self, X: Any, time: NDArray[np.float64] | None = None, inputs: Sequence[str] | None = None
    ) -> r.Readings:
        names = list(inputs or getattr(X, "columns", [f"x{i}" for i in range(X.shape[1])]))
        if self.progress < 1:
            added = sorted({*names} - {*self.inputs})
            self.inputs += tuple(added)
            self._rows = np.pad(self._rows, [(0, 0), (0, len(added))], constant_values=np.nan)
        values = np.full((len(X), len(self.inputs)), np.nan)
        for name, column in zip(names, np.asarray(X, float).T, strict=True):
            if name in self.inputs:
                values[:, self.inputs.index(name)] = column
        table = np.full((len(X), r.FIRST_SLOW + self.n_components), np.nan)
        table[:, r.TIME] = np.nan if time is None else time
        table[:, r.FIRST_INDEX : r.FIRST_SHARE] = -1
        for x, row in zip(values, table, strict=True):
            self._seq += 1
            row[r.SEQ] = self._seq
            (self._learn if self.progress < 1 else self._score)(x, row)
        return r.Readings(self.inputs, values, table, (~np.isfinite(values)).astype(np.uint8))

    def _learn(self, x: NDArray[np.float64], row: NDArray[np.float64]) -> None:
        row[r.STATUS] = r.LEARNING
        self._rows = np.vstack([self._rows, x])
        self._start = float(row[r.TIME]) if self._start is None else self._start
        if isinstance(self.baseline, int):
            self.progress = len(self._rows) / self.baseline
        else:
            self.progress = min(1.0, float(row[r.TIME] - self._start) / seconds(self.baseline))
        if self.progress < 1:
            return
        rows = np.ma.masked_invalid(self._rows)
        self._mean = rows.mean(0).filled(0)
        scale = np.where(counters(self._rows), np.inf, rows.std(0).filled(0) + 1e-12)
        z = ((rows - self._mean) / scale).filled(0)
        variances, axes = np.linalg.eigh(z.T @ z / len(z))
        whiten = axes[:, variances > 1e-6] / np.sqrt(variances[variances > 1e-6])
        steps = np.diff(z @ whiten, axis=0)
        self.slowness, turn = np.linalg.eigh(steps.T @ steps / len(steps))
        self.weights = whiten @ turn / scale[:, None]
        self._smooth, self._last = np.zeros((2, len(self.slowness)))
        self._rows = self._rows[:0]

    def _score(self, x: NDArray[np.float64], row: NDArray[np.float64]) -> None:
        offset = np.where(np.abs(x) < 1e100, x - self._mean, 0)
        y = offset @ self.weights
        squares = np.array([y**2, np.nan_to_num(y - self._last) ** 2 / self.slowness])
        self._last, self._smooth = y, 0.95 * self._smooth + 0.05 * y
        groups = [half.sum() for kind in squares for half in np.array_split(kind, 2)]
        row[r.FIRST_STATISTIC : r.FIRST_INDEX] = np.divide(groups, 40 + 4 * len(y))
        row[r.SCORE] = row[r.FIRST_STATISTIC : r.FIRST_INDEX].max() * self.sensitivity
        row[r.WEAR], row[r.WEAR_LIMIT] = np.linalg.norm(self._smooth), 4
        row[r.STATUS] = r.ALARM if row[r.SCORE] > 1 else r.DRIFTING if row[r.WEAR] > 4 else r.OK
        row[r.FIRST_SLOW :][: len(y)] = y[: self.n_components]
        shares = np.abs(offset * (self.weights @ y))
        for rank, index in enumerate(np.argsort(-shares)[: r.TOP * int(row[r.STATUS] != r.OK)]):
            columns = np.add([r.FIRST_INDEX, r.FIRST_SHARE, r.FIRST_EXPECTED], rank)
            row[columns] = index, shares[index] / (shares.sum() or 1), self._mean[index]

    def to_bytes(self) -> bytes:
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        fields = {k: v for k, v in vars(self).items() if k not in arrays}
        return archive.pack("Monitor", fields, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        fields, arrays = archive.unpack("Monitor", data)
        monitor = cls()
        vars(monitor).update(fields, **arrays, inputs=tuple(fields["inputs"]))
        return monitor

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.write(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.from_bytes(Path(path).read_bytes())
