"""The last step of a fit: its evaluation and its report."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from episodic.data.row_matching import Checksum
from episodic.data.table import is_missing
from episodic.diagnostics import Diagnostic
from episodic.model.calibration import compute_coverages
from episodic.model.constraints import report_constraint, report_contradiction
from episodic.model.cross_validation import HeldOutResults
from episodic.model.diagnostics import (
    diagnose_outliers,
    diagnose_partial_period,
    diagnose_thin_categories,
)
from episodic.model.fitted import FitReport
from episodic.model.fitting import FitContext, LayerSelection
from episodic.model.predictor import Predictor
from episodic.model_selection.backtests import (
    add_naive_forecast,
    get_naive_timeline,
    select_naive_method,
)
from episodic.model_selection.constraint_violations import find_contradicted_inputs
from episodic.model_selection.evaluation import Evaluation, evaluate_predictions
from episodic.model_selection.evaluation_text import is_uninformative
from episodic.model_selection.held_out import (
    EvaluationBasis,
    EvaluationProtocol,
    concatenate_predictions,
)
from episodic.model_selection.sample_size import MIN_ROWS_TO_RANK
from episodic.model_selection.weighted_statistics import diagnose_weights
from episodic.training.exactness import Exactness
from episodic.training.offsets import remove_offsets


def evaluate_predictor(
    context: FitContext, predictor: Predictor, held_out: HeldOutResults
) -> Evaluation:
    """Return the evaluation on the most reliable basis that `held_out` has."""
    data, target, layer = context.data, context.target, held_out.layer
    if not layer:
        return Evaluation(EvaluationBasis.TRAINING, 0, None)
    basis = next(basis for basis in EvaluationBasis if basis in held_out.predictions)
    predictions, horizons = held_out.predictions[basis], None
    has_new_groups = basis != EvaluationBasis.TRAINING
    protocol = EvaluationProtocol(groups=data.groups.name if data.groups and has_new_groups else "")
    if basis == EvaluationBasis.BACKTEST:
        horizons, protocol = held_out.horizons, _build_backtest_protocol(context, held_out)
    elif basis == EvaluationBasis.TEST:
        rows = context.partition.non_test_rows
        if timeline := get_naive_timeline(data, rows):
            predictions = add_naive_forecast(predictions, timeline, data, target, rows)
            protocol = EvaluationProtocol(select_naive_method(timeline))
    coverages = compute_coverages(predictor, data, predictions, layer, horizons)
    evaluation = evaluate_predictions(
        target, predictions, basis, layer, data, coverages, held_out.known_groups, protocol
    )
    if basis == EvaluationBasis.VALIDATION and evaluation.rows < MIN_ROWS_TO_RANK:
        all_rows = concatenate_predictions(list(held_out.predictions.values()))
        ranked = evaluate_predictions(target, all_rows, basis, layer, data, (), None, protocol)
        evaluation = replace(evaluation, worst=ranked.worst)
    is_sparse = context.partition.exactness == Exactness.SPARSE_CLASSES
    if is_sparse and is_uninformative(evaluation, target):  # the refits lack the rows that matter
        scarcity = f"{len(data.inputs):,} rows in finely interleaved classes"
        return replace(evaluation, protocol=evaluation.protocol._replace(scarcity=scarcity))
    return evaluation


def _build_backtest_protocol(context: FitContext, held_out: HeldOutResults) -> EvaluationProtocol:
    timeline = context.data.timeline
    protocol = EvaluationProtocol(
        origins=len(held_out.backtests),
        horizon=int(held_out.horizons.max()),
        period=timeline.period.get_unit_name(timeline.dated) if timeline else "row",
    )
    if naive_timeline := get_naive_timeline(context.data, held_out.backtests[-1].training):
        return protocol._replace(naive=select_naive_method(naive_timeline))
    return protocol


def build_report(context: FitContext, predictor: Predictor, selection: LayerSelection) -> FitReport:
    data = context.data
    combined = concatenate_predictions(list(selection.predictions.values()))
    baselines = np.array([combined.linear, combined.naive])
    return FitReport(
        context.split_record,
        data.column_status,
        {name: int(is_missing(values).sum()) for name, values in data.inputs.columns.items()},
        selection.scores,
        context.score_candidates(combined, baselines).mses,
        predictor.signature,
        notes=(
            *data.notes,
            *diagnose_outliers(context.outlier_numbers),
            *diagnose_partial_period(data.timeline, context.partial_period),
            *_diagnose_constraints(context, predictor, selection.layer),
            *diagnose_weights(data.relative_weights),
            *diagnose_thin_categories(data.inputs, predictor.encoder),
        ),
        rare_classes=context.target.find_rare_classes(data.targets),
        checksum=Checksum.from_tables(data.inputs, data.targets),
        has_column_names=data.has_column_names,
        number_formats=data.number_formats,
    )


def _diagnose_constraints(
    context: FitContext, predictor: Predictor, layer: int | None
) -> Iterator[Diagnostic]:
    if not (layer and context.constraints):
        return
    episode, target = context.first_episode, context.target
    positive_class = target.predicted_names[-1] if target.labels else None
    for name, constraint in context.constraints.items():
        yield report_constraint(name, constraint, positive_class)
    outputs = predictor.stack.truncate_to(layer).compute_outputs(episode.inputs)
    residuals = episode.targets - episode.link.apply(outputs)
    for index in find_contradicted_inputs(remove_offsets(episode, context.offsets), residuals):
        yield report_contradiction(context.encoder.features[index].source)
