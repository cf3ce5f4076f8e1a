"""A layer's forward pass in formulas: on its own tab, on Predict and on Explore."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from episodic.arrays import Floats
from episodic.expressions.nodes import Expression
from episodic.network.activations import build_neuron_expression, build_weighted_sum
from episodic.network.curves import Curves
from episodic.network.layer import Layer, LayerActivations
from episodic.network.stack import LayerBlocks, compute_products, list_products
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.tabs.layer.curve_tables import CurveCells
from episodic.workbook.tabs.layer.weights import Titles, WeightAreas


class LayerConstants(NamedTuple):
    layer: Layer
    titles: Titles
    areas: WeightAreas
    global_bias: Area | None
    curves: list[CurveCells]


def write_forward(
    block: Block,
    constants: LayerConstants,
    inputs: Sequence[Area],
    activations: LayerActivations,
    prefix: str = "",
    refer_to_row: Callable[[Area], Expression] = attrgetter("row_reference"),
) -> LayerBlocks[Area]:
    """Write curves, neurons and outputs. `inputs` are the blocks of `Stack.select_inputs`."""
    layer, titles, areas, global_bias, curve_cells = constants
    sources = [column for area in inputs for column in area.columns]

    def write_columns(names: list[str], formulas: list[Expression], values: object) -> Area:
        return block.write_formulas(
            [prefix + name for name in names], formulas, values, styles.ACTIVATION
        )

    formulas = [
        Curves.build_expression(refer_to_row(sources[source]), *lines)
        for source, *lines in curve_cells
    ]
    curves = write_columns(titles.inputs[len(sources) :], formulas, activations.curves)
    ranges = _merge_adjacent_areas([*inputs, curves])

    def list_terms(row: int) -> list[Expression]:
        biases = (areas.biases and areas.biases[row, :], global_bias)
        terms: list[Expression] = [bias for bias in biases if bias]
        if row < areas.weights.height:
            weights = areas.weights[row, :]
            for area in ranges:
                part, weights = weights[:, : area.width], weights[:, area.width :]
                terms.append(build_weighted_sum(part, refer_to_row(area), area.width))
        return terms

    formulas = [
        build_neuron_expression(layer.activation, list_terms(row)) for row in range(layer.neurons)
    ]
    hidden = write_columns(titles.neurons, formulas, activations.hidden)
    formulas = []
    for output_index in range(len(titles.outputs)):
        terms = list_terms(layer.neurons + output_index)
        if hidden:
            terms.append(
                build_weighted_sum(
                    areas.output_weights[output_index, :], hidden.row_reference, hidden.width
                )
            )
        formulas.append(build_neuron_expression(layer.output_activation, terms))
    return LayerBlocks(hidden, write_columns(titles.outputs, formulas, activations.outputs))


def create_product_writer(
    block: Block, titles: Titles, feature_values: Floats, earlier: Sequence[LayerActivations]
) -> Callable[[Area, Area], Area]:
    """Return the `multiply` of `Stack.select_inputs` that writes the products in `block`."""

    def write_products(features: Area, outputs: Area) -> Area:
        factors = ([column.row_reference for column in x.columns] for x in (features, outputs))
        formulas = list_products(next(factors), next(factors))
        headers = titles.inputs[features.width :][: len(formulas)]
        values = compute_products(feature_values, earlier[-1].outputs)
        return block.write_formulas(headers, formulas, values, styles.ACTIVATION)

    return write_products


def _merge_adjacent_areas(areas: Sequence[Area]) -> list[Area]:
    """Return the non-empty `areas` with neighbours joined, so that each needs one SUMPRODUCT."""
    merged: list[Area] = []
    for area in filter(lambda area: area.width, areas):
        if merged and merged[-1].shift_by(right=merged[-1].width).corner == area.corner:
            merged[-1] = merged[-1].extend_to(area)
        else:
            merged.append(area)
    return merged
