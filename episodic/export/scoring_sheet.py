"""The renderer of a scoring graph as one self-contained tab, with a column per step.

The constants are above the cases, so that deleting, sorting or filling rows never touches them.
"""

from dataclasses import replace
from functools import partial

from episodic.errors import require
from episodic.export.graph import (
    Constant,
    ScoringGraph,
    Vector,
    list_constants,
    replace_leaves,
)
from episodic.export.spreadsheet import (
    MAX_COLUMNS,
    MAX_FORMULA_LENGTH,
    add_dropdown,
    arrange_constants,
    get_cell_shape,
    get_input_style,
    get_output_style,
    render_with_cached_values,
    to_identifier,
    write_constants,
)
from episodic.expressions.functions import IF
from episodic.expressions.nodes import Expression
from episodic.formatting import format_list
from episodic.model.limits import PREDICT_ROWS
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name

_COLUMN_FIELDS = ("kind", "lowest", "highest", "typical")
_TYPICAL_ROW = 6  # the last visible row above the headings
_STEP_STYLE = replace(styles.MUTED, font_size=9)


def render_scoring_sheet(graph: ScoringGraph) -> bytes:
    """Return the .xlsx file of a tab that scores each of its rows with `graph`."""
    steps = [step for stage in graph.stages for step in stage.steps]
    constants = list_constants(graph)
    constants_left = len(graph.inputs) + len(graph.outputs) + len(steps) + 5
    band_height = _choose_band_height(constants, MAX_COLUMNS - constants_left)
    header_row = band_height + 1  # the empty row between lets a spreadsheet sort the cases alone
    sheet = Sheet(
        f"Predict_{to_identifier(graph.target_names[0], 'target')}",
        f"Predict {format_list(graph.target_names)}",
        "Type, paste or link a case into a yellow row. For more rows, fill a whole row down. "
        "This tab can be copied into any workbook.",
        frozen=(header_row + 1, 0),
    )
    sheet.heights |= dict.fromkeys(range(_TYPICAL_ROW + 1, band_height), 0) | {band_height: 6}
    origin = sheet.get_area(0, constants_left, band_height)
    references = write_constants(sheet, constants, origin)

    block = Block(sheet, header_row, 0, PREDICT_ROWS)
    cases = block.reserve_columns(["Case"], styles.HEADER.indented)
    number = t"ROW()-ROW({sheet.get_area(header_row, 0)})"
    sheet.write_formula(cases, number, None, styles.MUTED.indented)
    inputs = block.reserve_columns([node.column.name for node in graph.inputs])
    outputs = block.reserve_columns([output.title for output in graph.outputs])
    notes = block.reserve_columns(["Note"], styles.HEADER.indented)
    sheet.widths[notes.left], header_height = 70, sheet.heights[header_row]
    sheet.printed_columns = notes.right
    block.skip_column()
    cells = block.reserve_columns([step.title for step in steps], styles.CALCULATION_HEADER)
    sheet.heights[header_row] = max(header_height, 26)  # the steps' titles would make it tall
    sheet.grouped = range(cells.left, cells.right)
    sheet.write_values(
        sheet.get_area(_TYPICAL_ROW - 1, cells.left),
        "From here on is each row's calculation, and then the model's constants. Leave them as "
        "they are, and keep the rows above the headings.",
        styles.NOTE,
    )
    sheet.names |= {Name.PREDICT_INPUTS: inputs, Name.PREDICT_OUTPUTS: outputs}
    _write_input_columns(sheet, graph, inputs, references)

    columns: dict[Expression, Area] = dict(
        zip([*graph.inputs, *steps], [*inputs.columns, *cells.columns], strict=True),
    )
    guarded = steps[steps.index(graph.is_ready) + 1 :]
    guard = partial(IF, graph.is_ready > 0)
    formulas = [
        *((columns[step], step.formula, _STEP_STYLE) for step in steps[: -len(guarded)]),
        *((columns[step], guard(step.formula, ""), _STEP_STYLE) for step in guarded),
        *(
            (column, guard(output.formula, ""), get_output_style(output))
            for column, output in zip(outputs.columns, graph.outputs, strict=True)
        ),
        (notes, graph.note, replace(styles.REMARK, font_color=styles.RED).wrapped),
    ]

    def get_reference(node: Expression, top: int) -> Expression:
        if isinstance(node, Constant):
            return references[node]
        if isinstance(node, Vector):
            return sheet.get_area(top, columns[node.steps[0]].left, 1, len(node.steps)).row_span
        return sheet.get_area(top, columns[node].left).row_reference if node in columns else node

    for top, height in ((_TYPICAL_ROW, 1), (inputs.top, inputs.height)):
        for column, formula, style in formulas:
            lowered = replace_leaves(formula, partial(get_reference, top=top))
            sheet.write_formula(sheet.get_area(top, column.left, height), lowered, None, style)
    length = max(len(run.formula.source) for run in sheet.runs if run.formula)
    require(
        length <= MAX_FORMULA_LENGTH,
        f"The model needs a formula of {length:,} characters; the limit is "
        f"{MAX_FORMULA_LENGTH:,}. Export it as SQL.",
    )
    return render_with_cached_values(sheet)


def _choose_band_height(constants: list[Constant], max_width: int) -> int:
    """Return a number of rows in which `constants` take at most `max_width` columns, if any."""
    heights = [get_cell_shape(constant)[0] for constant in constants]
    height = max(_TYPICAL_ROW + 1, *heights)
    while arrange_constants(constants, height)[1] > max_width and height < sum(heights):
        height *= 2
    return height


def _write_input_columns(
    sheet: Sheet, graph: ScoringGraph, inputs: Area, references: dict[Constant, Area]
) -> None:
    """Format the input cells, and describe each column above its heading."""
    sheet.mark_input_cells(inputs)
    labels = sheet.get_area(_TYPICAL_ROW + 1 - len(_COLUMN_FIELDS), 0, len(_COLUMN_FIELDS))
    sheet.write_values(labels, list(map(str.title, _COLUMN_FIELDS)), styles.MUTED.indented)
    for node, cells in zip(graph.inputs, inputs.columns, strict=True):
        values = [getattr(node.column, field) for field in _COLUMN_FIELDS]
        style = get_input_style(node, styles.MUTED)
        sheet.write_values(labels.shift_by(right=cells.left), values, style)
        sheet.column_styles[cells.left] = get_input_style(node, styles.CONSTANT)
        add_dropdown(sheet, cells, node, references)
