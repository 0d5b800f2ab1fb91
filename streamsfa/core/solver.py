"""From A, the covariance of the rows, and B, that of their differences, to slow features.

LAPACK is called directly: at a few channels, the checks around it cost more than the solve.
"""

import math

import numpy as np
from scipy.linalg import lapack

from streamsfa.core.frames import Floats

# A channel adds a direction if the others leave more than this share of its variance unexplained.
RANK_CUTOFF = 1e-12


def whitener(A: Floats) -> Floats:
    """Return P, of shape (channels, rank), such that PᵀAP is the identity.

    Constant channels get no weight, and channels that repeat each other share theirs evenly.
    """
    deviation = np.sqrt(A.diagonal())
    scale = 1 / np.where(deviation > 0, deviation, math.inf)[:, None]
    factor, pivots, rank, _ = lapack.dpstrf((A * scale * scale.T).T, RANK_CUTOFF, overwrite_a=1)
    P = np.zeros((len(A), rank))
    if rank == len(A):
        P[pivots - 1] = np.triu(lapack.dtrtri(factor, overwrite_c=1)[0])
    elif rank:
        Q, R = np.linalg.qr(np.triu(factor[:rank]).T)
        P[pivots - 1] = Q @ lapack.dtrtri(R)[0].T
    P *= scale
    return P


def solve(A: Floats, B: Floats, count: int | None = None) -> tuple[Floats, Floats]:
    """Return the slowness, ascending, and the weights, (channels, features), of slow features.

    There are as many as A has independent directions, or the `count` slowest. Signs are arbitrary.
    """
    P = whitener(A)
    if not P.size:
        return np.empty(0), P
    slowness, V = np.linalg.eigh(P.T @ B @ P)
    return np.maximum(slowness[:count], 0), P @ V[:, :count]
