"""What the two spreadsheet formats share: the cells of constants, names and cached values."""

import re
import tempfile
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from episodic.data.table import Kind, format_cell
from episodic.errors import require
from episodic.export.graph import Constant, Input, Output
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.engines import IronCalc
from episodic.workbook.grid.render import render
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.grid.styles import Style
from episodic.workbook.tabs.raw_columns import choose_raw_format

MAX_COLUMNS, MAX_FORMULA_LENGTH = 16_384, 8_192
_MAX_IDENTIFIER_LENGTH = 22  # with the prefix PREDICT_, it fits the 31 characters of a tab name


def to_identifier(name: str, default: str) -> str:
    """Return `name` in lower-case ASCII letters, digits and underscores, or `default`."""
    text = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return re.sub("[^a-z0-9]+", "_", text)[:_MAX_IDENTIFIER_LENGTH].strip("_") or default


def get_cell_shape(constant: Constant) -> tuple[int, int]:
    height, width = (1, 1, *constant.shape)[-2:]
    return height, width


def arrange_constants(constants: Sequence[Constant], height: int) -> tuple[list[Area], int]:
    """Stack `constants` in adjacent blocks of `height` rows, each with a column for its titles.

    Return the areas, relative to the first block, and the total number of columns.
    """
    areas, top, left, right = [], 0, 0, 0
    for row_count, column_count in map(get_cell_shape, constants):
        if top + row_count > height:
            top, left = 0, right
        areas.append(Area("", top, left + 1, row_count, column_count))
        top, right = top + row_count, max(right, left + 1 + column_count)
    return areas, right


def write_constants(
    sheet: Sheet, constants: Sequence[Constant], origin: Area
) -> dict[Constant, Area]:
    """Write `constants` from the column `origin` rightwards, and return their references."""
    areas, width = arrange_constants(constants, origin.height)
    require(
        origin.left + width <= MAX_COLUMNS,
        f"The model needs {origin.left + width:,} columns; a tab has {MAX_COLUMNS:,}. "
        "Export it as SQL.",
    )
    references = {}
    for constant, area in zip(constants, areas, strict=True):
        cells = sheet.get_area(
            origin.top + area.top, origin.left + area.left, area.height, area.width
        )
        # Engines disagree on whether TRUE is 1, so a boolean class is spelled out.
        values = [format_cell(x) if isinstance(x, bool) else x for x in constant.values]
        sheet.write_values(cells, values, styles.CONSTANT)
        sheet.write_values(cells[0, 0].shift_by(right=-1), constant.title, styles.MUTED)
        sheet.fit_width(cells.left - 1, len(constant.title))
        references[constant] = cells.span if constant.shape else cells
    return references


def get_input_style(node: Input, style: Style) -> Style:
    """The text format is avoided, because it would turn a typed link into text."""
    return style.with_number_format(choose_raw_format(node.column.kind))


def get_output_style(output: Output) -> Style:
    if output.magnitude is not None:
        return styles.RESULT.with_number_format(
            styles.choose_number_format(output.magnitude, output.source_format)
        )
    is_label = output.name.startswith("predicted_")
    return styles.RESULT if is_label else styles.RESULT.with_number_format("0.0%")


def add_dropdown(sheet: Sheet, cells: Area, node: Input, references: dict[Constant, Area]) -> None:
    choices: Any = [0, 1] if node.column.kind == Kind.FLAG else None
    if node.categories and node.column.kind == Kind.CATEGORY:
        choices = "=" + references[node.categories].format_reference(sheet.name, {})
        sheet.fit_width(cells.left, max(map(len, node.categories.values)))
    if choices:
        options = {"validate": "list", "source": choices, "show_error": False}
        sheet.validations.append((cells, options))


def render_with_cached_values(sheet: Sheet) -> bytes:
    """Return the .xlsx file, with each formula's value as IronCalc calculates it."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "export.xlsx"
        path.write_bytes(render([sheet], has_manifest=False))
        engine = IronCalc(path)
    for run in sheet.runs:
        if run.formula:
            rows = range(run.area.top, run.area.bottom)
            run.values[:] = [engine.get_value(sheet.name, row, run.area.left) for row in rows]
    return render([sheet], has_manifest=False)
