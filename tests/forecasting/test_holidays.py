"""Forecasts with a holiday calendar."""

import numpy as np
import pandas as pd
import pytest
from support.workbooks import RecalculatedWorkbook, assert_sheet_agrees

from episodic import EpisodicError, EpisodicRegressor, read_workbook

EASTER_SUNDAYS = pd.date_range("2008", "2025", freq=pd.offsets.Easter())


def add_noise(mean):
    return mean * np.random.default_rng(0).normal(1, 0.02, len(mean))


def compute_max_error(dates, mean, horizon, holidays):
    """Return the largest error in the last `horizon` periods, which are left out of the fit."""
    X = pd.DataFrame({"date": dates})
    model = EpisodicRegressor(holidays=holidays).fit(X[:-horizon], add_noise(mean)[:-horizon])
    return np.abs(model.predict(X[-horizon:]) - mean[-horizon:]).max()


@pytest.mark.parametrize(
    ("frequency", "first_year", "horizon"),
    [("D", 2021, 366), ("W-MON", 2019, 52), ("MS", 2010, 12)],
)
def test_easter_needs_no_column(frequency, first_year, horizon):
    """Good Friday 2024 is in March, and is no public holiday in the US."""
    dates = pd.date_range(f"{first_year}", "2024-12-31", freq=frequency)
    mean = np.full(len(dates), 100.0)
    good_fridays = EASTER_SUNDAYS[EASTER_SUNDAYS.year >= first_year] - pd.Timedelta(days=2)
    mean[dates.searchsorted(good_fridays, side="right") - 1] = 150
    assert compute_max_error(dates, mean, horizon, "US") < 10
    assert compute_max_error(dates, mean, horizon, None) > 30


def test_holiday_seen_once_keeps_its_level_on_another_weekday():
    """Christmas moves from a Saturday to a Sunday, and its days off in lieu are ordinary."""
    dates = pd.date_range("2021-02-01", "2022-12-31")
    is_holiday = dates.isin(
        pd.to_datetime(["2021-11-25", "2022-11-24", "2021-12-25", "2022-12-25"])
    )
    mean = np.where(
        is_holiday, 20.0, np.array([100, 100, 100, 100, 100, 80, 50])[dates.day_of_week]
    )
    assert compute_max_error(dates, mean, 90, "us") < 10


def test_workbook_lists_the_dates_and_each_series_has_its_own_effect(path):
    X = pd.DataFrame({"date": pd.date_range("2022-12-01", "2024-04-02")})
    X = X.merge(pd.Series(["bakery", "office"], name="shop"), "cross")
    is_easter = X.date.isin(EASTER_SUNDAYS)
    mean = 100 * np.where(is_easter, np.where(X.shop == "bakery", 2, 0.2), 1)
    model = EpisodicRegressor(horizon=5, holidays="GB-SCT", cell_budget=5000)
    model.fit(X[:-10], add_noise(mean)[:-10]).to_excel(path)
    np.testing.assert_allclose(model.predict(X[-10:]), mean[-10:], rtol=0.15)

    sheet = RecalculatedWorkbook(path)
    assert_sheet_agrees(sheet, model, X[-10:].sort_values(["shop", "date"]))
    rows = [row[:2] for row in sheet.outline["Seasons"].iter_rows(values_only=True)]
    assert ("Easter Sunday", pd.Timestamp("2027-03-28")) in rows
    loaded = read_workbook(path)
    assert loaded.holidays == "GB-SCT"
    np.testing.assert_allclose(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("holidays", "frequency", "message"),
    [
        ("Narnia", "MS", "ISO 3166 country code .* got 'Narnia'"),
        ("GB-XX", "MS", "Those of GB are: .*SCT"),
        ("GB", "YS", "holidays needs a forecast"),
    ],
)
def test_unusable_calendar_is_rejected(holidays, frequency, message):
    X = pd.DataFrame({"date": pd.date_range("2000", periods=24, freq=frequency)})
    with pytest.raises(EpisodicError, match=message):
        EpisodicRegressor(holidays=holidays).fit(X, add_noise(np.linspace(50, 90, 24)))
