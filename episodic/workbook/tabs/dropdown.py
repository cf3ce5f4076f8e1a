"""Dropdown cells."""

from collections.abc import Sequence

import numpy as np

from episodic.expressions.cell_formulas import compile_formula
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block


def choose_shared_style(target_styles: Sequence[styles.Style]) -> styles.Style:
    """Return a style for a cell that displays whichever target is selected."""
    if len(set(target_styles)) > 1:
        return styles.FORMULA.with_number_format("[>=1000]#,##0;[<=-1000]-#,##0;0.000")
    return target_styles[0]


def write_dropdown(
    cell: Area, calculations: Block, choices: Area, names: Sequence[str], selected_index: int
) -> Area:
    """Make `cell` a dropdown of `choices`, whose values are `names`, and select `selected_index`.

    Return the cell with the selection's one-based position, which is 1 for an unlisted entry.
    """
    sheet = calculations.sheet
    sheet.write_values(cell, names[selected_index], styles.ENTRY.with_number_format("@").left)
    source = "=" + compile_formula(choices, sheet.name).source
    sheet.validations.append((cell, {"validate": "list", "source": source}))
    # MATCH would read * and ? in a name as wildcards.
    formula = t"IF(EXACT({choices.row_reference},{cell}),1,0)"
    values = 1 * (np.arange(len(names)) == selected_index)
    is_selected = calculations.write_formula("Chosen", formula, values, styles.MUTED)
    position = calculations.reserve_columns(["Position"])[0, :]
    formula = t"IFERROR(MATCH(1,{is_selected.span},0),1)"
    return sheet.write_formula(position, formula, selected_index + 1, styles.MUTED)
