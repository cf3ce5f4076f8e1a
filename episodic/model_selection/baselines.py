"""The linear baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from episodic.arrays import Floats
from episodic.data.sample_weights import normalize_weights
from episodic.network.links import Link, Logistic, Softmax
from episodic.training.linear import LinearModel, fit_penalised, fit_ridge_regression


@dataclass(frozen=True)
class LinearBaseline:
    linear: LinearModel
    link: Link
    # For each target that is fitted as exp(output) - shift: the shift and the largest output.
    logged: Mapping[int, tuple[float, float]] = field(default_factory=dict)

    def predict(self, features: Floats) -> Floats:
        """Return (n_outputs, n_rows): values in the targets' units, or class probabilities."""
        estimates = self.link.apply(self.linear.compute_outputs(features))
        for index, (shift, limit) in self.logged.items():
            estimates[index] = np.exp(np.minimum(estimates[index], limit)) - shift
        if isinstance(self.link, Logistic):
            return np.vstack([1 - estimates, estimates])
        return estimates


def fit_linear_baseline(
    features: Floats,
    actual: Floats,
    *,
    classes: bool,
    weights: Floats | None = None,
    tries_logarithm: bool = False,
) -> LinearBaseline:
    """Fit the equivalent of `RidgeCV(alpha_per_target=True)` or `LogisticRegression()`.

    `features` has shape (n_features, n_rows), and `actual` (n_outputs, n_rows), one-hot for
    classes.
    """
    if not classes and tries_logarithm:
        return _fit_raw_or_logged(features, actual, normalize_weights(weights, actual.shape[1]))
    if not classes:
        return LinearBaseline(fit_ridge_regression(features, actual, weights), Link())
    link, targets = (Logistic(), actual[1:]) if len(actual) == 2 else (Softmax(), actual)
    return LinearBaseline(
        fit_penalised(features, targets, link, penalty=1, row_weights=weights), link
    )


def _fit_raw_or_logged(features: Floats, actual: Floats, weights: Floats) -> LinearBaseline:
    """Fit each target and its logarithm, and keep the fit with the lower error in raw units."""
    indices = np.flatnonzero((actual.min(axis=1) >= 0) & actual.any(axis=1)).tolist()
    shifts = [0.0 if actual[index].all() else 0.03 * actual[index].mean() for index in indices]
    logs = [np.log(actual[index] + shift) for index, shift in zip(indices, shifts, strict=True)]
    ridge = fit_ridge_regression(features, np.vstack([actual, *logs]), weights)
    outputs, logged = ridge.compute_outputs(features), {}
    for row, (index, shift) in enumerate(zip(indices, shifts, strict=True), start=len(actual)):
        limit = float(np.log(2 * actual[index].max() + shift))
        exponentials = np.exp(np.minimum(outputs[row], limit))
        smearing = weights @ (actual[index] + shift) / (weights @ exponentials)
        raw_error, log_error = (
            np.square([outputs[index], smearing * exponentials - shift] - actual[index]) @ weights
        )
        if log_error < raw_error:
            ridge.weights[index] = ridge.weights[row]
            ridge.biases[index] = ridge.biases[row] + np.log(smearing)
            logged[index] = shift, limit
    linear = LinearModel(ridge.weights[: len(actual)], ridge.biases[: len(actual)])
    return LinearBaseline(linear, Link(), logged)
