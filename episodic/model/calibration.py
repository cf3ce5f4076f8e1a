"""Calibration of a predictor's intervals and novelty detector."""

import math
from dataclasses import replace

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.data.dataset import Dataset
from episodic.data.privacy import coarsen_rare_values
from episodic.data.table import Kind, is_missing
from episodic.model.cross_validation import HeldOutResults
from episodic.model.fitting import FitContext
from episodic.model.predictor import DEFAULT_LEVEL, Predictor
from episodic.model_selection.held_out import EvaluationBasis, HeldOutPredictions
from episodic.model_selection.splits import Role
from episodic.model_selection.splitters.group import has_few_groups
from episodic.preprocessing.sampling import sample_spaced_rows
from episodic.preprocessing.text_features import HasOption
from episodic.uncertainty.extrapolation import GRID_FRACTIONS, InputMargin, fit_side, sum_margins
from episodic.uncertainty.intervals import (
    MAX_ROWS,
    CalibrationSet,
    Intervals,
    compute_group_inflation,
)
from episodic.uncertainty.novelty import fit_novelty_detector
from episodic.uncertainty.totals import fit_total_factors
from episodic.uncertainty.variance_inflation import (
    VarianceInflation,
    compute_extra_variance,
    compute_half_width,
)

_MAX_HORIZON_RATIO = 2  # a date is out of range beyond this many times the tested horizon
_UNKNOWN_CATEGORY_SAMPLE_SIZE = 400
_MIN_ORDINARY_ROWS, _MIN_ORDINARY_SHARE = 6, 0.15  # of the backtest rows
_MAX_ROWS_COVERED = 20_000
_SLOPE_ROW_COUNT = 24
_MIN_EXPECTED_BLANK_ROWS = 0.01


def calibrate_predictor(
    context: FitContext, predictor: Predictor, held_out: HeldOutResults
) -> Predictor:
    """Return `predictor` with a novelty detector and, for regression, prediction intervals."""
    if not (layer := held_out.layer):
        return predictor
    training = held_out.predictions[EvaluationBasis.TRAINING]
    predictor = _add_novelty_detector(predictor, context, training)
    if held_out.backtests:
        predictor = _extend_time_range(predictor, context, int(held_out.horizons.max()))
        backtested, horizons = _exclude_shocks(context, held_out)
        return _calibrate_forecast_intervals(predictor, context, layer, backtested, horizons)
    if held_out.calibration:
        return _calibrate_intervals(
            predictor, context, layer, training, held_out.calibration, held_out.known_groups
        )
    return predictor


def has_blank_rows(data: Dataset) -> bool:
    """Return whether rows without any input occur, or are likely in another sample of this size."""
    if data.timeline:
        return False
    masks = np.array([is_missing(values) for values in data.inputs.columns.values()])
    expected_count = len(data.inputs) * masks.mean(axis=1).prod()
    return bool(masks.all(axis=0).any() or expected_count >= _MIN_EXPECTED_BLANK_ROWS)


def _add_novelty_detector(
    predictor: Predictor, context: FitContext, training: HeldOutPredictions
) -> Predictor:
    metadata = context.first_episode.input_metadata
    validation = context.partition.get_rows(Role.VALIDATION)
    training_features, validation_features = (
        _encode_without_time(context, rows)
        for rows in (training.sample_rows(MAX_ROWS).rows, validation)
    )
    # Unlike categories, the options of a list do not exclude each other.
    is_option = [isinstance(feature, HasOption) for feature in context.encoder.features]
    groups = np.where(is_option, len(is_option) + np.arange(len(is_option)), metadata.groups)
    detector = fit_novelty_detector(
        training_features, metadata.continuous, groups, validation_features
    )
    return replace(
        predictor, novelty_detector=detector, predicts_blank_rows=has_blank_rows(context.data)
    )


def _extend_time_range(predictor: Predictor, context: FitContext, horizon: int) -> Predictor:
    """Return `predictor` with the time column's valid range extended into the future."""
    if not (timeline := context.data.timeline):
        return predictor
    highest = (
        math.ceil(_find_last_time(context) + _MAX_HORIZON_RATIO * horizon * timeline.period.length)
        + 1
    )
    columns = tuple(
        replace(column, highest=highest) if column.name == timeline.column else column
        for column in predictor.encoder.columns
    )
    return replace(predictor, encoder=replace(predictor.encoder, columns=columns))


def _calibrate_intervals(
    predictor: Predictor,
    context: FitContext,
    layer: int,
    training: HeldOutPredictions,
    held_out: HeldOutPredictions,
    known_groups: HeldOutPredictions | None,
) -> Predictor:
    """Return `predictor` with intervals. With groups, `held_out` has rows of new groups."""
    if not predictor.target.scales:
        return predictor
    groups, new_groups = context.data.groups, {}
    scales = predictor.target.scales
    if known_groups and groups and any(predictor.encoder.list_categories(groups.name)):
        new_groups, held_out = {groups.name: held_out.sample_rows(MAX_ROWS)}, known_groups
    training_sets, held_out_sets = (
        _build_calibration_sets(context, predictions.sample_rows(MAX_ROWS))
        for predictions in (training, held_out)
    )
    if groups and has_few_groups(context.data) and not new_groups:
        group_count = _count_groups(context, held_out)
        intervals = [
            Intervals.from_few_groups(scale, calibration_set, group_count)
            for scale, calibration_set in zip(scales, held_out_sets, strict=True)
        ]
    else:
        intervals = list(map(Intervals.fit, scales, training_sets, held_out_sets))
    intervals = _add_margins(intervals, predictor, context, layer, held_out)
    return _add_unknown_category_variance(
        predictor, context, layer, intervals, held_out, new_groups
    )


def _exclude_shocks(
    context: FitContext, held_out: HeldOutResults
) -> tuple[HeldOutPredictions, Ints]:
    """Return the backtest rows without a shock around or after their origin, and their horizons.

    Errors across a lockdown would widen the intervals many times. If few rows remain, all are used.
    """
    predictions, horizons = held_out.predictions[EvaluationBasis.BACKTEST], held_out.horizons
    if not (timeline := context.data.timeline):
        return predictions, horizons
    step = timeline.period.length
    ends = timeline.get_times(context.data.inputs)[predictions.rows] + step / 2
    starts = ends - (horizons + timeline.season // 2) * step  # a recovery outlasts its steep part
    first, last = np.searchsorted(context.shock_times, [starts, ends])
    rows = np.flatnonzero(first == last)
    if len(rows) < max(_MIN_ORDINARY_ROWS, _MIN_ORDINARY_SHARE * len(horizons)):
        return predictions, horizons
    return predictions.take(rows), horizons[rows]


def _calibrate_forecast_intervals(
    predictor: Predictor,
    context: FitContext,
    layer: int,
    backtested: HeldOutPredictions,
    horizons: Ints,
) -> Predictor:
    if not predictor.target.scales:
        return predictor
    timeline, intervals = context.data.timeline, []
    # Without a time column, a new row's horizon is unknown.
    sampled_horizons = horizons[sample_spaced_rows(len(horizons), MAX_ROWS)] if timeline else 1
    calibration_sets = _build_calibration_sets(context, backtested.sample_rows(MAX_ROWS))
    for scale, samples in zip(predictor.target.scales, calibration_sets, strict=True):
        interval = Intervals.from_backtests(
            scale, samples, np.broadcast_to(sampled_horizons, len(samples.actual))
        )
        if timeline:
            step = timeline.period.length
            start, growth = _find_last_time(context) + step, interval.widening.growth / step
            interval = replace(
                interval, widening=VarianceInflation({}, timeline.column, start, growth)
            )
        intervals.append(interval)
    intervals = _add_margins(intervals, predictor, context, layer, backtested)
    return _add_unknown_category_variance(predictor, context, layer, intervals, backtested, {})


def compute_coverages(
    predictor: Predictor,
    data: Dataset,
    predictions: HeldOutPredictions,
    layer: int,
    horizons: Ints | None,
) -> list[float]:
    """Return, for each target, the weighted fraction of rows inside their 90% intervals."""
    if not predictor.has_intervals(layer, DEFAULT_LEVEL):
        return []
    sample = sample_spaced_rows(len(predictions.rows), _MAX_ROWS_COVERED)
    predictions = predictions.take(sample)
    lows, highs = _compute_held_out_bounds(
        predictor, data, predictions, layer, None if horizons is None else horizons[sample]
    )
    is_covered = (lows <= predictions.actual) & (predictions.actual <= highs)
    weights = data.get_normalized_weights(predictions.rows)
    return list(map(float, np.average(is_covered, axis=1, weights=weights)))


def calibrate_totals(
    context: FitContext, predictor: Predictor, held_out: HeldOutResults, horizon: int
) -> Floats | None:
    """Return each target's `fit_total_factors` for sums over `horizon` periods."""
    data, layer = context.data, held_out.layer
    if not (data.timeline and layer and predictor.has_intervals(layer, DEFAULT_LEVEL)):
        return None
    if not held_out.backtests:
        return np.ones((len(predictor.intervals), 3))
    predictions, steps = _exclude_shocks(context, held_out)
    lows, highs = _compute_held_out_bounds(predictor, data, predictions, layer, steps)
    inputs = data.inputs[predictions.rows]
    origins = data.timeline.get_period_indices(inputs) - steps
    series = data.timeline.get_series_indices(inputs)
    return np.array(
        [
            fit_total_factors(errors, widths / 2, origins, steps, series, horizon)
            for errors, widths in zip(
                predictions.actual - predictions.model, highs - lows, strict=True
            )
        ]
    )


def _compute_held_out_bounds(
    predictor: Predictor,
    data: Dataset,
    predictions: HeldOutPredictions,
    layer: int,
    horizons: Ints | None,
) -> Floats:
    """Return the 90% intervals, with shape (2, n_targets, n_rows).

    The rows are treated as the refit saw them: as new groups, or `horizons` periods ahead.
    """
    encoder, bounds = predictor.encoder, []
    table = data.inputs[predictions.rows]
    features, group_column = encoder.apply(table), data.groups.name if data.groups else ""
    parts = zip(predictor.intervals, predictor.target.scales, predictions.model, strict=True)
    for interval, scale, predicted in parts:
        variances = interval.widening.apply(encoder, table) ** 2
        if group_column in interval.widening.unknown:
            variances += interval.widening.unknown[group_column] * ~encoder.is_unknown(
                group_column, table.columns[group_column]
            )
            features = encoder.encode_as_unknown(group_column, table, features)
        if data.timeline and horizons is not None:
            variances += interval.widening.growth * data.timeline.period.length * (horizons - 1)
        margin = sum_margins(interval.margins, table)
        bounds.append(
            interval.compute_bounds(
                scale, features, predicted, layer, DEFAULT_LEVEL, np.sqrt(variances), margin
            )
        )
    return np.stack(bounds, axis=1)


def _add_margins(
    intervals: list[Intervals],
    predictor: Predictor,
    context: FitContext,
    layer: int,
    held_out: HeldOutPredictions,
) -> list[Intervals]:
    """Return `intervals` with a margin for each numeric input that affects the predictions."""
    encoder, stack, data = predictor.encoder, predictor.stack.truncate_to(layer), context.data
    training_rows = context.partition.training_rows
    rows = training_rows[sample_spaced_rows(len(training_rows), _SLOPE_ROW_COUNT)]
    features = np.tile(encoder.apply(data.inputs[rows]), len(GRID_FRACTIONS))
    residual_stds = np.sqrt(np.nanmean(np.square(held_out.actual - held_out.model), axis=1))
    margins: list[list[InputMargin]] = [[] for _ in intervals]
    for column in encoder.columns:
        name, lowest, highest = column.name, column.lowest, column.highest
        is_time = data.timeline and name == data.timeline.column  # widened by the horizon
        if (
            column.kind == Kind.FLAG
            or is_time
            or encoder.list_categories(name)
            or not lowest < highest
        ):
            continue
        if column.kind == Kind.DATE and np.any(
            np.asarray(data.inputs.columns[name])[training_rows] > highest
        ):
            continue  # the range excludes a sentinel date, such as 9999-12-31
        index, varied = encoder.feature_indices[name][0], features.copy()
        grid = lowest + GRID_FRACTIONS * (highest - lowest)
        varied[index] = encoder.features[index].apply(grid).repeat(len(rows))
        predictions = predictor.target.predict(stack.compute_outputs(varied))
        for target_margins, values, residual_std in zip(
            margins, predictions, residual_stds, strict=True
        ):
            curves = values.reshape(len(grid), len(rows))
            below, above = (
                fit_side(curves[::step], residual_std, len(training_rows)) for step in (-1, 1)
            )
            if below[0] > 0 or above[0] > 0:
                target_margins.append(InputMargin(name, lowest, highest, *below, *above))
    return [
        replace(interval, margins=tuple(target_margins))
        for interval, target_margins in zip(intervals, margins, strict=True)
    ]


def _add_unknown_category_variance(
    predictor: Predictor,
    context: FitContext,
    layer: int,
    intervals: list[Intervals],
    held_out: HeldOutPredictions,
    new_groups: dict[str, HeldOutPredictions],
) -> Predictor:
    """Return `predictor` with `intervals` that widen for an unknown category.

    The `held_out` rows are predicted again with each column's category masked. For the columns in
    `new_groups`, refits have predicted categories that really were unknown.
    """
    if np.isnan(intervals[0].highs).all():
        return predictor
    encoder, stack = predictor.encoder, predictor.stack.truncate_to(layer)
    counts = {
        name: len(levels) for name in encoder.kinds if any(levels := encoder.list_categories(name))
    }
    if not counts:
        return replace(predictor, intervals=tuple(intervals))

    def compute_half_widths(features: Floats, sample: HeldOutPredictions) -> list[float]:
        weights = context.data.get_normalized_weights(sample.rows)
        return [
            compute_half_width(
                (actual - predicted) / interval.size.apply(features, predicted), weights
            )
            for interval, predicted, actual in zip(
                intervals, sample.model, sample.actual, strict=True
            )
        ]

    held_out = held_out.sample_rows(_UNKNOWN_CATEGORY_SAMPLE_SIZE)
    table = context.data.inputs[held_out.rows]
    features, extra_variances = encoder.apply(table), {}
    base_widths = compute_half_widths(features, held_out)
    unmasked_predictions = predictor.target.predict(stack.compute_outputs(features))
    for name, count in counts.items():
        if name in new_groups:
            group_table = context.data.inputs[new_groups[name].rows]
            masked = encoder.encode_as_unknown(name, group_table, encoder.apply(group_table))
            inflation = compute_group_inflation(_count_groups(context, new_groups[name]))
            masked_widths = [
                inflation * width for width in compute_half_widths(masked, new_groups[name])
            ]
        else:
            masked = encoder.encode_as_unknown(name, table, features)
            shift = predictor.target.predict(stack.compute_outputs(masked)) - unmasked_predictions
            # A new category lies further from the average than those that made the average.
            excess = math.sqrt((count + 1) / max(count - 1, 1)) - 1
            model, actual = held_out.model + shift, held_out.actual - excess * shift
            masked_widths = compute_half_widths(
                masked, held_out._replace(model=model, actual=actual)
            )
        extra_variances[name] = list(map(compute_extra_variance, base_widths, masked_widths))
    widened = []
    for index, interval in enumerate(intervals):
        unknown = {name: variances[index] for name, variances in extra_variances.items()}
        widening = replace(interval.widening, unknown=unknown)
        widened.append(replace(interval, widening=widening))
    return replace(predictor, intervals=tuple(widened))


def _count_groups(context: FitContext, predictions: HeldOutPredictions) -> int:
    assert context.data.groups
    return context.data.groups[predictions.rows].count


def _build_calibration_sets(
    context: FitContext, predictions: HeldOutPredictions
) -> list[CalibrationSet]:
    """Return a calibration set for each target."""
    features = _encode_without_time(context, predictions.rows)
    weights = context.data.get_normalized_weights(predictions.rows)
    return [
        CalibrationSet(features, predictions.by_layer[:, index], actual, weights)
        for index, actual in enumerate(predictions.actual)
    ]


def _encode_without_time(context: FitContext, rows: Ints) -> Floats:
    """Return the features of `rows`, with zeros for the time column: every future date is novel."""
    features = context.encoder.apply(context.data.inputs[rows])
    if timeline := context.data.timeline:
        features[context.encoder.feature_indices[timeline.column]] = 0
    return features


def _find_last_time(context: FitContext) -> float:
    """Return the last time before the test rows, coarsened if times identify single rows."""
    timeline = context.data.timeline
    assert timeline
    times = np.sort(timeline.get_times(context.data.inputs)[context.partition.non_test_rows])
    times = times[~np.isnan(times)]
    return float(times[-1] if timeline.step else coarsen_rare_values(times)[-1])
