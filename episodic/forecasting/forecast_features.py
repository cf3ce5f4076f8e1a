"""Fitting the trend and season tables that the layers add to their outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Mask
from episodic.data.frequency import DAY, YEAR
from episodic.data.privacy import MIN_ROWS
from episodic.data.table import Kind, Table
from episodic.data.time_index import TimeIndex
from episodic.forecasting import hyperparameters, robust
from episodic.forecasting.decomposition import (
    Decomposition,
    decompose_series,
    get_block_size,
    is_weekly_season,
    summarize_blocks,
)
from episodic.forecasting.holiday_calendar import build_holiday_feature
from episodic.forecasting.seasonality import list_seasons
from episodic.forecasting.state_space import forecast_trend
from episodic.forecasting.trend_regression import TrendRegression
from episodic.preprocessing.features import CategoryEffect
from episodic.preprocessing.time_features import (
    Holiday,
    Season,
    TimeFeature,
    Trend,
    WeekdayOfMonth,
    YearSeason,
    build_series_names,
)

_DIGITS = 6
_ROWS_PER_COEFFICIENT = 15
_MAX_CELLS_FOR_HINGES = 2_000_000
_MAX_PAST_KNOTS = 60
_FUTURE_KNOTS = 8  # after these, the trend is constant
_MIN_KNOT_PERIODS = 4
_MAX_FILTER_BLOCKS = 260
_MIN_RELATIVE_WEIGHT = 0.1  # of a period, to the median of its series
_ISOLATED_OUTLIERS = 3  # in each direction, that are not expected to recur
_INTERMITTENT_SHARE = 0.4  # of a series' values that equal its minimum; above two days in seven


class ForecastFit(NamedTuple):
    features: list[TimeFeature]
    # Shape (n_outputs, n_rows): the targets without outliers, shocks and past seasonal patterns,
    # which the layers would otherwise learn and add to the forecast.
    targets: Floats
    partial_period: float | None  # the time of the last period, if that is a low outlier
    shock_times: Floats  # of the periods with an extreme shock in most series, and a partial one


class _SeriesGrid:
    """The mapping between a table's dated rows and arrays of shape (n_series, n_periods)."""

    def __init__(
        self, timeline: TimeIndex, table: Table, weights: Floats, country: str | None = None
    ) -> None:
        assert timeline.step
        self.timeline = timeline
        self.is_dated = ~np.isnan(timeline.get_times(table))
        table, self.step = table[self.is_dated], timeline.step.length
        times, self.periods = timeline.get_times(table), timeline.get_period_indices(table)
        self.series, self.names = build_series_names(table, timeline.series).factorize_levels()
        periods, first_rows = np.unique(self.periods, return_index=True)
        first_time = times[first_rows[:1]]
        self.times = np.r_[
            first_time, timeline.step.generate_next_times(first_time, int(periods[-1]))
        ]
        self.times[periods] = times[first_rows]
        self.row_weights = weights[self.is_dated]
        self.weights = self._sum_cells(self.row_weights)
        # Running medians ignore weights, so a period of negligible weight must count as absent.
        medians = robust.compute_quantile(np.where(self.weights > 0, self.weights, np.nan))
        self.weights *= self.weights >= _MIN_RELATIVE_WEIGHT * medians

        last, span = float(times.max()), float(np.ptp(times)) or self.step
        self.seasons = list_seasons(timeline, float(times.min()), span)
        year = _get_year_duration(self.seasons, self.step, span, timeline.dated)
        self.year_length = year / self.step
        spacing = max(year, _MIN_KNOT_PERIODS * self.step)
        spacing *= float(np.ceil(span / spacing / _MAX_PAST_KNOTS))
        past_knots = int(np.ceil(span / spacing))
        first = last - past_knots * spacing
        self.trend = Trend(
            timeline.column, 0, (), (), (), first, spacing, past_knots + _FUTURE_KNOTS, last
        )
        self.positions, self.knot_count = (times - first) / spacing, past_knots + 1
        self.row_times = times
        self.components: list[Season | Holiday] = [*self.seasons]
        if country and (holiday := build_holiday_feature(timeline, self.times, country)).dates:
            # Fitted before the daily annual seasons, which would otherwise absorb fixed holidays.
            index = (
                sum(map(is_weekly_season, self.seasons)) if self.step <= DAY else len(self.seasons)
            )
            self.components.insert(index, holiday)

    def build_regression(
        self, seasons: Sequence[Season], factors: Floats | float = 1
    ) -> TrendRegression:
        """Return a least-squares model of the rows, with the trend's knots and `seasons`."""
        slots = [
            _coarsen_season(season).compute_slots(self.row_times)
            for season in seasons
            if not isinstance(season, WeekdayOfMonth)
        ]
        return TrendRegression(
            self.positions, self.knot_count, self.series, slots, factors * self.row_weights
        )

    def _sum_cells(self, values: Floats) -> Floats:
        shape = len(self.names), len(self.times)
        cells = self.series * shape[1] + self.periods
        return np.bincount(cells, values, shape[0] * shape[1]).astype(float).reshape(shape)

    def to_grid(self, values: Floats) -> Floats:
        """Return the weighted mean of the rows' `values` in each cell, or NaN without rows."""
        masses = np.where(self.weights > 0, self.weights, np.nan)
        return self._sum_cells(self.row_weights * values) / masses

    def decompose(self, values: Floats, is_intermittent: Mask) -> Decomposition:
        grid = self.to_grid(values)
        return decompose_series(
            grid, self.weights, is_intermittent, self.times, self.components, self.year_length
        )

    def remove_effects(self, covariates: Floats, target: Floats, is_intermittent: Mask) -> Floats:
        """Return `target`, of shape (n_rows,), less the linear effects of the `covariates`.

        The first estimate only serves to find the shocks and each series' own seasons.
        """
        if not len(covariates):
            return target
        values = self.build_regression(self.seasons).remove_effects(covariates, target[None])[0]
        parts, cells = self.decompose(values, is_intermittent), (self.series, self.periods)
        seasonal = np.nan_to_num(self.to_grid(values) - parts.adjusted)[cells]
        factors = (parts.inlier_weights * parts.stable_weights)[cells]
        regression = self.build_regression(self.seasons, factors)
        return regression.remove_effects(covariates, (target - seasonal)[None])[0] + seasonal

    def find_intermittent_series(self, target: Floats) -> Mask:
        """Return whether each series is often at its minimum, with shape (n_series, 1)."""
        grid = self.to_grid(target)
        is_minimum = grid <= robust.compute_quantile(grid, 0) + 1e-9
        return (
            is_minimum.sum(1, keepdims=True)
            > _INTERMITTENT_SHARE * (self.weights > 0).sum(1)[:, None]
        )

    def fit_levels(self, parts: Decomposition, is_intermittent: Mask, log_spread: float) -> Floats:
        """Return the trend at each knot, past and future, with shape (n_series, n_knots)."""
        weights, block_size = self.weights * parts.inlier_weights, get_block_size(self.year_length)
        blocks = summarize_blocks(parts.adjusted, weights, is_intermittent, self.year_length)
        means, masses, shocks = (array[:, -_MAX_FILTER_BLOCKS:] for array in blocks)
        # The knots are fitted to the forecast path, with most weight on the nearest periods.
        positions = np.arange(1, 12 * _FUTURE_KNOTS + 1) / 12
        horizons = positions * self.trend.spacing / self.step + (block_size - 1) / 2
        path = forecast_trend(
            means,
            masses,
            shocks,
            is_intermittent,
            self.year_length / block_size,
            horizons / block_size,
            log_spread,
        )
        basis = np.maximum(1 - np.abs(positions[:, None] - np.arange(_FUTURE_KNOTS + 1)), 0)
        future = np.linalg.lstsq(basis, path.T)[0].T
        past = self.build_regression([]).fit_levels(parts.trend[self.series, self.periods])
        # A series that ended before the filtered blocks keeps its last level.
        future = np.where(masses.any(axis=1, keepdims=True), future, past[:, -1:])
        return np.column_stack([past[:, :-1], future]) + _compute_outlier_mean(parts)

    def fill_table(self, feature: TimeFeature, table: Floats, spread: float) -> TimeFeature:
        """Return `feature` with the first row of `table` and the rows of the nameable series."""
        names, listed = self.names, []
        if len(table) > 1:
            common = np.flatnonzero(np.bincount(self.series) >= MIN_ROWS).tolist()
            listed = [n for n in common if 0 < len(names[n]) <= CategoryEffect.longest]
            listed.sort(key=lambda n: names[n].lower())
        rows = table[[0, *(n + 1 for n in listed)]].round(_DIGITS - int(np.log10(spread or 1)))
        rows = rows.T if isinstance(feature, Holiday) else rows
        return replace(
            feature,
            series=self.timeline.series if listed else (),
            categories=tuple(names[n] for n in listed),
            table=tuple(map(tuple, rows.tolist())),
        )


def fit_forecast(
    timeline: TimeIndex,
    table: Table,
    covariates: Floats,
    targets: Floats,
    weights: Floats,
    log_spreads: Sequence[float] = (),
    country: str | None = None,
) -> ForecastFit:
    """Fit features that add up to each target, less the linear effects of the covariates.

    `covariates` has shape (n_features, n_rows) and `targets` (n_outputs, n_rows). `log_spreads`
    has the standard deviation that scaled each logged target, and 0 for any other target.
    `country` is the code of a holiday calendar.
    """
    grid = _SeriesGrid(timeline, table, weights, country)
    dated_table, cells = table[grid.is_dated], (grid.series, grid.periods)
    covariates = _add_hinges(covariates[:, grid.is_dated])
    features, cleaned_targets, is_partial = [], targets.copy(), False
    is_shock = np.zeros(len(grid.times), dtype=bool)
    for output, target in enumerate(targets[:, grid.is_dated]):
        is_intermittent = grid.find_intermittent_series(target)
        values = grid.remove_effects(covariates, target, is_intermittent)
        parts = grid.decompose(values, is_intermittent)
        levels = grid.fit_levels(parts, is_intermittent, log_spreads[output] if log_spreads else 0)
        if len(levels) > 1:
            levels = np.vstack([levels.mean(axis=0), levels])
        pairs = zip([grid.trend, *grid.components], [levels, *parts.season_tables], strict=True)
        fitted = [grid.fill_table(*pair, float(values.std())) for pair in pairs]
        fitted.sort(key=lambda feature: isinstance(feature, Holiday))  # the long table goes last
        features += [replace(feature, output=output) for feature in fitted]

        remainder = np.nan_to_num(parts.adjusted - parts.trend)
        baseline = grid.to_grid(values) - remainder * parts.inlier_weights * parts.stable_weights
        offsets = sum(feature.transform_table(dated_table) for feature in fitted)
        cleaned_targets[output, grid.is_dated] += np.nan_to_num(offsets - baseline[cells])
        is_low = (parts.inlier_weights[:, -1] < 0.5) & (remainder[:, -1] < 0)
        is_partial |= bool(is_low.sum() > np.count_nonzero(grid.weights[:, -1]) / 2)
        is_shock |= np.median(parts.shocks, axis=0) > hyperparameters.EXTREME_SHOCK_THRESHOLD**2
    is_shock[-1] |= is_partial
    partial_period = float(grid.times[-1]) if is_partial else None
    return ForecastFit(features, cleaned_targets, partial_period, grid.times[is_shock])


def is_multiplicative(timeline: TimeIndex, table: Table, target: Floats) -> bool:
    """Return whether the logarithm of `target` fits trend and seasons about as well as it does."""
    if target.min() <= 0:
        return False
    grid = _SeriesGrid(timeline, table, np.ones(len(table)))
    target = target[grid.is_dated]
    parts = grid.decompose(np.log(target), grid.find_intermittent_series(target))
    weights = (parts.inlier_weights * parts.stable_weights)[grid.series, grid.periods]
    weights = 1.0 * (weights >= min(0.5, np.median(weights)))
    regression = grid.build_regression(grid.seasons, weights)
    names = [name for name, kind in table.kinds.items() if kind == Kind.NUMBER]
    columns = (table.columns[name][grid.is_dated] for name in names if name != timeline.column)
    numbers = np.array(list(columns)).reshape(-1, len(target))
    numbers = numbers[~np.isnan(numbers).any(axis=1)][: len(target) // _ROWS_PER_COEFFICIENT]
    # Scaled by the geometric mean, the logarithms' errors compare with the plain ones (Box-Cox).
    logs = np.log(target) * np.exp(np.average(np.log(target), weights=weights))
    adjusted = regression.remove_effects(numbers, np.array([target, logs]))
    plain, logged = (regression.compute_residuals(form) ** 2 @ weights for form in adjusted)
    return bool(logged < hyperparameters.MIN_ADDITIVE_GAIN * plain)


def compute_trend_residuals(
    timeline: TimeIndex, table: Table, target: Floats
) -> tuple[Floats, Floats]:
    """Return `target` in the rows that have a time, and its residuals from trend and seasons."""
    grid = _SeriesGrid(timeline, table, np.ones(len(table)))
    target = target[grid.is_dated]
    return target, grid.build_regression(grid.seasons).compute_residuals(target)


def _compute_outlier_mean(parts: Decomposition) -> Floats:
    """Return what recurrent outliers add to each series' mean, with shape (n_series, 1)."""
    excess = (parts.adjusted - parts.trend) * (1 - parts.inlier_weights)
    counts = np.isfinite(excess).sum(axis=1, keepdims=True)
    ordered = np.sort(np.nan_to_num(excess), axis=1)
    trimmed = ordered[:, _ISOLATED_OUTLIERS:-_ISOLATED_OUTLIERS]
    return trimmed.sum(axis=1, keepdims=True) / counts.clip(1)


def _add_hinges(covariates: Floats) -> Floats:
    """Append a hinge at each quartile, so that the trend does not absorb a nonlinear effect."""
    if covariates.size > _MAX_CELLS_FOR_HINGES:
        return covariates
    hinges = [
        np.maximum(values - knot, 0)
        for values in covariates
        for knot in np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="lower"))
        if values.min() < knot < values.max()
    ]
    if _ROWS_PER_COEFFICIENT * (len(covariates) + len(hinges)) > covariates.shape[1]:
        return covariates
    return np.vstack([covariates, *hinges])


def _get_year_duration(seasons: list[Season], step: float, span: float, is_dated: bool) -> float:
    """Return the trend's time unit: a year, or a substitute if there is no annual season."""
    if any(isinstance(season, YearSeason) for season in seasons):
        return max(season.period for season in seasons)
    return max(
        step, min(span / 4, YEAR) if is_dated else span / 48, *(season.period for season in seasons)
    )


def _coarsen_season(season: Season) -> Season:
    """Return an annual `season` with at most 12 slots, which suffice to separate the trend."""
    if isinstance(season, YearSeason):
        return replace(season, slots=min(season.slots, 12))
    return season
