"""Data: the user's rows, their roles, and the output layer's prediction for each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from episodic.arrays import Floats
from episodic.data.parsing.columns import MAX_MAGNITUDE
from episodic.data.table import Kind
from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.expressions.nodes import Reference
from episodic.model.row_merge import describe_missing_data
from episodic.model.workbook_contents import DataRows
from episodic.model_selection.splits import Role
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import IntegrityRule, Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.inputs import HEADER_ROW, format_roles
from episodic.workbook.tabs.layer.forward_pass import NetworkCells
from episodic.workbook.tabs.raw_columns import write_raw_columns

ROWS_WATCHED_BELOW = 1000
_ROWS_ADDED = "Rows were added. Save, and run episodic update."
_NO_ROOM = "Rows below the table teach nothing. For more rows, run episodic simulate on them."
_NO_ROLE = "No {0} row has a target. Set the Role of some filled rows to {0}."


def build_data_tab(network: NetworkCells, rows: DataRows) -> tuple[Sheet, Area]:
    """Return the sheet, and the warning cell that is non-empty if rows were added."""
    model, inputs, layers = network
    subject = "Your rows" if model.has_all_rows else "A sample of your rows"
    description = (
        f"{subject}. Training rows teach the layers, validation rows choose one, and test rows do "
        "neither."
    )
    if model.traces:
        description += " Paste other values over them, and the layers learn again."
    elif not describe_missing_data(model):
        description += " To add rows, type them below, save, and run episodic update."
    sheet = Sheet("Data", "Data", description, frozen=(HEADER_ROW + 1, 2))
    block = Block(sheet, HEADER_ROW, 0, len(rows.roles))
    numbers = block.write_labels("Row", rows.numbers, styles.MUTED)
    roles = block.write_labels("Role", format_roles(rows), styles.CONSTANT)
    sheet.validations.append((roles, {"validate": "list", "source": [role.label for role in Role]}))
    raw_inputs = write_raw_columns(block, model, rows.inputs, styles.CONSTANT)
    targets = last = write_raw_columns(block, model, rows.targets, styles.CONSTANT)
    if model.traces:
        sheet.names |= {Name.DATA_INPUTS: raw_inputs, Name.DATA_TARGET: targets}
        _write_role_warning(sheet, network)
    if rows.weights is not None:
        last = _write_weights(block, network, rows.weights)
    sheet.names[Name.DATA_ROWS] = numbers.extend_to(last)
    table = sheet.names[Name.DATA_TABLE] = numbers.shift_by(down=-1).extend_to(last)

    case = t"ROW()-ROW({table[0, 0]})"
    formulas = []
    for output_index in range(layers[0].predictions.width):
        candidates = (
            t"INDEX({layer.predictions[:, output_index].span},{case})" for layer in layers
        )
        formulas.append(t'IFERROR(CHOOSE({Name.OUTPUT_LAYER},{join_formulas(",", candidates)}),"")')
    layer = model.output_layer
    values = layers[layer - 1].predicted if layer else layers[0].predicted * np.nan
    # By position, since a plain reference would follow a target that is cut and pasted.
    actual = [
        Reference(t"INDEX({Name.DATA_TABLE},{case}+1,{column.left + 1})")
        for column in targets.columns
    ]
    inputs.target.write_results(block, actual, formulas, values)

    sheet.rules += _iter_integrity_rules(
        table, [*rows.inputs.kinds.values(), *rows.targets.kinds.values()]
    )
    data_columns = table[:, 2:]
    watched_range = replace(data_columns, height=data_columns.height + ROWS_WATCHED_BELOW)
    added = (
        t"OR(ROWS({Name.DATA_TABLE})>{table.height},COUNTA({watched_range})>COUNTA({data_columns}))"
    )
    message = _NO_ROOM if model.traces else _ROWS_ADDED
    return sheet, sheet.write_formula(
        sheet.get_area(2, 0), t'IF({added},"{message}","")', "", styles.WARNING
    )


def _write_role_warning(sheet: Sheet, network: NetworkCells) -> None:
    """Warn if a short paste leaves no row on which to select the layer."""
    role, inputs = network.model.report.split.selection_role, network.inputs
    flags = inputs.validating if role == Role.VALIDATION else inputs.learns
    formula = t'IF(SUM({flags.span})=0,"{_NO_ROLE.format(role.label)}","")'
    sheet.write_formula(sheet.get_area(0, 2), formula, "", styles.WARNING)


def _write_weights(block: Block, network: NetworkCells, weights: Floats) -> Area:
    sheet, report, by_role = block.sheet, network.model.report, network.inputs.role_weights
    column = block.write_constants(report.weight_column, weights, styles.CONSTANT)
    heading = column.header_cell
    sheet.write_values(heading.shift_by(down=-1), "Row weight", styles.MUTED)
    sheet.add_range_validation(column, 0, MAX_MAGNITUDE)
    sheet.add_conditional_format(
        column,
        t"IF(ISNUMBER({column.row_reference}),{column.row_reference}<0,TRUE)",
        styles.WARNING,
    )
    total = join_formulas(",", (role_weights.span for role_weights in by_role.values()))
    selection_weights = by_role[report.split.selection_role].span
    is_unmoved = t"COLUMN({heading})-COLUMN({sheet.get_area(HEADER_ROW, 0)})={column.left}"
    is_valid = t"AND({is_unmoved},ISNUMBER(SUM({total})),SIGN(SUM({selection_weights}))=1)"
    sheet.rules.append(IntegrityRule(heading.location, is_valid))
    return column


def _iter_integrity_rules(table: Area, kinds: list[Kind]) -> Iterator[IntegrityRule]:
    """Yield rules that no column moved, no cell is an error, and no numeric column has text."""
    yield IntegrityRule(table.location, t"COLUMNS({Name.DATA_TABLE})={table.width}")
    yield IntegrityRule(table.location, t"ISNUMBER(SUM({Name.DATA_TABLE}))")
    for index, kind in enumerate(kinds, start=2):
        condition = t"COLUMN({table[0, index]})-COLUMN({table[0, 0]})={index}"
        if kind != Kind.CATEGORY:
            condition = t"AND({condition},{_format_no_text_condition(table[:, index], kind)})"
        yield IntegrityRule(table[0, index].location, condition)


def _format_no_text_condition(column: Area, kind: Kind) -> Formula:
    """Return the condition that only the header of `column` is text; "" counts as blank."""
    counts = [t"COUNT({column})", t"COUNTBLANK({column})"]
    if kind == Kind.FLAG:  # COUNT includes TRUE and FALSE in LibreOffice, but not in Excel
        counts.append(t"IF(ISNUMBER(TRUE),0,COUNTIF({column},TRUE)+COUNTIF({column},FALSE))")
    return t"{join_formulas('+', counts)}+1>=ROWS({column})"
