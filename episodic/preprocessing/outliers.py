"""Extreme target values that the inputs do not explain."""

from dataclasses import replace

import numpy as np

from episodic.arrays import Floats, Mask
from episodic.data.table import Labels, Table, to_numeric

_MIN_ROWS = 10
_MAX_DISTANCE = 30  # in ranges of the bulk of the values


def clip_isolated_targets(inputs: Table, targets: Table) -> Table:
    """Return `targets` with the extreme outliers clipped that no input explains."""
    columns = dict(targets.columns)
    for name, values in targets.columns.items():
        if isinstance(values, Labels) or len(values) < _MIN_ROWS:
            continue
        tail = 1 + len(values) // 200
        low, high = np.partition(values, [tail, -1 - tail])[[tail, -1 - tail]]
        distances = np.abs(values - values.clip(low, high))
        if high > low and (is_far := distances > _MAX_DISTANCE * (high - low)).any():
            is_isolated = is_far & ~find_explained_rows(inputs, distances > high - low)
            columns[name] = np.where(is_isolated, values.clip(low, high), values)
    return replace(targets, columns=columns)


def find_explained_rows(inputs: Table, is_extreme: Mask) -> Mask:
    """Return the mask of the extreme rows that some input sets apart from the other rows."""
    is_explained = np.zeros(len(is_extreme), dtype=bool)
    for values in inputs.columns.values():
        numbers: Floats = to_numeric(values)
        levels = np.unique(numbers, return_inverse=True)[1]
        extreme_counts = np.bincount(levels, is_extreme)
        is_explained |= ((extreme_counts > 1) & (2 * extreme_counts > np.bincount(levels)))[levels]
        ordinary = numbers[~is_extreme & ~np.isnan(numbers)]
        if not isinstance(values, Labels) and len(ordinary):
            is_outside = (numbers < ordinary.min()) | (numbers > ordinary.max())
            # One row is the extreme of some input by chance, unless it is far outside.
            is_far = np.abs(numbers - ordinary.mean()) > 2 * np.ptp(ordinary)
            is_explained |= is_outside if is_outside.sum() > 1 else is_far
    return is_explained & is_extreme
