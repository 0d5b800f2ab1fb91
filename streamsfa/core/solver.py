"""From A, the covariance of the rows, and B, that of their differences, to slow features.

LAPACK is called directly: at a few channels, the checks around it cost more than the solve.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from streamsfa.core.frames import Floats

# A channel adds a direction if the others leave more than this share of its variance unexplained.
RANK_CUTOFF = 1e-12
FEW = 5  # finding some eigenvectors beats finding all, up to one in this many


def whitener(A: Floats) -> Floats:
    """Return P, of shape (channels, rank), such that PᵀAP is the identity.

    Constant channels get no weight, and channels that repeat each other share theirs evenly.
    """
    deviation = np.sqrt(A.diagonal())
    deviation[deviation == 0] = math.inf
    scale = np.reciprocal(deviation)
    correlation = A * scale
    correlation *= scale[:, None]
    factor, pivots, rank, _ = lapack.dpstrf(correlation.T, RANK_CUTOFF, overwrite_a=1)
    factor *= _upper(len(A))
    if rank == len(A):
        inverse = lapack.dtrtri(factor, overwrite_c=1)[0]
    elif rank:
        Q, R = np.linalg.qr(factor[:rank].T)
        inverse = Q @ lapack.dtrtri(R)[0].T
    else:
        return np.empty((len(A), 0))
    P: Floats = inverse.take(pivots.argsort(), axis=0)
    P *= scale[:, None]
    return P


@functools.lru_cache(maxsize=8)
def _upper(size: int) -> NDArray[np.bool_]:
    return np.tri(size, dtype=np.bool_).T


def solve(A: Floats, B: Floats, count: int | None = None) -> tuple[Floats, Floats]:
    """Return the slowness, ascending, and the weights, (channels, features), of slow features.

    There are as many as A has independent directions, or the `count` slowest. Signs are arbitrary.
    """
    P = whitener(A)
    if not P.size:
        return np.empty(0), P
    rank = P.shape[1]
    whitened = (P.T @ B @ P).T
    if count is not None and count * FEW < rank:
        slowness, V, _, _, failed = lapack.dsyevr(whitened, range="I", iu=count, overwrite_a=1)
    else:
        slowness, V, failed = lapack.dsyevd(whitened, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the eigen-solve did not converge")
    return np.maximum(slowness[:count], 0), P @ V[:, :count]


def zca(A: Floats) -> Floats:
    """Return A^(−1/2): the whitening that keeps each output closest to its own channel.

    It is built as a rotation of `whitener`, and so whitens exactly however far apart the scales.
    """
    P = whitener(A)
    order = np.argsort(-A.diagonal())  # the SVD keeps small rows accurate if they come last
    U, _, Vt = np.linalg.svd((A @ P)[order], full_matrices=False)
    S = np.empty(A.shape)
    S[:, order] = P @ (U @ Vt).T
    return S


def follow(slowness: Floats, likeness: Floats, margin: float) -> tuple[list[int], list[float]]:
    """Choose, for each output in turn, the new feature that takes it over, and that one's sign.

    `likeness` holds the covariance of each output, as it was, with each new feature. An output
    takes the feature most like it among those within `margin` of the slowest still free. The sign
    is 0 for an output with no past.
    """
    speeds, free = slowness.tolist(), list(range(len(slowness)))
    chosen, signs = [], []
    for row in likeness.tolist()[: len(free)]:
        best = free[0]
        for feature in free:
            if speeds[feature] >= speeds[free[0]] * (1 + margin):
                break
            if abs(row[feature]) > abs(row[best]):
                best = feature
        free.remove(best)
        chosen.append(best)
        signs.append(math.copysign(1, row[best]) if row[best] else 0.0)
    return chosen, signs
