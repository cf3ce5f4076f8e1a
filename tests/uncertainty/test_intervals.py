"""Tests of marginal and conditional interval coverage."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from support.formulas import evaluate_template

from episodic.errors import EpisodicError
from episodic.preprocessing.regression_target import LogTargetScale, TargetScale
from episodic.uncertainty.intervals import (
    LEVELS,
    CalibrationSet,
    Intervals,
    build_level_index_expression,
    count_required_rows,
    find_level_index,
)

PLAIN = TargetScale("y", 0.0, 1.0, 1.0)
PRICE = LogTargetScale("y", 5.0, 1.0, 1e5, 0.5, 1e5)
LEVEL_90_INDEX = find_level_index(0.9)


def make_calibration_set(rows, seed, features=4):
    """Prices whose noise is skewed, in proportion, and larger with the second feature."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(features, rows))
    mean, noise = np.exp(5 + x[0]), 0.3 * np.exp(0.4 * x[1])
    return CalibrationSet(
        x, np.array([1.5 * mean, mean]), mean * rng.lognormal(-(noise**2) / 2, noise)
    )


def is_covered(intervals, cases, layer=2, level=0.9):
    low, high = intervals.compute_bounds(
        PRICE, cases.features, cases.predicted[layer - 1], layer, level
    )
    return (low <= cases.actual) & (cases.actual <= high)


@pytest.fixture(scope="module", params=["validation rows", "folds"])
def fitted(request):
    held_out = make_calibration_set(4000 if request.param == "folds" else 1500, 1)
    return Intervals.fit(PRICE, make_calibration_set(4000, 0), held_out)


def test_coverage_holds_in_every_feature_quintile(fitted):
    cases = make_calibration_set(20_000, 2)
    for order in cases.features[:2].argsort(axis=1):
        assert is_covered(fitted, cases)[order].reshape(5, -1).mean(axis=1) == pytest.approx(
            0.9, abs=0.04
        )


@pytest.mark.parametrize("layer", [1, 2])
@pytest.mark.parametrize("level", [0.5, 0.8, 0.99])
def test_each_layer_covers_each_level(fitted, layer, level):
    noise = np.sqrt(level * (1 - level) / 1500)
    coverage = is_covered(fitted, make_calibration_set(20_000, 2), layer, level).mean()
    assert coverage == pytest.approx(level, abs=3 * noise)


def test_skewed_errors_give_asymmetric_intervals(fitted):
    assert fitted.highs[1, LEVEL_90_INDEX] > -1.2 * fitted.lows[1, LEVEL_90_INDEX]


@pytest.mark.parametrize(("training", "held_out", "features"), [(60, 9, 4), (60, 60, 200)])
def test_small_tables_are_covered_on_average(training, held_out, features):
    cases = make_calibration_set(500, 0, features)
    fits = (
        Intervals.fit(
            PRICE,
            make_calibration_set(training, n, features),
            make_calibration_set(held_out, 99 + n, features),
        )
        for n in range(1, 80)
    )
    assert np.mean([is_covered(intervals, cases) for intervals in fits]) == pytest.approx(
        0.9, abs=0.03
    )


def test_few_validation_rows_seldom_give_a_low_coverage():
    training, cases = make_calibration_set(700, 0), make_calibration_set(4000, 1)
    fits = (Intervals.fit(PRICE, training, make_calibration_set(89, n)) for n in range(2, 102))
    coverages = np.array([is_covered(intervals, cases).mean() for intervals in fits])
    assert 0.905 < coverages.mean() < 0.93
    assert (coverages < 0.85).mean() <= 0.06


def test_normal_errors_give_normal_quantiles():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 6000))
    rows = CalibrationSet(x, x[:1], x[0] + rng.normal(0, 2, 6000))
    low, high = Intervals.fit(PLAIN, rows, rows).compute_bounds(PLAIN, x, x[0], 1, 0.8)
    ends = np.mean(low - x[0]), np.mean(high - x[0])
    assert ends == pytest.approx(norm.interval(0.8, scale=2), rel=0.05)


@settings(max_examples=50)
@given(st.integers(0, 60), st.integers(0, 60), st.sampled_from(["noisy", "exact", "flat"]))
def test_bounds_are_clipped_nested_and_contain_the_prediction(training, held_out, kind):
    def make_rows(count, seed):
        x, predicted, actual, _ = make_calibration_set(count, seed)
        if kind == "flat":
            return CalibrationSet(0 * x, 0 * predicted + 150, actual)
        return CalibrationSet(x, predicted, predicted[1] if kind == "exact" else actual)

    intervals = Intervals.fit(PRICE, make_rows(training, 0), make_rows(held_out, 1))
    features, predicted = 1e3 * make_calibration_set(30, 2).features, np.geomspace(0.5, 1e5, 30)
    inner = predicted, predicted
    for level in LEVELS:
        low, high = intervals.compute_bounds(PRICE, features, predicted, 2, level)
        if held_out < count_required_rows(level):
            assert np.isnan([low, high]).all()
            continue
        assert (np.diff([0 * low + 0.5, low, *inner, high, 0 * low + 1e5], axis=0) >= 0).all()
        inner = low, high


def test_fit_ignores_missing_actuals_and_diverged_layers():
    rows = make_calibration_set(200, 0)
    clean = CalibrationSet(rows.features[:, 20:], rows.predicted[1:, 20:], rows.actual[20:])
    rows.predicted[0], rows.actual[:20] = np.nan, np.nan
    highs = Intervals.fit(PRICE, rows, rows).highs
    assert np.isnan(highs[0]).all()
    assert highs[1] == pytest.approx(Intervals.fit(PRICE, clean, clean).highs[0], nan_ok=True)


@given(st.lists(st.floats(0, 1e6), min_size=9, max_size=60))
def test_constant_width_equals_the_conformal_quantile(absolute_errors):
    rank = int(np.ceil(round(0.9 * (len(absolute_errors) + 1), 9)))
    margin, predicted = sorted(absolute_errors)[rank - 1], np.array([-3.0, 7.0])
    for intervals in (
        Intervals.from_absolute_errors(3, np.array([absolute_errors])),
        Intervals.from_margins(3, np.array([margin])),
    ):
        ends = intervals.compute_bounds(PLAIN, np.ones((3, 2)), predicted, 1)
        assert np.array_equal(ends, [predicted - margin, predicted + margin])


@settings(max_examples=40)
@given(st.lists(st.floats(-6, 6), min_size=4, max_size=4), st.floats(0.5, 3000), st.booleans())
def test_formulas_agree_with_python(fitted, features, prediction, constant):
    intervals = Intervals.from_margins(4, np.ones(2)) if constant else fitted

    def build_end(end_index, features, prediction, low, high, **cells):
        size = intervals.size.build_expression(features, prediction, cells)
        return Intervals.build_end_expressions(prediction, size, (low, high), None, cells)[
            end_index
        ]

    values = vars(intervals.size) | {"floor": PRICE.floor, "ceiling": PRICE.ceiling}
    values |= {"low": intervals.lows[1, LEVEL_90_INDEX], "high": intervals.highs[1, LEVEL_90_INDEX]}
    ends = [
        evaluate_template(
            partial(build_end, index), features=features, prediction=prediction, **values
        )
        for index in (0, 1)
    ]
    expected = intervals.compute_bounds(PRICE, np.array([features]).T, np.array([prediction]), 2)
    assert ends == pytest.approx(np.ravel(expected), rel=1e-11)


@pytest.mark.parametrize(
    ("level", "used"),
    [(0.5, 0.5), (0.3 * 3, 0.9), (0.9 + 1e-12, 0.9), (0.975, 0.98), (0.999, 0.999)],
)
def test_level_rounds_up_to_the_next_tabulated_level(level, used):
    position = evaluate_template(build_level_index_expression, level=level, levels=LEVELS)
    assert LEVELS[int(position) - 1] == LEVELS[find_level_index(level)] == used


def test_a_level_in_percent_is_refused():
    with pytest.raises(EpisodicError, match="level"):
        find_level_index(90)


def test_lightgbm_baseline_coverage_and_winkler_score():
    pytest.importorskip("lightgbm")
    from peers import compute_winkler_score, fit_lightgbm_intervals
    from sklearn.metrics import mean_pinball_loss

    training, cases = make_calibration_set(2000, 0), make_calibration_set(2000, 1)
    peer = fit_lightgbm_intervals(pd.DataFrame(training.features.T), training.actual, 0)
    y, (low, high) = cases.actual, peer(pd.DataFrame(cases.features.T))
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.04)
    pinball = mean_pinball_loss(y, low, alpha=0.05) + mean_pinball_loss(y, high, alpha=0.95)
    assert compute_winkler_score(y, low, high) == pytest.approx(20 * pinball)
