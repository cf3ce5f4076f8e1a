"""Intervals for sums of forecasts.

The half-width of a sum is a factor times the sum of its terms' half-widths. The factor is 1 if
their errors are perfectly correlated, and about 1/√n if they are independent.
"""

import numpy as np
import pandas as pd
import scipy

from episodic.arrays import Floats, Ints

_QUANTILE = 0.95  # the upper end of the 90% intervals that the factors are fitted on
# A backtest has only three sums over all series and periods, so their variance takes a prior.
_PRIOR_CORRELATION, _PRIOR_SUMS = 0.2, 1
_MAX_DEGREES = 10  # of freedom, since the sums of one origin are correlated too


def fit_total_factors(
    errors: Floats, half_widths: Floats, origins: Ints, steps: Ints, series: Ints, horizon: int
) -> Floats:
    """Return the factors for a sum over `horizon` periods, over all series, and over both.

    Each array has a value for every backtest row. `steps` count from 1 after the row's origin.
    """
    rows = pd.DataFrame(
        {"error": errors, "width": half_widths, "variance": half_widths**2}
        | {"origin": origins, "step": steps, "series": series}
    )[steps <= horizon]
    keys = (["origin", "series"], ["origin", "step"], ["origin"])
    return np.array([_fit_factor(rows.groupby(key).sum()) for key in keys])


def _fit_factor(sums: pd.DataFrame) -> float:
    """Return the Student's t quantile of the sums' errors, as a fraction of their half-widths."""
    sums = sums[sums["width"] > 0]
    if sums.empty:
        return 1.0
    independent = (sums["variance"] / sums["width"] ** 2).mean()
    prior = (independent + _PRIOR_CORRELATION * (1 - independent)) / scipy.special.ndtri(
        _QUANTILE
    ) ** 2
    count = len(sums) + _PRIOR_SUMS
    variance = (((sums["error"] / sums["width"]) ** 2).sum() + _PRIOR_SUMS * prior) / count
    factor = scipy.special.stdtrit(min(count, _MAX_DEGREES), _QUANTILE) * variance**0.5
    return float(np.clip(factor, independent**0.5, 1))
