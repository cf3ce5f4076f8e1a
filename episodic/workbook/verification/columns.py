"""Which of a saved workbook's cells should hold formulas."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from episodic.workbook.grid.area import Area
from episodic.workbook.grid.formula_text import compute_formula_checksum
from episodic.workbook.grid.manifest import FILLED, SINGLE, parse_manifest_name
from episodic.workbook.reading.cells import CellReader


class FillPattern(Enum):
    """How a column's formulas resemble each other."""

    FILLED = auto()  # one formula, filled down
    RUNS = auto()  # perhaps several, each filled down
    NONE = auto()


@dataclass(frozen=True)
class FormulaColumn:
    area: Area
    pattern: FillPattern
    checksums: frozenset[str] | None = None  # of the formulas as written; format 1 has none

    def has_matching_checksum(self, formula: str) -> bool:
        return self.checksums is None or compute_formula_checksum(formula) in self.checksums


def iter_manifest_columns(cells: CellReader) -> Iterator[FormulaColumn]:
    """Yield the columns that the manifest lists, except deleted ones."""
    for name in cells.book.defined_names:
        if name.startswith((FILLED, SINGLE)) and cells.has_name(name):
            area, (width, checksums) = cells.get_area(name), parse_manifest_name(name)
            pattern = FillPattern.FILLED if name.startswith(FILLED) else FillPattern.NONE
            columns = [FormulaColumn(column, pattern, checksums) for column in area.columns]
            yield from _exclude_inserted_columns(cells, columns, area.width - width)


def _exclude_inserted_columns(
    cells: CellReader, columns: Iterable[FormulaColumn], inserted_count: int
) -> Iterator[FormulaColumn]:
    """Skip up to `inserted_count` columns in which no formula matches a checksum."""
    for column in columns:
        if inserted_count > 0 and not any(
            map(column.has_matching_checksum, filter(None, cells.read_formulas(column.area)))
        ):
            inserted_count -= 1
        else:
            yield column
