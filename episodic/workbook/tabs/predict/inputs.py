"""The first calculations of a Predict row: parsing its inputs, and reporting their issues."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from episodic.arrays import Mask, Objects
from episodic.data.table import Kind, Table, trim_spaces
from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.expressions.functions import IF, INDEX, IS_NUMERIC, NORMALIZE_SPACES, TO_TEXT, N
from episodic.model.limits import MAX_PREDICT_ROWS
from episodic.model.row_notes import build_category_note, build_range_note, build_refusal_note
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block, Condition
from episodic.workbook.grid.sheet import FormulaHeader
from episodic.workbook.schema import Name
from episodic.workbook.tabs.layer.forward_pass import NetworkCells
from episodic.workbook.tabs.raw_columns import choose_raw_format, to_cell_values

_MAX_NOTE_LENGTH = 240
YES = "yes"  # not a number, which would look like an output if cells were shifted to the left


class ParsedInputCells(NamedTuple):
    row_read: Area  # the row that the inputs come from; empty if the cells were shifted sideways
    inputs: dict[str, Area]  # a number, text, or "" for a blank
    numbers: Area  # the numeric columns of `inputs`
    filled: Condition
    ready: Condition  # the row is predictable and the model is valid
    ready_cells: Area
    filled_cells: Area


def write_parsed_inputs(
    block: Block, network: NetworkCells, inputs: Area, table: Table
) -> ParsedInputCells:
    """Write each input, read by position from a range that encloses the input cells.

    A direct reference would follow a cell that is cut and pasted. The enclosing range does not.
    """
    sheet, encoder, column_fields = block.sheet, network.model.encoder, network.inputs.column_fields
    frame = sheet.get_area(inputs.top, inputs.left - 1, inputs.height, inputs.width + 2)
    headings = sheet.get_area(block.header_row, frame.left, 1, frame.width)
    in_column = t"COLUMN()=COLUMN({sheet.get_area(block.header_row, block.left)})"
    rows = np.arange(inputs.top, inputs.bottom) + 1
    row_read = block.write_formula(
        "Row read", t'IF({in_column},MIN(ROW({frame.row_reference})),"")', rows, styles.MUTED
    )

    block.only_if = Condition(t'{row_read.row_reference}<>""', np.ones(len(table), dtype=bool))
    cells = {}
    numbers_first = sorted(
        enumerate(encoder.columns), key=lambda entry: entry[1].kind == Kind.CATEGORY
    )
    for index, column in numbers_first:
        heading = headings[0, index + 1]
        offset = t"COLUMN({heading})-COLUMN({headings[0, 0]})+1+{format_shift_trigger(heading)}"
        position = t"IF({heading}={column_fields['name'][0, index]},{offset},NA())"
        x = INDEX(frame.row_reference, 1, sheet.get_area(block.header_row, block.left))
        values = to_cell_values(table.columns[column.name])
        if column.kind == Kind.CATEGORY:
            formula, values = NORMALIZE_SPACES(TO_TEXT(x)), list(map(trim_spaces, values))
        else:
            formula = IF(IS_NUMERIC(x), N(x), NORMALIZE_SPACES(x))
        title = FormulaHeader(
            position, index + 2, styles.CALCULATION_HEADER.with_number_format('"Column "0')
        )
        style = styles.FORMULA.with_number_format(choose_raw_format(column.kind))
        cells[column.name] = block.write_formula(title, formula, values, style)
    parsed_area = replace(row_read, left=row_read.right, width=len(cells))

    def write_flag(title: str, condition: Formula, mask: Mask) -> tuple[Area, Condition]:
        values = np.where(mask, YES, "")
        area = block.write_formula(title, t'IF({condition},"{YES}","")', values, styles.FORMULA)
        return area, Condition(t'{area.row_reference}="{YES}"', values == YES)

    filled_cells, filled = write_flag(
        "Filled in", t"COUNTBLANK({parsed_area.row_span})<{parsed_area.width}", table.filled_rows
    )
    predictor = network.model.predictor
    conditions: list[Formula] = [t"ISNUMBER({Name.OUTPUT_LAYER})"]
    if not predictor.predicts_blank_rows:
        conditions.insert(0, filled.formula)
    if numbers := parsed_area[:, : sum(kind != Kind.CATEGORY for kind in encoder.kinds.values())]:
        conditions.append(
            t"COUNT({numbers.row_reference})+COUNTBLANK({numbers.row_span})={numbers.width}"
        )
    has_output_layer = network.model.output_layer is not None
    is_ready = predictor.get_predictable_rows(table) & has_output_layer
    ready_cells, ready = write_flag("Ready", t"AND({join_formulas(',', conditions)})", is_ready)
    return ParsedInputCells(row_read, cells, numbers, filled, ready, ready_cells, filled_cells)


def format_shift_trigger(heading: Area) -> Formula:
    """Return a 0 that is recalculated when cells are inserted or deleted below `heading`.

    LibreOffice does not recalculate when cells shift within a wider range, so outputs would be
    stale. It does when a reference moves, as this one to a cell far below does.
    """
    return t"0*IFERROR(ROW({heading.shift_by(down=2 * MAX_PREDICT_ROWS)}),0)"


def write_notes(
    block: Block, network: NetworkCells, parsed: ParsedInputCells, features: Area, table: Table
) -> tuple[Area, Objects]:
    """Write a column per input that appends its issue to the previous column's text.

    Return the last column and its values.
    """
    encoder, column_fields = network.model.encoder, network.inputs.column_fields
    notes = np.full(len(table), "", dtype=object)
    previous: list[Formula] = []
    for index, column in enumerate(encoder.columns):
        x, name = parsed.inputs[column.name].row_reference, column_fields["name"][0, index]
        if encoder.list_categories(column.name):
            known = network.inputs.format_known_condition(column.name, x, features)
            issue_text = build_category_note(name, x, known)
        else:
            lowest, highest = column_fields["lowest"][0, index], column_fields["highest"][0, index]
            issue_text = build_range_note(name, x, lowest, highest)
        refusal = t'""'
        if column.kind != Kind.CATEGORY:
            refusal = t'IF(OR(ISNUMBER({x}),{x}=""),"",{build_refusal_note(name)})'
        parts = [*previous, t"IF({parsed.ready.formula},{issue_text},{refusal})"]
        formula = t"LEFT({join_formulas('&', parts)},{_MAX_NOTE_LENGTH})"
        for issue, has_issue in encoder.find_issues(column, table.columns[column.name]).items():
            for row in np.flatnonzero(has_issue & parsed.ready.mask):
                notes[row] = f"{notes[row]}{issue}: {column.name}. "[:_MAX_NOTE_LENGTH]
        area = block.write_formula(
            f"Notes up to {column.name}", formula, notes.copy(), styles.MUTED.left
        )
        previous = [area.row_reference]
    return area, notes
