"""Cascade wiring, automatic width and depth, pruning, calibration and exact tables."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import SMALL, make_smooth_table

from episodic import Adam, EpisodicClassifier, EpisodicError, EpisodicRegressor
from episodic.data.table import Kind, Table
from episodic.model_selection.evaluation_text import describe_evaluation
from episodic.network.layer import Layer
from episodic.network.links import Logistic
from episodic.network.stack import Stack
from episodic.training import adam, episodes, hyperparameters
from episodic.training.exactness import Exactness, detect_exactness
from episodic.training.refinement import StandardizedProblem
from episodic.training.trainer import Episode, InputMetadata


def build_layer(rng, input_count, neuron_count, output_count):
    return Layer(
        rng.normal(size=(neuron_count + output_count, input_count)),
        rng.normal(size=(output_count, neuron_count)),
        rng.normal(size=neuron_count + output_count),
        "relu",
    )


def get_neuron_counts(model):
    return [layer.neurons for layer in model.model_.stack.layers]


def detect_array_exactness(X, y):
    tables = (
        Table({name: frame[name].to_numpy() for name in frame}, dict.fromkeys(frame, Kind.NUMBER))
        for frame in (pd.DataFrame(X, dtype=float), pd.DataFrame(y, dtype=float))
    )
    return detect_exactness(*tables)


def generate_spirals():
    steps = np.arange(97)
    points = 6.5 * (104 - steps) / 104 * np.exp(1j * np.pi * steps / 16)
    points = np.r_[points, -points]
    return np.c_[points.real, points.imag].round(4), np.repeat([0, 1], 97)


@given(
    st.sampled_from(["cascade", "skip", "chain"]),
    st.lists(st.integers(0, 4), min_size=1, max_size=4),
)
def test_input_order_is_features_then_activations_then_outputs(wiring, neuron_counts):
    rng, stack = np.random.default_rng(0), Stack(wiring)
    expected = features = rng.normal(size=(3, 5))
    for number, neuron_count in enumerate(neuron_counts, start=1):
        layer = build_layer(rng, stack.count_inputs(number, 3, 2), neuron_count, 2)
        stack = replace(stack, layers=(*stack.layers, layer))
        _, hidden, outputs = layer.forward(expected)
        np.testing.assert_allclose(stack.compute_outputs(features), outputs)
        blocks = {"cascade": [features, hidden], "skip": [features], "chain": []}[wiring]
        expected = np.vstack([*blocks, outputs])
        np.testing.assert_allclose(stack.compute_next_inputs(features), expected)


def test_auto_layers_grow_only_while_validation_loss_falls(monkeypatch):
    X, y = make_smooth_table(1500, noise=0.01)
    trainer = Adam(neurons=8, steps=12)  # too few steps to converge in four layers
    model = EpisodicRegressor(trainer=trainer).fit(X, y)
    validation_mses = model.layer_scores_.validation_mse.to_numpy()
    assert model.model_.stack.wiring == "cascade"
    assert len(model.loss_curves_) == len(validation_mses) > 4
    assert (np.diff(validation_mses[3:]) < 0).all()
    assert len(EpisodicRegressor(4, trainer=trainer).fit(X, y).layer_scores_) == 4
    monkeypatch.setattr(hyperparameters, "MIN_LAYER_GAIN", 3)
    assert len(EpisodicRegressor(trainer=trainer).fit(X, y).layer_scores_) == 4


def test_cross_validation_uses_the_selected_layer_count():
    model = EpisodicRegressor(trainer=Adam(neurons=8, steps=12), folds=2)
    X, y = make_smooth_table(1500, noise=0.01)
    low, high = model.fit(X, y).predict_interval(X, layer=len(model.layer_scores_))
    assert len(model.layer_scores_) > 4
    assert np.mean((low <= y) & (y <= high)) > 0.8


def test_a_per_layer_list_fixes_the_layer_count():
    assert get_neuron_counts(EpisodicRegressor(neurons=[3, 0, 5]).fit(*make_smooth_table())) == [
        3,
        0,
        5,
    ]
    with pytest.raises(EpisodicError, match="layers"):
        EpisodicRegressor("many").fit(*make_smooth_table())


def test_width_grows_with_row_count():
    small, large = (
        EpisodicRegressor(1, trainer=Adam(steps=5)).fit(*make_smooth_table(row_count, noise=0.5))
        for row_count in (100, 5000)
    )
    assert 2 * get_neuron_counts(small)[0] < get_neuron_counts(large)[0]


def test_pruning_removes_constant_neurons_and_preserves_outputs():
    rng = np.random.default_rng(0)
    layer, inputs = build_layer(rng, 3, 5, 2), rng.normal(size=(3, 200))
    layer.weights[[1, 3]], layer.biases[:5] = 0, [0, 2, 0, -2, 0]
    pruned = adam._prune_neurons(layer, inputs)
    assert pruned.neurons == 3
    np.testing.assert_allclose(pruned.forward(inputs).outputs, layer.forward(inputs).outputs)


@pytest.mark.parametrize(("true_scale", "is_softened"), [(1, False), (0.4, True)])
def test_only_overconfident_logits_are_softened(true_scale, is_softened):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (1, 4000))
    targets = 1.0 * (rng.logistic(size=logits.shape) < true_scale * logits)
    facts = InputMetadata(np.arange(1), np.ones(1, dtype=bool), np.ones(1), np.zeros(1))
    episode = Episode(2, logits, targets, np.ones(4000), Logistic(), facts, rng)
    zero_layer = Layer(np.zeros((1, 1)), np.zeros((1, 0)), np.zeros(1), "relu")
    layer = StandardizedProblem(replace(episode, validation=episode)).merge_into_layer(
        zero_layer, 1, 1
    )
    assert (layer.weights.item() < 0.7) if is_softened else (layer.weights.item() == 1)


@pytest.mark.parametrize("row_count", [3, 4, 5])
def test_a_few_rows_on_a_line_are_fitted_exactly(row_count):
    X = np.arange(row_count)[:, None] + 1.0
    y = 2 * X[:, 0] + 1
    np.testing.assert_allclose(EpisodicRegressor().fit(X, y).predict(X), y, atol=0.02)


def test_a_large_cascade_samples_its_rows(monkeypatch):
    input_shapes, train = [], Adam.train

    def record_shape(trainer, episode):
        input_shapes.append(episode.inputs.shape)
        return train(trainer, episode)

    monkeypatch.setattr(Adam, "train", record_shape)
    monkeypatch.setattr(episodes, "MAX_INPUT_CELLS", 1200)
    X, y = make_smooth_table(600)
    model = EpisodicRegressor(**SMALL).fit(X, y, sample_weight=1 + (X.a > 0))
    assert input_shapes == [(7, 1200 // 7)]
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("seed", range(2))
def test_a_quartic_is_predicted_in_cross_validation(seed):
    x = np.linspace(-2, 2, 21)
    model = EpisodicRegressor(2, folds=5, random_state=seed).fit(x[:, None], x**4 - 3 * x**2)
    assert model.evaluation_.set_index("measure").model["r2"] > 0.95


@pytest.mark.parametrize("bit_count", [2, 3])
def test_parity_is_learned(bit_count):
    X = np.array(list(product([0, 1], repeat=bit_count)))
    y = X.sum(axis=1) % 2
    assert EpisodicClassifier().fit(X, y).score(X, y) == 1


def test_two_spirals_are_separated():
    X, y = generate_spirals()
    assert EpisodicClassifier().fit(X, y).score(X, y) >= 0.98


@pytest.mark.parametrize(
    ("is_noise", "expected"), [(False, "too few to tell"), (True, "nothing useful")]
)
def test_only_random_classes_are_reported_as_unpredictable(is_noise, expected):
    X, y = generate_spirals()
    y = np.random.default_rng(0).permutation(y) if is_noise else y
    model = EpisodicClassifier(1, folds=3).fit(X, y).model_
    assert expected in " ".join(describe_evaluation(model.evaluation, model.target))


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(5, 60), st.integers(1, 4), st.booleans())
def test_noise_is_not_exact(seed, row_count, column_count, is_class):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(row_count, column_count)), rng.normal(size=row_count)
    y = y > 0 if is_class else y
    assert detect_array_exactness(np.tile(X, (2, 1)), np.tile(y, 2)) == Exactness.NOISY


def test_only_sparse_noise_free_classes_lose_their_validation_rows():
    rng, (X, y) = np.random.default_rng(0), generate_spirals()
    assert detect_array_exactness(X, y) == Exactness.SPARSE_CLASSES
    assert detect_array_exactness(X, y ^ (rng.random(len(y)) < 0.1)) == Exactness.NOISY
    assert detect_array_exactness(X, X[:, 0] > 0.1) != Exactness.SPARSE_CLASSES
    assert detect_array_exactness(X, X[:, 0] * X[:, 1]) == Exactness.EXACT


@pytest.mark.parametrize("step_height", [0, 2])
def test_a_nearly_explained_table_keeps_curves_only_for_steps(step_height):
    X = np.random.default_rng(0).uniform(0, 10, (400, 3))
    y = 10 * X[:, 0] + np.sin(X[:, 0] / 3) * X[:, 1] + step_height * (X[:, 2] // 2 % 2)
    model = EpisodicRegressor(2).fit(X, y).model_
    assert bool(model.stack.layers[1].curve_count) == bool(step_height)
