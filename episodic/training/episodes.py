"""The episode loop: train a layer against the targets, freeze it, and feed it to the next."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from episodic.arrays import Floats
from episodic.network.layer import Layer
from episodic.network.stack import LayerBlocks, Stack
from episodic.training import hyperparameters
from episodic.training.trainer import Episode, InputMetadata

_RANKING_ROWS = 2000
# Hidden activations and products widen the input matrix. Above this size, a layer samples its rows.
MAX_INPUT_CELLS = 20_000_000


def create_rng(seed: int, number: int) -> np.random.Generator:
    """Return the generator of the split (`number` 0) or of layer `number`.

    Separate streams keep a layer independent of the layer count. None equals `default_rng(seed)`,
    whose values would correlate with a table generated from the same seed.
    """
    return np.random.default_rng([seed, number, 1])


def run_episodes(
    first: Episode,
    stack: Stack,
    count: int,
    seed: int,
    train: Callable[[Episode], Layer],
    max_count: int = 0,
) -> Stack:
    """Return `stack` extended to `count` layers; its existing layers are never retrained.

    Further layers, up to `max_count`, are appended while each clearly reduces the validation
    loss. The first of them that does not is discarded.
    """
    while len(stack.layers) < count or (len(stack.layers) < max_count and _has_gain(first, stack)):
        episode = _build_episode(first, stack, create_rng(seed, len(stack.layers) + 1))
        layer = train(episode)
        # Only a classic trainer sets a global bias, and its weights keep their order.
        if layer.neurons and layer.global_bias is None:
            layer = sort_neurons_by_effect(layer, episode.inputs)
        del episode  # frees its inputs before the next are allocated
        extended = replace(stack, layers=(*stack.layers, layer))
        if len(stack.layers) >= count and not _has_gain(first, extended):
            break
        stack = extended
    return stack


def compute_neuron_effects(layer: Layer, hidden: Floats) -> Floats:
    """Return the standard deviation of each neuron's term in the outputs, shape (n_neurons,)."""
    return np.asarray(hidden.std(axis=1) * np.linalg.norm(layer.output_weights, axis=0))


def sort_neurons_by_effect(layer: Layer, inputs: Floats) -> Layer:
    """Return `layer` with its neurons sorted by decreasing effect on `inputs`."""
    hidden = layer.forward(inputs[:, :: 1 + inputs.shape[1] // _RANKING_ROWS]).hidden
    return layer.select_neurons(np.argsort(-compute_neuron_effects(layer, hidden), kind="stable"))


def _has_gain(first: Episode, stack: Stack) -> bool:
    """Return whether the last layer reduces the validation loss by more than chance would."""
    if not first.validation:
        return False
    min_gain = max(
        hyperparameters.MIN_LAYER_GAIN,
        hyperparameters.MIN_LAYER_DEVIANCE / len(first.validation.weights),
    )
    return _reduces_loss(first.validation, stack, min_gain)


def _reduces_loss(episode: Episode, stack: Stack, min_gain: float) -> bool:
    """Return whether the last layer's log of the loss is `min_gain` below every earlier one's."""
    *earlier, last = (
        episode.compute_loss(activations.outputs)
        for activations in stack.iter_activations(episode.inputs)
    )
    return bool(last < np.exp(-min_gain) * min(earlier, default=np.inf))


def _build_episode(first: Episode, stack: Stack, rng: np.random.Generator) -> Episode:
    """Return the episode of the layer that follows `stack`."""
    episode, number = replace(first, rng=rng), len(stack.layers) + 1
    if number == 1:
        return episode
    feature_count, row_count = first.inputs.shape
    max_rows = MAX_INPUT_CELLS // stack.count_inputs(number, feature_count, len(first.targets))
    is_widened = stack.count_hidden_inputs(number) or stack.has_product_inputs(number)
    if is_widened and row_count > max_rows:
        episode = episode.select_rows(np.sort(rng.choice(row_count, max_rows, replace=False)))
    return replace(
        episode,
        number=number,
        inputs=stack.compute_next_inputs(episode.inputs),
        input_metadata=_extend_input_metadata(first.input_metadata, stack),
        hidden_input_count=stack.count_hidden_inputs(number),
        has_plateaued=first.validation is not None
        and not _reduces_loss(first.validation, stack, hyperparameters.MIN_LAYER_GAIN),
        validation=first.validation and _build_episode(first.validation, stack, rng),
    )


def _extend_input_metadata(features: InputMetadata, stack: Stack) -> InputMetadata:
    """Return the metadata of the inputs of the layer that follows `stack`."""
    metadata, first_group = features, features.groups.max() + 1
    earlier: list[LayerBlocks[InputMetadata]] = []

    def describe_products(_: InputMetadata, outputs: InputMetadata) -> InputMetadata:
        repeated = InputMetadata._make(np.tile(field, len(outputs.groups)) for field in features)
        return repeated._replace(continuous=np.zeros_like(repeated.continuous))

    for number, layer in enumerate(stack.layers, start=2):
        hidden_count, output_count = stack.count_hidden_inputs(number), len(layer.output_weights)
        sees_features = stack.has_feature_inputs(number)
        hidden = InputMetadata(
            np.full(hidden_count, first_group + output_count),
            np.zeros(hidden_count, dtype=bool),
            np.zeros(hidden_count),
            _get_neuron_directions(layer, metadata.directions)[:hidden_count],
        )
        # A layer that decreased in the previous outputs would violate monotonic constraints.
        outputs = InputMetadata(
            first_group + np.arange(output_count),
            np.ones(output_count, dtype=bool),
            np.full(output_count, float(not sees_features)),
            np.full(output_count, float(features.directions.any())),
        )
        earlier.append(LayerBlocks(hidden, outputs))
        blocks = stack.select_inputs(features, earlier, describe_products)
        metadata = InputMetadata._make(map(np.concatenate, zip(*blocks, strict=True)))
    return metadata


def _get_neuron_directions(layer: Layer, input_directions: Floats) -> Floats:
    """Return 1 or -1 for a neuron that rises or falls with the constrained inputs, else 0.

    Under `required_signs`, all of a neuron's products of weight and direction have one sign.
    """
    sources = [curves.source for curves in layer.curves for _ in curves.heights]
    directions = np.r_[input_directions, input_directions[sources]]
    return np.sign(layer.weights[: layer.neurons] @ directions)
