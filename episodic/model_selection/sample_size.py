"""Checks of whether the held-out rows are enough to support a metric."""

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.formatting import format_count, quote_value
from episodic.model_selection.held_out import HeldOutPredictions
from episodic.model_selection.metrics import ROW_LOSSES
from episodic.model_selection.weighted_statistics import (
    compute_effective_sample_size,
    compute_standard_error,
)
from episodic.preprocessing.targets import Target

_MIN_OBSERVATIONS = 50  # rows, or rows outside the commonest class, to rule out a useful effect
_STANDARD_ERRORS = 2
_MAX_DOMINANT_ROWS, _ROWS_PER_DOMINANT_ROW = 10, 20
_DOMINANT_RATIO = 6  # a dominant row's error, relative to the other rows' RMSE
MIN_ROWS_TO_RANK = 30  # with fewer held-out rows, all rows rank the worst rows and the inputs


def describe_scarcity(target: Target, held_out: HeldOutPredictions, weights: Floats) -> str:
    """Describe the observations if they are few and show no significant gain; else return ""."""
    count = round(compute_effective_sample_size(weights))
    description = format_count(count, "row")
    if target.labels:
        class_counts = held_out.actual.sum(axis=1).astype(int)
        count = class_counts.sum() - class_counts.max()
        if len(class_counts) == 2:
            label = target.predicted_names[class_counts.argmin()]
            description = f"{format_count(count, 'row')} of {quote_value(label)}"
        else:
            description = f"{format_count(count, 'row')} outside the commonest class"
    naive_losses, model_losses = (
        ROW_LOSSES[target.kind](predicted, held_out.actual)
        for predicted in (held_out.naive, held_out.model)
    )
    gains = naive_losses - model_losses
    threshold = _STANDARD_ERRORS * compute_standard_error(gains, weights)
    is_proven = np.average(gains, weights=weights) > threshold
    return "" if is_proven or count >= _MIN_OBSERVATIONS else description


def find_dominant_rows(squared_errors: Floats) -> Ints:
    """Return the indices of a few outlying rows that make up over half of the error, if any."""
    order = np.argsort(-squared_errors, kind="stable")
    count = min(_MAX_DOMINANT_ROWS, len(order) // _ROWS_PER_DOMINANT_ROW)
    largest = squared_errors[order[:count]]
    remainders = squared_errors.sum() - largest.cumsum()
    is_outlying = largest > _DOMINANT_RATIO**2 * remainders / (len(order) - 1 - np.arange(count))
    is_dominant = is_outlying & (largest.cumsum() > remainders)
    return order[: np.flatnonzero(is_dominant).max(initial=-1) + 1]
