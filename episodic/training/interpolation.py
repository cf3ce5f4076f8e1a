"""A layer of fixed, smooth neurons whose output weights nearly interpolate noise-free targets.

It is solved in double precision with a tiny ridge, so it extrapolates much as a polynomial does.
"""

import numpy as np

from episodic.arrays import Floats
from episodic.network.activations import ACTIVATIONS
from episodic.network.layer import Layer
from episodic.training.refinement import compute_safe_stds
from episodic.training.trainer import Episode

_WEIGHT_SCALES = (0.4, 0.7, 1.2)  # norm of a neuron's weights on the standardised inputs
_BIAS_RANGE = 3  # the neurons' centres are evenly spaced within this many standard deviations
_RIDGES = np.logspace(-12, -2, 11)


def fit_interpolating_layer(
    episode: Episode, neuron_count: int, activation: str
) -> tuple[float, Layer]:
    """Return the lowest leave-one-out loss over all weight scales and ridges, and its layer."""
    inputs = episode.inputs
    directions = episode.rng.normal(size=(neuron_count, len(inputs)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    directions *= np.sign(directions[:, :1]) / compute_safe_stds(inputs)
    offsets = np.linspace(-_BIAS_RANGE, _BIAS_RANGE, neuron_count) - directions @ inputs.mean(
        axis=1
    )
    candidates = (
        _fit_output_weights(episode, scale * directions, scale * offsets, activation)
        for scale in _WEIGHT_SCALES
    )
    return min(candidates, key=lambda candidate: candidate[0])


def _fit_output_weights(
    episode: Episode, weights: Floats, biases: Floats, activation: str
) -> tuple[float, Layer]:
    """Return the leave-one-out loss and the layer for hidden `weights` and `biases`."""
    hidden = ACTIVATIONS[activation].apply(weights @ episode.inputs + biases[:, None])
    root_weights = np.sqrt(episode.weights)
    design_matrix = np.vstack([hidden, episode.inputs, np.ones(hidden.shape[1])]) * root_weights
    left, singular_values, right = np.linalg.svd(design_matrix, full_matrices=False)
    targets = episode.targets * root_weights
    projections = targets @ right.T

    def compute_loss(ridge: float) -> float:
        shrinkage = singular_values**2 / (singular_values**2 + ridge)
        residuals = targets - (projections * shrinkage) @ right
        leverages = np.minimum(shrinkage @ right**2, 1 - 1e-12)
        return float(np.square(residuals / (1 - leverages)).sum(axis=0).mean())

    ridge = min(_RIDGES, key=compute_loss)
    solution = (projections * singular_values / (singular_values**2 + ridge)) @ left.T
    return compute_loss(ridge), Layer(
        np.vstack([weights, solution[:, len(hidden) : -1]]),
        solution[:, : len(hidden)].copy(),
        np.r_[biases, solution[:, -1]],
        activation,
    )
