"""Rectangles of cells, and references to them."""

from dataclasses import replace

from xlsxwriter.utility import xl_col_to_name

from episodic.expressions.cell_formulas import CellRange


class Area(CellRange):
    """A cell range. References to it are absolute, except those from `row_reference`."""

    def __getitem__(self, index: tuple[int | slice, int | slice]) -> Area:
        rows, columns = _slice_range(self.height, index[0]), _slice_range(self.width, index[1])
        return Area(
            self.sheet, self.top + rows.start, self.left + columns.start, len(rows), len(columns)
        )

    def __bool__(self) -> bool:
        return self.height * self.width > 0

    @property
    def bottom(self) -> int:
        """The exclusive end row."""
        return self.top + self.height

    @property
    def right(self) -> int:
        """The exclusive end column."""
        return self.left + self.width

    @property
    def corner(self) -> tuple[str, int, int]:
        return self.sheet, self.top, self.left

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        return self.top, self.left, self.bottom - 1, self.right - 1

    @property
    def span(self) -> Area:
        """The absolute reference, written as a range even if it is one cell."""
        return Area(self.sheet, self.top, self.left, self.height, self.width, self.row_step, True)

    @property
    def row_reference(self) -> Area:
        """A relative reference to the first row."""
        return self.format_strided_reference(1)

    @property
    def header_cell(self) -> Area:
        """The cell above the top-left cell."""
        return self[0, 0].shift_by(down=-1)

    @property
    def row_span(self) -> Area:
        return self.row_reference.span

    def format_strided_reference(self, step: int, height: int = 1) -> Area:
        """Return the first `height` rows, moving `step` rows for each cell filled down."""
        return Area(self.sheet, self.top, self.left, height, self.width, step)

    @property
    def columns(self) -> list[Area]:
        return [
            Area(self.sheet, self.top, left, self.height) for left in range(self.left, self.right)
        ]

    @property
    def rows(self) -> list[Area]:
        return [
            Area(self.sheet, top, self.left, 1, self.width) for top in range(self.top, self.bottom)
        ]

    @property
    def cells(self) -> list[Area]:
        return [cell for row in self.rows for cell in row.columns]

    def shift_by(self, down: int = 0, right: int = 0) -> Area:
        return Area(self.sheet, self.top + down, self.left + right, self.height, self.width)

    def extend_to(self, last: Area) -> Area:
        return replace(self, height=last.bottom - self.top, width=last.right - self.left)

    @property
    def location(self) -> str:
        """The first cell's address for messages, such as Data!C5."""
        return f"{self.sheet}!{xl_col_to_name(self.left)}{self.top + 1}"


def _slice_range(length: int, index: int | slice) -> range:
    if isinstance(index, slice):
        return range(length)[index]
    return range(range(length)[index], range(length)[index] + 1)
