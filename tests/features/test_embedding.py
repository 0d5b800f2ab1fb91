import numpy as np
import pytest
from scipy.integrate import odeint

from streamsfa import choose_delay, choose_lags
from streamsfa.features.embedding import embed
from tests import naive


@pytest.mark.parametrize(("lags", "delay"), [(0, 1), (1, 1), (3, 2), (1, 19)])
def test_embedding_equals_its_twin(lags, delay):
    X = np.asfortranarray(np.random.default_rng(0).normal(size=(20, 3)))
    np.testing.assert_array_equal(embed(X, lags, delay), naive.embed(X, lags, delay))


def test_too_short_a_series_embeds_to_no_rows():
    assert embed(np.ones((4, 2)), lags=2, delay=2).shape == (0, 6)


@pytest.mark.parametrize("period", [40, 100, 163.7])
@pytest.mark.parametrize("noise", [0, 0.05, 0.5])
def test_a_sine_gets_a_quarter_of_its_period(period, noise):
    x = np.sin(2 * np.pi * np.arange(5000) / period)
    x += np.random.default_rng(0).normal(0, noise, len(x))
    assert choose_delay(x) == pytest.approx(period / 4, rel=0.15)


@pytest.mark.parametrize("period", [40, 163.7])
def test_a_sine_needs_two_dimensions(period):
    x = np.sin(2 * np.pi * np.arange(5000) / period)
    assert choose_lags(x, round(period / 4)) == 1


def test_the_lorenz_attractor_needs_three_dimensions_whatever_its_units_and_holes():
    def flow(state, _):
        x, y, z = state
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    x = 1e6 + 1e-3 * odeint(flow, [1, 1, 1], np.arange(10_500) * 0.01)[500:, 0]
    x[::97], x[5] = np.nan, 1e200
    delay = choose_delay(x)
    assert 14 <= delay <= 23
    assert choose_lags(x, delay) == 2


def test_the_henon_map_gets_a_delay_of_one_and_two_dimensions():
    x = [0.1, 0.1]
    for _ in range(3000):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    assert (choose_delay(x), choose_lags(x)) == (1, 1)


def test_noise_gets_a_small_embedding():
    x = np.random.default_rng(0).normal(size=3000)
    assert choose_delay(x) == 1
    assert choose_lags(x) <= 5


@pytest.mark.parametrize("x", [[], [1.0], [1.0, 2.0], [3.0] * 200, [np.nan] * 200])
def test_a_series_with_nothing_to_show_gets_no_lags(x):
    assert (choose_delay(x), choose_lags(x)) == (1, 0)


def test_several_sensors_are_refused():
    with pytest.raises(ValueError, match=r"one sensor, found the shape \(50, 2\)"):
        choose_delay(np.ones((50, 2)))
