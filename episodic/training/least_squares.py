"""Ridge regression on a layer's inputs and on hidden neurons with fixed random weights."""

from dataclasses import dataclass

import numpy as np

from episodic.arrays import Floats
from episodic.errors import require_between
from episodic.network.activations import ACTIVATIONS
from episodic.network.layer import Layer
from episodic.training.linear import LinearModel, fit_penalised
from episodic.training.refinement import compute_safe_stds
from episodic.training.trainer import Episode, Trainer, TrainingResult

# A later layer's inputs are collinear, so its weights are unique only with some penalty.
MIN_ALPHA, MAX_ALPHA = 1e-6, 1e6


@dataclass(frozen=True, kw_only=True)
class LeastSquares(Trainer):
    """Minimises the sum of squared errors + `alpha` × the sum of squared weights, in one solve.

    Only the outputs' weights are fitted. With classes, the fit is a logistic regression.
    """

    alpha: float = 0.001

    name = "least-squares"
    rate = None  # it has no learning rate
    supports_constraints = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("alpha", self.alpha, 0, MAX_ALPHA)

    @property
    def penalty(self) -> float:
        return max(self.alpha, MIN_ALPHA)

    def train(self, episode: Episode) -> TrainingResult:
        inputs, targets, weights = episode.inputs, episode.targets, episode.weights
        neurons = self.draw_neurons(episode)
        design = self.build_design_matrix(inputs, neurons)
        if episode.link.is_probabilistic:
            fit = fit_penalised(design, targets, episode.link, self.penalty, row_weights=weights)
        else:
            fit = solve_ridge(design, targets, self.penalty, weights)
        return TrainingResult(self.build_layer(neurons, fit), [])

    def draw_neurons(self, episode: Episode) -> LinearModel:
        """Return random hidden weights, whose weighted sums have about unit variance."""
        inputs, rng = episode.inputs, episode.rng
        weights = rng.normal(size=(self.neurons, len(inputs)))
        weights /= compute_safe_stds(inputs) * np.sqrt(len(inputs))
        return LinearModel(weights, rng.normal(size=self.neurons) - weights @ inputs.mean(axis=1))

    def build_design_matrix(self, inputs: Floats, neurons: LinearModel) -> Floats:
        """Return the inputs and the activations, of shape (n_inputs + n_neurons, n_samples)."""
        hidden = ACTIVATIONS[self.activation].apply(neurons.compute_outputs(inputs))
        return np.vstack([inputs, hidden])

    def build_layer(self, neurons: LinearModel, fit: LinearModel) -> Layer:
        """Return the layer whose outputs are `fit`, a regression on the design matrix."""
        direct, output_weights = np.hsplit(fit.weights, [neurons.weights.shape[1]])
        weights, biases = np.vstack([neurons.weights, direct]), np.r_[neurons.biases, fit.biases]
        return Layer(weights, output_weights, biases, self.activation)


def solve_ridge(design: Floats, targets: Floats, penalty: float, weights: Floats) -> LinearModel:
    """Return the ridge regression with an unpenalised bias, given a weight for each sample."""
    centres, means = (np.average(x, axis=1, weights=weights) for x in (design, targets))
    roots = np.sqrt(weights)
    axes, sizes, scores = np.linalg.svd((design - centres[:, None]) * roots, full_matrices=False)
    projections = (targets - means[:, None]) * roots @ scores.T
    coefficients = projections * (sizes / (sizes**2 + penalty)) @ axes.T
    return LinearModel(coefficients, means - coefficients @ centres)
