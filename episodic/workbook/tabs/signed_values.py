"""Cells that display a signed change."""

import re
from typing import Any

from episodic.expressions.cell_formulas import Formula
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.grid.styles import Style


def write_signed_values(
    sheet: Sheet, cells: Area, formula: Formula, values: Any, style: Style
) -> None:
    """Write `formula` with an explicit sign, which is omitted if the value displays as zero."""
    sheet.write_formula(cells, formula, values, style.signed)
    number_format = (style.num_format or "General").split(";")[-1]
    fixed_point = re.fullmatch(r'(?:"[^"]*")?[#,]*0\.?(0*)(%?)(?:"[^"]*")?', number_format)
    if cells and fixed_point:
        decimals = len(fixed_point[1]) + 2 * len(fixed_point[2])
        rounds_to_zero = t"ABS(N({cells.row_reference}))<5E-{decimals + 1}"
        sheet.add_conditional_format(
            cells, rounds_to_zero, Style(num_format=f"{number_format};{number_format}")
        )
