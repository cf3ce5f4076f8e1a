"""The future rows of a time series, and the history that is charted with them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.dataset import Dataset, UnlabelledRows
from episodic.data.frequency import WEEK
from episodic.data.table import (
    Kind,
    Table,
    concatenate_tables,
    normalize_category,
    to_numeric,
    trim_spaces,
)
from episodic.data.time_index import TimeIndex, are_years
from episodic.errors import Option, OptionHint, require
from episodic.expressions.functions import INT, LOWER, TRIM, N
from episodic.expressions.nodes import Expression, build_operation
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.time_features import build_series_names

_MIN_PERIODS, _MAX_PERIODS = 48, 1000  # that are charted, of the past and of the future
_HISTORY_TO_HORIZON_RATIO = 4
_MAX_VALUES = 30_000


@dataclass(frozen=True)
class ForecastPanel:
    """The data of the Forecast tab, apart from the predictions."""

    time: str
    series: tuple[str, ...]  # the columns that name a series
    names: tuple[str, ...]
    past_times: Floats
    values: Floats  # (n_past_times, n_targets * n_series), with series varying fastest
    future_times: Floats
    last_year: Floats | None = None  # as `values`, a year before each of `future_times`
    total_factors: Floats | None = None  # (n_targets, 3), from `fit_total_factors`

    def strip_row_data(self, encoder: Encoder, cases: Table) -> tuple[ForecastPanel | None, Table]:
        """Return the panel without history, and the future rows with typical covariates."""
        kept = np.isin(to_numeric(cases.columns[self.time]), self.future_times)
        for name in filter(encoder.list_categories, self.series):
            kept &= ~encoder.is_unknown(name, cases.columns[name])
        names = build_series_names(cases, self.series).to_array()
        kept &= np.isin(names, self.names)
        typical = encoder.typical_row[np.zeros(kept.sum(), dtype=int)]
        keys = cases[kept].select_columns([self.time, *self.series])
        series_names = tuple(pd.unique(names[kept]))
        panel = replace(
            self,
            names=series_names,
            past_times=np.empty(0),
            values=np.empty((0, len(series_names))),
            last_year=None,
        )
        return panel if series_names else None, replace(
            typical, columns=typical.columns | keys.columns
        )


def generate_future_rows(data: Dataset, horizon: int, max_rows: int) -> UnlabelledRows:
    """Return the next `horizon` periods of each series, except those in `data.unlabelled`.

    The other inputs keep the series' latest values.
    """
    timeline, inputs = data.timeline, data.inputs
    if not horizon:
        return data.unlabelled[:0]
    has_dates = timeline.dated if timeline else Kind.DATE in inputs.kinds.values()
    require(
        timeline and timeline.step,
        "A horizon takes a table over time, with one row for each period, or for each period and "
        "series. This table was not read as one.",
        OptionHint(Option.RESAMPLE if has_dates else Option.TIME),
    )
    assert timeline
    latest = timeline.find_latest_rows(inputs)
    require(
        len(latest) * horizon <= max_rows,
        f"{horizon:,} periods of {len(latest):,} series take more than the "
        f"{max_rows:,} rows that Predict can hold.",
    )
    cases = inputs[np.repeat(latest, horizon)]
    cases.columns[timeline.column] = np.tile(
        timeline.generate_future_times(inputs, horizon), len(latest)
    )
    keys = build_case_keys(
        concatenate_tables([data.unlabelled.inputs, cases]), timeline.column, timeline.series
    )
    is_new = ~pd.Index(keys).duplicated()[len(data.unlabelled) :]
    return UnlabelledRows(np.zeros(is_new.sum(), dtype=int), cases[is_new])


def build_case_keys(table: Table, time: str, series: tuple[str, ...]) -> list[str]:
    """Return a key for each row, made of its series name and its time in minutes."""
    return list(
        map(
            format_case_key,
            build_series_names(table, series).to_array(),
            to_numeric(table.columns[time]),
        )
    )


def format_case_key(name: str, time: float) -> str:
    return trim_spaces(f"{name}@{np.floor(np.nan_to_num(time) * 1440 + 0.5):.0f}").lower()


def build_case_key_expression(name: Expression, time: Expression) -> Expression:
    return LOWER(TRIM(build_operation("&", name, "@", INT(N(time) * 1440 + 0.5))))


def build_forecast_panel(data: Dataset, cases: Table) -> ForecastPanel | None:
    """Return the panel, or None unless `cases` has future periods of a numeric target."""
    timeline = data.timeline
    if not (timeline and timeline.step) or data.labels:
        return None
    times, case_times = timeline.get_times(data.inputs), timeline.get_times(cases)
    is_future = case_times > np.nanmax(times)
    if not is_future.any():
        return None
    future_times = np.unique(case_times[is_future])[:_MAX_PERIODS]
    names = sorted(
        build_series_names(cases[is_future], timeline.series).factorize_levels()[1], key=str.lower
    )
    period_count = min(
        max(_HISTORY_TO_HORIZON_RATIO * len(future_times), _MIN_PERIODS),
        _MAX_PERIODS,
        _MAX_VALUES // (len(names) * len(data.targets.columns)) + 2,
    )
    periods = timeline.get_period_indices(data.inputs)
    is_recent = (periods >= 0) & (periods > periods.max() - period_count)
    past_times = pd.Series(times[is_recent]).groupby(periods[is_recent]).max()

    def tabulate_values(selected_periods: Ints) -> Floats:
        rows = np.flatnonzero(np.isin(periods, selected_periods) & (periods >= 0))
        series = build_series_names(data.inputs[rows], timeline.series)
        targets = pd.DataFrame(data.targets[rows].columns)
        grid = targets.groupby([periods[rows], series.keys[series.codes]]).mean()
        columns = pd.MultiIndex.from_product(
            [targets.columns, list(map(normalize_category, names))]
        )
        return pd.DataFrame(grid.unstack(), selected_periods, columns).to_numpy(float)  # noqa: PD010

    last_year = _find_last_year_periods(timeline, times, future_times)
    return ForecastPanel(
        timeline.column,
        timeline.series,
        tuple(names),
        past_times.to_numpy(),
        tabulate_values(past_times.index.to_numpy()),
        future_times,
        None if last_year is None else tabulate_values(last_year),
    )


def _find_last_year_periods(
    timeline: TimeIndex, times: Floats, future_times: Floats
) -> Ints | None:
    """Return the period a year before each of `future_times`, or None if `times` have none.

    Days are compared with the same weekday, unless only the same dates are all in the table.
    """
    step, times = timeline.period, np.unique(times[~np.isnan(times)])
    lags = (52 * WEEK, 365, 366) if timeline.dated else (1,) if are_years(times) else ()
    periods = step.count_steps(future_times, times[0])
    candidates = [periods - round(lag / step.length) for lag in lags if lag >= 0.99 * step.length]
    known = step.count_steps(times, times[0])
    best = max(candidates, key=lambda earlier: np.isin(earlier, known).all(), default=None)
    return best if best is not None and np.isin(best, known).any() else None
