"""The record of every training step of a layer, for a learning workbook."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Mask
from episodic.network.layer import Layer
from episodic.network.links import Link
from episodic.training.descent import DIVERGENCE_FRACTION, DescentStep, GradientDescent
from episodic.training.least_squares import LeastSquares, solve_ridge
from episodic.training.linear import LinearModel
from episodic.training.monte_carlo import ERROR_FUNCTIONS, Draw, MonteCarlo


@dataclass(frozen=True)
class LayerData:
    """One layer's inputs and targets for the rows of Data. `learns` masks the training rows."""

    inputs: Floats
    targets: Floats
    learns: Mask
    link: Link


@dataclass(frozen=True)
class DescentTrace(LayerData):
    """Every epoch runs through all rows."""

    trainer: GradientDescent  # settled; its `epochs` say where the weights are frozen
    epochs_laid_out: int
    limit: float
    log: DescentStep  # each field has shape (n_units, n_updates)

    @classmethod
    def record_training(
        cls,
        cases: LayerData,
        trainer: GradientDescent,
        epochs: int,
        limit: float,
    ) -> DescentTrace:
        inputs, targets, learns, link = cases.inputs, cases.targets, cases.learns, cases.link
        weights = np.array(trainer.start)
        updates = [
            update._replace(weights=weights[:, None].copy())
            for _ in range(epochs)
            for update in trainer.run_epoch(weights, inputs, targets, link, limit, 1.0 * learns)
        ]
        log = DescentStep(*(np.concatenate(field, axis=1) for field in zip(*updates, strict=True)))
        return cls(inputs, targets, learns, link, trainer, epochs, limit, log)

    @property
    def rows(self) -> int:
        return int(self.inputs.shape[1])

    @property
    def frozen_weights(self) -> Floats:
        updates = (self.trainer.epochs or 0) * self.rows
        return self.log.weights[:, updates - 1] if updates else np.array(self.trainer.start)

    @property
    def layer(self) -> Layer:
        return self.trainer.build_layer(self.frozen_weights, len(self.inputs))

    def compute_output_mses(self, rows: Mask) -> Floats:
        """Return the MSE of `rows` during each epoch, unscaled, of shape (n_outputs, n_epochs)."""
        squares = np.square(self.log.errors).reshape(len(self.targets), -1, self.rows)
        return squares @ rows / max(rows.sum(), 1)

    def compute_epoch_mses(self) -> Floats:
        return self.compute_output_mses(self.learns).mean(axis=0)

    @property
    def diverged(self) -> bool:
        mses = self.compute_epoch_mses()[: self.trainer.epochs]
        return bool(mses.sum() > (DIVERGENCE_FRACTION * self.limit) ** 2)


class TrialActivations(NamedTuple):
    """Each field's first axis is the start, and then each try."""

    weights: Floats
    hidden: Floats  # shape (1 + n_tries, n_neurons, n_samples)
    outputs: Floats  # shape (1 + n_tries, n_outputs, n_samples)
    errors: Floats  # same shape; squared or absolute, and 0 for held-out samples


@dataclass(frozen=True)
class MonteCarloTrace(LayerData):
    """One run. `kept`, `losses` and `weights` have a row for the start, and one for each try."""

    trainer: MonteCarlo  # settled; its `tries` say where the weights are frozen
    draws: Floats  # a row for each try: the weight, counted from 1, and the direction
    margin: float
    kept: Mask
    losses: Floats
    weights: Floats

    diverged = False  # its error never rises

    @classmethod
    def record_training(
        cls, cases: LayerData, trainer: MonteCarlo, draws: Floats, margin: float
    ) -> MonteCarloTrace:
        inputs, targets, learns, link = cases.inputs, cases.targets, cases.learns, cases.link
        moves = _build_direction_matrix(draws, np.size(trainer.start or ()))
        one_run = (
            Draw(np.abs(move).argmax(keepdims=True), move.sum(keepdims=True)) for move in moves
        )
        standings = trainer.iter_states(
            one_run, 1, inputs[:, learns], targets[:, learns], link, margin
        )
        rows = [standing._replace(weights=standing.weights.copy()) for standing in standings]
        kept, losses, weights = map(np.concatenate, zip(*rows, strict=True))
        return cls(inputs, targets, learns, link, trainer, draws, margin, kept, losses, weights)

    @property
    def frozen_weights(self) -> Floats:
        return self.weights[self.trainer.tries or 0, :]

    @property
    def layer(self) -> Layer:
        return self.trainer.build_layer(self.frozen_weights, len(self.inputs))

    def compute_epoch_mses(self) -> Floats:
        """Return the error after each trial, which is absolute if the trainer's is."""
        return self.losses

    def compute_trials(self) -> TrialActivations:
        trainer, inputs = self.trainer, self.trainer.add_bias_row(self.inputs)
        moves = _build_direction_matrix(self.draws, self.weights.shape[1]) * (trainer.step or 0)
        weights = np.vstack([self.weights[0], self.weights[:-1] + moves])
        hidden, outputs = trainer.forward(*trainer.split_weights(weights, len(inputs)), inputs)
        errors = self.learns * ERROR_FUNCTIONS[trainer.error](
            self.link.apply(outputs) - self.targets
        )
        return TrialActivations(weights, hidden, outputs, errors)


def _build_direction_matrix(draws: Floats, count: int) -> Floats:
    """Return the step signs, shape (n_tries, n_weights); zero for an invalid weight index."""
    return np.where(draws[:, :1] == np.arange(1, count + 1), draws[:, 1:], 0.0)


@dataclass(frozen=True)
class LeastSquaresTrace(LayerData):
    """The one solve of a least-squares layer."""

    trainer: LeastSquares
    layer: Layer

    diverged = False

    @classmethod
    def record_training(
        cls, cases: LayerData, trainer: LeastSquares, neurons: LinearModel
    ) -> LeastSquaresTrace:
        design = trainer.build_design_matrix(cases.inputs, neurons)
        fit = solve_ridge(design, cases.targets, trainer.penalty, 1.0 * cases.learns)
        layer = trainer.build_layer(neurons, fit)
        return cls(cases.inputs, cases.targets, cases.learns, cases.link, trainer, layer)

    def compute_epoch_mses(self) -> Floats:
        return np.zeros(0)  # there are no epochs


TrainingTrace = DescentTrace | MonteCarloTrace | LeastSquaresTrace
