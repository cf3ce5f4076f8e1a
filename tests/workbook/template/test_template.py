"""The template: pasted data, recalculated by an engine, against the same fit in Python."""

import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from support.portability import find_workbook_violations
from support.tables import make_smooth_table
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    to_cell_entries,
)

from episodic import EpisodicError, read_workbook
from episodic.model.limits import MAX_LINEST_COLUMNS, MAX_TEMPLATE_COLUMNS
from episodic.model_selection.splits import Role
from episodic.workbook.grid.engines import convert_with_libreoffice
from episodic.workbook.template.design import Fault, TemplateSize
from episodic.workbook.template.fit import assign_roles
from episodic.workbook.template.write import plan_template, write_template
from episodic.workbook.verification.verify import verify_workbook

SIZE = TemplateSize(rows=60, columns=5)
X, Y = make_smooth_table(61)
TABLE = pd.concat([Y, X], axis=1)[:50]


@pytest.fixture(scope="module")
def empty_path(tmp_path_factory):
    write_template(path := tmp_path_factory.mktemp("template") / "empty.xlsx", *SIZE)
    return path


def to_rows(table):
    """Return the headings and the rows of `table`, with None for a blank."""
    return [list(table), *table.astype(object).where(table.notna(), None).to_numpy().tolist()]


def paste_rows(empty_path, path, rows, **changes):
    shutil.copy(empty_path, path)
    edit_workbook(path, data_cells=to_cell_entries(pd.DataFrame(rows, dtype=object)), **changes)


@pytest.mark.slow
def test_empty_template_is_portable_and_shows_no_error(empty_path, engine):
    sheet = RecalculatedWorkbook(empty_path, engine)
    assert sheet["data_status"] == Fault.NO_DATA
    assert sheet.find_errors() == []
    assert sheet.read_grid("data_inputs").shape == SIZE
    assert sheet.read_grid("data_target").shape == (SIZE.rows, 1)
    assert not list(find_workbook_violations(empty_path))
    cached = openpyxl.load_workbook(empty_path, read_only=True, data_only=True)
    assert cached["Data"]["A3"].value == Fault.NO_DATA


def test_untidy_table_gives_the_fit_of_python(empty_path, path, engine):
    table = pd.concat([Y, X], axis=1)[:60].sort_values("y").astype(object)
    table.insert(2, "constant", 0.1)
    table["a copy"] = table.a + 1e6
    table.iloc[3, 1], table.iloc[6, 3], table.iloc[8, 4] = None, "n/a", True
    table.iloc[10, 0], table.iloc[11] = "unknown", None
    cases = X[:3].assign(constant=0.1)[["a", "constant", "b", "c"]].assign(**{"a copy": X.a + 1e6})
    cases.iloc[1, 0], cases.iloc[2, 2] = np.nan, 1e9
    paste_rows(empty_path, path, to_rows(table), predict_inputs=to_cell_entries(cases))
    sheet, model = RecalculatedWorkbook(path, engine), read_workbook(path)
    assert sheet["data_status"] == "Fitted y. Inputs: 4. Rows: 50 training and 8 validation."
    warnings = sheet.get_value("Summary", "A5")
    assert all(text in warnings for text in ("not a number: 1 ", "no numbers: 1 ", "mean: 2 "))
    assert "Skipped 1 row without a numeric target." in read_workbook(path).notes_
    notes = sheet.read_column("Predict", "Note")
    assert notes[1:4] == ["Mean used for a blank", "Outside the data's range", None]
    assert_sheet_agrees(sheet, model, cases)


def test_first_layer_is_linear_regression_and_later_layers_improve_on_it(empty_path, path):
    paste_rows(empty_path, path, to_rows(TABLE))
    model, training = read_workbook(path), TABLE[assign_roles(len(TABLE)) == Role.TRAINING]
    linear = LinearRegression().fit(training[list(X)], training.y)
    np.testing.assert_allclose(next(model.staged_predict(X)), linear.predict(X), rtol=1e-4)
    new_inputs, expected = make_smooth_table(300, seed=1)
    assert 1 - model.score(new_inputs, expected) < (1 - linear.score(new_inputs, expected)) / 2


def test_small_table_without_noise_is_fitted_closely(empty_path, path):
    table = pd.DataFrame({"x": np.linspace(-2, 2, 30)}).eval("y = x**4 - 3 * x**2")
    paste_rows(empty_path, path, to_rows(table[["y", "x"]]))
    assert read_workbook(path).score(table[["x"]], table.y) > 0.99


def test_controls_and_default_headings_are_read_back(empty_path, path):
    rows = [["", "", "b"], *to_rows(TABLE[["y", "a", "b"]])[1:]]
    cases = X[:3][["a", "b"]].rename(columns={"a": "Input 1"})
    changes = {
        "layer_override": 3,
        "ridge_strength": 0,
        "step_position_2": 1,
        "neuron_weights_3": 2,
    }
    paste_rows(empty_path, path, rows, predict_inputs=to_cell_entries(cases), **changes)
    model = read_workbook(path)
    assert (model.output_layer_, model.model_.target.names) == (3, ("Target",))
    assert_sheet_agrees(RecalculatedWorkbook(path), model, cases)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        (to_rows(TABLE.assign(d=1, e=2, f=3)), Fault.TOO_MANY_COLUMNS),
        (to_rows(pd.concat([Y, X], axis=1)), Fault.TOO_MANY_ROWS),
        (to_rows(TABLE)[1:], Fault.NO_HEADINGS),
        (to_rows(TABLE.rename(columns={"b": " A"})), Fault.REPEATED_HEADING),
        (to_rows(TABLE[:9]), Fault.TOO_FEW_ROWS),
        (to_rows(TABLE.assign(y="yes")), Fault.TOO_FEW_ROWS),
        (to_rows(TABLE.assign(a=TABLE.a * 1e200)), Fault.HUGE_NUMBER),
        (to_rows(TABLE.assign(y=0.1)), Fault.CONSTANT_TARGET),
        (to_rows(TABLE.assign(a="text", b=0, c=None)), Fault.NO_USABLE_INPUT),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_fault_has_the_same_message_in_the_sheet_and_in_python(empty_path, path, rows, fault):
    paste_rows(empty_path, path, rows, predict_inputs=1)
    sheet, expected = RecalculatedWorkbook(path), fault.format_message(SIZE)
    assert sheet["data_status"] == expected
    assert (sheet["predict_outputs"], sheet["layer_mse"], sheet.find_errors()) == (None, None, [])
    with pytest.raises(EpisodicError) as error:
        read_workbook(path)
    assert str(error.value).endswith(expected)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"ridge_strength": -1}, Fault.BAD_RIDGE_STRENGTH),
        ({"layer_override": 7}, Fault.BAD_OVERRIDE),
    ],
)
def test_invalid_control_stops_the_fit(empty_path, path, changes, fault):
    paste_rows(empty_path, path, to_rows(TABLE), **changes)
    sheet = RecalculatedWorkbook(path)
    assert (sheet["data_status"], sheet.find_errors()) == (fault, [])
    with pytest.raises(EpisodicError, match=r"Summary!B\d+"):
        read_workbook(path)


@pytest.mark.slow
@settings(max_examples=6, phases=[Phase.generate])
@given(
    row_count=st.integers(10, SIZE.rows),
    column_count=st.integers(1, SIZE.columns),
    magnitude=st.sampled_from([1e-30, 1e-6, 1, 1e12, 1e25]),
    blank_fraction=st.sampled_from([0, 0.3]),
)
def test_any_numeric_table_gives_the_fit_of_python(
    empty_path, tmp_path_factory, row_count, column_count, magnitude, blank_fraction
):
    rng, path = np.random.default_rng(row_count), tmp_path_factory.mktemp("case") / "filled.xlsx"
    inputs = pd.DataFrame(rng.lognormal(size=(row_count, column_count))).add_prefix("x")
    y = magnitude * np.sin(inputs.sum(axis=1))
    inputs = (magnitude * inputs).mask(rng.random(inputs.shape) < blank_fraction)
    cases = inputs.fillna(0)[:5]
    rows = to_rows(pd.concat([y.rename("y"), inputs], axis=1))
    paste_rows(empty_path, path, rows, predict_inputs=to_cell_entries(cases))
    assert_sheet_agrees(RecalculatedWorkbook(path), read_workbook(path), cases)


@pytest.mark.slow
def test_commands_work_on_a_copy_saved_by_libreoffice(empty_path, path, run, libreoffice):
    paste_rows(empty_path, path, to_rows(TABLE), predict_inputs=to_cell_entries(X[:3]))
    saved = convert_with_libreoffice(path, path.parent / "saved", "xlsx")
    assert run("verify", saved).code == run("layers", saved).code == 0
    X[:3].to_csv("new.csv", index=False)
    assert run("predict -o scored.csv", saved, "new.csv").code == 0
    column = openpyxl.load_workbook(saved, read_only=True, data_only=True)["Predict"]["A5:A7"]
    expected = [cell.value for (cell,) in column]
    np.testing.assert_allclose(pd.read_csv("scored.csv").predicted_y, expected, rtol=1e-9)
    assert run("export --format sql -o model.sql", saved).code == 0
    assert "is a template" in run("update -o updated.xlsx", saved).err
    assert run("fit --target y --layers 1 --trainer least-squares -o fit.xlsx", saved).code == 0
    assert sum(read_workbook("fit.xlsx").model_.report.split.counts) == len(TABLE)

    edit_workbook(saved, layer_mse=0)
    findings = verify_workbook(saved)
    assert findings.changed and findings.disagreeing


@pytest.mark.slow
def test_fit_follows_deletions_and_insertions_in_libreoffice(empty_path, path, recalculating_calc):
    calc = recalculating_calc
    calc.open(empty_path)
    area = calc.area("data_cells")
    calc.enter(area, to_rows(TABLE))
    calc.delete(area[1:11, 0], "ROWS")
    calc.delete(area[0, 1], "COLUMNS")
    calc.cut(area[:41, 2], area[0, 4])
    assert calc["data_status"] == "Fitted y. Inputs: 2. Rows: 35 training and 5 validation."
    calc.save(path)
    assert not verify_workbook(path)
    calc.insert(area[0, 0], "COLUMNS")
    assert calc["data_status"] == Fault.MOVED_CELLS


@pytest.mark.parametrize("option", ["--rows 19", "--rows 5001", "--columns 0", "--columns 17"])
def test_command_states_its_limits(run, option):
    result = run(f"template -o template.xlsx {option}")
    assert result.code and " to " in result.err


def test_smallest_template_fits(run, tmp_path, path):
    assert run("template -o small.xlsx --rows 20 --columns 1").code == 0
    rows, cases = to_rows(TABLE[["y", "a"]][:20]), X[["a"]][:2]
    paste_rows(tmp_path / "small.xlsx", path, rows, predict_inputs=to_cell_entries(cases))
    assert_sheet_agrees(RecalculatedWorkbook(path), read_workbook(path), cases)


def test_widest_template_stays_within_the_column_limit_of_linest():
    sheets = plan_template(TemplateSize(20, MAX_TEMPLATE_COLUMNS))
    widths = [run.array.width for sheet in sheets for run in sheet.runs if run.array]
    assert max(widths) <= MAX_LINEST_COLUMNS
