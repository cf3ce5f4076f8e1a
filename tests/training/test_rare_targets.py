"""Targets that are constant, or nearly so, in the training rows or in a sample of them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from episodic import Adam, EpisodicClassifier, GaussNewton
from episodic.network.links import Link, Logistic, Softmax
from episodic.network.stack import Stack
from episodic.preprocessing.sampling import sample_spaced_rows
from episodic.training.episodes import run_episodes
from episodic.training.relevance import estimate_input_relevance
from episodic.training.trainer import Episode, InputMetadata

ROWS = 4200  # more than any trainer's sample
INPUTS = np.random.default_rng(0).normal(size=(4, ROWS))
SIGNAL = INPUTS[0] + np.abs(INPUTS[1]) + np.random.default_rng(1).normal(0, 0.3, ROWS)


def make_episode(targets, link, inputs=INPUTS):
    facts = InputMetadata(np.arange(4), np.ones(4, dtype=bool), np.ones(4), np.zeros(4))
    return Episode(
        1,
        inputs,
        np.array(targets, float),
        np.ones(inputs.shape[1]),
        link,
        facts,
        np.random.default_rng(0),
    )


def compute_relevance(*task):
    found = estimate_input_relevance(make_episode(*task))
    return found / found.sum()


@settings(max_examples=10)
@given(st.integers(0, ROWS - 1))
def test_one_mistyped_label_leaves_the_relevance_as_it_was(row):
    labels = (SIGNAL > 1).astype(int)
    clean = compute_relevance(np.eye(2)[:, labels], Softmax())
    labels[row] = 2
    np.testing.assert_allclose(compute_relevance(np.eye(3)[:, labels], Softmax()), clean, atol=0.03)


@pytest.mark.parametrize("row", [0, 1])
def test_one_mistyped_label_costs_no_accuracy(row):
    X, y = INPUTS.T, np.where(SIGNAL > 1, "yes", "no").astype(object)
    typed = y.copy()
    typed[row] = "yse"
    clean, spoiled = (
        EpisodicClassifier(2, trainer=[GaussNewton(neurons=2), Adam(steps=150)]).fit(X, labels)
        for labels in (y, typed)
    )
    assert spoiled.score(X, y) > clean.score(X, y) - 0.01 > 0.88


def test_alternating_classes_are_all_sampled():
    labels = np.arange(ROWS) % 3
    inputs = INPUTS.copy()
    inputs[3] = (inputs[3] + 3 * (labels == 1) - 3 * (labels == 2)) / 2.6
    assert compute_relevance(np.eye(3)[:, labels], Softmax(), inputs)[3] > 0.9


@given(st.integers(0, 5000), st.integers(1, 3000))
def test_a_sample_holds_each_row_at_most_once(count, most):
    rows = sample_spaced_rows(count, most)
    assert len(rows) == min(count, most)
    assert (np.diff(rows, prepend=-1, append=count) > 0).all()


ONE_ROW = np.arange(ROWS) == 1


@pytest.mark.parametrize(
    ("targets", "link"),
    [
        ([np.zeros(ROWS)], Link()),
        ([np.full(ROWS, 0.1)], Link()),
        ([0.1 + 1e-17 * SIGNAL], Link()),
        ([ONE_ROW], Link()),
        ([np.zeros(ROWS), ONE_ROW], Link()),
        ([np.zeros(ROWS)], Logistic()),
        ([ONE_ROW], Logistic()),
        ([~ONE_ROW], Logistic()),
        ([np.ones(ROWS), np.zeros(ROWS), np.zeros(ROWS)], Softmax()),
        ([~ONE_ROW, ONE_ROW, np.zeros(ROWS)], Softmax()),
    ],
)
def test_every_layer_predicts_mode_of_near_constant_target(targets, link):
    first = make_episode(targets, link)
    facts = first.input_metadata._replace(relevance=estimate_input_relevance(first))
    assert (facts.relevance > 0).all() and (facts.relevance < 1).all()
    trainers = GaussNewton(neurons=2), GaussNewton(neurons=2), Adam(neurons=4, steps=60)
    stack = run_episodes(
        Episode(1, INPUTS, first.targets, first.weights, link, facts, first.rng),
        Stack("skip"),
        3,
        0,
        lambda task: trainers[task.number - 1].train(task).layer,
    )
    for signals in stack.iter_activations(INPUTS):
        assert np.abs(link.apply(signals.outputs) - first.targets[:, :1]).mean() < 0.01
