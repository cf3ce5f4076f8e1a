"""The margin that is added to an interval when numeric inputs are outside their training range."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Table
from episodic.expressions.functions import CLIP, IF, ISNUMBER, LOG10
from episodic.expressions.nodes import Expression

GRID_FRACTIONS = np.linspace(0, 1, 5)  # of an input's range, at which predictions are compared
_MAX_POWER = 5
_MAX_DISTANCE = 1_000_000  # in ranges; prevents overflow
_ROW_QUANTILE = 0.9  # an input's slope depends on the other inputs
_SAFETY_FACTOR = 1.5
_CHANCE_DEGREES_OF_FREEDOM = 25  # an upper bound on what a fit spends on an irrelevant input


class InputMargin(NamedTuple):
    """On each side, the margin is scale × ((1 + distance) ^ power - 1), with distance in ranges."""

    column: str
    lowest: float
    highest: float
    scale_below: float
    power_below: float
    scale_above: float
    power_above: float

    def apply(self, x: Floats) -> Floats:
        """Return the margin in target units, which is 0 inside the range and for a blank."""
        distances = np.array([self.highest - x, x - self.lowest]) / (self.highest - self.lowest)
        below, above = np.minimum(np.fmax(distances, 1), _MAX_DISTANCE)
        margin_below = self.scale_below * (below**self.power_below - 1)
        margin_above = self.scale_above * (above**self.power_above - 1)
        return margin_below + margin_above


def build_margin_expression(x: Expression, constants: Sequence[Expression]) -> Expression:
    """Return `InputMargin.apply` as an expression. `constants` are its numeric fields, in order."""
    lowest, highest, scale_below, power_below, scale_above, power_above = constants

    def build_side(offset: Expression, scale: Expression, power: Expression) -> Expression:
        return scale * (CLIP(offset / (highest - lowest), 1, _MAX_DISTANCE) ** power - 1)

    below = build_side(highest - x, scale_below, power_below)
    above = build_side(x - lowest, scale_above, power_above)
    return IF(ISNUMBER(x), below + above, 0)


def sum_margins(margins: Sequence[InputMargin], table: Table) -> Floats:
    """Return each row's margin at a level of 90%."""
    values = (margin.apply(np.asarray(table.columns[margin.column])) for margin in margins)
    return sum(values, np.zeros(len(table)))


def get_level_factor(level: float) -> float:
    """Return 1 at a `level` of 90%, growing as the quantiles of a Laplace distribution do."""
    return float(-np.log10(1 - level))


def build_level_factor_expression(level: Expression) -> Expression:
    return 0 - LOG10(1 - level)


def fit_side(predictions: Floats, residual_std: float, row_count: int) -> tuple[float, float]:
    """Return the scale and power for the side of the range at which `predictions` end.

    `predictions` has shape (len(GRID_FRACTIONS), n_samples). The margin continues their slope and
    curvature. An effect that `row_count` rows with `residual_std` could give by chance is removed.
    """
    effect_variance = predictions.var(axis=0).mean()
    chance_variance = _CHANCE_DEGREES_OF_FREEDOM * residual_std**2 / row_count
    if not effect_variance > chance_variance:
        return 0.0, 1.0
    shrinkage = 1 - chance_variance / effect_variance
    slopes = 4 * np.quantile(np.abs(np.diff(predictions, axis=0)), _ROW_QUANTILE, axis=1)
    # The slope's relative growth per range, over the last two quarters or over the two halves.
    padded = slopes + residual_std + 1e-9 * slopes.max()
    quarter_growth = 4 * np.log(padded[3] / padded[2])
    half_growth = 2 * np.log(padded[2:].sum() / padded[:2].sum())
    power = min(1 + 1.5 * shrinkage * max(quarter_growth, half_growth, 0), _MAX_POWER)
    slope = shrinkage * max(slopes[3] * np.exp((power - 1) / 12), slopes.mean())
    return float(f"{_SAFETY_FACTOR * slope / power:.3g}"), round(float(power), 2)
