"""Every trainer's gradient, and Gauss-Newton's Hessian, against finite differences."""

import numpy as np
import pytest

from episodic import GradientDescent
from episodic.network.activations import ACTIVATIONS
from episodic.network.links import Link, Logistic, Softmax
from episodic.training import adam, gauss_newton
from episodic.training.binning import BinnedCurves
from episodic.training.refinement import StandardizedProblem
from episodic.training.trainer import Episode, InputMetadata

LINKS = pytest.mark.parametrize(("link", "outputs"), [(Link(), 2), (Logistic(), 1), (Softmax(), 3)])
WEIGHTS = np.linspace(0.2, 1.8, 30)


def make_episode(link, outputs):
    rng = np.random.default_rng(0)
    targets = np.eye(max(outputs, 2))[:outputs, rng.integers(max(outputs, 2), size=30)]
    facts = InputMetadata(np.arange(3), np.ones(3, dtype=bool), np.ones(3), np.zeros(3))
    return Episode(1, rng.normal(size=(3, 30)), targets, WEIGHTS, link, facts, rng)


def compute_finite_differences(loss, weights, step):
    nudges = step * np.eye(len(weights), dtype=weights.dtype)
    return np.array(
        [(loss(weights + nudge) - loss(weights - nudge)) / (2 * step) for nudge in nudges]
    )


@LINKS
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "shape", [{}, {"neurons": 2}, {"neurons": 2, "direct": True, "bias": False}]
)
def test_gradient_descent(link, outputs, activation, shape):
    task = make_episode(link, outputs)
    trainer = GradientDescent(
        activation=activation, rate=1, batch=30, global_bias=0.2, **shape
    ).resolve_defaults(task)

    def compute_loss(weights):
        outputs = trainer.build_layer(weights, 3).forward(task.inputs).outputs
        return np.average(link.compute_losses(outputs, task.targets), weights=WEIGHTS) / 2

    start = np.array(trainer.start)
    (update,) = trainer.run_epoch(start.copy(), task.inputs, task.targets, link, np.inf, WEIGHTS)
    np.testing.assert_allclose(
        start - update.weights, compute_finite_differences(compute_loss, start, 1e-6), atol=1e-8
    )


def make_network_and_weights(link, outputs):
    problem = StandardizedProblem(make_episode(link, outputs))
    net = gauss_newton._GaussNewtonNetwork(
        problem, problem.previous, np.arange(3), 30, 2, ACTIVATIONS["tanh"]
    )
    return net, np.random.default_rng(1).normal(0, 0.5, len(net.initialize_state()[0].weights))


@LINKS
def test_gauss_newton(link, outputs):
    net, weights = make_network_and_weights(link, outputs)
    numeric = compute_finite_differences(
        lambda weights: net.evaluate_weights(weights).loss / 2, weights, 1e-6
    )
    np.testing.assert_allclose(
        net.compute_derivatives(net.evaluate_weights(weights))[0], numeric, atol=1e-4
    )


@pytest.mark.parametrize(("link", "outputs"), [(Link(), 2), (Logistic(), 1)])
def test_the_gauss_newton_hessian_is_the_true_one_at_a_perfect_fit(link, outputs):
    net, weights = make_network_and_weights(link, outputs)
    net.targets = link.apply(net.evaluate_weights(weights).outputs)

    def compute_gradient(at):
        return compute_finite_differences(
            lambda weights: net.evaluate_weights(weights).loss / 2, at, 1e-4
        )

    hessian = net.compute_derivatives(net.evaluate_weights(weights))[1]
    np.testing.assert_allclose(
        hessian, compute_finite_differences(compute_gradient, weights, 1e-4), rtol=2e-3, atol=5e-3
    )


def test_the_softmax_hessian_takes_each_class_on_its_own():
    net, weights = make_network_and_weights(Softmax(), 3)
    jacobian = compute_finite_differences(
        lambda weights: net.evaluate_weights(weights).outputs, weights, 1e-6
    )
    chances = Softmax().apply(net.evaluate_weights(weights).outputs)
    expected = np.einsum("ikr,kr,jkr->ij", jacobian, WEIGHTS * chances * (1 - chances), jacobian)
    hessian = net.compute_derivatives(net.evaluate_weights(weights))[1]
    np.testing.assert_allclose(hessian, expected, rtol=2e-3, atol=5e-3)


@LINKS
def test_adam_with_curves(link, outputs):
    task = make_episode(link, outputs)
    curves = BinnedCurves(task.inputs, np.arange(2), 3, 8, np.zeros(3))
    net = adam._AdamNetwork(StandardizedProblem(task), curves, 0.5, 2, "tanh")
    net.clip = np.inf
    weights = np.random.default_rng(1).normal(0, 0.4, len(net.parameters)).astype(np.float32)

    def compute_loss(weights):
        net.parameters[:] = weights
        return (
            link.compute_losses(
                net.compute_gradient(np.arange(30), 0).astype(float), net.targets
            ).sum()
            / 2
            / net.scale
        )

    numeric = compute_finite_differences(compute_loss, weights, 3e-3)
    compute_loss(weights)
    np.testing.assert_allclose(net.gradient, numeric, rtol=2e-3, atol=5e-3)
    assert np.abs(net.gradients[2]).max() > 0.1
