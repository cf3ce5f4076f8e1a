"""Selection of a logarithmic target transform, by linear fits."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Labels, Table
from episodic.preprocessing import hyperparameters
from episodic.preprocessing.ridge import fit_ridge
from episodic.preprocessing.scaling import round_to_spread

_SAMPLE_SIZE, _MAX_TERMS, _MAX_LEVELS = 2000, 500, 20  # limits of one fit
_EXACT_FIT = 1e-3  # residual spread ÷ target spread


def select_log_origins(inputs: Table, targets: Floats) -> list[float | None]:
    """Return for each target y the origin that makes log(y - origin) the better fit, or None."""
    rows = slice(None, None, 1 + len(inputs) // _SAMPLE_SIZE)
    candidates = [_list_candidate_origins(target, target[rows]) for target in targets]
    if not any(candidates):
        return [None] * len(targets)
    terms = np.array(
        list(islice(_iter_regression_terms(inputs[rows]), _MAX_TERMS + 1)), dtype=float
    )
    if not 0 < len(terms) <= _MAX_TERMS:
        return [None] * len(targets)

    # Every transform of every target shares one fit.
    transformed = [
        np.array([target, *(np.log(target - origin) for origin in origins)])
        for target, origins in zip(targets[:, rows], candidates, strict=True)
    ]
    all_residuals = fit_ridge(terms, np.vstack(transformed)).residuals
    residuals = np.split(
        all_residuals,
        np.cumsum([len(rows_of_target) for rows_of_target in transformed[:-1]], dtype=int),
    )
    return list(map(_select_best_origin, candidates, transformed, residuals))


def _list_candidate_origins(target: Floats, sample: Floats) -> list[float]:
    """Return a distant origin, then 0 or, if `target` contains 0, one just below it."""
    lowest, mean = target.min(), sample.mean()
    if lowest < 0 or sample.std() <= hyperparameters.MIN_VARIATION * mean:
        return []
    # The Box-Cox likelihood assumes a density: a point mass at the minimum would inflate it.
    counts = np.unique(sample, return_counts=True)[1]
    is_inflated = counts[0] > hyperparameters.MAX_FRACTION_AT_MINIMUM * len(sample)
    if is_inflated or len(counts) < hyperparameters.MIN_VALUES_TO_LOG:
        return []
    near, far = (-round_to_spread(fraction * mean, fraction * mean, 2) for fraction in (0.03, 0.25))
    return [far, 0.0 if lowest > 0 else near]


def _iter_regression_terms(inputs: Table) -> Iterator[Floats]:
    """Yield indicators, numbers and their logarithms, so that sums and products fit exactly."""
    for values in inputs.columns.values():
        if isinstance(values, Labels):
            levels = values.factorize_levels()[0]
            yield from (levels == level for level in np.argsort(-np.bincount(levels))[:_MAX_LEVELS])
            continue
        known = values[~np.isnan(values)]
        if len(known) == 0 or known.std() == 0:
            continue
        filled = np.where(np.isnan(values), known.mean(), values)
        yield filled / filled.std()
        if known.min() >= 0 and len(np.unique(known)) > 2:
            logs = np.log(filled if known.min() > 0 else filled + known.mean() / 10)
            yield logs / (logs.std() or 1)


def _select_best_origin(
    origins: list[float], transformed: Floats, residuals: Floats
) -> float | None:
    """Return the origin with a clearly higher Box-Cox likelihood and no larger raw error."""
    target, raw_residuals = transformed[0], residuals[0]
    best_origin, best_spread = None, raw_residuals.std()
    if best_spread < _EXACT_FIT * target.std():
        return None
    max_error = np.linalg.norm(np.maximum(target - raw_residuals, 0) - target)
    for origin, logs, log_residuals in zip(origins, transformed[1:], residuals[1:], strict=True):
        spread = log_residuals.std() * np.exp(logs.mean())
        fitted = np.exp(
            np.minimum(
                logs - log_residuals, np.log(hyperparameters.HEADROOM * target.max() - origin)
            )
        )
        error = np.linalg.norm(fitted * (target - origin).sum() / fitted.sum() + origin - target)
        if spread < hyperparameters.MAX_LOG_ERROR_RATIO * best_spread and error < max_error:
            best_origin, best_spread = origin, spread
            max_error = min(max_error, hyperparameters.TIE_ERROR_RATIO * error)
    return best_origin


def fit_linear_residuals(inputs: Table, targets: Floats) -> tuple[Floats, Floats]:
    """Return a sample of `targets` and its residuals, each of shape (n_targets, n_samples)."""
    rows = slice(None, None, 1 + len(inputs) // _SAMPLE_SIZE)
    sample = targets[:, rows]
    terms = np.array(
        list(islice(_iter_regression_terms(inputs[rows]), _MAX_TERMS // 5)), dtype=float
    )
    if not len(terms):
        return sample, sample - sample.mean(axis=1, keepdims=True)
    return sample, fit_ridge(terms, sample).residuals
