"""How a layer's outputs become estimates of its targets, and the loss that goes with that.

For each link, the loss's gradient with respect to the outputs is twice (estimate - target).
"""

from collections.abc import Sequence

import numpy as np

from episodic.arrays import Floats
from episodic.expressions.functions import EXP, MAX, SUM
from episodic.expressions.nodes import Expression
from episodic.network.activations import ACTIVATIONS


class Link:
    """The identity link, with the squared error as its loss."""

    is_probabilistic = False

    def apply(self, outputs: Floats) -> Floats:
        return outputs

    def compute_losses(self, outputs: Floats, targets: Floats) -> Floats:
        """Return the loss of each sample. The arguments have shape (..., n_outputs, n_samples)."""
        return np.square(outputs - targets).sum(axis=-2)

    def compute_derivatives(self, estimates: Floats) -> Floats:
        """Return each estimate's derivative with respect to its own output."""
        return estimates * (1 - estimates) if self.is_probabilistic else np.ones_like(estimates)

    def apply_jacobian(self, estimates: Floats, change: Floats) -> Floats:
        """Return the Jacobian of the estimates with respect to the outputs, times `change`."""
        return self.compute_derivatives(estimates) * change


class Logistic(Link):
    """Two classes: the one output is the log odds of the second; the loss is the deviance."""

    is_probabilistic = True

    def apply(self, outputs: Floats) -> Floats:
        return ACTIVATIONS["logistic"].apply(outputs)

    @staticmethod
    def build_probability_expressions(output: Expression) -> list[Expression]:
        """Return the probabilities of the first and the second class."""
        second = ACTIVATIONS["logistic"].build_expression(output)
        return [1 - second, second]

    def compute_losses(self, outputs: Floats, targets: Floats) -> Floats:
        return 2 * (np.logaddexp(0, outputs) - targets * outputs).sum(axis=-2)


class Softmax(Link):
    """More classes: an output for each; the loss is the deviance."""

    is_probabilistic = True

    def compute_odds(self, outputs: Floats) -> Floats:
        """Return each class's odds against the most probable class, which cannot overflow."""
        return np.exp(np.maximum(outputs - outputs.max(axis=-2, keepdims=True), -50))

    @staticmethod
    def build_odds_expression(output: Expression, outputs: Sequence[Expression]) -> Expression:
        return EXP(MAX(output - MAX(*outputs), -50))

    @staticmethod
    def build_probability_expression(odds: Expression, all_odds: Expression) -> Expression:
        return odds / SUM(all_odds)

    def apply(self, outputs: Floats) -> Floats:
        odds = self.compute_odds(outputs)
        return odds / odds.sum(axis=-2, keepdims=True)

    def compute_losses(self, outputs: Floats, targets: Floats) -> Floats:
        return -2 * (targets * np.log(self.apply(outputs))).sum(axis=-2)

    def apply_jacobian(self, estimates: Floats, change: Floats) -> Floats:
        return estimates * (change - (estimates * change).sum(axis=-2, keepdims=True))
