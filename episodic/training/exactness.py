"""A test of whether a small table samples a function almost without noise.

With few rows, the trainers' priors attribute a strongly nonlinear function to noise. A Gaussian
process has no such local optimum, so its marginal likelihood decides. It makes no prediction.
"""

from enum import Enum, auto

import numpy as np
import scipy

from episodic.arrays import Floats
from episodic.data.table import Labels, Table, to_numeric

MAX_EXACT_ROWS = 300  # callers test no larger table, since the cost is cubic in the row count
_MAX_COLUMNS = 4  # in more dimensions, so few rows prove nothing
_LENGTH_SCALES = (0.15, 0.25, 0.4, 0.7, 1.2)  # in standard deviations of each column
_RIDGES = np.logspace(-6, 0, 7)[:, None]  # noise variance ÷ signal variance
_MIN_LOG_LIKELIHOOD_RATIO = 10  # against pure noise, which reaches it in under 1 table in 10,000
_MAX_NOISE, _MAX_CLASS_NOISE = 0.03, 0.003  # fractions of the target variance
_MAX_DENSE_ERROR = 0.05  # leave-one-out MSE, as a fraction of the target variance


class Exactness(Enum):
    NOISY = auto()  # or too large to test
    EXACT = auto()
    SPARSE_CLASSES = auto()  # exact, but the other rows do not determine a held-out row's class


def detect_exactness(inputs: Table, targets: Table) -> Exactness:
    """Return whether the single column of `targets` is a noise-free function of `inputs`."""
    if len(inputs.columns) > _MAX_COLUMNS or len(targets.columns) > 1:
        return Exactness.NOISY
    (target,) = targets.columns.values()
    columns = np.array([to_numeric(values) for values in (*inputs.columns.values(), target)], float)
    # Duplicates agree exactly, whatever the noise.
    columns = np.unique(columns[:, np.isfinite(columns).all(axis=0)], axis=1)
    if columns.shape[1] < 3 or not np.ptp(columns[-1]):
        return Exactness.NOISY
    if _is_truth_table(columns):
        return Exactness.EXACT
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= np.abs(columns).max(axis=1, keepdims=True) + 1e-300  # so that no square overflows
    columns /= columns.std(axis=1, keepdims=True) + 1e-300
    if _is_linear(columns):
        return Exactness.EXACT
    distances = scipy.spatial.distance.cdist(columns[:-1].T, columns[:-1].T, "sqeuclidean")
    log_likelihood_ratio, noise, error = max(
        _fit_gaussian_process(np.exp(-distances / (2 * scale**2)), columns[-1])
        for scale in _LENGTH_SCALES
    )
    is_class = isinstance(target, Labels) or len(np.unique(columns[-1])) == 2
    max_noise = _MAX_CLASS_NOISE if is_class else _MAX_NOISE
    if log_likelihood_ratio < _MIN_LOG_LIKELIHOOD_RATIO or noise > max_noise:
        return Exactness.NOISY
    return Exactness.SPARSE_CLASSES if is_class and error > _MAX_DENSE_ERROR else Exactness.EXACT


def _is_truth_table(columns: Floats) -> bool:
    """Return whether the distinct samples in `columns` define a Boolean function completely."""
    is_binary = all(len(np.unique(column)) == 2 for column in columns)
    case_count = np.unique(columns[:-1], axis=1).shape[1]
    return is_binary and columns.shape[1] == case_count == 2 ** (len(columns) - 1)


def _is_linear(columns: Floats) -> bool:
    """Return whether the last of the centred `columns` is an overdetermined sum of the others."""
    input_rank, rank = (np.linalg.matrix_rank(x, rtol=1e-9) for x in (columns[:-1], columns))
    return bool(rank == input_rank < columns.shape[1] - 1)


def _fit_gaussian_process(kernel: Floats, target: Floats) -> tuple[float, float, float]:
    """Return the log likelihood ratio, noise variance and leave-one-out MSE of the best ridge.

    `target` is standardised, and the ratio is against independent standard normal noise.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(kernel)
    projections, variances = target @ eigenvectors, eigenvalues + _RIDGES
    signal_variances = np.mean(projections**2 / variances, axis=1)
    ratios = -np.log(signal_variances[:, None] * variances).sum(axis=1) / 2
    best = ratios.argmax()
    precisions = 1 / variances[best]
    residuals = eigenvectors @ (projections * precisions) / (eigenvectors**2 @ precisions)
    return ratios[best], signal_variances[best] * _RIDGES[best, 0], np.mean(residuals**2)
