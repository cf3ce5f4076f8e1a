"""After an edit, the recalculated workbook and the model read from it agree."""

import re
import shutil
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from support.tables import SMALL, make_mixed_table, make_smooth_table, to_classes
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    edit_xml,
    expand_shared_formulas,
    list_addresses,
    replace_cached_values,
    to_cell_entries,
)

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor, read_workbook
from episodic.workbook.grid.engines import convert_with_libreoffice
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_mixed_table()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, path = EpisodicRegressor(**SMALL).fit(X, Y), tmp_path_factory.mktemp("saved") / "m.xlsx"
    model.to_excel(path, predict_rows=22)
    return model, path


@pytest.fixture
def model(saved, path):
    shutil.copy(saved[1], path)
    return saved[0]


def test_predict_inputs_give_predictions_intervals_and_notes(model, path, engine):
    rows = X.dropna()[:5].astype(object)
    rows.iloc[1, 0], rows.iloc[1, 2], rows.iloc[2, 1] = 1000, "west", None
    edit_workbook(path, predict_inputs=to_cell_entries(rows) | {(4, 0): "ten"})
    sheet = RecalculatedWorkbook(path, engine)
    assert_sheet_agrees(sheet, model, rows[:4])
    np.testing.assert_allclose(
        sheet.read_numbers("predict_outputs")[:4, 1:].T, model.predict_interval(rows[:4])
    )
    assert not sheet.read_grid("predict_outputs")[4:].any()
    assert sheet.read_column("Predict", "Note")[:6] == [
        None,
        "Out of range: size. Unknown: region. ",
        "Blank: income. ",
        None,
        "No prediction: size is not a number. ",
        None,
    ]
    assert sheet["workbook_check"] == "OK"


def test_layer_override_changes_output_layer_only(model, path, engine):
    other = model.best_layer_ % 3 + 1
    edit_workbook(path, layer_override=other, predict_inputs=to_cell_entries(X[:5]))
    sheet = RecalculatedWorkbook(path, engine)
    assert (sheet["best_layer"], sheet["output_layer"], sheet["workbook_check"]) == (
        model.best_layer_,
        other,
        "OK",
    )
    np.testing.assert_allclose(
        sheet.read_numbers("predict_outputs")[:5, 0], model.predict(X[:5], layer=other)
    )
    assert_sheet_agrees(sheet, read_workbook(path), X[:5])


def test_zero_spread_fails_the_check_and_the_reader(model, path):
    edit_workbook(path, input_recipes={(6, 1): 0})
    sheet = RecalculatedWorkbook(path)
    assert sheet.find_errors() and sheet["workbook_check"] != "OK"
    with pytest.raises(EpisodicError, match="Inputs!B11 holds a spread of 0"):
        read_workbook(path)


def test_invalid_layer_override_disables_predictions(model, path):
    edit_workbook(path, layer_override=9)
    sheet = RecalculatedWorkbook(path)
    assert sheet["output_layer"] == "none"
    assert sheet["workbook_check"].startswith("CHECK")


def test_degrading_the_best_layer_changes_the_selection_and_the_check(path, engine):
    model = EpisodicRegressor(2, neurons=[0, 3]).fit(
        X[["size"]].fillna(9), X["size"].fillna(9) ** 2
    )
    assert model.best_layer_ == 2
    model.to_excel(path, predict_rows=22)
    edit_workbook(path, weights_2={(3, 0): 50})
    sheet = RecalculatedWorkbook(path, engine)
    assert sheet["best_layer"] == 1
    assert sheet.read_numbers("layer_mse")[0, 0] == pytest.approx(
        model.layer_scores_.validation_mse[1]
    )
    assert sheet["workbook_check"].startswith("EDITED")


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"weights_1": 0.7},
        {"weights_2": "=1/4+0.5"},
        {"weights_2": None},
        {"biases_3": 2, "layer_override": 3},
        {"output_weights_2": -1},
        {"curves_3_1": {(1, 1): 5}, "layer_override": 3},
        {"input_recipes": {(5, 1): 12}},
        {"target_scaling": {(1, 0): 0}},
        {"lookup_table_8": {(n, 1): 9 for n in range(20)}},
        {"data_rows": {(row, 2): 3 for row in range(40)} | {(41, 4): "SOUTH", (42, 3): None}},
        {"data_rows": {(0, 1): "Validation", (1, 1): "skip", (2, 8): None, (3, 8): 1e4}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_parameter_and_data_edits_are_read_back(model, path, change):
    edit_workbook(path, predict_inputs=to_cell_entries(X[:20]), **change)
    sheet, edited = RecalculatedWorkbook(path), read_workbook(path)
    assert not edited.layer_scores_.round(9).equals(model.layer_scores_.round(9))
    assert_sheet_agrees(sheet, edited, X[:20])
    assert sheet["workbook_check"].startswith("EDITED")

    edited.to_excel(path, predict_rows=22)
    again = RecalculatedWorkbook(path)
    assert_sheet_agrees(again, edited, X[:20])
    assert again["workbook_check"] == "OK"


@pytest.mark.parametrize("change", [{"weights_3": 0.7}, {"input_recipes": {(5, 1): 12}}])
def test_edit_is_detected_without_data(model, path, change):
    model.to_excel(path, data=False, predict_rows=22, share_labels=["shop"])
    edit_workbook(path, predict_inputs=to_cell_entries(X[:5]), layer_override=3, **change)
    sheet, edited = RecalculatedWorkbook(path), read_workbook(path)
    assert sheet["workbook_check"].startswith("EDITED")
    assert_sheet_agrees(sheet, edited, X[:5])
    np.testing.assert_allclose(
        sheet.read_numbers("predict_outputs")[:5, 1:].T, edited.predict_interval(X[:5])
    )


@pytest.mark.parametrize("labels", [[False, True], ["1", "01", "x"], [3, 1, 2]])
def test_class_labels_round_trip_with_their_types(labels, path):
    model = EpisodicClassifier(**SMALL).fit(X, to_classes(Y, labels))
    model.to_excel(path, predict_rows=22)
    replace_cached_values(path)
    read = read_workbook(path)
    assert [(label, type(label)) for label in read.classes_] == [
        (label, type(label)) for label in model.classes_
    ]
    np.testing.assert_allclose(read.predict_proba(X), model.predict_proba(X), atol=1e-12)


@pytest.mark.slow
def test_a_workbook_reads_and_verifies_after_a_new_tab_and_a_save_in_libreoffice(
    model, path, libreoffice
):
    book = openpyxl.load_workbook(path)
    book.create_sheet("My notes", 0)["A1"] = "=best_layer*2"
    book.save(path)
    saved = convert_with_libreoffice(path, path.parent / "saved", "xlsx")
    read = read_workbook(saved)
    np.testing.assert_allclose(read.predict(X), model.predict(X), rtol=1e-11)
    np.testing.assert_allclose(read.layer_scores_, model.layer_scores_, rtol=1e-9)
    findings = verify_workbook(saved)
    assert (findings.changed, findings.differing) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights_2": {(1, 1): "oops"}}, r"L2!\w+ holds the text 'oops'"),
        ({"weights_2": "2"}, r"L2!\w+ holds the text '2'"),
        ({"data_rows": {(0, 2): "ten"}}, r"Data!C5 holds the text 'ten'"),
        ({"format_version": 4}, r"format_version 4 at About!B\d+.*Upgrade"),
        ({"layer_override": 9}, r"Summary!B\d+ holds the override 9"),
        ({"curves_3_1": {(1, 0): -99}}, r"L3!\w+ holds a knot"),
        ({"layer_design_1": "sine"}, r"L1!\w+ holds 'sine'"),
    ],
)
def test_invalid_cell_error_names_the_address(model, path, change, message):
    edit_workbook(path, **change)
    with pytest.raises(EpisodicError, match=message):
        read_workbook(path)


@pytest.mark.parametrize("tab", ["Summary", "Predict", "Explore", "Data", "Inputs", "L1", "L3"])
def test_a_deleted_tab_is_named(model, path, tab):
    edit_xml(path, lambda xml: re.sub(f'<sheet name="{tab}"[^>]*/>', "", xml), "xl/workbook.xml")
    with pytest.raises(EpisodicError, match=f"has no tab {tab}"):
        read_workbook(path)


def test_foreign_workbook_is_rejected(path):
    openpyxl.Workbook().save(path)
    with pytest.raises(EpisodicError, match="not a workbook that episodic wrote"):
        read_workbook(path)


# Overrides the `engine` fixture, so that LibreOffice runs the real conversion.
@pytest.mark.parametrize(
    "engine", ["ironcalc", pytest.param("libreoffice", marks=pytest.mark.slow)]
)
def test_verify_names_wrong_caches(model, path, engine, run, request):
    if engine == "libreoffice":
        request.getfixturevalue("libreoffice")
    assert run("verify", path, "--engine", engine).code == 0
    replace_cached_values(path)
    result = run("verify", path, "--engine", engine)
    assert result.code == 1
    assert "stores 777" in result.out and "Inputs!" in result.out


@pytest.mark.parametrize(("old", "new"), [("<f>TANH(", "<f>1*TANH("), (r"<f>TANH(", "<f>SIN(")])
def test_verify_names_a_changed_formula_even_if_its_value_is_right(model, path, run, old, new):
    sheet_number = openpyxl.load_workbook(path, read_only=True).sheetnames.index("L1") + 1
    edit_xml(
        path,
        lambda xml: new.join(expand_shared_formulas(xml).rsplit(old, 1)),
        part=f"xl/worksheets/sheet{sheet_number}.",
    )
    result = run("verify", path)
    assert result.code == 1
    assert "1 formula overwritten or changed:\n  L1!" in result.out


def test_verify_names_a_formula_overwritten_by_a_number(model, path):
    edit_workbook(path, best_layer=2)
    sheet, ((cell,),) = list_addresses(openpyxl.load_workbook(path, read_only=True), "best_layer")
    assert verify_workbook(path).changed == [f"{sheet}!{cell} holds '2' in place of a formula"]


def test_signature_of_rounding_ties_survives_cell_precision():
    inputs, target = make_smooth_table(60)
    predictor = EpisodicRegressor(1, neurons=8).fit(inputs, target).model_.predictor
    (layer,) = predictor.stack.layers
    lower = layer.weights.astype(np.float32)
    ties = (lower.astype(float) + np.nextafter(lower, np.float32(np.inf))) / 2
    rounded = np.vectorize(lambda value: float(f"{value:.15G}"))(ties)
    signatures = {
        replace(
            predictor, stack=replace(predictor.stack, layers=(replace(layer, weights=weights),))
        ).signature
        for weights in (ties, rounded)
    }
    assert len(signatures) == 1
