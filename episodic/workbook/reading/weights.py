"""Reading one layer's weights and curves."""

import numpy as np

from episodic.arrays import Floats
from episodic.model.fitted import Model
from episodic.network.activations import ACTIVATIONS
from episodic.network.curves import Curves
from episodic.network.layer import Layer
from episodic.network.stack import Stack
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.schema import Name


def read_layer(cells: CellReader, model: Model, stack: Stack, starting: bool = False) -> Layer:
    """Read the layer that follows `stack`."""
    number = len(stack.layers) + 1

    def read_parameters(name: Name, default_shape: tuple[int, int]) -> Floats:
        defined_name = name.with_suffix(number, starting=starting)
        return (
            cells.read_numbers(cells.get_area(defined_name))
            if defined_name in cells
            else np.zeros(default_shape)
        )

    output_count = len(model.target.output_names)
    input_count = stack.count_inputs(number, len(model.encoder.features), output_count)
    area = cells.get_area(Name.WEIGHTS.with_suffix(number, starting=starting))
    output_weights = read_parameters(Name.OUTPUT_WEIGHTS, (output_count, 0))
    neuron_count = output_weights.shape[1]
    activations = (
        cells.read_choice(cell, ACTIVATIONS)
        for cell in cells.get_area(Name.LAYER_DESIGN.with_suffix(number)).rows
    )
    global_bias_name = Name.GLOBAL_BIAS.with_suffix(number)
    layer = Layer(
        cells.read_numbers(area),
        output_weights,
        read_parameters(Name.BIASES, (neuron_count + output_count, 1))[:, 0],
        next(activations),
        next(activations),
        cells.read_number(cells.get_area(global_bias_name)) if global_bias_name in cells else None,
        _read_curves(cells, number, input_count),
    )
    has_valid_shape = area.width == input_count + layer.curve_count and area.height in (
        neuron_count,
        neuron_count + output_count,
    )
    if not has_valid_shape or len(layer.biases) != neuron_count + output_count:
        raise cells.make_cell_error(
            area, "starts weights whose rows or columns were added to or deleted"
        )
    return layer


def _read_curves(cells: CellReader, number: int, input_count: int) -> tuple[Curves, ...]:
    """Return the curves in the left-to-right order of their tables, which matches the weights."""
    names = {source: Name.CURVES.with_suffix(number, source + 1) for source in range(input_count)}
    areas = {source: cells.get_area(name) for source, name in names.items() if name in cells}
    curves = []
    for source, area in sorted(areas.items(), key=lambda item: item[1].left):
        knots, *heights = cells.read_numbers(area).T
        if (is_unordered := np.diff(knots) <= 0).any():
            raise cells.make_cell_error(
                area[int(is_unordered.argmax()) + 1, 0],
                "holds a knot that is not above the one before",
            )
        curves.append(Curves(source, knots, np.array(heights)))
    return tuple(curves)
