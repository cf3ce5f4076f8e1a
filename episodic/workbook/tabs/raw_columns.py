"""Columns of the user's table, before encoding."""

from typing import Any

import numpy as np

from episodic.data.number_formats import NumberFormat
from episodic.data.table import Kind, Labels, Table, Values
from episodic.model.fitted import Model
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.styles import Style

_MIN_LONG_NUMBER = 1e6
_LONG_NUMBERS = "[>=10000]#,##0;[<=-10000]-#,##0;General"  # General would display 4.615E+09


def to_cell_values(values: Values) -> Any:
    return values.to_array() if isinstance(values, Labels) else values


def choose_raw_format(kind: Kind, values: Any = ()) -> str:
    """Return the number format for `values`. It is never "@", which would disable a formula."""
    if kind == Kind.DATE:
        return "yyyy-mm-dd hh:mm" if (np.asarray(values) % 1 > 0).any() else "yyyy-mm-dd"
    return "[h]:mm:ss" if kind == Kind.TIME else "General"


def choose_column_format(model: Model, name: str, kind: Kind, values: Any = ()) -> str:
    """Return the number format of column `name`: that of the user's file, if it had one."""
    if kind != Kind.NUMBER:
        return choose_raw_format(kind, values)
    if (source := model.report.get_number_format(name)) != NumberFormat():
        return source.code
    return _LONG_NUMBERS if _get_magnitude(model, name) >= _MIN_LONG_NUMBER else "General"


def _get_magnitude(model: Model, name: str) -> float:
    """Return about the largest absolute value of the numeric column `name`."""
    sizes = {scale.name: 10 * scale.size for scale in model.target.scales}
    sizes |= {c.name: max(abs(c.lowest), abs(c.highest)) for c in model.encoder.columns}
    return sizes.get(name, 0.0)


def write_raw_columns(block: Block, model: Model, table: Table, style: Style) -> Area:
    first = block.left
    for name, values in table.columns.items():
        cells, kind = to_cell_values(values), table.kinds[name]
        number_format = (
            "@" if kind == Kind.CATEGORY else choose_column_format(model, name, kind, cells)
        )
        column = block.write_constants(name, cells, style.with_number_format(number_format))
        block.sheet.column_styles[column.left] = style.with_number_format(number_format)
        longest = max(map(len, cells), default=0) if kind == Kind.CATEGORY else len(number_format)
        if kind == Kind.NUMBER:
            prefix, _, suffix = model.report.get_number_format(name)
            longest = len(f"{prefix}{min(_get_magnitude(model, name), 1e15):,.2f}{suffix}")
        block.sheet.fit_width(column.left, longest)
    return block.sheet.get_area(block.header_row + 1, first, block.height, len(table.columns))
