"""Adding a model's predictions to a user's file."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Mask
from episodic.data.column_names import find_names
from episodic.data.notes import describe_reinterpretations
from episodic.data.parsing.columns import parse_table
from episodic.data.sample_weights import read_weights
from episodic.data.table import Table
from episodic.diagnostics import Diagnostic
from episodic.errors import EpisodicError, require
from episodic.formatting import format_list, quote_value
from episodic.inspection.explanations import explain_predictions, resolve_output_index
from episodic.io.readers.table_file import TableFile
from episodic.io.source import ReadOptions
from episodic.io.writers.table import write_table
from episodic.model.diagnostics import diagnose_unpredicted_classes, find_unfamiliar_rows
from episodic.model.fitted import Model
from episodic.model.new_rows import read_new_rows
from episodic.model.output_columns import build_output_columns
from episodic.model.workbook_contents import has_target
from episodic.model_selection.evaluation import MetricResult, compute_metrics
from episodic.preprocessing.notes import describe_empty_rows, diagnose_input_issues


class ScoringOptions(NamedTuple):
    level: float | None = None  # of the intervals to add
    explain: bool = False
    rank: bool = False
    about: str | None = None  # the target or class to explain and rank by


class FileMetric(NamedTuple):
    rows: int
    measured: MetricResult
    reported: MetricResult | None


@dataclass(frozen=True)
class ScoringResult:
    rows: int
    added: list[str]
    notes: list[Diagnostic]
    errors: list[FileMetric]


def score_file(
    model: Model,
    path: Path,
    output: Path,
    options: ReadOptions,
    layer: int | None,
    scoring_options: ScoringOptions,
) -> ScoringResult:
    layer, encoder = model.resolve_layer_number(layer), model.encoder
    file = read_new_rows(path, options, encoder)
    table = encoder.parse_frame(file.frame, file.source.parse_options)
    prediction = model.predictor.predict(table, layer, scoring_options.level)
    is_scored = model.predictor.get_predictable_rows(table) & ~file.frame.index.isin(
        file.remark_rows
    )
    predicted, added = (
        prediction.values,
        build_output_columns(model.predictor, is_scored, prediction),
    )
    if scoring_options.explain:
        effects = explain_predictions(
            model, table, layer, resolve_output_index(model, scoring_options.about)
        )
        for name, effect in effects.items():
            added[f"effect_{name}"] = np.where(is_scored, effect, np.nan)
    if scoring_options.rank:
        scores = pd.Series(predicted[resolve_output_index(model, scoring_options.about)]).where(
            is_scored
        )
        added["rank"] = scores.rank(method="min", ascending=False).to_numpy()
    duplicate_names = format_list(map(quote_value, (name for name in added if name in file.frame)))
    require(
        not duplicate_names,
        f"{path} already has a column {duplicate_names}. Rename or remove it first.",
    )
    if scoring_options.rank:
        order = np.argsort(added["rank"], kind="stable")
        write_table(
            output,
            file.reorder_rows(order),
            {name: values[order] for name, values in added.items()},
        )
    else:
        write_table(output, file, added)

    notes = [
        *file.notes,
        *describe_reinterpretations(table, file.frame),
        *diagnose_input_issues(encoder, table),
    ]
    novelty_scores = model.predictor.score_novelty(table)
    if note := find_unfamiliar_rows(table, novelty_scores, file.frame.index.to_numpy()):
        notes.append(note)
    if empty_count := int((~is_scored).sum()):
        notes.append(describe_empty_rows(empty_count))
    if layer == model.evaluation.layer:
        notes += diagnose_unpredicted_classes(model)
    return ScoringResult(
        int(is_scored.sum()),
        list(added),
        notes,
        _compute_file_metrics(model, file, table, predicted),
    )


def _compute_file_metrics(
    model: Model, file: TableFile, table: Table, predicted: Floats
) -> list[FileMetric]:
    """Return the model's metrics on `file`, or an empty list if it has no target values."""
    target = model.target
    try:
        indices = find_names(map(file.resolve_name, target.names), file.frame.columns.tolist())
        target_frame = file.frame.take(indices, axis=1).set_axis(target.names, axis=1)
        target_table = parse_table(
            target_frame, dict.fromkeys(target.names, target.kind), file.source.parse_options
        )
    except EpisodicError:
        return []  # a column that only passes through is no reason to refuse the file
    actual = target.extract_values(target_table)
    has_value = table.filled_rows & has_target(target, target_table)
    if not has_value.any():
        return []
    weights, row_count = _read_file_weights(model, file, has_value), int(has_value.sum())
    metrics = compute_metrics(
        target, actual[:, has_value], predicted[:, has_value], weights=weights
    )
    if model.report.weight_column and weights is None:  # the quoted figures are weighted
        return [FileMetric(row_count, metric, None) for metric in metrics]
    find_reported = model.evaluation.find_metric
    return [
        FileMetric(row_count, metric, find_reported(metric.target, metric.measure))
        for metric in metrics
    ]


def _read_file_weights(model: Model, file: TableFile, rows: Mask) -> Floats | None:
    """Return the weights of `rows`, or None if the model is unweighted or the file has none."""
    if not (name := model.report.weight_column):
        return None
    try:
        (index,) = find_names([file.resolve_name(name)], file.frame.columns.tolist())
        weights = read_weights(file.frame.iloc[:, index], rows, file.source.parse_options)[rows]
    except EpisodicError:
        return None
    return weights if weights.any() else None
