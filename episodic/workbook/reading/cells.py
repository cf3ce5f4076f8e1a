"""Reads a saved workbook's named ranges. Errors include the cell address."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from openpyxl.utils import range_boundaries

from episodic.arrays import Floats
from episodic.data.table import format_cell
from episodic.errors import EpisodicError, require
from episodic.formatting import quote_value
from episodic.io.files import check_input
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.engines import IronCalc
from episodic.workbook.grid.saved_book import ErrorValue, SavedBook

MAX_CELLS = 20_000_000
_REFERENCE = re.compile(r"'?(?P<sheet>[^!]+?)'?!(?P<cells>\$?[A-Z]+\$?\d+(?::\$?[A-Z]+\$?\d+)?)")


class CellReader:
    def __init__(self, path: Path) -> None:
        check_input(path)
        self.path = path
        require(
            path.suffix.lower() not in (".ods", ".xls", ".xlsb", ".csv"),
            f"{path} is saved as {path.suffix}, and episodic reads a model only as .xlsx. Open it, "
            "and save it as an Excel workbook (.xlsx).",
        )
        self.saved = SavedBook(path)
        self.book = self.saved.book

    def __contains__(self, name: str) -> bool:
        return name in self.book.defined_names

    def has_name(self, name: str) -> bool:
        """Whether the name exists and its cells have not been deleted."""
        return name in self and bool(_REFERENCE.fullmatch(self.book.defined_names[name].attr_text))

    def get_area(self, name: str) -> Area:
        require(name in self, f"{self.path} has lost the defined name {name}. Was its tab deleted?")
        reference = _REFERENCE.fullmatch(self.book.defined_names[name].attr_text)
        if not reference:
            raise EpisodicError(f"In {self.path}, the cells named {name} were deleted.")
        self.require_tab(reference["sheet"])
        area = _to_area(reference)
        require(
            area.bottom * area.right <= MAX_CELLS,
            f"In {self.path}, {name} reaches past {MAX_CELLS:,} cells.",
        )
        return area

    def require_tab(self, name: str) -> None:
        require(
            name in self.book.sheetnames,
            f"{self.path} has no tab {name}. Was it deleted or renamed?",
        )

    def read_values(self, area: Area) -> list[list[Any]]:
        """Return the values by row. Formulas are recalculated, not read from the cache."""
        columns = [self._read_column_values(column) for column in area.columns]
        return [[column[row_index] for column in columns] for row_index in range(area.height)]

    def _read_column_values(self, column: Area) -> list[Any]:
        return [
            self._evaluate_formula(column[row_index, 0], cell.formula)
            if cell.formula
            else cell.value
            for row_index, cell in enumerate(self.saved.read_column(column))
        ]

    def _evaluate_formula(self, cell: Area, formula: str) -> Any:
        source = self._parse_reference(formula)
        if source and not self.read_formula(source):  # no need to recalculate the whole workbook
            return self.saved.get_value(*source.corner)
        return self._engine.get_value(*cell.corner)

    @cached_property
    def _engine(self) -> IronCalc:
        return IronCalc(self.path)

    def read_flat_values(self, area: Area) -> list[Any]:
        return [value for row in self.read_values(area) for value in row]

    def read_texts(self, area: Area) -> list[str]:
        return list(map(format_cell, self.read_flat_values(area)))

    def get_area_below(self, area: Area) -> Area:
        """Return the cells below `area`, down to the tab's last used row."""
        return replace(
            area,
            top=area.bottom,
            height=max(len(self.saved.read_rows(area.sheet)) - area.bottom, 0),
        )

    def read_formulas(self, column: Area) -> list[str | None]:
        return [cell.formula for cell in self.saved.read_column(column)]

    def read_formula(self, cell: Area) -> str | None:
        return self.read_formulas(cell[0, 0])[0]

    def find_referenced_cell(self, cell: Area) -> Area | None:
        """Return the cell that `cell` refers to, if its formula is a single reference."""
        formula = self.read_formula(cell) or "="
        return self._parse_reference(
            formula if "!" in formula else f"='{cell.sheet}'!{formula[1:]}"
        )

    def _parse_reference(self, formula: str) -> Area | None:
        match = _REFERENCE.fullmatch(formula[1:])
        if not match or ":" in match["cells"] or match["sheet"] not in self.book.sheetnames:
            return None
        return _to_area(match)

    def read_numbers(self, area: Area, blank: float = 0.0) -> Floats:
        """Return an array of shape (height, width), with `blank` for empty cells."""
        values = self.read_values(area)
        for row_index, row in enumerate(values):
            for column_index, value in enumerate(row):
                if value is None or (
                    isinstance(value, str) and np.isnan(blank) and not value.strip()
                ):
                    row[column_index] = blank
                elif isinstance(value, str):
                    value_type = "error" if isinstance(value, ErrorValue) else "text"
                    raise self.make_cell_error(
                        area[row_index, column_index],
                        f"holds the {value_type} {quote_value(value)} where a number belongs",
                    )
        return np.array(values, dtype=float).reshape(area.height, area.width)

    def read_named_texts(self, name: str) -> list[str]:
        """Return the texts of the range `name`, or [] if it is missing or deleted."""
        return list(map(format_cell, self.read_named_values(name)))

    def read_named_values(self, name: str) -> list[Any]:
        """Return the values of the range `name`, or [] if it is missing or deleted."""
        return self.read_flat_values(self.get_area(name)) if self.has_name(name) else []

    def read_counts(self, area: Area) -> tuple[int, ...]:
        return tuple(map(int, self.read_numbers(area).flat))

    def read_number(self, area: Area) -> float:
        return float(self.read_numbers(area)[0, 0])

    def read_bounded_number(self, cell: Area, lowest: float, highest: float) -> float:
        number = float(self.read_numbers(cell, np.nan)[0, 0])
        if not lowest <= number <= highest:
            raise self.make_cell_error(cell, f"should hold a number from {lowest:g} to {highest:g}")
        return number

    def read_constant(self, name: str, cell: Area) -> float:
        number = self.read_number(cell)
        if name == "spread" and not number:
            raise self.make_cell_error(cell, "holds a spread of 0, by which its column divides")
        return number

    def read_choice(self, cell: Area, choices: Any) -> str:
        (text,) = self.read_texts(cell)
        if text.lower() not in choices:
            raise self.make_cell_error(
                cell, f"holds {quote_value(text)}, which is none of {', '.join(choices)}"
            )
        return text.lower()

    def make_cell_error(self, cell: Area, problem: str) -> EpisodicError:
        return EpisodicError(f"In {self.path}, {cell.location} {problem}.")


def _to_area(reference: re.Match[str]) -> Area:
    left, top, right, bottom = (int(bound or 0) for bound in range_boundaries(reference["cells"]))
    return Area(reference["sheet"], top - 1, left - 1, bottom - top + 1, right - left + 1)
