"""Periods for which a series has no row. They mean either zero or unknown."""

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.table import Table, to_numeric
from episodic.data.time_index import TimeIndex
from episodic.errors import Option, OptionHint, require

_MAX_ROWS = 10_000_000
# A long gap is one shock, which barely affects a forecast, so only its first periods count.
_MAX_COUNTED_GAP = 3
_MATERIAL_MEAN_FRACTION, _MATERIAL_SERIES_FRACTION = 0.1, 1 / 3
_MIN_RECORDED_FRACTION = 0.2  # zero rows per missing period, in a table that records its zeros
_MAX_NEGATIVE_FRACTION = 0.1  # above this, the target is signed and zero is an arbitrary value


def fill_missing_periods(
    timeline: TimeIndex, table: Table, target_names: list[str]
) -> tuple[Table, Ints]:
    """Return a row with zero targets for each missing period, from each series' start onwards.

    Also return the index of each new row's preceding row in `table`, whose inputs it copies.
    """
    periods, series = timeline.get_period_indices(table), timeline.get_series_indices(table)
    rows = np.flatnonzero(periods >= 0)
    rows = rows[np.lexsort((periods[rows], series[rows]))]
    is_last = np.diff(series[rows], append=-1) != 0
    next_periods = np.where(is_last, periods.max() + 1, np.roll(periods[rows], -1))
    gaps = np.maximum(next_periods - periods[rows] - 1, 0)
    require(
        gaps.sum() <= _MAX_ROWS,
        f"The missing periods take {gaps.sum():,} rows of zeros; the limit is {_MAX_ROWS:,}.",
    )
    sources = np.repeat(rows, gaps)
    offsets = np.arange(len(sources)) - np.repeat(np.cumsum(gaps) - gaps, gaps) + 1
    zeros = table[sources]
    zeros.columns[timeline.column] = _list_times(timeline, table)[periods[sources] + offsets]
    zeros.columns.update({name: np.zeros(len(sources)) for name in target_names})
    return zeros, sources


def _list_times(timeline: TimeIndex, table: Table) -> Floats:
    """Return the time of every period from the first to the last."""
    times, periods = timeline.get_times(table), timeline.get_period_indices(table)
    past = np.unique(times[periods >= 0])
    grid = np.r_[past[0], timeline.period.generate_next_times(past, int(periods.max()), 0)]
    grid[periods[periods >= 0]] = times[periods >= 0]
    return grid


def count_ambiguous_periods(timeline: TimeIndex, inputs: Table, targets: Table) -> int:
    """Return the number of missing periods if zeros there would change the forecast, or else 0.

    A table that records zeros does not omit them. Weekdays and hours that never occur are not
    missing, since they are not forecast.
    """
    periods, series = timeline.get_period_indices(inputs), timeline.get_series_indices(inputs)
    is_used = timeline.find_used_slots(inputs)
    ranks = np.cumsum(np.resize(is_used, periods.max() + 1))
    rows = pd.DataFrame({"series": series, "rank": ranks[periods]})[periods >= 0]
    rows = rows.drop_duplicates().sort_values("rank")
    gaps = rows.groupby("series")["rank"].diff().fillna(1) - 1
    mean_gaps = gaps.clip(upper=_MAX_COUNTED_GAP).groupby(rows["series"]).mean()
    fractions = mean_gaps / (1 + mean_gaps)
    is_material = (
        fractions.mean() >= _MATERIAL_MEAN_FRACTION or fractions.max() >= _MATERIAL_SERIES_FRACTION
    )
    values = np.array(list(map(to_numeric, targets.columns.values())))
    records_zeros = (values == 0).all(axis=0).sum() >= _MIN_RECORDED_FRACTION * gaps.sum()
    is_signed = (values < 0).mean() > _MAX_NEGATIVE_FRACTION and gaps.mean() < 1
    return int(gaps.sum()) if is_material and not (records_zeros or is_signed) else 0


def validate_trailing_zeros(inputs: Table, targets: Table, timeline: TimeIndex | None) -> None:
    """Raise EpisodicError if only the last periods are all 0, as unfilled formulas would be."""
    if timeline is None:
        return
    (values,) = map(to_numeric, targets.columns.values())
    is_zero = pd.Series(values == 0).groupby(timeline.get_period_indices(inputs)).all()
    require(
        is_zero.sum() < 2 or not is_zero.is_monotonic_increasing,
        f"The last {is_zero.sum():,} periods are 0 in every row. They may not have happened yet: "
        "if so, clear those cells. If the zeros are real:",
        OptionHint(Option.MISSING_PERIODS),
    )
