"""A rectangle of cells in a sheet or a text file, such as A5:F90."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

from episodic.errors import EpisodicError, require
from episodic.formatting import format_list, quote_value

_CORNERS = re.compile(r"([A-Z]{1,3})?([1-9]\d*)?(?::([A-Z]{1,3})?([1-9]\d*)?)?")
_UNBOUNDED = 2**40
_MAX_LISTED_RANGES = 2000  # more would not fit in a cell


@dataclass(frozen=True)
class Region:
    """Row numbers are one-based, as in a spreadsheet. Column indices are zero-based."""

    rows: range = range(1, _UNBOUNDED)
    columns: range = range(_UNBOUNDED)
    sheet: str | None = None

    @classmethod
    def from_text(cls, text: str) -> Region:
        """Parse a range. An omitted edge is unbounded, as in A5, A5:F, A:F and 5:90."""
        sheet, _, cells = text.rpartition("!")
        corners = _CORNERS.fullmatch(re.sub(r"[$\s]", "", cells).upper())
        if not corners or not any(corners.groups()):
            raise EpisodicError(f"A range looks like A5:F90; got {quote_value(text)}.")
        left, top, right, bottom = corners.groups()
        rows = range(int(top or 1), int(bottom) + 1 if bottom else _UNBOUNDED)
        columns = range(
            _parse_column_letters(left or "A"),
            _parse_column_letters(right) + 1 if right else _UNBOUNDED,
        )
        require(rows and columns, f"The range {text} must name its top left cell first.")
        return cls(rows, columns, sheet.removeprefix("'").removesuffix("'") or None)

    @classmethod
    def from_bounds(cls, top: int, left: int, bottom: int, right: int) -> Region:
        """Return the region with these inclusive bounds."""
        return cls(range(top, bottom + 1), range(left, right + 1))

    def remove_bottom_bound(self) -> Region:
        return replace(self, rows=range(self.rows.start, _UNBOUNDED))

    @property
    def has_bottom(self) -> bool:
        return self.rows.stop < _UNBOUNDED

    @property
    def has_right_edge(self) -> bool:
        return self.columns.stop < _UNBOUNDED

    def __str__(self) -> str:
        right = xl_col_to_name(self.columns[-1]) if self.has_right_edge else ""
        bottom = self.rows[-1] if self.has_bottom else ""
        return f"{xl_col_to_name(self.columns[0])}{self.rows[0]}:{right}{bottom}".rstrip(":")


def _parse_column_letters(letters: str) -> int:
    return xl_cell_to_rowcol(f"{letters}1")[1]


def format_rows(row_numbers: Sequence[int]) -> str:
    """Return sorted `row_numbers` as text, such as 'row 7' or 'rows 7, 8 and 20 to 29'."""
    return _format_runs("row", row_numbers, str)


def format_columns(column_indices: Sequence[int]) -> str:
    """Return sorted `column_indices` as text, such as 'columns F and G'."""
    return _format_runs("column", column_indices, xl_col_to_name)


def _format_runs(noun: str, numbers: Sequence[int], format_number: Callable[[int], str]) -> str:
    spans = []
    for _, group in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [format_number(number) for _, number in group]
        spans += run if len(run) <= 5 else [f"{run[0]} to {run[-1]}"]
    return f"{noun if len(numbers) == 1 else noun + 's'} {format_list(spans, _MAX_LISTED_RANGES)}"
