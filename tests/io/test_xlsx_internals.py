"""These tests fail if XlsxWriter or openpyxl changes an undocumented API that the adapter uses."""

import zipfile

import openpyxl
import pytest
import xlsxwriter

from episodic.io.region import Region
from episodic.io.xlsx_internals import (
    EscapedTextReader,
    SparseSheetParser,
    hide_last_defined_name,
    register_number_format,
)


@pytest.fixture
def workbook_path(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet("Data")
        sheet.merge_range("A1:B2", "title")
        sheet.write_formula("C5", "=1+1", workbook.add_format({"num_format": 14}), 2)
        sheet.write_blank("D5", None, workbook.add_format({"bold": True}))
        sheet.write_number("Z900", 1.5, workbook.add_format({"num_format": "0.000"}))
        workbook.add_worksheet("Text").write_string("A1", "_x000D_")
        workbook.define_name("internal", "=Data!$A$1")
        hide_last_defined_name(workbook)
        workbook.define_name("public", "=Data!$A$1")
    return tmp_path / "t.xlsx"


def test_style_index_selects_the_registered_number_format(tmp_path):
    number_formats = ["0.000", "yyyy-mm-dd"]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        indices = [register_number_format(workbook, code) for code in number_formats]
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx", read_only=True).active
    cells = [openpyxl.cell.ReadOnlyCell(sheet, 1, 1, 0, style_id=index) for index in indices]
    assert [cell.number_format for cell in cells] == number_formats


def test_only_the_last_defined_name_is_hidden(workbook_path):
    names = openpyxl.load_workbook(workbook_path).defined_names
    assert names["internal"].hidden and not names["public"].hidden


def test_sparse_parser_returns_stored_cells_and_merges(workbook_path):
    parser = SparseSheetParser(openpyxl.load_workbook(workbook_path, read_only=True)["Data"])
    assert list(parser.iter_cells()) == [
        (1, 0, "title", "General", 0),
        (5, 2, 2, "mm-dd-yy", 14),
        (900, 25, 1.5, "0.000", 164),
    ]
    assert parser.get_merged_regions() == [Region.from_bounds(1, 0, 2, 1)]


def test_reader_keeps_strings_escaped_and_locates_sheets(workbook_path):
    reader = EscapedTextReader(workbook_path, read_only=True)
    reader.read()
    assert reader.shared_strings == ["title", "_x005F_x000D_"]
    with zipfile.ZipFile(workbook_path) as archive:
        assert b'r="Z900"' in archive.read(reader.get_sheet_parts()["Data"])
