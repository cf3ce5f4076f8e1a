"""Adam on neurons and curves jointly, which fits discontinuities and kinks as trees do."""

from dataclasses import dataclass, replace

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.errors import require_integer
from episodic.network.activations import ACTIVATIONS
from episodic.network.layer import Layer
from episodic.preprocessing.sampling import resample_by_weight, sample_spaced_rows
from episodic.training import hyperparameters
from episodic.training.binning import BinnedCurves
from episodic.training.episodes import compute_neuron_effects
from episodic.training.refinement import StandardizedProblem
from episodic.training.schedule import Schedule, build_schedule
from episodic.training.sign_constraints import apply_signs, clip_to_signs, compute_required_signs
from episodic.training.trainer import Episode, Trainer, TrainingResult

_BETA_1, _BETA_2, _WARMUP_FRACTION = 0.9, 0.98, 0.1
_FULL_RATE_INPUTS = 24  # with more inputs, the learning rate falls as 1 / √n_inputs
_NOISE_BUFFER_ROWS = (
    500  # input noise is drawn once, with this many spare rows; each batch uses a window
)
_PRUNING_ROWS = 5000
_MIN_SHUFFLED_ROWS = 4000  # a smaller table is repeated, so that shuffles are infrequent


@dataclass(frozen=True, kw_only=True)
class Adam(Trainer):
    """A setting of None is derived from the table's size and noise."""

    neurons: int | None = None  # type: ignore[assignment]  # only a derived count is pruned
    activation: str = "relu"
    curves: int | None = None  # a maximum; the most relevant numeric inputs get one or two each
    steps: int | None = None

    name = "adam"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_integer("curves", self.curves or 0, 0, 100)
        if self.steps is not None:
            require_integer("steps", self.steps, 1)

    def train(self, episode: Episode) -> TrainingResult:
        problem, validation = StandardizedProblem(episode), episode.validation
        result = self._train_network(problem)
        is_nearly_fitted = (
            len(episode.weights) <= hyperparameters.MAX_SMOOTH_ROWS
            and not episode.link.is_probabilistic
            and problem.unexplained_fraction < hyperparameters.SMOOTH_UNEXPLAINED
        )
        if not (validation and self.curves is None and is_nearly_fitted):
            return result
        # The function may be smooth, in which case curves only memorise the training residuals.
        smooth = replace(self, curves=0)._train_network(problem)
        loss, smooth_loss = (
            validation.compute_loss(layer.forward(validation.inputs).outputs)
            for layer, _ in (result, smooth)
        )
        margin = np.exp(hyperparameters.MIN_LAYER_DEVIANCE / len(validation.weights))
        return result if loss * margin < smooth_loss else smooth

    def _train_network(self, problem: StandardizedProblem) -> TrainingResult:
        episode, metadata = problem.episode, problem.episode.input_metadata
        schedule = build_schedule(problem)
        neuron_count = schedule.neuron_count if self.neurons is None else self.neurons
        curve_count = schedule.curve_count if self.curves is None else self.curves
        ranked = np.argsort(-metadata.relevance, kind="stable")
        sources = ranked[metadata.continuous[ranked] & (metadata.relevance[ranked] > 0)]
        curves = BinnedCurves(
            episode.inputs, sources, curve_count, schedule.bins, metadata.directions
        )
        net = _AdamNetwork(problem, curves, schedule.retention, neuron_count, self.activation)
        losses = _run_adam(net, schedule._replace(steps=self.steps or schedule.steps))
        layer = problem.merge_into_layer(net.freeze_layer(), schedule.retention, schedule.share)
        if self.neurons is None:
            layer = _prune_neurons(layer, episode.inputs)
        return TrainingResult(layer, losses)


def _prune_neurons(layer: Layer, inputs: Floats) -> Layer:
    """Return `layer` without the neurons of negligible effect; the biases absorb their means."""
    hidden = layer.forward(inputs[:, sample_spaced_rows(inputs.shape[1], _PRUNING_ROWS)]).hidden
    effects = compute_neuron_effects(layer, hidden)
    is_dead = effects <= hyperparameters.MIN_NEURON_EFFECT * effects.max()
    biases = layer.biases.copy()
    biases[layer.neurons :] += layer.output_weights[:, is_dead] @ hidden[is_dead].mean(axis=1)
    return replace(layer, biases=biases).select_neurons(np.flatnonzero(~is_dead))


class _AdamNetwork:
    """A layer in training. `cases` has shape (n_samples, n_columns), for fast batch gathering."""

    def __init__(
        self,
        problem: StandardizedProblem,
        curves: BinnedCurves,
        retention: float,
        neurons: int,
        activation: str,
    ) -> None:
        self.rng, self.link = problem.episode.rng, problem.episode.link
        self.row_weights = problem.weights
        self.curves, self.neurons, self.activation = curves, neurons, activation
        (input_count, row_count), output_count = problem.inputs.shape, len(problem.targets)
        self.curve_columns = slice(input_count, -1)  # between the inputs and the bias column
        self.cases = np.ones((row_count, input_count + len(curves.owners) + 1), dtype=np.float32)
        self.cases[:, :input_count] = problem.inputs.T

        self.targets, self.offset = problem.targets, retention * problem.previous
        if self.link.is_probabilistic:
            self.scale, self.clip = 1.0, 1.0
            smoothing = hyperparameters.LABEL_SMOOTHING_ROWS / (
                row_count + hyperparameters.LABEL_SMOOTHING_ROWS
            )
            self.targets = (1 - smoothing) * self.targets + smoothing / max(output_count, 2)
        else:  # residuals are scaled to unit variance, so that one learning rate suits all tables
            self.scale = float((self.targets - self.offset).std())
            self.clip = hyperparameters.ERROR_CLIP * self.scale

        self.shapes = [
            (neurons + output_count, self.cases.shape[1]),
            (output_count, neurons),
            curves.start.shape,
        ]
        self.parameters = np.zeros(sum(a * b for a, b in self.shapes), dtype=np.float32)
        self.weights, self.output_weights, self.curve_parameters = self.split_parameters(
            self.parameters
        )
        self.gradient = np.zeros_like(self.parameters)
        self.gradients = self.split_parameters(self.gradient)
        input_power = float(np.square(self.cases[:300]).mean(axis=0).sum())
        hidden_weights = self.weights[:neurons]
        hidden_weights[:] = self.rng.normal(0, 0.5 / np.sqrt(input_power), hidden_weights.shape)
        hidden_weights[:, -1] = self.rng.normal(0, 0.1, neurons)
        # The output biases start at the mean of the previous outputs' discarded part.
        discarded_mean = (problem.previous - self.offset).mean(axis=1)
        self.weights[neurons:, -1] = discarded_mean / (self.scale or 1)
        self.output_weights[:] = self.rng.normal(0, 0.05, self.output_weights.shape)

        directions = problem.episode.input_metadata.directions
        signs = compute_required_signs(
            np.r_[directions, curves.directions, 0], neurons, output_count
        )
        parts = *signs, np.zeros(curves.start.shape)
        self.signs = np.concatenate([part.ravel() for part in parts])
        self.monotone = bool(directions.any())
        apply_signs(self.signs, self.parameters)

    def make_monotone(self) -> None:
        """Project the parameters onto the monotonic constraints."""
        clip_to_signs(self.signs, self.parameters)
        self.curves.project_to_monotonic(self.curve_parameters)

    def split_parameters(self, vector: Floats) -> list[Floats]:
        """Return views of the weights, the output weights and the curve parameters."""
        parts = np.split(vector, np.cumsum([a * b for a, b in self.shapes[:-1]]))
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def compute_gradient(self, rows: Ints, jitter: Floats) -> Floats:
        """Fill `gradient` for `rows`, up to a constant factor, and return their outputs."""
        neurons, activation = self.neurons, ACTIVATIONS[self.activation]
        inputs, slots = self.cases.take(rows, axis=0), self.curves.slots.take(rows, axis=0)
        inputs[:, self.curve_columns] = self.curves.compute_heights(self.curve_parameters).take(
            slots
        )
        inputs += jitter
        pre_activations = self.weights @ inputs.T
        hidden = activation.apply(pre_activations[:neurons])
        outputs = self.scale * (self.output_weights @ hidden + pre_activations[neurons:])
        outputs += self.offset.take(rows, axis=1)

        deltas = np.empty_like(pre_activations)
        errors = np.subtract(
            self.link.apply(outputs), self.targets.take(rows, axis=1), out=deltas[neurons:]
        )
        np.minimum(np.maximum(errors, -self.clip), self.clip, out=errors)
        np.dot(self.output_weights.T, errors, out=deltas[:neurons])
        deltas[:neurons] *= activation.slope(hidden)
        weight_gradient, output_weight_gradient, curve_gradient = self.gradients
        np.matmul(deltas, inputs, out=weight_gradient)
        np.matmul(errors, hidden.T, out=output_weight_gradient)
        curve_deltas = deltas.T @ self.weights[:, self.curve_columns]
        curve_gradient[:] = self.curves.compute_gradient(slots, curve_deltas)
        return outputs

    def freeze_layer(self) -> Layer:
        """Return the trained layer, in double precision, for the standardised problem."""
        weights = self.weights.astype(float)
        weights[self.neurons :] *= self.scale
        output_weights = self.scale * self.output_weights.astype(float)
        curves = self.curves.freeze_curves(self.curve_parameters)
        return Layer(
            weights[:, :-1], output_weights, weights[:, -1], self.activation, curves=curves
        )


def _run_adam(net: _AdamNetwork, schedule: Schedule) -> list[float]:
    """Train `net` with linear warm-up and decay, and return the loss of every 20th batch."""
    parameters, gradient, rng, batch_size = net.parameters, net.gradient, net.rng, schedule.batch
    row_count, column_count = net.cases.shape
    rates = np.full_like(parameters, schedule.rate)
    net.split_parameters(rates)[0] *= min(1, np.sqrt(_FULL_RATE_INPUTS / column_count))
    thresholds = np.float32(schedule.l1_shrinkage) * rates
    weight_thresholds, _, curve_thresholds = net.split_parameters(thresholds)
    weight_thresholds[:, -1] = curve_thresholds[:] = 0
    jitters = rng.standard_normal((batch_size + _NOISE_BUFFER_ROWS, column_count), dtype=np.float32)
    jitters *= schedule.jitter
    jitters[:, -1] = 0
    first_moment, second_moment = np.zeros_like(parameters), np.zeros_like(parameters)
    epsilon = 5e-5 * batch_size * net.scale + 1e-20
    repeated_weights = np.tile(net.row_weights, 1 + _MIN_SHUFFLED_ROWS // row_count)
    order, losses = np.empty(0, dtype=int), []
    for step, shift in enumerate(rng.integers(_NOISE_BUFFER_ROWS, size=schedule.steps).tolist()):
        if len(order) < batch_size:
            order = resample_by_weight(repeated_weights, rng) % row_count
        rows, order = order[:batch_size], order[batch_size:]
        outputs = net.compute_gradient(rows, jitters[shift : shift + batch_size])
        first_moment += (1 - _BETA_1) * (gradient - first_moment)
        second_moment += (1 - _BETA_2) * (gradient * gradient - second_moment)
        progress = (step + 0.5) / schedule.steps
        rate_factor = min(progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION))
        deviations = np.sqrt(second_moment / (1 - _BETA_2 ** (step + 1))) + epsilon
        parameters -= rate_factor * rates * first_moment / deviations
        threshold = rate_factor * thresholds  # soft thresholding: the proximal step of L1
        parameters -= np.minimum(np.maximum(parameters, -threshold), threshold)
        if net.monotone:
            net.make_monotone()
        if step % 20 == 0:
            loss = net.link.compute_losses(outputs, net.targets[:, rows]).mean()
            losses.append(float(loss) / len(outputs))
            for vector in (parameters, first_moment, second_moment):
                vector[np.abs(vector) < 1e-18] = 0  # subnormal numbers are very slow
    return losses
