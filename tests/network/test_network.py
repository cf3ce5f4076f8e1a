import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from episodic.model_selection.layer_selection import (
    LayerScores,
    find_overfitting_layers,
    select_best_layer,
)
from episodic.network.activations import ACTIVATIONS
from episodic.network.curves import Curves


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_slopes_agree_with_finite_differences(name):
    activation, z = ACTIVATIONS[name], np.linspace(-3, 3, 20)
    numeric = (activation.apply(z + 1e-6) - activation.apply(z - 1e-6)) / 2e-6
    np.testing.assert_allclose(activation.slope(activation.apply(z)), numeric, atol=1e-8)


def test_activations_are_the_textbook_functions_and_never_overflow():
    z = np.array([-1e6, -2, 0, 0.5, 1e6])
    logistic = [0, 1 / (1 + np.exp(2)), 0.5, 1 / (1 + np.exp(-0.5)), 1]
    np.testing.assert_allclose(ACTIVATIONS["logistic"].apply(z), logistic, atol=1e-15)
    z = np.r_[z, np.linspace(-30, 30, 5000)]
    np.testing.assert_allclose(ACTIVATIONS["tanh"].apply(z), np.tanh(z), atol=1e-15)
    np.testing.assert_allclose(ACTIVATIONS["squash"].apply(z), (np.tanh(z) + 1) / 2, atol=1e-15)


@given(
    st.lists(st.integers(-5000, 5000), min_size=1, max_size=40, unique=True),
    st.integers(0, 99),
    st.sampled_from([3, 5000]),
)
def test_curves_interpolate_and_are_flat_beyond_their_knots(knots, seed, cases):
    rng, knots = np.random.default_rng(seed), np.sort(knots) / 1000
    heights = rng.normal(size=(2, len(knots)))
    x = np.r_[rng.normal(0, 3, cases), knots, np.nextafter(knots, -9), -1e12, 1e12]
    expected = [np.interp(x, knots, own) for own in heights]
    found = np.empty((2, len(x)))
    Curves(0, knots, heights).apply(x, out=found)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("mses", "best"),
    [
        ([3, 2, 1], 3),
        ([3, 1, 2], 2),
        ([1 + 1e-12, 1, 1], 1),
        ([1e-30, 1e-31, 1e-29], 1),
        ([np.nan, 2, np.nan], 2),
        ([np.nan], None),
    ],
)
def test_the_best_layer_is_the_shallowest_of_the_lowest(mses, best):
    assert select_best_layer(np.array(mses), 1) == best


@pytest.mark.parametrize(
    ("training", "validation", "overfits"),
    [
        ([3, 2, 1], [4, 3, 4], [False, False, True]),
        ([3, 2, 1], [4, 3, 3.4], [False] * 3),  # within the noise
        ([3, 2, 2.5], [4, 3, 4], [False] * 3),  # simply a worse layer
        ([1, 2, 2], [4, 3, 3], [False] * 3),  # before the best
    ],
)
def test_overfitting_is_a_clear_rise_while_training_error_falls(training, validation, overfits):
    scores = LayerScores(np.transpose([training, validation]), standard_errors=np.full(3, 0.5))
    assert find_overfitting_layers(scores, 1).tolist() == overfits
