"""The middle steps of a fit: preprocessing, running the episodes and selecting a layer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.data.dataset import Dataset
from episodic.data.table import Table
from episodic.errors import require
from episodic.forecasting.component import ForecastComponent, build_forecast_offsets
from episodic.model.constraints import resolve_constraints
from episodic.model.fitted import Model
from episodic.model.partition import Partition
from episodic.model.predictor import Predictor, compute_fingerprint
from episodic.model.settings import Settings
from episodic.model_selection.baselines import LinearBaseline, fit_linear_baseline
from episodic.model_selection.held_out import HeldOutPredictions, concatenate_predictions
from episodic.model_selection.layer_selection import LayerScores, score_layers, select_best_layer
from episodic.model_selection.splits import Role, SplitRecord
from episodic.network.layer import Layer
from episodic.network.stack import Stack, split_chunks
from episodic.preprocessing.classification_target import ClassificationTarget
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.encoder_fitting import (
    MonotonicConstraint,
    compute_training_features,
    describe_numeric_columns,
    expand_strong_lookups,
    fit_encoder,
    get_feature_directions,
)
from episodic.preprocessing.outliers import clip_isolated_targets
from episodic.preprocessing.regression_target import RegressionTarget
from episodic.preprocessing.targets import Target
from episodic.training.classic import ClassicTrainer
from episodic.training.episodes import run_episodes
from episodic.training.exactness import Exactness
from episodic.training.offsets import add_offsets, remove_offsets
from episodic.training.relevance import estimate_input_relevance
from episodic.training.trainer import Episode, InputMetadata

ProgressCallback = Callable[[str], None]

_MAX_TRAINING_ROWS_SCORED = 100_000


def ignore_progress(message: str) -> None:
    """Discard the progress `message`."""


@dataclass(frozen=True)
class FitContext:
    """A split and preprocessed dataset, which the later steps of a fit share."""

    data: Dataset
    settings: Settings
    partition: Partition
    split_record: SplitRecord
    forecast: ForecastComponent | None
    constraints: Mapping[str, MonotonicConstraint]
    target: Target
    encoder: Encoder
    first_episode: Episode
    linear_baseline: LinearBaseline
    target_means: Floats  # (n_outputs, 1): the naive baseline
    outlier_numbers: Ints  # the source row numbers of the clipped targets
    partial_period: float | None  # the time of a last period that may be incomplete
    shock_times: Floats  # ascending; see `ForecastFit`

    @cached_property
    def offsets(self) -> Floats:
        return build_forecast_offsets(self.encoder, len(self.first_episode.targets))

    def predict_rows(self, predictor: Predictor, data: Dataset, rows: Ints) -> HeldOutPredictions:
        """Return the layers' and the baselines' predictions, with the last layer's as `model`."""

        def predict_chunk(chunk: Ints) -> HeldOutPredictions:
            features = self.encoder.apply(data.inputs[chunk])
            actual = self.target.extract_values(data.targets[chunk])
            by_layer = predictor.predict_by_layer(features)
            linear = self._smooth_probabilities(self.linear_baseline.predict(features))
            if self.forecast:
                linear = self.target.predict(linear)
            naive = self._smooth_probabilities(self.target_means + 0 * actual)
            return HeldOutPredictions(chunk, actual, by_layer, by_layer[-1], linear, naive)

        chunks = [predict_chunk(rows[chunk]) for chunk in split_chunks(len(rows))]
        return concatenate_predictions(chunks)

    def score_candidates(self, held_out: HeldOutPredictions, candidates: Floats) -> LayerScores:
        """Return the MSEs by role of `candidates`, of shape (n_candidates, n_outputs, n_rows)."""
        errors = [self.target.compute_squared_errors(x, held_out.actual) for x in candidates]
        roles, weights = self.partition.roles, self.data.relative_weights
        return score_layers(np.array(errors), roles[held_out.rows], weights[held_out.rows])

    def _smooth_probabilities(self, baseline: Floats) -> Floats:
        """Give a class without training rows half a row's probability, to bound the log loss."""
        if self.target.labels is None or self.target_means.all():
            return baseline
        smoothed = baseline + (self.target_means == 0) / (2 * len(self.partition.training_rows))
        return smoothed / smoothed.sum(axis=0)


class LayerSelection(NamedTuple):
    layer: int | None  # None if every layer has diverged
    scores: LayerScores
    predictions: dict[Role, HeldOutPredictions]  # with the selected layer's as `model`


def preprocess_dataset(
    partition: Partition,
    settings: Settings,
    forecast: ForecastComponent | None = None,
    previous: Model | None = None,
    learning: bool = False,
    transforms: Predictor | None = None,
) -> FitContext:
    """Fit the transforms on the training rows, or reuse `transforms` or those of `previous`.

    With `learning`, the transforms are ones that a learning workbook's formulas can refit.
    """
    data = partition.splitter.data
    constraints = resolve_constraints(data, settings)
    training = data[partition.training_rows]
    inputs, weights = training.inputs, training.relative_weights

    trainers = settings.build_trainers(classes=data.labels is not None)
    is_classic = all(isinstance(trainer, ClassicTrainer) for trainer in trainers)
    standardize = learning or settings.classic or is_classic
    clipped_table = (
        training.targets if learning else clip_isolated_targets(inputs, training.targets)
    )
    if previous:
        _validate_warm_start(previous, partition, settings)
        transforms = previous.predictor
    if transforms:
        target = transforms.target
    else:
        target = _fit_target(training, clipped_table, settings, forecast, standardize)
    actual, clipped = map(target.extract_values, (training.targets, clipped_table))
    targets = target.encode(clipped)

    partial_period, shock_times = None, np.empty(0)
    if forecast:  # a warm start needs the cleaned targets too
        assert isinstance(target, RegressionTarget)
        encoder, fit = forecast.fit_encoder(inputs, targets, weights, constraints, target.scales)
        encoder = previous.encoder if previous else encoder
        _, targets, partial_period, shock_times = fit
        if not forecast.has_covariates(inputs) and settings.has_default_network:
            # The residuals have no predictor, so further layers or neurons would only fit noise.
            settings = replace(settings, layers=1, trainer_options={"neurons": 0})
    elif transforms:
        encoder = transforms.encoder
    else:
        encoder = fit_encoder(
            inputs, targets, weights, constraints, settings.scale, target.is_log_scaled, standardize
        )
        if learning:
            encoder = describe_numeric_columns(encoder, inputs, exact=True)
        else:
            encoder = expand_strong_lookups(encoder, inputs)
    features = compute_training_features(encoder, inputs, targets, weights)
    # A trend and seasons are additive on the network's scale, so the baseline uses that scale too.
    linear_baseline = fit_linear_baseline(
        features,
        targets if forecast else clipped,
        classes=data.labels is not None,
        weights=weights,
        tries_logarithm=not forecast,
    )
    metadata = _build_input_metadata(encoder, constraints)
    episode = Episode(1, features, targets, weights, target.link, metadata, partition.rng)
    offsets = build_forecast_offsets(encoder, len(targets))
    relevance = estimate_input_relevance(remove_offsets(episode, offsets))
    return FitContext(
        data,
        settings,
        partition,
        _build_split_record(partition, target),
        forecast,
        constraints,
        target,
        encoder,
        replace(
            episode,
            input_metadata=metadata._replace(relevance=relevance),
            is_exact=partition.exactness != Exactness.NOISY,
        ),
        linear_baseline,
        target_means=np.average(actual, axis=1, weights=weights, keepdims=True),
        outlier_numbers=training.numbers[(clipped != actual).any(axis=0)],
        partial_period=partial_period,
        shock_times=shock_times,
    )


def train_network(
    context: FitContext, progress: ProgressCallback = ignore_progress, previous: Model | None = None
) -> tuple[Predictor, tuple[list[float], ...]]:
    """Return the predictor and each episode's loss history. The layers of `previous` are kept."""
    data, settings, offsets = context.data, context.settings, context.offsets
    trainers = settings.build_trainers(classes=data.labels is not None)
    losses = list(previous.losses or [[] for _ in previous.stack.layers]) if previous else []
    min_layers, max_layers = settings.layer_limits
    total = f" of {max_layers}" if min_layers == max_layers else ""

    def train_layer(episode: Episode) -> Layer:
        progress(f"Training layer {episode.number}{total}")
        layer, history = trainers[episode.number - 1].train(remove_offsets(episode, offsets))
        losses.append(history)
        layer = add_offsets(layer, offsets, later=episode.number > 1)
        return context.target.correct_bias(layer, episode.inputs, episode.targets, episode.weights)

    first = replace(context.first_episode, validation=_build_validation_episode(context))
    stack = previous.stack if previous else Stack(settings.effective_wiring)
    stack = run_episodes(first, stack, min_layers, settings.seed, train_layer, max_layers)
    return Predictor(context.encoder, context.target, stack), tuple(losses[: len(stack.layers)])


def select_layer(
    context: FitContext, predictor: Predictor, diverged_layers: Sequence[int] = ()
) -> LayerSelection:
    """Score every layer on the rows of every role, and select the one with the lowest MSE."""
    partition, record = context.partition, context.split_record
    rows = {role: partition.get_rows(role) for role in record.roles}
    stride = 1 + len(partition.training_rows) // _MAX_TRAINING_ROWS_SCORED
    rows[Role.TRAINING] = partition.training_rows[::stride]
    predictions = {role: context.predict_rows(predictor, context.data, rows[role]) for role in rows}
    combined = concatenate_predictions(list(predictions.values()))
    scores = context.score_candidates(combined, combined.by_layer)
    scores.mses[[number - 1 for number in diverged_layers]] = np.nan
    layer = select_best_layer(scores.mses[:, record.selection_role], context.target.variance)
    selected = {role: predictions[role].select_layer(layer or 1) for role in rows}
    return LayerSelection(layer, scores, selected)


def _build_validation_episode(context: FitContext) -> Episode | None:
    """Return the first episode's problem on the validation rows, or None without any."""
    rows, target = context.data[context.partition.get_rows(Role.VALIDATION)], context.target
    if not len(rows.inputs):
        return None
    clipped = clip_isolated_targets(rows.inputs, rows.targets)
    return replace(
        context.first_episode,
        inputs=context.encoder.apply(rows.inputs),
        targets=target.encode(target.extract_values(clipped)),
        weights=rows.relative_weights,
    )


def _fit_target(
    training: Dataset,
    targets: Table,
    settings: Settings,
    forecast: ForecastComponent | None,
    standardize: bool,
) -> Target:
    if training.labels is not None:
        return ClassificationTarget((next(iter(targets.columns)),), training.labels)
    trainers = settings.build_trainers(classes=False)
    has_classic_trainer = any(isinstance(trainer, ClassicTrainer) for trainer in trainers)
    if has_classic_trainer or standardize or not settings.scale:
        is_bounded = any(trainer.has_bounded_output for trainer in trainers)
        return RegressionTarget.fit_plain(targets, settings.scale, is_bounded, settings.bounds)
    if forecast:
        return forecast.fit_target(training.inputs, targets, settings.bounds)
    return RegressionTarget.fit(training.inputs, targets, settings.bounds)


def _build_input_metadata(
    encoder: Encoder, constraints: Mapping[str, MonotonicConstraint]
) -> InputMetadata:
    column_indices = np.empty(len(encoder.features), dtype=int)
    for column_index, feature_indices in enumerate(encoder.feature_indices.values()):
        column_indices[feature_indices] = column_index
    is_continuous = np.array([feature.continuous for feature in encoder.features])
    directions = get_feature_directions(encoder, constraints)
    return InputMetadata(column_indices, is_continuous, np.ones(len(directions)), directions)


def _build_split_record(partition: Partition, target: Target) -> SplitRecord:
    splitter = partition.splitter
    validation = target.extract_values(splitter.data.targets[partition.get_rows(Role.VALIDATION)])
    counts = tuple(len(partition.get_rows(role)) for role in Role)
    return splitter.build_record(counts, compute_fingerprint(validation))


def _validate_warm_start(previous: Model, partition: Partition, settings: Settings) -> None:
    data, layer_count = partition.splitter.data, len(previous.stack.layers)
    require(
        (previous.report.weight_column is None) == (data.weights is None),
        "warm_start needs row weights if the first fit had them, and none if it had not.",
    )
    require(
        settings.layers == "auto" or settings.layers >= layer_count,
        f"warm_start only adds layers: the model has {layer_count}, but layers is "
        f"{settings.layers}.",
    )
    schema = previous.encoder.kinds, previous.target.names, previous.target.labels
    require(
        schema == (data.inputs.kinds, tuple(data.targets.columns), data.labels)
        and previous.stack.wiring == settings.effective_wiring,
        "warm_start needs the same inputs, targets and wiring as the first fit.",
    )
    require(
        resolve_constraints(data, previous.settings) == resolve_constraints(data, settings),
        "warm_start needs the same monotonic_cst as the first fit.",
    )
    expected, actual = previous.report.split, _build_split_record(partition, previous.target)
    require(
        expected.counts == actual.counts and expected.fingerprint in (None, actual.fingerprint),
        "warm_start needs the first fit's rows in the same order, with the same validation, "
        "test, split and seed. Otherwise the layers would be evaluated on their training rows.",
    )
