"""Split conformal intervals: the prediction plus multiples of a fitted residual scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy

from episodic.arrays import Floats, Ints
from episodic.data.sample_weights import normalize_weights
from episodic.errors import require_between
from episodic.expressions.functions import CLIP, IF, MIN, SEARCH_SORTED
from episodic.expressions.nodes import Constants, Expression
from episodic.model_selection.weighted_statistics import (
    compute_effective_sample_size,
    compute_weighted_quantiles,
)
from episodic.preprocessing.regression_target import TargetScale
from episodic.uncertainty.extrapolation import InputMargin, get_level_factor
from episodic.uncertainty.residual_scale import ResidualScaleModel, fit_residual_scale
from episodic.uncertainty.variance_inflation import (
    VarianceInflation,
    compute_horizon_widths,
    fit_growth,
)

_LEVELS_PER_MILLE = np.array([*range(500, 1000, 10), 995, 999])  # integers, so that ranks are exact
LEVELS = _LEVELS_PER_MILLE / 1000
MAX_ROWS = 6000  # more would barely move an interval
_MIN_ROWS_TO_FIT_SCALE = 20
_MIN_FORECASTS_TO_FIT_SCALE = 200
# Errors from one origin are correlated, so a few origins underestimate their spread.
_FORECAST_INFLATION = 1.1
# With fewer backtest errors than this, the tails are Student's t. The constants are calibrated on
# the M3 and Tourism series.
_MIN_EMPIRICAL_ERRORS, _ERRORS_PER_DEGREE, _SCALE_QUANTILE, _STUDENT_FACTOR = 100, 4, 0.7, 0.95
# Validation rows are few, and selected the layer, so their level rises by a part of its standard
# error.
_VALIDATION_LEVEL_MARGIN = 0.25
_SPARSE_SHARE = 0.8  # of the values at the floor, above which the lower bound is the floor
_MAX_ASYMMETRY = 0.8
_ASYMMETRY_PRIOR_ROWS = 5  # rows per tail at which the observed asymmetry is shrunk by half
_TOLERANCE = 1e-9


def build_level_index_expression(level: Expression, levels: Expression) -> Expression:
    """Return the one-based index of the first of `levels` that is at least `level`."""
    lowered = level - _TOLERANCE
    return IF(lowered < MIN(levels), 1, SEARCH_SORTED(lowered, levels) + 1)


def find_level_index(level: float) -> int:
    """Return the zero-based index of the first entry of `LEVELS` that is at least `level`."""
    require_between("level", level, LEVELS[0], LEVELS[-1])
    return int(np.searchsorted(LEVELS, level - _TOLERANCE, side="right"))


def count_required_rows(level: float) -> int:
    """Return the minimum number of held-out rows for an interval at `level`."""
    covered_per_mille = int(_LEVELS_PER_MILLE[find_level_index(level)])
    return -(-covered_per_mille // (1000 - covered_per_mille))


class CalibrationSet(NamedTuple):
    """Predictions and actual values, in target units."""

    features: Floats  # (n_features, n_samples)
    predicted: Floats  # (n_layers, n_samples)
    actual: Floats
    given_weights: Floats | None = None

    @property
    def weights(self) -> Floats:
        return normalize_weights(self.given_weights, len(self.actual))

    @property
    def squared_error_sums(self) -> Floats:
        """Each layer's weighted sum of squared errors."""
        return np.square(self.actual - self.predicted) @ self.weights

    @property
    def best_predictions(self) -> Floats:
        """The predictions of the layer with the least error."""
        return self.predicted[np.nan_to_num(self.squared_error_sums, nan=np.inf).argmin()]

    def sample_rows(self) -> CalibrationSet:
        """Return at most `MAX_ROWS` evenly spaced rows that have an actual value."""
        rows = np.flatnonzero(~np.isnan(self.actual))
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_ROWS)).astype(int)]
        return CalibrationSet(*(array[..., rows] for array in (*self[:3], self.weights)))


@dataclass(frozen=True)
class Intervals:
    size: ResidualScaleModel
    lows: Floats  # (n_layers, n_levels) multipliers of `size`, <= 0; NaN for too few rows
    highs: Floats  # likewise, >= 0
    widening: VarianceInflation = field(default_factory=VarianceInflation)
    margins: tuple[InputMargin, ...] = ()

    @staticmethod
    def build_end_expressions(
        prediction: Expression,
        size: Expression,
        multipliers: Sequence[Expression],
        margin: Expression | None,
        scale_constants: Constants,
    ) -> list[Expression]:
        """Return the low and high ends, given the low and high `multipliers` of `size`."""
        low, high = (prediction + multiple * size for multiple in multipliers)
        ends = (low, high) if margin is None else (low - margin, high + margin)
        return [CLIP(end, scale_constants["floor"], scale_constants["ceiling"]) for end in ends]

    def compute_bounds(
        self,
        scale: TargetScale,
        features: Floats,
        predicted: Floats,
        layer: int,
        level: float = 0.9,
        inflation: Floats | float = 1.0,
        margin: Floats | float = 0.0,
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds around `predicted`, from the one-based `layer`.

        `inflation` multiplies the residual scale. `margin` is the extrapolation margin at 90%.
        """
        index = layer - 1, find_level_index(level)
        offsets = np.outer(
            [self.lows[index], self.highs[index]], inflation * self.size.apply(features, predicted)
        )
        offsets += np.outer([-1, 1], margin * get_level_factor(LEVELS[index[1]]))
        low, high = (predicted + offsets).clip(scale.floor, scale.ceiling)
        return low, high

    @classmethod
    def fit(
        cls, scale: TargetScale, training: CalibrationSet, held_out: CalibrationSet
    ) -> Intervals:
        """Fit the residual scale on the larger set, and the multipliers on `held_out`."""
        cross_validated = len(held_out.actual) >= len(training.actual)
        held_out = held_out.sample_rows()
        scale_set = held_out if cross_validated else training.sample_rows()
        residuals, error_sums = held_out.actual - held_out.predicted, held_out.squared_error_sums
        if len(scale_set.actual) < _MIN_ROWS_TO_FIT_SCALE or not np.isfinite(error_sums).any():
            return cls.from_absolute_errors(
                len(training.features), np.abs(residuals), held_out.weights
            )

        predicted = scale_set.predicted[np.nanargmin(error_sums)]
        errors = scale_set.actual - predicted
        size, leave_one_out_factors = fit_residual_scale(
            scale, scale_set.features, predicted, np.abs(errors), scale_set.weights
        )
        asymmetry = _estimate_asymmetry(
            errors / (size.apply(scale_set.features, predicted) * leave_one_out_factors),
            scale_set.weights,
        )
        sizes = np.array(
            [
                size.apply(held_out.features, layer_predictions)
                for layer_predictions in held_out.predicted
            ]
        )
        if cross_validated:
            sizes *= leave_one_out_factors
        margin = 0 if cross_validated else _VALIDATION_LEVEL_MARGIN
        ends = _compute_conformal_multipliers(
            residuals / sizes, held_out.weights, asymmetry, margin
        )
        return cls(size, *ends)

    @classmethod
    def from_backtests(
        cls, scale: TargetScale, backtests: CalibrationSet, horizons: Ints
    ) -> Intervals:
        """Return symmetric intervals whose variance grows per period of `horizons`."""
        predicted = backtests.best_predictions
        residuals = backtests.actual - predicted
        growth = fit_growth(
            horizons, residuals / scale.compute_derivative(predicted), backtests.weights
        )
        inflation = compute_horizon_widths(growth, horizons)
        size = ResidualScaleModel.from_target_scale(len(backtests.features), scale, predicted)
        if len(residuals) >= _MIN_FORECASTS_TO_FIT_SCALE:
            deflated_errors = np.abs(residuals) / inflation
            size, _ = fit_residual_scale(
                scale, backtests.features, predicted, deflated_errors, backtests.weights
            )
        if len(residuals) < _MIN_EMPIRICAL_ERRORS:
            ends = _fit_student_multipliers(size, backtests, inflation)
        else:
            ends = _fit_symmetric_multipliers(size, backtests, _FORECAST_INFLATION / inflation)
        lows, highs = ends
        if np.mean(backtests.actual <= scale.floor) > _SPARSE_SHARE:
            # The errors at the floor equal the old forecasts, so a higher one would not cover it.
            span = np.max([backtests.actual, predicted]) - scale.floor
            lows = np.minimum(lows, -2 * span / size.apply(backtests.features, predicted).min())
        return cls(size, lows, highs, VarianceInflation(growth=growth))

    @classmethod
    def from_few_groups(
        cls, scale: TargetScale, held_out: CalibrationSet, group_count: int
    ) -> Intervals:
        """Return symmetric intervals, inflated because errors within a group are correlated."""
        size = ResidualScaleModel.from_target_scale(
            len(held_out.features), scale, held_out.best_predictions
        )
        return cls(
            size, *_fit_symmetric_multipliers(size, held_out, compute_group_inflation(group_count))
        )

    @classmethod
    def from_absolute_errors(
        cls, feature_count: int, absolute_errors: Floats, weights: Floats | None = None
    ) -> Intervals:
        """Return symmetric constant-width intervals from errors of shape (n_layers, n_samples)."""
        ends = _compute_conformal_multipliers(
            absolute_errors, normalize_weights(weights, absolute_errors.shape[1]), 0 * LEVELS
        )
        return cls(ResidualScaleModel.create_constant(feature_count), *ends)

    @classmethod
    def from_margins(cls, feature_count: int, margins: Floats) -> Intervals:
        """Return symmetric constant-width intervals at 90% only, from each layer's half-width."""
        highs = np.full((len(margins), len(LEVELS)), np.nan)
        highs[:, find_level_index(0.9)] = margins
        return cls(ResidualScaleModel.create_constant(feature_count), -highs, highs)


def compute_group_inflation(group_count: int) -> float:
    """Return the factor on errors that allows for the sampling error of `group_count` groups."""
    return float(1 + 1 / np.sqrt(group_count))


def _fit_symmetric_multipliers(
    size: ResidualScaleModel, outcomes: CalibrationSet, factors: Floats | float
) -> tuple[Floats, Floats]:
    sizes = np.array(
        [
            size.apply(outcomes.features, layer_predictions)
            for layer_predictions in outcomes.predicted
        ]
    )
    ratios = factors * (outcomes.actual - outcomes.predicted) / sizes
    return _compute_conformal_multipliers(ratios, outcomes.weights, 0 * LEVELS)


def _fit_student_multipliers(
    size: ResidualScaleModel, outcomes: CalibrationSet, inflation: Floats
) -> tuple[Floats, Floats]:
    """Return symmetric multipliers for every level, each of shape (n_layers, n_levels).

    Each is at least the empirical one for a level 0.05 lower, as counts are not t-distributed.
    """
    degrees = max(compute_effective_sample_size(outcomes.weights) / _ERRORS_PER_DEGREE, 2)
    factors = _STUDENT_FACTOR * scipy.special.stdtrit(degrees, (1 + LEVELS) / 2)
    factors /= scipy.special.ndtri((1 + _SCALE_QUANTILE) / 2)
    highs, quantiles = [], np.r_[_SCALE_QUANTILE, LEVELS - 0.05]
    for predicted in outcomes.predicted:
        sizes = inflation * size.apply(outcomes.features, predicted)
        ratios = np.abs(outcomes.actual - predicted) / sizes
        empirical = compute_weighted_quantiles(ratios, outcomes.weights, quantiles)
        highs.append(np.maximum(empirical[0] * factors, empirical[1:]))
    return -np.array(highs), np.array(highs)


def _estimate_asymmetry(ratios: Floats, weights: Floats) -> Floats:
    """Return, per level, the fraction of the half-width that shifts to the upper side."""
    tails = (1 - LEVELS) / 2
    low = -compute_weighted_quantiles(-ratios, weights, 1 - tails)
    high = compute_weighted_quantiles(ratios, weights, 1 - tails)
    asymmetry = np.divide(high + low, high - low, out=np.zeros(len(LEVELS)), where=high > low)
    rows = tails * compute_effective_sample_size(weights)
    return asymmetry.clip(-_MAX_ASYMMETRY, _MAX_ASYMMETRY) * rows / (rows + _ASYMMETRY_PRIOR_ROWS)


def _compute_conformal_multipliers(
    ratios: Floats, weights: Floats, asymmetry: Floats, margin: float = 0
) -> tuple[Floats, Floats]:
    """Return lower and upper multipliers that cover level × (n + 1) of each layer's n `ratios`.

    Coverage is weighted by `weights`, and n is the effective sample size. Each level is raised
    by `margin` standard errors of the coverage, as far as n allows.
    """
    below, above = 1 - asymmetry, 1 + asymmetry
    widths = np.full((len(ratios), len(LEVELS)), np.nan)
    for layer_widths, layer_ratios, is_finite in zip(
        widths, ratios, np.isfinite(ratios), strict=True
    ):
        if is_finite.any():
            scores = np.maximum(
                layer_ratios[is_finite] / above[:, None], -layer_ratios[is_finite] / below[:, None]
            )
            row_count = compute_effective_sample_size(weights[is_finite])
            quantiles = LEVELS * (1 + 1 / row_count)
            increases = margin * np.sqrt(LEVELS * (1 - LEVELS) / row_count)
            quantiles += np.minimum(increases, np.maximum(1 - quantiles, 0))
            layer_widths[:] = compute_weighted_quantiles(scores, weights[is_finite], quantiles)
    # Intervals must be nested across levels.
    lows, highs = np.maximum.accumulate([widths * below, widths * above], axis=2)
    return -lows, highs
