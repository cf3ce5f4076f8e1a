"""Compares a file's cached values with an engine's recalculated values."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

from episodic.workbook.grid.area import Area
from episodic.workbook.grid.engines import Engine
from episodic.workbook.grid.saved_book import ErrorValue
from episodic.workbook.reading.cells import CellReader

TOLERANCE = 1e-9  # relative to the largest value in the column
_NUMBER = (int, float)
_ROUNDING_TOLERANCE = 1e-12  # relative to the operands


def read_stored_values(cells: CellReader, column: Area) -> dict[int, Any]:
    """Return the cached values of the formulas in `column`, by row index."""
    saved = enumerate(cells.saved.read_column(column), start=column.top)
    return {row: cell.value for row, cell in saved if cell.formula}


def compare_stored_values(
    stored: Mapping[int, Any],
    column: Area,
    engine: Engine,
    target_size: float,
    skipped: Container[tuple[str, int]],
) -> Iterator[str]:
    """Yield a message per mismatch, except in the (sheet, row) pairs of `skipped`."""
    sheet, left = column.sheet, column.left
    pairs = [
        (row, cached, engine.get_value(sheet, row, left))
        for row, cached in stored.items()
        if (sheet, row) not in skipped
    ]
    magnitude = max(
        (abs(actual) for _, _, actual in pairs if isinstance(actual, _NUMBER)), default=0
    )
    # A residual's rounding error scales with target_size; its square's also with the residual.
    tolerance = TOLERANCE * magnitude + _ROUNDING_TOLERANCE * (
        min(target_size, 1) + target_size * (1 + magnitude**0.5)
    )
    for row, cached, actual in pairs:
        if not _is_close(cached, actual, tolerance):
            cached_text = "no value" if cached is None else repr(cached)
            location = Area(sheet, row, left).location
            yield f"{location} stores {cached_text} and recalculates to {actual!r}"


def _is_close(cached: Any, actual: Any, tolerance: float) -> bool:
    if isinstance(cached, _NUMBER) and isinstance(actual, _NUMBER):
        return abs(cached - actual) <= tolerance
    if isinstance(actual, ErrorValue):  # a fault, even if the file stores it too
        return False
    return cached == actual or {cached, actual} <= {None, ""}
