"""The inputs and neurons that account for each layer's change to the prediction."""

from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Column, Kind, Labels, Table, Values
from episodic.formatting import truncate_text
from episodic.inspection.permutation import iter_permuted_features
from episodic.model.fitted import Model
from episodic.model_selection.splits import Role
from episodic.preprocessing.encoder import Encoder
from episodic.training.episodes import compute_neuron_effects

_MAX_ROWS = 2000
_PERMUTED_ROWS, _MIN_PERMUTED_ROWS = 4000, 20  # over all inputs, and for each
_MAIN_INPUTS, _MAIN_SHARE = 3, 0.4  # a neuron's main inputs have this share of the first's pull


class LayerEffects(NamedTuple):
    inputs: dict[str, float]  # each one's share of what the layer changes, largest first
    neurons: Floats  # each one's share of what they all do to the output
    main_inputs: list[str]  # of each neuron, in words


def compute_layer_effects(model: Model) -> list[LayerEffects]:
    """Return each layer's effects on the training rows on Data, or on synthetic rows."""
    encoder, stack, rng = model.encoder, model.stack, np.random.default_rng(0)
    rows = model.contents.rows
    if rows and (rows.roles == Role.TRAINING).any():
        cases = np.flatnonzero(rows.roles == Role.TRAINING)
        table = rows.inputs[rng.permutation(cases)[:_MAX_ROWS]]
    else:
        synthetic = {
            item.name: _generate_synthetic_values(encoder, item, rng) for item in encoder.columns
        }
        table = Table(synthetic, encoder.kinds)

    names, effects = list(encoder.kinds), []
    for layer, activations, sensitivities in zip(
        stack.layers,
        stack.iter_activations(encoder.apply(table)),
        _compute_sensitivities(model, table, rng),
        strict=True,
    ):
        shares = zip(names, _normalize_shares(sensitivities[0]).tolist(), strict=True)
        effects.append(
            LayerEffects(
                dict(sorted(shares, key=lambda item: -item[1])),
                _normalize_shares(compute_neuron_effects(layer, activations.hidden)),
                [_format_main_inputs(layer_values, names) for layer_values in sensitivities[1:]],
            )
        )
    return effects


def _compute_sensitivities(model: Model, table: Table, rng: np.random.Generator) -> list[Floats]:
    """Return each layer's mean absolute response to permuting an input.

    Each array has shape (1 + n_neurons, n_inputs). Row 0 is the layer's change to the prediction.
    """
    count = max(_PERMUTED_ROWS // len(table.columns), _MIN_PERMUTED_ROWS)
    cases, layers = table[np.arange(count) % len(table)], model.stack.layers

    def run_forward_pass(features: Floats) -> tuple[Floats, list[Floats]]:
        activations = list(model.stack.iter_activations(features))
        results = [model.target.link.apply(item.outputs) for item in activations]
        return np.diff(results, axis=0, prepend=0), [item.hidden for item in activations]

    intact_changes, intact_neurons = run_forward_pass(model.encoder.apply(cases))
    sensitivities = [np.empty((1 + layer.neurons, len(table.columns))) for layer in layers]
    for column, features in enumerate(
        iter_permuted_features(model.encoder, cases, rng.permutation(count))
    ):
        changes, neurons = run_forward_pass(features)
        for index, layer_values in enumerate(sensitivities):
            layer_values[0, column] = np.abs(changes[index] - intact_changes[index]).mean()
            layer_values[1:, column] = np.abs(neurons[index] - intact_neurons[index]).mean(axis=1)
    return sensitivities


def _format_main_inputs(sensitivities: Floats, names: list[str]) -> str:
    strongest = np.argsort(-sensitivities, kind="stable")[:_MAIN_INPUTS]
    return ", ".join(
        truncate_text(names[index], 24)
        for index in strongest
        if sensitivities[index] > _MAIN_SHARE * sensitivities.max()
    )


def _generate_synthetic_values(
    encoder: Encoder, column: Column, rng: np.random.Generator
) -> Values:
    """Return random known categories, or numbers whose median is the typical value."""
    known = encoder.list_categories(column.name)
    if column.kind == Kind.CATEGORY:
        return Labels.from_texts(rng.choice(known or [""], _MAX_ROWS).tolist())
    if codes := [float(code) for code in known if code.isdecimal()]:
        return rng.choice(codes, _MAX_ROWS)
    if column.kind == Kind.FLAG:
        return rng.choice([0.0, 1.0], _MAX_ROWS)
    marks = [column.lowest, float(column.typical), column.highest]
    return np.interp(rng.normal(size=_MAX_ROWS), [-3, 0, 3], marks)


def _normalize_shares(sizes: Floats) -> Floats:
    return sizes / (sizes.sum() or 1)
