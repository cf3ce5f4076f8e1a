"""Chronological splits, which are evaluated by backtests instead of folds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints, Mask
from episodic.data.frequency import DAY, WEEK
from episodic.data.privacy import MIN_ROWS
from episodic.data.table import Table
from episodic.data.time_index import TimeIndex
from episodic.forecasting import robust
from episodic.model_selection.backtests import Backtest, plan_backtests
from episodic.model_selection.splits import (
    MIN_ROWS_TO_SPLIT,
    Role,
    Split,
    SplitRecord,
    compute_holdout_ranks,
    group_duplicates,
    has_enough_distinct_rows,
)
from episodic.model_selection.splitters.base import Splitter
from episodic.preprocessing.regression_target import to_matrix

_EVENT_THRESHOLD = 4  # in robust standard deviations
_MAX_RESERVED_FRACTION = 0.4  # of the periods, reserved for training at the end of the history


class TimeSplitter(Splitter):
    """Holds out the latest rows. Without a time column, each row counts as one period."""

    def is_applicable(self) -> bool:
        return self.data.timeline is not None or self.method == "time"

    def rank_rows(self, rng: np.random.Generator, test_fraction: float = 0) -> Split:
        groups = duplicates = group_duplicates(self.data)
        times = np.arange(len(groups), dtype=float)
        if timeline := self.data.timeline:
            # Rows without a time come first, so they train.
            times = np.nan_to_num(timeline.get_times(self.data.inputs), nan=-np.inf)
            groups = pd.factorize(times)[0]
        ranks = compute_holdout_ranks(groups, -times, strata=np.zeros_like(groups))
        return Split(ranks, has_enough_distinct_rows(duplicates))

    def plan_folds(
        self, split: Split, rows: Ints, fold_count: int, test_fraction: float
    ) -> list[tuple[Ints, Ints]]:
        return []

    def plan_backtests(self, rows: Ints, horizon: int = 0) -> list[Backtest]:
        periods, series, season = rows, np.zeros_like(rows), 1
        if timeline := self.data.timeline:
            periods = timeline.get_period_indices(self.data.inputs)[rows]
            series = timeline.get_series_indices(self.data.inputs)[rows]
            season = timeline.season
        backtests = []
        for training, test, horizons in plan_backtests(periods, season, horizon):
            # A series that starts after the origin is an unknown category, with far larger errors.
            row_counts = np.bincount(series[training], minlength=series.max() + 1)
            is_known = row_counts[series[test]] >= MIN_ROWS
            if is_known.any():
                backtests.append(Backtest(rows[training], rows[test[is_known]], horizons[is_known]))
        return backtests

    def build_record(self, counts: tuple[int, ...], fingerprint: int) -> SplitRecord:
        column = self.data.timeline.column if self.data.timeline else None
        return SplitRecord(counts, by_time=True, time_column=column, fingerprint=fingerprint)


class PeriodSplitter(TimeSplitter):
    """Validates on whole periods within the history, so that the latest periods train."""

    surplus_role = Role.TRAINING

    def is_applicable(self) -> bool:
        return self.can_forecast

    def rank_rows(self, rng: np.random.Generator, test_fraction: float = 0) -> Split:
        timeline, inputs = self.data.timeline, self.data.inputs
        assert timeline
        is_event = _find_event_rows(timeline, inputs, to_matrix(self.data.targets)[0])
        return split_periods(timeline, inputs, test_fraction, rng, is_event)

    def build_record(self, counts: tuple[int, ...], fingerprint: int) -> SplitRecord:
        return replace(super().build_record(counts, fingerprint), latest_train=True)


def _find_event_rows(timeline: TimeIndex, table: Table, target: Floats) -> Mask:
    """Return the mask of the days whose mean `target` is an outlier among the nearby weeks."""
    days = np.floor(timeline.get_times(table))
    means = pd.Series(target).groupby(days).mean()
    # Holding out only the zeros of an intermittent series would bias its mean.
    if not timeline.dated or timeline.period.length > WEEK or means.median() == means.min():
        return np.zeros(len(days), dtype=bool)
    spikes = means.groupby(means.index % WEEK).transform(
        lambda values: robust.subtract_running_median(values.to_numpy())
    )
    weights = robust.compute_outlier_weights(spikes.to_numpy()[None], _EVENT_THRESHOLD)[0]
    return np.isin(days, means.index[weights < 1])


def split_periods(
    timeline: TimeIndex,
    table: Table,
    test_fraction: float,
    rng: np.random.Generator,
    is_event: Mask | None = None,
) -> Split:
    """Rank the last `test_fraction` of the rows first, and then earlier periods at random.

    Whole periods are held out, or whole days if periods are shorter. The first period trains, and
    so do the last two seasons before the test rows, because a forecast starts from them.
    Periods with an `is_event` row train too, because a holiday occurs only once a year.
    """
    blocks = periods = timeline.get_period_indices(table)
    if timeline.dated and timeline.step and timeline.step.length < DAY:
        blocks = np.floor(np.nan_to_num(timeline.get_times(table), nan=-np.inf))
    _, first_rows, row_blocks = np.unique(blocks, return_index=True, return_inverse=True)
    fractions, starts = np.bincount(row_blocks) / len(blocks), periods[first_rows]

    is_test = np.cumsum(fractions[::-1])[::-1] - fractions / 2 < test_fraction
    last = starts[~is_test].max()
    reserved_count = min(max(2 * timeline.season, last / 10), _MAX_RESERVED_FRACTION * last)
    is_eligible = (starts > 0) & (starts <= last - reserved_count)
    if is_event is not None:
        is_eligible[row_blocks[is_event]] = False
    order = rng.permutation(np.flatnonzero(is_eligible))
    ranks = np.where(is_test, 0.0, 1.0)
    ranks[order] = test_fraction + np.cumsum(fractions[order]) - fractions[order] / 2
    return Split(ranks[row_blocks], holds_out=len(blocks) >= MIN_ROWS_TO_SPLIT)
