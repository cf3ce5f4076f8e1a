"""The exported scoring tab, recalculated in IronCalc and LibreOffice."""

import re
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from export_models import EXAMPLES, draw_models, get_example, get_wide_model
from hypothesis import given, settings
from support.exports import (
    assert_outputs_equal,
    build_entries,
    list_cell_rows,
    predict_in_python,
    read_frame,
    read_named_areas,
    score_in_sheet,
)
from support.portability import find_workbook_violations
from support.workbooks import read_parts

from episodic.workbook.grid.area import Area
from episodic.workbook.grid.engines import IronCalc


def assert_sheet_matches_python(model, rows, path, engine="ironcalc"):
    result = score_in_sheet(model, rows, path, engine)
    assert_outputs_equal(result.iloc[:, :-1], predict_in_python(model, rows))


@pytest.mark.parametrize("name", EXAMPLES)
def test_fitted_model_matches_python(name, path):
    estimator, rows = get_example(name)
    assert_sheet_matches_python(estimator.model_, rows, path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two_targets", "four_classes", "daily_forecast"])
@pytest.mark.parametrize("engine", ["libreoffice"], indirect=True)
def test_fitted_model_matches_python_in_libreoffice(name, path, engine):
    estimator, rows = get_example(name)
    assert_sheet_matches_python(estimator.model_, rows, path, engine)


@settings(max_examples=5)
@given(draw_models())
def test_random_model_matches_python(tmp_path_factory, example):
    assert_sheet_matches_python(*example, tmp_path_factory.mktemp("sheet") / "model.xlsx")


@pytest.mark.slow
def test_constants_of_a_wide_model_continue_in_hidden_rows(path, monkeypatch):
    monkeypatch.setattr("episodic.export.scoring_sheet.MAX_COLUMNS", 800)
    model, rows = get_wide_model(neuron_count=20)
    assert_sheet_matches_python(model, rows[:3], path)
    assert read_named_areas(path)[0].top > 9


@pytest.mark.parametrize("name", ["lists_and_words", "monthly_forecast"])
def test_formulas_use_no_other_tab_no_name_and_no_new_function(name, path):
    get_example(name)[0].export(path, share_labels="all")
    assert list(find_workbook_violations(path)) == []
    parts = read_parts(path)
    assert re.findall(rb'<definedName name="(\w+)"', parts["xl/workbook.xml"]) == [
        b"predict_inputs",
        b"predict_outputs",
    ]
    assert parts["xl/workbook.xml"].count(b"<sheet ") == 1
    formulas = re.findall(rb"<f[^>]*>([^<]+)</f>", parts["xl/worksheets/sheet1.xml"])
    assert formulas and not re.search(rb"!|predict_|O'Hare", b" ".join(formulas))


def test_typical_case_has_cached_values(path):
    estimator, _ = get_example("numeric_codes")
    estimator.export(path, share_labels="all")
    tab = openpyxl.load_workbook(path, data_only=True).active
    row = pd.DataFrame({"store_id": [tab["B7"].value], "x": [tab["C7"].value]})
    assert tab["D7"].value == pytest.approx(estimator.predict(row)[0], 1e-9)


def test_notes_name_the_input(path):
    get_example("numeric_codes")[0].export(path, share_labels="all")
    inputs, outputs = read_named_areas(path)
    rows = [[120, 0], [120, None], [7, 0], [120, 50], [120, "high"], [None, None]]
    book = IronCalc(path, build_entries(inputs, rows))
    notes = read_frame(book, outputs[:6, -1].shift_by(right=1))[0]
    assert [note.split(".")[0] for note in notes] == [
        "",
        "Blank: x",
        "Unknown: store_id",
        "Out of range: x",
        "No prediction: x is not a number",
        "",
    ]
    predictions = read_frame(book, outputs[:6, 0])[0]
    assert [value == "" for value in predictions] == [False] * 4 + [True] * 2


@pytest.mark.slow
def test_tabs_of_two_models_work_in_another_document(recalculating_calc, tmp_path):
    calc = recalculating_calc
    budget, copies = calc.create(), []
    for top, name in ((0, "regressor"), (20, "two_classes")):  # both tabs have the same name
        estimator, rows = get_example(name)
        estimator.export(path := tmp_path / f"{name}.xlsx", share_labels="all")
        inputs, outputs = read_named_areas(path)
        tab = calc.import_tab(path, inputs.sheet)
        path.unlink()
        cells = Area(budget, top, 0, 12, inputs.width)
        links = [
            [f'=IF({address}="";"";{address})' for address in row]
            for row in (
                [f"${cell.location.replace('!', '.')}" for cell in r.cells] for r in cells.rows
            )
        ]
        calc.enter(replace(inputs, sheet=tab), links)
        copies.append((estimator.model_, rows[7:19], cells, replace(outputs, sheet=tab)[:12, :]))
    for model, rows, cells, _ in copies:
        calc.enter(cells, list_cell_rows(model, rows))
    for model, rows, _, outputs in copies:
        assert_outputs_equal(pd.DataFrame(calc.values(outputs)), predict_in_python(model, rows))


@pytest.mark.slow
def test_rows_can_be_filled_down_sorted_and_deleted(recalculating_calc, path):
    calc, (estimator, _) = recalculating_calc, get_example("numeric_codes")
    estimator.export(path, share_labels="all")
    inputs, outputs = read_named_areas(path)
    calc.open(path)
    table = Area(inputs.sheet, inputs.top, 0, 110, calc.used(inputs.sheet).width)
    calc.fill_down(table[99:, :])
    cases = pd.DataFrame({"store_id": 100 + np.arange(110) % 40, "x": np.linspace(-2, 2, 110)})
    calc.enter(inputs, cases.to_numpy().tolist())
    calc.sort(table, inputs.left + 1)
    calc.delete(table[:3, :], "ROWS")
    actual = pd.DataFrame(calc.values(replace(outputs, height=107)))
    assert_outputs_equal(actual, predict_in_python(estimator.model_, cases[::-1][3:]))
