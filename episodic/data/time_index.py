"""Detection of a table's time column, frequency, series and season."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints, Mask
from episodic.data.column_names import tokenize_name
from episodic.data.frequency import DAY, WEEK, YEAR, Frequency
from episodic.data.parsing.dates import format_serial_day, is_sentinel_date
from episodic.data.parsing.periods import YEARS, Period, find_header_period
from episodic.data.table import Kind, Labels, Table, to_numeric
from episodic.errors import EpisodicError, Option, OptionHint, require
from episodic.formatting import quote_value

MIN_PERIODS = 10
MIN_FORECAST_PERIODS = 6
_MIN_SPARSE_SERIES_ROWS = 2  # on average
_MAX_DUPLICATE_FRACTION = 0.03  # of rows that repeat a period of their series
_MIN_REGULAR_FRACTION = 0.6  # of rows one step after another; weekdays give 0.8
_MIN_FILLED_FRACTION = 0.1  # of all pairs of a series and a period
_MAX_CANDIDATES = 6  # columns that are combined in the search for a series key
_ROWS_PER_COVARIATE = 15
_COMMON_SEASON_LENGTHS = (4, 7, 12, 24, 52)
_MIN_CORRELATION_GAIN = 0.2  # that a custom cycle needs over the calendar's
_OUTLIER_GAP_RATIO = 5  # times the widest of the other gaps between periods
_TIME_WORDS = {"t", "time", "timestep", "step", "periode", "periodo", "trend", "zeit"}
_BIRTH_DATE_WORDS = {"birth", "birthday", "birthdate", "born", "dob"}


@dataclass(frozen=True)
class TimeIndex:
    column: str
    dated: bool  # or else a counter
    step: Frequency | None = None  # None for events, which come at any time
    series: tuple[str, ...] = ()  # the columns that tell the rows of one period apart
    season: int = 1  # the periods in a year, or in a shorter cycle if the table is short
    has_custom_cycle: bool = False  # the season is none of the calendar's

    @property
    def period(self) -> Frequency:
        """The step, or one day for irregular events."""
        return self.step or Frequency(DAY)

    def get_times(self, table: Table) -> Floats:
        times = to_numeric(table.columns[self.column])
        distinct = pd.unique(times)
        sentinels = distinct[is_sentinel_date(distinct) & self.dated]
        return np.where(np.isin(times, sentinels), np.nan, times) if len(sentinels) else times

    def get_period_indices(self, table: Table) -> Ints:
        """Return each row's zero-based period index, or -1 if its time is missing."""
        times = self.get_times(table)
        is_known = ~np.isnan(times)
        periods = np.full(len(times), -1)
        periods[is_known] = self.period.count_steps(times[is_known], times[is_known].min())
        return periods

    def get_series_indices(self, table: Table) -> Ints:
        """Return each row's zero-based series index."""
        series_indices = np.zeros(len(table), dtype=int)
        for name in self.series:
            codes = pd.factorize(to_numeric(table.columns[name]), use_na_sentinel=False)[0]
            series_indices = pd.factorize(series_indices * (codes.max() + 1) + codes)[0]
        return series_indices

    def find_latest_rows(self, table: Table) -> Ints:
        """Return the index of the last row of each series that ended within the last season."""
        periods = self.get_period_indices(table)
        recent = np.flatnonzero(periods >= max(periods.max() - self.season, 0))
        recent = recent[np.argsort(-periods[recent], kind="stable")]
        return recent[np.unique(self.get_series_indices(table)[recent], return_index=True)[1]]

    def generate_future_times(self, table: Table, count: int) -> Floats:
        """Return the next `count` times, skipping weekdays and hours that `table` never has."""
        assert self.step
        times, periods = self.get_times(table), self.get_period_indices(table)
        past = np.unique(times[periods >= 0])
        is_used = self.find_used_slots(table)
        future = self.step.generate_next_times(
            past, len(is_used) * (1 + count // int(is_used.sum()))
        )
        return future[is_used[self.step.count_steps(future, past[0]) % len(is_used)]][:count]

    def find_used_slots(self, table: Table) -> Mask:
        """Return whether `table` has each period of the week, counted from its first period."""
        periods, length = self.get_period_indices(table), self.period.length
        if not (self.dated and length < WEEK and periods.max() * length >= 2 * WEEK):
            return np.ones(1, dtype=bool)
        slot_count = round(WEEK / length)
        return np.bincount(periods[periods >= 0] % slot_count, minlength=slot_count) > 0


def detect_time_index(
    inputs: Table,
    targets: Table,
    name: str | None = None,
    any_order: bool = False,
    is_sparse: bool = False,
) -> TimeIndex | None:
    """Return the index on column `name`, or else on the first column that behaves as time.

    Irregular dates count only if they are sorted, or if `any_order` is true. If `is_sparse`, a
    series may be short, or lack most of its periods.
    """
    if name is not None:
        require(
            inputs.kinds[name] in (Kind.DATE, Kind.NUMBER)
            and len(_get_distinct_values(inputs, name)) > 1,
            f"The time column {quote_value(name)} must hold dates or numbers that vary.",
        )
        index = TimeIndex(name, inputs.kinds[name] == Kind.DATE)
        return _infer_regular_index(index, inputs, targets, is_sparse) or index

    min_periods = MIN_FORECAST_PERIODS if is_sparse else _get_min_periods(inputs)
    dates = [
        TimeIndex(name, dated=True)
        for name, kind in inputs.kinds.items()
        if kind == Kind.DATE and len(_get_distinct_values(inputs, name)) >= min_periods
        if _BIRTH_DATE_WORDS.isdisjoint(tokenize_name(name))
    ]
    counters = [
        TimeIndex(name, dated=False)
        for name in inputs.columns
        if _can_be_period_counter(inputs, name)
    ]
    for candidate in dates + counters:
        regular = _infer_regular_index(candidate, inputs, targets, is_sparse)
        is_only_input = len(inputs.columns) == 1
        is_certain = candidate.dated or (
            is_only_input and are_years(_get_distinct_values(inputs, candidate.column))
        )
        if regular and (is_certain or _is_correlated_with_counter(regular, inputs, targets)):
            return regular
    for index in dates:
        if _is_nearly_sorted(index.get_times(inputs)):
            return index
    return dates[0] if dates and any_order else None


def _get_min_periods(inputs: Table) -> int:
    """Return the minimum length of a series. Without other inputs, a short one is unambiguous."""
    return MIN_FORECAST_PERIODS if len(inputs.columns) == 1 else MIN_PERIODS


def _is_correlated_with_counter(time_index: TimeIndex, inputs: Table, targets: Table) -> bool:
    """Return whether the target, or what other inputs leave of it, persists between periods."""
    values = _align_by_period(time_index, inputs, targets).fillna(0)
    others = values.to_numpy()[:, 1:]
    residuals = values[0] - others @ np.linalg.lstsq(others, values[0])[0]
    return _has_autocorrelation(values[0], 1) or _has_autocorrelation(residuals, 1)


def _get_distinct_values(inputs: Table, name: str) -> Floats:
    values = np.sort(pd.unique(to_numeric(inputs.columns[name])))
    return values[~np.isnan(values)]


def _can_be_period_counter(inputs: Table, name: str) -> bool:
    """Return whether column `name` counts in steps of 1, and holds years or has a time header."""
    values = inputs.columns[name]
    if isinstance(values, Labels) or inputs.kinds[name] != Kind.NUMBER or not _are_integers(values):
        return False
    distinct = _get_distinct_values(inputs, name)
    if len(distinct) < _get_min_periods(inputs) or np.median(np.diff(distinct)) != 1:
        return False
    return are_years(distinct) or is_time_header(name)


def is_time_header(header: str) -> bool:
    return _is_period_header(header) or not _TIME_WORDS.isdisjoint(tokenize_name(header))


def _is_period_header(name: str) -> bool:
    return find_header_period(name) is not None or "period" in tokenize_name(name)


def are_years(values: Floats) -> bool:
    return bool(values.min() >= YEARS.start and values.max() < YEARS.stop)


def _are_integers(values: Floats) -> bool:
    return not (values > np.floor(values)).any()


def _is_nearly_sorted(days: Floats) -> bool:
    """Return whether at least 98% of the steps between `days` have the same sign."""
    steps = np.sign(np.diff(days[~np.isnan(days)]))
    return bool(abs(steps[steps != 0].mean()) >= 0.96)


def _infer_regular_index(
    index: TimeIndex, inputs: Table, targets: Table, is_sparse: bool = False
) -> TimeIndex | None:
    """Return `index` with its step, series and season, or None if the rows are irregular."""
    if is_sparse and (dense_index := _infer_regular_index(index, inputs, targets)):
        return dense_index
    times = _get_distinct_values(inputs, index.column)
    time_index = replace(index, step=Frequency.from_times(times, index.dated, is_sparse))
    if is_sparse and index.dated and time_index.period.length < DAY / 24:
        return None  # the times of events
    periods = time_index.get_period_indices(inputs)
    inputs, targets, periods = inputs[periods >= 0], targets[periods >= 0], periods[periods >= 0]
    min_length = max(_get_min_periods(inputs), _MIN_FILLED_FRACTION * periods.max())
    if is_sparse and len(times) >= MIN_FORECAST_PERIODS:
        min_length = _MIN_SPARSE_SERIES_ROWS
    max_series_count = len(periods) / min_length
    for series in _iter_series_candidates(inputs, index.column, len(times), max_series_count):
        time_index = replace(time_index, series=series)
        series_indices = time_index.get_series_indices(inputs)
        if series_indices.max() + 1 > max_series_count:
            continue
        gaps = np.diff(np.sort(series_indices * (periods.max() + 2) + periods))
        has_duplicates = (gaps == 0).mean() > _MAX_DUPLICATE_FRACTION
        if not has_duplicates and (is_sparse or (gaps == 1).mean() >= _MIN_REGULAR_FRACTION):
            _validate_last_date(time_index, inputs)
            return _infer_season(time_index, inputs, targets)
    return None


def _validate_last_date(time_index: TimeIndex, inputs: Table) -> None:
    """Raise EpisodicError if the last date is an outlier, which would shift the forecast."""
    distinct, rows = np.unique(time_index.get_period_indices(inputs), return_counts=True)
    gaps = np.diff(distinct, prepend=0)
    is_outlier = rows[-1] == 1 and gaps[-1] > _OUTLIER_GAP_RATIO * gaps[:-1].max(initial=2)
    if time_index.dated and is_outlier:
        before, last = map(format_serial_day, np.unique(time_index.get_times(inputs))[-2:])
        raise EpisodicError(
            f"In column {quote_value(time_index.column)}, one row is dated {last}, long after all "
            f"the others, which end on {before}. A forecast would start from it. Correct the "
            "date, or delete the row.",
            OptionHint(Option.SPLIT),
        )


def _iter_series_candidates(
    inputs: Table, time: str, period_count: int, max_series_count: float
) -> Iterator[tuple[str, ...]]:
    """Yield candidate series keys: fewer columns first, and text before numbers."""
    yield ()
    cardinalities = {
        name: len(pd.unique(to_numeric(values)))
        for name, values in inputs.columns.items()
        if name != time and inputs.kinds[name] != Kind.DATE and not _is_period_header(name)
        if isinstance(values, Labels) or inputs.kinds[name] == Kind.TIME or _are_integers(values)
    }
    names = [name for name, size in cardinalities.items() if size <= max_series_count]
    names.sort(key=lambda name: inputs.kinds[name] != Kind.CATEGORY)
    keys: list[Sequence[str]] = [[name] for name in names]
    for count in (2, 3):
        keys += combinations(names[:_MAX_CANDIDATES], count)
    for columns in keys:
        combination_count = np.prod([float(cardinalities[name]) for name in columns])
        if combination_count >= len(inputs) / period_count * (1 - _MAX_DUPLICATE_FRACTION):
            yield tuple(columns)


def _infer_season(time_index: TimeIndex, inputs: Table, targets: Table) -> TimeIndex:
    """Return `time_index` with the calendar's season, or a clearly stronger custom cycle."""
    step, span = time_index.period, time_index.get_period_indices(inputs).max() + 1
    calendar = []
    if time_index.dated:
        year = YEAR if step.months else 52 * WEEK  # so that weekdays fall on their like
        lengths = (round(cycle / step.length) for cycle in (year, WEEK, DAY))
        calendar = [length for length in lengths if 1 < length < span]
    time_index = replace(time_index, season=max(calendar, default=1))
    yearly = step.length >= YEAR or are_years(_get_distinct_values(inputs, time_index.column))
    yearly |= not time_index.dated and find_header_period(time_index.column) == Period.YEAR
    if yearly or (step.length <= DAY and calendar):
        return time_index
    changes = _compute_residual_differences(time_index, inputs, targets)
    # Multiples of a season also correlate, so a longer one must be clearly stronger.
    scores = {
        lag: _compute_autocorrelation(changes, lag) - lag / 100
        for lag in _COMMON_SEASON_LENGTHS
        if 2 * lag < span and _has_autocorrelation(changes, lag)
    }
    calendar_scores = [max(_compute_autocorrelation(changes, lag), 0) for lag in calendar]
    min_score = max(calendar_scores) + _MIN_CORRELATION_GAIN if calendar else -1
    if max(scores.values(), default=-1) <= min_score:
        return time_index
    return replace(time_index, season=max(scores, key=scores.__getitem__), has_custom_cycle=True)


def _align_by_period(time_index: TimeIndex, inputs: Table, targets: Table) -> pd.DataFrame:
    """Return the first target (column 0) and some numeric inputs, centred in each series.

    The index is consecutive within a series, with a gap before the next series.
    """
    periods, series = time_index.get_period_indices(inputs), time_index.get_series_indices(inputs)
    covariates = [
        values
        for name, values in inputs.columns.items()
        if inputs.kinds[name] == Kind.NUMBER and name not in (time_index.column, *time_index.series)
    ][: min(len(inputs) // _ROWS_PER_COVARIATE, _MAX_CANDIDATES)]
    values = pd.DataFrame(
        dict(enumerate(map(to_numeric, [next(iter(targets.columns.values())), *covariates])))
    )
    rows = pd.Index(series * 2 * (periods.max() + 1) + periods)
    return (values - values.groupby(series).transform("mean")).groupby(rows).mean()


def _compute_residual_differences(
    time_index: TimeIndex, inputs: Table, targets: Table
) -> pd.Series[float]:
    """Return the first target's differences, less the linear effect of the inputs' differences."""
    values = _align_by_period(time_index, inputs, targets)
    differences = (
        (values - values.reindex(values.index - 1).to_numpy()).dropna(subset=[0]).fillna(0)
    )
    target, others = differences[0], differences.to_numpy()[:, 1:]
    return target - others @ np.linalg.lstsq(others, target)[0]


def _compute_autocorrelation(values: pd.Series[float], lag: int) -> float:
    ranks = values.rank() - (values.count() + 1) / 2
    products = ranks * ranks.reindex(ranks.index - lag).to_numpy()
    return float(products.sum() / ((ranks**2).sum() or 1))


def _has_autocorrelation(values: pd.Series[float], lag: int) -> bool:
    """Return whether the rank autocorrelation at `lag` is significant."""
    return _compute_autocorrelation(values, lag) > max(0.2, 2 / np.sqrt(max(values.count(), 1)))
