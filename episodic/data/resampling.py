"""Resampling of transactions to a total for each period and series."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints, Mask
from episodic.data.frequency import DAY, FREQUENCIES, MONTH, Frequency
from episodic.data.missing_periods import fill_missing_periods
from episodic.data.parsing.dates import format_serial_day, to_datetime_index
from episodic.data.period_options import PeriodOptions
from episodic.data.screening import is_identifier_name
from episodic.data.table import Kind, Labels, Table, concatenate_tables, to_numeric
from episodic.data.time_index import MIN_FORECAST_PERIODS, TimeIndex
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import EpisodicError, require
from episodic.formatting import format_count, format_list, quote_value

BLANK_LABEL = "(blank)"
_DECIMALS = 9  # so that a total does not depend on the order of its terms
_MAX_INFERRED_SERIES, _MAX_SERIES_COLUMNS = 100, 3
_MIN_FILLED_FRACTION = 0.25  # of all pairs of a series and a period
_MAX_STRAY_DAYS, _STRAY_GAP_RATIO = 3, 5
_USUAL_GAP_QUANTILE, _USUAL_CLOSING_QUANTILE = 0.95, 0.02
_MIN_WEEKDAY_FRACTION = 0.1  # of the busiest weekday's dates, for a weekday to be a business day


@dataclass(frozen=True)
class Resampler:
    period: str  # a key of FREQUENCIES
    time: str
    series: tuple[str, ...]
    targets: tuple[str, ...]
    fills_zeros: bool

    @classmethod
    def from_options(
        cls, options: PeriodOptions, time: str, series: Iterable[str], targets: Iterable[str]
    ) -> Resampler:
        assert options.resample
        fills_zeros = options.missing_periods != "unknown"
        return cls(options.resample, time, tuple(series), tuple(targets), fills_zeros)

    @property
    def columns(self) -> list[str]:
        return [self.time, *self.series, *self.targets]

    @property
    def frequency(self) -> Frequency:
        return FREQUENCIES[self.period]

    @property
    def timeline(self) -> TimeIndex:
        return TimeIndex(self.time, True, self.frequency, self.series)

    def get_times(self, table: Table) -> Floats:
        return to_numeric(table.columns[self.time])

    def select_transactions(self, table: Table) -> tuple[Table, list[Diagnostic]]:
        """Return the rows that have a date and an amount, with each blank label named."""
        table = table.select_columns(self.columns)
        has_amount = table.select_columns(self.targets).filled_rows
        has_date = ~np.isnan(self.timeline.get_times(table))
        notes = []
        if count := (table.filled_rows & ~(has_amount & has_date)).sum():
            message = f"Left out {format_count(count, 'row')} without a date or an amount."
            notes.append(Diagnostic("transactions_skipped", message, Severity.WARNING))
        table = table[has_amount & has_date]
        require(len(table), f"No row has both an amount and a date in {quote_value(self.time)}.")
        for name, values in table.columns.items():
            if isinstance(values, Labels):
                texts = np.where(values.keys == "", BLANK_LABEL, values.texts)
                keys = np.where(values.keys == "", BLANK_LABEL, values.keys)
                table.columns[name] = Labels(values.codes, texts, keys)
        return table, notes

    def infer_series(self, table: Table) -> Resampler:
        """Return the resampler with the series columns that give a few well-filled series."""
        periods = pd.factorize(self.frequency.get_period_starts(self.get_times(table)))[0]
        level_counts = {
            name: len(pd.unique(to_numeric(table.columns[name]))) for name in self.series
        }
        best, best_count = replace(self, series=()), 1
        for name in sorted(level_counts, key=level_counts.__getitem__):
            trial = replace(self, series=(*best.series, name))
            series = trial.timeline.get_series_indices(table)
            count = int(series.max()) + 1
            if count == level_counts[name]:  # it determines the earlier columns
                trial = replace(self, series=(name,))
            filled_fraction = len(pd.unique(periods * count + series)) / count / (periods.max() + 1)
            if (
                best_count < count <= _MAX_INFERRED_SERIES
                and filled_fraction >= _MIN_FILLED_FRACTION
                and len(trial.series) <= _MAX_SERIES_COLUMNS
            ):
                best, best_count = trial, count
        return replace(best, series=tuple(name for name in self.series if name in best.series))

    def sum_by_day(self, table: Table, end: float = np.inf) -> Table:
        """Return a row for each series and day before `end`, at the time of its last transaction.

        The rows from `end` onwards stay as they are.
        """
        table = table[np.argsort(self.get_times(table), kind="stable")]
        days = np.floor(self.get_times(table))
        return concatenate_tables(
            [self._sum_groups(table[days < end], days[days < end]), table[days >= end]]
        )

    def build_ledger(self, table: Table) -> Table:
        """Return what an update needs: the daily totals, and the last day's rows."""
        return self.sum_by_day(table, np.floor(self.get_times(table).max()))

    def resample(self, table: Table) -> tuple[Table, list[Diagnostic]]:
        """Return the totals of the complete periods, each dated by its first day."""
        times = self.get_times(table)
        starts = self.frequency.get_period_starts(times)
        totals = self._sum_groups(
            replace(table, columns=table.columns | {self.time: starts}), starts
        )
        notes = []
        if self.fills_zeros:
            self._validate_date_range(np.unique(np.floor(times)))
            zeros, _ = fill_missing_periods(self.timeline, totals, list(self.targets))
            totals = concatenate_tables([totals, zeros])
            if count := len(np.setdiff1d(self.get_times(zeros), starts)):
                message = f"Counted {format_count(count, self.period)} without any row as 0."
                notes.append(Diagnostic("zeros_added", message, Severity.NOTICE))
        totals = totals[np.argsort(self.get_times(totals), kind="stable")]
        edges = {"first": ("start", times.min()), "last": ("end", times.max())}
        for (edge, (verb, time)), is_complete in zip(
            edges.items(), self._check_edge_periods(times), strict=True
        ):
            if not is_complete:
                start = self.frequency.get_period_starts(np.array([time]))[0]
                totals = totals[self.get_times(totals) != start]
                message = (
                    f"Left out the {edge} {self.period}, from {format_serial_day(start)}, which is "
                    f"incomplete: the rows {verb} on {format_serial_day(time)}."
                )
                notes.append(Diagnostic("incomplete_period", message, Severity.NOTICE))
        return totals, notes

    def validate_totals(self, totals: Table) -> None:
        """Raise EpisodicError if `totals` are too few for a forecast, or an input has amounts."""
        for name in self.series:
            require(
                not (to_numeric(totals.columns[name]) % 1 > 0).any(),
                f"With resample, each input names a series, but {quote_value(name)} holds amounts.",
            )
        period_count = len(np.unique(self.get_times(totals)))
        require(
            period_count >= MIN_FORECAST_PERIODS,
            f"The rows cover {format_count(period_count, f'complete {self.period}')}, and a "
            f"forecast takes {MIN_FORECAST_PERIODS}. Resample to a shorter period.",
        )

    def describe_totals(self, row_count: int) -> str:
        groups = format_list([self.period, *map(quote_value, self.series)])
        return (
            f"Totalled {format_count(row_count, 'row')} for each {groups}, by the dates in "
            f"{quote_value(self.time)}."
        )

    def _validate_date_range(self, days: Floats) -> None:
        """Raise EpisodicError if a few of `days` lie far from the others, as mistyped dates do."""
        gaps = np.diff(days)
        inner_gaps = gaps[_MAX_STRAY_DAYS:-_MAX_STRAY_DAYS]
        limit = max(_STRAY_GAP_RATIO * inner_gaps.max(initial=0), self.frequency.length, MONTH)
        if len(inner_gaps) and (is_stray := gaps > limit).any():
            before, after = map(format_serial_day, days[is_stray.argmax() :][:2])
            raise EpisodicError(
                f"Column {quote_value(self.time)} has no date between {before} and {after}, and "
                "only a few on one side of that gap. Correct those dates, or delete their rows."
            )

    def _sum_groups(self, table: Table, times: Floats) -> Table:
        """Return the last row of each series and time, with the sums of the targets."""
        if not len(table):
            return table
        series = self.timeline.get_series_indices(table)
        groups: Ints = pd.factorize(times * (series.max() + 1) + series)[0]
        totals = table[pd.Series(np.arange(len(table))).groupby(groups).max().to_numpy()]
        for name in self.targets:
            sums = pd.Series(to_numeric(table.columns[name])).groupby(groups).sum()
            totals.columns[name] = sums.round(_DECIMALS).to_numpy(float)
        return totals

    def _check_edge_periods(self, times: Floats) -> tuple[bool, bool]:
        """Return whether the first and the last period are complete."""
        days = np.floor(times)
        if self.frequency.length == DAY:
            clocks = pd.Series(times - days).groupby(days)
            openings, closings = clocks.min().to_numpy(), clocks.max().to_numpy()
            return _is_usual_closing(-openings, 0), _is_usual_closing(closings, -1)
        days = np.unique(days)
        starts = self.frequency.get_period_starts(days[[0, -1]])
        end = self.frequency.generate_next_times(starts[1:], 1)[0]
        dates = to_datetime_index(days)
        return (
            _is_usual_gap(dates, to_datetime_index(np.arange(starts[0], days[0]))),
            _is_usual_gap(dates, to_datetime_index(np.arange(days[-1] + 1, end))),
        )


def list_series_candidates(table: Table) -> list[str]:
    """Return the columns that hold labels, or integer codes such as store_id."""
    return [
        name
        for name, kind in table.kinds.items()
        if kind == Kind.CATEGORY or (is_identifier_name(name) and table.formats[name].whole)
    ]


def _is_usual_closing(closings: Floats, index: int) -> bool:
    """Return whether day `index` lasts about as long as the other days."""
    others = np.delete(closings, index)
    return not len(others) or bool(closings[index] >= np.quantile(others, _USUAL_CLOSING_QUANTILE))


def _is_usual_gap(dates: pd.DatetimeIndex, gap: pd.DatetimeIndex) -> bool:
    """Return whether the days in `gap` may lack transactions, given the `dates` that have some."""
    counts = np.bincount(dates.day_of_week, minlength=7)
    is_open: Mask = counts >= _MIN_WEEKDAY_FRACTION * counts.max()
    calendar = pd.date_range(dates[0], dates[-1])
    calendar, gap = (days[is_open[days.day_of_week]] for days in (calendar, gap))
    has_rows = calendar.isin(dates)
    usual_gaps = np.diff(np.flatnonzero(has_rows), prepend=-1) - 1
    # Days such as 1 January have no transactions in any year.
    is_active = pd.Series(has_rows).groupby(_to_month_and_day(calendar)).any()
    if not is_active.reindex(_to_month_and_day(gap), fill_value=True).any():
        return True
    return bool(len(gap) <= np.quantile(usual_gaps, _USUAL_GAP_QUANTILE, method="higher"))


def _to_month_and_day(dates: pd.DatetimeIndex) -> Any:
    return dates.month * 100 + dates.day
