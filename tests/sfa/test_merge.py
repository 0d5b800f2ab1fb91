import functools
import itertools

import numpy as np
import pandas as pd
import pytest

from streamsfa import SFA
from tests import naive
from tests.sfa.signals import assert_matches, dicts, fed, fitted, mixture


def learned(X, **options):
    """Return a model whose last rows still wait, as it comes out of storage."""
    sfa = SFA(**options)
    sfa.learn_many(X)
    return SFA.from_bytes(sfa.to_bytes())


@pytest.mark.parametrize("difference", ["forward", "central"])
@pytest.mark.parametrize(("lags", "degree"), [(0, 1), (2, 1), (0, 3), (1, 2)])
@pytest.mark.parametrize("holes", [False, True])
def test_merging_equals_batch_sfa_with_the_seams_as_gaps(difference, lags, degree, holes):
    X, _ = mixture(channels=3)
    X += np.random.default_rng(9).normal(0, 0.3, X.shape)
    if holes:
        X[::100, 1] = np.nan
    parts = np.split(X, [0, 900, 901, 906, 906, 2000])
    models = [learned(part, difference=difference, lags=lags, degree=degree) for part in parts]
    merged = functools.reduce(SFA.merge, models)
    merged.solve()
    terms = [naive.expand(naive.embed(part, lags), degree) for part in parts if len(part) > lags]
    assert_matches(merged, naive.sfa(*terms, difference=difference))
    assert merged.n_rows == len(X)


@pytest.mark.parametrize("difference", ["forward", "central"])
@pytest.mark.parametrize(
    "options", [{}, {"lags": 2, "delay": 3}, {"degree": 2}, {"half_life": 900}]
)
def test_parts_that_resume_each_other_merge_into_one_pass(difference, options):
    X, _ = mixture(channels=3)
    X += np.random.default_rng(9).normal(0, 0.3, X.shape)
    X[999, 0] = X[2000, 1] = np.nan
    merged = SFA(difference=difference, **options)
    for start, stop in itertools.pairwise([0, 3, 1000, 1000, 1001, 2000, len(X)]):
        part = merged.clone()
        part.resume(X[:start])
        part.learn_many(X[start:stop])
        merged.merge(SFA.from_bytes(part.to_bytes()))
    merged.solve()
    whole = fitted(X, difference=difference, **options)
    assert_matches(merged, (whole.slowness, whole.weights, whole.mean))
    assert (merged.n_rows, merged.n_missing) == (len(X), 2)


def test_a_spike_that_a_robust_model_resumes_from_is_not_learned():
    X, _ = mixture()
    sfa = SFA(robust=True)
    sfa.resume(X[:1] + 100)
    sfa.learn_many(X)
    sfa.solve()
    assert_matches(sfa, naive.sfa(X))


def test_merging_products_survives_a_large_offset():
    X, _ = mixture(channels=2)
    merged = learned(X[:1000] + 1e9, degree=2).merge(learned(X[1000:] + 1e9, degree=2))
    expected = fitted(X[:1000], X[1000:], degree=2)
    np.testing.assert_allclose(merged.slowness, expected.slowness, rtol=1e-4)


def test_learning_goes_on_after_a_merge_and_the_other_model_is_untouched():
    parts = np.split(mixture()[0], 3)
    sfa, other = learned(parts[0]), learned(parts[1])
    before = other.to_bytes()
    sfa.merge(other).learn_many(parts[2])
    sfa.solve()
    assert_matches(sfa, naive.sfa(*parts))
    assert other.to_bytes() == before


def test_with_forgetting_the_other_models_rows_are_the_later_ones():
    first, second = np.split(mixture()[0], 2)
    merged = learned(first, half_life=800).merge(learned(second, half_life=800))
    assert_matches(merged, naive.sfa(first, second, half_life=800))


def test_channels_are_matched_by_name():
    first, second = np.split(mixture()[0], 2)
    frame = pd.DataFrame(second, columns=list("abcd"))[list("dbca")]
    assert_matches(fed(dicts(first)).merge(learned(frame)), naive.sfa(first, second))


def test_rows_of_a_model_that_lacks_a_channel_are_partial():
    first, second = np.split(mixture()[0], [500])
    assert_matches(fed(dicts(first[:, :3])).merge(fed(dicts(second))), naive.sfa(second))
    assert_matches(fed(dicts(second)).merge(fed(dicts(first[:, :3]))), naive.sfa(second))


def test_a_new_model_takes_on_the_columns_of_the_other():
    frame = pd.DataFrame(mixture()[0], columns=list("dcba"))
    assert SFA().merge(learned(frame)).merge(SFA()).inputs == tuple("dcba")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [(4, {"lags": 1}, "lags=1"), (4, {"half_life": 9}, "half_life=9"), (3, {}, "by position")],
)
def test_unlike_models_are_refused(columns, options, message):
    X, _ = mixture(rows=100)
    sfa = learned(X)
    before = sfa.to_bytes()
    with pytest.raises(ValueError, match=message):
        sfa.merge(learned(X[:, :columns], **options))
    assert sfa.to_bytes() == before
