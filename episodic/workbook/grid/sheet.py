"""The in-memory representation of a tab."""

from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from episodic.arrays import NO_BOUND
from episodic.expressions.cell_formulas import CompiledFormula, Formula, compile_formula
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.charts import Chart
from episodic.workbook.grid.styles import Style

MIN_COLUMN_WIDTH, MAX_COLUMN_WIDTH = 11, 28


class CellRun(NamedTuple):
    """Consecutive cells of a column: constants, or one formula and its values. NaN is empty."""

    area: Area
    values: list[Any]
    style: Style
    formula: CompiledFormula | None = None
    array: Area | None = None  # the cells that an array formula fills, from this run's one cell


class FormulaHeader(NamedTuple):
    """A heading that is a formula."""

    formula: Formula
    value: Any
    style: Style = styles.HEADER


class WatchKind(Enum):
    """How the master check classifies a change to a range."""

    NUMBERS = auto()  # the model was edited; it is broken if one is no longer a number
    RESULTS = auto()  # the same for formulas, which may also give text
    CONTROLS = auto()  # a learning workbook retrained, which explains changes in other ranges
    LABELS = auto()  # the model was edited
    FIXED = auto()  # the formulas were generated for these values, so the model is broken


class WatchedRange(NamedTuple):
    kind: WatchKind
    area: Area  # one column
    values: list[Any]
    slack: float = 0.0  # absolute rounding tolerance per value


class IntegrityRule(NamedTuple):
    """A condition that must hold, or the master check reports a broken model."""

    location: str
    formula: Formula


@dataclass
class Sheet:
    name: str
    title: str
    description: str
    description_row: int = 1
    description_style: Style = styles.NOTE
    frozen: tuple[int, int] = (0, 0)
    fits_page: bool = False  # print every row and visible column, and not only the first page
    printed_rows: int = 0  # these two override the size of the print area
    printed_columns: int = 0
    page_breaks: list[int] = field(default_factory=list)  # indices of rows that start a page
    runs: list[CellRun] = field(default_factory=list)
    names: dict[str, Area] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)  # named formulas, without their "="
    widths: dict[int, float] = field(default_factory=dict)
    column_styles: dict[int, Style] = field(default_factory=dict)  # for cells left empty
    heights: dict[int, float] = field(default_factory=dict)
    merges: list[Area] = field(default_factory=list)
    collapsed: range = range(0)  # a collapsed column group
    grouped: range = range(0)  # an expanded column group
    replaceable: list[Area] = field(default_factory=list)  # formulas that users may overwrite
    watched: list[WatchedRange] = field(default_factory=list)
    rules: list[IntegrityRule] = field(default_factory=list)
    charts: list[tuple[Area, Chart]] = field(default_factory=list)
    links: list[tuple[Area, Area]] = field(default_factory=list)  # (cell, destination)
    # XlsxWriter's options for conditional formats (whose "format" is a Style) and validations.
    highlights: list[tuple[Area, dict[str, Any]]] = field(default_factory=list)
    validations: list[tuple[Area, dict[str, Any]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.write_values(self.get_area(0, 0), self.title, styles.TITLE)
        self.write_values(
            self.get_area(self.description_row, 0), self.description, self.description_style
        )
        self.heights[0] = 24

    @property
    def used_area(self) -> Area:
        """From A1 to the last row and column that hold cells."""
        areas = [run.area for run in self.runs] + self.merges
        return self.get_area(
            0, 0, max(area.bottom for area in areas), max(area.right for area in areas)
        )

    @property
    def used_styles(self) -> list[Style]:
        return list(dict.fromkeys(run.style for run in self.runs))

    def get_area(self, top: int, left: int, height: int = 1, width: int = 1) -> Area:
        return Area(self.name, top, left, height, width)

    def write_values(self, area: Area, values: Any, style: Style) -> Area:
        """Write constants: a scalar for all cells, or one value per cell in row-major order."""
        if area:
            grid = _broadcast_to_area(values, area)
            self.runs += [
                CellRun(column, grid[:, index].tolist(), style)
                for index, column in enumerate(area.columns)
            ]
        return area

    def write_cell(self, row: int, column: int, value: Any, style: Style) -> Area:
        return self.write_values(self.get_area(row, column), value, style)

    def write_section_title(self, row: int, column: int, title: str) -> Area:
        return self.write_cell(row, column, title, styles.SECTION)

    def write_hint(self, cells: Area, hints: str | list[str]) -> None:
        """Write `hints` in the column to the right of `cells`."""
        self.write_values(cells.shift_by(right=1), hints, styles.HINT)

    def write_parameters(
        self, area: Area, values: Any, style: Style, kind: WatchKind = WatchKind.NUMBERS
    ) -> Area:
        """Write constants that affect predictions, and register them with the master check."""
        self.watch_cells(kind, area, values)
        return self.write_values(area, values, style)

    def watch_cells(self, kind: WatchKind, area: Area, values: Any, slack: float = 0.0) -> None:
        if not area:
            return
        for column, column_values in zip(
            area.columns, _broadcast_to_area(values, area).T, strict=True
        ):
            # An infinity sentinel would absorb the other terms of a sum, so it gets its own range.
            top = 0
            for _, run in groupby(column_values.tolist(), _is_infinity_sentinel):
                run_values = list(run)
                self.watched.append(
                    WatchedRange(kind, column[top : top + len(run_values), :], run_values, slack)
                )
                top += len(run_values)

    def write_formula(self, area: Area, formula: Formula, values: Any, style: Style) -> Area:
        """Fill `formula` down one column, with `values` as its cached values."""
        if area:
            compiled = compile_formula(formula, self.name)
            self.runs.append(
                CellRun(area, _broadcast_to_area(values, area)[:, 0].tolist(), style, compiled)
            )
        return area

    def write_array_formula(self, area: Area, formula: Formula, values: Any, style: Style) -> Area:
        """Write one legacy array formula, whose result fills the row `area`."""
        first, *others = _broadcast_to_area(values, area)[0].tolist()
        compiled = compile_formula(formula, self.name)
        self.runs.append(CellRun(area[0, 0], [first], style, compiled, area))
        self.write_values(area[0, 1:], others, style)
        return area

    def replace_constant(self, cell: Area, formula: Formula, value: float, slack: float) -> None:
        """Give `cell` a `formula` that users may overwrite, if it holds `value` within `slack`."""
        for index, run in enumerate(self.runs):
            if run.area == cell and not run.formula and abs(run.values[0] - value) <= slack:
                compiled = compile_formula(formula, self.name)
                self.runs[index] = CellRun(cell, [value], styles.FORMULA, compiled)
                self.replaceable.append(cell)
                self.watched = [entry for entry in self.watched if entry.area != cell]

    def write_pair(
        self,
        row: int,
        label: str,
        value: Any,
        style: Style,
        left: int = 0,
        formula: Formula | None = None,
    ) -> Area:
        """Write `label` and, to its right, a constant or `formula`. Return the value cell."""
        cell = self.write_values(self.get_area(row, left), label, styles.LABEL).shift_by(right=1)
        return (
            self.write_formula(cell, formula, value, style)
            if formula
            else self.write_values(cell, value, style)
        )

    def write_link(self, cell: Area, text: str, to: Area, style: Style = styles.LINK) -> Area:
        self.links.append((cell, to))
        return self.write_values(cell, text, style)

    def merge_cells(self, area: Area) -> Area:
        """Merge `area`, and return its first cell."""
        self.merges.append(area)
        return area[0, 0]

    def write_data_bars(self, area: Area, values: Any) -> None:
        """Write fractions as percentages with data bars."""
        if self.write_values(area, values, styles.STORED.with_number_format("0%")):
            bars = {
                "type": "data_bar",
                "bar_color": styles.LIGHT_BLUE,
                "min_type": "num",
                "min_value": 0,
            }
            self.highlights.append((area, bars))

    def fit_width(self, column: int, text_length: float) -> None:
        self.widths[column] = max(
            self.widths.get(column, MIN_COLUMN_WIDTH), min(text_length + 2, MAX_COLUMN_WIDTH)
        )

    def write_header(self, cell: Area, text: Any, style: Style = styles.HEADER) -> None:
        """Write a column header, and adjust the column width and row height to fit it."""
        if isinstance(text, FormulaHeader):
            self.write_formula(cell, text.formula, text.value, text.style)
            text = text.value
        else:
            self.write_values(cell, text, style)
        length = len(str(text))
        longest_word = max(map(len, str(text).split()), default=0)
        self.fit_width(cell.left, 1.05 * max(longest_word, 0.6 * length if length > 14 else length))
        line_count = min(-(-length // int(self.widths[cell.left] - 2)), 3)
        self.heights[cell.top] = max(self.heights.get(cell.top, 18), 15 * line_count + 3)

    def mark_input_cells(self, area: Area) -> None:
        """Colour `area` by conditional format, so that the file stores no empty cells."""
        self.add_conditional_format(area, "1", styles.EMPTY_ENTRY)

    def add_range_validation(
        self, cell: Area, lowest: float, highest: float, kind: str = "decimal"
    ) -> None:
        """Add a data validation that rejects numbers outside [`lowest`, `highest`]."""
        message = f"Enter a number from {lowest:,.10g} to {highest:,.10g}."
        limits = {"criteria": "between", "minimum": lowest, "maximum": highest}
        self.validations.append((cell, limits | {"validate": kind, "error_message": message}))

    def require_between(self, cell: Area, lowest: float, highest: float) -> None:
        """Add a range validation and the matching integrity rule."""
        self.add_range_validation(cell, lowest, highest)
        self.rules.append(
            IntegrityRule(
                cell.location, t"AND(ISNUMBER({cell}),{cell}>={lowest:g},{cell}<={highest:g})"
            )
        )

    def add_conditional_format(self, area: Area, condition: Formula, style: Style) -> None:
        """`condition` may refer to this tab only, and is written for the area's first row."""
        criteria = "=" + next(compile_formula(condition, self.name).fill_down(1))
        self.highlights.append((area, {"type": "formula", "criteria": criteria, "format": style}))


def format_less_equal(left: Formula, right: Formula) -> Formula:
    """Return `left` <= `right`, also for tiny numbers, which IronCalc's <= treats as equal."""
    return t"SIGN({left}-({right}))<1"


def _is_infinity_sentinel(value: object) -> bool:
    return isinstance(value, float) and abs(value) == NO_BOUND


def _broadcast_to_area(values: Any, area: Area) -> Any:
    grid = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    shape = (area.height, area.width)
    return np.broadcast_to(grid, shape) if grid.ndim == 0 else grid.reshape(shape)
