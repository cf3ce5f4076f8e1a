"""Display details of the tabs: signs, warnings, and the target selector."""

from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.workbooks import RecalculatedWorkbook, edit_workbook, to_cell_entries

from episodic import EpisodicRegressor, read_workbook
from episodic.data.rounding import list_round_numbers
from episodic.demos.tables import home_sales, make_mixes
from episodic.inspection.layer_effects import compute_layer_effects
from episodic.inspection.permutation import iter_permuted_features
from episodic.inspection.response_curves import select_default_inputs
from episodic.network.layer import Layer
from episodic.network.stack import Stack
from episodic.preprocessing.time_features import Trend

MIXES = make_mixes(150)
X, Y = MIXES.drop(columns="strength"), MIXES.strength


@pytest.fixture(scope="module")
def model():
    return EpisodicRegressor(2, neurons=2).fit(X, Y)


def read_conditional_formats(path, tab):
    """Return the last rule of each conditional format, keyed by its first cell."""
    formats = openpyxl.load_workbook(path)[tab].conditional_formatting
    return {str(entry.sqref).split(":")[0]: entry.rules[-1] for entry in formats}


@given(st.floats(1e-20, 1e20))
def test_round_numbers_cover_the_range_in_1_2_5_steps(maximum):
    steps = list_round_numbers(maximum / 100, maximum)
    assert maximum / 2.5 < steps[-1] <= maximum and steps[0] >= maximum / 100
    assert set(np.round(steps[1:] / steps[:-1], 9)) == {2, 2.5}


def test_change_that_rounds_to_zero_has_no_sign(model, path):
    model.to_excel(path, data=False, predict_rows=1)
    assert openpyxl.load_workbook(path)["Why"]["D10"].number_format.startswith("+#,##0.00;-")
    rule = read_conditional_formats(path, "Why")["D10"]
    assert rule.formula == ["ABS(N($D10))<5E-3"]
    assert rule.dxf.numFmt.formatCode == "#,##0.00;#,##0.00"


def test_why_and_explore_warn_of_an_unfamiliar_case(model, engine, path):
    case = X[:1].assign(cement=150, slag=10, water=205, plasticiser=7.9)
    model.to_excel(path, data=False, predict_rows=1)
    edit_workbook(path, predict_inputs=to_cell_entries(case))
    sheet = RecalculatedWorkbook(path, engine)
    assert sheet.get_value("Why", "C5").startswith("Unfamiliar")
    varied_case = case.assign(
        **{sheet.get_value("Explore", "B4"): sheet.get_value("Explore", "A7")}
    )
    (condition,) = read_conditional_formats(path, "Explore")["B7"].formula
    novelty_cell = condition.removeprefix("N($").removesuffix(")>1")
    assert sheet.get_value("Explore", novelty_cell) == pytest.approx(
        model.unfamiliarity(varied_case)[0]
    )


def test_explore_defaults_to_an_uncorrelated_input():
    rng = np.random.default_rng(0)
    length, grade = rng.uniform(1, 9, (2, 200))
    table = pd.DataFrame({"length": length, "width": rng.normal(length, 0.05), "grade": grade})
    fitted = EpisodicRegressor(1, neurons=1).fit(table, 9 * length + grade).model_
    assert select_default_inputs(fitted, ["length", "width", "grade"]) == [
        "grade",
        "length",
        "width",
    ]


def test_permuted_features_equal_the_encoded_permuted_table():
    table = home_sales()
    y = table.pop("sales")
    encoder = EpisodicRegressor(1).fit(table, y).model_.encoder
    order = np.random.default_rng(0).permutation(len(table))
    shuffles = iter_permuted_features(encoder, encoder.parse_frame(table), order)
    assert encoder.series
    for name, features in zip(encoder.kinds, shuffles, strict=True):
        shuffled = table.assign(**{name: table[name].to_numpy()[order]})
        np.testing.assert_allclose(features, encoder.apply(encoder.parse_frame(shuffled)))


def test_forecast_displays_the_selected_target_and_series(engine, path):
    table = home_sales().assign(visits=lambda frame: 3000 - frame.sales)
    X, y = table[["city", "month"]], table[["sales", "visits"]]
    model = EpisodicRegressor(1, horizon=2, neurons=1).fit(X, y)
    model.to_excel(path, predict_rows=1)
    read_workbook(path).to_excel(path, predict_rows=1)
    book = openpyxl.load_workbook(path)
    book["Forecast"]["B3"], book["Forecast"]["B4"] = "visits", "Brookvale"
    book.save(path)
    sheet = RecalculatedWorkbook(path, engine)
    cases = pd.DataFrame({"city": "Brookvale", "month": ["2025-01-01", "2025-02-01"]})
    expected = np.array([model.predict(cases), *model.predict_interval(cases)])[:, :, 1].T
    np.testing.assert_allclose(sheet.read_grid("forecast_table")[:, 1:].astype(float), expected)
    past = y.visits[X.city == "Brookvale"].tolist()[-48:]
    assert sheet.read_column("Forecast", "Past")[:48] == past


def test_trend_effect_is_attributed_to_the_series_column():
    table = home_sales()
    fitted = EpisodicRegressor(1, neurons=1).fit(table[["city", "month"]], table.sales).model_
    trend_only = [[float(isinstance(feature, Trend)) for feature in fitted.encoder.features]]
    layer = Layer(np.array(trend_only), np.ones((1, 1)), np.zeros(2), "tanh")
    predictor = replace(fitted.predictor, stack=Stack("skip", (layer,)))
    (effects,) = compute_layer_effects(replace(fitted, predictor=predictor))
    assert effects.inputs["city"] > 0.6
    assert effects.main_inputs == ["city"]


def test_print_areas_cover_results_and_exclude_calculations(model, path):
    model.to_excel(path)
    book = openpyxl.load_workbook(path)
    corners = {tab.title: tab[tab.print_area.rpartition(":")[2].replace("$", "")] for tab in book}
    assert book["Predict"].cell(9, corners["Predict"].column).value == "Note"
    assert corners["Summary"].row >= book["Summary"].max_row
    assert corners["Data"].row < len(X) and "first rows" in book["Data"].oddFooter.left.text
    assert not book["Summary"].oddFooter.left.text
    for name in ("Why", "Explore", "L1"):
        assert corners[name].column < 18 < book[name].max_column
