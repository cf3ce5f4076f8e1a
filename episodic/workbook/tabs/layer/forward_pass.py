"""The whole network's forward pass in one row, which refers elsewhere only to constants."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Table
from episodic.expressions.cell_formulas import join_formulas
from episodic.expressions.nodes import Expression
from episodic.model.fitted import Model
from episodic.network.stack import LayerBlocks
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.schema import Name
from episodic.workbook.tabs.inputs import InputCells
from episodic.workbook.tabs.layer.neurons import create_product_writer, write_forward
from episodic.workbook.tabs.layer.tab import LayerTab


class NetworkCells(NamedTuple):
    """A model and the addresses of its constants."""

    model: Model
    inputs: InputCells
    layers: list[LayerTab]


class ForwardPassCells(NamedTuple):
    features: Area
    feature_values: Floats
    predictions: Area  # of the output layer
    predicted: Floats


def write_forward_pass(
    block: Block, network: NetworkCells, cells: Mapping[str, Expression], table: Table
) -> ForwardPassCells:
    """Write a forward pass per row of `table`, whose raw inputs `cells` refers to.

    `block.only_if` must include the condition that the output layer is a number.
    """
    model, inputs, layers = network
    features, values, outputs = write_layer_outputs(block, network, cells, table)
    choices = []
    for index in range(len(layers[0].titles.outputs)):
        candidates = join_formulas(",", (area[:, index].row_reference for area, _ in outputs))
        choices.append(t"CHOOSE({Name.OUTPUT_LAYER},{candidates})")
    layer = model.output_layer
    output_values = outputs[layer - 1][1] if layer else outputs[0][1] * np.nan
    area = block.write_formulas(layers[0].titles.outputs, choices, output_values, styles.ACTIVATION)
    predictions = inputs.target.write_predictions(block, area, output_values)
    return ForwardPassCells(features, values, predictions, model.target.predict(output_values))


def write_layer_outputs(
    block: Block, network: NetworkCells, cells: Mapping[str, Expression], table: Table
) -> tuple[Area, Floats, list[tuple[Area, Floats]]]:
    """Write every layer. Return the features, their values, and each layer's outputs and values."""
    model, inputs, layers = network
    features = block.reserve_columns([feature.title for feature in model.encoder.features])
    values = inputs.fill_features(block, features, cells, table)
    activations = list(model.stack.iter_activations(values))
    earlier: list[LayerBlocks[Area]] = []
    for tab, layer_activations in zip(layers, activations, strict=True):
        multiply = create_product_writer(block, tab.titles, values, activations[: len(earlier)])
        sources = model.stack.select_inputs(features, earlier, multiply)
        prefix = f"{tab.sheet.name} "
        earlier.append(write_forward(block, tab.constants, sources, layer_activations, prefix))
    outputs = [(x.outputs, y.outputs) for x, y in zip(earlier, activations, strict=True)]
    return features, values, outputs
