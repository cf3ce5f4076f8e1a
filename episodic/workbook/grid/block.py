"""A table that grows column by column under one header row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from episodic.arrays import Mask
from episodic.expressions.cell_formulas import Formula
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.grid.styles import Style


class Condition(NamedTuple):
    formula: Formula
    mask: Mask  # the formula's value in each row


@dataclass
class Block:
    sheet: Sheet
    header_row: int
    left: int  # index of the next column
    height: int
    gap: int = 0  # rows between the headings and the cells
    headed: bool = True  # false where another block has already written the headings
    header_style: Style = styles.HEADER
    only_if: Condition | None = None  # formulas return "" in rows where it is false

    def reserve_columns(self, headers: Sequence[Any], style: Style | None = None) -> Area:
        if self.headed:
            for column, header in enumerate(headers, start=self.left):
                self.sheet.write_header(
                    self.sheet.get_area(self.header_row, column), header, style or self.header_style
                )
        area = self.sheet.get_area(
            self.header_row + 1 + self.gap, self.left, self.height, len(headers)
        )
        self.left = area.right
        return area

    def write_labels(self, header: str, values: Any, style: Style = styles.LABEL) -> Area:
        return self.sheet.write_values(
            self.reserve_columns([header], styles.HEADER.left), values, style.left
        )

    def write_constants(self, header: Any, values: Any, style: Style) -> Area:
        return self.sheet.write_values(self.reserve_columns([header]), values, style)

    def write_formula(self, header: Any, formula: Formula, values: Any, style: Style) -> Area:
        return self.fill_column(self.reserve_columns([header]), formula, values, style)

    def write_formulas(
        self, headers: Sequence[Any], formulas: Sequence[Formula], values: Any, style: Style
    ) -> Area:
        """Write one column per formula. `values` has shape (len(formulas), height)."""
        area = self.reserve_columns(headers)
        for column, formula, column_values in zip(area.columns, formulas, values, strict=True):
            self.fill_column(column, formula, column_values, style)
        return area

    def fill_column(self, column: Area, formula: Formula, values: Any, style: Style) -> Area:
        if self.only_if:
            formula = t'IF({self.only_if.formula},{formula},"")'
            values = np.where(self.only_if.mask, np.asarray(values, dtype=object), "")
        return self.sheet.write_formula(column, formula, values, style)

    def start_section(self, heading: str, height: int) -> Area:
        """Start another table after a spacer column, and return the cell of its `heading`."""
        self.skip_column()
        self.height = height
        return self.sheet.write_values(
            self.sheet.get_area(self.header_row - 1, self.left), heading, styles.SECTION
        )

    def collapse_columns(self, first_column: int) -> None:
        """Hide the columns written so far, from `first_column`, in a collapsed group."""
        self.sheet.collapsed = range(first_column, self.left)
        self.skip_column()
        self.sheet.heights[self.header_row] = 18  # the hidden headers would make it tall

    def skip_column(self) -> None:
        self.sheet.widths.setdefault(self.left, 3)
        self.left += 1
