import datetime
import pickle
from pathlib import Path

import numpy as np
import pytest

from streamsfa import SFA
from tests import naive
from tests.sfa.signals import assert_matches, dicts, fed, fitted, mixture


def test_a_saved_model_carries_on_exactly(tmp_path):
    rows = dicts(mixture(rows=900)[0], ["température", np.int64(7), ("axis", ("x", 1.5)), None])
    sfa = fed(rows[:333], n_components=np.int64(2), half_life=np.float32(90), functions="log")
    sfa.save(tmp_path / "model")
    loaded = SFA.load(tmp_path / "model")
    assert loaded.inputs == sfa.inputs
    assert loaded.transform_one(rows[0]) == sfa.transform_one(rows[0])
    assert fed(rows[333:], loaded).to_bytes() == fed(rows[333:], sfa).to_bytes()


def test_a_users_functions_must_be_passed_again():
    X, _ = mixture()
    sfa = fitted(X, functions=["log", np.tanh])
    for wrong in None, ["log", np.sin]:
        with pytest.raises(ValueError, match=r"functions \['log', 'tanh'\]"):
            SFA.from_bytes(sfa.to_bytes(), wrong)
    loaded = SFA.from_bytes(sfa.to_bytes(), ["log", np.tanh])
    np.testing.assert_array_equal(loaded.transform_many(X), sfa.transform_many(X))


def test_a_key_that_only_pickle_can_hold_is_named():
    sfa = fed([{datetime.date(2026, 1, 1): 1.0}])
    with pytest.raises(ValueError, match=r"datetime.date.*cannot be saved"):
        sfa.to_bytes()
    assert pickle.loads(pickle.dumps(sfa)).inputs == sfa.inputs


def test_a_pickle_is_never_loaded():
    with pytest.raises(ValueError, match="not a saved streamsfa SFA"):
        SFA.from_bytes(pickle.dumps(SFA()))


def waves():
    t = np.arange(600)
    X = np.column_stack([np.sin(t / 30) + np.sin(t * t), np.sin(t * t) + 0.1 * np.cos(t**3)])
    X[:20, 1] = X[100, 0] = np.nan
    return X


def test_a_model_saved_in_format_1_still_opens_and_learns():
    """The file holds `SFA(lags=1)` after the first 300 rows of `waves`. Never write it again."""
    sfa = SFA.load(Path(__file__).with_name("format_1.sfa"))
    sfa.learn_many(waves()[300:])
    sfa.solve()
    assert_matches(sfa, naive.sfa(naive.embed(waves(), 1)))
