"""The marker beside the output layer in a table of layers."""

from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.formulas import format_row_number

_MARKER = "◄ output"


def write_output_marker(sheet: Sheet, rows: Area, column: int, output_layer: int | None) -> None:
    """Write the marker in `column`, beside `rows`, which has one row per layer."""
    formula = t'IF({format_row_number(rows)}={Name.OUTPUT_LAYER},"{_MARKER}","")'
    values = [_MARKER if index + 1 == output_layer else "" for index in range(rows.height)]
    cells = sheet.get_area(rows.top, column, rows.height)
    sheet.write_formula(cells, formula, values, styles.REMARK)
