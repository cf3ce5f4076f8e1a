"""A layer's weights as labelled rectangles."""

from collections.abc import Iterator
from typing import NamedTuple

from episodic.arrays import Floats
from episodic.network.layer import Layer
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name

_MAX_VISIBLE_COLUMNS = 8  # columns of weights that fit on a screen beside their labels
_COLOR_SCALE = {
    "type": "3_color_scale",
    "min_color": "#F2B880",
    "mid_color": "#FFFFFF",
    "max_color": styles.LIGHT_BLUE,
    "mid_type": "num",
    "mid_value": 0,
}


class Titles(NamedTuple):
    inputs: list[str]  # and curves
    neurons: list[str]
    outputs: list[str]


class WeightAreas(NamedTuple):
    """Areas named after Layer's fields and their defined names. An area may be empty."""

    biases: Area
    weights: Area
    output_weights: Area

    @property
    def bottom(self) -> int:
        return max(area.bottom for area in self)

    def iter_with_values(self, layer: Layer) -> Iterator[tuple[Area, Floats]]:
        """Yield each non-empty area with the corresponding array of `layer`."""
        return ((area, getattr(layer, field)) for field, area in self._asdict().items() if area)


def allocate_weight_areas(
    sheet: Sheet,
    top: int,
    heading: str,
    number: int,
    layer: Layer,
    titles: Titles,
    bias: bool = True,
    starting: bool = False,
) -> WeightAreas:
    """Label, shade and name the cells. The caller fills them."""
    sheet.write_section_title(top, 0, heading)
    block = Block(sheet, top + 1, 0, len(layer.biases))
    block.write_labels("Into", titles.neurons + titles.outputs)
    biases = block.reserve_columns(["Bias"] if bias else [])
    weights = block.reserve_columns(titles.inputs)[: len(layer.weights), :]
    output_weights = sheet.get_area(weights.top, 0, 0, 0)
    if layer.neurons:
        block = Block(sheet, biases.bottom + 1, 0, len(titles.outputs))
        block.write_labels("Into", titles.outputs)
        output_weights = block.reserve_columns(titles.neurons)
    sheet.fit_width(0, max(map(len, titles.outputs)))
    return _register_names(sheet, WeightAreas(biases, weights, output_weights), number, starting)


def allocate_weight_columns(block: Block, number: int, layer: Layer, titles: Titles) -> WeightAreas:
    """Label, shade and name the cells side by side, under `block`'s header row."""
    sheet, into = block.sheet, titles.neurons + titles.outputs
    biases = block.reserve_columns(["Bias"])
    weights = block.reserve_columns(titles.inputs)[: len(layer.weights), :]
    output_weights = sheet.get_area(weights.top, 0, 0, 0)
    if weights.width > _MAX_VISIBLE_COLUMNS:
        write_row_labels(block, into)
    if layer.neurons:
        block.start_section("Weights from the neurons to the output", len(titles.outputs))
        write_row_labels(block, titles.outputs)
        output_weights = block.reserve_columns(titles.neurons)
    return _register_names(sheet, WeightAreas(biases, weights, output_weights), number)


def write_row_labels(block: Block, titles: list[str]) -> None:
    block.sheet.fit_width(block.write_labels("Into", titles).left, max(map(len, titles)))


def _register_names(
    sheet: Sheet, areas: WeightAreas, number: int, starting: bool = False
) -> WeightAreas:
    for field, area in areas._asdict().items():
        if area:
            sheet.names[Name(field).with_suffix(number, starting=starting)] = area
            if field != "biases" and not starting:
                sheet.highlights.append((area, _COLOR_SCALE))
    return areas
