"""The standardised problem that the default trainers solve, and its conversion to a layer.

A later layer retains a fraction of the previous outputs and fits the remainder. Retaining all is
boosting, which suits large low-noise tables; retaining none is averaging, which suits small noisy
ones.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from episodic.arrays import Floats
from episodic.network.layer import Layer
from episodic.training import hyperparameters
from episodic.training.trainer import Episode

_MAX_GAIN = 100  # of the previous outputs, relative to the targets' scale or to 1


class StandardizedProblem:
    """An episode with its inputs and targets standardised, in single precision for speed."""

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        inputs, targets = episode.inputs, episode.targets
        self.weights = episode.weights
        self.max_retention = (
            hyperparameters.RETENTION_IF_MONOTONIC if episode.input_metadata.directions.any() else 1
        )
        self.input_centres = inputs.mean(axis=1)
        self.gains = np.where(episode.input_metadata.continuous, 1 / compute_safe_stds(inputs), 1)
        if episode.number > 1:  # a previous layer that learned nothing must not be amplified
            previous = slice(-len(targets), None)
            max_gains: Floats = _MAX_GAIN / compute_safe_stds(targets).clip(min=1)
            self.gains[previous] = self.gains[previous].clip(max=max_gains)
        if episode.hidden_input_count:  # the floor keeps rarely active neurons from being amplified
            stop = len(inputs) - len(targets)
            hidden = slice(stop - episode.hidden_input_count, stop)
            spreads = compute_safe_stds(inputs[hidden])
            self.gains[hidden] = 1 / np.maximum(
                spreads, hyperparameters.MIN_HIDDEN_SPREAD * spreads.mean()
            )
        self.inputs = _standardize_rows(inputs, self.input_centres, self.gains)

        self.centres, self.spreads = np.zeros(len(targets)), np.ones(len(targets))
        if not episode.link.is_probabilistic:
            self.centres = np.average(targets, axis=1, weights=self.weights)
            self.spreads = compute_safe_stds(targets)
        self.targets = _standardize_rows(targets, self.centres, 1 / self.spreads)
        self.previous = np.zeros_like(self.targets)
        if episode.number > 1:
            self.previous = _standardize_rows(
                inputs[-len(targets) :], self.centres, 1 / self.spreads
            )

    @property
    def unexplained_fraction(self) -> float:
        """Return the fraction of the target variance that the previous layer leaves unexplained.

        The training residuals of an overfitted layer understate it, so it is doubled as often as
        the validation residuals require.
        """
        link, validation = self.episode.link, self.episode.validation
        mse = np.mean(self.weights * (link.apply(self.previous) - self.targets) ** 2) + 1e-12
        if validation and self.episode.number > 1:
            residuals = link.apply(validation.inputs[-len(self.targets) :]) - validation.targets
            validation_mse = np.mean(validation.weights * (residuals / self.spreads[:, None]) ** 2)
            mse *= 2 ** np.round(np.log2(max(validation_mse / mse, 1)))
        return float(mse / (self.targets.var(axis=1).mean() or 1))

    def merge_into_layer(self, learned: Layer, retention: float, share: float) -> Layer:
        """Return a layer of previous + share × (retention × previous + learned - previous).

        `learned` takes the standardised inputs, and the result takes those of the episode. The
        validation rows may select a smaller `share` and, for classes, a temperature.
        """
        validation = self.episode.validation
        if not validation or self.episode.number == 1:
            return self._build_layer(learned, retention, share)
        previous = validation.inputs[-len(self.targets) :]
        step = (
            self._build_layer(learned, retention, 1).forward(validation.inputs).outputs - previous
        )
        is_classification = validation.link.is_probabilistic
        shares = [share * factor for factor in hyperparameters.SHARE_FACTORS]
        candidates = list(
            product(shares, hyperparameters.TEMPERATURES if is_classification else (1,))
        )
        outputs = ((previous + size * step) / temperature for size, temperature in candidates)
        losses = np.array(list(map(validation.compute_loss, outputs)))
        if not is_classification:
            losses = np.log(losses + 1e-300)  # the Gaussian deviance, with estimated variance
        losses[1:] += hyperparameters.MIN_DEVIANCE_GAIN / len(validation.weights)
        return self._build_layer(learned, retention, *candidates[losses.argmin()])

    def _build_layer(
        self, learned: Layer, retention: float, share: float, temperature: float = 1
    ) -> Layer:
        """Return the layer of `merge_into_layer`, with its outputs divided by `temperature`."""
        neurons, output_count, input_count = learned.neurons, len(self.targets), len(self.inputs)
        weights, biases = learned.weights.astype(float), learned.biases.astype(float)
        weights[:, :input_count] *= self.gains
        biases -= weights[:, :input_count] @ self.input_centres

        if self.episode.number == 1:
            retention, share = 0, 1
        scales = share * self.spreads / temperature
        weights[neurons:] *= scales[:, None]
        previous_weight = (1 - share + share * retention) / temperature
        biases[neurons:] = scales * biases[neurons:] + (1 - previous_weight) * self.centres
        if previous_weight:
            previous_columns = slice(input_count - output_count, input_count)
            weights[neurons:, previous_columns] += previous_weight * np.eye(output_count)
        output_weights = learned.output_weights * scales[:, None]
        return replace(learned, weights=weights, biases=biases, output_weights=output_weights)


def compute_safe_stds(rows: Floats) -> Floats:
    """Return each row's standard deviation, or 1 for a row that is constant up to rounding."""
    spreads = np.array([row.std() for row in rows])
    magnitudes: Floats = np.abs(rows[:, 0]).clip(min=spreads.max())
    return np.where(spreads > 1e-13 * magnitudes, spreads, 1)


def _standardize_rows(rows: Floats, centres: Floats, gains: Floats) -> Floats:
    result = np.empty(rows.shape, dtype=np.float32)
    for out, row, centre, gain in zip(result, rows, centres, gains, strict=True):
        np.multiply(row - centre, gain, out=out)
    return result
