"""Slow Feature Analysis as a river transformer."""

import copy
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from river import base

from streamsfa.core import archive, frames
from streamsfa.core.frames import LARGEST, Floats
from streamsfa.core.rows import Keys, align, completed, read_row
from streamsfa.features.expansion import Expansion, Function, function_name
from streamsfa.sfa import saving
from streamsfa.sfa.columns import Columns
from streamsfa.sfa.estimator import Estimator
from streamsfa.sfa.options import Options
from streamsfa.sfa.solution import plain_projector


class SFA(base.Transformer):
    """Streaming Slow Feature Analysis (Wiskott and Sejnowski, 2002).

    Finds the combinations of the channels that change most slowly, each with zero mean and unit
    variance, and uncorrelated with the others. Use it when what matters, such as wear, changes
    slowly beneath faster and larger variation. Memory is constant, and without forgetting the
    result is that of batch SFA, however the stream is cut.

    Parameters
    ----------
    n_components
        The number of outputs. An output is 0 until the data has enough independent directions.
    half_life
        The number of rows after which a row counts half. By default nothing is forgotten.
    solve_every
        The number of rows between solves. By default the first comes after three rows a term,
        and the intervals then grow, more slowly while the features keep moving.
    difference
        "forward" is x(t+1) − x(t), and "central" is (x(t+1) − x(t−1)) / 2.
    lags
        The number of earlier rows that join each row. See `choose_lags`.
    delay
        The number of rows between lags. See `choose_delay`.
    degree
        Powers and products up to this degree become further terms.
    functions
        Each of these, applied to each channel and lag, gives a further term: "log" for log |x|,
        or a function of an array, such as `numpy.tanh`.
    robust
        Whether to treat short spikes as missing while learning.

    Examples
    --------
    Two sensors share a fast disturbance, which hides a slow wave in the first.

    >>> import math
    >>> sfa = SFA(n_components=1)
    >>> for t in range(2000):
    ...     fast = 5 * math.sin(t)
    ...     sfa.learn_one({"a": math.sin(t / 100) + fast, "b": fast})
    >>> sfa.solve()
    >>> {name: round(weight, 1) for name, weight in sfa.named_weights["slow_1"].items()}
    {'a': -1.4, 'b': 1.4}
    >>> round(sfa.transform_one({"a": 4.0, "b": 3.0})["slow_1"], 1)
    -1.4

    """

    def __init__(
        self,
        n_components: int = 3,
        half_life: float | None = None,
        solve_every: int | None = None,
        difference: Literal["forward", "central"] = "forward",
        lags: int = 0,
        delay: int = 1,
        degree: int = 1,
        functions: Function | Sequence[Function] | None = None,
        robust: bool = False,
    ) -> None:
        if isinstance(functions, str) or callable(functions):
            functions = [functions]
        self.n_components = n_components
        self.half_life = half_life
        self.solve_every = solve_every
        self.difference = difference
        self.lags = lags
        self.delay = delay
        self.degree = degree
        self.functions = tuple(functions) if functions else None
        self.robust = robust
        expansion = Expansion(lags, delay, degree, self.functions or ())
        self._estimator = Estimator(
            Options(n_components, half_life, solve_every, difference, robust, expansion)
        )
        self._columns = Columns()
        self._outputs = tuple(f"slow_{k + 1}" for k in range(n_components))

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        """Learn the next row. None, NaN, infinity and an absent key are missing values."""
        estimator = self._estimator
        if packed := estimator.pack(x) or estimator.pack(completed(x, estimator.keys)):
            estimator.memory += packed
            estimator.end += 1
            if estimator.end >= estimator.full:
                estimator.flush()
        else:  # it has a new channel, or a value that is no plain number
            estimator.extend(*self._columns.read_row(x))

    def learn_many(self, X: Any) -> None:
        """Learn the next rows, from a 2-D array or a data frame."""
        rows, names, columns = self._columns.read(X, self._estimator.keys)
        self._estimator.extend(rows, names)
        self._columns = columns

    def mark_gap(self) -> None:
        """Say that the next row does not follow the last: no difference or lag spans them."""
        self._estimator.mark_gap()

    def resume(self, X: Any) -> None:
        """Mark a gap, then let the next lags and differences reach back into X, unlearned.

        Parts of a stream that each resume from the end of the one before merge into the whole.
        """
        rows, names, columns = self._columns.read(X, self._estimator.keys)
        self._estimator.resume(rows, names)
        self._columns = columns

    def solve(self) -> None:
        """Solve now, off schedule, and sort the features strictly by slowness."""
        self._estimator.flush()
        self._estimator.solve(margin=0.0)

    def merge(self, other: "SFA") -> Self:
        """Add what `other` has learned, as if its rows came next, with a gap before and after."""
        mine, theirs = self._get_params(), other._get_params()
        for name in mine.keys() - {"n_components", "solve_every"}:
            if mine[name] != theirs[name]:
                raise ValueError(
                    f"cannot merge a model with {name}={theirs[name]!r} into one with "
                    f"{name}={mine[name]!r}"
                )
        columns = self._columns.merged(self._estimator.keys, other._columns, other._estimator.keys)
        self._estimator.merge(copy.deepcopy(other._estimator))
        self._columns = columns
        return self

    def transform_one(self, x: Mapping[Any, Any]) -> dict[str, float]:
        """Return a row's slow features. A missing value counts as its mean."""
        solution = self._estimator.solution
        if not solution.expands and (packed := solution.pack(x)):
            outputs = plain_projector(self.n_components)(packed, solution.table)
        else:
            outputs = self._project_one(x, solution.table)
        if len(outputs) == 3:  # the default, for which a literal saves a tenth of a row's time
            return {"slow_1": outputs[0], "slow_2": outputs[1], "slow_3": outputs[2]}
        return dict(zip(self._outputs, outputs))  # noqa: B905 (a keyword would slow every row)

    def transform_many(self, X: Any) -> Any:
        """Return the slow features of rows, as the kind of thing that X is.

        Lags are taken within X, so its first `lags` × `delay` rows give NaN.
        """
        outputs = self._project_many(X, self._estimator.solution.table)
        return frames.like(X, outputs, self._outputs)

    def whiten_one(self, x: Mapping[Any, Any]) -> dict[Hashable, float]:
        """Return a row's `terms`, ZCA-whitened: decorrelated, and each still close to itself."""
        solution = self._estimator.solution
        outputs = self._project_one(x, solution.whitening)
        white = solution.arrange(np.array(outputs), self.inputs)
        return dict(zip(self.terms, white.tolist(), strict=True))

    def whiten_many(self, X: Any) -> Any:
        """Return the ZCA-whitened `terms` of rows, as the kind of thing that X is."""
        solution = self._estimator.solution
        white = solution.arrange(self._project_many(X, solution.whitening), self.inputs)
        return frames.like(X, white, self.terms)

    def inverse_transform_one(self, y: Mapping[Any, Any]) -> dict[Hashable, float]:
        """Return the part of a row that the slow features `y` account for."""
        return dict(zip(self.inputs, self._reconstruct(*read_row(y))[0].tolist(), strict=True))

    def inverse_transform_many(self, Y: Any) -> Any:
        """Return the part of each row that its slow features account for."""
        outputs, names = frames.read(Y)
        names = self._outputs[: outputs.shape[1]] if names is None else names
        return frames.like(Y, self._reconstruct(outputs, names), self.inputs)

    @property
    def inputs(self) -> Keys:
        """The channels: a frame's columns in their order, dict keys sorted, an array's 0, 1, …"""
        return self._columns.arrange(self._estimator.keys)

    @property
    def terms(self) -> Keys:
        """What the weights apply to: the `inputs`, then any lags, products and functions."""
        return tuple(self._estimator.options.expansion.names(self.inputs))

    @property
    def slowness(self) -> Floats:
        """The variance of each feature's differences: near 0 if slow, 2 for white noise."""
        return self._estimator.solution.slowness.copy()

    @property
    def weights(self) -> Floats:
        """W, of shape (terms, features). The features are (terms − `mean`) @ W."""
        return self._table()[1 : 1 + len(self.slowness)].T.copy()

    @property
    def mean(self) -> Floats:
        """The mean of each term at the last solve."""
        return np.array(self._table()[0])

    @property
    def named_slowness(self) -> dict[str, float]:
        return dict(zip(self._outputs, self.slowness.tolist(), strict=False))

    @property
    def named_weights(self) -> dict[str, dict[Hashable, float]]:
        terms = self.terms
        columns = [dict(zip(terms, column, strict=True)) for column in self.weights.T.tolist()]
        return dict(zip(self._outputs, columns, strict=False))

    @property
    def n_rows(self) -> int:
        """The number of rows given to learn."""
        return self._estimator.rows + self._estimator.end - self._estimator.history

    @property
    def n_missing(self) -> int:
        """The number of values in those rows that were absent, None, NaN, or beyond ±1e100."""
        waiting = self._estimator.buffer[self._estimator.history :]
        return self._estimator.missing + int(np.sum(~(np.abs(waiting) <= LARGEST)))

    @property
    def n_outliers(self) -> int:
        """The number of values that `robust` has left out."""
        return self._estimator.outliers

    def to_bytes(self) -> bytes:
        """Return the model in a versioned format that runs no code when it is loaded."""
        fields, arrays = saving.dump(self._estimator)
        functions = [[function_name(f), isinstance(f, str)] for f in self.functions or ()]
        fields["params"] = self._get_params() | {"functions": functions}
        fields["columns"] = vars(self._columns)
        return archive.pack("SFA", saving.to_json(fields), arrays)

    @classmethod
    def from_bytes(cls, data: bytes, functions: Sequence[Function] | None = None) -> Self:
        """Undo `to_bytes`. Functions of your own are not stored, so pass the same ones again."""
        fields, arrays = archive.unpack("SFA", bytes(data))
        stored = fields["params"].pop("functions")
        if functions is None:
            functions = [name for name, built_in in stored if built_in]
        sfa = cls(**fields["params"], functions=functions)
        names = [name for name, _ in stored]
        if [function_name(function) for function in sfa.functions or ()] != names:
            raise ValueError(f"the model was saved with the functions {names}; pass the same ones")
        sfa._estimator = saving.restore(sfa._estimator.options, fields, arrays)
        columns = fields["columns"]
        sfa._columns = Columns(saving.to_keys(columns["order"]), columns["numbered"])
        return sfa

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_bytes` to a file, replacing it in one step."""
        archive.write(path, self.to_bytes())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], functions: Sequence[Function] | None = None
    ) -> Self:
        """Undo `save`."""
        return cls.from_bytes(Path(path).read_bytes(), functions)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_stream" in state:  # a pickle of format 1
            state["_estimator"] = state.pop("_stream")
        vars(self).update(state)

    def _table(self) -> Floats:
        solution = self._estimator.solution
        return solution.arrange(solution.plain_table(), self.inputs)

    def _project_one(self, x: Mapping[Any, Any], table: Floats) -> Sequence[float]:
        estimator = self._estimator
        solution = estimator.solution
        packed = solution.pack(x) or align(*self._columns.read_row(x), solution.keys).tobytes()
        return solution.project_row(packed, estimator.recent(solution.keys), table)

    def _project_many(self, X: Any, table: Floats) -> Floats:
        rows, names, _ = self._columns.read(X, self._estimator.keys)
        return self._estimator.solution.project(rows, names, table)

    def _reconstruct(self, outputs: Floats, names: Keys) -> Floats:
        if len(names) != outputs.shape[1] or not set(names) <= set(self._outputs):
            raise ValueError(
                f"expected some of the features slow_1 to slow_{self.n_components}, found "
                f"{outputs.shape[1]} columns: {names!r:.80}"
            )
        solution = self._estimator.solution
        estimate = solution.reconstruct(align(outputs, names, self._outputs, fill=0.0))
        return align(estimate, solution.keys, self.inputs)
