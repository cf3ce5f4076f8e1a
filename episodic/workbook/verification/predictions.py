"""Compares an engine's results with Python's."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from episodic.data.table import format_cell
from episodic.model.fitted import Model
from episodic.model.output_columns import build_output_columns
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.engines import Engine
from episodic.workbook.grid.saved_book import ErrorValue
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.rows import parse_cell_grid
from episodic.workbook.schema import Name
from episodic.workbook.verification.predict_tables import PredictTable
from episodic.workbook.verification.values import TOLERANCE

_NO_NUMBER = np.nan


def compare_layer_selection(cells: CellReader, model: Model, engine: Engine) -> Iterator[str]:
    """Yield mismatches in the layer MSEs, the best layer and the output layer."""
    for cell, mse in zip(cells.get_area(Name.LAYER_MSE).rows, model.layer_mses, strict=False):
        yield from _report_mismatch(engine, cell, mse, model.target.variance / 10 + abs(mse))
    layers = {Name.BEST_LAYER: model.best_layer, Name.OUTPUT_LAYER: model.output_layer}
    for name, layer in layers.items():
        yield from _report_mismatch(engine, cells.get_area(name), layer or _NO_NUMBER, 0)


def compare_predictions(table: PredictTable, model: Model, engine: Engine) -> Iterator[str]:
    predictor, layer = model.predictor, model.output_layer
    if layer is None:
        return
    inputs, usable = parse_cell_grid(_read_inputs(table, engine), predictor.encoder.kinds)
    level = predictor.level if predictor.has_intervals(layer, predictor.level) else None
    expected_columns = build_output_columns(
        predictor, predictor.get_predictable_rows(inputs), predictor.predict(inputs, layer, level)
    )
    for left, values in zip(table.outputs, expected_columns.values(), strict=False):
        magnitude = 1e-3 * predictor.target.size
        if values.dtype.kind == "f":
            magnitude = np.abs(np.nan_to_num(values)).max(initial=magnitude)
        for row, value, is_usable in zip(table.rows, values.tolist(), usable, strict=True):
            expected = value if is_usable else _NO_NUMBER
            yield from _report_mismatch(engine, Area(table.sheet, row, left), expected, magnitude)


def find_error_rows(table: PredictTable, engine: Engine) -> Iterator[tuple[str, int]]:
    """Yield (sheet, row) where an input is an error value, which propagates through its row."""
    for row, inputs in zip(table.rows, _read_inputs(table, engine), strict=True):
        if any(isinstance(value, ErrorValue) for value in inputs):
            yield table.sheet, row


def _read_inputs(table: PredictTable, engine: Engine) -> list[list[Any]]:
    return [
        [engine.get_value(table.sheet, row, left) for left in table.inputs] for row in table.rows
    ]


def _report_mismatch(engine: Engine, cell: Area, expected: Any, magnitude: float) -> Iterator[str]:
    actual = engine.get_value(*cell.corner)
    is_number = isinstance(actual, int | float)
    if isinstance(expected, float) and np.isnan(expected):
        matches, expected = not is_number, None
    elif isinstance(expected, float) and is_number:
        matches = abs(actual - expected) <= TOLERANCE * magnitude
    else:
        matches = format_cell(actual) == format_cell(expected)
    if not matches:
        yield (
            f"{cell.location} gives {_format_value(actual)} where Python gives "
            f"{_format_value(expected)}"
        )


def _format_value(value: Any) -> str:
    if value in (None, ""):
        return "nothing"
    return repr(value) if isinstance(value, str) else format_cell(value)
