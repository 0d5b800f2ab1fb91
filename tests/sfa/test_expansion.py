import math

import numpy as np
import pytest

from streamsfa import SFA
from tests import naive
from tests.sfa.signals import assert_matches, correlation, dicts, fed, fitted, mixture


def noisy(rows=2000, channels=2):
    X, _ = mixture(rows, channels)
    return X + np.random.default_rng(9).normal(0, 0.3, X.shape)


@pytest.mark.parametrize(
    ("lags", "delay", "degree"), [(3, 1, 1), (2, 300, 1), (0, 1, 3), (1, 2, 2)]
)
def test_lags_and_products_equal_batch_sfa_on_the_same_terms(lags, delay, degree):
    X = noisy()
    terms = naive.expand(naive.embed(X, lags, delay), degree)
    sfa = fitted(X, lags=lags, delay=delay, degree=degree)
    assert_matches(sfa, naive.sfa(terms))
    Y = sfa.transform_many(X)
    assert np.isnan(Y[: lags * delay]).all()
    np.testing.assert_allclose(Y[lags * delay :], (terms - sfa.mean) @ sfa.weights, atol=1e-9)


def test_the_quadratic_example_of_wiskott_and_sejnowski():
    t = np.linspace(0, 2 * np.pi, 5000)
    X = np.column_stack([np.sin(t) + np.cos(11 * t) ** 2, np.cos(11 * t)])
    sfa = fed(dicts(X, ["x1", "x2"]), degree=2)
    sfa.solve()
    assert correlation(sfa.transform_many(X)[:, 0], np.sin(t)) > 0.999
    weights = sfa.named_weights["slow_1"]
    found = {term: round(weight / weights["x1"], 2) for term, weight in weights.items()}
    assert found == {"x1": 1, "x2": 0, "x1^2": 0, "x1*x2": 0, "x2^2": -1}


def test_the_driving_force_of_a_logistic_map():
    t = np.arange(10_000) / 10_000
    force = np.sin(10 * np.pi * t) + np.sin(22 * np.pi * t) + np.sin(26 * np.pi * t)
    x = [0.6]
    for f in force[:-1]:
        x.append((3.6 + 0.13 * f) * x[-1] * (1 - x[-1]))
    X = np.array(x)[:, None]
    slowest = fitted(X, n_components=1, lags=9, degree=3).transform_many(X)[9:, 0]
    assert correlation(slowest, force[4:-5]) > 0.999


def test_products_survive_an_offset_of_a_billion():
    X = noisy()
    far, near = fitted(X + 1e9, degree=3), fitted(X, degree=3)
    np.testing.assert_allclose(far.slowness, near.slowness, rtol=1e-5)
    np.testing.assert_allclose(
        abs(far.transform_many(X + 1e9)), abs(near.transform_many(X)), atol=1e-4
    )


def test_logarithms_turn_a_ratio_into_a_slow_feature():
    slow, gain = np.sin(np.arange(3000) / 40), np.random.default_rng(0).lognormal(size=3000)
    X = np.column_stack([np.exp(slow) * gain, -gain])
    X[100, 1] = 0
    sfa = fitted(X, functions="log")
    assert correlation(np.delete(sfa.transform_many(X)[:, 0], 100), np.delete(slow, 100)) > 0.9999


def test_a_users_functions_are_further_terms():
    X = noisy()
    sfa = fitted(X, functions=[np.tanh, lambda x: np.cos(x, out=x)])
    assert_matches(sfa, naive.sfa(np.hstack([X, np.tanh(X), np.cos(X)])))


def test_terms_have_names():
    sfa = fed([{"b": 1, "a": 2}], lags=1, delay=3, functions=["log", np.tanh])
    assert sfa.terms[:6] == ("a", "b", "a[t-3]", "b[t-3]", "log(a)", "log(b)")
    assert sfa.terms[-1] == "tanh(b[t-3])"
    assert len(set(fed([{"a": 2}], functions=[lambda x: x, lambda x: -x]).terms)) == 3


@pytest.mark.parametrize("function", [math.sin, np.sum, "exp", 3])
def test_a_function_that_cannot_take_an_array_is_refused_at_once(function):
    with pytest.raises(ValueError, match="same shape"):
        SFA(functions=[function])


@pytest.mark.parametrize("robust", [False, True])
def test_lags_are_right_in_both_call_orders(robust):
    X = noisy(rows=700)
    X[600, 0], X[650, 1] = 500, np.nan
    sfa = SFA(lags=2, delay=3, solve_every=500, robust=robust)
    sfa.learn_many(X[:500])
    before, after = [], []
    for x in dicts(X[500:], range(2)):
        before.append(list(sfa.transform_one(x).values()))
        sfa.learn_one(x)
        after.append(list(sfa.transform_one(x).values()))
    np.testing.assert_allclose(before, sfa.transform_many(X)[500:], atol=1e-12)
    assert before == after


def test_lags_do_not_reach_across_a_gap():
    sfa = fitted(noisy(), lags=1)
    x = np.array([3.0, 4.0])
    expected = (x - sfa.mean[:2]) @ sfa.weights[:2]
    np.testing.assert_allclose(list(sfa.transform_one(dict(enumerate(x))).values()), expected)
