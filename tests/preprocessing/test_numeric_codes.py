"""Integer codes are target-encoded, and quantities are not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import SMALL, to_classes
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    replace_cached_values,
    to_cell_entries,
)

from episodic import EpisodicClassifier, EpisodicRegressor, read_workbook
from episodic.data.table import Kind, Labels, Table
from episodic.preprocessing.features import CodeEffect
from episodic.preprocessing.numeric_codes import find_code_columns


def make_sales(rows, shops=80, first_code=0):
    rng = np.random.default_rng(0)
    shop, price = rng.permutation(rows) % shops, rng.uniform(0, 4, rows).round(2)
    y = rng.normal(0, 1, shops)[shop] - price + rng.normal(0, 0.1, rows)
    return pd.DataFrame({"shop": first_code + 3.0 * shop, "price": price}), pd.Series(y, name="y")


def is_code_column(x, y):
    return bool(find_code_columns(Table({"x": 1.0 * x}, {"x": Kind.NUMBER}), y[None]))


def test_numeric_codes_are_target_encoded():
    X, y = make_sales(700)
    model = EpisodicRegressor().fit(X[:600], y[:600])
    assert model.columns_["shop"] == "input: code, 80 values, looked up"
    assert np.std(model.predict(X[600:]) - y[600:]) < 0.25  # the shops' levels spread by 1


@settings(max_examples=50)
@given(st.integers(0, 1000), st.integers(150, 300), st.integers(5, 20), st.floats(0, 0.5))
def test_quantities_are_codes_only_when_permuted(seed, values, repeats, noise):
    rng = np.random.default_rng(seed)
    x = np.repeat(np.arange(values), repeats)
    errors = rng.normal(0, noise, len(x))
    assert not is_code_column(x, errors)
    for law in (np.sin(6 * x / values), np.exp(5 * x / values), 9.0 * (x > 2)):
        assert not is_code_column(x, law + errors)
    assert is_code_column(rng.permutation(values)[x], 5 * x / values + errors)


def test_mostly_zero_quantity_is_not_a_code():
    rng = np.random.default_rng(0)
    areas = np.concatenate([np.zeros(2000), rng.integers(1, 1000, 400)])
    assert not is_code_column(areas, 1.0 * ((areas > 0) & (rng.random(len(areas)) < 0.3)))


def test_number_matches_the_code_with_its_spreadsheet_text():
    lookup = CodeEffect("shop", ("0", "12", "07", "2.5", "x"), (1.0, 2.0, 3.0, 4.0, 5.0))
    numbers = np.array([-0.0, 12, np.nextafter(12, 13), 7, 2.5, 13, np.nan])
    assert lookup.apply(numbers).tolist() == [1, 2, 2, 0, 4, 0, 0]
    assert CodeEffect("shop", ("",), (0.0,)).apply(numbers).tolist() == [0] * 7


@pytest.mark.parametrize(
    ("first_code", "classes"),
    [
        (10**14, False),
        pytest.param(0, False, marks=pytest.mark.slow),
        pytest.param(1000, True, marks=pytest.mark.slow),
    ],
)
def test_workbook_code_lookup_matches_python(path, engine, first_code, classes):
    X, y = make_sales(200, 25, first_code)
    X.loc[:5, "shop"] = None
    kind = EpisodicClassifier if classes else EpisodicRegressor
    model = kind(**SMALL).fit(X, to_classes(y + X.price, ["a", "b", "c"]) if classes else y)
    assert "code" in model.columns_["shop"]
    model.to_excel(path, predict_rows=6)
    replace_cached_values(path)
    rows = pd.DataFrame({"shop": first_code + np.array([0, 3, 4, 900, np.nan]), "price": 1.0})
    edit_workbook(path, predict_inputs=to_cell_entries(rows))
    sheet = RecalculatedWorkbook(path, engine)
    assert_sheet_agrees(sheet, model, rows)
    assert_sheet_agrees(sheet, read_workbook(path), rows)
    notes = [None, None, "Unknown: shop. ", "Unknown: shop. ", "Blank: shop. "]
    actual_notes = sheet.read_column("Predict", "Note")[:5]
    assert [note and note.partition("Unfamiliar")[0] for note in actual_notes] == notes


@settings(max_examples=20)
@given(
    st.integers(0, 1000), st.sampled_from([["id", "x1"], ["x1", "x2"], ["age"], ["number", "x3"]])
)
def test_quantities_of_recurring_subjects_are_not_codes(seed, names):
    rng = np.random.default_rng(seed)
    subject = np.arange(80).repeat(8)
    ages, heights = (1.0 * rng.integers(low, low + 50, 80)[subject] for low in (20, 150))
    columns = {"id": Labels.from_texts(f"P{n}" for n in subject), "number": 1.0 * subject}
    columns |= {"age": ages, "x1": ages, "x2": heights, "x3": 7.0 * rng.permutation(80)[subject]}
    kinds = dict.fromkeys(columns, Kind.NUMBER) | {"id": Kind.CATEGORY}
    y = ages / 50 + rng.normal(size=80)[subject] + rng.normal(0, 0.1, len(subject))
    codes = find_code_columns(Table(columns, kinds).select_columns(names), y[None])
    assert codes == [name for name in names if name == "number"]


def test_crossed_code_columns_are_both_detected():
    rng = np.random.default_rng(0)
    shop, product = np.divmod(np.arange(40 * 30).repeat(3), 30)
    y = rng.normal(size=40)[shop] + rng.normal(size=30)[product] + rng.normal(0, 0.3, len(shop))
    columns = {"shop": 1.0 * shop, "product": 1.0 * product}
    table = Table(columns, dict.fromkeys(columns, Kind.NUMBER))
    assert find_code_columns(table, y[None]) == ["shop", "product"]
