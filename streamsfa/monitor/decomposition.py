"""The baseline's slow features, and how they fare on rows that did not fit them."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.solver import solve
from streamsfa.monitor.signals import independent_samples, smooth
from streamsfa.monitor.statistics import SMOOTHING, WHITE_SPREAD

FOLDS = 5
MIN_STEP_SHARE = 0.1  # of the rows; with fewer steps to go by, rows are taken as independent
FEW_SAMPLES = 40.0  # independent ones: too few to trust a correlation
RELATED_STEPS = 0.3  # the share of a channel's steps that others explain, for a real relation
ROUNDING = 1e-12  # a smaller weight is what arithmetic left of an unrelated channel


class Rows(NamedTuple):
    """A sample of the baseline."""

    values: Floats  # complete and standardised
    follows: NDArray[np.bool_]  # False after a gap
    noise: Floats  # variance that each channel has beyond these values
    total: int  # rows in the whole baseline


class Decomposition(NamedTuple):
    """Arrays end in an axis of features, slowest first, unless they say otherwise."""

    weights: Floats
    slowness: Floats
    spread: Floats  # the variance of a smoothed feature
    channel_slowness: Floats  # (channels,)
    growth: Floats  # for each fold, the held-out spread over the fitted one
    surprise: Floats  # for each held-out step, its square over the fitted slowness


def decompose(rows: Rows) -> Decomposition:
    """Fit all rows, and judge each of `FOLDS` contiguous folds by a fit of the others."""
    Z = rows.values
    steps = np.diff(Z, axis=0, prepend=Z[:1]) * rows.follows[:, None]
    smoothed = smooth(Z, SMOOTHING)
    edges = np.linspace(0, len(Z), FOLDS + 1).astype(int).tolist()
    folds = [slice(*pair) for pair in itertools.pairwise(edges)]
    floor = np.diag(rows.noise)

    # Sums over all rows, then over all but each fold.
    def outside(sums: list[Floats]) -> Floats:
        each = np.array([0 * sums[0], *sums])
        others: Floats = each.sum(axis=0) - each
        return others

    sizes = len(Z) - np.diff(edges, prepend=0)[:, None, None]
    means = outside([Z[fold].sum(axis=0, keepdims=True) for fold in folds]) / sizes
    A, B, C = (outside([x[fold].T @ x[fold] for fold in folds]) for x in (Z, steps, smoothed))
    A, C = (x / sizes - means.mT @ means for x in (A, C))
    A += floor
    B = (
        B / np.maximum(outside([rows.follows[f].sum() for f in folds]), 1)[:, None, None]
        + 2 * floor
    )
    if rows.follows.mean() < MIN_STEP_SHARE:
        B = 2 * A

    related = _related(A[0], B[0], rows.total)
    slowness, weights = map(np.array, zip(*map(solve, A * related, B * related), strict=True))
    spread = np.maximum(_along(C, weights), WHITE_SPREAD)
    growth, surprise = np.empty((FOLDS, Z.shape[1])), np.empty(Z.shape)
    for f, fold in enumerate(folds, 1):
        growth[f - 1] = (((smoothed[fold] - means[f]) @ weights[f]) ** 2).mean(axis=0) / spread[f]
        surprise[fold] = (steps[fold] @ weights[f]) ** 2 / slowness[f]
    signed = np.ascontiguousarray(weights[0] * np.where(weights[0].sum(axis=0) < 0, -1, 1))
    signed[np.abs(signed) < ROUNDING] = 0
    own = B[0].diagonal() / A[0].diagonal()
    return Decomposition(signed, slowness[0], spread[0], own, growth, surprise[rows.follows])


def _along(covariance: Floats, weights: Floats) -> Floats:
    variances: Floats = (covariance @ weights * weights).sum(axis=-2)
    return variances


def _related(A: Floats, B: Floats, total: int) -> NDArray[np.bool_]:
    """Tell which pairs of channels may be modelled together.

    A channel that wanders by itself, such as a warming casing, correlates with others by chance.
    Once it leaves its baseline range, those correlations would raise an alarm on the others.
    """
    tied = independent_samples(B.diagonal() / A.diagonal(), total) >= FEW_SAMPLES
    if not tied.all():
        precision: Floats = np.linalg.inv(A).astype(float)
        unexplained_slowness = _along(B, precision) / precision.diagonal()
        tied |= independent_samples(unexplained_slowness, total) >= 2 * FEW_SAMPLES
        tied |= 1 - 1 / (np.linalg.inv(B).diagonal() * B.diagonal()) >= RELATED_STEPS
    return np.outer(tied, tied) | np.eye(len(A), dtype=bool)
