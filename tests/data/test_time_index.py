"""Time index detection, time splits and backtests."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.series import detect_series, make_panel

from episodic.data.parsing.dates import to_serial_days
from episodic.errors import EpisodicError
from episodic.model_selection.backtests import compute_naive_forecast, plan_backtests
from episodic.model_selection.splits import Role
from episodic.model_selection.splitters.time import split_periods
from episodic.preprocessing.regression_target import TargetScale
from episodic.uncertainty.intervals import CalibrationSet, Intervals
from episodic.uncertainty.variance_inflation import compute_horizon_widths

SEASONS = {"h": 24, "D": 7, "B": 7, "W": 52, "4W": 13, "MS": 12, "ME": 12, "QE": 4, "YS": 1}


@pytest.mark.parametrize("frequency", SEASONS)
@settings(max_examples=5)
@given(st.integers(0, 1000), st.integers(1, 4))
def test_step_series_and_future_times_are_detected_in_any_row_order(frequency, seed, shops):
    X, y = make_panel(frequency, 60, shops)
    y = y.sample(frac=1, random_state=seed)  # so that it has no cycle of its own
    rows = np.random.default_rng(seed).permutation(len(X))
    timeline, table = detect_series(X.iloc[rows], y.iloc[rows])
    assert (timeline.column, timeline.season) == ("date", SEASONS[frequency])
    assert timeline.series == (("shop",) if shops > 1 else ())
    expected = pd.date_range(X.date.max(), periods=15, freq=frequency)[1:]
    coming = timeline.generate_future_times(table, 14)
    np.testing.assert_allclose(coming, to_serial_days(expected), rtol=0, atol=1e-8)


def test_two_column_series_key_and_ended_series():
    X, y = make_panel("MS", 48, 6)
    number = X.pop("shop").str[-1].astype(int)
    X = X.assign(store=number // 2 + 100, product=np.where(number % 2, "tea", "cake"))
    kept = (number > 0) | (X.date < "2017")
    timeline, table = detect_series(X[kept], y[kept])
    assert set(timeline.series) == {"store", "product"}
    assert len(timeline.find_latest_rows(table)) == 5


def test_counter_is_time_only_with_an_autocorrelated_target():
    X, y = make_panel("MS", 96)
    X = X.drop(columns="date").assign(period=np.arange(1, 97))
    timeline = detect_series(X, y)[0]
    assert (timeline.column, timeline.dated, timeline.season) == ("period", False, 12)
    assert detect_series(X, y.sample(frac=1, random_state=0))[0] is None


@pytest.mark.parametrize(("name", "first"), [("x", 1774), ("year", 20)])
def test_years_have_no_seasons(name, first):
    years = np.arange(first, first + 70)
    timeline = detect_series(
        pd.DataFrame({name: years}), pd.Series(years + 3.0 * (years % 4 == 0))
    )[0]
    assert (timeline.column, timeline.season) == (name, 1)


@pytest.mark.parametrize("shops", [1, 3])
def test_outlying_last_date_raises_an_error(shops):
    X, y = make_panel("MS", 60, shops)
    X.loc[X.index[20], "date"] = pd.Timestamp("2034-03-01")
    with pytest.raises(EpisodicError, match="one row is dated 2034-03-01, long after"):
        detect_series(X, y)


def test_function_and_experiment_tables_have_no_time_index():
    x = np.arange(1, 41)
    assert detect_series(pd.DataFrame({"x": x}), pd.Series(np.sin(x / 5)))[0] is None
    grid = pd.DataFrame({"dose": x.repeat(20), "heat": np.tile(x[:20], 40)})
    assert detect_series(grid, grid.dose * grid.heat)[0] is None


def test_event_index_requires_sorted_or_named_dates_and_ignores_birth_dates():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("1990") + pd.to_timedelta(np.sort(rng.integers(0, 3000, 400)), "D")
    X = pd.DataFrame({"sold": days, "agent": rng.choice(list("abcdef"), 400)})
    y, shuffled = pd.Series(rng.normal(size=400)), X.sample(frac=1, random_state=0)
    assert detect_series(X, y)[0].step is None
    assert detect_series(shuffled, y)[0] is None
    assert detect_series(shuffled, y, time="Sold")[0].column == "sold"
    assert detect_series(X.rename(columns={"sold": "date_of_birth"}), y)[0] is None
    with pytest.raises(EpisodicError, match="dates or numbers"):
        detect_series(X, y, time="agent")


@pytest.mark.parametrize(("frequency", "test"), [("MS", 0), ("MS", 0.1), ("h", 0)])
def test_whole_periods_validate_and_the_latest_train(frequency, test):
    X, y = make_panel(frequency, 480, 2)
    split = split_periods(*detect_series(X, y), test, np.random.default_rng(0))
    roles = pd.Series(split.assign_roles(test, 0.15)).groupby(X.date.dt.floor("D"))
    assert (roles.nunique() == 1).all()
    roles = roles.first().to_numpy()
    tested = round(test * len(roles))
    assert (roles == Role.VALIDATION).mean() == pytest.approx(0.15, abs=0.01)
    assert roles[len(roles) - tested - 2 :].tolist() == [Role.TRAINING] * 2 + [Role.TEST] * tested


@settings(max_examples=20)
@given(st.integers(13, 100), st.none() | st.integers(1, 30))
def test_a_backtest_sees_no_future_and_repeats_the_latest_known_year(months, horizon):
    X, y = make_panel("MS", months, 2)
    timeline, table = detect_series(X, y)
    known = dict(zip(zip(X.shop, X.date, strict=True), y, strict=True))
    plans = plan_backtests(timeline.get_period_indices(table), timeline.season, horizon)
    assert len(plans) > 1
    assert X.date[plans[0].test].max() == X.date.max()
    for plan in plans:
        origin, test = X.date[plan.training].max(), X.iloc[plan.test]
        assert test.date.tolist() == [origin + pd.DateOffset(months=h) for h in plan.horizons]
        expected = [
            known.get((shop, date - pd.DateOffset(years=(ahead + 11) // 12)), known[shop, origin])
            for shop, date, ahead in zip(test.shop, test.date, plan.horizons, strict=True)
        ]
        assert (
            compute_naive_forecast(timeline, table, y.to_numpy()[None], *plan[:2])[0].tolist()
            == expected
        )


@pytest.mark.parametrize("wander", [0, 1])
def test_intervals_cover_short_and_long_horizons(wander):
    rng, horizons = np.random.default_rng(0), np.arange(1, 13)
    misses = rng.normal(size=(2000, 12)) + wander * rng.normal(size=(2000, 12)).cumsum(axis=1)
    scale, zeros = TargetScale("y", 0, 1, 1), np.zeros((1, 1200))
    tested = CalibrationSet(zeros, zeros, misses[:100].ravel())
    intervals = Intervals.from_backtests(scale, tested, np.tile(horizons, 100))
    widened = compute_horizon_widths(intervals.widening.growth, horizons)
    low, high = intervals.compute_bounds(scale, zeros[:, :12], zeros[0, :12], 1, 0.9, widened)
    covered = ((low <= misses[100:]) & (misses[100:] <= high)).mean(axis=0)
    assert covered.min() > 0.85
    assert covered.max() < 0.97
