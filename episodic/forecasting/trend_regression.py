"""Least-squares regression of each series on a piecewise-linear trend and seasonal dummies."""

from collections.abc import Sequence

import numpy as np
import scipy  # its submodules load on first use

from episodic.arrays import Floats, Ints

_PENALTY = 0.03  # only large enough to determine a knot without rows, such as one within a gap
_RIDGE, _RIDGE_ITERATIONS = 2, 4


class TrendRegression:
    """A level for each series and knot, and an effect for each slot of each season.

    `positions` are the rows' times in knot spacings from the first knot. It, `series`, `weights`
    and each array in `slots` have shape (n_rows,).
    """

    def __init__(
        self,
        positions: Floats,
        knot_count: int,
        series: Ints,
        slots: Sequence[Ints],
        weights: Floats,
    ) -> None:
        self.weights = weights
        self.shape = int(series.max()) + 1, knot_count
        rows, left = np.arange(len(positions)), np.minimum(positions.astype(int), knot_count - 2)
        fractions, columns = positions - left, series * knot_count + left
        splines = scipy.sparse.csr_array(
            (np.r_[1 - fractions, fractions], (np.r_[rows, rows], np.r_[columns, columns + 1])),
            shape=(len(rows), self.shape[0] * knot_count),
        )
        dummies = [scipy.sparse.csr_array((np.ones(len(rows)), (rows, slot))) for slot in slots]
        self.basis = scipy.sparse.hstack([splines, *dummies], format="csr")
        first, second = (np.diff(np.eye(knot_count), order, axis=0) for order in (1, 2))
        roughness = scipy.sparse.kron(
            scipy.sparse.eye(self.shape[0]), second.T @ second + 0.01 * first.T @ first
        )
        penalty = scipy.sparse.block_diag(
            [roughness, *(scipy.sparse.eye(block.shape[1]) for block in dummies)]
        )
        self.solve = scipy.sparse.linalg.splu(
            (self.basis.T * weights @ self.basis + _PENALTY * penalty).tocsc()
        ).solve

    def _fit_coefficients(self, values: Floats) -> Floats:
        return self.solve(self.basis.T @ (self.weights * values))

    def fit_levels(self, values: Floats) -> Floats:
        """Return the trend of the rows' `values`, with shape (n_series, n_knots)."""
        return self._fit_coefficients(values)[: np.prod(self.shape)].reshape(self.shape)

    def compute_residuals(self, values: Floats) -> Floats:
        """Return the rows' `values` less their fitted trend and seasons."""
        values = values - values.mean()
        return values - self.basis @ self._fit_coefficients(values)

    def remove_effects(self, covariates: Floats, targets: Floats) -> Floats:
        """Return `targets`, of shape (n_outputs, n_rows), less the covariates' linear effects.

        `covariates` has shape (n_features, n_rows). The ridge regression is on residuals from
        trend and seasons, so a covariate that only shares a trend with a target gets no effect.
        """
        covariates = covariates - covariates.mean(axis=1, keepdims=True)
        design = np.array(list(map(self.compute_residuals, covariates))).reshape(covariates.shape)
        design *= np.sqrt(self.weights)
        gram, squared_norms = design @ design.T, np.square(covariates).sum(axis=1) + 1e-9
        adjusted = []
        for target in targets:
            response = residuals = np.sqrt(self.weights) * self.compute_residuals(target)
            # The penalty is proportional to the residual variance, so an exact sum is not shrunk.
            for _ in range(_RIDGE_ITERATIONS):
                noise = np.mean(residuals**2) / (target.var() or 1)
                ridge = (1e-12 + _RIDGE * noise * len(covariates) / len(target)) * squared_norms
                effects = np.linalg.solve(gram + np.diag(ridge), design @ response)
                residuals = response - effects @ design
            adjusted.append(target - effects @ covariates)
        return np.array(adjusted)
