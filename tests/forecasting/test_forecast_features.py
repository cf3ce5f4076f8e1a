"""Trend and seasons as fitted inputs, in Python and as formulas."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support.formulas import render_formula
from support.series import detect_series, make_panel
from support.workbooks import RecalculatedWorkbook

from episodic.data.table import Kind, Labels, Table
from episodic.expressions.cell_formulas import CellRange
from episodic.expressions.nodes import Literal
from episodic.forecasting.component import ForecastComponent
from episodic.forecasting.forecast_features import fit_forecast, is_multiplicative
from episodic.network.layer import Layer
from episodic.preprocessing.time_features import (
    CustomCycle,
    LastWeekdayOfMonth,
    Season,
    Trend,
    WeekdayOfMonth,
    YearSeason,
    build_row_expression,
    build_series_name_expression,
)
from episodic.training.offsets import add_offsets


def compute_forecast(X, y, known):
    """Return the sum of the components for the rows after `known`, without covariates."""
    timeline, table = detect_series(X, y)
    parts = fit_forecast(
        timeline, table[:known], np.empty((0, known)), y.to_numpy()[None, :known], np.ones(known)
    )
    return sum(part.transform_table(table[known:]) for part in parts.features)


def test_level_slope_and_season_are_fitted_per_series():
    X, y = make_panel("MS", 72, 3)
    y += 10 * X.pop("price")
    assert np.sqrt(np.mean((compute_forecast(X, y, 180) - y[180:]) ** 2)) < 2  # the noise is 1


def test_weekdays_and_both_kinds_of_holiday_recur():
    dates = pd.Series(pd.date_range("2015", "2020-12-31"))
    day = dates.dt
    fixed = (day.month == 12) & (day.day == 25)
    moving = (day.month == 9) & (day.day <= 7) & (day.day_of_week == 0)
    y = 100 - 30 * (day.day_of_week > 4) - 50 * (fixed | moving)
    y += np.random.default_rng(0).normal(size=len(y))
    assert np.abs(compute_forecast(dates.to_frame("date"), y, len(y) - 366) - y[-366:]).max() < 20


def test_noise_shows_little_trend_or_season():
    X, y = make_panel("W", 260)[0][["date"]], pd.Series(np.random.default_rng(0).normal(size=260))
    assert np.abs(compute_forecast(X, y, 208)).mean() < 0.25


def test_multiplicative_target_detection():
    X, y = make_panel("MS", 120)
    assert not is_multiplicative(*detect_series(X, y), y.to_numpy())
    assert is_multiplicative(*detect_series(X, y), np.exp(y.to_numpy() / 50))


def test_trending_covariate_does_not_bias_the_trend():
    X, y = make_panel("MS", 96)
    rise = np.arange(96) / 10
    X, y = X.assign(price=X.price + rise), y - 10 * rise  # so that sales stay level
    timeline, table = detect_series(X, y)
    features = (
        ForecastComponent(timeline)
        .fit_encoder(table, y.to_numpy()[None], np.ones(len(y)), {})[0]
        .features
    )
    trend = next(feature for feature in features if isinstance(feature, Trend))
    assert np.polyfit(np.arange(96), trend.transform_table(table), 1)[0] == pytest.approx(
        1, abs=0.15
    )


@pytest.mark.parametrize("later", [False, True])
def test_offsets_shift_outputs_but_not_hidden_activations(later):
    rng = np.random.default_rng(0)
    offsets = np.array([[1.0, 0, 0, 1, 0], [0, 1, 0, 0, 0]])
    features, previous = rng.normal(size=(5, 9)), rng.normal(size=(2 * later, 9))
    weights = rng.normal(size=(5, 5 + 2 * later))
    layer = Layer(weights, rng.normal(size=(2, 3)), rng.normal(size=5), "tanh")
    added = offsets @ features
    without_offsets = layer.forward(features * ~offsets.any(axis=0)[:, None], previous)
    combined = add_offsets(layer, offsets, later).forward(features, previous + added[: 2 * later])
    np.testing.assert_allclose(combined.hidden, without_offsets.hidden)
    np.testing.assert_allclose(combined.outputs, without_offsets.outputs + added)


def test_formulas_agree_with_numpy(path, engine):
    rng = np.random.default_rng(0)
    times = np.r_[
        45000 + np.arange(25) / 24,
        rng.uniform(43000, 48000, 20),
        45041 + np.arange(0, 370, 30.5),
        -900,
        59,
        np.nan,
    ]
    shops = rng.choice(["a*", " A* ", "ab", "new"], len(times)).tolist()
    clock = rng.choice([7 / 24, 0.5], len(times))
    kinds = {"date": Kind.DATE, "shop": Kind.CATEGORY, "clock": Kind.TIME}
    table = Table({"date": times, "shop": Labels.from_texts(shops), "clock": clock}, kinds)
    names = ("ab | 420", "a* | 420", "a* | 720")
    shapes = [
        (Trend, 7, (44000.0, 365.25, 6.0, 45000.0)),
        (Season, 168, (168.0, 7.0)),
        (CustomCycle, 12, (12.0, 1095.75, 36480.3)),
        (YearSeason, 4, (4.0, 365.25)),
        (YearSeason, 372, (372.0, 365.25)),
        (WeekdayOfMonth, 420, (420.0, 365.25)),
        (LastWeekdayOfMonth, 420, (420.0, 365.25)),
    ]
    features = [
        kind("date", 0, ("shop", "clock"), names, rng.normal(size=(4, width)).tolist(), *constants)
        for kind, width, constants in shapes
    ]
    book = openpyxl.Workbook()
    cases, tables = book.active, book.create_sheet("Tables")
    for feature in features:
        for name, numbers in zip(("others", *names), feature.table, strict=True):
            tables.append([name, *numbers])
    for row, (time, shop, hour) in enumerate(zip(times, shops, clock, strict=True), start=1):
        x, shop_cell, clock_cell, name, table_row = (
            CellRange("Sheet", row - 1, n) for n in range(5)
        )
        cells = [
            build_series_name_expression([(shop_cell, Kind.CATEGORY), (clock_cell, Kind.TIME)]),
            build_row_expression(name, CellRange("Tables", 1, 0, height=3)),
        ]
        for n, feature in enumerate(features):
            constants = {
                name: Literal(getattr(feature, name)) for name in feature.list_constant_names()
            }
            constants |= {
                "row": table_row,
                "table": CellRange("Tables", 4 * n, 1, 4, feature.width),
            }
            cells.append(feature.build_expression(x, constants))
        formulas = [render_formula(cell, "Sheet") for cell in cells]
        cases.append([None if np.isnan(time) else time, shop, hour, *formulas])
    book.save(path)

    sheet, rows = RecalculatedWorkbook(path, engine), np.arange(1, len(times) + 1)
    expected = [feature.transform_table(table) for feature in features]
    actual = [[sheet.get_value("Sheet", f"{column}{row}") for row in rows] for column in "FGHIJKL"]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)
