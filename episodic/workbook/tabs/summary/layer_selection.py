"""On Summary: the output layer, the user's settings, and the workbook check."""

from episodic.expressions.cell_formulas import Formula
from episodic.model.fitted import Model
from episodic.model_selection.evaluation_text import (
    NO_OVERFITTING,
    OVERFITTING,
    OVERFITTING_UNKNOWN,
)
from episodic.uncertainty.intervals import LEVELS
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import Sheet, WatchKind
from episodic.workbook.schema import Name
from episodic.workbook.tabs.checks import BROKEN_AT, EDITED_AT, RETRAINED_AT
from episodic.workbook.tabs.evaluation import EvaluationTab
from episodic.workbook.tabs.formulas import format_if_chain

NO_LAYER = "none"
OK = "OK"
ALERT_ROW = 3
_BROKEN = (
    "BROKEN: the model cannot work as it is now at ",
    ", so it gives no predictions. Undo the change.",
)
_EDITED = (
    "EDITED: the model or its data was changed, as ",
    " shows. The results follow the edits.",
)
_BAD_OVERRIDE = "CHECK: the override is not the number of a sound layer."
_ROWS_ADDED = (
    "CHECK: rows were added on Data that the model does not count. Run episodic {} to use them."
)


def write_layer_selection(
    page: Page, model: Model, evaluation: EvaluationTab, rows_added: Area | None
) -> None:
    sheet, has_level = page.sheet, bool(model.predictor.intervals)
    best, override, output, *level, overfitting, check = page.add_section(
        "In use now", 5 + has_level
    ).rows
    hints = [
        f"The one with the lowest MSE on {model.report.split.selection_role.label} rows.",
        "Type a layer's number to use it instead.",
        "The layer behind every prediction.",
    ]
    sheet.write_values(best.extend_to(output).shift_by(right=2), hints, styles.HINT)

    lowest = evaluation.lowest.span
    best_formula = t'IFERROR(MATCH(1,{lowest},0),"{NO_LAYER}")'
    best = sheet.write_pair(
        best.top, "Best layer", model.best_layer or NO_LAYER, styles.RESULT, formula=best_formula
    )
    sheet.watch_cells(WatchKind.RESULTS, best, model.best_layer or 0)
    override = sheet.write_pair(override.top, "Override", model.override, styles.CONSTANT)
    sheet.mark_input_cells(override)
    layer_count = len(model.stack.layers)
    sheet.add_range_validation(override, 1, layer_count, "integer")
    is_valid = (
        t"AND({override}=INT({override}),{override}>0,{override}<={layer_count},"
        t"ISNUMBER({Name.LAYER_MSE.format_item_formula(override, layer_count)}))"
    )
    valid_override = t'IF(IFERROR({is_valid},FALSE),{override},"{NO_LAYER}")'
    checked_override = t'IF(ISNUMBER({override}),{valid_override},"{NO_LAYER}")'
    output_formula = t'IF({BROKEN_AT}<>"","{NO_LAYER}",IF({override}="",{best},{checked_override}))'
    output = sheet.write_pair(
        output.top,
        "Output layer",
        model.output_layer or NO_LAYER,
        styles.RESULT,
        formula=output_formula,
    )
    sheet.names |= {Name.BEST_LAYER: best, Name.LAYER_OVERRIDE: override, Name.OUTPUT_LAYER: output}

    for row in level:
        _write_level(sheet, row, model.predictor.level)
    _write_overfitting(sheet, overfitting, model, evaluation.overfits)
    _write_check(page, check, model, rows_added)


def _write_level(sheet: Sheet, row: Area, level: float) -> None:
    cell = sheet.write_pair(
        row.top, "Interval level", level, styles.ENTRY.with_number_format("0.0%")
    )
    sheet.write_hint(cell, "How often an interval on Predict should hold the true value.")
    sheet.names[Name.INTERVAL_LEVEL] = cell
    sheet.require_between(cell, LEVELS[0], LEVELS[-1])


def _write_overfitting(sheet: Sheet, row: Area, model: Model, overfits: Area | None) -> None:
    if overfits is None:
        sheet.write_pair(row.top, "Overfitting", OVERFITTING_UNKNOWN, styles.LABEL)
        return
    formula = t'IF(SUM({overfits})>0,"{OVERFITTING}","{NO_OVERFITTING}")'
    value = OVERFITTING if model.is_overfitting else NO_OVERFITTING
    cell = sheet.write_pair(row.top, "Overfitting", value, styles.LABEL, formula=formula)
    sheet.add_conditional_format(cell, t'{cell}<>"{NO_OVERFITTING}"', styles.CAUTION)


def _write_check(page: Page, row: Area, model: Model, rows_added: Area | None) -> None:
    def build_location_message(location: Area, message: tuple[str, str]) -> tuple[Formula, Formula]:
        return t'{location}<>""', t'"{message[0]}"&{location}&"{message[1]}"'

    requested_layer = t'IF({Name.LAYER_OVERRIDE}="",{Name.BEST_LAYER},{Name.LAYER_OVERRIDE})'
    branches = [
        build_location_message(BROKEN_AT, _BROKEN),
        (t"{Name.OUTPUT_LAYER}<>{requested_layer}", t'"{_BAD_OVERRIDE}"'),
    ]
    if rows_added:
        message = _ROWS_ADDED.format("simulate" if model.traces else "update")
        branches.append((t'{rows_added}<>""', t'"{message}"'))
    branches.append((t'{RETRAINED_AT}<>""', t'"{OK}"'))
    branches.append(build_location_message(EDITED_AT, _EDITED))
    formula = format_if_chain(branches, t'"{OK}"')
    value = _BAD_OVERRIDE if model.override in model.diverged_layers else OK
    check = page.sheet.write_pair(row.top, "Workbook check", value, styles.PASSED, formula=formula)
    page.sheet.names[Name.WORKBOOK_CHECK] = check
    alert = t'IF({check}="{OK}","",{check})'  # the check itself may be below the first screen
    page.sheet.write_formula(
        page.sheet.get_area(ALERT_ROW, 0), alert, "" if value == OK else value, styles.WARNING
    )
    page.sheet.add_conditional_format(check, t'{check}<>"{OK}"', styles.WARNING)
