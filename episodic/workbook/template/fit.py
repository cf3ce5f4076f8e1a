"""A template's fit in NumPy, which is the independent check of its formulas."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.data.dataset import Dataset
from episodic.data.table import Column, Kind
from episodic.model.cross_validation import predict_held_out
from episodic.model.fitted import Model
from episodic.model.fitting import ignore_progress, preprocess_dataset, select_layer
from episodic.model.partition import Partition
from episodic.model.predictor import Predictor
from episodic.model.reporting import build_report, evaluate_predictor
from episodic.model.settings import Settings
from episodic.model.workbook_contents import build_contents
from episodic.model_selection.splits import Role, Split
from episodic.model_selection.splitters.random import RandomSplitter
from episodic.network.stack import LayerBlocks, Stack
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.features import Scaled
from episodic.preprocessing.regression_target import RegressionTarget, TargetScale, to_matrix
from episodic.training.exactness import Exactness
from episodic.training.least_squares import LeastSquares, solve_ridge
from episodic.training.linear import LinearModel
from episodic.workbook.template import design
from episodic.workbook.template.design import FixedWeights

_SETTINGS = Settings(
    layers=design.LAYER_COUNT, wiring="product", trainer=LeastSquares.name, split="random"
)


def assign_roles(row_count: int) -> Ints:
    """Return the roles of `row_count` rows, with validation rows at even intervals."""
    counts = [design.count_validation_rows(count) for count in range(row_count + 1)]
    return np.where(np.diff(counts), Role.VALIDATION, Role.TRAINING)


def is_variable(values: Floats) -> bool:
    """Return whether the numbers among `values` differ by more than rounding."""
    numbers = values[~np.isnan(values)]
    if not len(numbers):
        return False
    return bool(np.ptp(numbers) > design.MIN_RELATIVE_RANGE * abs(numbers.mean()) and numbers.std())


def fit_template(data: Dataset, strength: float, fixed: Sequence[FixedWeights]) -> Model:
    """Return the model that the formulas find. `fixed` has an entry for each later layer."""
    roles = assign_roles(len(data.numbers))
    training_rows = np.flatnonzero(roles == Role.TRAINING)
    training = data[training_rows]
    encoder, target = _fit_scaling(training)
    features = encoder.apply(training.inputs)
    targets = target.encode(target.extract_values(training.targets))
    predictor = Predictor(encoder, target, _train_stack(features, targets, strength, fixed))

    split, rng = Split(1.0 - roles), np.random.default_rng(0)
    partition = Partition(RandomSplitter(data), split, roles, training_rows, rng, Exactness.NOISY)
    context = preprocess_dataset(partition, _SETTINGS, transforms=predictor)
    selection = select_layer(context, predictor)
    held_out = predict_held_out(context, selection, ignore_progress)
    return Model(
        _SETTINGS,
        predictor,
        evaluate_predictor(context, predictor, held_out),
        build_contents(data, roles, np.arange(len(roles)), len(data.unlabelled)),
        build_report(context, predictor, selection),
    )


def _fit_scaling(training: Dataset) -> tuple[Encoder, RegressionTarget]:
    columns, features = [], []
    for name, values in zip(training.inputs.columns, to_matrix(training.inputs), strict=True):
        mean, spread, lowest, highest = (
            float(statistic(values)) for statistic in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)
        )
        columns.append(Column(name, Kind.NUMBER, mean, lowest, highest))
        features.append(Scaled(name, mean, lowest - spread, highest + spread, mean, spread))
    (name,), (values,) = training.targets.columns, to_matrix(training.targets)
    scale = TargetScale(
        name, *(float(statistic(values)) for statistic in (np.mean, np.std, np.var))
    )
    return Encoder(tuple(columns), tuple(features)), RegressionTarget((scale,))


def _train_stack(
    features: Floats, targets: Floats, strength: float, fixed: Sequence[FixedWeights]
) -> Stack:
    stack, trainer, previous_mse = Stack("product"), LeastSquares(), 0.0
    scale = design.PENALTY_SCALE * strength * len(features) ** design.PENALTY_POWER
    for fixed_weights in (None, *fixed):
        inputs = stack.compute_next_inputs(features)
        neurons = _build_neurons(fixed_weights, len(features), len(inputs))
        matrix = trainer.build_design_matrix(inputs, neurons)
        factors = stack.select_inputs(
            [1] * len(features),
            [LayerBlocks([], [1])] * len(stack.layers),
            lambda block, _: [design.PRODUCT_PENALTY_FACTOR] * len(block),
        )
        all_factors = np.concatenate([*factors, np.ones(len(neurons.biases))])
        roots = np.sqrt(design.MIN_PENALTY + all_factors * scale * previous_mse)
        # Dividing a column by the root of its penalty is equivalent to penalising its weight.
        fit = solve_ridge(matrix / roots[:, None], targets, 1, np.ones(matrix.shape[1]))
        fit = fit._replace(weights=fit.weights / roots)
        previous_mse = float(np.mean((fit.compute_outputs(matrix) - targets) ** 2))
        stack = replace(stack, layers=(*stack.layers, trainer.build_layer(neurons, fit)))
    return stack


def _build_neurons(fixed: FixedWeights | None, feature_count: int, input_count: int) -> LinearModel:
    """Return a step for each feature, then the random neurons. The first layer has neither."""
    if fixed is None:
        return LinearModel(np.zeros((0, input_count)), np.zeros(0))
    steps = design.STEP_SLOPE * np.eye(feature_count, input_count)
    step_biases = np.full(feature_count, -design.STEP_SLOPE * fixed.step_position)
    neurons = np.zeros((len(fixed.neurons), input_count))
    neurons[:, :feature_count] = fixed.neurons[:, 2:] / np.sqrt(feature_count)
    neurons[:, -1] = fixed.neurons[:, 1]
    return LinearModel(np.vstack([steps, neurons]), np.r_[step_biases, fixed.neurons[:, 0]])
