"""Reading the data that was pasted into a template, and repeating the fit of its formulas."""

from dataclasses import replace
from typing import Any

import numpy as np

from episodic.arrays import Floats
from episodic.data.column_status import ColumnStatus
from episodic.data.dataset import Dataset
from episodic.data.table import Kind, Table, format_cell, trim_spaces
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import require
from episodic.formatting import format_count
from episodic.model.fitted import Model
from episodic.model_selection.splits import Role
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.saved_book import ErrorValue
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.rows import read_unlabelled
from episodic.workbook.schema import Name
from episodic.workbook.template import design
from episodic.workbook.template.design import Fault, FixedWeights, TemplateSize
from episodic.workbook.template.fit import assign_roles, fit_template, is_variable


def is_template(cells: CellReader) -> bool:
    return Name.TEMPLATE_SIZE in cells


def read_template(cells: CellReader) -> Model:
    """Return the fitted model. Raise the sheet's own message if a fault stops the fit."""
    reader = _DataReader(cells)
    data = reader.read_dataset()
    strength = cells.read_bounded_number(
        cells.get_area(Name.RIDGE_STRENGTH), 0, design.MAX_RIDGE_STRENGTH
    )
    fixed = [
        _read_fixed_weights(cells, number, reader.size).select_inputs(reader.input_indices)
        for number in range(2, design.LAYER_COUNT + 1)
    ]
    model = fit_template(data, strength, fixed)
    # Predict's cases were typed there, and are not rows of the pasted table.
    return replace(model, contents=replace(model.contents, unlabelled_counts=(0, 0)))


def list_predict_columns(cells: CellReader) -> list[Area]:
    """Return the columns of Predict's inputs that the model uses."""
    return _DataReader(cells).list_predict_columns()


def _read_fixed_weights(cells: CellReader, number: int, size: TemplateSize) -> FixedWeights:
    area = cells.get_area(Name.NEURON_WEIGHTS.with_suffix(number))
    if (area.height, area.width) != (design.NEURON_COUNT, 2 + size.columns):
        raise cells.make_cell_error(
            area, "starts weights whose rows or columns were added to or deleted"
        )
    position = cells.read_number(cells.get_area(Name.STEP_POSITION.with_suffix(number)))
    return FixedWeights(position, cells.read_numbers(area))


class _DataReader:
    """The cells of Data, interpreted and checked as the formulas do it."""

    def __init__(self, cells: CellReader) -> None:
        self.cells = cells
        self.size = TemplateSize(*cells.read_counts(cells.get_area(Name.TEMPLATE_SIZE)))
        area, grid = self._read_grid()
        self._reject_if(isinstance(grid[0, 0], int | float), Fault.NO_HEADINGS)
        defaults, is_filled = (
            self.size.list_default_headings(),
            _find_filled_cells(grid).any(axis=0),
        )
        self.headings = {
            index: _format_heading(grid[0, index]) or defaults[index]
            for index in np.flatnonzero(is_filled).tolist()
        }
        distinct = {heading.lower() for heading in self.headings.values()}
        self._reject_if(len(distinct) < len(self.headings), Fault.REPEATED_HEADING)

        is_text = np.vectorize(isinstance)(grid[1:], str)
        numbers = np.array(np.where(is_text, np.nan, grid[1:]), dtype=float)
        rows = np.flatnonzero(~np.isnan(numbers[:, 0]))
        self.skipped_count = int(_find_filled_cells(grid[1:]).any(axis=1).sum()) - len(rows)
        self.row_numbers = area.top + 2 + rows
        self.columns: Floats = numbers[rows].T  # the target, then the inputs
        self._reject_if(len(rows) < design.MIN_ROWS, Fault.TOO_FEW_ROWS)
        self._reject_if(np.nanmax(np.abs(self.columns)) > design.MAX_MAGNITUDE, Fault.HUGE_NUMBER)
        training = self.columns[:, assign_roles(len(rows)) == Role.TRAINING]
        self._reject_if(not is_variable(training[0]), Fault.CONSTANT_TARGET)
        self.input_indices = np.flatnonzero(list(map(is_variable, training[1:])))
        self._reject_if(not len(self.input_indices), Fault.NO_USABLE_INPUT)

    def _reject_if(self, condition: Any, fault: Fault) -> None:
        message = fault.format_message(self.size)
        require(not condition, f"The template {self.cells.path} has no fit. {message}")

    def _read_grid(self) -> tuple[Area, Any]:
        """Return Data's area, and an object array of the headings and the template's rows."""
        area, (rows, columns) = self.cells.get_area(Name.DATA_CELLS), self.size
        is_too_small = area.height < rows + 2 or area.width < columns + 2
        self._reject_if(is_too_small or area.left, Fault.MOVED_CELLS)
        used_height = len(self.cells.saved.read_rows(area.sheet)) - area.top
        grid = np.array(self.cells.read_values(area[: max(used_height, 2), :]), dtype=object)
        is_filled = _find_filled_cells(grid)
        self._reject_if(not is_filled.any(), Fault.NO_DATA)
        self._reject_if(is_filled[:, columns + 1 :].any(), Fault.TOO_MANY_COLUMNS)
        self._reject_if(is_filled[rows + 1 :].any(), Fault.TOO_MANY_ROWS)
        return area, grid[: rows + 1, : columns + 1]

    def read_dataset(self) -> Dataset:
        statuses = {
            heading: ColumnStatus.FREE_TEXT
            if np.isnan(self.columns[index]).all()
            else ColumnStatus.CONSTANT
            for index, heading in self.headings.items()
        }
        targets, inputs = self._build_table([0]), self._build_table(1 + self.input_indices)
        statuses |= dict.fromkeys(inputs.columns, ColumnStatus.INPUT)
        statuses |= dict.fromkeys(targets.columns, ColumnStatus.TARGET)
        cases = zip(*map(self.cells.read_flat_values, self.list_predict_columns()), strict=True)
        unlabelled = read_unlabelled(list(cases), [], inputs.kinds)
        message = f"Skipped {format_count(self.skipped_count, 'row')} without a numeric target."
        notes = [Diagnostic("rows_skipped", message, Severity.NOTICE)] if self.skipped_count else []
        return Dataset(inputs, targets, self.row_numbers, unlabelled, None, statuses, notes)

    def list_predict_columns(self) -> list[Area]:
        first = self.cells.get_area(Name.PREDICT_INPUTS)[:, 0]
        return [first.shift_by(right=index) for index in self.input_indices.tolist()]

    def _build_table(self, indices: Any) -> Table:
        columns: dict[str, Any] = {self.headings[index]: self.columns[index] for index in indices}
        return Table(columns, dict.fromkeys(columns, Kind.NUMBER))


def _find_filled_cells(grid: Any) -> Any:
    return np.vectorize(lambda value: value is not None)(grid)


def _format_heading(value: Any) -> str:
    return "" if isinstance(value, ErrorValue) else trim_spaces(format_cell(value))
