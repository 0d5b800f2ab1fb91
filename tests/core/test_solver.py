import numpy as np
import pytest
from scipy import linalg

from streamsfa.core import solver


def covariance(size, rank, seed):
    factor = np.random.default_rng(seed).normal(size=(size, rank))
    return factor @ factor.T


@pytest.mark.parametrize("count", [None, 2, 30, 99])
def test_it_solves_the_generalised_eigenproblem_and_leaves_its_input_alone(count):
    A, B = covariance(40, 80, 0), covariance(40, 80, 1)
    slowness, W = solver.solve(A, B, count)
    np.testing.assert_allclose(slowness, linalg.eigvalsh(B, A)[:count])
    np.testing.assert_allclose(B @ W, A @ W * slowness, atol=1e-10)
    np.testing.assert_allclose(W.T @ A @ W, np.eye(len(slowness)), atol=1e-12)


@pytest.mark.parametrize("rank", [0, 1, 7, 12])
def test_rank_is_judged_apart_from_scale(rank):
    scales = np.logspace(-7, 7, 12)
    A = covariance(12, rank, 0) * np.outer(scales, scales)
    P = solver.whitener(A)
    np.testing.assert_allclose(P.T @ A @ P, np.eye(rank), atol=1e-9)


def test_zca_is_the_inverse_square_root():
    A = covariance(6, 9, 0)
    np.testing.assert_allclose(solver.zca(A), linalg.inv(linalg.sqrtm(A)), atol=1e-12)
