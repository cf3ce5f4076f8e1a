"""The floor and ceiling of a target's predictions."""

from typing import Literal, NamedTuple

import numpy as np
import scipy

from episodic.arrays import NO_BOUND, Floats
from episodic.data.table import Labels, Table
from episodic.preprocessing.scaling import compute_skewness, round_to_spread

type Bound = float | Literal["auto"] | None

_CEILINGS = (1.0, 100.0)  # of fractions and percentages
_MIN_ROWS_AT_BOUND = 3
_MIN_POSITIVE_ROWS = 14  # fewer are all positive by chance once in 10,000 tables
_TREND_R2 = 0.8
_STANDARD_ERRORS = 3.7  # one-sided, 1 in 10,000


class Bounds(NamedTuple):
    """Each bound is a number, None for no bound, or "auto" to infer it from the data."""

    floor: Bound = "auto"
    ceiling: Bound = "auto"

    @property
    def can_use_logarithm(self) -> bool:
        """Whether predictions may be restricted to positive values, as a logarithm does."""
        return self.floor == "auto" or (self.floor is not None and self.floor >= 0)

    def resolve(self, values: Floats, residuals: Floats, is_positive: bool) -> tuple[float, float]:
        """Return the floor and ceiling. `residuals` are those of a linear fit to `values`."""
        floor, ceiling = self.floor, self.ceiling
        if floor == "auto":
            has_floor = is_positive or _is_bounded_at_zero(values, residuals)
            tenth = float(values.min()) / 10
            floor = round_to_spread(tenth, tenth, 1) if has_floor else None
        if ceiling == "auto":
            ceiling = _infer_ceiling(values, residuals)
        return -NO_BOUND if floor is None else floor, NO_BOUND if ceiling is None else ceiling


AUTO_BOUNDS = Bounds()


def stays_positive(inputs: Table, values: Floats) -> bool:
    """Return whether `values` are never negative, and follow no trend that would make them so.

    A price in proportion to an area is no such trend: it reaches 0 only where the area does.
    """
    if values.min() < 0 or len(values) < _MIN_POSITIVE_ROWS:
        return False
    for column in inputs.columns.values():
        if isinstance(column, Labels) or (is_known := ~np.isnan(column)).sum() < 2:
            continue
        x, y = column[is_known] - column[is_known].mean(), values[is_known]
        covariance = x @ y / len(x)
        if covariance**2 > _TREND_R2 * x.var() * y.var() > 0:
            root = column[is_known].mean() - y.mean() * x.var() / covariance
            if root > np.nanmin(column) / 2 or np.nanmin(column) < 0:
                return False
    return True


def _infer_ceiling(values: Floats, residuals: Floats) -> float | None:
    """Return the first of `_CEILINGS` that covers `values`, if they are bounded at it."""
    ceiling = next((limit for limit in _CEILINGS if values.max() <= limit), None)
    if ceiling is None or values.min() < 0 or ceiling - values.max() > values.std():
        return None
    return ceiling if _is_bounded_at_zero(ceiling - values, -residuals) else None


def _is_bounded_at_zero(values: Floats, residuals: Floats) -> bool:
    """Return whether the values stop at 0, as opposed to not having reached it yet.

    They do if they pile up at 0, if their noise would have crossed it, or if they or their noise
    are compressed towards it.
    """
    if values.min() < 0:
        return False
    fitted, row_count = values - residuals, len(values)
    expected_below = scipy.special.ndtr(-fitted / (residuals.std() or 1e-300)).sum()
    if max(np.count_nonzero(values == 0), expected_below) >= _MIN_ROWS_AT_BOUND:
        return True
    ranks: Floats = np.argsort(np.argsort([fitted, np.abs(residuals)]))
    noise_growth = np.corrcoef(ranks[0], ranks[1])[0, 1] * np.sqrt(row_count - 1)
    skewness = compute_skewness(values) * np.sqrt(row_count / 6)
    return bool(max(noise_growth, skewness) > _STANDARD_ERRORS)
