"""Parsing of periods, split dates, counters, units and Python objects."""

import datetime as dt
from functools import cache

import numpy as np
import pandas as pd
import pytest
from babel.dates import get_month_names
from hypothesis import given
from hypothesis import strategies as st
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    to_cell_entries,
)

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor
from episodic.data.parsing.columns import parse_table
from episodic.data.parsing.dates import parse_dates
from episodic.io.loading import load_dataset
from episodic.io.source import ReadOptions

MONTHS = pd.date_range("2017-01-01", periods=48, freq="MS")
LOCALES = "en cs da nl fi fr de it nb pl pt ru es sv tr"
RNG = np.random.default_rng(0)
PROMO = RNG.uniform(0, 30, 48).round(1)
SALES = 200 + 2 * np.arange(48) + PROMO + RNG.normal(0, 1, 48)


def to_serial(day):
    return (dt.date.fromisoformat(day) - dt.date(1899, 12, 30)).days


def parse_cells(cells, name="x"):
    table = parse_table(pd.DataFrame({name: cells}), {})
    return table.kinds[name], table.columns[name]


def fit_model(X, y=SALES):
    return EpisodicRegressor(1, neurons=0).fit(pd.DataFrame(X), y)


@cache
def fit_reference_model():
    frame = pd.DataFrame({"x": MONTHS, "promo": PROMO})
    model = fit_model(frame)
    return model, model.predict(frame)


def is_time_series(model):
    return model.model_.report.split.by_time


DATE_TEXTS = {
    "2021-03-01": "2021M03|2021 M3|Mar-21|Mar '21|MAR2021|03/2021|3/2021|03.2021|2021-03|2021 Mar|"
    "März 2021|Mrz 21|mars-21|marzo de 2021|mrt-21|maaliskuu 2021|1. März 2021|01MAR2021|"
    "Monday, March 1st, 2021|2021-W09|2021W09|KW 09/2021|Week 9 2021|2021U09|2021-W09-1",
    "2021-04-01": "2021-Q2|2021Q2|Q2 2021|2021 K2|2Q21|Q2-21|Q2'21|21Q2|2Q2021|T2 2021|"
    "2. Quartal 2021|2nd quarter 2021|2e trimestre 2021|Apr-Jun 2021|2021 Qtr 2",
    "2021-07-01": "2021 H2|2021-S2|juil. 2021|1 juillet 2021|2021-07-01 00:00:00+00|"
    "2021-07-01T00:00:00.000-0500|2021-06-30 24:00|2021-07-01 00:00 CEST|2021-07-01Z",
    "1850-08-01": "August 1850|août 1850|1850-08-01",
    "9999-12-31": "9999-12-31|31/12/9999|31-Dec-9999",
}


@pytest.mark.parametrize("day", DATE_TEXTS)
def test_period_text_parses_to_its_first_day(day):
    texts = DATE_TEXTS[day].split("|")
    assert dict(zip(texts, parse_dates(texts)[0], strict=True)) == dict.fromkeys(
        texts, to_serial(day)
    )


@pytest.mark.parametrize("locale", LOCALES.split())
def test_month_names_parse_in_each_documented_language(locale):
    expected = [to_serial(f"2021-{month:02}-01") for month in range(1, 13)]
    for context in ("format", "stand-alone"):
        names = get_month_names("wide", context, locale)
        texts = [f"1 {names[month]} 2021" for month in range(1, 13)]
        assert parse_dates(texts)[0].tolist() == expected
        assert parse_dates([text.upper() for text in texts])[0].tolist() == expected


def test_serial_numbers_under_a_date_header_are_dates():
    assert parse_cells(range(41001, 41200), "date")[0] == "date"


@given(st.dates(dt.date(1950, 1, 1), dt.date(2049, 1, 1)))
def test_period_starts_match_pandas(day):
    texts = [f"{day:%G-W%V}", f"{day:%b-%y}", str(pd.Period(day, "Q"))]
    starts = [to_serial(str(pd.Period(day, unit).start_time.date())) for unit in "WMQ"]
    assert parse_dates(texts)[0].tolist() == starts


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("price", RNG.integers(190_000, 210_000, 50)),
        ("month", range(1, 13)),
        ("monthly pay", [200_000, 201_000, 195_000]),
        ("code", range(200101, 200113)),
        ("year", range(1990, 2020)),
        ("size", ["10.5", "11.2021", "3.1999"]),
        ("chip", ["Gen 10", "Gen 11", "Gen 12"]),
        ("room", ["K1-21", "K2-21", "T1-20"]),
        ("part", ["4711-03", "4712-04"]),
        ("holiday", ["25-Dec", "01-Jan", "04-Jul", "01-May"]),
        ("wavelength", np.arange(20000, 20100) / 10),
        ("shelf", [f"10-{n:02}" for n in range(1, 13)]),
        ("month", ["01-03", "04-06", "07-09", "10-12"]),
        ("time", range(100100, 101000)),
        ("sales_to_date", range(41001, 41200)),
    ],
)
def test_date_like_columns_are_not_parsed_as_dates(name, cells):
    assert parse_cells(cells, name)[0] != "date"


@pytest.mark.slow
@pytest.mark.parametrize(
    "cells",
    [
        MONTHS.strftime("%b-%y"),
        MONTHS.strftime("%m.%Y"),
        MONTHS.strftime("%Y%m"),
        MONTHS.strftime("%Y%m").astype(int),
        MONTHS.strftime("%Y%m%d").astype(int),
        [f"{day.month}/1/{day.year}" for day in MONTHS],
        [f"1/{day.month}/{day.year}" for day in MONTHS],
        MONTHS.to_period("M"),
        MONTHS.date,
    ],
    ids=lambda cells: repr(cells[1]),
)
def test_predictions_are_independent_of_month_format(cells):
    frame = pd.DataFrame({"x": cells, "promo": PROMO})
    reference_model, expected = fit_reference_model()
    for model in (reference_model, fit_model(frame)):
        np.testing.assert_array_equal(model.predict(frame), expected)


def test_header_selects_the_period_of_digit_dates():
    assert parse_cells([202101, 202109], "week")[1].tolist() == [44200, 44256]
    assert parse_cells([20211, 20212], "quarter")[1].tolist() == [44197, 44287]
    with pytest.raises(EpisodicError, match="Row 48, column 'month': '202113' is not a date"):
        parse_cells([*MONTHS.strftime("%Y%m").astype(int), 202113], "month")


@pytest.mark.slow
@pytest.mark.parametrize(
    "parts",
    [
        {"year": MONTHS.year, "month": MONTHS.strftime("%b")},
        {"MoSold": MONTHS.month, "YrSold": MONTHS.year},
        {"Year": MONTHS.year, "Period": MONTHS.strftime("M%m")},
        {"Jahr": MONTHS.year, "Monat": MONTHS.strftime("%m")},
        {"year": MONTHS.year, "month": MONTHS.month, "day": 1},
    ],
    ids=lambda parts: " ".join(parts),
)
def test_date_parts_are_joined(parts):
    X = pd.DataFrame(parts | {"promo": PROMO})
    model = fit_model(X)
    np.testing.assert_array_equal(model.predict(X), fit_reference_model()[1])
    assert is_time_series(model)
    assert list(model.columns_.values()).count("input: part of a date") == len(parts) - 1


@pytest.mark.slow
def test_model_of_date_parts_accepts_complete_dates(path):
    X = pd.DataFrame({"year": MONTHS.year, "month": MONTHS.month, "promo": PROMO})
    model, complete_dates = fit_model(X), pd.DataFrame({"month": MONTHS, "promo": PROMO})
    np.testing.assert_array_equal(model.predict(complete_dates), model.predict(X))
    model.to_excel(path, predict_rows=5)
    edit_workbook(path, predict_inputs=to_cell_entries(complete_dates[:5]))
    assert_sheet_agrees(RecalculatedWorkbook(path), model, X[:5])
    with pytest.raises(EpisodicError, match="no input column 'year'"):
        model.predict(X.drop(columns="year"))
    with pytest.raises(EpisodicError, match="Row 11, column 'month': '13' is not a month"):
        model.predict(X.assign(month=X.month + 1))


@pytest.mark.parametrize(
    "parts",
    [
        {"year built": MONTHS.year, "month sold": MONTHS.month},
        {"year": MONTHS.year, "month": RNG.integers(0, 60, 48)},
        {"year": MONTHS.year, "month": MONTHS.month, "date": MONTHS},
    ],
)
def test_unrelated_year_and_month_are_not_joined(parts):
    assert list(fit_model(parts).model_.encoder.kinds) == list(parts)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "first"), [("period", 1), ("t", 0), ("year", 1970)])
def test_counter_with_time_header_and_trend_is_time_index(name, first):
    model = fit_model({name: first + np.arange(48), "promo": PROMO})
    assert model.columns_[name] == "input: number" and is_time_series(model)


@pytest.mark.parametrize(
    ("name", "y"), [("id", SALES), ("period", PROMO + RNG.normal(0, 1, 48)), ("n", SALES)]
)
def test_other_counters_are_row_numbers(name, y):
    model = fit_model({name: np.arange(48), "promo": PROMO}, y)
    assert model.columns_[name] == "left out: row number" and not is_time_series(model)


@pytest.mark.parametrize("never", [dt.date(9999, 12, 31), dt.date(2999, 1, 1), dt.date(1900, 1, 1)])
def test_sentinel_date_does_not_affect_scaling(never):
    ends = np.where(np.arange(48) % 4, MONTHS.date, never)
    model = EpisodicRegressor(1, neurons=0, split="random")
    encoder = model.fit(pd.DataFrame({"ends": ends}), SALES).model_.encoder
    scaled = encoder.apply(encoder.parse_frame(pd.DataFrame({"ends": [*MONTHS.date, never]})))[0]
    assert np.ptp(scaled[:-1]) > 3 and abs(scaled[-1]) < 5


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        ([dt.time(6), dt.timedelta(1), dt.timedelta(60), "36:00"], "time", [0.25, 1, 60, 1.5]),
        ([dt.time(6), dt.time(12), dt.datetime(1900, 1, 1)], "time", [0.25, 0.5, 1]),
        (["100:30:00", "-6:00", "60 days 06:00:00"], "time", [4.1875, -0.25, 60.25]),
        ([dt.date(1600, 1, 1), dt.datetime(1899, 12, 29, 12)], "date", [-109571, -0.5]),
        (["25.03.24", "26.03.24"], "date", [45376, 45377]),
        (["$-", " $ -  ", "- €", "$22.00", "-"], "number", [0, 0, 0, 22, np.nan]),
        (["2.5 mg", "3mg", "1,200.5 mg", "4", ".."], "number", [2.5, 3, 1200.5, 4, np.nan]),
        (["21 °C", "-3 °C"], "number", [21, -3]),
        (["1 year", "2 years", "3 years"], "number", [1, 2, 3]),
    ],
)
def test_cells_parse_to_expected_kind_and_values(cells, kind, values):
    assert parse_cells(cells)[0] == kind
    np.testing.assert_array_equal(parse_cells(cells)[1], values)


@pytest.mark.parametrize("cells", [["5k", "6k", "7k", "500"], ["1st", "2nd", "3rd", "4th", "5th"]])
def test_multipliers_and_ordinals_are_not_units(cells):
    assert parse_cells(cells * 5)[0] == "category"


def test_mixed_units_raise_an_error():
    with pytest.raises(EpisodicError, match="Row 0, column 'x': '.* g' is not a number in mg"):
        parse_cells([f"{dose} {'mg' if n % 3 else 'g'}" for n, dose in enumerate(PROMO)])


def test_new_rows_must_have_the_same_unit():
    model = fit_model({"dose": [f"{dose} mg" for dose in PROMO]})
    assert np.ptp(model.predict(pd.DataFrame({"dose": ["2.5 mg", "2.5", 2.5]}))) == 0
    with pytest.raises(EpisodicError, match="'2.5 g' is not a number in mg"):
        model.predict(pd.DataFrame({"dose": ["2.5 g"]}))


@pytest.mark.parametrize("separator", [",", "\t"])
def test_ambiguous_thousands_point_requires_decimal_option(tmp_path, separator):
    path = tmp_path / "t.csv"
    path.write_text("x,y\n1.250,1\n950,2\n2.781,3\n".replace(",", separator))
    with pytest.raises(EpisodicError, match="thousands separator"):
        load_dataset(path, ["y"], ReadOptions())
    data = load_dataset(path, ["y"], ReadOptions(decimal=","))
    assert data.inputs.columns["x"].tolist() == [1250, 950, 2781]


@pytest.mark.parametrize(
    ("labels", "count"),
    [(["NA", "Asia", "Europe"], 3), (["NA", "SA", "ANZ"], 3), (["NA", "yes", "no"], 2)],
)
def test_na_is_a_class_among_regions_and_codes(labels, count):
    model = EpisodicClassifier(1, neurons=0).fit(PROMO[:, None], labels * 16)
    assert len(model.classes_) == count


@pytest.mark.parametrize(
    ("name", "cell", "day"),
    [
        ("week", "2024-05", "2024-01-29"),
        ("KW", "41/2020", "2020-10-05"),
        ("quarter", "2024-3", "2024-07-01"),
        ("quarter", "2024-04", "2024-04-01"),
        ("trimestre", "II/2024", "2024-04-01"),
        ("Halbjahr", "2024/2", "2024-07-01"),
        ("month", "03/24", "2024-03-01"),
        ("x", "III. Quartal 2024", "2024-07-01"),
        ("x", "IV kw. 2024", "2024-10-01"),
        ("x", "2024年3月", "2024-03-01"),
        ("x", "2024년 3월 5일", "2024-03-05"),
    ],
)
def test_period_is_selected_by_header_or_marker(name, cell, day):
    kind, values = parse_cells([cell], name)
    assert (kind, values[0]) == ("date", to_serial(day))


@pytest.mark.parametrize(
    "form", ["CHF {}.-", "Fr. {}.–", "{},- €", "Rs. {}", "${}/mo", "{} €/m2", "{} l/100km"]
)
def test_currency_and_rate_units_are_stripped(form):
    assert parse_cells([form.format(n) for n in (25, 340, 7)])[1].tolist() == [25, 340, 7]


def test_model_of_complete_dates_accepts_date_parts():
    model = fit_model({"month": MONTHS, "promo": PROMO})
    complete_dates = model.predict(pd.DataFrame({"month": MONTHS, "promo": PROMO}))
    parts = pd.DataFrame({"Year": MONTHS.year, "month": MONTHS.month, "promo": PROMO})
    np.testing.assert_allclose(model.predict(parts), complete_dates)
