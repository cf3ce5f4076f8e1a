"""A ridge regression as one LINEST, over the training rows and one penalty row per weight."""

from typing import Any

from episodic.expressions.cell_formulas import Formula
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.sheet import Sheet

_PENALTY = styles.MUTED.with_number_format("0.000;-0.000;0")


def write_penalty_rows(
    sheet: Sheet, design: Area, target: Area, penalties: list[Formula], roots: Any
) -> tuple[Area, Area]:
    """Write diag(√`penalties`) below `design`, and zeros below `target`. Return both, extended.

    `roots` has the cached value of each diagonal cell.
    """
    size = design.width
    rows = sheet.get_area(design.bottom, design.left, size, size)
    for index, (column, penalty, root) in enumerate(
        zip(rows.columns, penalties, roots, strict=True)
    ):
        sheet.write_values(column[:index, :], 0, _PENALTY)
        sheet.write_formula(column[index, :], t"SQRT({penalty})", root, _PENALTY)
        sheet.write_values(column[index + 1 :, :], 0, _PENALTY)
    zeros = sheet.get_area(target.bottom, target.left, size, target.width)
    sheet.write_values(zeros, 0, _PENALTY)
    return design.extend_to(rows), target.extend_to(zeros)


def write_linest(
    sheet: Sheet, row: Area, design: Area, target: Area, weights: Any
) -> list[Formula]:
    """Fill `row` with LINEST's result, which is in reverse order. Return each column's weight."""
    formula = t"LINEST({target},{design},FALSE)"
    sheet.write_array_formula(row, formula, weights[::-1], styles.ACTIVATION)
    return list(row.columns[::-1])
