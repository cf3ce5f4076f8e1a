"""verify reports real faults without false positives, in every format."""

import re
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.formula.translate import Translator
from openpyxl.worksheet.formula import DataTableFormula
from support.tables import make_smooth_table
from support.workbooks import RecalculatedWorkbook, edit_xml, expand_shared_formulas, read_parts

from episodic import EpisodicError, EpisodicRegressor, GaussNewton, read_workbook
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.formula_text import FormulaPattern, compute_formula_checksum
from episodic.workbook.grid.ironcalc_copy import write_ironcalc_copy
from episodic.workbook.grid.saved_book import SavedBook
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_smooth_table(40)
TINY = {"layers": 1, "trainer": GaussNewton(neurons=1), "folds": 0}
FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1" / "no-data.xlsx"


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    path = tmp_path_factory.mktemp("verify") / "model.xlsx"
    EpisodicRegressor(**TINY).fit(X, Y).to_excel(path, predict_rows=5)
    return path


@pytest.fixture(params=[1, 3], ids="format {}".format)
def cells(request, current, path):
    shutil.copy(FORMAT_1 if request.param == 1 else current, path)
    return CellReader(path)


def get_address(cell):
    return cell.location.partition("!")[2]


def get_sheet_part(path, tab):
    return f"xl/worksheets/sheet{CellReader(path).book.sheetnames.index(tab) + 1}.xml"


def edit_cells(path, area, change):
    """In the XML, so that stored values stay. `change` maps a cell's content to another."""
    pattern = re.compile(rf'(<c r="(?:{"|".join(map(get_address, area.cells))})"[^>]*>)(.*?)</c>')
    edit_xml(
        path,
        lambda xml: pattern.sub(
            lambda cell: f"{cell[1]}{change(cell[2])}</c>", expand_shared_formulas(xml)
        ),
        get_sheet_part(path, area.sheet),
    )


def find_neuron_column(cells):
    rows = cells.saved.read_rows("L1")
    positions = [
        (left, top)
        for top, row in enumerate(rows)
        for left, cell in row.items()
        if (cell.formula or "").startswith("=TANH(")
    ]
    left = max(positions, key=lambda position: position[1])[0]
    tops = [top for column_index, top in positions if column_index == left]
    bottom = top = tops[-1]
    while top - 1 in tops:
        top -= 1
    return Area("L1", top, left, bottom - top + 1)


def strip_formula(content):
    return re.sub("<f>.*</f>", "", content)


CHANGES = {
    "typed over": strip_formula,
    "cleared": lambda content: "",
    "changed": lambda content: content.replace("</f>", "*1</f>"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_modified_first_and_last_formulas_are_reported(cells, path, change):
    column = find_neuron_column(cells)
    for cell in (column[0, :], column[-1, :]):
        edit_cells(path, cell, CHANGES[change])
    reported = {line.split()[0] for line in verify_workbook(path).changed}
    assert reported == {column[0, :].location, column[-1, :].location}


@pytest.mark.parametrize("change", CHANGES)
def test_modified_single_formula_is_reported(cells, path, change):
    cell = cells.get_area("best_layer")
    if change == "changed" and cells.read_number(cells.get_area("format_version")) == 1:
        # Format 1 has no record of its formulas, so only a changed result shows.
        edit_cells(path, cell, lambda content: content.replace("</f>", "+1</f>"))
        assert verify_workbook(path).disagreeing[0].startswith(cell.location)
    else:
        edit_cells(path, cell, CHANGES[change])
        assert [line.split()[0] for line in verify_workbook(path).changed] == [cell.location]


def test_a_column_pasted_as_values_is_named(cells, path):
    column = find_neuron_column(cells)
    edit_cells(path, column, strip_formula)
    reported = {line.split()[0] for line in verify_workbook(path).changed}
    assert reported == {cell.location for cell in column.cells}


@pytest.mark.slow
def test_a_second_process_finds_the_same_faults(cells, path, monkeypatch):
    column = find_neuron_column(cells)
    edit_cells(path, column[0, :], CHANGES["changed"])
    edit_cells(path, column[1, :], lambda old: re.sub("<v>.*</v>", "<v>777</v>", old))
    serial_findings = verify_workbook(path)
    assert serial_findings.changed and serial_findings.differing
    monkeypatch.setattr("episodic.workbook.verification.verify.MIN_PARALLEL_FORMULAS", 0)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert verify_workbook(path) == serial_findings


def test_uniformly_changed_column_is_detected_by_probes(cells, path):
    """The empty rows store nothing that could differ."""
    column = cells.get_area("predict_outputs")[:, 0]
    edit_cells(path, column, lambda old: re.sub("<f>(.*)</f>", r'<f>IFERROR(1.001*\1,"")</f>', old))
    findings = verify_workbook(path)
    assert not findings.differing and "made-up case" in findings.disagreeing[0]


def test_user_notes_and_data_tables_are_not_reported(cells, path, tmp_path):
    book = openpyxl.load_workbook(path)
    book["Predict"]["A2"] = "Ask Dana before you change this."
    notes = (
        cells.get_area("model_notes") if cells.has_name("model_notes") else Area("Summary", 1, 0)
    )
    book[notes.sheet][get_address(notes)] = "Checked in March."
    tab = book.create_sheet("What if", 0)
    tab["A1"], tab["B1"], tab["A2"] = 1, "=A1*best_layer", 2
    tab["B2"] = DataTableFormula("B2:B2", r1="A1")
    book.save(path)
    findings = verify_workbook(path)
    assert (findings.changed, findings.disagreeing) == ([], [])
    assert all("stores no value" in line for line in findings.differing)  # openpyxl drops them


def test_shared_formulas_are_not_reported(cells, path, tmp_path):
    write_ironcalc_copy(path, shared := tmp_path / "shared.xlsx")
    workbook_xml = read_parts(path)["xl/workbook.xml"].decode()
    if "filled_cells" in workbook_xml:
        edit_xml(shared, lambda xml: workbook_xml, "xl/workbook.xml")
    assert SavedBook(shared).read_rows("L1") == cells.saved.read_rows("L1")
    assert not verify_workbook(shared)


def test_a_model_saved_as_ods_or_without_names_is_explained(cells, path):
    with pytest.raises(EpisodicError, match=r"saved as \.ods.*save it as an Excel workbook"):
        verify_workbook(Path(shutil.copy(path, path.with_suffix(".ods"))))
    edit_xml(
        path, lambda xml: re.sub("<definedNames>.*</definedNames>", "", xml), "xl/workbook.xml"
    )
    with pytest.raises(EpisodicError, match="has lost its defined names"):
        verify_workbook(path)


@pytest.mark.parametrize("change", ["filled down", "copied"])
def test_format_1_row_that_refers_to_another_row_is_reported(path, change):
    book, cells = openpyxl.load_workbook(FORMAT_1), CellReader(FORMAT_1)
    tab, inputs = book["Predict"], cells.get_area("predict_inputs")
    typical = cells.read_values(cells.get_area("input_columns"))[3]
    if change == "copied":
        tab, row = book.copy_worksheet(tab), inputs.top + 1
    else:
        row = inputs.bottom + 1
        for cell in tab[row - 1]:
            if cell.data_type == "f":
                below = cell.offset(row=1)
                below.value = Translator(cell.value, cell.coordinate).translate_formula(
                    below.coordinate
                )
    for column, value in enumerate(typical, start=inputs.left + 1):
        tab.cell(row, column, value)
    book.save(path)
    assert re.match(rf"{tab.title}![A-Z]+{row} gives", verify_workbook(path).disagreeing[0])


def test_escape_sequences_in_names_and_labels_round_trip(path, engine):
    labels = ["a_x000D_b", "a\rb", "a_x005F_b", "a_b"]
    x = pd.DataFrame({"Wow!Q1": X.a, "kind_x000D_": labels * 10})
    y = (X.a + [0, 10, 20, 30] * 10).rename("Wow!Q2")
    rows = pd.concat([x, x[:4]], ignore_index=True)
    model = EpisodicRegressor(**TINY).fit(rows, y.reindex(rows.index))
    model.to_excel(path, predict_rows=4)
    assert read_workbook(path).predict(x) == pytest.approx(model.predict(x))
    predictions = RecalculatedWorkbook(path, engine).read_grid("predict_outputs")[:, 0]
    assert predictions.tolist() == pytest.approx(model.predict(x[:4]))
    findings = verify_workbook(path, engine)
    assert not findings, findings
    charts = "".join(xml.decode() for name, xml in read_parts(path).items() if "charts/" in name)
    assert "Wow" in charts and not re.search("<c:f>[^<]*Wow", charts)


TERMS = ["$A9", "B$9", "c_9", "'L1'!C10", "L2!$D8:$E9", "LOG10(F9)", '"G9{0}"', "SUM(9:10)", "1E9"]


@given(st.lists(st.sampled_from(TERMS), min_size=1), st.integers(0, 2000))
def test_formula_pattern_fills_down_like_openpyxl(terms, row_offset):
    formula = "=" + "+".join(terms)
    filled = Translator(formula, "A9").translate_formula(f"A{9 + row_offset}")
    assert FormulaPattern.from_formula(formula, 9).render_at_row(9 + row_offset) == filled


def test_checksum_ignores_formula_formatting():
    written = compute_formula_checksum("=IF('L1'!$A$1:$A$1>1E-09,FALSE,-1E+30)")
    assert written == compute_formula_checksum("=IF(L1!$B$2 > 0.000000001,FALSE(),-1E+030)")
    assert written != compute_formula_checksum("=IF('L1'!$A$1:$A$1>1E-08,FALSE,-1E+30)")
