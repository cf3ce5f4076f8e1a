"""Detection of date layouts from a whole column."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from episodic import EpisodicError, EpisodicRegressor, read_workbook
from episodic.data.parsing.columns import ParseOptions, parse_table
from episodic.data.parsing.date_layouts import find_layout
from episodic.data.parsing.dates import to_serial_days

MONTHS = pd.date_range("2017-01-01", periods=36, freq="MS")


def parse_cells(cells, name="x", **options):
    table = parse_table(pd.DataFrame({name: list(cells)}), {}, ParseOptions(**options))
    return table.columns[name].tolist()


def fit_cells(cells):
    return EpisodicRegressor(1, neurons=0).fit(pd.DataFrame({"x": cells}), np.arange(len(cells)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frequency", "form"),
    [
        *(("MS", form) for form in ["%Y.%m", "%Y_%m", "%Y:%m", "%y-%b", "%y/%m", "%m-%y"]),
        *(("D", form) for form in ["%y-%m-%d", "%y%m%d", "%d%m%Y", "%m%d%y", "%d.%m.%y"]),
        ("W-MON", "%G.%V"),
        ("MS", "%d/%m/%y"),
    ],
)
@settings(max_examples=4)
@given(st.dates(pd.Timestamp("1990").date(), pd.Timestamp("2025").date()), st.randoms())
def test_layout_is_detected_in_any_row_order(frequency, form, start, random):
    dates = pd.date_range(start, periods=70, freq=frequency)[random.sample(range(70), 70)]
    assert parse_cells(dates.strftime(form)) == to_serial_days(dates).tolist()


@pytest.mark.parametrize("form", ["%Y.%m", "%m.%Y", "%y%m%d"])
def test_layout_is_detected_in_numeric_columns(form):
    months = MONTHS.shift(6)
    assert parse_cells(months.strftime(form).astype(float)) == to_serial_days(months).tolist()


@pytest.mark.parametrize(
    ("name", "cells", "dates"),
    [
        ("quarter", [2019.3, 2019.4, 2020.1, 2020.2], "2019-07 2019-10 2020-01 2020-04"),
        ("x", ["2001-02", "2002-03", "2003-04", "2004-05"], "2001 2002 2003 2004"),
        ("year", ["1998/99", "1999/00", "2000/01", "2001/02"], "1998 1999 2000 2001"),
        ("x", ["31/12/05", "31/12/06", "31/12/07"], "2005-12-31 2006-12-31 2007-12-31"),
        ("x", ["май 2021", "5 марта 2021 г.", "Aralık 2021"], "2021-05 2021-03-05 2021-12"),
        ("x", ["２０２１／０３／０５"], "2021-03-05"),
    ],
)
def test_period_layouts_parse_to_first_days(name, cells, dates):
    assert parse_cells(cells, name) == to_serial_days(dates.split()).tolist()


@pytest.mark.parametrize("form", ["01/%m/%y", "%b-%y", "%Y%m"])
@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([12, 30, 300]))
def test_months_with_gaps_use_the_default_layout(form, seed, count):
    months = pd.date_range("2001-01-01", periods=300, freq="MS")
    months = months[np.random.default_rng(seed).integers(300, size=count)]
    assert find_layout(pd.Series(months.strftime(form), name="date"), order_given=False) == ""


@settings(max_examples=40)
@given(st.integers(0, 1000), st.sampled_from([300, 3000, 9000]), st.sampled_from([12, 100]))
def test_day_first_events_use_the_default_layout(seed, span, count):
    days = pd.date_range("2001-01-01", periods=span)
    cells = days[np.random.default_rng(seed).integers(span, size=count)].strftime("%d/%m/%y")
    assert find_layout(pd.Series(cells, name="date"), order_given=False) == ""


def test_year_first_layout_applies_unless_order_is_given():
    days = np.random.default_rng(0).choice(pd.date_range("2019-01-01", "2021-12-31"), 40)
    cells = pd.DatetimeIndex(days).strftime("%y-%m-%d")
    assert parse_cells(cells) == to_serial_days(days).tolist()
    as_asked = pd.to_datetime(cells, format="%d-%m-%y")
    assert parse_cells(cells, dates="day-first") == to_serial_days(as_asked).tolist()


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([float(f"{day.year}.{day.month}") for day in MONTHS], "both January and October"),
        (pd.date_range("2021-01-01", periods=60).strftime("%d-%b"), "no year"),
        (pd.date_range("2021-02-10", periods=24).strftime("%b %d"), "no year"),
        (pd.date_range("2021-01-01", periods=10, freq="7D").strftime("%b-%d"), "no year"),
    ],
)
def test_unsupported_layout_raises_with_its_cause(cells, cause):
    with pytest.raises(EpisodicError, match=cause):
        parse_cells(cells)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dates", "form"),
    [(MONTHS, "%Y.%m"), (MONTHS, "%y-%b"), (MONTHS.shift(-69 * 12), "%b-%y")],
)
def test_saved_model_applies_the_layout_to_a_single_row(path, dates, form):
    fit_cells(dates.strftime(form)).to_excel(path, predict_rows=1)
    expected = fit_cells(dates).predict(pd.DataFrame({"x": dates[9:10]}))
    model = read_workbook(path)
    for cells in (dates[9:10].strftime(form), dates[9:10]):
        np.testing.assert_allclose(model.predict(pd.DataFrame({"x": cells})), expected)


@pytest.mark.parametrize("years", [(1935, 2004), (2025, 2056), (1955, 2024)])
def test_consecutive_two_digit_years_share_a_century(years):
    dates = pd.to_datetime([f"{year}-03-25" for year in range(*years)])
    assert parse_cells(dates.strftime("%d/%m/%y")) == to_serial_days(dates).tolist()


def test_year_is_not_parsed_as_a_serial_day():
    with pytest.raises(EpisodicError, match="'2019.01' is not a date"):
        fit_cells(MONTHS).predict(pd.DataFrame({"x": [2019.01]}))


def test_full_width_digits_are_numbers():
    assert parse_cells(["１２．５", "－３", "￥１，２００", "７％", "4"]) == [
        12.5,
        -3,
        1200,
        0.07,
        4,
    ]


def test_xls_dates_before_1900_raise_with_their_cause():
    with pytest.raises(EpisodicError, match="before 1900, save the file as xlsx"):
        parse_cells([*[datetime.time(0)] * 20, *MONTHS.date[:12]])
