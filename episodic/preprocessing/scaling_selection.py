"""Selection of each numeric column's scaling, by linear fits."""

from collections.abc import Mapping

import numpy as np

from episodic.arrays import Floats, Mask
from episodic.data.table import Table
from episodic.preprocessing import hyperparameters
from episodic.preprocessing.encoder import compute_features
from episodic.preprocessing.features import Feature
from episodic.preprocessing.ridge import fit_ridge
from episodic.preprocessing.scaling import ScalingCandidates

_SAMPLE_SIZE, _MAX_FEATURES = 2000, 500  # limits of one fit


def select_scaling(
    features: list[Feature],
    scalings: Mapping[int, ScalingCandidates],
    table: Table,
    targets: Floats,
    logged_targets: bool,
) -> list[Feature]:
    """Return `features` with the best of `scalings` at each of its indices.

    If `targets` are nearly linear in the inputs, these are neither clipped nor log-transformed.
    """
    if not scalings:
        return features
    rows = slice(None, None, 1 + len(table) // _SAMPLE_SIZE)
    table, targets = table[rows], _center_rows(targets[:, rows])

    def compute_centered_features(subset: list[Feature]) -> Floats:
        return _center_rows(compute_features(subset, table))

    clipped = list(features)
    if logs := {
        index: candidates.logged for index, candidates in scalings.items() if candidates.logged
    }:
        others = [feature for index, feature in enumerate(features) if index not in logs]
        both = [features[index] for index in logs] + list(logs.values())
        harmful = _find_harmful_logs(
            compute_centered_features(both + others[:_MAX_FEATURES]), len(logs), targets
        )
        for (index, logged), is_harmful in zip(logs.items(), harmful, strict=True):
            clipped[index] = features[index] if is_harmful else logged

    if logged_targets:  # the exponential would amplify an outlier in an input
        return clipped
    unclipped = [
        scalings[index].free if index in scalings else feature
        for index, feature in enumerate(features)
    ]
    error = fit_ridge(compute_centered_features(unclipped[:_MAX_FEATURES]), targets).errors.mean()
    if error > hyperparameters.MAX_UNEXPLAINED_IF_LINEAR * np.square(targets).mean():
        return clipped
    clipped_error = fit_ridge(
        compute_centered_features(clipped[:_MAX_FEATURES]), targets
    ).errors.mean()
    return (
        unclipped if error < 1.001 * clipped_error else clipped
    )  # they tie if no training value is bounded


def _center_rows(rows: Floats) -> Floats:
    return rows - rows.mean(axis=1, keepdims=True)


def _find_harmful_logs(inputs: Floats, count: int, targets: Floats) -> Mask:
    """Return the mask of the `count` skewed inputs that fit clearly better untransformed.

    `inputs` has the untransformed rows, then their logarithms, then other features. After one joint
    ridge fit, each form alone is regressed on the partial residuals of the pair.
    """
    row_count = targets.shape[1]
    ridge = (0.1 + 3 * len(inputs) / row_count) * np.eye(len(inputs))
    weights = np.linalg.solve(inputs @ inputs.T + ridge, inputs @ targets.T).T
    scalings = inputs[: 2 * count].reshape(2, count, row_count)
    advantage = np.zeros(count)
    for target_weights, target in zip(weights, targets, strict=True):
        residuals = target - target_weights @ inputs
        partial_residuals = residuals + (
            target_weights[: 2 * count].reshape(2, count, 1) * scalings
        ).sum(axis=0)
        explained = (scalings * partial_residuals).sum(axis=2) ** 2 / (
            (scalings**2).sum(axis=2) + 1e-300
        )
        advantage += (explained[0] - explained[1]) / (residuals.var() + 1e-300)
    return advantage > hyperparameters.MIN_GAIN_WITHOUT_LOG
