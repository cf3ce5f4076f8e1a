"""Weighted statistics, which do not depend on the scale of the weights."""

from collections.abc import Iterator

import numpy as np

from episodic.arrays import Floats
from episodic.diagnostics import Diagnostic, Severity
from episodic.formatting import format_count

_TOLERANCE = 1e-11  # keeps a quantile at an exact cumulative weight independent of rounding
_MIN_EFFECTIVE_FRACTION = 0.2  # the effective sample size ÷ the row count


def diagnose_weights(weights: Floats) -> Iterator[Diagnostic]:
    effective_size = round(compute_effective_sample_size(weights))
    if effective_size < _MIN_EFFECTIVE_FRACTION * len(weights):
        yield Diagnostic(
            "uneven_weights",
            f"The weights are very uneven: these {len(weights):,} rows tell about as much as "
            f"{format_count(effective_size, 'row')} of equal weight would. Every figure is that "
            "much less certain.",
            Severity.WARNING,
        )


def compute_effective_sample_size(weights: Floats) -> float:
    """Return Kish's effective sample size."""
    fractions = weights / weights.sum()
    return float(1 / (fractions @ fractions))


def compute_standard_error(values: Floats, weights: Floats) -> float:
    """Return the standard error of the mean of `values`, weighted by `weights`."""
    fractions = weights / weights.sum()
    return float(np.linalg.norm(fractions * (values - fractions @ values)))


def compute_weighted_quantiles(values: Floats, weights: Floats, fractions: Floats) -> Floats:
    """Return the inverted-CDF quantile for each of `fractions`; NaN for a fraction above 1.

    `values` has shape (n_rows,), or (n_fractions, n_rows).
    """
    values = np.atleast_2d(values)
    if np.ptp(weights):
        order = np.argsort(values, axis=1)
        ordered, weights = np.take_along_axis(values, order, axis=1), weights[order]
    else:  # several times faster
        ordered, weights = np.sort(values, axis=1), weights[None]
    totals = weights.cumsum(axis=1)
    below = (totals < (fractions[:, None] - _TOLERANCE) * totals[:, -1:]).sum(axis=1)
    padded = np.c_[ordered, np.full(len(ordered), np.nan)]
    return np.take_along_axis(padded, below[:, None], axis=1)[:, 0]
