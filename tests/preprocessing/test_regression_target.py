"""Bounds and logarithmic scales of numeric targets."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.formulas import evaluate_template

from episodic import EpisodicRegressor
from episodic.arrays import NO_BOUND
from episodic.preprocessing.regression_target import LogTargetScale, TargetScale

SCALES = [
    TargetScale("y", 3.5, 2.0, 4.0),
    TargetScale("y", 0.4, 0.3, 0.09, 0.0, 1.0),
    LogTargetScale("y", 7.8, 1.1, 1.6e7, 30.0, 38_000.0, 0.0),
    LogTargetScale("y", 4.9, 0.8, 3.3e4, 0.0, 2000.0, -47.0),
]


def make_inputs(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.uniform(0, 1, (rows, 3)), columns=["a", "b", "c"]), rng


def compute_price(X):
    return 100 * np.exp(3 * X.a + 2 * X.b)


def get_scale(model):
    return model.model_.target.scales[0]


@pytest.fixture(scope="module")
def prices():
    X, rng = make_inputs(2500)
    y = compute_price(X) * rng.lognormal(-(0.5**2) / 2, 0.5, len(X))
    return EpisodicRegressor(layers=2).fit(X, y), X, y


@given(st.sampled_from(SCALES), st.floats(-5, 5) | st.floats(-1e6, 1e6))
def test_formulas_agree_with_python(scale, number):
    constants = {name: getattr(scale, name) for name in scale.list_constant_names()}
    predicted = evaluate_template(
        lambda x, **cells: scale.build_predict_expression(x, cells), x=number, **constants
    )
    assert predicted == pytest.approx(scale.predict(np.array(number)), rel=1e-12)
    assert scale.floor <= predicted <= scale.ceiling
    encoded = evaluate_template(
        lambda x, **cells: scale.build_encode_expression(x, cells), x=number, **constants
    )
    assert encoded == pytest.approx(scale.encode(np.array(number)), rel=1e-12)


@given(st.sampled_from(SCALES), st.floats(0, 1))
def test_predict_inverts_encode(scale, fraction):
    x = np.array(max(scale.floor, 0) + fraction * min(scale.ceiling / 2, 1e4))
    assert scale.predict(scale.encode(x)) == pytest.approx(x, abs=1e-9)


def test_relative_error_is_small_for_low_prices(prices):
    X, _ = make_inputs(2000, seed=1)
    relative_errors = np.abs(prices[0].predict(X) / compute_price(X) - 1)
    assert relative_errors[compute_price(X) < compute_price(X).quantile(0.1)].mean() < 0.08
    assert relative_errors.mean() < 0.05


@pytest.mark.parametrize("layer", [1, 2])
def test_log_scale_preserves_the_total(prices, layer):
    X, _ = make_inputs(2000, seed=1)
    assert prices[0].predict(X, layer).sum() == pytest.approx(compute_price(X).sum(), rel=0.04)


def test_extreme_inputs_give_bounded_predictions(prices):
    model, X, y = prices
    low, high = model.predict(pd.DataFrame([[-1e6] * 3, [1e6] * 3], columns=X.columns))
    assert 0 < low < y.median() < high <= 3 * y.max()  # linear beyond the knee


def test_no_constant_is_a_value_of_the_target(prices):
    scale = get_scale(prices[0])
    assert not {getattr(scale, name) for name in scale.list_constant_names()} & set(prices[2])


@pytest.mark.parametrize(
    ("function", "lowest", "highest"),
    [
        (lambda X: np.maximum(40 * X.a - 10, 0), 0, np.inf),
        (lambda X: 1 + 40 * X.a, 0.05, np.inf),
        (lambda X: (2 * X.a - 0.5).clip(0, 1), 0, 1),
    ],
    ids=["never negative", "always positive", "a share"],
)
def test_predictions_respect_inferred_bounds(function, lowest, highest):
    X, _ = make_inputs(200)
    predicted = EpisodicRegressor(layers=1).fit(X, function(X)).predict(10 * X - 5)
    assert lowest <= predicted.min() < predicted.max() <= highest


def test_linear_function_of_skewed_inputs_extrapolates_exactly():
    X = np.exp(4 * make_inputs(300)[0])
    model = EpisodicRegressor().fit(X, 5 + 3 * X.a + X.b)
    assert model.predict(2 * X) == pytest.approx((5 + 6 * X.a + 2 * X.b).to_numpy(), rel=1e-3)


def test_scale_is_selected_per_target():
    X, rng = make_inputs(300)
    y = pd.DataFrame(
        {
            "change": X.a - X.b,
            "price": compute_price(X),
            "count": rng.poisson(compute_price(X) / 200),
        }
    )
    change, price, count = EpisodicRegressor(layers=1).fit(X, y).model_.target.scales
    assert (type(change), change.floor) == (TargetScale, -NO_BOUND)
    assert (type(price), price.origin) == (LogTargetScale, 0)
    assert type(count) is LogTargetScale and count.origin < count.floor == 0


@pytest.mark.parametrize("settings", [{"scale": False}, {"classic": True}])
def test_unscaled_and_classic_models_have_no_bounds(settings):
    X, _ = make_inputs(40)
    scale = get_scale(EpisodicRegressor(layers=1, **settings).fit(X, compute_price(X) / 1e4))
    assert scale == TargetScale(scale.name, scale.centre, scale.spread, scale.variance)


@pytest.mark.parametrize(("zero_fraction", "expected"), [(0.02, True), (0.5, False)])
def test_a_target_that_is_often_zero_is_not_log_scaled(zero_fraction, expected):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    y = np.exp(x + rng.normal(0, 0.3, 600)) * (x > np.quantile(x, zero_fraction))
    assert EpisodicRegressor(1).fit(x[:, None], y).model_.target.is_log_scaled == expected
