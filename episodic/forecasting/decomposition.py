"""Robust decomposition of series into trend, seasonal components and remainder, as in STL."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from episodic.arrays import Floats, Mask
from episodic.data.frequency import WEEK
from episodic.forecasting import hyperparameters, robust
from episodic.forecasting.seasonality import fit_holidays, fit_season
from episodic.preprocessing.time_features import Holiday, Season

_MAX_BLOCKS_PER_YEAR = 53


class Decomposition(NamedTuple):
    """Arrays have shape (n_series, n_periods)."""

    adjusted: Floats  # the values less their time-varying seasonal components
    trend: Floats
    inlier_weights: Floats  # 1 for an ordinary value, 0 for an outlier
    stable_weights: Floats  # 1 in ordinary periods, near 0 around a shock
    shocks: Floats  # as returned by `robust.compute_shock_variances`
    season_tables: list[Floats]  # the latest effects, as returned by `fit_season`


def decompose_series(
    values: Floats,
    weights: Floats,
    is_intermittent: Mask,
    times: Floats,
    seasons: Sequence[Season | Holiday],
    year_length: float,
) -> Decomposition:
    """Estimate the components by backfitting, with lower weights for outliers and shocks.

    `values` and `weights` have shape (n_series, n_periods), and `times` (n_periods,). A series
    that `is_intermittent`, of shape (n_series, 1), has no outliers: its spikes make up its mean.
    """
    first_bandwidth, *bandwidths = np.maximum(
        year_length * np.array(hyperparameters.TREND_BANDWIDTHS), 1
    )
    components = np.zeros((len(seasons), *values.shape))
    adjusted, tables = values, [np.empty(0)] * len(seasons)
    inlier_weights = stable_weights = shocks = np.ones(values.shape)
    trend = smooth_series(values, weights, first_bandwidth)
    block_size, year = get_block_size(year_length), year_length * np.ptp(times) / len(times)
    week_length = round(WEEK * year_length / year) if year else 1
    is_weekly = np.array([is_weekly_season(season) for season in seasons], dtype=bool)
    for bandwidth in bandwidths:
        for index, season in enumerate(seasons):
            level = trend
            if is_weekly[index]:  # a closure of several days is no change in the weekly pattern
                level = trend + robust.compute_rolling_median(adjusted - trend, week_length)
            adjusted = adjusted + components[index]
            residuals, weekly = adjusted - level, components[is_weekly].sum(axis=0)
            if isinstance(season, Holiday):
                fit = fit_holidays(season, times, residuals, weekly, is_intermittent)
            else:
                # Shocks are found at the scale of a year, so they do not weight shorter cycles.
                season_weights = weights * (stable_weights if season.period > year / 2 else 1)
                fit = fit_season(season, times, residuals, season_weights, weekly, is_intermittent)
            tables[index], components[index] = fit
            adjusted = adjusted - components[index]
        inlier_weights = np.where(is_intermittent, 1, _compute_inlier_weights(adjusted))
        trend_weights = weights * inlier_weights
        means, _, shocks = summarize_blocks(adjusted, trend_weights, is_intermittent, year_length)
        # The changes during a shock go straight into the trend, which smooths only the rest.
        jumps = np.cumsum((shocks > 0) * robust.compute_median_changes(means), axis=1)
        nearby = scipy.ndimage.gaussian_filter1d(shocks, bandwidths[-1] / block_size)
        shocks, jumps, nearby = np.repeat([shocks, jumps, nearby], block_size, 2)[
            ..., -len(times) :
        ]
        trend = jumps + smooth_series(adjusted - jumps, trend_weights, bandwidth)
        stable_weights = (1 + nearby) ** -2
    return Decomposition(adjusted, trend, inlier_weights, stable_weights, shocks, tables)


def is_weekly_season(season: Season | Holiday) -> bool:
    return type(season) is Season


def get_block_size(year_length: float) -> int:
    """Return how many periods the trend model averages into one observation: 7 for daily data."""
    return int(np.ceil(year_length / _MAX_BLOCKS_PER_YEAR))


def summarize_blocks(
    values: Floats, weights: Floats, is_intermittent: Mask, year_length: float
) -> tuple[Floats, Floats, Floats]:
    """Return the blocks' means, weights and shock variances, of shape (n_series, n_blocks)."""
    block_size = get_block_size(year_length)
    means, masses = robust.average_blocks(values, weights, block_size)
    shocks = robust.compute_shock_variances(means, year_length / block_size)
    typical_mass = robust.compute_quantile(np.where(masses > 0, masses, np.nan))
    return means, np.nan_to_num(masses / typical_mass).clip(max=1), shocks * ~is_intermittent


def smooth_series(values: Floats, weights: Floats, bandwidth: float) -> Floats:
    """Return a local linear regression with a Gaussian kernel of `bandwidth` periods."""
    radius = int(4 * bandwidth)
    offsets = np.arange(-radius, radius + 1)[None] / bandwidth
    centre = np.nan_to_num(robust.compute_quantile(values))

    def compute_moment(terms: Floats, power: int) -> Floats:
        kernel = np.exp(-(offsets**2) / 2) * offsets**power
        return scipy.signal.fftconvolve(terms, kernel, mode="same", axes=1)

    mass, first, second = (compute_moment(weights, power) for power in range(3))
    total, cross = (compute_moment(weights * np.nan_to_num(values - centre), p) for p in range(2))
    mass, second = mass + 1e-9, second + 1e-3 * mass + 1e-9
    return centre + (second * total - first * cross) / (mass * second - first**2)


def _compute_inlier_weights(values: Floats) -> Floats:
    """Return Hampel filter weights. A period that is an outlier across series is one in each."""
    series_weights, pooled_weights = (
        robust.compute_outlier_weights(
            robust.compute_spikes(rows),
            hyperparameters.OUTLIER_THRESHOLD,
            robust.compute_change_scale(rows),
        )
        for rows in (values, robust.pool_series(values - robust.compute_quantile(values)))
    )
    return np.minimum(series_weights, pooled_weights)
