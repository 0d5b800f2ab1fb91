import numpy as np
import pytest

from streamsfa import SFA
from tests import naive
from tests.sfa.signals import correlation, fitted, mixture


def assert_same_features(X, clean, tolerance):
    sfa, expected = fitted(X), fitted(clean)
    np.testing.assert_allclose(sfa.slowness, expected.slowness, rtol=tolerance)
    ours, theirs = sfa.transform_many(X), expected.transform_many(clean)
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs), atol=tolerance)
    return sfa


@pytest.mark.parametrize("level", [0.0, 0.1, 1e9 + 0.1])
def test_a_constant_channel_gets_no_weight(level):
    X, _ = mixture()
    sfa = assert_same_features(np.column_stack([np.full(len(X), level), X]), X, 1e-9)
    assert not sfa.weights[0].any()


def test_a_channel_that_varies_by_rounding_alone_is_constant():
    X, _ = mixture()
    jitter = np.where(np.arange(len(X)) < 1500, 0.1 + 0.2, 0.3)
    assert_same_features(np.column_stack([jitter, X]), X, 1e-9)


def test_duplicated_channels_share_their_weight():
    X, _ = mixture()
    sfa = assert_same_features(X[:, [0, 1, 2, 3, 0]], X, 1e-9)
    np.testing.assert_allclose(sfa.weights[0], sfa.weights[4])


@pytest.mark.parametrize("offset", [0, 1e9])
def test_dependent_channels_add_nothing(offset):
    X, _ = mixture()
    wide = np.hstack([X, X @ np.random.default_rng(1).normal(size=(4, 9))]) + offset
    assert_same_features(wide, X, 1e-5 if offset else 1e-9)
    assert len(fitted(wide, n_components=13).slowness) == 4


def test_an_offset_of_a_billion_changes_nothing():
    X, _ = mixture()
    assert_same_features(X + 1e9, X, 1e-5)


def test_scales_far_apart_change_nothing():
    X, _ = mixture()
    scaled = X * [1e-7, 1e7, 1, 1e-3]
    white = assert_same_features(scaled, X, 1e-9).whiten_many(scaled)
    np.testing.assert_allclose(np.cov(white.T), np.eye(4), atol=1e-9)


def test_a_nearly_dependent_pair_keeps_its_slow_difference():
    noise, slow = np.random.default_rng(0).normal(size=3000), np.sin(np.arange(3000) / 40)
    X = np.column_stack([noise, noise + 1e-5 * slow])
    assert correlation(fitted(X).transform_many(X)[:, 0], slow) > 0.9999


@pytest.mark.parametrize("rows", [3, 5, 20])
def test_fewer_rows_than_channels_give_as_many_features_as_the_rows_allow(rows):
    X = np.random.default_rng(0).normal(size=(rows, 40))
    sfa = fitted(X, n_components=30)
    Y = sfa.transform_many(X)
    assert sfa.weights.shape == (40, rows - 1)
    np.testing.assert_allclose(np.cov(Y[:, : rows - 1].T), np.eye(rows - 1), atol=1e-9)
    assert not Y[:, rows - 1 :].any()


def test_identical_rows_give_zeros():
    sfa = fitted(np.full((1024, 3), 0.7))
    assert not sfa.transform_many(np.ones((1, 3))).any()
    assert not sfa.whiten_many(np.ones((1, 3))).any()


def test_a_stuck_channel_is_forgotten_and_comes_back():
    X, source = mixture(rows=12_000)
    drift = np.sin(np.arange(len(X)) / 100)
    X = np.column_stack([X, drift])
    X[2000:8000, 4] = 0.3
    sfa = SFA(half_life=300)
    sfa.learn_many(X[:8000])
    assert not sfa.weights[4].any()
    assert correlation(sfa.transform_many(X)[:, 0], source) > 0.999
    sfa.learn_many(X[8000:])
    assert correlation(sfa.transform_many(X[8000:])[:, 0], drift[8000:]) > 0.9


def spiked(X, seed, length=1):
    rng = np.random.default_rng(seed)
    starts = rng.random(X.shape) < 0.01 / length
    spikes = starts * rng.choice([-100, 100], X.shape) * X.std(axis=0)
    return X + sum(np.roll(spikes, shift, axis=0) for shift in range(length))


@pytest.mark.parametrize("options", [{}, {"lags": 1}, {"half_life": 2000}, {"degree": 2}])
@pytest.mark.parametrize("seed", range(3))
def test_spikes_barely_move_a_robust_slowest_feature(seed, options):
    X, _ = mixture(rows=5000, seed=seed)
    X += np.random.default_rng(9).normal(0, 0.05, X.shape)
    dirty = spiked(X, seed)
    dirty[0, 0] = 9.9e37

    def slowest(rows, **more):
        return fitted(rows, **options, **more).transform_many(X)[1:, 0]

    assert correlation(slowest(dirty, robust=True), slowest(X)) > 0.999
    assert correlation(slowest(dirty), slowest(X)) < 0.9


def test_robust_leaves_out_the_spikes_and_nothing_else():
    X, _ = mixture()
    dirty = spiked(X, seed=0, length=6)
    sfa = fitted(dirty, robust=True)
    assert sfa.n_outliers == np.count_nonzero(dirty != X) > 50
    np.testing.assert_allclose(sfa.slowness, naive.sfa(np.where(dirty == X, X, np.nan))[0][:3])


def test_robust_keeps_level_shifts_switches_and_coarse_steps():
    X, source = mixture()
    X[1100:, 0] += 200
    switch = np.arange(len(X)) % 97 < 3
    X = np.column_stack([X, switch, np.round(2 * np.roll(source, 50))])
    sfa = fitted(X, robust=True)
    assert sfa.n_outliers == 0
    np.testing.assert_allclose(sfa.slowness, fitted(X).slowness)


def test_robust_accepts_a_level_shift_even_when_solving_at_every_row():
    X, _ = mixture(rows=400)
    X[100, 1] += 100
    X[200:, 0] += 200
    assert 1 < fitted(X, robust=True, solve_every=1).n_outliers <= 17
