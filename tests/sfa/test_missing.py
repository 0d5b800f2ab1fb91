import collections
import random

import numpy as np
import pandas as pd
import pytest

from streamsfa import SFA
from tests import naive
from tests.sfa.signals import assert_matches, correlation, dicts, fed, fitted, mixture


def slowest(sfa, rows):
    return [sfa.transform_one(x)["slow_1"] for x in rows]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, None, 1e200, 10**400, "absent"])
@pytest.mark.parametrize("difference", ["forward", "central"])
def test_a_bad_value_is_counted_and_its_row_set_aside(bad, difference):
    X, _ = mixture()
    rows = dicts(X)
    for x in rows[5::50]:
        x["b"] = bad
        if bad == "absent":
            del x["b"]
    X[5::50, 1] = np.nan
    sfa = fed(rows, difference=difference)
    assert (sfa.n_rows, sfa.n_missing) == (3000, 60)
    sfa.solve()
    assert_matches(sfa, naive.sfa(X, difference=difference))
    assert sfa.transform_one(rows[5]) == sfa.transform_one(rows[5] | {"b": sfa.mean[1]})


@pytest.mark.parametrize("half_life", [None, 500])
def test_scattered_holes_leave_the_complete_rows_exact(half_life):
    X, _ = mixture()
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    X[0] = 0
    assert_matches(fitted(X, half_life=half_life), naive.sfa(X, half_life=half_life))


@pytest.mark.parametrize("half_life", [None, 500])
@pytest.mark.parametrize(
    "present",
    [
        lambda t: t % 2 == 0,
        lambda t: t % 10 == 0,
        lambda t: t % 900 == 0,
        lambda t: t % 1000 < 50,
        lambda t: (t == 0) | (t > 5800),
        lambda t: t > 5950,
        lambda t: t < 300,
    ],
)
def test_a_gappy_channel_never_looks_slow(present, half_life):
    X, source = mixture(rows=6000)
    noise = np.random.default_rng(1).normal(50, 1, len(X))
    noise[0] = 54
    gappy = np.column_stack([X, np.where(present(np.arange(len(X))), noise, np.nan)])
    sfa = fitted(gappy, half_life=half_life)
    assert correlation(sfa.transform_many(gappy)[:, 0], source) > 0.999
    np.testing.assert_allclose(sfa.slowness, fitted(X, half_life=half_life).slowness, rtol=0.15)


def test_it_learns_when_no_row_is_complete():
    rng = np.random.default_rng(0)
    source = np.sin(np.arange(4000) / 40)
    X = source[:, None] + rng.normal(0, 0.5, (4000, 30))
    X[np.arange(4000), rng.integers(30, size=4000)] = np.nan
    assert correlation(fitted(X).transform_many(X)[:, 0], source) > 0.98


def test_a_long_silence_of_every_channel_loses_nothing():
    X, _ = mixture(rows=6000)
    X[:300] = X[2000:5000] = np.nan
    assert_matches(fitted(X), naive.sfa(X))


def test_the_order_of_keys_is_immaterial():
    rows = dicts(mixture(rows=300)[0], ["b", 2, ("x", 1), "a"])
    shuffled = [dict(random.Random(i).sample(list(x.items()), 4)) for i, x in enumerate(rows)]
    assert fed(shuffled).to_bytes() == fed(rows).to_bytes()
    assert fed(shuffled).inputs == (2, ("x", 1), "a", "b")


@pytest.mark.parametrize("lags", [0, 1])
def test_a_key_gone_for_good_is_retired_and_every_row_still_counts(lags):
    X, _ = mixture(rows=4000, channels=5)
    X += np.random.default_rng(9).normal(0, 0.1, X.shape)
    sfa = fed(dicts(X[:2000]) + dicts(X[2000:2999, :4]), lags=lags)
    assert sfa.inputs == tuple("abcde")
    fed(dicts(X[2999:3256, :4]), sfa)
    assert sfa.inputs == tuple("abcd")
    fed(dicts(X[3256:, :4]), sfa).solve()
    assert_matches(sfa, naive.sfa(naive.embed(X[:, :4], lags)))


def test_a_stray_key_costs_nothing():
    X, source = mixture(rows=4000)
    rows = dicts(X)
    rows[2000]["stray"] = 7.0
    sfa = fed(rows[:2100])
    sfa.solve()
    assert correlation(slowest(sfa, rows), source) > 0.999
    fed(rows[2100:], sfa).solve()
    assert sfa.inputs == tuple("abcd")
    assert_matches(sfa, naive.sfa(X))


@pytest.mark.parametrize("half_life", [None, 1000])
def test_a_new_key_joins_without_upsetting_the_outputs(half_life):
    X, source = mixture(rows=12_500)
    newcomer = np.sin(np.arange(len(X)) / 200)
    rows = dicts(np.column_stack([X, 1e6 + newcomer]))
    sfa = fed(dicts(X[:9000]) + rows[9000:9020], half_life=half_life)
    assert sfa.inputs == tuple("abcde")
    assert sfa.weights.shape == (5, 3)
    sfa.solve()
    assert correlation(slowest(sfa, rows[9000:]), source[9000:]) > 0.999
    fed(rows[9020:], sfa)
    assert correlation(slowest(sfa, rows[9000:]), newcomer[9000:]) > 0.95


def test_all_keys_can_be_replaced():
    X, source = mixture()
    sfa = fed(dicts(X[:1000]) + dicts(X, "wxyz"))
    assert sfa.inputs == tuple("wxyz")
    assert correlation(slowest(sfa, dicts(X, "wxyz")), source) > 0.999


def test_an_empty_array_column_keeps_its_place():
    X, _ = mixture()
    sfa = fitted(np.insert(X, 1, np.nan, axis=1))
    assert sfa.inputs == (0, 1, 2, 3, 4)
    np.testing.assert_allclose(sfa.weights, np.insert(fitted(X).weights, 1, 0, axis=0))


def test_a_defaultdict_is_not_filled_in():
    sfa = fed(dicts(mixture(rows=50)[0]))
    x = collections.defaultdict(float, a=1, b=2, c=3, z=4)
    sfa.transform_one(x)
    sfa.learn_one(x)
    assert (list(x), sfa.n_missing) == (list("abcz"), 1)


def test_empty_rows_are_counted_and_teach_nothing():
    sfa = fed([{}, {"a": None}] * 300, SFA(robust=True, lags=1, degree=2, half_life=50))
    assert (sfa.n_rows, sfa.inputs) == (600, ())
    assert sfa.transform_one({}) == {"slow_1": 0, "slow_2": 0, "slow_3": 0}


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_troubles_leaves_finite_features_and_a_model_that_recovers(seed):
    rng = np.random.default_rng(seed)
    options = {
        "half_life": [None, 2, 300][seed % 3],
        "difference": ["forward", "central"][seed % 2],
        "lags": int(rng.integers(3)),
        "degree": int(rng.integers(1, 3)),
        "robust": seed % 4 < 2,
    }

    def troubled():
        keys = [key for key in "abcde" if rng.random() < 0.6]
        X = rng.normal(size=(rng.choice([0, 1, 3, 40, 300, 1300]), len(keys))).cumsum(axis=0)
        X *= rng.choice([0, 1e-7, 1, 1e7], len(keys))
        X[rng.random(X.shape) < rng.choice([0, 0.05, 0.9])] = rng.choice([np.nan, np.inf, 1e200])
        return pd.DataFrame(X, columns=keys)

    sfa = SFA(**options)
    for _ in range(30):
        frame, other = troubled(), SFA(**options)
        match rng.integers(6):
            case 0:
                sfa.resume(frame)
            case 1:
                other.resume(troubled())
                other.learn_many(frame)
                sfa.merge(other)
            case 2:
                fed(frame[:300].to_dict("records"), sfa).mark_gap()
            case 3:
                sfa = SFA.from_bytes(sfa.to_bytes())
                sfa.solve()
            case _:
                sfa.learn_many(frame)
        assert np.isfinite(sfa.transform_many(frame).to_numpy()[sfa.lags :]).all()
        assert np.isfinite(list(sfa.transform_one({"a": 1.0}).values())).all()
        assert np.isfinite(sfa.weights).all() and len(sfa.weights) == len(sfa.terms)

    X, source = mixture(rows=5000, channels=2)
    frame = pd.DataFrame(X + rng.normal(0, 0.1, X.shape), columns=["y", "z"])
    sfa.learn_many(frame)
    sfa.solve()
    assert sfa.inputs == ("y", "z")
    if options["half_life"] != 2:
        assert correlation(sfa.transform_many(frame)["slow_1"][2:], source[2:]) > 0.95


@pytest.mark.parametrize("silence", [3000, 20_000])
def test_forgetting_keeps_the_features_through_a_silence_of_every_channel(silence):
    X, _ = mixture()
    sfa = fitted(X, half_life=1000)
    before = sfa.transform_many(X)
    sfa.learn_many(np.full((silence, 4), np.nan))
    np.testing.assert_allclose(sfa.transform_many(X), before, atol=1e-9)
