"""A tab with a vertical layout of sections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.grid.styles import Style

COLUMNS = 7
_FIRST_WIDTH, _WIDTH = 30, 16


@dataclass
class Page:
    sheet: Sheet
    row: int = 3  # index of the next section's first row

    def __post_init__(self) -> None:
        self.sheet.widths |= {0: _FIRST_WIDTH} | dict.fromkeys(range(1, COLUMNS), _WIDTH)

    def add_section(self, heading: str | None, height: int) -> Area:
        """Write `heading`, reserve `height` rows below it, and return their first column."""
        if heading:
            self.sheet.write_values(self.sheet.get_area(self.row, 0), heading, styles.SECTION)
            self.row += 1
        area = self.sheet.get_area(self.row, 0, height)
        self.row = area.bottom + 1
        return area

    def add_table(self, heading: str | None, height: int) -> Block:
        return Block(self.sheet, self.add_section(heading, height + 1).top, 0, height)

    def write_pairs(
        self, heading: str | None, values_by_label: Mapping[str, Any], style: Style
    ) -> Area:
        """Write a row for each label and value, and return the value cells."""
        labels = self.sheet.write_values(
            self.add_section(heading, len(values_by_label)), list(values_by_label), styles.LABEL
        )
        return self.sheet.write_values(
            labels.shift_by(right=1), list(values_by_label.values()), style
        )

    def write_paragraphs(
        self, heading: str | None, texts: Sequence[str], style: Style = styles.LABEL
    ) -> Area:
        if not texts:
            return self.sheet.get_area(self.row, 0, 0)
        area = self.add_section(heading, len(texts))
        for cell, text in zip(area.rows, texts, strict=True):
            self.sheet.write_values(self.merge_across(cell, len(text)), text, style.wrapped)
        return area

    def merge_across(self, cell: Area, text_length: int) -> Area:
        """Merge a cell with those to its right, and make its row tall enough for the text."""
        total_width = sum(self.sheet.widths[column] for column in range(cell.left, COLUMNS))
        self.sheet.merges.append(self.sheet.get_area(cell.top, cell.left, 1, COLUMNS - cell.left))
        self.sheet.heights[cell.top] = min(
            15 * (1 + text_length // int(1.1 * total_width)) + 1, 400
        )
        return cell
