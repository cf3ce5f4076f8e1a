"""Helpers that edit workbooks and read them through an engine."""

import io
import re
import zipfile
from functools import cached_property
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import openpyxl
import pandas as pd
from lxml import etree
from openpyxl.cell import Cell
from openpyxl.utils import rows_from_range
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.datetime import to_excel
from openpyxl.xml.constants import SHEET_MAIN_NS

from episodic.workbook.grid.engines import ENGINES
from episodic.workbook.grid.formula_text import FormulaPattern

ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A|Err:\d+")
FORMULA = re.compile(r'<c r="(\w+)"[^>]*><f\b')
_SHARED_FORMULA = re.compile(
    r'(<c r="[A-Z]+(\d+)"[^>]*>)<f t="shared" si="(\d+)"[^>]*?(?:/>|>([^<]*)</f>)'
)


def list_addresses(book, name):
    ((sheet, cells),) = book.defined_names[name].destinations
    return sheet, list(rows_from_range(cells.replace("$", "")))


def get_sheet_part(book, tab):
    return f"xl/worksheets/sheet{book.sheetnames.index(tab) + 1}.xml"


def edit_workbook(path, **changes):
    """Each change is a name's new first cell, or a dict of (row, column) to new cell.

    As on saving with openpyxl, which takes ten times as long, no formula keeps its stored value.
    """
    book = openpyxl.load_workbook(io.BytesIO(Path(path).read_bytes()), read_only=True)
    files = read_parts(path)
    scratch = openpyxl.Workbook().active
    for name, change in changes.items():
        sheet, grid = list_addresses(book, name)
        part = get_sheet_part(book, sheet)
        tab = etree.fromstring(expand_shared_formulas(files[part].decode()).encode())
        for (row, column), value in (
            change if isinstance(change, dict) else {(0, 0): change}
        ).items():
            entry = Cell(scratch, value=value)
            if isinstance(value, str) and name in ("predict_inputs", "data_rows"):
                entry.data_type = "s"
            _set_cell(tab.find("{*}sheetData"), grid[row][column], entry)
        files[part] = etree.tostring(tab)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, re.sub(rb"</f><v>[^<]*</v>", b"</f><v></v>", content))


def _set_cell(rows, address, entry):
    row = _get_or_create_child(rows, "row", str(coordinate_to_tuple(address)[0]))
    cell = _get_or_create_child(row, "c", address)
    if entry.value is None:
        row.remove(cell)
        return
    text = escape(str(entry.value))
    if entry.data_type == "s":
        kind, content = "inlineStr", f'<is><t xml:space="preserve">{text}</t></is>'
    elif entry.data_type == "f":
        kind, content = "n", f"<f>{text[1:]}</f><v></v>"
    elif entry.data_type == "e":
        kind, content = "e", f"<v>{text}</v>"
    elif entry.data_type == "d":
        kind, content = "n", f"<v>{to_excel(entry.value)}</v>"
    else:
        kind, content = entry.data_type, f"<v>{entry.value:.16g}</v>"
    opening = f'<c xmlns="{SHEET_MAIN_NS}" r="{address}" s="{cell.get("s", 0)}" t="{kind}">'
    row.replace(cell, etree.fromstring(f"{opening}{content}</c>"))


def _get_or_create_child(parent, tag, address):
    """Return the row or cell element at `address`, creating it if necessary."""
    child = parent.find(f"*[@r='{address}']")
    if child is None:
        child = etree.SubElement(parent, f"{{{SHEET_MAIN_NS}}}{tag}", r=address)
        parent[:] = sorted(parent, key=lambda element: (len(element.get("r")), element.get("r")))
    return child


def to_cell_entries(frame):
    """Return `frame` as a mapping from (row, column) to value, for `edit_workbook`."""
    rows = frame.astype(object).where(pd.notna(frame), None).itertuples(index=False)
    return {
        (row, column): value for row, cells in enumerate(rows) for column, value in enumerate(cells)
    }


def expand_shared_formulas(xml):
    """Return a tab's XML with the formula in every cell, so that any one cell can be edited."""
    patterns = {}

    def expand_formula(match):
        cell, row, index, formula = match.groups()
        if formula:
            patterns[index] = FormulaPattern.from_formula(formula, int(row))
        return f"{cell}<f>{patterns[index].render_at_row(int(row))}</f>"

    return _SHARED_FORMULA.sub(expand_formula, xml)


def read_parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edit_xml(path, change, part="xl/worksheets/sheet"):
    """Apply `change` to the XML of the matching parts, and leave the rest alone."""
    before = read_parts(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in before.items():
            archive.writestr(name, change(content.decode()) if name.startswith(part) else content)
    assert read_parts(path) != before


def replace_cached_values(path):
    edit_xml(path, lambda xml: re.sub(r"</f><v>[^<]*</v>", "</f><v>777</v>", xml))


class RecalculatedWorkbook:
    def __init__(self, path, engine="ironcalc"):
        self.path, self.entries = path, {}
        self.file = io.BytesIO(path.read_bytes())
        self.outline = openpyxl.load_workbook(self.file, read_only=True)
        self.engine = ENGINES[engine](path)

    @cached_property
    def book(self):
        return openpyxl.load_workbook(self.file)

    def get_value(self, sheet, address):
        row, column = coordinate_to_tuple(address)
        value = self.engine.get_value(sheet, row - 1, column - 1)
        return None if value == "" else value

    def read_grid(self, name):
        sheet, grid = list_addresses(self.outline, name)
        return np.array(
            [[self.get_value(sheet, cell) for cell in row] for row in grid], dtype=object
        )

    def read_numbers(self, name):
        return self.read_grid(name).astype(float)

    def __getitem__(self, name):
        return self.read_grid(name)[0, 0]

    def read_column(self, sheet, header):
        """Return the values below `header`."""
        tab = self.outline[sheet]
        top = next(
            cell for row in tab.iter_rows() for cell in row if cell.value == header and cell.font.b
        )
        return [
            self.get_value(sheet, f"{top.column_letter}{row}")
            for row in range(top.row + 1, tab.max_row + 1)
        ]

    def read_labelled_value(self, label, sheet="Summary"):
        cell = next(
            cell for (cell,) in self.outline[sheet].iter_rows(max_col=1) if cell.value == label
        )
        return self.get_value(sheet, f"B{cell.row}")

    def find_errors(self):
        """Return (sheet, address) of each formula that evaluates to an error."""
        files = read_parts(self.file)
        return [
            (tab, address)
            for tab in self.outline.sheetnames
            for address in FORMULA.findall(files[get_sheet_part(self.outline, tab)].decode())
            if ERROR.fullmatch(str(self.get_value(tab, address)))
        ]


def assert_sheet_agrees(sheet, model, X):
    """Assert that predictions, MSEs and layer selection match `model`, with no error cell."""
    outputs = sheet.read_grid("predict_outputs")[: len(X)]
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(
            outputs[:, 1:].astype(float), model.predict_proba(X), rtol=0, atol=1e-9
        )
        expected_labels = [
            str(label).upper() if isinstance(label, bool) else label
            for label in model.predict(X).tolist()
        ]
        assert outputs[:, 0].tolist() == expected_labels
    else:
        expected = model.predict(X).reshape(len(X), -1)
        scale = np.sqrt(model.model_.target.variances).max()
        np.testing.assert_allclose(
            outputs[:, : expected.shape[1]].astype(float), expected, rtol=1e-13, atol=1e-9 * scale
        )
    mses, variance = model.layer_scores_.validation_mse, model.model_.target.variance
    np.testing.assert_allclose(
        sheet.read_numbers("layer_mse")[:, 0], mses, rtol=1e-9, atol=1e-10 * variance
    )
    assert (sheet["best_layer"], sheet["output_layer"]) == (model.best_layer_, model.output_layer_)
    assert sheet.find_errors() == []
