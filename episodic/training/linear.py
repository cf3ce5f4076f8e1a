"""Ridge and logistic regression on all inputs, for any number of outputs."""

from typing import NamedTuple

import numpy as np
import scipy

from episodic.arrays import Floats
from episodic.data.sample_weights import normalize_weights
from episodic.network.links import Link
from episodic.preprocessing.ridge import compute_principal_axes, fit_ridge
from episodic.preprocessing.sampling import sample_spaced_rows

MAX_AXES = 1500  # the eigendecomposition is cubic in the axis count
MAX_ROWS = 100_000  # sample size of an iterative fit
_BIAS_PENALTY = 1e-4  # only so that a class without rows has a finite bias
_STEPS, _INNER_STEPS = 30, 25  # maximum Newton and conjugate-gradient iterations
_INNER_TOLERANCE = 0.14  # relative residual norm at which conjugate gradients stop
_MIN_GAIN = 1e-6  # convergence threshold on the predicted relative loss reduction


class LinearModel(NamedTuple):
    weights: Floats  # shape (n_outputs, n_inputs)
    biases: Floats

    def compute_outputs(self, inputs: Floats) -> Floats:
        """Return the outputs for `inputs`, of shape (n_outputs, n_samples)."""
        return self.weights @ inputs + self.biases[:, None]


def fit_ridge_regression(
    inputs: Floats, targets: Floats, row_weights: Floats | None = None
) -> LinearModel:
    """Return a ridge fit. Above `MAX_AXES` rows and inputs, a sample selects the penalties."""
    if min(inputs.shape) <= MAX_AXES:
        ridge = fit_ridge(inputs, targets, row_weights)
        return LinearModel(ridge.weights, ridge.biases)
    rows = sample_spaced_rows(inputs.shape[1], MAX_AXES)
    penalties = fit_ridge(inputs[:, rows], targets[:, rows]).penalties
    means = targets.mean(axis=1, keepdims=True, dtype=float)
    deviations = targets.std(axis=1, keepdims=True, dtype=float) + 1e-300  # equalises convergence
    standardised_fit = fit_penalised(
        inputs, (targets - means) / deviations, Link(), penalties[:, None], 0, row_weights
    )
    return LinearModel(
        deviations * standardised_fit.weights,
        deviations[:, 0] * standardised_fit.biases + means[:, 0],
    )


def fit_penalised(
    inputs: Floats,
    targets: Floats,
    link: Link,
    penalty: Floats | float | None,
    offset: Floats | float = 0.0,
    row_weights: Floats | None = None,
) -> LinearModel:
    """Return the linear term that, added to `offset`, minimises loss + penalty × ‖weights‖².

    If `penalty` is None, it is estimated by MacKay's evidence approximation.
    """
    rows = sample_spaced_rows(inputs.shape[1], MAX_ROWS)
    sample_weights = normalize_weights(row_weights, inputs.shape[1])[rows]
    inputs, targets, offset = (
        array.take(rows, axis=1)
        for array in (inputs, targets, np.broadcast_to(offset, targets.shape))
    )
    centres = inputs.mean(axis=1, dtype=float)
    centred = inputs - centres[:, None]
    if min(inputs.shape) > MAX_AXES:
        solution = _run_newton(centred, targets, link, penalty, offset, sample_weights)
        weights = solution[:, 1:]
    else:  # the Hessian is nearly diagonal in the principal axes, so few iterations suffice
        axes = compute_principal_axes(centred)[1]
        solution = _run_newton(axes.T @ centred, targets, link, penalty, offset, sample_weights)
        weights = solution[:, 1:] @ axes.T
    return LinearModel(weights, solution[:, 0] - weights @ centres)


def _run_newton(
    inputs: Floats,
    targets: Floats,
    link: Link,
    penalty: Floats | float | None,
    offset: Floats,
    sample_weights: Floats,
) -> Floats:
    """Return each output's [bias, weights] by Newton's method, shape (n_outputs, 1 + n_inputs)."""
    inputs = np.vstack([np.ones(inputs.shape[1]), inputs])
    squares = inputs**2
    float32_inputs = (inputs * np.sqrt(sample_weights)).astype(np.float32)  # for Hessian products
    weights, outputs = np.zeros((len(targets), len(inputs))), offset.astype(float)
    decay = np.full(weights.shape, _BIAS_PENALTY)
    decay[:, 1:] = 1.0 if penalty is None else penalty

    def compute_objective(outputs: Floats, weights: Floats) -> float:
        return float(
            link.compute_losses(outputs, targets) @ sample_weights + np.vdot(decay, weights**2)
        )

    for step in range(_STEPS):
        estimates = link.apply(outputs)
        curvatures = sample_weights * link.compute_derivatives(estimates) @ squares.T
        if penalty is None and step:
            effective_parameters = (curvatures / (curvatures + decay))[:, 1:].sum()
            effective_parameters = min(effective_parameters, targets.size / 2)
            decay[:, 1:] = (effective_parameters + 1) / (np.square(weights[:, 1:]).sum() + 1e-3)
        gradient = sample_weights * (estimates - targets) @ inputs.T + decay * weights
        newton_step = _solve_newton_step(
            float32_inputs, link, estimates, gradient, decay, curvatures + decay
        )
        change, current_objective = newton_step @ inputs, compute_objective(outputs, weights)
        if np.vdot(newton_step, gradient) <= _MIN_GAIN * current_objective:
            return weights - newton_step
        for step_size in 0.5 ** np.arange(20):
            if (
                compute_objective(outputs - step_size * change, weights - step_size * newton_step)
                < current_objective
            ):
                break
        outputs, weights = outputs - step_size * change, weights - step_size * newton_step
    return weights


def _solve_newton_step(
    inputs: Floats, link: Link, estimates: Floats, gradient: Floats, decay: Floats, diagonal: Floats
) -> Floats:
    """Return an approximate Hessian⁻¹ × `gradient`, by matrix-free conjugate gradients."""

    def multiply_hessian(vector: Floats) -> Floats:
        direction = vector.reshape(gradient.shape)
        response = link.apply_jacobian(estimates, direction.astype(inputs.dtype) @ inputs)
        return np.ravel(response.astype(inputs.dtype) @ inputs.T + decay * direction)

    scales = diagonal.ravel() ** -0.5  # symmetric Jacobi preconditioning
    hessian = scipy.sparse.linalg.LinearOperator(
        (gradient.size,) * 2, lambda vector: scales * multiply_hessian(scales * vector), dtype=float
    )
    solution, _ = scipy.sparse.linalg.cg(
        hessian, scales * gradient.ravel(), rtol=_INNER_TOLERANCE, maxiter=_INNER_STEPS
    )
    return np.reshape(scales * solution, gradient.shape)
