"""A paired comparison of a model with its update, on rows that trained neither."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from episodic.arrays import Floats, Ints, Mask
from episodic.data.dataset import Dataset
from episodic.data.table import Labels, Table
from episodic.diagnostics import Diagnostic, Severity
from episodic.forecasting.component import has_forecast
from episodic.formatting import format_count, format_list, format_significant, quote_value
from episodic.model.cross_validation import RefitSplit, run_refits
from episodic.model.fitted import Model
from episodic.model.fitting import ProgressCallback
from episodic.model.settings import Settings
from episodic.model.workbook_contents import has_target
from episodic.model_selection.evaluation import compute_metrics, split_by_target
from episodic.model_selection.folds import DEFAULT_FOLDS, MAX_ROWS_TO_FOLD, iter_folds
from episodic.model_selection.held_out import concatenate_predictions
from episodic.model_selection.metrics import METRICS, PRIMARY_METRIC, ROW_LOSSES
from episodic.model_selection.splits import Role
from episodic.model_selection.splitters import select_splitter
from episodic.model_selection.weighted_statistics import (
    compute_effective_sample_size,
    compute_standard_error,
)

_MIN_ROWS, _MIN_UNITS = 30, 5  # to tell two models apart
_MAX_COMPARED_ROWS = 2000  # more do not justify another refit
_TIME_BLOCKS = 8  # errors within a block are correlated
_CONFIDENCE = 0.95
_DRIFT_RATIO = 2


class ComparisonOutcome(Enum):
    BETTER = auto()
    WORSE = auto()
    UNCLEAR = auto()
    TOO_FEW = auto()


_OUTCOMES = {
    ComparisonOutcome.BETTER: "The new model is better on them, by more than chance would explain.",
    ComparisonOutcome.WORSE: "The new model is worse on them, by more than chance would explain.",
    ComparisonOutcome.UNCLEAR: "The difference could be chance.",
    ComparisonOutcome.TOO_FEW: "These rows are too few to tell which is better.",
}


class MetricPair(NamedTuple):
    target: str
    measure: str
    old: float
    new: float


class Comparison(NamedTuple):
    diagnostic: Diagnostic
    metrics: Sequence[MetricPair] = ()


def compare_models(
    old: Model, new: Model, data: Dataset, is_old: Mask, progress: ProgressCallback
) -> Comparison:
    """Compare the models on new rows. `is_old` marks the rows that trained `old`.

    `new` was trained on all rows, so refits with held-out rows represent it.
    """
    by_time = new.report.split.by_time
    times = (
        data.timeline.get_times(data.inputs)
        if data.timeline
        else np.arange(len(is_old), dtype=float)
    )
    # A class that the old model lacks would make its log loss arbitrarily large.
    is_comparable = ~is_old & has_target(old.target, data.targets)
    if by_time:
        forecasts = has_forecast(new.encoder)
        refit_splits = _plan_latest_refit(times, is_old, is_comparable, forecasts)
    else:
        refit_splits = _plan_fold_refits(data, np.flatnonzero(is_comparable), new.settings)
    if not refit_splits:
        subject = "new rows are later than the old ones" if by_time else "rows are new"
        message = f"Too few {subject} to tell whether the new model is better."
        return Comparison(Diagnostic("not_compared", message))
    held_out = concatenate_predictions(
        run_refits(
            data,
            new.settings,
            refit_splits,
            lambda n: progress(f"Comparing: {n} of {len(refit_splits)}"),
        )
    )
    predictions = _predict_with_old_model(old, new, data, held_out.rows), held_out.model
    weights, target = data.get_normalized_weights(held_out.rows), new.target
    pairs = [
        MetricPair(*item[:4])
        for item in compute_metrics(target, held_out.actual, *predictions, weights=weights)
    ]
    primary_metric = PRIMARY_METRIC[target.kind]

    gains = np.zeros(len(weights))
    for actual, *both in split_by_target(target, held_out.actual, *predictions):
        before, after = (ROW_LOSSES[target.kind](item, actual) for item in both)
        gains += (before - after) / (weights @ (before + after) or 1)  # each target counts alike
    units = data.groups.numbers[held_out.rows] if data.groups else held_out.rows
    if by_time:
        periods = np.unique(times[held_out.rows], return_inverse=True)[1]
        units = periods * _TIME_BLOCKS // (periods.max() + 1)
    primary = [pair for pair in pairs if pair.measure == primary_metric]
    scope = ("the latest " if by_time else "") + format_count(len(weights), "new row")
    diagnostic = _describe_comparison(old, primary, scope, run_paired_test(gains, weights, units))
    return Comparison(diagnostic, pairs)


def _describe_comparison(
    old: Model, pairs: list[MetricPair], scope: str, outcome: ComparisonOutcome
) -> Diagnostic:
    changes = (
        f"from {format_significant(pair.old, 4)} to {format_significant(pair.new, 4)}"
        + (f" for {quote_value(pair.target)}" if len(pairs) > 1 else "")
        for pair in pairs
    )
    title = METRICS[pairs[0].measure].title
    if old.report.weight_column:
        title += f", weighted by {quote_value(old.report.weight_column)},"
    message = (
        f"On {scope}, the update takes the {title} {format_list(changes, 4)}. "
        f"{_OUTCOMES[outcome]} The old model never saw these rows, and the new one was fitted "
        "again without them for this test."
    )
    drift_ratio = max(_compute_drift_ratio(old, pair) for pair in pairs)
    if drift_ratio <= _DRIFT_RATIO:
        return Diagnostic("compared", message)
    message += (
        f" Check the new rows: the old model's error on them is {drift_ratio:,.1f} times what it "
        "quoted. If they are mistaken, they have harmed the new model."
    )
    return Diagnostic("compared", message, Severity.WARNING)


def _compute_drift_ratio(old: Model, pair: MetricPair) -> float:
    metric = old.evaluation.find_metric(pair.target, pair.measure)
    return pair.old / metric.model if metric and metric.model > 0 else 1.0


def run_paired_test(gains: Floats, weights: Floats, units: Ints) -> ComparisonOutcome:
    """Return the outcome of a t-test on `gains`, with one observation for each of `units`."""
    units = pd.factorize(units)[0]
    totals = np.bincount(units, weights)
    means, count = (
        np.bincount(units, weights * gains) / totals,
        compute_effective_sample_size(totals),
    )
    if round(compute_effective_sample_size(weights)) < _MIN_ROWS or round(count) < _MIN_UNITS:
        return ComparisonOutcome.TOO_FEW
    standard_error = compute_standard_error(means, totals) * np.sqrt(count / (count - 1))
    gain = np.average(means, weights=totals)
    if abs(gain) <= standard_error * scipy.special.stdtrit(count - 1, (1 + _CONFIDENCE) / 2):
        return ComparisonOutcome.UNCLEAR
    return ComparisonOutcome.BETTER if gain > 0 else ComparisonOutcome.WORSE


def _plan_fold_refits(data: Dataset, new: Ints, settings: Settings) -> list[RefitSplit]:
    """Return splits that train on the old rows and most of the `new` rows."""
    if not len(new):
        return []
    rng, refit_splits = np.random.default_rng(settings.seed), list[RefitSplit]()
    roles = select_splitter(data).rank_rows(rng).assign_roles(settings.test, 0)
    training_rows, split = (
        np.flatnonzero(roles != Role.TEST),
        select_splitter(data[new]).rank_rows(rng),
    )
    count = DEFAULT_FOLDS if len(roles) < MAX_ROWS_TO_FOLD or len(new) > _MAX_COMPARED_ROWS else 2
    for _, fold in iter_folds(split, np.arange(len(new)), count):
        if sum(len(item.test_rows) for item in refit_splits) < _MAX_COMPARED_ROWS:
            refit_splits.append(RefitSplit(np.setdiff1d(training_rows, new[fold]), new[fold]))
    return refit_splits


def _plan_latest_refit(
    times: Floats, is_old: Mask, is_comparable: Mask, forecasts: bool
) -> list[RefitSplit]:
    """Return a split whose test rows are the later half of the time since the old rows."""
    new_times = np.unique(
        times[is_comparable & (times > np.nanmax(times[is_old], initial=-np.inf))]
    )
    if len(new_times) < 2:
        return []
    latest = times >= new_times[len(new_times) // 2]
    return [RefitSplit(np.flatnonzero(~latest), np.flatnonzero(latest & is_comparable), forecasts)]


def _predict_with_old_model(old: Model, new: Model, data: Dataset, rows: Ints) -> Floats:
    """Return the predictions of `old`, with a row for each output of `new`."""
    predicted = old.predictor.predict(data.inputs[rows], old.resolve_layer_number(None)).values
    if old.target.predicted_names == new.target.predicted_names:
        return predicted
    labels = Labels.from_texts(new.target.predicted_names)
    return old.target.extract_values(Table({old.target.names[0]: labels}, {})).T @ predicted
