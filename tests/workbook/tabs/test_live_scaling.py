"""Other data can be pasted into a learning workbook, and its controls are ordinary use."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import make_smooth_table
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    to_cell_entries,
)

from episodic import DeltaRule, EpisodicRegressor, GradientDescent, read_workbook, simulate
from episodic.preprocessing.scaling import compute_statistics
from episodic.workbook.grid.engines import convert_with_libreoffice
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_smooth_table(40)
OTHER_X = np.exp(X[::-1].reset_index(drop=True)) * 1000 + 5000
OTHER_Y = (np.log(OTHER_X.a) + OTHER_X.b / 4000).rename("y") * 1e-7
SQUASHED = GradientDescent(epochs=3, rate=0.5, start=0.1)


def paste_table(path, inputs, target):
    edit_workbook(
        path,
        data_inputs=to_cell_entries(inputs.reindex(X.index)),
        data_target=to_cell_entries(target.reindex(X.index).to_frame()),
        predict_inputs=to_cell_entries(inputs[:5]),
    )


@pytest.mark.parametrize(
    "trainer", [SQUASHED, DeltaRule(epochs=3, rate=0.05, start=0.1, activation="identity")]
)
def test_pasted_table_trains_as_a_fresh_fit_does(trainer, path):
    options = {"layers": 2, "trainer": trainer, "classic": True}
    simulate(X, Y, path, **options)
    paste_table(path, OTHER_X, OTHER_Y)
    sheet, expected = RecalculatedWorkbook(path), EpisodicRegressor(**options).fit(OTHER_X, OTHER_Y)
    assert_sheet_agrees(sheet, expected, OTHER_X[:5])
    assert_sheet_agrees(sheet, read_workbook(path), OTHER_X[:5])
    assert sheet["workbook_check"] == "OK"
    explored = [sheet.get_value("Explore", f"A{row}") for row in range(7, 18)]
    values = OTHER_X[sheet.get_value("Explore", "B4")]
    assert 0.99 * values.min() < explored[0] < values.median() < explored[-1] < 1.01 * values.max()
    naive_mse = expected.model_.report.baseline_mses[-1, 1]
    assert sheet.get_value("L1", "B2") == pytest.approx(naive_mse, rel=1e-9, abs=0)


def test_short_paste_with_a_blank_and_a_constant_column(path, engine):
    simulate(X, Y, path, layers=1, trainer=SQUASHED)
    inputs = OTHER_X[:25].assign(b=7.0)
    inputs.loc[3, "a"] = np.nan
    paste_table(path, inputs, OTHER_Y[:25])
    sheet, model = RecalculatedWorkbook(path, engine), read_workbook(path)
    assert_sheet_agrees(sheet, model, inputs[:5])
    training = inputs.a[sheet.read_grid("data_rows")[:25, 1] == "training"]
    first, second, *_ = model.model_.encoder.features
    assert (first.centre, first.spread) == pytest.approx((training.mean(), training.std(ddof=0)))
    assert (second.centre, second.spread) == (7, 1)
    model.to_excel(path, predict_rows=6)
    assert not verify_workbook(path)


def test_paste_without_a_validation_row_says_so(path):
    simulate(X, Y, path, layers=1, trainer=SQUASHED)
    is_training = RecalculatedWorkbook(path).read_grid("data_rows")[:, 1] == "training"
    paste_table(path, X, Y[is_training])
    assert RecalculatedWorkbook(path).get_value("Data", "C1").startswith("No validation row")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"learning_rate_1": 0.9, "epochs_2": 1}, "OK"),
        ({"start_weights_2": 2}, "OK"),
        ({"data_rows": {(0, 1): "test", (1, 1): "validation"}}, "OK"),
        ({"weights_1": 2}, "EDITED"),
        ({"learning_rate_1": "fast"}, "BROKEN"),
    ],
    ids=str,
)
def test_only_a_change_outside_the_controls_and_data_is_flagged(change, expected, path):
    simulate(X, Y, path, layers=2, trainer=SQUASHED)
    edit_workbook(path, **change)
    assert RecalculatedWorkbook(path)["workbook_check"].startswith(expected)


def test_unscaled_target_stays_unscaled_though_it_was_standardized(path):
    simulate(
        X,
        pd.Series([-1.0, 1.0] * 20, name="y"),
        path,
        layers=1,
        scale=False,
        validation=0,
        trainer=SQUASHED,
    )
    paste_table(path, X, Y)
    (scale,) = read_workbook(path).model_.target.scales
    assert (scale.centre, scale.spread, scale.variance) == pytest.approx((0, 1, Y.var(ddof=0)))


def test_copy_without_data_holds_no_exact_extreme(path):
    simulate(X, Y, path, layers=1, trainer=SQUASHED).to_excel(path, data=False)
    for column in read_workbook(path).model_.encoder.columns:
        stored = np.array([[column.lowest], [column.typical], [column.highest]])
        assert not np.isclose(stored, X[column.name].to_numpy(), rtol=1e-9).any()


@pytest.mark.slow
def test_pasted_table_verifies_after_libreoffice_saves_it(path, libreoffice):
    simulate(X, Y, path, layers=2, trainer=SQUASHED)
    paste_table(path, OTHER_X, OTHER_Y)
    assert not verify_workbook(convert_with_libreoffice(path, path.parent / "saved", "xlsx"))


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=20))
def test_squashed_scaling_keeps_values_within_reach(values):
    centre, spread = compute_statistics(np.array(values, float)).squashed_scaling
    assert np.abs((np.array(values) - centre) / spread - 0.5).max() <= 0.4 + 1e-9
