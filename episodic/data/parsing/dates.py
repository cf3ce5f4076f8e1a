"""Conversion of dates and times to a spreadsheet's serial values."""

import datetime
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Mask
from episodic.data.column_names import tokenize_name
from episodic.data.parsing.periods import (
    FIRST_YEAR,
    Period,
    expand_year,
    find_header_period,
    get_period_start,
    make_date,
    parse_textual_date,
)

DAY_ORDERS = ("day-first", "month-first")
MAX_SERIAL_DAY = 2_958_465  # 9999-12-31
SECONDS_PER_DAY = 86_400
_EPOCH = datetime.date(1899, 12, 30)
_DATETIME = re.compile(
    r"(?P<day>.{4,40}?)(?:(?:,? +(?:at )?|T)"
    r"(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?)"
    r"(?: ?[a-z]{1,4})?(?: ?[-+]\d\d?(?::?\d\d)?)?| ?(?:(?<=\d)Z|UTC|[-+]\d\d:\d\d))?",
    re.I | re.ASCII,
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.] ?(\d\d?)[-/.] ?(\d\d?)\.?|[-/](\d\d?))", re.ASCII)
_EAST_ASIAN = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월](?: ?(\d\d?) ?[日일])?", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)", re.ASCII)
_MONTH_AND_YEAR = re.compile(r"(\d?\d(?=[-/])|\d\d)[-/.]((?:19|20)\d\d)", re.ASCII)
_TIME = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?|(?P<minus>-))?(?P<hours>\d{1,6}(?=:)|\d\d?)"
    r"(?::(\d\d)(?::(\d\d(?:[.,]\d+)?))?|\.(\d\d)\.(\d\d)) ?(?:(?P<half>[ap])\.?m\.?)?",
    re.I | re.ASCII,
)
DATE_NAMES = {"date", "dt", "datum", "fecha", "data", "period", "periode", "periodo", "time"}
DATE_NAMES |= {"yyyymm", "yyyymmdd", "yearmonth", "ym", "ymd"}
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha", "dob"}
_SERIALS = range(7306, 73051)  # 1920 to 2099
MIN_DISTINCT_DIGIT_DATES = 10  # unless the header names a date


def to_serial_days(timestamps: Any) -> Floats:
    elapsed = np.asarray(timestamps, dtype="datetime64[ms]") - np.datetime64(_EPOCH)
    return elapsed / np.timedelta64(1, "D")


def to_serial_day(day: datetime.date | None) -> float:
    return (day - _EPOCH).days if day else np.nan


def to_datetime_index(days: Floats) -> pd.DatetimeIndex:
    """Return the dates of the serial `days`, without the time of day."""
    return pd.DatetimeIndex(np.datetime64(_EPOCH) + np.floor(days).astype("timedelta64[D]"))


def format_serial_day(day: float) -> str:
    return str(to_datetime_index(np.array([day]))[0].date())


def to_serial_value(cell: Any) -> Any:
    """Return the serial value of a date, time or duration object, or any other `cell` as is."""
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell, None) - datetime.datetime.min
    if isinstance(cell, datetime.timedelta):
        return cell / datetime.timedelta(days=1)
    if isinstance(cell, datetime.date):
        days = convert_date_object(cell)
        return days - (0 < days < 61)  # the readers allow for a leap day that 1900 never had
    return cell


def convert_date_object(cell: Any) -> float:
    """Return the serial day of a date object in its local time, or NaN for another `cell`."""
    if isinstance(cell, pd.Period):
        cell = cell.start_time
    if isinstance(cell, datetime.datetime):
        cell = cell.replace(tzinfo=None)
    return (
        float(to_serial_days(cell)) if isinstance(cell, datetime.date | np.datetime64) else np.nan
    )


def convert_time_object(cell: Any) -> float:
    """Return a time or duration in days, or NaN. Readers give 24:00 and more as a 1900 date."""
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "D"))
    if isinstance(cell, datetime.time | datetime.timedelta) or 0 <= convert_date_object(cell) < 367:
        return float(to_serial_value(cell))
    return np.nan


def parse_time(text: str) -> float:
    """Return a time of day or a duration in days, or NaN."""
    if not (time := _TIME.fullmatch(text)):
        return np.nan
    hours, minutes = int(time["hours"]), int(time[4] or time[6])
    seconds = float((time[5] or time[7] or "0").replace(",", "."))
    if time["half"]:
        hours = hours % 12 + 12 * (time["half"].lower() == "p")
    days = int(time["days"] or 0) + (hours * 3600 + minutes * 60 + seconds) / SECONDS_PER_DAY
    return -days if time["minus"] else days


def parse_dates(texts: Sequence[str]) -> Floats:
    """Return serial days in local time, or NaN, with shape (len(DAY_ORDERS), len(texts))."""
    parse_day, parse_clock = (
        cache(_parse_day),
        cache(parse_time),
    )  # timestamps share their days and clocks
    days, times = [], []
    for match in map(_DATETIME.fullmatch, texts):
        days.append(parse_day(match["day"] if match else ""))
        times.append(parse_clock(match["clock"]) if match and match["clock"] else 0)
    return np.array(days).reshape(-1, 2).T + times


def _parse_day(text: str) -> tuple[float, float]:
    if date := _YEAR_LAST.fullmatch(text):
        year, a, b = expand_year(date[4]), int(date[1]), int(date[3])
        return to_serial_day(make_date(year, b, a)), to_serial_day(make_date(year, a, b))
    if date := _YEAR_FIRST.fullmatch(text):
        year = int(date[1])
        day = make_date(year, int(date[2] or date[4]), int(date[3] or 1))
        if not (1000 <= year < 3000 or (date[3] and year in (1, 9999))):  # a code such as 4711-03
            day = None
    elif date := _EAST_ASIAN.fullmatch(text):
        day = make_date(int(date[1]), int(date[2]), int(date[3] or 1))
    elif date := _MONTH_AND_YEAR.fullmatch(text):
        day = make_date(int(date[2]), int(date[1]))
    else:
        day = parse_textual_date(text)
    return to_serial_day(day), to_serial_day(day)


def parse_digit_dates(numbers: Floats, column: str) -> Floats:
    """Return the serial days of `numbers` such as 20210301 and 202103, or NaN.

    Only the header `column` can show that 202103 is a week, or that 20213 is a quarter.
    """
    header_period = find_header_period(column)

    def parse_digits(number: float) -> datetime.date | None:
        digits = f"{number:.15g}"
        if not (digits.isdigit() and (digits[:2] in ("19", "20") or digits == "99991231")):
            return None
        year = int(digits[:4])
        if len(digits) == 8:
            return make_date(year, int(digits[4:6]), int(digits[6:]))
        if header_period == Period.QUARTER and len(digits) in (5, 6) and int(digits[4:]) <= 4:
            return get_period_start(year, Period.QUARTER, int(digits[4:]))
        period = Period.WEEK if header_period == Period.WEEK else Period.MONTH
        return get_period_start(year, period, int(digits[4:])) if len(digits) == 6 else None

    codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
    days = [to_serial_day(parse_digits(number)) for number in distinct]
    return np.array(days, dtype=float)[codes]


def has_digit_dates(numbers: Floats, column: str) -> bool:
    """Return whether `numbers` encode dates, as 202103 does, beyond chance."""
    if not (numbers >= 19001).any():
        return False
    distinct = pd.unique(numbers[~np.isnan(numbers)])[:500]
    days = parse_digit_dates(distinct, column)
    if find_header_period(column) or DATE_NAMES.intersection(tokenize_name(column)):
        return bool(np.isnan(days).mean() <= 0.1)  # the rest are reported as errors
    if np.isnan(days).any() or len(days) < MIN_DISTINCT_DIGIT_DATES:
        return False
    # Consecutive codes, such as 200101 to 200112, never jump from December to January.
    dates = to_datetime_index(days)
    spans_years = dates.month.max() >= 10 and np.ptp(distinct) > len(distinct)
    return bool(spans_years or (distinct.min() > 1e7 and dates.day.max() >= 28))


def infer_century_start(days: Floats) -> int:
    """Return the first year of the 100-year window for `days` with two-digit years.

    Years that continue from 49 to 50, as dates of birth may, belong to one century.
    """
    years = np.unique(to_datetime_index(days[~np.isnan(days)]).year)
    if len(years) < 2 or np.ptp(years) < 95 or (gaps := np.diff(years)).max() < 10:
        return FIRST_YEAR
    before, after = years[gaps.argmax() :][:2].tolist()
    middle = int(before + after) // 2
    return middle - 100 if middle >= FIRST_YEAR + 45 else middle


def shift_to_century(days: Floats, first_year: int) -> Floats:
    """Return `days` shifted by whole centuries into the 100 years from `first_year`."""
    shifted = days.copy()
    for index in np.flatnonzero(~np.isnan(days)):
        day = _EPOCH + datetime.timedelta(int(days[index]))
        year = first_year + (day.year - first_year) % 100
        shifted[index] = to_serial_day(make_date(year, day.month, day.day)) + days[index] % 1
    return shifted


def is_month_start(days: Floats) -> Mask:
    return np.asarray(to_datetime_index(days).day == 1) & (days % 1 == 0)


def is_sentinel_date(days: Floats) -> Mask:
    """Return the mask of placeholder dates such as 9999-12-31 and 1900-01-01."""
    is_sentinel = days >= MAX_SERIAL_DAY - 365
    if len(distinct := np.unique(days[~is_sentinel & ~np.isnan(days)])):
        lower_quartile, upper_quartile = np.quantile(distinct, [0.25, 0.75], method="nearest")
        margin = max(10 * (upper_quartile - lower_quartile), 30 * 365)
        is_sentinel |= (days < lower_quartile - margin) | (days > upper_quartile + margin)
    return is_sentinel


def has_serial_dates(numbers: Floats, column: str) -> bool:
    """Return whether the numbers under a header that names a date are a spreadsheet's serials."""
    words = tokenize_name(column)
    names_date = bool(_DATE_WORDS.intersection(words)) and "to" not in words  # as in sales_to_date
    if not (names_date or (len(words) == 1 and find_header_period(column))):
        return False
    filled = numbers[~np.isnan(numbers) & (numbers != MAX_SERIAL_DAY)]
    return bool(len(filled) and filled.min() >= _SERIALS.start and filled.max() < _SERIALS.stop)
