"""Dates that are split over several columns, such as a year and a month.

The column of the shortest period holds the joined date, and its `TextFormat.parts` names the
others.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Mask
from episodic.data.column_names import select_columns, tokenize_name
from episodic.data.parsing.cells import make_cell_error
from episodic.data.parsing.columns import ParseOptions, parse_new_cells
from episodic.data.parsing.dates import is_month_start, to_datetime_index, to_serial_day
from episodic.data.parsing.missing_values import BLANK_MARKERS, get_declared_blanks
from episodic.data.parsing.periods import (
    PERIOD_NAMES,
    YEARS,
    Period,
    find_header_period,
    get_period_start,
    parse_period_number,
)
from episodic.data.table import (
    Column,
    Kind,
    Table,
    TextFormat,
    Values,
    normalize_cell_text,
    to_numeric,
)
from episodic.errors import EpisodicError

_MAX_INVALID_DAY_FRACTION = 0.05  # above this, the column is not the day of the month
_HEADER_STOP_WORDS = {*PERIOD_NAMES, "period", "of", "iso", "calendar"}
_HEADER_STOP_WORDS |= {"no", "nr", "num", "number", "name"}
_LAYOUTS = [
    (Period.YEAR, Period.MONTH, Period.DAY),
    (Period.YEAR, Period.WEEK),
    (Period.YEAR, Period.MONTH),
    (Period.YEAR, Period.QUARTER),
]


def join_date_parts(
    table: Table, frame: pd.DataFrame, options: ParseOptions, categories: Collection[str]
) -> Table:
    """Return `table` with each date that `frame` splits over several columns joined into one."""
    subjects: dict[tuple[str, ...], dict[Period, str]] = {}
    for name, kind in table.kinds.items():
        holds_month_names = kind == Kind.CATEGORY and tokenize_name(name) == ["period"]
        period = Period.MONTH if holds_month_names else find_header_period(name)
        if period and kind != Kind.DATE and name not in categories:
            subjects.setdefault(_extract_header_subject(name), {}).setdefault(period, name)
    for period_columns in subjects.values():
        for layout in (layout for layout in _LAYOUTS if set(layout) <= set(period_columns)):
            *parts, name = names = [period_columns[period] for period in layout]
            try:
                days = _combine_parts(frame[names], options.blanks, _MAX_INVALID_DAY_FRACTION)
            except EpisodicError:
                continue  # such as days of the week
            if not _has_equal_date_column(days, table):
                is_monthly = bool(is_month_start(days[~np.isnan(days)]).all())
                text_format = TextFormat(
                    blanks=options.blanks, whole=is_monthly, parts=tuple(parts)
                )
                table = table.select_columns(other for other in table.columns if other not in parts)
                table = Table(
                    table.columns | {name: days},
                    table.kinds | {name: Kind.DATE},
                    table.formats | {name: text_format},
                )
            break
    return table


def parse_joined_date(frame: pd.DataFrame, column: Column, options: ParseOptions) -> Values:
    """Parse new dates, which are either split into parts or complete in `column`."""
    parts = column.text_format.parts or _find_sibling_parts(column.name, frame)
    markers = (*options.blanks, *column.text_format.blanks)
    last_part = select_columns(frame, [column.name])[column.name]
    # A complete date is a larger number than any part.
    if parts and (_parse_part_numbers(last_part, markers)[0] < 10_000).any():
        return _combine_parts(select_columns(frame, [*parts, column.name]), markers)
    return parse_new_cells(last_part, column, options)


def _find_sibling_parts(name: str, frame: pd.DataFrame) -> list[str]:
    """Return the columns of `frame` that form a complete date with column `name`."""
    period_columns = {
        find_header_period(other): other
        for other in frame.columns
        if _extract_header_subject(other) == _extract_header_subject(name)
    }
    for layout in _LAYOUTS:
        if layout[-1] == find_header_period(name) and set(layout) <= set(period_columns):
            return [period_columns[period] for period in layout[:-1]]
    return []


def _extract_header_subject(name: str) -> tuple[str, ...]:
    """Return the words of `name` apart from its period: ("sold",) for "Year sold"."""
    return tuple(word for word in tokenize_name(name) if word not in _HEADER_STOP_WORDS)


def _has_equal_date_column(days: Floats, table: Table) -> bool:
    """Return whether `table` already has `days` as a date column, so that the parts are inputs."""
    return any(
        np.mean(np.abs(to_numeric(values) - days) < 92) > 0.9
        for name, values in table.columns.items()
        if table.kinds[name] == Kind.DATE
    )


def _combine_parts(
    parts: pd.DataFrame, markers: Sequence[str], max_invalid_fraction: float = 1
) -> Floats:
    """Return serial days. As in DATE, a day past the end of its month overflows into the next."""
    columns = [series for _, series in parts.items()]
    numbers, filled = zip(
        *(_parse_part_numbers(series, markers) for series in columns), strict=True
    )
    (years, period_numbers, *days), is_complete = numbers, np.all(filled, axis=0)
    period = _get_part_period(columns[1])

    def validate_part(series: pd.Series[Any], is_valid: Mask) -> None:
        if (is_invalid := is_complete & ~is_valid).any():
            raise make_cell_error(series, is_invalid, f"is not a {_get_part_period(series)}")

    validate_part(columns[0], np.isin(years, YEARS))
    validate_part(columns[1], period_numbers < 100)
    codes, periods = pd.factorize(
        np.where(is_complete, years * 100 + period_numbers, 0).astype(int)
    )
    starts = [
        to_serial_day(get_period_start(key // 100, period, key % 100)) for key in periods.tolist()
    ]
    dates = np.array(starts, dtype=float)[codes]
    validate_part(columns[1], ~np.isnan(dates))
    if days:
        in_month = (days[0] >= 1) & (days[0] <= to_datetime_index(dates).days_in_month)
        is_tolerated = (is_complete & ~in_month).mean() <= max_invalid_fraction
        validate_part(columns[2], (days[0] >= 0) & (days[0] < 100) if is_tolerated else in_month)
        dates += days[0] - 1
    return dates


def _get_part_period(series: pd.Series[Any]) -> Period:
    return find_header_period(str(series.name)) or Period.MONTH


def _parse_part_numbers(series: pd.Series[Any], markers: Sequence[str]) -> tuple[Floats, Mask]:
    """Return each row's period number, and the mask of the filled rows."""
    codes, cells = pd.factorize(series)
    texts = [*map(normalize_cell_text, cells), ""]  # a missing cell's code is -1
    blank = BLANK_MARKERS | get_declared_blanks(markers)
    period = _get_part_period(series)
    numbers = np.array(
        [parse_period_number(text.removesuffix(".0"), period) for text in texts], float
    )
    return numbers[codes], np.array([text.lower() not in blank for text in texts])[codes]
