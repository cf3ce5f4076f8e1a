"""Forecasts from series with shocks, outliers, changed patterns and holidays."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from episodic import EpisodicRegressor
from episodic.forecasting import robust

MONTHS = pd.DataFrame({"date": pd.date_range("2014", periods=120, freq="MS")})
MONTHLY_MEAN = 1000 * (1 + 0.25 * np.sin(np.arange(120) * np.pi / 6))
DAYS = pd.DataFrame({"date": pd.date_range("2021-01-04", periods=448)})


def add_noise(mean, relative_std=0.02):
    return mean * np.random.default_rng(0).normal(1, relative_std, len(mean))


def fit_and_forecast(X, y, horizon):
    """Return a model of all but the last `horizon` rows, and its forecast of those rows."""
    model = EpisodicRegressor().fit(X[:-horizon], y[:-horizon])
    return model, model.predict(X[-horizon:])


def list_partial_periods(model):
    notes = model.model_.report.notes
    return [note.values["period"] for note in notes if note.code == "partial_last_period"]


@pytest.mark.parametrize(
    ("months", "factors"),
    [
        pytest.param([62, 63, 76, 94], [1, 0.04, 0.05, 1], id="collapse and slow recovery"),
        pytest.param([68, 69, 79, 80], [1, 0, 0, 1], id="closure"),
        pytest.param([100, 101, 102], [1, 4, 1], id="spike"),
        pytest.param([105, 106, 107], [1, 10, 1], id="spike in the second-last month"),
        pytest.param([92, 93], [1, 1.5], id="level shift"),
        pytest.param([104, 105], [1, 0.6], id="level shift in the last three months"),
    ],
)
def test_shock_biases_neither_trend_nor_season(months, factors):
    mean = MONTHLY_MEAN * np.interp(np.arange(120), months, factors)
    model, forecast = fit_and_forecast(MONTHS, add_noise(mean), 12)
    assert np.abs(forecast / mean[-12:] - 1).mean() < 0.04
    assert list_partial_periods(model) == []


@pytest.mark.parametrize("series_count", [1, 20])
def test_partial_last_period_is_ignored_and_reported(series_count):
    """With 20 series the noise is too large for one series to show the fault."""
    X = MONTHS[60:].merge(pd.Series(range(series_count), name="shop").map("s{}".format), "cross")
    mean = MONTHLY_MEAN[60:].repeat(series_count)
    y = add_noise(mean, 0.02 * series_count**0.5) * np.where(X.date == "2022-12-01", 0.6, 1)
    model, forecast = fit_and_forecast(X, y, 12 * series_count)
    assert forecast.mean() == pytest.approx(1000, rel=0.02)
    assert list_partial_periods(model) == ["2022-12-01"]


@pytest.mark.parametrize("weeks_closed", [4, 20])
def test_changed_weekly_pattern_is_followed(weeks_closed):
    is_closed = (DAYS.date.dt.day_of_week > 4) & (DAYS.index >= 420 - 7 * weeks_closed)
    mean = np.where(is_closed, 0, 400)
    _, forecast = fit_and_forecast(DAYS, add_noise(mean, 0.05), 28)
    assert np.abs(forecast - mean[-28:]).mean() < 15


def test_intermittent_demand_keeps_its_mean():
    y = np.random.default_rng(0).poisson(0.08, len(DAYS)) * 10.0
    model, forecast = fit_and_forecast(DAYS, y, 28)
    assert forecast.mean() == pytest.approx(0.8, rel=0.35)
    assert not model.predict_interval(DAYS[-28:])[0].any()


def test_a_large_series_gives_a_small_series_no_season():
    dates, means = pd.date_range("2021", "2023-12-31"), {"a": 0.3, "b": 0.6, "c": 40}
    X = pd.merge(pd.DataFrame({"date": dates}), pd.DataFrame({"part": list(means)}), how="cross")
    season = (X.part == "c") * 4 * np.sin(X.date.dt.day_of_year * 2 * np.pi / 365)
    y = np.random.default_rng(0).poisson(X.part.map(means) + season)
    _, forecast = fit_and_forecast(X, y, 3 * 364)
    assert np.ptp(forecast[::3].reshape(13, 28).mean(axis=1)) < 0.25


def test_recurring_holiday_has_its_own_level_and_a_single_outage_does_not_recur():
    """4 July 2020 is a Saturday, and 25 December 2020 a Friday."""
    dates = pd.date_range("2016", "2020-12-31")
    is_last_monday_of_may = (dates.month == 5) & (dates.day > 24) & (dates.day_of_week == 0)
    is_holiday = dates.strftime("%m-%d").isin(["07-04", "12-25"]) | is_last_monday_of_may
    mean = np.where(is_holiday, 30, np.where(dates.day_of_week > 4, 40, 100))
    y = add_noise(mean) * (dates != "2019-03-12")
    _, forecast = fit_and_forecast(pd.DataFrame({"date": dates}), y, 366)
    assert np.abs(forecast - mean[-366:]).max() < 8


def test_spike_in_one_of_two_cycles_is_not_seasonal():
    y = add_noise(MONTHLY_MEAN[:39]) * np.where(np.arange(39) == 22, 3, 1)
    _, forecast = fit_and_forecast(MONTHS[:39], y, 12)
    np.testing.assert_allclose(forecast, MONTHLY_MEAN[27:39], rtol=0.12)


def test_recent_outage_does_not_enter_the_weekly_pattern():
    mean = np.where(DAYS.date.dt.day_of_week > 4, 250, 400)
    y = add_noise(mean) * ~DAYS.index.isin(range(405, 414))
    _, forecast = fit_and_forecast(DAYS, y, 28)
    assert np.abs(forecast / mean[-28:] - 1).mean() < 0.1


def test_intervals_ignore_backtest_errors_across_a_lockdown():
    y = add_noise(MONTHLY_MEAN * np.interp(np.arange(120), [91, 92, 97, 103], [1, 0.1, 0.2, 1]))
    model, forecast = fit_and_forecast(MONTHS, y, 12)
    low, high = model.predict_interval(MONTHS[-12:])
    assert np.mean((low < y[-12:]) & (y[-12:] < high)) > 0.8
    assert np.mean((high - low) / forecast) < 0.3


def test_default_network_is_one_linear_layer_only_without_covariates():
    X, y = MONTHS[:48], add_noise(MONTHLY_MEAN[:48])
    price = np.random.default_rng(1).uniform(size=48)
    stack = EpisodicRegressor().fit(X, y).model_.stack
    assert [layer.neurons for layer in stack.layers] == [0]
    assert len(EpisodicRegressor(2).fit(X, y).model_.stack.layers) == 2
    assert len(EpisodicRegressor().fit(X.assign(price=price), y).model_.stack.layers) >= 4


def test_steady_yearly_growth_is_not_damped():
    X, mean = pd.DataFrame({"year": range(1995, 2025)}), 100 + 10.0 * np.arange(30)
    _, forecast = fit_and_forecast(X, add_noise(mean, 0.003), 6)
    np.testing.assert_allclose(forecast, mean[-6:], rtol=0.03)


@pytest.mark.parametrize("year_count", [6, 9, 14])
def test_short_yearly_series_has_nested_intervals(year_count):
    X = pd.DataFrame({"year": 2000 + np.arange(year_count + 2)})
    model, forecast = fit_and_forecast(X, add_noise(100 + 10.0 * np.arange(len(X))), 2)
    narrow, wide = (model.predict_interval(X[-2:], level=level) for level in (0.9, 0.99))
    assert (np.diff([wide[0], narrow[0], forecast, narrow[1], wide[1]], axis=0) > 0).all()


@settings(max_examples=25)
@given(
    arrays(float, (3, 7), elements=st.floats(-9, 9) | st.just(np.nan)),
    st.sampled_from([0, 0.5, 0.9]),
)
def test_quantile_skips_missing_values(values, quantile):
    expected = pd.DataFrame(values).quantile(quantile, axis=1)
    np.testing.assert_allclose(robust.compute_quantile(values, quantile)[:, 0], expected, atol=1e-9)
