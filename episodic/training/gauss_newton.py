"""Levenberg-Marquardt with ARD weight decay: precise on smooth data, and robust on few rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from episodic.arrays import Floats, Ints
from episodic.errors import require_integer
from episodic.network.activations import ACTIVATIONS, Activation
from episodic.network.layer import Layer
from episodic.network.links import Link
from episodic.preprocessing.sampling import sample_by_priority
from episodic.training import hyperparameters
from episodic.training.ard_prior import ArdPrior, WeightFamily
from episodic.training.interpolation import fit_interpolating_layer
from episodic.training.linear import LinearModel, fit_penalised, fit_ridge_regression
from episodic.training.refinement import StandardizedProblem
from episodic.training.sign_constraints import apply_signs, clip_to_signs, compute_required_signs
from episodic.training.trainer import Episode, Trainer, TrainingResult

# A step's cost grows with the rows and with the cube of the weights, so both are capped.
MAX_ROWS, MAX_ROWS_IF_LINEAR = 3000, 20_000
MAX_HIDDEN_WEIGHTS, MIN_HIDDEN_INPUTS, MAX_DIRECT_WEIGHTS = 130, 8, 600
ROWS_PER_INPUT = 50  # a linear fit on a sample with fewer is over 2% worse than one on all rows
_INFINITE_DAMPING = 1e20  # damping that fixes a weight for one step


@dataclass(frozen=True, kw_only=True)
class GaussNewton(Trainer):
    neurons: int = 16
    steps: int = 70
    nets: int = 1  # the neurons are shared among this many nets, trained apart and averaged

    name = "gauss-newton"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_integer("steps", self.steps, 1)
        require_integer("nets", self.nets, 1)

    def train(self, episode: Episode) -> TrainingResult:
        problem = StandardizedProblem(episode)
        (width, rows), outputs = problem.inputs.shape, len(problem.targets)
        ranked = np.argsort(-episode.input_metadata.relevance, kind="stable")
        ranked = ranked[: max(MAX_DIRECT_WEIGHTS // outputs, 2)]
        neuron_groups = np.array_split(np.arange(self.neurons), min(self.nets, self.neurons) or 1)
        sample_size = min(rows, MAX_ROWS if self.neurons else MAX_ROWS_IF_LINEAR)

        weights = np.zeros((self.neurons + outputs, width))
        output_weights, biases = np.zeros((outputs, self.neurons)), np.zeros(len(weights))
        # Nets that lack inputs, or rows, could not match even a linear fit. The first layer then
        # starts from one, and a later layer drops nothing that it could not learn again.
        lacks_inputs, lacks_rows = (
            len(ranked) < width,
            sample_size < min(rows, ROWS_PER_INPUT * width),
        )
        retention = 1 if lacks_inputs else hyperparameters.RETENTION * problem.max_retention
        offset = retention * problem.previous
        if episode.number == 1 and (lacks_inputs or lacks_rows):
            start = _fit_linear_start(problem, ranked)
            clip_to_signs(episode.input_metadata.directions, start.weights)
            weights[self.neurons :], biases[self.neurons :] = start
            offset = start.compute_outputs(problem.inputs).astype(np.float32)
        for neurons in neuron_groups:
            net = _GaussNewtonNetwork(
                problem, offset, ranked, sample_size, len(neurons), ACTIVATIONS[self.activation]
            )
            solution, losses = _run_levenberg_marquardt(net, self.steps)
            hidden, output_rows = net.split_weights(solution)
            weights[np.ix_(neurons, ranked[: net.fan_in - 1])] = hidden[:, 1:]
            biases[neurons] = hidden[:, 0]
            output_rows = output_rows / len(neuron_groups)
            output_weights[:, neurons] = output_rows[:, : len(neurons)]
            biases[self.neurons :] += output_rows[:, len(neurons)]
            weights[self.neurons :, ranked] += output_rows[:, len(neurons) + 1 :]
        learned = Layer(weights, output_weights, biases, self.activation)
        layer = problem.merge_into_layer(learned, retention, hyperparameters.SHRINKAGE)
        is_unconstrained = not (
            episode.link.is_probabilistic or episode.input_metadata.directions.any()
        )
        if episode.is_exact and episode.number == 1 and self.neurons and is_unconstrained:
            held_out_loss, interpolant = fit_interpolating_layer(
                episode, self.neurons, self.activation
            )
            loss = episode.compute_loss(layer.forward(episode.inputs).outputs)
            if held_out_loss < hyperparameters.INTERPOLATION_MARGIN * loss:
                layer = interpolant
        return TrainingResult(layer, losses)


def _fit_linear_start(problem: StandardizedProblem, used_inputs: Ints) -> LinearModel:
    """Return a linear fit on all inputs, with a separate penalty for those not in `used_inputs`."""
    link = problem.episode.link

    def fit(inputs: Floats, offset: Floats | float) -> LinearModel:
        if link.is_probabilistic:
            return fit_penalised(inputs, problem.targets, link, None, offset, problem.weights)
        return fit_ridge_regression(inputs, problem.targets - offset, problem.weights)

    weights, biases = fit(problem.inputs, 0)
    unused_inputs = np.setdiff1d(np.arange(len(problem.inputs)), used_inputs)
    if not len(unused_inputs):
        return LinearModel(weights, biases)
    weights[:, unused_inputs] = 0
    residual_fit = fit(
        problem.inputs[unused_inputs], LinearModel(weights, biases).compute_outputs(problem.inputs)
    )
    weights[:, unused_inputs] = residual_fit.weights
    return LinearModel(weights, biases + residual_fit.biases)


class _OptimizerState(NamedTuple):
    weights: Floats
    hidden: Floats
    outputs: Floats
    loss: float


class _GaussNewtonNetwork:
    """One network on a sample of rows, whose neurons receive only the most relevant inputs.

    Its weight vector holds each neuron's [bias, inputs], then each output's [neurons, bias,
    inputs].
    """

    def __init__(
        self,
        problem: StandardizedProblem,
        offset: Floats,
        ranked: Ints,
        rows: int,
        neurons: int,
        activation: Activation,
    ) -> None:
        sample_indices, sample_weights = sample_by_priority(
            problem.weights, rows, problem.episode.rng
        )
        self.counts = sample_weights.astype(np.float32)
        self.inputs = np.ones((1 + len(ranked), len(sample_indices)), dtype=np.float32)
        self.inputs[1:] = problem.inputs.take(sample_indices, axis=1)[ranked]
        self.targets = problem.targets.take(sample_indices, axis=1)
        self.offset = offset.take(sample_indices, axis=1)
        self.link: Link = problem.episode.link
        self.rng, self.is_exact = problem.episode.rng, problem.episode.is_exact
        self.groups = problem.episode.input_metadata.groups[ranked]
        self.neurons, self.activation = neurons, activation
        self.fan_in = min(
            max(MAX_HIDDEN_WEIGHTS // max(neurons, 1), MIN_HIDDEN_INPUTS), len(self.inputs)
        )
        self.shared = neurons * self.fan_in
        self.per_output = neurons + len(self.inputs)
        self.jacobian = np.empty(
            (self.shared + self.per_output, len(sample_indices)), dtype=np.float32
        )
        directions = np.r_[0, problem.episode.input_metadata.directions[ranked]]
        signs = compute_required_signs(directions, neurons, len(self.targets))
        output_rows = np.hstack([signs.output, signs.direct])
        self.signs = np.r_[signs.hidden[:, : self.fan_in].ravel(), output_rows.ravel()]

    def split_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return views of the hidden and the output weight matrices."""
        hidden, output_rows = weights[: self.shared], weights[self.shared :]
        return hidden.reshape(self.neurons, self.fan_in), output_rows.reshape(-1, self.per_output)

    def initialize_state(self) -> tuple[_OptimizerState, ArdPrior]:
        """Return the randomly initialised state and its prior."""
        weights = np.zeros(self.shared + len(self.targets) * self.per_output, dtype=np.float32)
        hidden, output_rows = self.split_weights(weights)
        hidden[:] = self.rng.normal(0, 1 / np.sqrt(self.fan_in), hidden.shape)
        output_rows[:, : self.neurons] = self.rng.normal(0, 0.1, (len(output_rows), self.neurons))
        apply_signs(self.signs, weights)

        hidden_weights, output_indices = self.split_weights(np.arange(len(weights)))
        columns = len(np.unique(self.groups))
        output, direct = hyperparameters.OUTPUT_PRIOR, hyperparameters.DIRECT_PRIOR
        if self.link.is_probabilistic:
            output, direct = hyperparameters.CLASS_OUTPUT_PRIOR, hyperparameters.CLASS_DIRECT_PRIOR
        families = [
            WeightFamily(
                hidden_weights[:, :1], 0, hyperparameters.Prior(variance=1, pseudo_count=1)
            ),
            WeightFamily(
                hidden_weights[:, 1:],
                self.groups[: self.fan_in - 1],
                hyperparameters.HIDDEN_PRIOR,
                self.fan_in,
            ),
            WeightFamily(output_indices[:, : self.neurons], 0, output),
            WeightFamily(output_indices[:, self.neurons + 1 :], self.groups, direct, columns),
        ]
        return self.evaluate_weights(weights), ArdPrior(len(weights), families)

    def evaluate_weights(self, weights: Floats) -> _OptimizerState:
        hidden_weights, output_rows = self.split_weights(weights)
        hidden = self.activation.apply(hidden_weights @ self.inputs[: self.fan_in])
        outputs = (
            output_rows[:, : self.neurons] @ hidden + output_rows[:, self.neurons :] @ self.inputs
        )
        outputs += self.offset
        loss = float(
            (self.counts * self.link.compute_losses(outputs, self.targets)).sum(dtype=float)
        )
        return _OptimizerState(weights, hidden, outputs, loss)

    def compute_derivatives(self, state: _OptimizerState) -> tuple[Floats, Floats]:
        """Return half the loss gradient and the Gauss-Newton approximation of half its Hessian.

        The approximation omits the terms between classes, so its cost is linear in the class count.
        """
        size, shared, jacobian = len(state.weights), self.shared, self.jacobian
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        estimates, slopes = self.link.apply(state.outputs), self.activation.slope(state.hidden)
        for output, output_rows in enumerate(self.split_weights(state.weights)[1]):
            np.multiply(
                (slopes * output_rows[: self.neurons, None])[:, None],
                self.inputs[: self.fan_in],
                out=jacobian[:shared].reshape(self.neurons, self.fan_in, jacobian.shape[1]),
            )
            jacobian[shared : shared + self.neurons] = state.hidden
            jacobian[shared + self.neurons :] = self.inputs
            output_gradient = jacobian @ (self.counts * (estimates[output] - self.targets[output]))
            jacobian *= np.sqrt(
                self.counts * (self.link.compute_derivatives(estimates[output]) + 1e-4)
            )
            block = jacobian @ jacobian.T
            output_slice = slice(
                shared + output * self.per_output, shared + (output + 1) * self.per_output
            )
            parts = (slice(shared), slice(shared)), (output_slice, slice(shared, None))
            for rows, block_rows in parts:
                gradient[rows] += output_gradient[block_rows]
                for columns, block_columns in parts:
                    hessian[rows, columns] += block[block_rows, block_columns]
        return gradient, hessian


def _run_levenberg_marquardt(net: _GaussNewtonNetwork, steps: int) -> tuple[Floats, list[float]]:
    """Return the weights and the loss history. Every other step re-estimates noise and prior."""
    state, evidence = net.initialize_state()
    rows, observations = net.targets.shape[1], net.targets.size
    is_classification = net.link.is_probabilistic
    noise = (
        1
        if is_classification
        else max(hyperparameters.START_NOISE * state.loss / observations, 1e-6)
    )
    first_update = 3
    if net.is_exact:  # re-estimation before the fit would attribute the whole signal to noise
        noise, first_update = (
            noise * hyperparameters.EXACT_START_NOISE,
            hyperparameters.EXACT_WARM_UP,
        )
        steps += first_update
    damping = hyperparameters.START_DAMPING * rows if net.neurons else 0.0
    losses = [state.loss / observations]
    for step in range(steps):
        gradient, hessian = net.compute_derivatives(state)
        if step >= first_update and step % 2 if net.neurons else step:
            decay = noise / evidence.variances
            inverse_factor = scipy.linalg.lapack.dtrtri(
                _compute_cholesky(hessian, decay), overwrite_c=True
            )[0]
            effective_parameters = _compute_effective_parameters(inverse_factor, decay)
            evidence.update_variances(state.weights, effective_parameters)
            if not is_classification:
                degrees_of_freedom = max(
                    observations - effective_parameters.sum(), 0.1 * observations
                )
                noise = max(state.loss / degrees_of_freedom, 1e-7)
                if net.neurons and len(net.targets) == 1 and not net.is_exact:
                    noise = max(noise, _estimate_leveraged_noise(net, state, inverse_factor))
        decay = noise / evidence.variances
        gradient += decay * state.weights
        # Fix the weights at zero whose gradient points out of the feasible region.
        active_set_damping = _INFINITE_DAMPING * ((state.weights == 0) & (net.signs * gradient > 0))
        objective, gain = state.loss + decay @ state.weights**2, 0.0
        for _ in range(6):
            step_vector = scipy.linalg.lapack.dpotrs(
                _compute_cholesky(hessian, decay + damping + active_set_damping), gradient
            )[0]
            weights = (state.weights - step_vector).astype(np.float32)
            weights[np.abs(weights) < 1e-6] = 0  # subnormal products are very slow
            clip_to_signs(net.signs, weights)
            trial = net.evaluate_weights(weights)
            gain = objective - trial.loss - decay @ weights**2
            if gain > 0:
                predicted_gain = step_vector @ (gradient + damping * step_vector)
                damping *= max(1 / 4, 1 - (2 * min(gain / (predicted_gain + 1e-30), 1) - 1) ** 3)
                state = trial
                break
            if not (net.neurons or is_classification or net.signs.any()):
                break
            damping = 4 * damping + 1e-6 * rows
        losses.append(state.loss / observations)
        if (
            step >= (first_update + 3 if net.neurons else 2)
            and gain < hyperparameters.MIN_GAIN * noise
        ):
            break
    return state.weights, losses


def _compute_cholesky(hessian: Floats, decay: Floats) -> Floats:
    """Return the Cholesky factor of hessian + diag(decay), with jitter against rounding errors."""
    failed, jitter = True, 1e-6
    while failed:
        matrix = hessian.copy()
        matrix.flat[:: len(matrix) + 1] += decay + jitter * hessian.diagonal()
        factor, failed = scipy.linalg.lapack.dpotrf(matrix.T, overwrite_a=True)
        jitter *= 10
    return factor


def _compute_effective_parameters(inverse_factor: Floats, decay: Floats) -> Floats:
    """Return each weight's effective parameter count, given the inverse of `_compute_cholesky`."""
    return np.clip(1 - decay * np.einsum("ij,ij->i", inverse_factor, inverse_factor), 0, 1)


def _estimate_leveraged_noise(
    net: _GaussNewtonNetwork, state: _OptimizerState, inverse_factor: Floats
) -> float:
    """Return the leave-one-out MSE, weighted by leverage, of a single regression output.

    If the most influential samples are also the noisiest, the plain MSE regularises too little.
    """
    projections = inverse_factor.T.astype(np.float32) @ net.jacobian
    leverages = np.einsum("ij,ij->j", projections, projections).clip(1e-9, 0.9)
    squared_errors = net.counts * net.link.compute_losses(state.outputs, net.targets)
    return float(np.average(squared_errors / (1 - leverages) ** 2, weights=leverages))
