"""A fitted workbook, recalculated by engines that share no code with the product."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.workbook.defined_name import DefinedName
from openxml_audit import OpenXmlValidator
from sklearn.base import clone
from support.circularity import find_circular_reference
from support.portability import (
    find_formula_violations,
    find_workbook_violations,
    is_shareable,
    iter_shared_formulas,
)
from support.tables import SMALL, make_mixed_table, make_smooth_table, to_classes
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    read_parts,
    replace_cached_values,
    to_cell_entries,
)

from episodic import (
    EpisodicClassifier,
    EpisodicRegressor,
    GaussNewton,
    GradientDescent,
    MonteCarlo,
    read_workbook,
    simulate,
)
from episodic.model.workbook_contents import build_contents
from episodic.model_selection.splits import Role
from episodic.network.activations import ACTIVATIONS
from episodic.workbook.verification.verify import verify_workbook
from episodic.workbook.write import write_workbook

X, Y = make_mixed_table()
TWO = pd.concat([Y, (X.income / 1e6).rename("share")], axis=1)
EVERY_ACTIVATION = {"layers": 5, "neurons": 2, "activation": list(ACTIVATIONS)}
MODELS = {
    "defaults": (EpisodicRegressor(test=0.1), Y),
    "activations": (EpisodicRegressor(**EVERY_ACTIVATION), Y),
    "chain, two targets": (EpisodicRegressor(wiring="chain", **SMALL), TWO),
    "skip, two targets": (EpisodicRegressor(**SMALL), TWO),
    "classic outputs": (
        EpisodicRegressor(trainer=GradientDescent(epochs=2, global_bias=0.1), **EVERY_ACTIVATION),
        TWO,
    ),
    "unscaled": (EpisodicRegressor(scale=False, **SMALL), Y),
    "two classes": (EpisodicClassifier(**SMALL), to_classes(Y, [False, True])),
    "three classes": (EpisodicClassifier(test=0.2, **SMALL), to_classes(Y, ["a", "b", "c"])),
}
ODD_ROWS = pd.DataFrame(
    [
        [1e9, -1e9, "west", "shop 99", 1, pd.Timestamp("2200-01-01")],
        [-1e9, 1e15, " NORTH\u00a0", "SHOP \u00a07 ", False, pd.Timestamp("1950-06-01 12:30")],
        [3, None, None, "shop*", None, None],
    ],
    columns=X.columns,
)
NEW_ROWS = pd.concat([X[:10], ODD_ROWS], ignore_index=True)


@cache
def fit_model(name):
    """With the new rows unlabelled, so that they go on Predict."""
    (model, y), rows = MODELS[name], pd.concat([X, NEW_ROWS], ignore_index=True)
    return clone(model).fit(rows, y.reindex(rows.index))


@pytest.mark.parametrize("name", MODELS)
def test_recalculation_matches_python_despite_wrong_cached_values(name, engine, path):
    model = fit_model(name)
    model.to_excel(path, predict_rows=15)
    replace_cached_values(path)
    sheet = RecalculatedWorkbook(path, engine)
    assert_sheet_agrees(sheet, model, NEW_ROWS)
    assert sheet["workbook_check"] == "OK"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "data"),
    [(name, True) for name in MODELS] + [("skip, two targets", False), ("two classes", False)],
)
def test_cached_values_are_correct_and_formulas_are_portable(name, data, path):
    fit_model(name).to_excel(path, data=data, predict_rows=15, share_labels=["shop"])
    findings = verify_workbook(path)
    assert (findings.changed, findings.differing) == ([], [])
    assert list(find_workbook_violations(path)) == []


@pytest.mark.parametrize(
    "formula",
    [
        "=SUMPRODUCT(A1:C1,A1:A3)",
        "=SUM(EXP(A1:A3))",
        "=SUM(A1:A3*2)",
        "=OFFSET(A1,1,1)",
        "=L1!A1",
        "=-A1^2",
        "=2^3^2",
        "=A1:A3+1",
        "=nameless",
        "=SUMPRODUCT(A1:C1,INDEX(pairs,$A5,0))",
        "=SUMPRODUCT(A1:B1,INDEX(pairs,$A5,1))",
    ],
)
def test_the_portability_check_can_fail(formula):
    assert list(find_formula_violations(formula, {"pairs": DefinedName("", attr_text="A1:B9")}))


@pytest.mark.parametrize(
    "formula", ["'L1'!$A$1", "SUM({1,2})", "SUM($A1:INDEX(pairs,2,2))", "SUM($A1:$B2 $B1:$B9)"]
)
def test_the_shared_formula_check_can_fail(formula):
    assert not is_shareable(formula)


def test_neurons_are_shared_formulas_that_name_their_inputs(path):
    EpisodicRegressor(**SMALL).fit(*make_smooth_table(60)).to_excel(path, predict_rows=2)
    shared = "\n".join(iter_shared_formulas(path))
    assert re.search(r"MAX\(0,.*INDEX\(case_inputs,.*INDEX\(case_neurons_2,", shared)
    assert list(find_workbook_violations(path)) == []


def test_circular_reference_check_detects_a_cycle(path):
    book = openpyxl.Workbook()
    book.active.append(["=IF(1,0,INDEX($B1:$C1,2))", "=$A1", 0])
    book.save(path)
    assert find_circular_reference(path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["amounts", "classes", "learning"])
def test_file_is_valid_ooxml_without_circular_references(kind, path):
    rows = X[:45]
    if kind == "learning":
        simulate(rows, Y[:45], path, layers=1, trainer=GradientDescent(epochs=1))
    else:
        model, y = MODELS["three classes" if kind == "classes" else "skip, two targets"]
        model.fit(rows, y[:45]).to_excel(path, predict_rows=2)
    assert [str(error) for error in OpenXmlValidator().validate(path).errors] == []
    assert find_circular_reference(path) is None


def test_on_a_small_noisy_table_an_early_layer_wins_and_overfitting_is_flagged(engine, path):
    X, _ = make_smooth_table(150)
    y = X.a + np.random.default_rng(0).normal(0, 0.5, 150)
    overfitting_trainer = MonteCarlo(
        neurons=12, activation="tanh", output="identity", step=0.5, tries=6000, restarts=1
    )
    model = EpisodicRegressor(
        2, trainer=[GaussNewton(neurons=0), overfitting_trainer], validation=0.5
    ).fit(X[:60], y[:60])
    assert model.best_layer_ == 1
    np.testing.assert_array_equal(model.predict(X), model.predict(X, layer=model.best_layer_))
    model.to_excel(path, predict_rows=15)
    edit_workbook(path, predict_inputs=to_cell_entries(X[:5]))
    sheet = RecalculatedWorkbook(path, engine)
    assert_sheet_agrees(sheet, model, X[:5])
    assert sheet.read_labelled_value("Overfitting").startswith("Yes")


def test_sheet_order_and_defined_names(path):
    model = EpisodicRegressor(**SMALL).fit(X, Y)
    model.to_excel(path)
    sheet = RecalculatedWorkbook(path)
    tabs = "Summary Predict Why Explore Trace Data Inputs L1 L2 L3 "
    tabs += "Intervals Familiarity Evaluation Checks About"
    assert sheet.book.sheetnames == tabs.split()
    assert sheet["format_version"] == 3
    assert sheet.read_grid("predict_inputs").shape == (100, 6)
    assert not sheet.read_grid("predict_outputs").any()
    assert sheet.read_grid("input_columns")[0].tolist() == list(X.columns)
    for number, layer in enumerate(model.model_.stack.layers, start=1):
        np.testing.assert_allclose(
            sheet.read_numbers(f"weights_{number}"), layer.weights, rtol=1e-15
        )
        tab = sheet.book[f"L{number}"]
        pink = [
            sheet.get_value(tab.title, cell.coordinate)
            for row in tab.iter_rows(max_row=12)
            for cell in row
            if cell.fill.fgColor.rgb == "FFFFC7DE"
        ]
        assert pytest.approx(model.layer_scores_.validation_mse[number]) in pink


def count_formulas(path):
    return sum(
        content.count(b"</f>") for name, content in read_parts(path).items() if "worksheets" in name
    )


def test_eight_numeric_inputs_cost_at_most_140_formulas_a_row(path):
    table, counts = np.random.default_rng(0).integers(0, 5, (300, 9)), []
    model = EpisodicRegressor().fit(table[:, :8], table[:, 8])
    for rows in (300, 200):
        displayed = build_contents(
            model._build_dataset(table[:, :8], table[:, 8]),
            model.model_.contents.rows.roles,
            np.arange(rows),
            0,
        )
        write_workbook(replace(model.model_, contents=displayed), path)
        counts.append(count_formulas(path))
    assert 100 < (counts[0] - counts[1]) / 100 < 141


@pytest.mark.slow
def test_a_large_table_is_sampled_within_the_budget_with_every_validation_row(path):
    X, y = make_smooth_table(4000)
    model = EpisodicRegressor(test=0.1, cell_budget=120_000).fit(X, y.mask(y.index >= 3000))
    model.to_excel(path)
    assert 90_000 < count_formulas(path) <= 120_000
    sheet = RecalculatedWorkbook(path)
    roles = sheet.read_grid("data_rows")[:, 1].tolist()
    assert roles.count("validation") == model.model_.report.split.counts[Role.VALIDATION]
    notes = " ".join(str(value) for row in sheet.book["Summary"].values for value in row)
    assert f"a sample: {len(roles)} of 3,000 rows" in notes
    assert "Predict has the first" in notes
    assert sheet.read_column("Predict", "Row in your table")[:2] == [3001, 3002]
    assert read_workbook(path).notes_ == model.notes_
    assert_sheet_agrees(sheet, model, X[3000:3100])


def test_summary_has_the_test_rows_confusion_matrix(path):
    model, y = MODELS["three classes"]
    model.fit(X, y).to_excel(path, predict_rows=15)
    test = model.model_.contents.rows.roles == Role.TEST
    matrix = pd.crosstab(y[test], model.predict(X[test]))
    assert RecalculatedWorkbook(path).read_grid("confusion").tolist() == matrix.to_numpy().tolist()


def test_summary_reports_when_a_baseline_is_not_beaten(path):
    X, _ = make_smooth_table(300)
    noise = np.random.default_rng(1).normal(size=300)
    for y, expected_text in (
        (noise, "does not beat always guessing the average"),
        (X.a + X.b, "does not beat a linear model"),
    ):
        EpisodicRegressor(test=0.3, **SMALL).fit(X, y).to_excel(path, predict_rows=15)
        assert any(
            expected_text in str(cell.value)
            for cell in openpyxl.load_workbook(path)["Summary"]["B"]
        )


@pytest.mark.parametrize("name", ["defaults", "three classes"])
def test_a_workbook_without_data_holds_no_row_and_still_predicts(name, path):
    model, y = MODELS[name]
    secret = X.assign(
        income=X.income + 0.001234, name=[f"secret person {n}" for n in range(len(X))]
    )
    model.fit(secret, y.mask(y.index < 5))
    model.to_excel(path, data=False, predict_rows=15, share_labels=["shop"])
    archive_bytes = b"".join(read_parts(path).values())
    assert b"secret" not in archive_bytes
    assert not any(f">{value:.16G}<".encode() in archive_bytes for value in secret.income)
    book = openpyxl.load_workbook(path)
    assert "Data" not in book.sheetnames
    assert any("Stored at export" in str(cell.value) for cell in book["Summary"]["A"])
    assert not RecalculatedWorkbook(path).read_grid("predict_inputs").any()
    edit_workbook(path, predict_inputs=to_cell_entries(NEW_ROWS))
    assert_sheet_agrees(RecalculatedWorkbook(path), model, NEW_ROWS)


@pytest.mark.parametrize("name", ["skip, two targets", "three classes"])
def test_a_wide_table_shows_its_prediction_in_the_frozen_columns(name, engine, path):
    (model, y), wide = MODELS[name], X.join(make_smooth_table()[0])
    model.fit(wide, y).to_excel(path, predict_rows=15)
    edit_workbook(path, predict_inputs=to_cell_entries(wide[:3]))
    sheet = RecalculatedWorkbook(path, engine)
    displayed = sheet.read_column("Predict", "Predicted spend")
    assert displayed == sheet.read_grid("predict_outputs")[:, 0].tolist()
    assert [value is None for value in displayed[:4]] == [False, False, False, True]
    assert sheet.book["Predict"].freeze_panes.startswith("C")
