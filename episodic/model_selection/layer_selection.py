"""Layer selection by MSE. A diverged layer's MSE is NaN."""

from itertools import product
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints, Mask
from episodic.model_selection.splits import Role
from episodic.model_selection.weighted_statistics import compute_standard_error

# Engines round differently, so MSEs this close are tied, and the shallower layer wins.
TIE_SHARE_OF_MSE = 1e-9
TIE_SHARE_OF_VARIANCE = 1e-13


class LayerScores(NamedTuple):
    mses: Floats  # layer × role; NaN for a role without rows
    standard_errors: Floats  # the standard error of each layer's validation MSE


def score_layers(errors: Floats, roles: Ints, weights: Floats | None = None) -> LayerScores:
    """Score `errors`, of shape (n_layers, n_rows), with NaN for a row without a target."""
    weights = np.ones(len(roles)) if weights is None else weights
    mses, standard_errors = np.full((len(errors), len(Role)), np.nan), np.full(len(errors), np.nan)
    for role, (layer, row_errors) in product(Role, enumerate(errors)):
        mask = (roles == role) & ~np.isnan(row_errors) & (weights > 0)
        if mask.any():
            mses[layer, role] = np.average(row_errors[mask], weights=weights[mask])
            if role == Role.VALIDATION:
                standard_errors[layer] = compute_standard_error(row_errors[mask], weights[mask])
    return LayerScores(mses, standard_errors)


def compute_tie_threshold(mses: Floats, variance: float) -> float:
    """Return the highest MSE that ties with the lowest of `mses`."""
    lowest = 0.0 if np.isnan(mses).all() else float(np.nanmin(mses))
    return lowest * (1 + TIE_SHARE_OF_MSE) + variance * TIE_SHARE_OF_VARIANCE


def select_best_layer(mses: Floats, variance: float) -> int | None:
    lowest = np.flatnonzero(mses <= compute_tie_threshold(mses, variance))
    return int(lowest[0]) + 1 if len(lowest) else None


def find_overfitting_layers(scores: LayerScores, variance: float) -> Mask:
    """Return the mask of later layers with a significantly higher validation MSE than the best.

    A layer counts only if its training MSE is lower than the best layer's.
    """
    training, validation = scores.mses[:, Role.TRAINING], scores.mses[:, Role.VALIDATION]
    best = select_best_layer(validation, variance)
    if best is None:
        return np.zeros(len(validation), dtype=bool)
    is_worse = (
        validation > compute_tie_threshold(validation, variance) + scores.standard_errors[best - 1]
    )
    return (np.arange(len(validation)) >= best) & is_worse & (training < training[best - 1])
