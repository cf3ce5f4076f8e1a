"""Gradient descent and the delta rule, row by row or in batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from episodic.arrays import Floats
from episodic.errors import DivergenceError, require_between, require_integer
from episodic.network.activations import ACTIVATIONS
from episodic.network.links import Link
from episodic.training.classic import MAX_SETTING, ClassicTrainer
from episodic.training.trainer import Episode, TrainingResult

DEFAULT_UPDATES = 5000
# Learning skips an error past the runaway limit, so that nothing overflows. A layer has diverged
# once its epochs' MSEs add up to the square of this share of the limit.
DIVERGENCE_FRACTION = 1e-3


class DescentStep(NamedTuple):
    hidden: Floats
    outputs: Floats
    errors: Floats
    corrections: Floats  # of the outputs
    hidden_corrections: Floats
    weights: Floats  # after the update


def compute_divergence_limit(episode: Episode) -> float:
    """Return the absolute error above which an update is skipped to prevent overflow."""
    size = max(1, np.abs(episode.targets).max(), np.abs(episode.inputs).max())
    return float(10 ** (6 + np.ceil(np.log10(size))))


def format_divergence_message(number: int, rate: float) -> str:
    return f"Layer {number} diverged at learning rate {rate:g}. Lower its rate."


@dataclass(frozen=True, kw_only=True)
class GradientDescent(ClassicTrainer):
    """Update: weight -= rate × error × derivative × input. Rows are not shuffled."""

    rate: float | None = None  # by default, one that suits the size of the inputs
    epochs: int | None = None  # by default, enough for about 5,000 updates
    batch: int = 1  # rows per update; their corrections are averaged

    name = "gradient"
    uses_slope: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("rate", self.rate or 0, 0, MAX_SETTING)
        require_integer("epochs", self.epochs or 0, 0)
        require_integer("batch", self.batch, 1)

    def resolve_defaults(self, episode: Episode) -> Self:
        trainer = super().resolve_defaults(episode)
        rate, epochs = self.rate, self.epochs
        if rate is None:
            output = ACTIVATIONS[
                "logistic" if episode.link.is_probabilistic else trainer.output_activation
            ]
            slope = float(output.slope(output.apply(np.full(1, 1e-9)))[0])
            squares_slope = self.uses_slope and not episode.link.is_probabilistic
            input_power = 1 + float(np.square(episode.inputs).mean(axis=1).sum())
            gain = 1
            # Hidden neurons need larger steps to differentiate. A bounded output cannot diverge.
            if self.neurons and output.bounded and self.activation in ("squash", "logistic"):
                gain, input_power = 6, input_power + self.neurons / 4
            rate = float(f"{0.06 * gain / input_power / slope ** (1 + squares_slope):.1g}")
        if epochs is None:
            epochs = -(-DEFAULT_UPDATES * self.batch // episode.inputs.shape[1])
        return replace(trainer, rate=rate, epochs=epochs)

    def train(self, episode: Episode) -> TrainingResult:
        trainer, limit = self.resolve_defaults(episode), compute_divergence_limit(episode)
        weights, losses, loss_sum = np.array(trainer.start), [], 0.0
        for _ in range(trainer.epochs or 0):
            updates = trainer.run_epoch(
                weights, episode.inputs, episode.targets, episode.link, limit, episode.weights
            )
            squares = sum(float(np.vdot(update.errors, update.errors)) for update in updates)
            losses.append(squares / episode.targets.size)
            loss_sum += losses[-1]
            if not loss_sum <= (DIVERGENCE_FRACTION * limit) ** 2:
                raise DivergenceError(format_divergence_message(episode.number, trainer.rate or 0))
        return TrainingResult(trainer.build_layer(weights, len(episode.inputs)), losses)

    def run_epoch(
        self,
        weights: Floats,
        inputs: Floats,
        targets: Floats,
        link: Link,
        limit: float,
        sample_weights: Floats,
    ) -> Iterator[DescentStep]:
        """Yield each update of one epoch, modifying `weights` in place."""
        inputs = self.add_bias_row(inputs)
        hidden_weights, output_weights = self.split_weights(weights, len(inputs))
        direct = self.count_direct_inputs(len(inputs))
        hidden_slope = ACTIVATIONS[self.activation].slope
        output_slope = ACTIVATIONS[self.output_activation].slope
        for first in range(0, inputs.shape[1], self.batch):
            rows = slice(first, first + self.batch)
            x = inputs[:, rows]
            hidden, outputs = self.forward(hidden_weights, output_weights, x)
            errors = link.apply(outputs) - targets[:, rows]
            corrections = (self.rate or 0) / x.shape[1] * sample_weights[rows] * errors
            if self.uses_slope:
                corrections *= output_slope(outputs)
            corrections[np.abs(errors) > limit] = 0
            hidden_corrections = hidden
            if self.neurons:
                hidden_corrections = (
                    output_weights[:, direct:].T @ corrections * hidden_slope(hidden)
                )
                hidden_weights -= hidden_corrections @ x.T
                output_weights[:, direct:] -= corrections @ hidden.T
            output_weights[:, :direct] -= corrections @ x[:direct].T
            yield DescentStep(hidden, outputs, errors, corrections, hidden_corrections, weights)


@dataclass(frozen=True, kw_only=True)
class DeltaRule(GradientDescent):
    """Gradient descent without the output's derivative: weight -= rate × error × input."""

    name = "delta"
    uses_slope = False
