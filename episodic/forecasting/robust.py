"""Robust statistics of time series. Time is the last axis, and NaN marks a missing value."""

import numpy as np
import pandas as pd
import scipy

from episodic.arrays import Floats
from episodic.forecasting import hyperparameters

EPSILON = 1e-12
_MEDIAN_WINDOW = 5  # a run of three values, or two at the end, is a level shift
_MAD_TO_STD, _TAIL_QUANTILE, _TAIL_TO_STD = 1.483, 0.9, 0.608  # for a normal distribution
_MIN_RELATIVE_SCALE = 0.01  # of the median absolute deviation, for series without noise


def compute_quantile(values: Floats, quantile: float = 0.5) -> Floats:
    """Return `np.nanquantile` over the last axis, kept with length 1, but vectorized."""
    ordered = np.sort(values, axis=-1)
    index = quantile * (np.isfinite(values).sum(axis=-1, keepdims=True) - 1).clip(0)
    low, high = (np.take_along_axis(ordered, f(index).astype(int), -1) for f in (np.floor, np.ceil))
    return low + (high - low) * (index % 1)


def pool_series(values: Floats) -> Floats:
    """Return the mean of the finite `values` over the first axis, kept with length 1."""
    counts = np.isfinite(values).sum(axis=0, keepdims=True)
    return np.nansum(values, axis=0, keepdims=True) / np.where(counts, counts, np.nan)


def subtract_running_median(values: Floats) -> Floats:
    """Return the residuals from a running median that skips missing values and mirrors the ends."""
    order = np.argsort(np.isnan(values), axis=-1, kind="stable")
    packed = np.take_along_axis(values, order, -1)
    last = (np.isfinite(values).sum(axis=-1, keepdims=True) - 1).clip(0)
    indices = np.arange(values.shape[-1]) - _MEDIAN_WINDOW // 2
    windows = [
        np.take_along_axis(packed, (last - abs(last - abs(indices + offset))).clip(0), -1)
        for offset in range(_MEDIAN_WINDOW)
    ]
    medians = np.sort(np.stack(windows, axis=-1))[..., _MEDIAN_WINDOW // 2]
    residuals = np.empty_like(values)
    np.put_along_axis(residuals, order, packed - medians, -1)
    return residuals


def compute_rolling_median(values: Floats, window: int) -> Floats:
    """Return the centred median of `window` periods, or near an end that of the nearest window."""
    medians = pd.DataFrame(values.T).rolling(window, min_periods=1).median().to_numpy().T
    ends = np.maximum(np.arange(values.shape[1]) + window // 2, window - 1)
    return np.nan_to_num(medians[:, np.minimum(ends, values.shape[1] - 1)])


def compute_spikes(values: Floats) -> Floats:
    """Return the running-median residuals of `values`, less their median slope."""
    slopes = np.nan_to_num(compute_quantile(np.diff(values, prepend=np.nan)))
    return subtract_running_median(values - slopes * np.arange(values.shape[-1]))


def compute_median_changes(values: Floats) -> Floats:
    """Return the changes of the running median less their median, or 0 at a missing value."""
    return np.nan_to_num(_compute_changes(values - compute_spikes(values), 1))


def compute_change_scale(values: Floats, lag: int = 1) -> Floats:
    """Return the robust standard deviation of the changes over `lag` periods, as (n_series, 1)."""
    changes = _compute_changes(values, lag)
    deviations = np.abs(values - compute_quantile(values))
    scale = _MAD_TO_STD * compute_quantile(np.abs(changes))
    return np.nan_to_num(scale + _MIN_RELATIVE_SCALE * compute_quantile(deviations)) + EPSILON


def _compute_changes(values: Floats, lag: int) -> Floats:
    """Return each change from the last value at least `lag` periods before, less their median."""
    changes = values - pd.DataFrame(values.T).ffill().shift(lag).to_numpy().T
    return changes - compute_quantile(changes)


def compute_outlier_weights(
    residuals: Floats, threshold: float, min_scale: Floats | float = EPSILON
) -> Floats:
    """Return weights that fall from 1 to 0 just above `threshold` robust standard deviations.

    `residuals` has shape (n_series, n_values). The scale comes from a tail quantile, so that
    frequent spikes count as ordinary noise.
    """
    sizes = np.abs(residuals)
    scale = np.maximum(_TAIL_TO_STD * compute_quantile(sizes, _TAIL_QUANTILE), min_scale)
    return (2 - np.nan_to_num(sizes / (threshold * scale)) ** 2).clip(0, 1) ** 2


def compute_shock_variances(values: Floats, cycle_length: float) -> Floats:
    """Return the extra variance of each level change, in units of an ordinary change's variance.

    `values` and the result have shape (n_series, n_periods). The result is 0 except at level
    shifts and in abnormally steep runs of a third of `cycle_length` periods.
    """
    medians, variances = values - compute_spikes(values), np.zeros(values.shape)
    for lag in {1, int(np.ceil(cycle_length / 3))}:
        scores = _compute_changes(medians, lag) / compute_change_scale(values, lag)
        scores = np.nan_to_num(np.abs(scores))
        # Hysteresis: the gradual end of a recovery belongs to the shock that it continues.
        is_shock = scipy.ndimage.binary_propagation(
            scores > hyperparameters.SHOCK_THRESHOLD,
            np.ones((1, 3)),
            (scores > hyperparameters.SHOCK_END_THRESHOLD) | np.isnan(values),
        )
        variances = np.maximum(
            variances, is_shock * (scores**2 - hyperparameters.SHOCK_END_THRESHOLD**2)
        )
    return variances


def average_blocks(values: Floats, weights: Floats, block_size: int) -> tuple[Floats, Floats]:
    """Return the weighted mean and the mean weight of blocks of periods, aligned with the end."""
    padding = (0, 0), (0, 0), (-values.shape[1] % block_size, 0)
    padded = np.pad([weights * np.nan_to_num(values), weights], padding)
    totals, masses = padded.reshape(2, len(values), -1, block_size).mean(axis=3)
    return totals / np.where(masses > 0, masses, np.nan), masses
