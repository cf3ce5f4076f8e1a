"""Error metrics. Each takes one target's predicted and actual matrices, and the row weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Kind


def _compute_weighted_mean(values: Floats, weights: Floats) -> float:
    return float(np.average(values.ravel(), weights=weights))


def compute_squared_errors(predicted: Floats, actual: Floats) -> Floats:
    return np.square(predicted - actual).sum(axis=0)


def compute_log_losses(predicted: Floats, actual: Floats) -> Floats:
    return -np.log(np.maximum((predicted * actual).sum(axis=0), 1e-15))


def compute_rmse(predicted: Floats, actual: Floats, weights: Floats) -> float:
    return float(
        np.sqrt(_compute_weighted_mean(compute_squared_errors(predicted, actual), weights))
    )


def compute_mae(predicted: Floats, actual: Floats, weights: Floats) -> float:
    return _compute_weighted_mean(np.abs(predicted - actual), weights)


def compute_relative_mae(predicted: Floats, actual: Floats, weights: Floats) -> float:
    """Return the MAE divided by the mean absolute value of `actual`."""
    return compute_mae(predicted, actual, weights) / (
        _compute_weighted_mean(np.abs(actual), weights) or np.nan
    )


def compute_r2(predicted: Floats, actual: Floats, weights: Floats) -> float:
    if not np.ptp(actual):
        return np.nan
    variance = _compute_weighted_mean(
        np.square(actual - _compute_weighted_mean(actual, weights)), weights
    )
    return 1 - compute_rmse(predicted, actual, weights) ** 2 / (variance or np.nan)


def compute_log_loss(predicted: Floats, actual: Floats, weights: Floats) -> float:
    return _compute_weighted_mean(compute_log_losses(predicted, actual), weights)


def compute_accuracy(predicted: Floats, actual: Floats, weights: Floats) -> float:
    return _compute_weighted_mean(predicted.argmax(axis=0) == actual.argmax(axis=0), weights)


def compute_auc(predicted: Floats, actual: Floats, weights: Floats) -> float:
    """Return the one-versus-rest AUC, averaged over the classes by their total weight."""
    wins = total_weight = 0.0
    for scores, indicators in zip(predicted, actual, strict=True):
        ranks = np.unique(scores, return_inverse=True)[1]
        positives, negatives = (
            np.bincount(ranks, weights * indicators),
            np.bincount(ranks, weights * (1 - indicators)),
        )
        if positives.any() and negatives.any():
            wins += (
                positives @ (negatives.cumsum() - negatives / 2) / negatives.sum()
            )  # a tie is half a win
            total_weight += positives.sum()
    return float(wins / (total_weight or np.nan))


class Metric(NamedTuple):
    title: str
    compute: Callable[[Floats, Floats, Floats], float] | None = None
    kind: Kind = Kind.NUMBER  # of the targets that it applies to
    number_format: str | None = None  # by default, chosen by magnitude


METRICS = {
    "mae": Metric("Typical error (MAE)", compute_mae),
    "relative_mae": Metric("Typical error in percent", compute_relative_mae, number_format="0.0%"),
    "rmse": Metric("RMSE", compute_rmse),
    "rmse_known": Metric("RMSE for known groups"),
    "rmse_trimmed": Metric("RMSE without the worst rows"),
    "rmse_without_suspects": Metric("RMSE without suspect inputs"),
    "r2": Metric("R²", compute_r2, number_format="0.000"),
    "coverage": Metric("Inside the 90% interval", number_format="0.0%"),
    "accuracy": Metric("Accuracy", compute_accuracy, Kind.CATEGORY, number_format="0.0%"),
    "log_loss": Metric("Log loss", compute_log_loss, Kind.CATEGORY),
    "log_loss_known": Metric("Log loss for known groups", kind=Kind.CATEGORY),
    "log_loss_without_suspects": Metric("Log loss without suspect inputs", kind=Kind.CATEGORY),
    "accuracy_without_suspects": Metric(
        "Accuracy without suspect inputs", kind=Kind.CATEGORY, number_format="0.0%"
    ),
    "auc": Metric("AUC", compute_auc, Kind.CATEGORY, "0.000"),
}
# Models are compared with the baselines on these.
PRIMARY_METRIC = {Kind.NUMBER: "rmse", Kind.CATEGORY: "log_loss"}
# The per-row losses that the primary metrics average.
ROW_LOSSES = {Kind.NUMBER: compute_squared_errors, Kind.CATEGORY: compute_log_losses}
