"""A model of the absolute residual, given a row's features and prediction."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from episodic.arrays import NO_BOUND, Floats
from episodic.expressions.functions import CLIP, EXP, LOOKUP, SUMPRODUCT
from episodic.expressions.nodes import Constants, Expression
from episodic.model_selection.weighted_statistics import compute_effective_sample_size
from episodic.preprocessing.regression_target import LogTargetScale, TargetScale
from episodic.preprocessing.scaling import round_to_spread

_KNOT_QUANTILES = (0.005, 0.06, 0.2, 0.4, 0.6, 0.8, 0.94, 0.995)  # of the predictions
_MAX_FEATURES = 150
_SLOPE_PENALTY, _CURVATURE_PENALTY, _FEATURE_PENALTY = 2, 20, 300  # as pseudo-counts
_POWER = 1.5  # above 1, because an interval's ends depend on the larger errors
_MAX_RESIDUAL_RATIO = 6  # residual ÷ scale is clipped to this
_STEPS, _DAMPING = 12, 0.7


@dataclass(frozen=True)
class ResidualScaleModel:
    """The log scale is linear in the features plus piecewise linear in the prediction."""

    weights: Floats  # one for each feature
    knots: Floats  # the prediction at which each piece of the line starts; the first is -NO_BOUND
    heights: Floats  # the line at each knot
    slopes: Floats  # the line's slope after each knot
    least: float  # the bounds of the logarithm
    most: float

    @staticmethod
    def build_expression(
        features: Expression, prediction: Expression, constants: Constants
    ) -> Expression:
        knot, height, slope = (
            LOOKUP(prediction, constants["knots"], constants[name])
            for name in ("knots", "heights", "slopes")
        )
        log_size = SUMPRODUCT(features, constants["weights"]) + height + slope * (prediction - knot)
        return EXP(CLIP(log_size, constants["least"], constants["most"]))

    def apply(self, features: Floats, predicted: Floats) -> Floats:
        segment = np.searchsorted(self.knots, predicted, side="right") - 1
        line = self.heights[segment] + self.slopes[segment] * (predicted - self.knots[segment])
        return np.exp((self.weights @ features + line).clip(self.least, self.most))

    @classmethod
    def create_constant(cls, feature_count: int) -> ResidualScaleModel:
        """Return a model whose scale is always 1."""
        return cls(
            np.zeros(feature_count), np.array([-NO_BOUND, 0]), np.zeros(2), np.zeros(2), 0, 0
        )

    @classmethod
    def from_target_scale(
        cls, feature_count: int, scale: TargetScale, predicted: Floats
    ) -> ResidualScaleModel:
        """Return a model that is constant on the transformed target, also beyond `predicted`."""
        if not isinstance(scale, LogTargetScale):
            return cls.create_constant(feature_count)
        lowest, highest = scale.floor - scale.origin, 10 * (predicted.max() - scale.origin)
        knots = scale.origin + np.geomspace(lowest, highest, 24)
        return cls.from_knots(
            np.zeros(feature_count), knots, np.log(scale.compute_derivative(knots))
        )

    @classmethod
    def from_knots(cls, weights: Floats, knots: Floats, heights: Floats) -> ResidualScaleModel:
        """Return a model that interpolates `heights` at `knots`, and is constant outside them."""
        slopes = np.r_[0, np.diff(heights) / np.diff(knots), 0]
        line = np.r_[-NO_BOUND, knots], np.r_[heights[0], heights], slopes
        return cls(weights, *line, float(heights.min()), float(heights.max()))


def fit_residual_scale(
    scale: TargetScale,
    features: Floats,
    predicted: Floats,
    absolute_errors: Floats,
    row_weights: Floats,
) -> tuple[ResidualScaleModel, Floats]:
    """Return the model of `absolute_errors`, and each row's leave-one-out factor on its scale."""
    knots = np.quantile(predicted, _KNOT_QUANTILES)
    derivatives = scale.compute_derivative(knots)
    knots = np.unique(
        [round_to_spread(*pair, digits=3) for pair in zip(knots, derivatives, strict=True)]
    )
    # The prior is a constant error on the transformed target.
    prior_heights = np.log(scale.compute_derivative(knots))
    offsets = np.interp(predicted, knots, prior_heights)
    absolute_errors = absolute_errors / np.exp(offsets)
    normalized_weights = row_weights / row_weights.sum()
    mean_error = normalized_weights @ absolute_errors
    if mean_error == 0:
        return ResidualScaleModel.create_constant(len(features)), np.ones(len(absolute_errors))
    absolute_errors = absolute_errors / mean_error

    centres = features @ normalized_weights
    centred = features - centres[:, None]
    gains = 1 / np.maximum(centred.std(axis=1), 0.5)  # a rare category is not magnified
    covariances = centred @ (normalized_weights * np.minimum(absolute_errors, _MAX_RESIDUAL_RATIO))
    selected = np.argsort(-np.abs(covariances) * gains)[:_MAX_FEATURES]
    ramps = ((predicted - knots[:-1, None]) / np.diff(knots)[:, None]).clip(0, 1)
    design = np.vstack(
        [np.ones(len(absolute_errors)), ramps, centred[selected] * gains[selected, None]]
    )
    counts = normalized_weights * compute_effective_sample_size(normalized_weights)
    penalty = _build_penalty_matrix(len(ramps), len(selected))
    coefficients, leave_one_out_shifts = _fit_gamma_regression(
        design, absolute_errors, counts, penalty
    )

    weights = np.zeros(len(features))
    weights[selected] = coefficients[len(knots) :] * gains[selected]
    heights = (
        prior_heights
        + np.cumsum(coefficients[: len(knots)])
        + np.log(mean_error)
        - weights @ centres
    )
    logs = coefficients @ design + offsets + np.log(mean_error)
    min_log, max_log = float(np.quantile(logs, 0.005)), float(logs.max())
    model = ResidualScaleModel.from_knots(weights, knots, heights)
    log_factors = (logs + leave_one_out_shifts).clip(min_log, max_log) - logs.clip(min_log, max_log)
    return replace(model, least=min_log, most=max_log), np.exp(log_factors)


def _build_penalty_matrix(ramp_count: int, feature_count: int) -> Floats:
    """Return the ridge penalty for the intercept (none), the ramps and the features."""
    differences = np.diff(np.eye(ramp_count), axis=0)
    line = _SLOPE_PENALTY * np.eye(ramp_count) + _CURVATURE_PENALTY * differences.T @ differences
    return scipy.linalg.block_diag(0, line, _FEATURE_PENALTY * np.eye(feature_count))


def _fit_gamma_regression(
    design: Floats, absolute_errors: Floats, counts: Floats, penalty: Floats
) -> tuple[Floats, Floats]:
    """Return the coefficients of the log scale, and each row's leave-one-out change in it."""
    weighted_design = design * counts
    inverse = np.linalg.inv(
        weighted_design @ design.T + penalty
    )  # the same at every step, with a log link
    coefficients = np.zeros(len(design))
    for _ in range(_STEPS):
        ratios = np.minimum(absolute_errors * np.exp(-coefficients @ design), _MAX_RESIDUAL_RATIO)
        gradients = (ratios**_POWER - 1) / _POWER
        coefficients += _DAMPING * inverse @ (weighted_design @ gradients - penalty @ coefficients)
    leverages = ((inverse @ design) * weighted_design).sum(axis=0)
    return coefficients, -gradients * leverages / (1 - leverages)
