"""A layer's reduction of the previous MSE, as a percentage and as a live sentence."""

import math
from typing import NamedTuple

from episodic.expressions.cell_formulas import Formula
from episodic.model_selection.splits import Role
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.sheet import format_less_equal
from episodic.workbook.grid.styles import Style
from episodic.workbook.tabs.formulas import format_if_chain
from episodic.workbook.tabs.layer.tab import LayerTab, SummaryCell
from episodic.workbook.tabs.learning.training_log import write_naive_mse

_TOLERANCE = 1e-10  # an MSE below this fraction of the target variance counts as zero


class NumberCell(NamedTuple):
    cell: Area
    value: float  # NaN where the cell holds no number


def write_previous_mse(tab: LayerTab, cell: Area, role: Role) -> NumberCell:
    """Write the previous layer's MSE or, for the first layer, that of predicting the mean."""
    model = tab.model
    if tab.previous:
        tab.previous.write_mse(tab.sheet, cell, role, styles.FORMULA)
        return NumberCell(cell, model.scores.mses[tab.number - 2, role])
    if model.traces:
        return NumberCell(cell, write_naive_mse(tab.inputs, tab.sheet, cell, role))
    naive = model.report.baseline_mses[-1, role]
    tab.sheet.write_values(cell, naive, styles.STORED.with_error_format(model.layer_mses))
    return NumberCell(cell, naive)


def compute_error_reduction(
    tab: LayerTab, before: NumberCell, after: NumberCell
) -> tuple[Formula, float]:
    """Return the formula and value, in whole percent; "" and NaN if `before` is negligible."""
    floor = _TOLERANCE * tab.model.target.variance
    percent = t"INT(100.5-100*{after.cell}/{before.cell})"
    is_negligible = format_less_equal(before.cell, t"{_TOLERANCE:G}*{tab.inputs.target.variance}")
    formula = t'IF(COUNT({before.cell},{after.cell})<2,"",IF({is_negligible},"",{percent}))'
    if before.value > floor and math.isfinite(after.value):
        return formula, math.floor(100.5 - 100 * after.value / before.value)
    return formula, math.nan


def write_reduction_summary(
    tab: LayerTab, cell: Area, before: NumberCell, after: NumberCell, style: Style
) -> SummaryCell:
    baseline = f"the error that layer {tab.number - 1} left."
    if not tab.previous:
        baseline = "the error of guessing the average."
    reduction, percent = compute_error_reduction(tab, before, after)
    # (condition, its current value, text with {} for the percentage); the first true one applies.
    outcomes = [
        (t"COUNT({after.cell})=0", math.isnan(after.value), "Has no MSE to compare."),
        (t"COUNT({before.cell})=0", math.isnan(before.value), "Has no earlier MSE to beat."),
        (t"ISTEXT({reduction})", math.isnan(percent), "Had no error left to remove."),
        (t"{reduction}>99", percent > 99, f"Removed over 99% of {baseline}"),
        (t"{reduction}>0", percent > 0, f"Removed {{}}% of {baseline}"),
        (t"{reduction}=0", percent == 0, f"Hardly changed {baseline}"),
        (t"{reduction}<-100", percent < -100, f"More than doubled {baseline}"),
    ]
    default_text = f"Added {{}}% to {baseline}"

    def format_text_formula(text: str) -> Formula:
        prefix, field, suffix = text.partition("{}")
        return t'"{prefix}"&ABS({reduction})&"{suffix}"' if field else t'"{text}"'

    branches = [(condition, format_text_formula(text)) for condition, _, text in outcomes]
    formula = format_if_chain(branches, format_text_formula(default_text))
    current_text = next((text for _, is_true, text in outcomes if is_true), default_text).format(
        abs(percent)
    )
    return SummaryCell(tab.sheet.write_formula(cell, formula, current_text, style), current_text)
