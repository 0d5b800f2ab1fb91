"""The terms that slow features are weighted sums of: channels, their lags, products, functions."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import LARGEST, Floats
from streamsfa.core.jit import kernel, subkernel
from streamsfa.core.rows import Keys
from streamsfa.features.embedding import embed

MAX_TERMS = 4096  # each covariance matrix then takes 128 MB, and a solve many seconds

Function = str | Callable[[Floats], Any]


def _log(values: Floats) -> Floats:
    return np.log(np.abs(values))


BUILT_IN = {"log": _log}


def function_name(function: Function) -> str:
    return function if isinstance(function, str) else getattr(function, "__name__", "function")


@dataclass(frozen=True)
class Expansion:
    """How rows become terms.

    The terms are the variables (each channel, then each again at every lag), their products by
    rising degree, and each function of each variable. Products are taken about an origin near the
    data. They span the same space as plain products, which a large offset would drown in rounding.
    """

    lags: int = 0
    delay: int = 1
    degree: int = 1
    functions: tuple[Function, ...] = ()

    def __post_init__(self) -> None:
        probe = np.ones((2, 3))
        for function in self.functions:
            try:
                works = np.shape(_call(function, probe)) == probe.shape
            except TypeError:
                works = False
            if not works:
                raise ValueError(
                    f"functions holds {function!r}; expected 'log', or a function such as "
                    "numpy.tanh that turns an array into one of the same shape"
                )

    @property
    def span(self) -> int:
        """The rows of history that one row of terms needs."""
        return self.lags * self.delay

    def width(self, channels: int) -> int:
        """Return the number of terms, or raise a ValueError if there would be too many."""
        variables = channels * (self.lags + 1)
        width = math.comb(variables + self.degree, variables) - 1 + variables * len(self.functions)
        if width > MAX_TERMS:
            raise ValueError(
                f"{channels:,} channels with lags={self.lags} and degree={self.degree} make "
                f"{width:,} terms, and the limit is {MAX_TERMS:,}; use fewer channels or lags, or "
                "a lower degree"
            )
        return width

    def terms(self, rows: Floats, origin: Floats) -> Floats:
        """Return the terms of each row that has its history. They may be `rows` itself."""
        return self.expand(embed(rows, self.lags, self.delay) if self.lags else rows, origin)

    def expand(self, variables: Floats, origin: Floats) -> Floats:
        """Return the terms of rows that hold their lags already."""
        terms = variables
        if self.degree > 1:
            terms = multiply(variables, origin, self.recipe(len(origin)))
        if self.functions:
            known = np.abs(variables) <= LARGEST
            safe = np.where(known, variables, 1.0)
            extra = [np.where(known, _call(f, safe.copy()), np.nan) for f in self.functions]
            terms = np.hstack([terms, *extra])
        return terms

    def recipe(self, channels: int) -> NDArray[np.uintp]:
        """Give each product as two earlier terms to multiply."""
        return _recipe(channels * (self.lags + 1), self.degree)

    def typical(self, values: Floats, origin: Floats) -> Floats:
        """Return the terms of channels that stand still at `values`, with 0 for any missing."""
        terms = self.terms(np.tile(values, (self.span + 1, 1)), origin)[0]
        return np.where(np.abs(terms) <= LARGEST, terms, 0.0)

    def identities(self, keys: Keys) -> list[Hashable]:
        """Return for each term a value that stands for it under any order of the channels."""
        variables = [(key, lag) for lag in range(self.lags + 1) for key in keys]
        products = [
            frozenset(Counter(variables[v] for v in product).items())
            for product in _products(len(variables), self.degree)[len(variables) :]
        ]
        return [*variables, *products, *itertools.product(range(len(self.functions)), variables)]

    def names(self, keys: Keys) -> list[Hashable]:
        """Return a name for each term, such as `a`, `a[t-2]`, `a^2*b` or `log(a)`."""
        lagged = [f"{k}[t-{lag * self.delay}]" for lag in range(1, self.lags + 1) for k in keys]
        variables = [*keys, *lagged]
        products = [
            "*".join(f"{variables[v]}^{n}".removesuffix("^1") for v, n in Counter(product).items())
            for product in _products(len(variables), self.degree)[len(variables) :]
        ]
        labels = [function_name(function) for function in self.functions]
        if len(set(labels)) < len(labels):
            labels = [f"{label}_{i}" for i, label in enumerate(labels, 1)]
        return [*variables, *products, *(f"{label}({v})" for label in labels for v in variables)]

    def move(self, old: Floats, new: Floats) -> tuple[Floats, Floats]:
        """Return the matrix and offset that move terms from one origin to another."""
        shifts = np.tile(old - new, self.lags + 1)
        products = _products(len(shifts), self.degree)
        index = {product: i for i, product in enumerate(products)}
        matrix = np.eye(self.width(len(old)))
        for i, product in enumerate(products):
            powers = Counter(product)
            for kept in itertools.product(*(range(n + 1) for n in powers.values())):
                if lower := tuple(v for v, k in zip(powers, kept, strict=True) for _ in range(k)):
                    matrix[i, index[lower]] = math.prod(  # the binomial theorem
                        math.comb(n, k) * shifts[v] ** (n - k)
                        for (v, n), k in zip(powers.items(), kept, strict=True)
                    )
        return matrix, self.typical(old, new) - matrix @ self.typical(old, old)


def _call(function: Function, values: Floats) -> Any:
    with np.errstate(all="ignore"):  # a value outside the function's domain counts as missing
        call: Any = BUILT_IN.get(function) if isinstance(function, str) else function
        return call(values)


def _products(variables: int, degree: int) -> list[tuple[int, ...]]:
    """List the factors of every product up to `degree`, starting with the variables themselves."""
    combine = functools.partial(itertools.combinations_with_replacement, range(variables))
    return [product for size in range(1, degree + 1) for product in combine(size)]


@functools.lru_cache(maxsize=16)
def _recipe(variables: int, degree: int) -> NDArray[np.uintp]:
    products = _products(variables, degree)
    index = {product: i for i, product in enumerate(products)}
    pairs = [(index[product[:-1]], product[-1]) for product in products[variables:]]
    return np.array(pairs, np.uintp).reshape(-1, 2)


def _multiply(variables: Floats, origin: Floats, recipe: NDArray[np.uintp]) -> Floats:
    """Return the variables, and then their products about the origin."""
    count, size = variables.shape
    out = np.empty((count, size + len(recipe)))
    shift = np.empty(size)
    for v in range(size):
        shift[v] = origin[v % len(origin)]
    for t in range(count):
        for v in range(size):
            out[t, v] = variables[t, v] - shift[v] if abs(variables[t, v]) <= LARGEST else np.nan
        for p in range(len(recipe)):
            out[t, size + p] = out[t, recipe[p, 0]] * out[t, recipe[p, 1]]
        for v in range(size):
            out[t, v] = variables[t, v]
    return out


multiply, multiply_in_kernel = kernel(_multiply), subkernel(_multiply)
