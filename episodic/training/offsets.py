"""Layers that add a fitted forecast, as a fixed offset, to their learned function.

The forecast features have weight 1 on the direct path and cancel in every neuron, so a date beyond
the training range cannot make the neurons extrapolate.
"""

from dataclasses import replace

import numpy as np

from episodic.arrays import Floats
from episodic.network.layer import Layer
from episodic.training.trainer import Episode


def remove_offsets(episode: Episode, offsets: Floats) -> Episode:
    """Return `episode` with the forecast subtracted from its targets and previous outputs.

    `offsets` has shape (n_outputs, n_features), with 1 where a feature is added to an output.
    """
    if not offsets.any():
        return episode
    output_count, feature_count = offsets.shape
    offset_indices = np.flatnonzero(offsets.any(axis=0))
    forecast = offsets @ episode.inputs[:feature_count]
    inputs, continuous = episode.inputs.copy(), episode.input_metadata.continuous.copy()
    inputs[offset_indices], continuous[offset_indices] = 0, False
    if episode.number > 1:
        inputs[-output_count:] -= forecast
    return replace(
        episode,
        inputs=inputs,
        targets=episode.targets - forecast,
        input_metadata=episode.input_metadata._replace(continuous=continuous),
        validation=episode.validation and remove_offsets(episode.validation, offsets),
    )


def add_offsets(layer: Layer, offsets: Floats, later: bool) -> Layer:
    """Return the layer for the original episode, given `layer` trained on `remove_offsets`.

    A `later` layer (not the first) also subtracts the offsets from the previous outputs.
    """
    if not offsets.any():
        return layer
    output_count, feature_count = offsets.shape
    offset_weights = np.vstack([np.zeros((layer.neurons, feature_count)), offsets])
    weights = layer.weights.copy()
    if later:
        offset_weights -= weights[:, layer.input_count - output_count : layer.input_count] @ offsets
    np.copyto(weights[:, :feature_count], offset_weights, where=offsets.any(axis=0))
    return replace(layer, weights=weights)
