"""The XML of a tab's cells.

XlsxWriter works cell by cell, and searches each formula for functions newer than Excel 2007.
Written a column at a time, the same cells take a fraction of the time.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, count, repeat
from typing import Any
from xml.sax.saxutils import escape

from xlsxwriter.utility import xl_col_to_name, xl_range

from episodic.expressions.cell_formulas import CompiledFormula
from episodic.io.writers.xml_escape import escape_xml_text, truncate_cell_text
from episodic.workbook.grid.sheet import CellRun, Sheet
from episodic.workbook.grid.styles import Style

_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
# Excel misreads a shared formula with another sheet, an array constant or a computed range.
_UNSHAREABLE = re.compile(r"!|\{\{|\):|:(?!\$)")


class SharedStrings:
    """The shared string table, which cells refer to by index."""

    def __init__(self) -> None:
        self._indices: dict[str, int] = {}

    def get_index(self, text: str) -> int:
        return self._indices.setdefault(truncate_cell_text(text), len(self._indices))

    def to_xml(self) -> str:
        items = (
            f'<si><t xml:space="preserve">{escape_xml_text(text)}</t></si>'
            for text in self._indices
        )
        return f'<sst xmlns="{_NAMESPACE}">{"".join(items)}</sst>'


def serialize_rows(
    sheet: Sheet, style_ids: Mapping[Style, str], shared_strings: SharedStrings
) -> Iterator[str]:
    """Yield <row> elements. `style_ids` has each style's index. Later runs take precedence."""
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    shared_indices = count()
    for run in reversed(sheet.runs):
        left, style = run.area.left, style_ids[run.style]
        column = xl_col_to_name(left)
        if run.formula is None:
            contents = _serialize_constants(run, shared_strings)
        else:
            # The first cell holds a shared formula's text, so no later run may replace it.
            is_shared = _is_shareable(run, run.formula) and left not in rows[run.area.top + 1]
            shared_index = next(shared_indices) if is_shared else None
            contents = _serialize_formulas(run, run.formula, shared_index)
        for row, content in enumerate(contents, start=run.area.top + 1):
            # IronCalc would read an empty but styled cell as 0 once openpyxl has saved it.
            if content:
                rows[row].setdefault(left, f'<c r="{column}{row}" s="{style}"{content}</c>')
    heights = {
        top + 1: f' ht="{height:g}" customHeight="1"' for top, height in sheet.heights.items()
    }
    for row in sorted({*rows, *heights}):
        cells = rows.pop(row, {})
        cells_xml = "".join([cells[left] for left in sorted(cells)])
        yield f'<row r="{row}"{heights.get(row, "")}>{cells_xml}</row>'


def is_empty(value: Any) -> bool:
    return value is None or value != value or value == ""


def _serialize_constants(run: CellRun, shared_strings: SharedStrings) -> Iterator[str]:
    """Yield each cell's XML from its type attribute onwards, or "" for an empty cell."""
    for value in run.values:
        if is_empty(value):
            yield ""
        elif isinstance(value, str):
            yield f' t="s"><v>{shared_strings.get_index(value)}</v>'
        elif math.isinf(value):
            yield ' t="e"><v>#DIV/0!</v>'
        else:
            yield f"><v>{value:.16G}</v>"


def _is_shareable(run: CellRun, formula: CompiledFormula) -> bool:
    is_filled = run.area.height > 1 and formula.moves_row_by_row
    return is_filled and not _UNSHAREABLE.search(formula.source)


def _serialize_formulas(
    run: CellRun, compiled: CompiledFormula, shared_index: int | None
) -> Iterator[str]:
    formulas = compiled._replace(source=escape(compiled.source)).fill_down(run.area.height)
    tag = f'<f t="array" ref="{xl_range(*run.array.bounds)}">' if run.array else "<f>"
    elements: Iterator[str] = (tag + formula for formula in formulas)
    if shared_index is not None:
        tag = f'<f t="shared" si="{shared_index}"'
        first = f'{tag} ref="{xl_range(*run.area.bounds)}">{next(formulas)}'
        elements = chain([first], repeat(f"{tag}>", run.area.height - 1))
    for element, value in zip(elements, run.values, strict=True):
        is_number = isinstance(value, float) and math.isfinite(value)
        type_attribute, cached_value = ("", value) if is_number else _encode_cached_value(value)
        yield f"{type_attribute}>{element}</f><v>{cached_value}</v>"


def _encode_cached_value(value: Any) -> tuple[str, Any]:
    """Return the cell's type attribute and the content of its <v> element."""
    if is_empty(value):
        return "", ""
    if isinstance(value, str):
        return ' t="e"' if value in _ERRORS else ' t="str"', escape_xml_text(value)
    if isinstance(value, bool):
        return ' t="b"', int(value)
    return (' t="e"', "#DIV/0!") if math.isinf(value) else ("", value)
