"""Detects formulas that were overwritten, cleared or changed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from episodic.formatting import quote_value
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.formula_text import FormulaPattern, iter_patterns
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.verification.columns import FillPattern, FormulaColumn
from episodic.workbook.verification.predict_tables import PredictTable


def find_changed_formulas(
    cells: CellReader, column: FormulaColumn, tables: Sequence[PredictTable]
) -> Iterator[str]:
    area, saved = column.area, cells.saved.read_column(column.area)
    patterns = list(iter_patterns((cell.formula for cell in saved), area.top))
    valid_patterns = _find_valid_patterns(cells, column, patterns)
    for offset, (cell, pattern) in enumerate(zip(saved, patterns, strict=True)):
        if pattern in valid_patterns:
            continue
        cell_area, content = area[offset, 0], cell.formula or cell.value
        if content is None and _is_in_an_inserted_row(cells, cell_area, area, tables):
            continue
        expected = "a formula" if pattern is None else "the formula that episodic wrote"
        if len(valid_patterns) == 1 and column.pattern != FillPattern.NONE:
            expected = quote_value(next(iter(valid_patterns)).render_at_row(cell_area.top))
        actual = "nothing" if content is None else quote_value(content)
        yield f"{cell_area.location} holds {actual} in place of {expected}"


def _find_valid_patterns(
    cells: CellReader, column: FormulaColumn, patterns: list[FormulaPattern | None]
) -> set[FormulaPattern]:
    counts = Counter(filter(None, patterns))
    allowed = [
        pattern
        for pattern, _ in counts.most_common()
        if column.has_matching_checksum(pattern.render_at_row(column.area.bottom))
    ]
    if column.pattern == FillPattern.FILLED and allowed and counts[allowed[0]] > 1:
        return {allowed[0]}
    repeated = {pattern for pattern, below in pairwise(patterns) if pattern and pattern == below}
    if column.pattern != FillPattern.RUNS or not repeated:
        return set(allowed)
    # A run may start from a plain reference, as the weights in a training log do.
    if patterns[0] and cells.find_referenced_cell(column.area[0, 0]):
        repeated.add(patterns[0])
    return repeated


def _is_in_an_inserted_row(
    cells: CellReader, cell: Area, column: Area, tables: Sequence[PredictTable]
) -> bool:
    for table in tables:
        if table.contains_area(cell):
            return cell.top not in table.rows
    if cell.top in (column.top, column.bottom - 1):  # a name does not grow at its ends
        return False
    rows = cells.saved.read_rows(cell.sheet, cell.bottom)[cell.top : cell.bottom]
    return not any(row_cell.formula for row in rows for row_cell in row.values())
