"""Cells written a column at a time are those that XlsxWriter would write one by one."""

import io
import re

import openpyxl
import xlsxwriter
from hypothesis import example, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from support.workbooks import read_parts

from episodic.workbook.grid import styles
from episodic.workbook.grid.charts import Chart, ChartSeries
from episodic.workbook.grid.render import render
from episodic.workbook.grid.sheet import Sheet

PIECES = [
    "a",
    " ",
    "<b>",
    "&amp;",
    '"',
    "\x01",
    "\r",
    "\n",
    "_x000D_",
    "_x005F",
    "😀",
    "=1",
    "#N/A",
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
VALUES = st.lists(TEXTS | st.floats(-1e300, 1e300) | st.integers(-99, 99), min_size=1, max_size=6)


def read_cells(content):
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


@settings(max_examples=40)
@given(VALUES)
@example([True, False])
def test_cell_values_match_xlsxwriter(values):
    sheet, file = Sheet("T", "Title", "About"), io.BytesIO()
    sheet.write_values(sheet.get_area(2, 0, len(values)), values, styles.CONSTANT)
    sheet.write_formula(sheet.get_area(2, 1, len(values)), "1<2", values, styles.FORMULA)
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        tab = book.add_worksheet()
        tab.write_column(0, 0, ["Title", "About"])
        for row, value in enumerate(values, start=2):
            (tab.write_string if isinstance(value, str) else tab.write_number)(row, 0, value)
            tab.write_formula(row, 1, "1<2", None, value)
    assert read_cells(render([sheet])) == read_cells(file.getvalue())


def test_styles_row_heights_and_chart_caches_are_written():
    sheet = Sheet("T", "Title", "About")
    x = sheet.write_values(sheet.get_area(3, 0, 3), [1, None, 3], styles.WEIGHT)
    y = sheet.write_formula(sheet.get_area(3, 1, 3), x.row_reference * 2, [2, 0, 6], styles.MSE)
    sheet.write_values(y[2, 0], 7, styles.LABEL)
    sheet.heights[9] = 40
    sheet.charts.append(
        (sheet.get_area(0, 4), Chart("line", "Doubled", [ChartSeries(sheet.get_area(0, 0), x, y)]))
    )
    file = io.BytesIO(render([sheet]))
    tab = openpyxl.load_workbook(file)["T"]
    assert list(tab.values)[3:] == [(1, "=$A4*2"), (None, "=$A5*2"), (3, 7)]
    assert (tab["A4"].number_format, tab["A5"].has_style) == ("0.000", False)
    assert (tab["B5"].font.b, tab["B6"].font.b, tab.row_dimensions[10].height) == (True, False, 40)
    assert openpyxl.load_workbook(file, read_only=True)["T"].calculate_dimension() == "A1:B6"
    chart = read_parts(file)["xl/charts/chart1.xml"].decode()
    assert re.findall("<c:v>(.*?)</c:v>", chart) == ["Title", "1", "3", "2", "0", "7"]
