"""The sums of forecasts on the Forecast tab, with the intervals of `uncertainty.totals`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from episodic.arrays import Floats
from episodic.expressions.cell_formulas import Formula
from episodic.workbook.grid.area import Area


class Computed(NamedTuple):
    """A formula, and its values for the tab's initial selection. NaN stands for empty text."""

    formula: Formula
    values: Floats


def sum_column(column: Area, values: Floats) -> Computed:
    """Return the sum of `column`, which is empty unless every cell has a number."""
    formula = t'IF(COUNT({column.span})={column.height},SUM({column.span}),"")'
    return Computed(formula, np.sum(values, keepdims=True))


def narrow_bounds(sums: Sequence[Computed], factor: Computed) -> list[Computed]:
    """Return a total and its bounds, given the `sums` of forecasts, of lows and of highs."""
    if len(sums) == 1:
        return list(sums)
    total, low, high = sums
    margin = t"{factor.formula}*({high.formula}-{low.formula})/2"
    margins = factor.values * (high.values - low.values) / 2
    has_bounds = t"N({high.formula})>N({low.formula})"
    margins = np.where(high.values > low.values, margins, np.nan)
    return [
        total,
        Computed(
            t'IF({has_bounds},MAX({low.formula},{total.formula}-{margin}),"")',
            np.maximum(low.values, total.values - margins),
        ),
        Computed(
            t'IF({has_bounds},MIN({high.formula},{total.formula}+{margin}),"")',
            np.minimum(high.values, total.values + margins),
        ),
    ]


def sum_series(values: Floats, series_count: int) -> Floats:
    """Return each target's sum of a panel's `values`, or NaN where a series has a gap."""
    has_begun = pd.DataFrame(values).notna().cummax().to_numpy()
    shape = len(values), -1, series_count
    sums = np.where(has_begun, values, 0).reshape(shape).sum(axis=2)
    return np.where(has_begun.reshape(shape).any(axis=2), sums, np.nan)
