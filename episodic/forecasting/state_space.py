"""Trend forecasts: a Bayesian average of structural time series models, fitted by Kalman filter.

Each model is white noise plus a state of four components: a random-walk level, a mean-reverting
slope, a constant drift and a transient AR(1) term. The models differ in the components' variances.
"""

from itertools import product

import numpy as np
import scipy

from episodic.arrays import Floats, Mask
from episodic.forecasting import hyperparameters, robust

_LEVEL, _TRANSIENT, _SLOPE, _DRIFT = range(4)
_DIFFUSE_VARIANCE = 1e8
_MAX_EXPONENT = 50
_BATCH_SIZE = 64  # series; keeps the covariances in the CPU cache


def forecast_trend(
    values: Floats,
    weights: Floats,
    shocks: Floats,
    is_intermittent: Mask,
    year_length: float,
    horizons: Floats,
    log_spread: float,
) -> Floats:
    """Return the forecasts of seasonally adjusted `values`, of shape (n_series, n_horizons).

    `values`, `weights` and the `shocks` variances have shape (n_series, n_periods). `year_length`
    and `horizons` are in periods. If `log_spread` is not 0, `values * log_spread` are logarithms,
    and linear growth in the original units is averaged with exponential growth.
    """
    centre = np.nan_to_num(robust.compute_quantile(values))
    forms = np.nan_to_num(values - centre)[None]
    error_scales = np.ones(forms.shape)
    if log_spread:
        # Relative errors in the original units compare with errors in the logarithms.
        error_scales = np.vstack([error_scales, np.exp(-forms * log_spread)])
        forms = np.vstack([forms, np.expm1(forms * log_spread) / log_spread])
    variances, drift_dampings, log_prior = _build_models(year_length)
    batches = [
        _run_kalman_filter(
            forms[:, rows],
            error_scales[:, rows],
            weights[rows],
            shocks[rows],
            variances,
            year_length,
        )
        for rows in np.array_split(np.arange(len(values)), 1 + len(values) // _BATCH_SIZE)
    ]
    states, log_likelihoods = (np.concatenate(arrays, -1) for arrays in zip(*batches, strict=True))
    # A single series is short, so the mean evidence of all series counts as much as its own.
    evidence = (log_likelihoods.T + robust.pool_series(log_likelihoods.T)).T / 2
    power = hyperparameters.LIKELIHOOD_POWER / year_length**hyperparameters.FREQUENCY_POWER
    scores = power * evidence + log_prior[:, None]
    # A run of zeros is weak evidence of a trend, so an intermittent series prefers a fixed level.
    log_signal_ratios = np.log(variances[:4].sum(axis=0) / variances[4])[:, None]
    scores -= hyperparameters.INTERMITTENT_PENALTY * log_signal_ratios * is_intermittent.T
    loadings = _compute_loadings(drift_dampings, horizons / year_length)
    posterior = scipy.special.softmax(scores, axis=1)
    forecasts = np.tensordot(states * posterior, loadings, ([0, 2], [0, 1]))
    if not log_spread:
        return centre + forecasts[0]
    form_scores = scipy.special.logsumexp(scores, axis=1)[..., None]
    linear_share = scipy.special.expit(
        hyperparameters.FORM_POWER * (form_scores[1] - form_scores[0])
        + hyperparameters.LINEAR_LOG_ODDS
    )
    exponential = np.exp((forecasts[0] * log_spread).clip(-_MAX_EXPONENT, _MAX_EXPONENT))
    linear = np.maximum(1 + forecasts[1] * log_spread, exponential / 2)
    return centre + np.log(linear_share * linear + (1 - linear_share) * exponential) / log_spread


def _compute_loadings(drift_dampings: Floats, years: Floats) -> Floats:
    """Return each state component's effect after `years`, with shape (4, n_models, n_horizons)."""
    slope, drift = (
        (damping**years - 1) / np.log(damping)
        for damping in (hyperparameters.SLOPE_DAMPING, drift_dampings[:, None])
    )
    return np.array(
        np.broadcast_arrays(1, hyperparameters.TRANSIENT_PERSISTENCE**years, slope, drift)
    )


def _build_models(year_length: float) -> tuple[Floats, Floats, Floats]:
    """Return the variances, of shape (5, n_models), and each model's drift damping and log prior.

    The rows are the four state components and the noise, scaled so that the change from one
    period to the next has a variance near 1. The level's variance is that of a year's change.
    """
    priors = (
        hyperparameters.LEVEL_PRIOR,
        hyperparameters.TRANSIENT_PRIOR,
        hyperparameters.SLOPE_PRIOR,
        hyperparameters.DRIFT_PRIOR,
    )
    level, transient, slope, drift = np.array(list(product(*priors))).T
    log_prior = np.sum(list(product(*(prior.values() for prior in priors))), axis=1)
    transient, annual = transient * (1 + level), level + 1 / year_length
    variances = np.array([level, transient, slope * annual, drift * annual, np.ones(len(level))])
    dampings = np.where(
        drift == drift.max(), hyperparameters.STEADY_DRIFT_DAMPING, hyperparameters.DRIFT_DAMPING
    )
    return variances / (2 + (level + 2 * transient) / year_length), dampings, log_prior


def _run_kalman_filter(
    values: Floats,
    error_scales: Floats,
    weights: Floats,
    shocks: Floats,
    variances: Floats,
    year_length: float,
) -> tuple[Floats, Floats]:
    """Return the final states and the log likelihoods, with the overall variance profiled out.

    `values` and `error_scales` have shape (n_forms, n_series, n_periods). The log likelihoods have
    shape (n_forms, n_models, n_series), and the states have a further first axis of length 4.
    """
    decay = np.array(
        [1, hyperparameters.TRANSIENT_PERSISTENCE, hyperparameters.SLOPE_PERSISTENCE, 1]
    )
    decay **= 1 / year_length
    transition = np.diag(decay)
    transition[_LEVEL, [_SLOPE, _DRIFT]] = 1 / year_length
    covariance_transition = np.kron(transition, transition)
    process_noise = (variances[:4] * (1 - decay[:, None] ** 2))[..., None]
    process_noise[_LEVEL, :, 0] = variances[_LEVEL] / year_length

    shape, diagonal = (variances.shape[1], len(weights)), np.arange(4)
    states, covariances = np.zeros((4, len(values), *shape)), np.zeros((4, 4, *shape))
    covariances[diagonal, diagonal] = variances[:4, :, None]
    covariances[_LEVEL, _LEVEL] = _DIFFUSE_VARIANCE
    squared_errors, log_determinants = np.zeros(states.shape[1:]), np.zeros(shape)
    ages = np.arange(weights.shape[1])[::-1] / year_length
    is_predicted = (weights > 0).cumsum(axis=1) > 1  # the first value only sets the level
    counts = weights * is_predicted * 0.5 ** (ages / hyperparameters.LIKELIHOOD_HALF_LIFE)
    for period in range(values.shape[2]):
        weight, count = weights[:, period], counts[:, period]
        states = (transition @ states.reshape(4, -1)).reshape(states.shape)
        covariances = (covariance_transition @ covariances.reshape(16, -1)).reshape(4, 4, *shape)
        covariances.reshape(16, *shape)[::5] += process_noise
        covariances[_LEVEL, _LEVEL] += shocks[:, period]
        cross = covariances[_LEVEL] + covariances[_TRANSIENT]
        noise = variances[4, :, None] + 1 / (weight + robust.EPSILON**2) - 1
        variance = cross[_LEVEL] + cross[_TRANSIENT] + noise
        errors = values[:, None, :, period] - states[_LEVEL] - states[_TRANSIENT]
        gains = cross / variance
        states += gains[:, None] * errors
        covariances -= gains[:, None] * cross
        squared_errors += count / variance * (errors * error_scales[:, None, :, period]) ** 2
        log_determinants += count * np.log(variance)
    deviances = counts.sum(axis=1) * np.log(squared_errors + robust.EPSILON**2) + log_determinants
    return states, -deviances / 2
