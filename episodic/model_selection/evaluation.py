"""The evaluation of a model: every metric that is reported for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.dataset import Dataset
from episodic.data.sample_weights import normalize_weights
from episodic.formatting import format_list
from episodic.model_selection.held_out import (
    EvaluationBasis,
    EvaluationProtocol,
    HeldOutPredictions,
)
from episodic.model_selection.metrics import METRICS, PRIMARY_METRIC
from episodic.model_selection.sample_size import describe_scarcity, find_dominant_rows
from episodic.model_selection.thresholds import (
    CalibrationCurve,
    ThresholdCounts,
    compute_calibration_curve,
    count_positives,
)
from episodic.preprocessing.targets import Target

_WORST_ROWS, _CHARTED_ROWS = 10, 200
_NEGLIGIBLE_MSE = 1e-6  # as a share of the variance


class MetricResult(NamedTuple):
    target: str
    measure: str
    model: float
    linear: float = np.nan
    naive: float = np.nan


class ExamplePrediction(NamedTuple):
    """One row's prediction. For classes, the predicted probability of its actual class."""

    row: int  # in the user's table
    output: str  # the target, or the row's class
    actual: float
    predicted: float


@dataclass(frozen=True)
class Evaluation:
    basis: EvaluationBasis
    rows: int
    layer: int | None  # the output layer when the model was fitted
    metrics: tuple[MetricResult, ...] = ()
    worst: tuple[ExamplePrediction, ...] = ()
    examples: tuple[ExamplePrediction, ...] = ()  # of the first target, for a chart
    confusion: Floats | None = None  # actual × predicted class
    cut_offs: ThresholdCounts | None = None
    calibration: CalibrationCurve | None = None
    protocol: EvaluationProtocol = field(default_factory=EvaluationProtocol)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(list(self.metrics), columns=MetricResult._fields)

    def find_metric(self, target: str, measure: str) -> MetricResult | None:
        return next((metric for metric in self.metrics if metric[:2] == (target, measure)), None)

    def strip_row_data(self) -> Evaluation:
        """Drop the example rows, and round the counts, whose fractions would reveal row weights."""
        cut_offs = self.cut_offs and ThresholdCounts(
            self.cut_offs.cut_offs, *np.round(self.cut_offs[1:])
        )
        confusion = None if self.confusion is None else self.confusion.round()
        return replace(self, worst=(), examples=(), cut_offs=cut_offs, confusion=confusion)


def evaluate_predictions(
    target: Target,
    held_out: HeldOutPredictions,
    basis: EvaluationBasis,
    layer: int,
    data: Dataset,
    coverages: Sequence[float],
    known_groups: HeldOutPredictions | None,
    protocol: EvaluationProtocol,
) -> Evaluation:
    """Return the evaluation of `held_out`.

    `coverages` has each target's interval coverage, if there are intervals. `known_groups` has
    predictions for new rows of groups that the model was trained on.
    """
    actual, predicted, row_numbers = held_out.actual, held_out.model, data.numbers[held_out.rows]
    weights = data.get_normalized_weights(held_out.rows)
    metrics = list(compute_metrics(target, actual, *held_out.candidates, weights=weights))
    for name, coverage in zip(target.names, coverages, strict=False):
        metrics.append(MetricResult(name, "coverage", coverage))
    if known_groups:
        known_weights = data.get_normalized_weights(known_groups.rows)
        metrics += _compute_primary_metrics(target, known_groups, known_weights, "known")
    protocol = protocol._replace(scarcity=describe_scarcity(target, held_out, weights))
    errors = weights * target.compute_squared_errors(predicted, actual)
    is_inexact = np.average(errors) > _NEGLIGIBLE_MSE * target.variance
    if not target.labels and is_inexact and len(dominant := find_dominant_rows(errors)):
        kept = np.setdiff1d(np.arange(len(errors)), dominant)
        metrics += _compute_primary_metrics(target, held_out.take(kept), weights[kept], "trimmed")
        dominant_numbers = map(str, np.unique(row_numbers[dominant]))
        protocol = protocol._replace(dominant_rows=format_list(dominant_numbers, len(dominant)))
    metrics.sort(key=lambda metric: target.names.index(metric.target))
    evaluation = Evaluation(basis, len(row_numbers), layer, tuple(metrics), protocol=protocol)

    def collect_examples(rows: Ints, outputs: Ints) -> tuple[ExamplePrediction, ...]:
        return tuple(
            ExamplePrediction(
                int(row_numbers[row]),
                target.predicted_names[output],
                actual[output, row],
                predicted[output, row],
            )
            for row, output in zip(rows, outputs, strict=True)
        )

    worst = np.argsort(-errors, kind="stable")[:_WORST_ROWS]
    if not target.link.is_probabilistic:
        spreads = actual.std(axis=1, keepdims=True)
        scaled_errors = np.abs(predicted - actual)[:, worst] / np.where(spreads, spreads, 1)
        charted = np.argsort(row_numbers)[:: -(-len(row_numbers) // _CHARTED_ROWS)]
        return replace(
            evaluation,
            worst=collect_examples(worst, scaled_errors.argmax(axis=0)),
            examples=collect_examples(charted, 0 * charted),
        )
    evaluation = replace(evaluation, worst=collect_examples(worst, actual[:, worst].argmax(axis=0)))
    if len(actual) > 2:
        predicted_classes = np.eye(len(actual))[predicted.argmax(axis=0)]
        return replace(evaluation, confusion=(weights * actual) @ predicted_classes)
    return replace(
        evaluation,
        cut_offs=count_positives(predicted[1], actual[1], weights),
        calibration=compute_calibration_curve(predicted[1], actual[1], weights),
    )


def _compute_primary_metrics(
    target: Target, held_out: HeldOutPredictions, weights: Floats, suffix: str
) -> list[MetricResult]:
    return [
        metric._replace(measure=f"{metric.measure}_{suffix}")
        for metric in compute_metrics(
            target, held_out.actual, *held_out.candidates, weights=weights
        )
        if metric.measure == PRIMARY_METRIC[target.kind]
    ]


def split_by_target(target: Target, *matrices: Floats) -> Iterator[tuple[Floats, ...]]:
    """Yield each target's slice of `matrices`: one row, or one row for each of its classes."""
    return zip(*(np.split(matrix, len(target.names)) for matrix in matrices), strict=True)


def compute_metrics(
    target: Target, actual: Floats, *candidates: Floats, weights: Floats | None = None
) -> Iterator[MetricResult]:
    """Yield every metric of each target. `candidates` are the model's and any baselines'."""
    weights = normalize_weights(weights, actual.shape[1])
    matrices = split_by_target(target, actual, *candidates)
    for name, (target_values, *predictions) in zip(target.names, matrices, strict=True):
        for key, metric in METRICS.items():
            if metric.compute and metric.kind == target.kind:
                values = (metric.compute(x, target_values, weights) for x in predictions)
                yield MetricResult(name, key, *values)
