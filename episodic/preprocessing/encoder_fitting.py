"""Selection and fitting of each column's features."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from episodic.arrays import NO_BOUND, Floats
from episodic.data.frequency import YEAR
from episodic.data.parsing.dates import is_sentinel_date
from episodic.data.privacy import (
    MIN_ROWS,
    MIN_ROWS_TO_ANONYMIZE,
    coarsen_rare_values,
    compute_typical_value,
)
from episodic.data.table import (
    Kind,
    Labels,
    Table,
    TextFormat,
    Values,
    find_case_collisions,
    is_missing,
    to_labels,
)
from episodic.data.text import find_list_options
from episodic.preprocessing import hyperparameters
from episodic.preprocessing.encoder import Column, Encoder, compute_features
from episodic.preprocessing.features import (
    CategoryEffect,
    CodeEffect,
    Cycle,
    Feature,
    IsBlank,
    IsCategory,
    IsWeekday,
    Passthrough,
    Scaled,
    build_indicators,
)
from episodic.preprocessing.numeric_codes import find_code_columns
from episodic.preprocessing.scaling import (
    MIN_MAGNITUDE,
    ScalingCandidates,
    compute_statistics,
    fit_scaling_candidates,
)
from episodic.preprocessing.scaling_selection import select_scaling
from episodic.preprocessing.target_encoding import fit_target_encodings
from episodic.preprocessing.text_features import HasOption, IsEmpty, WordEffects, fit_target_words
from episodic.preprocessing.time_features import TimeFeature

_MIN_BLANK_ROWS = 3  # for a column to get a blank indicator
_MAX_EXTRA_CELLS = 2_000_000  # rows × the indicators that replace lookup tables


class MonotonicConstraint(NamedTuple):
    """The prediction only increases (1) or only decreases (-1) with an input."""

    direction: int
    order: tuple[str, ...] = ()  # of its categories, from low to high


def fit_encoder(
    table: Table,
    targets: Floats,
    weights: Floats,
    constraints: Mapping[str, MonotonicConstraint],
    scale: bool = True,
    is_log_target: bool = False,
    standardize: bool = False,
) -> Encoder:
    """Fit the features of `table`. `targets` has shape (n_targets, n_samples).

    `standardize` scales numbers by their exact mean and standard deviation, with no clipping or
    logarithm, as a learning workbook's formulas do.
    """
    columns: list[Column] = []
    features: list[Feature] = []
    scalings: dict[int, ScalingCandidates] = {}  # by index into `features`
    codes = set[str]()
    if scale and not standardize:
        codes = set(find_code_columns(table, targets)).difference(constraints)
    lookup_columns: dict[str, Values] = {}
    for name, values in table.columns.items():
        if isinstance(values, Labels):
            column, indicators = _fit_category_column(name, values)
            if name in constraints or not indicators:
                lookup_columns[name] = values
                if name not in constraints and is_missing(values).sum() >= _MIN_BLANK_ROWS:
                    features.append(IsEmpty(name))
            else:
                features += indicators
        else:
            sorted_values = sort_valid_values(values, table.kinds[name])
            column, coarse_values = _fit_numeric_column(name, table.kinds[name], sorted_values)
            has_sentinels = len(sorted_values) < np.count_nonzero(~np.isnan(values))
            if not scale or column.kind == Kind.FLAG:
                features.append(Passthrough(name, float(column.typical)))
            elif standardize and not has_sentinels:
                mean, std, *_ = compute_statistics(sorted_values)
                features.append(Scaled(name, mean, -NO_BOUND, NO_BOUND, mean, std))
            else:
                candidates = fit_scaling_candidates(column, coarse_values)
                if column.kind == Kind.NUMBER:
                    scalings[len(features)] = candidates
                features.append(candidates.bounded)
            if column.kind == Kind.DATE and name not in constraints:
                features += iter_calendar_features(name, sorted_values)
            if np.isnan(values).sum() >= _MIN_BLANK_ROWS:
                features.append(IsBlank(name))
            if name in codes:
                lookup_columns[name] = values
        columns.append(replace(column, text_format=table.formats.get(name, TextFormat())))

    features = select_scaling(features, scalings, table, targets, is_log_target)
    if lookup_columns:
        other_features = compute_features(features, table)
        encodings = fit_target_encodings(lookup_columns, other_features, targets, weights)
        for name, by_target in encodings.items():
            if name in constraints:
                features.append(by_target[0].to_rank_feature(name, *constraints[name]))
            else:
                feature_type = CodeEffect if name in codes else CategoryEffect
                features += [encoding.to_feature(name, feature_type) for encoding in by_target]
    for name, values in lookup_columns.items():
        is_text = isinstance(values, Labels) and name not in constraints
        if is_text and (model := fit_target_words(to_labels(values), targets, weights)):
            features.append(WordEffects(name, tuple(model.words), tuple(model.effects.tolist())))
    column_indices = {name: index for index, name in enumerate(table.columns)}
    features.sort(key=lambda feature: column_indices[feature.source])
    return Encoder(tuple(columns), tuple(features))


def expand_strong_lookups(encoder: Encoder, table: Table) -> Encoder:
    """Return `encoder` with indicators instead of the lookup tables that explain the most.

    One effect per category cannot interact with other inputs, and its out-of-fold values are noisy.
    """
    budget = min(hyperparameters.MAX_EXTRA_INDICATORS, _MAX_EXTRA_CELLS // len(table))
    by_column = {
        name: [encoder.features[index] for index in indices]
        for name, indices in encoder.feature_indices.items()
    }
    # Effects are standardised, so their variance is a fraction of the residual variance.
    explained = {
        name: max(f.apply(table.columns[name]).var() for f in features if type(f) is CategoryEffect)
        for name, features in by_column.items()
        if set(map(type, features)) - {IsEmpty} == {CategoryEffect}
    }
    for name in sorted(explained, key=explained.__getitem__, reverse=True):
        counts = _count_listed_categories(to_labels(table.columns[name]))
        if (
            explained[name] >= hyperparameters.MIN_EXPLAINED_FOR_INDICATORS
            and len(counts) <= budget
        ):
            by_column[name] = [*build_indicators(name, counts)]
            budget -= len(counts)
    return replace(encoder, features=tuple(chain(*by_column.values())))


def get_feature_directions(
    encoder: Encoder, constraints: Mapping[str, MonotonicConstraint]
) -> Floats:
    """Return each feature's constraint direction or 0. Only a column's first feature has one."""
    directions = np.zeros(len(encoder.features))
    for name, constraint in constraints.items():
        directions[encoder.feature_indices[name][0]] = constraint.direction
    return directions


def compute_training_features(
    encoder: Encoder, table: Table, targets: Floats, weights: Floats
) -> Floats:
    """Return the features of the training rows, with out-of-fold target encodings."""
    features = encoder.apply(table)
    is_lookup = np.array([type(f) in (CategoryEffect, CodeEffect) for f in encoder.features])
    lookup_columns = {
        name: values
        for name, values in table.columns.items()
        if is_lookup[encoder.feature_indices[name]].any()
    }
    if not lookup_columns:
        return features
    is_excluded = np.array([isinstance(f, TimeFeature | WordEffects) for f in encoder.features])
    other_features = features[~is_lookup & ~is_excluded]
    for row, feature in zip(features, encoder.features, strict=True):
        if isinstance(feature, WordEffects):
            model = fit_target_words(to_labels(table.columns[feature.source]), targets, weights)
            row[:] = model.out_of_fold if model else row
    encodings = fit_target_encodings(lookup_columns, other_features, targets, weights)
    for name, by_target in encodings.items():
        indices = [index for index in encoder.feature_indices[name] if is_lookup[index]]
        for index, encoding in zip(indices, by_target, strict=True):
            effects = encoding.compute_out_of_fold_effects()
            features[index] = np.where(features[index] != 0, effects, 0)
    return features


def describe_numeric_columns(encoder: Encoder, table: Table, exact: bool) -> Encoder:
    """Return `encoder` with each range and typical value taken from `table`.

    If `exact`, these are the extremes and a round mean; otherwise they are coarsened.
    """
    columns = []
    for column in encoder.columns:
        values = table.columns[column.name]
        if not isinstance(values, Labels) and column.kind != Kind.FLAG:
            x = sort_valid_values(values, column.kind)
            described, _ = _fit_numeric_column(column.name, column.kind, x)
            if exact:
                described = Column(
                    column.name, column.kind, compute_statistics(x).typical, x[0], x[-1]
                )
            column = replace(described, text_format=column.text_format)
        columns.append(column)
    return replace(encoder, columns=tuple(columns))


def _count_listed_categories(labels: Labels) -> dict[str, int]:
    """Return the row count of each category that is frequent enough to be stored."""
    row_levels, levels = labels.factorize_levels()
    min_rows = MIN_ROWS if len(labels) >= MIN_ROWS_TO_ANONYMIZE else 1
    all_counts = zip(levels, np.bincount(row_levels).tolist(), strict=True)
    return {level: count for level, count in all_counts if count >= min_rows}


def _fit_category_column(name: str, labels: Labels) -> tuple[Column, list[IsCategory]]:
    """Return the column and its indicators, which are none if it needs a lookup table."""
    levels, counts = labels.factorize_levels()[1], _count_listed_categories(labels)
    mode = max(counts, key=counts.__getitem__, default="")
    frequent_count = sum(count for count in counts.values() if count >= 2 * MIN_ROWS)
    column = Column(name, Kind.CATEGORY, mode, rare_share=1 - frequent_count / len(labels))
    # A spreadsheet's lookup ignores letter case.
    if len(levels) > hyperparameters.MAX_INDICATORS and not find_case_collisions(counts):
        return column, [HasOption(name, option) for option in find_list_options(labels)]
    return column, build_indicators(name, counts)


def _fit_numeric_column(name: str, kind: Kind, values: Floats) -> tuple[Column, Floats]:
    """Return the column, and the sorted `values` coarsened so that they reveal no row."""
    if -9 <= values[0] <= values[-1] <= 9 and (values == values.round()).all():
        return describe_column(name, kind, values[len(values) // 2], values), values  # a rating
    coarse_values = coarsen_rare_values(values)
    column = describe_column(name, kind, compute_typical_value(values), coarse_values)
    recurs = (values[MIN_ROWS - 1 :] == values[: 1 - MIN_ROWS]).any()
    return replace(column, has_only_rare_values=not recurs), coarse_values


def sort_valid_values(values: Floats, kind: Kind) -> Floats:
    """Return the sorted `values` without NaNs and sentinel dates, or [0] if none remains."""
    sorted_values = np.sort(values[~np.isnan(values)])
    sorted_values[np.abs(sorted_values) < MIN_MAGNITUDE] = 0
    if kind == Kind.DATE and not (is_sentinel := is_sentinel_date(sorted_values)).all():
        sorted_values = sorted_values[~is_sentinel]
    return sorted_values if len(sorted_values) else np.zeros(1)


def describe_column(name: str, kind: Kind, typical_value: float, sorted_values: Floats) -> Column:
    typical, lowest, highest = (
        float(f"{value:.15g}") for value in (typical_value, sorted_values[0], sorted_values[-1])
    )
    if kind == Kind.DATE:
        lowest, highest = math.floor(lowest), math.ceil(highest)
    return Column(name, kind, typical, lowest, highest)


def iter_calendar_features(name: str, sorted_values: Floats) -> Iterator[Feature]:
    """Yield the daily, yearly and weekday features that the dates span often enough to fit."""
    span = sorted_values[-1] - sorted_values[0]
    periods = []
    if span >= 2 and np.ptp(sorted_values % 1) > 0:
        periods.append(1.0)
    if span >= YEAR:
        periods.append(YEAR)
    yield from (Cycle(name, period, phase) for period in periods for phase in (0.0, 0.25))
    days = np.unique(np.floor(sorted_values))
    weekdays = np.unique(days % 7)
    if len(days) >= 14 and len(weekdays) > 1 and np.median(np.diff(days)) < 20:
        yield from (IsWeekday(name, float(weekday)) for weekday in weekdays)
