"""Rolling-origin backtests, and the naive forecast that they are compared with."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.dataset import Dataset
from episodic.data.frequency import DAY, WEEK
from episodic.data.table import Table
from episodic.data.time_index import TimeIndex
from episodic.model_selection.held_out import HeldOutPredictions, NaiveMethod
from episodic.preprocessing.targets import Target

ORIGIN_COUNT = 3
_MAX_ROWS_TO_REPEAT = 50_000  # a larger table gets one origin, to save time
_MAX_TEST_FRACTION = 0.4  # of the periods, at most; the rest train even at the earliest origin
_MIN_TRAINING_PERIODS = 4


class Backtest(NamedTuple):
    training: Ints  # the rows up to the origin
    test: Ints
    horizons: Ints  # how many periods after the origin each test row is, from 1

    @classmethod
    def from_origin(cls, origin: int, horizon: int, periods: Ints) -> Backtest:
        test = np.flatnonzero((periods > origin) & (periods <= origin + horizon))
        return cls(np.flatnonzero(periods <= origin), test, periods[test] - origin)


def plan_backtests(periods: Ints, season: int = 1, horizon: int | None = None) -> list[Backtest]:
    """Return backtests, latest origin first, of one `season` or `horizon` if the table allows.

    In a short table the test windows overlap, so that each origin has enough history.
    """
    present = np.unique(periods[periods >= 0])
    earliest = max(int(len(present) * (1 - _MAX_TEST_FRACTION)), _MIN_TRAINING_PERIODS)
    if earliest >= len(present):
        return []
    last, test_span = int(present[-1]), int(present[-1] - present[earliest - 1])
    default_horizon = season if season > 1 else test_span // ORIGIN_COUNT
    horizon = max(min(max(horizon or 0, default_horizon, test_span // 24), 2 * test_span // 3), 1)
    stride = min(horizon, (test_span - horizon) / (ORIGIN_COUNT - 1))
    origins = np.unique(last - horizon - np.rint(stride * np.arange(ORIGIN_COUNT)).astype(int))
    backtests = [Backtest.from_origin(origin, horizon, periods) for origin in origins[::-1]]
    backtests = [backtest for backtest in backtests if len(backtest.test)]
    return backtests if len(periods) <= _MAX_ROWS_TO_REPEAT else backtests[:1]


def select_naive_method(timeline: TimeIndex) -> NaiveMethod:
    if timeline.has_custom_cycle:
        return NaiveMethod.CYCLE
    if timeline.season == 1:
        return NaiveMethod.LAST
    days = round(timeline.season * timeline.period.length)
    return {DAY: NaiveMethod.DAY, WEEK: NaiveMethod.WEEK}.get(days, NaiveMethod.YEAR)


def compute_naive_forecast(
    timeline: TimeIndex, table: Table, targets: Floats, training_rows: Ints, test_rows: Ints
) -> Floats:
    """Return the seasonal naive forecast, of shape (n_targets, n_test_rows).

    It falls back to the series' last value, and for a new series to the mean.
    """
    periods, series = timeline.get_period_indices(table), timeline.get_series_indices(table)
    training_rows = training_rows[np.argsort(periods[training_rows], kind="stable")]
    history = pd.DataFrame(targets[:, training_rows].T)
    forecasts = pd.DataFrame(np.nan, pd.RangeIndex(len(test_rows)), history.columns)
    for keys in (series * timeline.season + periods % timeline.season, series):
        latest = history.groupby(keys[training_rows]).last().reindex(keys[test_rows])
        forecasts = forecasts.fillna(latest.reset_index(drop=True))
    return forecasts.fillna(history.mean()).to_numpy().T


def get_naive_timeline(data: Dataset, training_rows: Ints) -> TimeIndex | None:
    """Return the time index with a season that `training_rows` cover; None if the mean is used."""
    timeline = data.timeline
    if not (timeline and timeline.step) or data.labels:
        return None
    period_count = timeline.get_period_indices(data.inputs)[training_rows].max() + 1
    if timeline.season <= period_count:
        return timeline
    week = round(WEEK / timeline.step.length) if timeline.dated else 1
    return replace(timeline, season=week if 1 < week <= period_count else 1, has_custom_cycle=False)


def add_naive_forecast(
    predictions: HeldOutPredictions,
    timeline: TimeIndex,
    data: Dataset,
    target: Target,
    training_rows: Ints,
) -> HeldOutPredictions:
    actual = target.extract_values(data.targets)
    naive = compute_naive_forecast(timeline, data.inputs, actual, training_rows, predictions.rows)
    return predictions._replace(naive=naive)
