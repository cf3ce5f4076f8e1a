"""Unpivoting of a table that has a column for each period."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Mask
from episodic.data.column_names import normalize_name
from episodic.data.frequency import Frequency, get_month_starts
from episodic.data.parsing.cells import make_cell_error
from episodic.data.parsing.columns import ParseOptions, parse_table
from episodic.data.parsing.date_layouts import LAYOUTS
from episodic.data.parsing.dates import (
    format_serial_day,
    parse_dates,
    parse_digit_dates,
    to_datetime_index,
)
from episodic.data.parsing.periods import Period, parse_period_number
from episodic.data.table import Kind, format_cell, normalize_cell_text, to_numeric
from episodic.diagnostics import Diagnostic
from episodic.errors import require
from episodic.formatting import format_count, format_list, quote_value

_MIN_PERIOD_COLUMNS = 4
_PERIODS_IN_YEAR = {Period.MONTH: 12, Period.QUARTER: 4}
_YEAR = r"^(?:FY ?)?(1[89]\d\d|20\d\d)([-–/](?:\d\d)?\d\d)?$"
_QUARTER_OR_HALF = r"(?i)(?<![^\W\d])(?:q\w*|trim\w*|[hkst])(?![^\W\d])"


def unpivot_periods(
    frame: pd.DataFrame,
    headers: Sequence[str],
    target: str,
    options: ParseOptions,
    time: str | None = None,
    required: Sequence[str] = (),
) -> tuple[pd.DataFrame, Diagnostic] | None:
    """Return a row for each row and period of `frame`, or None if `headers` are not periods.

    The values are named `target`, and the periods `time`, or else after their length. A blank cell
    gives no row, unless it is in the future. The columns in `required` are kept in any case.
    """
    texts = pd.Series([_strip_header(header, target) for header in headers], frame.columns, object)
    times, year_column = _locate_periods_by_year(frame, texts)
    if year_column is None:
        days = _parse_period_headers(texts, options, 1 if required else _MIN_PERIOD_COLUMNS)
        times = pd.DataFrame(np.tile(days, (len(frame), 1)), frame.index, days.index)
    if times.empty:
        return None
    keys = _select_key_columns(frame, times, year_column, required)
    skipped = [name for name in frame.columns if name not in (*times.columns, *keys, year_column)]
    subject = "their values"
    if (is_target := find_named_rows(frame, target)).any():
        frame, times, subject = frame[is_target], times[is_target], "the rows of that name"

    row_indices = np.repeat(np.arange(len(frame)), times.shape[1])
    cells = frame[times.columns].to_numpy(object).ravel()
    table = parse_table(
        pd.DataFrame({target: cells}, frame.index[row_indices]), {target: Kind.NUMBER}, options
    )
    values, cell_days = to_numeric(table.columns[target]), times.to_numpy().ravel()
    is_filled, distinct = ~np.isnan(values), np.unique(cell_days)
    order = np.argsort(cell_days, kind="stable")
    order = order[(is_filled | (cell_days > cell_days[is_filled].max(initial=0)))[order]]
    long = frame[keys].iloc[row_indices[order]].set_axis(np.arange(len(order)) + 1)
    if time is None:
        unit = Frequency.from_times(distinct, dated=True).get_unit_name(dated=True)
        time = "date" if unit in map(normalize_name, [*keys, target, "day"]) else unit
    long[time], long[target] = to_datetime_index(cell_days[order]), values[order]

    message = (
        f"Read {format_count(times.shape[1], 'column')} as periods, from "
        f"{format_serial_day(distinct[0])} to {format_serial_day(distinct[-1])}, and {subject} as "
        f"{quote_value(target)}."
    )
    if skipped:
        message += f" Skipped {format_list(map(quote_value, skipped))}."
    return long, Diagnostic("periods_unpivoted", message)


def find_named_rows(frame: pd.DataFrame, name: str) -> Mask:
    """Return the mask of the mostly filled rows with the label `name`, such as Sales or Costs."""
    labels = frame.select_dtypes(exclude="number").map(format_cell).map(normalize_name)
    is_named = labels.eq(normalize_name(name)).any(axis=1)
    return (is_named & (frame.replace("", None).notna().mean(axis=1) > 0.5)).to_numpy(bool)


def _strip_header(header: str, target: str) -> str:
    """Return `header` without `target` and brackets: "Jul 2021" for "Sales Jul (2021)"."""
    pattern = rf"(?i)(?<![^\W_]){re.escape(target)}(?![^\W_])|[()]"
    return re.sub(pattern, "", normalize_cell_text(header)).strip(" _-,")


def _locate_periods_by_year(
    frame: pd.DataFrame, headers: pd.Series[str]
) -> tuple[pd.DataFrame, str | None]:
    """Return each cell's serial day and the year column, if there is a column for each month.

    Quarters may stand in place of months.
    """
    for period, count in _PERIODS_IN_YEAR.items():
        numbers = pd.Series([parse_period_number(text, period) for text in headers], headers.index)
        numbers = numbers[numbers.isin(range(1, count + 1))].astype(int) - 1
        if sorted(numbers) != list(range(count)):
            continue
        for name in headers.index.drop(numbers.index):
            years = frame[name].map(normalize_cell_text).str.extract(_YEAR)
            if years[0].notna().mean() <= 0.5:
                continue
            if years[0].isna().any():
                raise make_cell_error(frame[name], years[0].isna().to_numpy(), "is not a year")
            fiscal_numbers = numbers.iloc[0] + np.arange(count)
            if numbers.iloc[0] and (fiscal_numbers % count == numbers).all():
                require(
                    years[1].notna().all(),
                    f"Each row starts in {quote_value(numbers.index[0])}, so {quote_value(name)} "
                    "may be the year in which it starts or ends. Write the years as in 2023/24.",
                )
                numbers[:] = fiscal_numbers
            first_months = 12 * (years[0].to_numpy(int) - 1970)
            months = np.add.outer(first_months, numbers.to_numpy() * 12 // count)
            return pd.DataFrame(get_month_starts(months), frame.index, numbers.index), name
    return pd.DataFrame(), None


def _parse_period_headers(
    headers: pd.Series[str], options: ParseOptions, min_count: int
) -> pd.Series[float]:
    """Return the serial day of each header of the commonest period. Longer ones are subtotals."""
    years = headers.str.extract(r"(?i)^(?:FY ?)?(1[89]\d\d|20\d\d)$")[0].dropna() + "-01-01"
    dates = headers[[_can_be_date(text) for text in headers]]
    is_quarter = dates.str.contains(_QUARTER_OR_HALF)
    texts = max(dates[~is_quarter], dates[is_quarter], years, key=len)
    if len(texts) >= min_count:
        table = parse_table(texts.to_frame("date").set_axis([1] * len(texts)), {}, options)
        if table.kinds["date"] == Kind.DATE:
            days = pd.Series(to_numeric(table.columns["date"]), texts.index)
            repeated = format_list(map(quote_value, days.index[days.duplicated(keep=False)]))
            require(not repeated, f"The columns {repeated} name the same period.")
            return days
    return pd.Series(dtype=float)


def _can_be_date(text: str) -> bool:
    forms = [text, *(layout.expand_text(text) for layout in LAYOUTS.values())]
    digits: Floats = np.array([text if text.isdecimal() else None], float)
    return bool(np.isfinite(np.append(parse_dates(forms), parse_digit_dates(digits, ""))).any())


def _select_key_columns(
    frame: pd.DataFrame, times: pd.DataFrame, year_column: str | None, required: Sequence[str]
) -> list[str]:
    """Return the columns that name the rows: text before numbers, and no more than are needed."""
    names = [name for name in frame.columns if name not in (*times.columns, year_column)]
    is_text = frame[names].apply(pd.to_numeric, errors="coerce").isna().any()
    first_index = list(frame.columns).index(times.columns[0])
    leading = [name for name in frame.columns[:first_index] if name in names] or names
    keys: list[str] = []

    def count_distinct_rows(columns: list[str]) -> int:
        return len(frame[columns].join(times.iloc[:, 0]).drop_duplicates())

    for name in sorted(leading, key=lambda name: not is_text[name]):
        if count_distinct_rows([*keys, name]) > count_distinct_rows(keys):
            keys.append(name)
    return [name for name in names if name in keys or name in required]
