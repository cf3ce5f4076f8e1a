"""Coarsening of stored statistics, so that a shared model reveals no single row's value."""

import numpy as np

from episodic.arrays import Floats
from episodic.data.rounding import list_round_numbers

MIN_ROWS = 3  # that must share a value or a label before a model may hold it
MIN_ROWS_TO_ANONYMIZE = 10  # a smaller table needs all its labels
_SAMPLE_SIZE = 200


def coarsen_rare_values(sorted_values: Floats) -> Floats:
    """Return `sorted_values` with those of fewer than `MIN_ROWS` rows rounded outwards."""
    starts = np.flatnonzero(np.diff(sorted_values, prepend=-np.inf))
    values, counts = sorted_values[starts], np.diff(starts, append=len(sorted_values))
    median = sorted_values[len(sorted_values) // 2]
    steps = _choose_rounding_steps(
        np.maximum(np.abs(values - median), _compute_spread(sorted_values)), sorted_values
    )
    # The epsilon also moves values that are already round.
    below, above = np.ceil(values / steps - 1e-6) - 1, np.floor(values / steps + 1e-6) + 1
    rounded = np.where(values < median, below, above) * steps
    rounded[0], rounded[-1] = below[0] * steps[0], above[-1] * steps[-1]
    if len(values) == 1 or values[0] == 0:
        rounded[0] = rounded[-1] if values[0] else 0  # a count's range still starts at 0
    return np.sort(np.where(counts < MIN_ROWS, rounded, values)).repeat(counts)


def compute_typical_value(sorted_values: Floats) -> float:
    """Return the median, or a nearby round number if fewer than `MIN_ROWS` rows share it."""

    def count_matches(value: float) -> int:
        return int(np.ptp(sorted_values.searchsorted([value - tolerance, value + tolerance])))

    median = float(sorted_values[len(sorted_values) // 2])
    resolution = _infer_resolution(sorted_values)
    tolerance = max(resolution / 4, 1e-15 * abs(median))
    if count_matches(median) >= MIN_ROWS:
        return median
    step = float(_choose_rounding_steps(np.array(_compute_spread(sorted_values)), sorted_values))
    nearest = round(median / step) * step
    candidates = (nearest, nearest + step, nearest - step, nearest + resolution / 2)
    return next(
        (candidate for candidate in candidates if not 0 < count_matches(candidate) < MIN_ROWS),
        nearest,
    )


def _compute_spread(sorted_values: Floats) -> float:
    quartiles = (
        sorted_values[(3 * len(sorted_values)) // 4] - sorted_values[len(sorted_values) // 4]
    )
    return float(quartiles or sorted_values[-1] - sorted_values[0] or abs(sorted_values[0]) or 1)


def _choose_rounding_steps(sizes: Floats, sorted_values: Floats) -> Floats:
    """Return round steps of at most a tenth of `sizes`, but coarser than the values."""
    min_step = max(
        2 * _infer_resolution(sorted_values), 1e-14 * np.abs(sorted_values[[0, -1]]).max()
    )
    sizes = np.maximum(sizes / 10, min_step) * (1 + 1e-9)
    steps = list_round_numbers(sizes.min() / 10, sizes.max())
    return steps[steps.searchsorted(sizes, "right") - 1]


def _infer_resolution(sorted_values: Floats) -> float:
    """Return the unit of the values' last decimal, down to a millionth of their spread."""
    sample = sorted_values[:: 1 + len(sorted_values) // _SAMPLE_SIZE]
    units = 10.0 ** (np.floor(np.log10(_compute_spread(sorted_values))) - np.arange(7))
    multiples = sample / units[:, None]
    is_exact = (np.abs(multiples - multiples.round()) < 1e-6).all(axis=1)
    return float(units[is_exact.argmax()] if is_exact.any() else units[-1])
