"""Rebuilds a model from a workbook's cells, without using cached formula results."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from episodic.errors import require
from episodic.model.fitted import Model
from episodic.workbook.reading import format1, formats_2_and_3
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.template import is_template, read_template
from episodic.workbook.schema import FORMAT, GIVEN, Name, format_layer_tab_name

_READERS = {1: format1.read_model, 2: formats_2_and_3.read_model, 3: formats_2_and_3.read_model}


def read_model(path: Path, predict_rows: bool = True) -> Model:
    """Read the model at `path`. With `predict_rows=False`, skip Predict's rows for speed."""
    return read_model_from_cells(CellReader(path), predict_rows)


def read_model_from_cells(cells: CellReader, predict_rows: bool = True) -> Model:
    version = read_format_version(cells)
    model = (
        read_template(cells) if is_template(cells) else _read_fitted(cells, version, predict_rows)
    )
    return replace(model, override=_read_layer_override(cells, len(model.stack.layers)))


def _read_fitted(cells: CellReader, version: int, predict_rows: bool) -> Model:
    model = _READERS[version](cells, predict_rows)
    names, shares = cells.get_area(Name.IMPORTANCE).columns
    importance = dict(zip(cells.read_texts(names), cells.read_numbers(shares).flat, strict=True))
    importance = {name: importance.get(name, 0.0) for name in model.encoder.kinds}
    if cells.has_name(Name.COLUMN_NAMING):
        has_column_names = cells.read_texts(cells.get_area(Name.COLUMN_NAMING)) == [GIVEN]
    else:
        has_column_names = not all(re.fullmatch(r"x\d+", name) for name in importance)
    report = replace(
        model.report,
        importance=dict(sorted(importance.items(), key=lambda item: -item[1])),
        has_column_names=has_column_names,
    )
    return replace(model, report=report)


def read_format_version(cells: CellReader) -> int:
    if Name.FORMAT_VERSION not in cells:
        require(
            format_layer_tab_name(1) in cells.book.sheetnames,
            f"{cells.path} is not a workbook that episodic wrote.",
        )
        require(
            cells.book.defined_names,
            f"{cells.path} has lost its defined names, by which episodic finds the model's cells. "
            "Some programs drop them on saving. Use a copy saved by Excel or LibreOffice.",
        )
    cells.require_tab("Summary")
    cell = cells.get_area(Name.FORMAT_VERSION)
    version = cells.read_number(cell)
    require(
        version in _READERS,
        f"{cells.path} has format_version {version:g} at {cell.location}, but this episodic reads "
        f"1 to {FORMAT}. Upgrade episodic-mlp.",
    )
    return int(version)


def _read_layer_override(cells: CellReader, layer_count: int) -> int | None:
    cell = cells.get_area(Name.LAYER_OVERRIDE)
    layer = float(cells.read_numbers(cell, np.nan)[0, 0])
    if np.isnan(layer):
        return None
    if layer not in range(1, layer_count + 1):
        raise cells.make_cell_error(
            cell, f"holds the override {layer:g}, but the layers are 1 to {layer_count}"
        )
    return int(layer)
