"""The seasonal cycles of a table, and the effect of each slot of a cycle."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from episodic.arrays import Floats, Ints, Mask
from episodic.data.frequency import DAY, WEEK, YEAR
from episodic.data.time_index import TimeIndex
from episodic.forecasting import hyperparameters, robust
from episodic.preprocessing.time_features import (
    DAYS_IN_CALENDAR,
    WEEKDAYS_IN_CALENDAR,
    CustomCycle,
    Holiday,
    LastWeekdayOfMonth,
    Season,
    WeekdayOfMonth,
    YearSeason,
)

_MAX_NARROW_SLOTS, _MAX_TABLE_CELLS = 24, 20_000  # beyond both, the series share their effects
_MAX_SLOTS = 48 * 7
_KERNEL_WIDTHS = {12: [2, 1], DAYS_IN_CALENDAR: [30, 7]}  # in slots, by the number of slots
_MAX_CLOSURE_DAYS = 15
_MIN_RELATIVE_VARIANCE = 0.1  # keeps a constant series from deciding the shared season
_TINY = 1e-100


def list_seasons(timeline: TimeIndex, first: float, span: float) -> list[Season]:
    """Return a feature with an empty table for each cycle that fits within `span`."""
    assert timeline.step
    step = timeline.step.length
    count = timeline.season
    own_cycle = CustomCycle(timeline.column, 0, (), (), (), count, count * step, first - step / 2)
    cycles: list[tuple[type[Season], float, float]] = []
    if timeline.dated:
        cycles += [(Season, DAY / step, DAY), (Season, WEEK / step, WEEK)]
        months = timeline.step.months
        cycles.append((YearSeason, 12 / months if months else DAYS_IN_CALENDAR, YEAR))
        if step <= DAY and span >= 2 * YEAR:
            cycles.append((LastWeekdayOfMonth, WEEKDAYS_IN_CALENDAR, YEAR))
    calendar = [
        kind(timeline.column, 0, (), (), (), _limit_slots(kind, round(slots), period), period)
        for kind, slots, period in cycles
        if slots >= 2 and span >= period
    ]
    return [own_cycle, *calendar] if timeline.has_custom_cycle else calendar


def _limit_slots(kind: type[Season], slots: int, period: float) -> int:
    return slots if kind is not Season or slots <= _MAX_SLOTS else int(48 * period)


def fit_season(
    season: Season,
    times: Floats,
    values: Floats,
    weights: Floats,
    weekly: Floats,
    is_intermittent: Mask,
) -> tuple[Floats, Floats]:
    """Return the table of effects for the next cycle, and the time-varying seasonal component.

    The detrended `values`, `weights`, the `weekly` component and the returned component have shape
    (n_series, n_periods). The table has a column for each slot, one row shared by all series and,
    if they fit, one row for each series.
    """
    step = float(np.ptp(times)) / max(len(times) - 1, 1) or season.period
    slots, slot_count = season.compute_slots(times), int(season.slots)
    # Cycles are counted backwards: 1 is the latest, and 0 is the future one, which has no rows.
    cycles = 1 + ((times[-1] - times + step / 2) // season.period).astype(int)
    to_cells = _build_indicators(cycles * slot_count + slots, (cycles[0] + 1) * slot_count)
    masses, totals, weekday_totals = (
        (weights * terms @ to_cells).reshape(len(values), -1, slot_count)
        for terms in (1, np.nan_to_num(values), weekly)
    )
    weekdays = weekday_totals / (masses + robust.EPSILON)
    has_dates = slot_count == DAYS_IN_CALENDAR and step < WEEK
    if has_dates:
        offsets = np.arange(round((YEAR + 1) / step))
        to_slots = _build_indicators(
            season.compute_slots(times[-1] + step * (offsets + 1)), slot_count
        )
        week_length = round(WEEK / step)
        repeated = weekly[:, offsets % week_length - week_length]
        weekdays[:, 0] = repeated @ to_slots / to_slots.sum(axis=0).clip(1)

    def fit_effects(totals: Floats, masses: Floats, weekdays: Floats, is_sparse: Mask) -> Floats:
        means = totals / np.where(masses > 0, masses, np.nan)
        if isinstance(season, WeekdayOfMonth):
            return _estimate_events(means, 0 * weekdays) * ~is_sparse[..., None]
        effects = _estimate_profile(season, means, masses, is_sparse, has_dates)
        if has_dates:
            effects += _estimate_events(means - effects, weekdays) * ~is_sparse[..., None]
        return effects

    mean_weekdays = np.average(weekdays, 0, masses + robust.EPSILON, keepdims=True)
    has_series_rows = _has_series_rows(len(values), slot_count)
    precisions = _compute_relative_precisions(values) if has_series_rows else np.ones(len(values))
    pooled_totals, pooled_masses = (np.tensordot(precisions, x, 1)[None] for x in (totals, masses))
    shared = fit_effects(pooled_totals, pooled_masses, mean_weekdays, is_intermittent.all(0)[None])
    if not has_series_rows:
        return shared[:, 0], shared[:, cycles, slots]
    effects = shared + fit_effects(
        totals - masses * shared, masses, weekdays - mean_weekdays, is_intermittent
    )
    return np.vstack([shared[:, 0], effects[:, 0]]), effects[:, cycles, slots]


def _compute_relative_precisions(values: Floats) -> Floats:
    """Return series weights with a mean of 1, so that a large series' noise spares small ones."""
    variances = np.nan_to_num(robust.pool_series(np.square(values.T))[0])
    precisions = 1 / (variances + _MIN_RELATIVE_VARIANCE * variances.mean() + _TINY)
    return precisions / precisions.mean()


def fit_holidays(
    holiday: Holiday, times: Floats, values: Floats, weekly: Floats, is_intermittent: Mask
) -> tuple[Floats, Floats]:
    """Return the effect of each listed date and the component, with the shapes of `fit_season`."""
    days, day_indices = np.unique(np.floor(times), return_inverse=True)
    to_days, dates = _build_indicators(day_indices, len(days)), np.array(holiday.dates)
    # A future date takes its weekday's effect from the last seven complete days.
    is_future = dates > days[-1]
    reference_days = dates - is_future * WEEK * np.ceil((dates - days[-1] + 1) / WEEK)
    columns = np.searchsorted(days, reference_days)
    counts = np.isfinite(values) @ to_days.astype(float)
    residuals = np.nan_to_num(values) @ to_days / np.where(counts, counts, np.nan)
    weekdays = (weekly @ to_days / np.bincount(day_indices))[:, columns]
    # A day off in lieu that has not occurred yet gets the level of its holiday.
    names = pd.Series(holiday.names)
    names = names.where(names.isin(names[~is_future]), names.str.removesuffix(" (observed)"))
    slots = pd.factorize(names)[0]
    cycles = pd.Series(slots).groupby(slots).cumcount().to_numpy()

    def fit_effects(residuals: Floats, weekdays: Floats, shared: Floats | float = 0) -> Floats:
        means, weekday_grid = np.full(
            (2, len(residuals), cycles.max() + 1, slots.max() + 1), np.nan
        )
        means[:, cycles, slots] = np.where(is_future, np.nan, residuals[:, columns]) - shared
        weekday_grid[:, cycles, slots] = weekdays
        return _estimate_events(means, weekday_grid, residuals)[:, cycles, slots]

    mean_weekdays = weekdays.mean(axis=0, keepdims=True)
    table = fit_effects(robust.pool_series(residuals), mean_weekdays) * ~is_intermittent.all()
    if _has_series_rows(len(values), len(dates)):
        deviations = fit_effects(residuals, weekdays - mean_weekdays, table) * ~is_intermittent
        table = np.vstack([table, table + deviations])
    padded = np.pad(table[-len(values) :], ((0, 0), (0, 1)))  # slot -1 is an ordinary day
    return table, padded[:, holiday.compute_slots(times)]


def _has_series_rows(series_count: int, slot_count: int) -> bool:
    """Return whether a table has a row for each series, in addition to the shared row."""
    is_small = slot_count <= _MAX_NARROW_SLOTS or series_count * slot_count <= _MAX_TABLE_CELLS
    return series_count > 1 and is_small


def _build_indicators(columns: Ints, column_count: int) -> scipy.sparse.csr_array:
    """Return the sparse one-hot encoding of `columns`, with shape (len(columns), column_count)."""
    return scipy.sparse.eye_array(column_count, format="csr")[columns]


def _estimate_events(means: Floats, weekdays: Floats, residuals: Floats | None = None) -> Floats:
    """Return the effects that move each significant slot to its median level over the cycles.

    If it fits better, that level replaces the effect of the `weekdays`, so a holiday on a Sunday is
    not lowered twice. `means`, `weekdays` and the result have shape (n_series, n_cycles, n_slots).
    Pass the `residuals` of all days if the slots are known holidays, which need not have recurred.
    """
    bounds = [bound.reduce(means, 1, keepdims=True, initial=0) for bound in (np.fmin, np.fmax)]
    replaced = np.array([0 * weekdays, weekdays])
    levels = robust.compute_quantile((means + replaced).swapaxes(2, 3)).swapaxes(2, 3)
    effects = np.nan_to_num(levels - replaced).clip(*bounds)
    cycle_gains = np.nan_to_num(means**2 - (means - effects) ** 2)
    gains = cycle_gains.sum(axis=2, keepdims=True)
    if residuals is None:  # without its best cycle, an event that happened once gains nothing
        gains, residuals = gains - cycle_gains.max(axis=2, keepdims=True), means
    scale = np.nan_to_num(robust.compute_quantile(np.abs(residuals).reshape(len(means), 1, -1)))
    min_gain = (hyperparameters.HOLIDAY_THRESHOLD * scale) ** 2 + robust.EPSILON
    effects *= 1 - (min_gain / np.maximum(gains, min_gain)) ** 2
    return np.where(gains[0] > gains[1] + min_gain, effects[0], effects[1])


def _estimate_profile(
    season: Season, means: Floats, masses: Floats, is_sparse: Mask, has_dates: bool
) -> Floats:
    """Return effects fitted from broad to narrow, all of shape (n_series, n_cycles, n_slots)."""
    spikes = robust.subtract_running_median(means.swapaxes(1, 2)).swapaxes(1, 2)
    # Two cycles have no majority, so the one nearer to 0 is the reference.
    nearest = np.clip(0, *(bound.reduce(means, 1, keepdims=True) for bound in (np.fmin, np.fmax)))
    is_pair = np.isfinite(means).sum(axis=1, keepdims=True) == 2
    residuals = [np.where(is_pair, means - nearest, spikes)]
    if has_dates:  # a holiday must not spread to the neighbouring dates
        rows = means.reshape(-1, means.shape[2])
        medians = robust.compute_rolling_median(rows, _MAX_CLOSURE_DAYS * 2 + 1)
        residuals.append(means - medians.reshape(means.shape))
    for spikes in residuals:
        inlier_weights = robust.compute_outlier_weights(
            spikes.reshape(len(means), -1), hyperparameters.SEASON_OUTLIER_THRESHOLD
        )
        masses = masses * np.where(is_sparse, 1, inlier_weights).reshape(masses.shape)
    half_lives = hyperparameters.SEASON_HALF_LIVES
    if season.period <= WEEK and not isinstance(season, CustomCycle):
        half_lives = hyperparameters.WEEKLY_HALF_LIVES
    effects = np.zeros(means.shape)
    for width in _KERNEL_WIDTHS.get(int(season.slots), [1]):
        effects += _smooth_cycles(np.nan_to_num(means - effects), masses, width, half_lives)
    return effects


def _smooth_cycles(
    means: Floats, masses: Floats, width: int, half_lives: Sequence[float]
) -> Floats:
    """Return exponentially weighted means over cycles, with a triangular kernel over slots.

    Leave-one-cycle-out errors decide how far the means are shrunk, and each half-life's weight.
    All arrays have shape (n_series, n_cycles, n_slots).
    """
    kernel = 1 - np.abs(np.arange(1 - width, width)) / width
    sums = scipy.ndimage.convolve1d([masses * means, masses], kernel, mode="wrap")
    ages = np.arange(means.shape[1])[:, None]
    weights = masses * 0.5 ** (ages / (max(half_lives) / 4))
    is_used = sums[1].any(axis=1, keepdims=True)
    slot_shares = is_used / is_used.sum(axis=2, keepdims=True).clip(1)

    def sum_cells(terms: Floats | float) -> Floats:
        return (weights * terms).sum(axis=(1, 2), keepdims=True) + _TINY

    def compute_effects(sums: Floats) -> Floats:
        effects = sums[0] / (sums[1] + robust.EPSILON)
        return effects - (effects * slot_shares).sum(axis=2, keepdims=True)

    candidates, errors = [], []
    for half_life in half_lives:
        decay = 0.5 ** (1 / half_life)
        newer = scipy.signal.lfilter([0, decay], [1, -decay], sums, axis=2)
        older = scipy.signal.lfilter([0, decay], [1, -decay], sums[:, :, ::-1], axis=2)[:, :, ::-1]
        predicted = compute_effects(newer + older)
        slope = ((sum_cells(predicted * means) - _TINY) / sum_cells(predicted**2)).clip(0, 1)
        errors.append(sum_cells((means - slope * predicted) ** 2))
        candidates.append(slope * compute_effects(newer + older + sums))
    cell_counts = sum_cells(1) ** 2 / sum_cells(weights)
    posterior = scipy.special.softmax(-cell_counts / 2 * np.log(errors), axis=0)
    return (posterior * candidates).sum(axis=0)
