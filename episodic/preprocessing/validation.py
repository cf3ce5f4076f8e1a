"""Checks of the numeric columns that run once, before training."""

import re

import numpy as np

from episodic.arrays import Floats
from episodic.data.dataset import Dataset
from episodic.data.table import Labels, Table
from episodic.errors import EpisodicError, Option, OptionHint, require
from episodic.formatting import format_count, quote_value
from episodic.preprocessing.bounds import Bounds
from episodic.preprocessing.outliers import find_explained_rows
from episodic.preprocessing.scaling import MIN_MAGNITUDE

_CONVENTIONAL_SENTINEL = re.compile(r"-?9{2,}(\.9+)?")
_MIN_DISTINCT_VALUES, _MIN_REPEATS = 5, 3


def validate_numbers(data: Dataset, bounds: Bounds) -> None:
    """Raise EpisodicError for a sentinel in a target, or a magnitude that cannot be scaled."""
    for name, values in (data.inputs.columns | data.targets.columns).items():
        if isinstance(values, Labels):
            continue
        magnitude = np.nanmax(np.abs(values), initial=0)
        require(
            not 0 < magnitude < 1e10 * MIN_MAGNITUDE,
            f"Column {quote_value(name)} is too small to compute with: its largest magnitude is "
            f"{magnitude:.1e}. Multiply it by a power of ten.",
        )
        if name not in data.targets.columns:
            continue
        for sign, bound, option in (
            (-1, bounds.floor, Option.FLOOR),
            (1, bounds.ceiling, Option.CEILING),
        ):
            if bound == "auto" and (sentinel := _find_sentinel(data.inputs, values, sign)):
                raise EpisodicError(
                    f"The target {quote_value(name)} is {sentinel:.15g} in "
                    f"{format_count(np.count_nonzero(values == sentinel), 'row')}, far from its "
                    "other values. That may be a code for a missing value.",
                    OptionHint(Option.NA, f"{sentinel:.15g}"),
                    OptionHint(option),
                )


def _find_sentinel(inputs: Table, values: Floats, sign: int) -> float | None:
    """Return the minimum (`sign` -1) or maximum (1) if it may be a code for a missing value."""
    extreme = float(sign * (sign * values).max())
    is_extreme = values == extreme
    others = np.unique(values[~is_extreme])
    if extreme == 0 or len(others) < _MIN_DISTINCT_VALUES:
        return None
    gap, extent = np.abs(others - extreme).min(), np.ptp(others)
    is_only_negative = extreme < 0 <= others[0]
    if gap <= max(extent / (4 if is_only_negative else 1), 3 * np.median(np.diff(others))):
        return None
    if _CONVENTIONAL_SENTINEL.fullmatch(f"{extreme:.15g}"):
        return extreme
    is_repeated = (is_extreme & ~find_explained_rows(inputs, is_extreme)).sum() >= _MIN_REPEATS
    # Where other values repeat as well, a repeated extreme is no surprise.
    return extreme if is_repeated and (is_only_negative or 4 * len(others) > len(values)) else None
