"""A layer's weights as a labelled table."""

from itertools import chain

import numpy as np
import pandas as pd

from episodic.model.fitted import Model
from episodic.network.stack import LayerBlocks, list_product_titles


def build_weight_table(model: Model, number: int) -> pd.DataFrame:
    """Return a row for each neuron and output of layer `number`, and a column for each input.

    The last columns are the layer's own neurons, which only the outputs use, and the bias.
    """
    layer, outputs = model.stack.layers[number - 1], model.target.output_names
    inputs = list_input_names(model, number)
    curves = [
        f"{inputs[group.source]}: curve {index + 1}"
        for group in layer.curves
        for index in range(len(group.heights))
    ]
    neurons = [f"neuron {index + 1}" for index in range(layer.neurons)]
    weights = np.pad(layer.weights, ((0, len(layer.biases) - len(layer.weights)), (0, 0)))
    output_weights = np.pad(layer.output_weights, ((layer.neurons, 0), (0, 0)))
    return pd.DataFrame(
        np.column_stack([weights, output_weights, layer.biases + (layer.global_bias or 0)]),
        index=[*neurons, *outputs],
        columns=[*inputs, *curves, *neurons, "bias"],
    )


def list_input_names(model: Model, number: int) -> list[str]:
    features = [feature.title for feature in model.encoder.features]
    earlier = [
        LayerBlocks(
            [f"L{source}: neuron {index + 1}" for index in range(layer.neurons)],
            [f"L{source}: {name}" for name in model.target.output_names],
        )
        for source, layer in enumerate(model.stack.layers[: number - 1], start=1)
    ]
    return list(chain(*model.stack.select_inputs(features, earlier, list_product_titles)))
