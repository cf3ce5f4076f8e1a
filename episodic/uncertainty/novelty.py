"""Novelty scores: a distance from the training rows, scaled so that the threshold is 1.

The score is the Mahalanobis distance to the nearest cluster centre, after regressing out the
categories. Directions of low training variance dominate it. No training row is stored.
"""

from dataclasses import dataclass, replace

import numpy as np

from episodic.arrays import Floats, Ints, Mask
from episodic.expressions.functions import EXP, MAX, MIN, SQRT, SUMPRODUCT, SUMSQ
from episodic.expressions.nodes import Constants, Expression
from episodic.preprocessing.sampling import sample_spaced_rows
from episodic.preprocessing.scaling import round_to_spread
from episodic.uncertainty.clustering import (
    MIN_MEMBERS,
    MIN_SQUARED_DISTANCE,
    compute_squared_distances,
    fit_clusters,
)

FALSE_POSITIVE_RATE = 0.01  # the fraction of in-distribution rows that score above 1
MAX_DIRECTIONS, MAX_CENTRES = 12, 12  # each costs one cell per row
MIN_ROWS = 30  # distinct rows
_SAMPLE_SIZE = 2000
_MAX_FEATURES = 250  # applies separately to continuous and to binary features
_MIN_VARIANCE = 0.02**2  # tolerates rounding in an input that is a sum of others
_MIN_LIMIT = 1.0  # for features so discrete that every row is on a centre
_BLANK_ALLOWANCE_FACTOR = 3  # the allowed shift from a missing input, relative to its RMS shift
_CATEGORY_VARIANCE_FRACTION = 0.15  # of the between-category variance, added to the covariance


@dataclass(frozen=True)
class NoveltyDetector:
    """Fitted parameters. The field names are also suffixes of defined names in the workbook."""

    weights: Floats  # (n_directions, n_features)
    biases: Floats  # (n_directions,)
    centres: Floats  # (n_centres, n_directions)
    spreads: Floats  # (n_centres,)
    allowances: Floats  # (n_features,); log factors on `limit` for blank or unknown inputs
    limit: float

    @staticmethod
    def build_position_expression(
        features: Expression, weights: Expression, bias: Expression
    ) -> Expression:
        return SUMPRODUCT(weights, features) + bias

    @staticmethod
    def build_distance_expression(
        positions: Expression, centre: Expression, spread: Expression
    ) -> Expression:
        # SUMXMY2 would be shorter, but IronCalc refuses it when its ranges are on different tabs.
        squared_distance = SUMSQ(positions) - 2 * SUMPRODUCT(centre, positions) + SUMSQ(centre)
        return MAX(MIN_SQUARED_DISTANCE, squared_distance) / spread

    @staticmethod
    def build_expression(
        features: Expression, distances: Expression, constants: Constants
    ) -> Expression:
        limit = constants["limit"] * EXP(SUMPRODUCT(constants["allowances"], features))
        return SQRT(MIN(distances)) / limit

    def project_features(self, features: Floats) -> Floats:
        return self.weights @ features + self.biases[:, None]

    def compute_distances(self, positions: Floats) -> Floats:
        return compute_squared_distances(self.centres, positions) / self.spreads[:, None]

    def score_novelty(self, features: Floats) -> Floats:
        """Return a score per column of `features`. A score above 1 is unfamiliar."""
        nearest = self.compute_distances(self.project_features(features)).min(axis=0)
        return np.sqrt(nearest) / (self.limit * np.exp(self.allowances @ features))


def fit_novelty_detector(
    features: Floats, continuous: Mask, groups: Ints, held_out: Floats
) -> NoveltyDetector | None:
    """Return a detector, or None for too few distinct rows or no continuous feature.

    `features` and `held_out` have shape (n_features, n_samples); `held_out` may have no samples.
    `groups` has the index of each feature's source column.
    """
    sample, held_out = _sample_distinct_rows(features), _sample_distinct_rows(held_out)
    if sample.shape[1] < MIN_ROWS:
        return None
    blanks = _find_imputed_values(sample, continuous, groups)
    complete = ~sample[list(blanks)].any(axis=0)
    if complete.sum() >= max(MIN_ROWS, sample.shape[1] / 4):  # imputation weakens correlations
        sample, held_out = sample[:, complete], held_out[:, ~held_out[list(blanks)].any(axis=0)]

    lows, highs = sample.min(axis=1, keepdims=True), sample.max(axis=1, keepdims=True)
    varies = (highs - lows > 1e-9 * np.abs(highs))[:, 0]
    high_counts, low_counts = (sample == highs).sum(axis=1), (sample == lows).sum(axis=1)
    two_valued = high_counts + low_counts == sample.shape[1]
    numeric_indices = _select_feature_indices(continuous & varies & ~two_valued)
    flags = _select_feature_indices(
        two_valued & (np.minimum(high_counts, low_counts) >= MIN_MEMBERS)
    )
    if not len(numeric_indices):
        return None

    contrasts = _build_contrast_matrix(sample[flags], continuous[flags], groups[flags])
    detector, leverages = _fit_unit_detector(sample, numeric_indices, flags, contrasts)
    # Approximate each training row's leave-one-out score from its leverage.
    leave_one_out_scores = detector.score_novelty(sample) / np.maximum(1 - leverages, 0.1)
    detector = replace(
        detector, limit=_calibrate_threshold(leave_one_out_scores, detector.score_novelty(held_out))
    )
    return _add_allowances(detector, sample, blanks, groups, flags[~continuous[flags]])


def _sample_distinct_rows(features: Floats) -> Floats:
    """Return a deduplicated sample, so that no centre consists of copies of one row."""
    sample = features.take(sample_spaced_rows(features.shape[1], _SAMPLE_SIZE), axis=1)
    fingerprints = (np.random.default_rng(0).random((len(sample), 1)) * sample).sum(axis=0)
    return sample.take(np.unique(fingerprints, return_index=True)[1], axis=1)


def _select_feature_indices(mask: Mask) -> Ints:
    return np.flatnonzero(mask)[:_MAX_FEATURES]


def _find_imputed_values(sample: Floats, continuous: Mask, groups: Ints) -> dict[int, Floats]:
    """Map each missing-value indicator to its column's feature values in a blank row."""
    blanks = {}
    for flag in np.flatnonzero(~continuous & np.isin(groups, groups[continuous])).tolist():
        values = sample[np.ix_(groups == groups[flag], sample[flag] == 1)]
        if values.size and (values == values[:, :1]).all():
            blanks[flag] = values[:, 0]
    return blanks


def _build_contrast_matrix(flags: Floats, continuous: Mask, groups: Ints) -> Floats:
    """Return the contrasts that map a rare or unknown category to the average category."""
    siblings = (groups == groups[:, None]) & ~continuous & ~continuous[:, None]
    siblings &= siblings.sum(axis=0) > 1
    counts = flags.sum(axis=1)
    frequencies = counts / np.maximum(siblings @ counts, 1)
    return (np.eye(len(flags)) - frequencies[:, None] * siblings) / np.ptp(flags, axis=1)


def _fit_unit_detector(
    sample: Floats, numeric_indices: Ints, flags: Ints, contrasts: Floats
) -> tuple[NoveltyDetector, Floats]:
    """Return a detector with `limit` 1, and each row's leverage."""
    row_count, means, spreads = (
        sample.shape[1],
        sample.mean(axis=1),
        sample[numeric_indices].std(axis=1),
    )
    values = (sample[numeric_indices] - means[numeric_indices, None]) / spreads[:, None]
    categories = contrasts @ (sample[flags] - means[flags, None])
    pseudo_inverse = np.linalg.inv(categories @ categories.T + np.eye(len(flags))) @ categories
    effects = values @ pseudo_inverse.T
    category_means = effects @ categories
    residuals = values - category_means

    # With few rows per feature, the smallest sample eigenvalues are biased low.
    min_variance = _MIN_VARIANCE + (len(numeric_indices) / row_count) ** 2
    category_covariance = (
        _CATEGORY_VARIANCE_FRACTION * category_means @ category_means.T / row_count
    )
    ridge = category_covariance + min_variance * np.eye(len(numeric_indices))
    precision = np.linalg.inv(residuals @ residuals.T / row_count + ridge)
    # Random projections of the precision include every feature, and favour low-variance directions.
    rng = np.random.default_rng(0)
    projections = (
        rng.normal(size=(min(MAX_DIRECTIONS, len(numeric_indices)), len(numeric_indices)))
        @ precision
    )
    directions = np.linalg.qr(projections.T)[0].T
    clusters = fit_clusters(
        directions @ residuals, directions @ ridge @ directions.T, MAX_CENTRES, rng
    )

    directions = clusters.whitening @ directions
    weights = np.zeros((len(directions), len(sample)))
    weights[:, numeric_indices] = directions / spreads
    weights[:, flags] = -directions @ effects @ contrasts
    biases, centres = np.round(-weights @ means, 1), np.round(clusters.centres, 1)
    leverages = (
        (pseudo_inverse * categories).sum(axis=0)
        + (precision @ residuals * residuals).sum(axis=0) / row_count
        + clusters.leverages
    )
    allowances = np.zeros(len(sample))
    detector = NoveltyDetector(weights, biases, centres, clusters.spreads.round(2), allowances, 1.0)
    return detector, leverages


def _calibrate_threshold(leave_one_out_scores: Floats, held_out: Floats) -> float:
    """Return the score quantile, raised if significantly many `held_out` scores exceed it.

    That happens when the held-out rows are the latest rows of a drifting table.
    """
    limit = max(
        np.quantile(np.concatenate([leave_one_out_scores, held_out]), 1 - FALSE_POSITIVE_RATE),
        _MIN_LIMIT,
    )
    expected = FALSE_POSITIVE_RATE * len(held_out)
    max_exceedances = int(expected + 2 * np.sqrt(expected)) + 1
    if len(held_out) > max_exceedances:
        limit = max(limit, np.sort(held_out)[-1 - max_exceedances])
    return float(limit)


def _add_allowances(
    detector: NoveltyDetector, sample: Floats, blanks: dict[int, Floats], groups: Ints, levels: Ints
) -> NoveltyDetector:
    """Return `detector` with a higher limit for blanks and for categories not among `levels`."""

    def compute_allowance(indices: Ints, values: Floats) -> float:
        shifts = detector.weights[:, indices] @ (values[:, None] - sample[indices])
        rms_shift = np.sqrt(np.vdot(shifts, shifts) / sample.shape[1])
        return round(
            float(np.log(np.hypot(1, _BLANK_ALLOWANCE_FACTOR * rms_shift / detector.limit))), 2
        )

    allowances, limit = np.zeros(len(sample)), detector.limit
    for flag, values in blanks.items():
        allowances[flag] = compute_allowance(np.flatnonzero(groups == groups[flag]), values)
    for group in np.flatnonzero(np.bincount(groups[levels]) > 1):
        # No feature marks an unknown category, so raise the limit and let known ones cancel it.
        indices = levels[groups[levels] == group]
        allowances[indices] = -compute_allowance(indices, np.zeros(len(indices)))
        limit *= np.exp(-allowances[indices[0]])
    return replace(detector, allowances=allowances, limit=round_to_spread(limit, limit, 3))
