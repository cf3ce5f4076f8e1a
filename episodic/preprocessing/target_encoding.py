"""Target encoding of high-cardinality columns.

The effects are the random effects of a mixed model: they fit the residuals of the other columns,
and are shrunk by the ratio of the variance within categories to that between them.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import scipy

from episodic.arrays import Floats, Ints, Mask
from episodic.data.privacy import MIN_ROWS
from episodic.data.table import Values, normalize_category, to_labels
from episodic.preprocessing import hyperparameters
from episodic.preprocessing.features import CategoryEffect, CategoryRank

_MAX_CATEGORIES = 2000
_MAX_TARGETS = 4  # that get a lookup each, when there are several targets or classes


class TargetEncoding(NamedTuple):
    """The partial residuals of one target, grouped by the levels of one column."""

    row_levels: Ints
    levels: list[str]
    partial_residuals: Floats
    weights: Floats

    def compute_level_effects(self, is_included: Mask | bool = True) -> Floats:
        weights = self.weights * is_included
        totals = np.bincount(self.row_levels, self.partial_residuals * weights)
        return totals / (np.bincount(self.row_levels, weights) + self._estimate_prior_strength())

    def _estimate_prior_strength(self) -> float:
        """Return the shrinkage strength, as a number of pseudo-rows with an effect of 0."""
        weights, partial_residuals, count = self.weights, self.partial_residuals, len(self.weights)
        level_weights = np.bincount(self.row_levels, weights)
        means = np.bincount(self.row_levels, weights * partial_residuals) / level_weights
        scatter = weights @ np.square(partial_residuals - means[self.row_levels])
        within = (scatter + partial_residuals.var()) / (count - len(level_weights) + 1)
        between = (level_weights @ means**2 - (len(level_weights) - 1) * within) / max(
            count - level_weights @ level_weights / count, 1
        )
        limits = hyperparameters.MIN_PRIOR_ROWS, hyperparameters.MAX_PRIOR_ROWS
        return float(np.clip(within / max(between, 1e-12), *limits))

    def compute_out_of_fold_effects(self) -> Floats:
        """Return each row's effect from the other folds, so that its target does not leak."""
        fold_count = hyperparameters.EFFECT_FOLDS
        folds = np.arange(len(self.weights)) % fold_count
        tables = np.array([self.compute_level_effects(folds != fold) for fold in range(fold_count)])
        return tables[folds, self.row_levels]

    def to_feature(self, name: str, feature_type: type[CategoryEffect]) -> CategoryEffect:
        counts, levels = np.bincount(self.row_levels), self.levels
        listed = [
            level
            for level in np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
            if counts[level] >= MIN_ROWS and 0 < len(levels[level]) <= CategoryEffect.longest
        ]
        listed.sort(key=lambda level: levels[level].lower())
        effects = tuple(self.compute_level_effects()[listed].round(4).tolist())
        return feature_type(
            name, tuple(levels[level] for level in listed) or ("",), effects or (0.0,)
        )

    def to_rank_feature(self, name: str, direction: int, order: tuple[str, ...]) -> CategoryRank:
        """Return ascending values for `order`, spaced by the isotonic fit of the effects."""
        ranks_by_key = {normalize_category(level): index for index, level in enumerate(order)}
        level_ranks = np.array(
            [ranks_by_key.get(normalize_category(level), len(order)) for level in self.levels]
        )
        # The effect of a category of one or two rows would give them away.
        weights = self.weights * (np.bincount(self.row_levels) >= MIN_ROWS)[self.row_levels]
        counts, totals = (
            np.bincount(level_ranks[self.row_levels], row_values, len(order) + 1)[
                :-1
            ]  # the last is for blanks
            for row_values in (weights, weights * self.partial_residuals)
        )
        level_weights = counts + self._estimate_prior_strength()
        monotonic_effects = scipy.optimize.isotonic_regression(
            direction * totals / level_weights, weights=level_weights
        ).x
        ranks = _standardize_values(
            monotonic_effects, level_weights / level_weights.mean()
        ) + np.linspace(-0.2, 0.2, len(order))
        return CategoryRank(name, order, tuple(ranks.round(4).tolist()))


def fit_target_encodings(
    columns: Mapping[str, Values], other_features: Floats, targets: Floats, weights: Floats
) -> dict[str, list[TargetEncoding]]:
    """Return each column's encoding for each target. `other_features` is centred in place."""
    other_features -= (other_features @ weights / len(weights))[:, None]
    inverse = np.linalg.inv(
        weights * other_features @ other_features.T
        + (1 + len(other_features)) * np.eye(len(other_features))
    )
    levels = [to_labels(values).factorize_levels() for values in columns.values()]

    def run_backfitting(target: Floats) -> Iterator[TargetEncoding]:
        explained = np.zeros((len(levels), len(target)))
        for rounds_left in reversed(range(hyperparameters.EFFECT_ROUNDS)):
            residuals = target - explained.sum(axis=0)
            residuals -= other_features @ (weights * residuals) @ inverse @ other_features
            for column_effects, (row_levels, names) in zip(explained, levels, strict=True):
                partial_residuals = residuals + column_effects
                encoding = TargetEncoding(
                    row_levels,
                    names,
                    partial_residuals - np.mean(weights * partial_residuals),
                    weights,
                )
                column_effects[:] = encoding.compute_level_effects()[row_levels]
                residuals = partial_residuals - column_effects
                if not rounds_left:
                    yield encoding._replace(
                        partial_residuals=_standardize_values(partial_residuals, weights)
                    )

    target_indices = np.sort(np.argsort(-targets.std(axis=1), kind="stable")[:_MAX_TARGETS])
    by_target = [
        run_backfitting(_standardize_values(target, weights)) for target in targets[target_indices]
    ]
    return dict(zip(columns, map(list, zip(*by_target, strict=True)), strict=True))


def _standardize_values(values: Floats, weights: Floats) -> Floats:
    values = values - np.mean(weights * values)
    return values / (np.sqrt(np.mean(weights * values**2)) or 1)
