"""Reads the columns, features and target, whose layout is the same in every format."""

from collections.abc import Mapping, Sequence
from typing import Any

from episodic.data.table import Column, Kind, TextFormat
from episodic.model.predictor import Predictor
from episodic.network.stack import WIRINGS, Stack
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.feature_registry import FEATURES
from episodic.preprocessing.features import CategoryEffect, Feature
from episodic.preprocessing.time_features import Holiday, TimeFeature
from episodic.workbook.grid.area import Area
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.schema import METHOD, SOURCE, Name, format_layer_tab_name
from episodic.workbook.targets import TARGET_CELLS
from episodic.workbook.targets.regression import RegressionCells


def read_design(cells: CellReader, has_data: bool) -> tuple[int, str]:
    """Return the layer count and the wiring. Raise if a required tab is missing."""
    count_cell, wiring = cells.get_area(Name.MODEL_DESIGN).rows
    layer_count = int(cells.read_number(count_cell))
    if layer_count < 1:
        raise cells.make_cell_error(count_cell, "should hold the number of layers")
    tabs = ["Predict", "Explore", "Inputs", *map(format_layer_tab_name, range(1, layer_count + 1))]
    for tab in ["Data", *tabs] if has_data else tabs:
        cells.require_tab(tab)
    return layer_count, cells.read_choice(wiring, WIRINGS)


def read_preprocessing(
    cells: CellReader, wiring: str, field_names: Sequence[str], formats: Sequence[TextFormat] = ()
) -> Predictor:
    """Return a predictor without layers. `field_names` names the rows of `input_columns`."""
    columns = tuple(
        _read_column(
            cells,
            dict(zip(field_names, area.rows, strict=True)),
            formats[index] if formats else TextFormat(),
        )
        for index, area in enumerate(cells.get_area(Name.INPUT_COLUMNS).columns)
    )
    labels, *recipes = cells.get_area(Name.INPUT_RECIPES).columns
    row_names = [label.lower() for label in cells.read_texts(labels)]
    names = {column.name for column in columns}
    features = tuple(
        _read_feature(cells, number, dict(zip(row_names, recipe.rows, strict=True)), names)
        for number, recipe in enumerate(recipes, start=1)
    )
    target_cells = next(
        (candidate for candidate in TARGET_CELLS.values() if candidate.name in cells),
        RegressionCells,
    )
    return Predictor(Encoder(columns, features), target_cells.read_target(cells), Stack(wiring))


def _read_column(
    cells: CellReader, field_cells: Mapping[str, Area], text_format: TextFormat
) -> Column:
    (name,) = cells.read_texts(field_cells["name"])
    kind = Kind(cells.read_choice(field_cells["kind"], list(Kind)))
    if kind == Kind.CATEGORY:
        return Column(
            name, kind, cells.read_texts(field_cells["typical"])[0], text_format=text_format
        )
    typical, lowest, highest = (
        cells.read_number(field_cells[field]) for field in ("typical", "lowest", "highest")
    )
    return Column(name, kind, typical, lowest, highest, text_format)


def _read_feature(
    cells: CellReader, number: int, recipe: dict[str, Area], columns: set[str]
) -> Feature:
    (source,) = cells.read_texts(recipe[SOURCE])
    feature_class = FEATURES[cells.read_choice(recipe[METHOD], FEATURES)]
    if source not in columns:
        raise cells.make_cell_error(
            recipe[SOURCE], "names a column that is not one of the model's inputs"
        )
    if issubclass(feature_class, CategoryEffect):
        categories, effects = cells.get_area(Name.LOOKUP_TABLE.with_suffix(number)).columns
        return feature_class(
            source, tuple(cells.read_texts(categories)), tuple(cells.read_numbers(effects).flat)
        )
    constants: list[Any] = [
        cells.read_texts(recipe[name])[0]
        if name == "category"
        else cells.read_constant(name, recipe[name])
        for name in feature_class.list_constant_names()
    ]
    if issubclass(feature_class, TimeFeature):
        return _read_time_feature(cells, feature_class, source, number, constants)
    return feature_class(source, *constants)


def _read_time_feature(
    cells: CellReader,
    feature_class: type[TimeFeature],
    source: str,
    number: int,
    constants: list[Any],
) -> TimeFeature:
    output, *others = constants
    area = cells.get_area(Name.LOOKUP_TABLE.with_suffix(number))
    row_count, width = area.height, area.width
    if feature_class is Holiday:
        labels, dates = cells.get_area(Name.HOLIDAYS.with_suffix(number)).columns
        others = [
            tuple(cells.read_numbers(dates).ravel().tolist()),
            tuple(cells.read_texts(labels)),
        ]
        row_count, width = width, row_count
    series, names = (
        tuple(cells.read_texts(cells.get_area(name))) if row_count > 1 else ()
        for name in (Name.SERIES_COLUMNS, Name.SERIES_NAMES)
    )
    table = tuple(map(tuple, cells.read_numbers(area).tolist()))
    feature = feature_class(source, int(output), series, names, table, *others)
    if (row_count, width) != (len(names) + 1, feature.width):
        raise cells.make_cell_error(
            area, "starts a table whose rows or columns were added to or deleted"
        )
    return feature
