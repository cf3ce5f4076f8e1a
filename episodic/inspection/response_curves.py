"""The grids of input values for Explore's response curves."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from episodic.arrays import Floats
from episodic.data.frequency import get_month_starts, to_month_indices
from episodic.data.rounding import list_round_numbers
from episodic.data.table import Column, Kind, Labels, Values
from episodic.model.cell_budget import CURVE_POINTS
from episodic.model.fitted import Model
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.features import LogScaled, Scaled

_RANGE_STANDARD_DEVIATIONS = 2.2  # from the centre, on each side
_DIGITS = (1, 2, 2.5, 4, 5)  # with only 1, 2 and 5, a grid could get two or three values
_LEADING_INPUTS = 8
_MINUTES = (1, 5, 15, 30, 60, 120, 180, 360, 720)
_DAYS = (1, 2, 7, 14)
_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000, 24000)


def build_value_grid(encoder: Encoder, column: Column, max_count: int) -> Values:
    """Return at most `max_count` round values across the central range of `column`, in order."""
    if lookup := encoder.find_lookup_feature(column.name):  # from the lowest effect to the highest
        ordered = np.take(lookup.categories, np.argsort(lookup.effects, kind="stable"))
        selected = ordered[
            np.unique(np.linspace(0, len(ordered) - 1, max_count).round().astype(int))
        ].tolist()
        if column.kind == Kind.CATEGORY:
            return Labels.from_texts(selected)
        return np.sort(
            [float(code) for code in selected if code.isdecimal()] or [float(column.typical)]
        )
    if column.kind == Kind.CATEGORY:
        return Labels.from_texts(
            sorted(encoder.list_categories(column.name)[:max_count], key=str.lower) or [""]
        )
    if column.kind == Kind.FLAG:
        return np.array([0.0, 1.0])
    low, high = _estimate_central_range(encoder, column)
    if not low < high:
        return np.array([low])
    if column.kind == Kind.DATE and (
        column.text_format.whole or high - low >= _DAYS[-1] * max_count
    ):
        return _list_month_starts(low, high, max_count)
    steps = list_round_numbers((high - low) / max_count / 2, high - low + 1, _DIGITS)
    if column.text_format.whole:
        steps = steps[steps % 1 == 0]
    if column.kind == Kind.TIME:
        steps = np.r_[np.divide(_MINUTES, 1440), steps[steps >= 1]]
    elif column.kind == Kind.DATE:
        steps = np.array(_DAYS) if high - low > 2 else np.divide(_MINUTES, 1440)
    values = _list_step_multiples(low, high, steps, max_count)
    return np.array([float(f"{value:.15g}") for value in values])


def select_default_inputs(model: Model, ranked: list[str]) -> list[str]:
    """Return the most important inputs, with those last that cannot vary alone."""
    columns = {column.name: column for column in model.encoder.columns}

    def is_dependent_input(name: str) -> bool:
        values = build_value_grid(model.encoder, columns[name], CURVE_POINTS)
        cases = model.focus[np.zeros(len(values), dtype=int)]
        cases = replace(cases, columns=cases.columns | {name: values})
        return bool(np.mean(model.predictor.score_novelty(cases) > 1) > 0.5)

    return sorted(ranked[:_LEADING_INPUTS], key=is_dependent_input)


def _estimate_central_range(encoder: Encoder, column: Column) -> tuple[float, float]:
    """Return the bounds of the bulk of the values, from the scaling constants alone."""
    feature = encoder.features[encoder.feature_indices[column.name][0]]
    if not isinstance(feature, Scaled):
        return column.lowest, column.highest
    low, high = feature.centre + _RANGE_STANDARD_DEVIATIONS * feature.spread * np.array([-1, 1])
    if isinstance(feature, LogScaled):
        low, high = np.exp(np.clip([low, high], None, 70)) + feature.origin
    return max(low, column.lowest, feature.floor), min(high, column.highest, feature.ceiling)


def _list_step_multiples(low: float, high: float, steps: Iterable[float], max_count: int) -> Floats:
    """Return the multiples of the smallest of `steps` that gives at most `max_count`."""
    for step in steps:
        first, last = np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9)
        if last - first < max_count:
            break
    return step * np.arange(first, last + 1)[:max_count] if last > first else np.array([low, high])


def _list_month_starts(low: float, high: float, max_count: int) -> Floats:
    first, last = to_month_indices(np.array([low, high]))
    return get_month_starts(_list_step_multiples(first, last, _MONTHS, max_count).astype(int))
