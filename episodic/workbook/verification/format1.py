"""Infers the formula cells of format 1, which has no manifest, from their black font."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby

from openpyxl.cell.read_only import ReadOnlyCell

from episodic.workbook.grid.area import Area
from episodic.workbook.grid.formula_text import iter_patterns
from episodic.workbook.grid.saved_book import Cell
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.schema import Name, format_layer_tab_name
from episodic.workbook.verification.columns import FillPattern, FormulaColumn

_TABS = ("Inputs", "Summary", "Predict", "Explore", "Data")
_BLACK = (1, "FF000000")  # in the theme, and as a colour


def infer_formula_columns(cells: CellReader, layer_count: int) -> Iterator[FormulaColumn]:
    @cache
    def is_black_number(style: str | None) -> bool:
        cell = ReadOnlyCell(cells.book["Summary"], 1, 1, None, style_id=int(style or 0))
        is_black = cell.font.color is None or cell.font.color.value in _BLACK
        return is_black and cell.alignment.horizontal == "right"

    check = cells.get_area(Name.WORKBOOK_CHECK)  # it is green
    yield FormulaColumn(check, FillPattern.NONE)
    for tab in [*_TABS, *map(format_layer_tab_name, range(1, layer_count + 1))]:
        rows = cells.saved.read_rows(tab) if tab in cells.book.sheetnames else []
        for left in sorted({left for row in rows for left in row}):
            column = Area(tab, 0, left, len(rows))
            expected = _infer_formula_mask(cells.saved.read_column(column), is_black_number)
            for is_expected, group in groupby(range(len(rows)), expected.__getitem__):
                row_indices = list(group)
                area = column[row_indices[0] : row_indices[-1] + 1, :]
                if is_expected and area != check:
                    yield FormulaColumn(area, FillPattern.RUNS)


def _infer_formula_mask(
    column: list[Cell], is_black_number: Callable[[str | None], bool]
) -> list[bool]:
    """Whether each cell has a formula, is coloured as one, or is a gap in a run of them."""
    patterns = list(iter_patterns((cell.formula for cell in column), 0))
    return [
        bool(cell.formula or is_black_number(cell.style) or (above and above == below))
        for cell, above, below in zip(
            column, [None, *patterns[:-1]], [*patterns[1:], None], strict=True
        )
    ]
