"""Ridge regression, with each target's penalty chosen by leave-one-out cross-validation."""

from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.data.sample_weights import normalize_weights
from episodic.preprocessing.sampling import sample_spaced_rows

PENALTIES = np.logspace(-4, 6, 21)
_MAX_LEAVE_ONE_OUT_ROWS = 5000  # for the residuals; the fit uses every row


class RidgeFit(NamedTuple):
    weights: Floats  # shape (n_targets, n_inputs)
    biases: Floats
    penalties: Floats
    residuals: Floats  # leave-one-out, with shape (n_targets, n_sampled_rows)

    @property
    def errors(self) -> Floats:
        return np.square(self.residuals).mean(axis=1)


def fit_ridge(inputs: Floats, targets: Floats, row_weights: Floats | None = None) -> RidgeFit:
    """Fit `targets` (n_targets, n_samples) to `inputs` (n_inputs, n_samples)."""
    sample_weights = normalize_weights(row_weights, inputs.shape[1])
    centres, means = (
        inputs @ sample_weights / len(sample_weights),
        targets @ sample_weights / len(sample_weights),
    )
    inputs, targets = inputs - centres[:, None], targets - means[:, None]
    inputs *= np.sqrt(sample_weights)
    targets *= np.sqrt(sample_weights)
    eigenvalues, axes = compute_principal_axes(inputs)
    projections = targets @ inputs.T @ axes

    rows = sample_spaced_rows(inputs.shape[1], _MAX_LEAVE_ONE_OUT_ROWS)
    components, left_out = axes.T @ inputs[:, rows], targets[:, rows]
    inverses = 1 / (eigenvalues + PENALTIES[:, None])
    leverages = inverses @ components**2 + sample_weights[rows] / len(sample_weights)

    def compute_residuals(penalty_indices: Ints) -> Floats:
        """Return the leave-one-out residuals with one entry of `PENALTIES` for each target."""
        residuals = left_out - (projections * inverses[penalty_indices]) @ components
        return residuals / np.maximum(1 - leverages[penalty_indices], 1e-12)

    errors = [
        np.square(compute_residuals(np.array([index]))).mean(axis=1)
        for index in range(len(PENALTIES))
    ]
    best = np.argmin(errors, axis=0)
    weights = (projections * inverses[best]) @ axes.T
    return RidgeFit(weights, means - weights @ centres, PENALTIES[best], compute_residuals(best))


def compute_principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """Return the sum of squares along each axis, and the axes with shape (n_inputs, n_axes)."""
    input_count, row_count = centred.shape
    if input_count <= row_count:
        eigenvalues, axes = np.linalg.eigh(centred @ centred.T)
        return eigenvalues.clip(0), axes
    eigenvalues, eigenvectors = np.linalg.eigh(
        centred.T @ centred
    )  # the smaller of the two matrices
    is_nonzero = eigenvalues > 1e-13 * eigenvalues[-1]
    return eigenvalues[is_nonzero], centred @ (
        eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])
    )
