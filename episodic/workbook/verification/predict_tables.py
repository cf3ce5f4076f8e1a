"""Locates the prediction rows on Predict and its copies, including filled-down rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from episodic.workbook.grid.area import Area
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.formats_2_and_3 import locate_input_columns
from episodic.workbook.reading.template import list_predict_columns
from episodic.workbook.schema import Name
from episodic.workbook.verification.columns import FormulaColumn


class PredictTable(NamedTuple):
    sheet: str
    top: int  # the row below the headings
    rows: list[int]  # indices of the rows with formulas; inserted rows have none
    inputs: list[int]  # column indices
    outputs: list[int]  # column indices

    def contains_area(self, area: Area) -> bool:
        return area.sheet == self.sheet and area.bottom > self.top

    @property
    def bottom(self) -> int:
        return self.rows[-1] + 1 if self.rows else self.top


def find_predict_tables(
    cells: CellReader, names: list[str], columns: Sequence[FormulaColumn]
) -> list[PredictTable]:
    """Return Predict's table, then its copies; [] if its rows were deleted or headers changed."""
    if Name.PREDICT_HEADINGS in cells:
        inputs = locate_input_columns(cells, names)
        headings = Name.PREDICT_HEADINGS
    else:
        headings = Name.INPUT_COLUMNS  # in format 1
        inputs = [column.left for column in cells.get_area(headings).columns]
    if inputs is None or not cells.has_name(Name.PREDICT_OUTPUTS):
        return []
    top, output_area = cells.get_area(headings).bottom, cells.get_area(Name.PREDICT_OUTPUTS)
    formula_columns = {
        column.area.left for column in columns if column.area.sheet == output_area.sheet
    }
    outputs = [column.left for column in output_area.columns if column.left in formula_columns]

    def read_titles(tab: str) -> list[Any]:
        return [cells.saved.get_value(tab, top - 1, left) for left in [*inputs, *outputs]]

    copies = [
        tab.title
        for tab in cells.book.worksheets
        if tab.title != output_area.sheet
        and read_titles(tab.title) == read_titles(output_area.sheet)
    ]
    tables = [
        PredictTable(
            tab, top, _find_formula_rows(cells, tab, top, output_area.left), inputs, outputs
        )
        for tab in [output_area.sheet, *copies]
    ]
    # A copy without formulas holds pasted values, and is not verified.
    return tables[:1] + [copy for copy in tables[1:] if copy.rows]


def get_template_table(cells: CellReader) -> PredictTable:
    """Return a template's Predict table, whose rows are fixed."""
    area = cells.get_area(Name.PREDICT_OUTPUTS)
    inputs = [column.left for column in list_predict_columns(cells)]
    return PredictTable(area.sheet, area.top, [*range(area.top, area.bottom)], inputs, [area.left])


def _find_formula_rows(cells: CellReader, tab: str, top: int, left: int) -> list[int]:
    return [
        row_index
        for row_index, row in enumerate(cells.saved.read_rows(tab)[top:], start=top)
        if any(cell.formula and column >= left for column, cell in row.items())
    ]


def extend_to_all_rows(
    columns: Sequence[FormulaColumn], tables: Sequence[PredictTable]
) -> Iterator[FormulaColumn]:
    """Yield `columns`, with Predict's extended to added rows and repeated for each copy."""
    for column in columns:
        area = column.area
        if not (tables and tables[0].contains_area(area)):
            yield column
            continue
        for table in tables:
            bottom = max(table.bottom, area.bottom if table is tables[0] else 0)
            yield replace(column, area=Area(table.sheet, table.top, area.left, bottom - table.top))
