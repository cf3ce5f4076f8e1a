"""Monte Carlo in formulas: every engine keeps and rejects the tries that Python does."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import make_smooth_table, save_table, to_classes
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    replace_cached_values,
    to_cell_entries,
)

from episodic import EpisodicError, EpisodicRegressor, MonteCarlo, read_workbook, simulate
from episodic.workbook.grid.engines import convert_with_libreoffice
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_smooth_table(12)
TRAINER = MonteCarlo(tries=40, step=0.3, neurons=1)


def assert_same_decisions(sheet, model):
    for number, trace in enumerate(model.model_.traces, start=1):
        moves = sheet.read_column(f"L{number}", "Move")[1 : len(trace.kept)]
        assert moves == np.where(trace.kept[1:], "kept", "rejected").tolist()


def simulate_ties(path, **options):
    """Simulate on duplicated rows, where moves between the two targets tie in absolute error."""
    twice, y = pd.concat([X[:4], X[:4]], ignore_index=True), np.r_[Y[:4], -Y[4:8]] / 7
    trainer = MonteCarlo(**{"activation": "identity", "tries": 60, "restarts": 1} | options)
    return simulate(twice, y, path, layers=1, scale=False, trainer=trainer)


def test_improvement_within_rounding_error_is_rejected(path, engine):
    model = simulate_ties(path, step=1e-13, start=0.2)
    (trace,) = model.model_.traces
    errors = trace.compute_trials().errors.sum(axis=(1, 2))
    assert 0 < 1 - errors.min() / errors[0] < 1e-13
    assert not trace.kept[1:].any()
    replace_cached_values(path)
    assert_same_decisions(RecalculatedWorkbook(path, engine), model)


@pytest.mark.slow
@settings(max_examples=8)
@given(
    error=st.sampled_from(["squared", "absolute"]),
    activation=st.sampled_from(["squash", "relu", "identity"]),
    neurons=st.integers(0, 2),
    start=st.sampled_from([0, 0.5]),
    step=st.sampled_from([1e-9, 0.1, 1, 7, 1e6]),
)
def test_sheet_accepts_the_same_moves_as_python(
    tmp_path_factory, error, activation, neurons, start, step
):
    path = tmp_path_factory.mktemp("ties") / "model.xlsx"
    model = simulate_ties(
        path, error=error, activation=activation, neurons=neurons, start=start, step=step
    )
    assert_same_decisions(RecalculatedWorkbook(path), model)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"step_size_1": 0.45, "global_bias_2": -0.3},
        {"tries_1": 7.5, "tries_2": 999},
        {"draws_1": {(n, 1): 0.5 for n in range(9)} | {(9, 0): 99, (10, 0): 1.5, (11, 1): None}},
        {"data_rows": {(0, 2): 1.5, (1, 5): 9, (2, 5): None, (3, 1): "validation"}},
        {"start_weights_1": 2},
    ],
    ids=lambda change: next(iter(change)),
)
def test_edits_retrain_the_sheet_and_the_model_read_back(change, path):
    before = simulate(X, Y, path, layers=2, trainer=TRAINER)
    edit_workbook(path, predict_inputs=to_cell_entries(X[:5]), **change)
    sheet, read = RecalculatedWorkbook(path), read_workbook(path)
    assert not np.allclose(read.predict(X, layer=1), before.predict(X, layer=1))
    assert_same_decisions(sheet, read)
    assert_sheet_agrees(sheet, read, X[:5])
    assert sheet["workbook_check"].startswith("EDITED" if "draws_1" in change else "OK")
    read.to_excel(path, predict_rows=6)
    assert not verify_workbook(path)


def test_text_in_a_draw_breaks_the_check_and_raises_with_its_address(path):
    simulate(X, Y, path, layers=1, trainer=TRAINER)
    edit_workbook(path, draws_1={(3, 0): "two"})
    assert RecalculatedWorkbook(path)["workbook_check"].startswith("BROKEN")
    with pytest.raises(EpisodicError, match=r"L1!B\d+ holds the text 'two'"):
        read_workbook(path)


@pytest.mark.slow
def test_workbook_round_trips_through_libreoffice(path, libreoffice):
    model = simulate(X, Y, path, layers=2, trainer=TRAINER)
    replace_cached_values(path)
    saved = convert_with_libreoffice(path, path.parent / "saved", "xlsx")
    np.testing.assert_allclose(read_workbook(saved).predict(X), model.predict(X), rtol=1e-10)
    assert not verify_workbook(saved)


@pytest.mark.parametrize("y", [Y, to_classes(Y, ["a", "b", "c"])], ids=["amount", "classes"])
def test_final_lowest_mse_equals_the_layer_mse(y, path):
    simulate(X, y, path, layers=1, trainer=TRAINER)
    sheet = RecalculatedWorkbook(path)
    assert sheet.read_column("L1", "Lowest MSE")[40] == pytest.approx(sheet["layer_mse"], rel=1e-9)


@pytest.mark.parametrize(
    ("y", "error", "reason"),
    [(Y, "absolute", "squares the errors"), (X[["a", "b"]] ** 2, "squared", "by its variance")],
)
def test_tab_explains_loss_units_that_differ_from_the_mse(y, error, reason, path):
    simulate(X, y, path, layers=1, trainer=MonteCarlo(tries=3, error=error))
    assert any(reason in str(cell.value) for cell in openpyxl.load_workbook(path)["L1"]["A"])


def test_default_training_mse_is_within_5_percent_of_gradient_descent(path):
    model = simulate(X, Y, path, layers=1, trainer="monte-carlo")
    descent = EpisodicRegressor(1, classic=True).fit(X, Y)
    assert model.layer_scores_.train_mse[1] < 1.05 * descent.layer_scores_.train_mse[1]


def test_cell_budget_error_reports_the_maximum_rows_and_tries(run):
    def run_simulation(rows, tries):
        table = save_table("t.csv", X[:rows], Y[:rows])
        options = "--trainer monte-carlo --layers 1 --cell-budget 17500 --force"
        return run(f"simulate {table} --target y -o m.xlsx {options} --tries", tries)

    sizes = re.search(
        r"room for (\d+) rows, or for these rows with (\d+) tries", run_simulation(12, 200).err
    )
    rows, tries = map(int, sizes.groups())
    assert (run_simulation(12, tries + 1).code, run_simulation(12, tries).code) == (1, 0)
    assert (run_simulation(rows + 1, 200).code, run_simulation(rows, 200).code) == (1, 0)
