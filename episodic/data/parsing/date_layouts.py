"""Date layouts that are ambiguous in a single cell, such as 2019.01, 19-Jan and 190102.

A column's layout is the one under which its dates are evenly spaced.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from episodic.arrays import Floats
from episodic.data.column_names import tokenize_name
from episodic.data.frequency import YEAR, Frequency, get_day_offsets
from episodic.data.parsing.dates import (
    DATE_NAMES,
    MIN_DISTINCT_DIGIT_DATES,
    parse_dates,
    parse_digit_dates,
)
from episodic.data.parsing.missing_values import BLANK_MARKERS
from episodic.data.parsing.periods import (
    Period,
    are_false_month_matches,
    expand_year,
    find_header_period,
    insert_period_marker,
)
from episodic.data.table import normalize_cell_text
from episodic.errors import Option, OptionHint, require
from episodic.formatting import quote_value

_MIN_CELLS_IF_NAMED, _MAX_CELLS, _PROBE_SIZE = 4, 20_000, 12
_MIN_PARSED_FRACTION = 0.9  # of the distinct cells; the rest are reported as errors
_MIN_REGULARITY = 0.95  # the fraction of dates that are one step apart
_MIN_REGULARITY_IF_NAMED = 0.75  # weekdays give 0.8
_MIN_REGULARITY_IF_UNPARSED = 0.9  # 2019.1 leaves a gap for each October
_MIN_SPAN_RATIO, _SCATTERED_SPAN_DAYS = 3, 25 * YEAR
_YEAR, _CLOCK = r"((?:19|20)\d\d)", r"((?: .*)?)"


class DateLayout(NamedTuple):
    period: Period
    pattern: str
    format_date: Callable[..., str]  # from the pattern's groups to text for `parse_dates`
    problem: str = ""  # the error message, if the layout is rejected

    def expand_text(self, text: str) -> str:
        """Return `text` as a standard date, or "" if it does not match `pattern`."""
        parts = re.fullmatch(self.pattern, text)
        return self.format_date(*parts.groups()) if parts else ""


def _make_year_period_layout(period: Period) -> DateLayout:
    """Return the layout "year.period". A reader may have converted 2019.10 to 2019.1."""
    digits = 2 if period in (Period.MONTH, Period.WEEK) else 1

    def format_date(year: str, mark: str, number: str) -> str:
        return f"{year} {period} {number.ljust(digits, '0') if mark in '.,' else number}"

    return DateLayout(period, rf"{_YEAR}(\. ?|[,_: ])(\d\d?)\.?", format_date)


def _expand_split_year(first: str, second: str) -> str:
    return f"{first}-01" if str(int(first) + 1).endswith(second) else ""


# A model stores its layout's name. Of two that suit a column equally, the earlier one wins.
LAYOUTS = {
    "yyyy.q": _make_year_period_layout(Period.QUARTER),
    "yyyy.h": _make_year_period_layout(Period.HALF),
    "yyyy.mm": _make_year_period_layout(Period.MONTH),
    "yyyy.ww": _make_year_period_layout(Period.WEEK),
    "yyyy.m": DateLayout(
        Period.MONTH,
        rf"{_YEAR}[.,]([1-9]\d?)",
        "{}-{}".format,
        "as a number, 2019.1 is both January and October. Write months as in 2019-01",
    ),
    "mm.yyyy": DateLayout(
        Period.MONTH, r"(\d\d?)[.,](19\d\d?|2|20\d\d?)", lambda m, y: f"{y.ljust(4, '0')}-{m}"
    ),
    "yyyy/yy": DateLayout(
        Period.YEAR, rf"(?:FY ?)?{_YEAR}[-–/]((?:\d\d)?\d\d)", _expand_split_year
    ),
    "yy-mm": DateLayout(Period.MONTH, r"(\d\d)[-/](\d\d)", lambda y, m: f"{expand_year(y)}-{m}"),
    "mm-yy": DateLayout(Period.MONTH, r"(\d\d)[-/](\d\d)", lambda m, y: f"{expand_year(y)}-{m}"),
    "yy-mmm": DateLayout(
        Period.MONTH, r"(\d\d?)[-/ ]([^\W\d]{3,}\.?)", lambda y, m: f"{m} {y:0>2}"
    ),
    "yy-mm-dd": DateLayout(
        Period.DAY,
        rf"(\d\d)([-/.]?)(\d\d)\2(\d\d){_CLOCK}",
        lambda y, _, m, d, clock: f"{expand_year(y)}-{m}-{d}{clock}",
    ),
    # These two leave the order of day and month to be settled as for any other date.
    "ddmmyy": DateLayout(Period.DAY, r"(\d\d)(\d\d)(\d\d)", "{}/{}/{}".format),
    "ddmmyyyy": DateLayout(Period.DAY, rf"(\d\d?)(\d\d){_YEAR}", "{}/{}/{}".format),
    "dd-mmm": DateLayout(
        Period.DAY,
        r"(\d\d?\.?[- ][^\W\d]{3,}\.?|[^\W\d]{3,}\.?[- ]\d\d?)",
        "{} 2000".format,
        "the days have no year. Add it to each",
    ),
}


def expand_dates(cells: pd.Series[Any], layout: str) -> pd.Series[Any]:
    """Return `cells` with each one that matches `layout` rewritten as a standard date."""
    codes, distinct = pd.factorize(cells)
    expanded = [LAYOUTS[layout].expand_text(normalize_cell_text(cell)) or cell for cell in distinct]
    return pd.Series(np.array([*expanded, None], object)[codes], cells.index, object, cells.name)


class _LayoutScore(NamedTuple):
    parsed_fraction: float  # of the cells that are dates
    regularity: float
    span: float
    is_monthly: bool = False  # every date starts or ends a month

    def is_better_than(self, other: _LayoutScore) -> bool:
        if self[:2] != other[:2]:
            return self[:2] > other[:2]
        # Days of the month that are taken for years scatter the dates over three decades.
        scattered = other.span > max(_SCATTERED_SPAN_DAYS, _MIN_SPAN_RATIO * self.span)
        return scattered and not (other.regularity or other.is_monthly)


def find_layout(cells: pd.Series[Any], order_given: bool) -> str:
    """Return the key of the layout that parses `cells` better than the default rules, or ""."""
    column = str(cells.name)
    probe = _get_distinct_texts(cells.iloc[:: 1 + len(cells) // _PROBE_SIZE])
    period = find_header_period(column)
    names = [
        name
        for name, layout in LAYOUTS.items()
        if period in (None, Period.YEAR, Period.DAY) or layout.period in (period, Period.DAY)
        if _can_parse_majority(layout, probe)
    ]
    if not names:
        return ""
    texts = _get_distinct_texts(pd.unique(cells)[:_MAX_CELLS])
    default_days = parse_dates(insert_period_marker(texts, column))
    are_dates = _score_layout(default_days).parsed_fraction >= _MIN_PARSED_FRACTION
    if are_false_month_matches(texts):
        default_days = np.nan * default_days
    if are_dates and order_given:
        return ""
    digits = np.array([text if text.isdecimal() else None for text in texts], float)
    best_name, best_score = (
        "",
        _score_layout(np.fmax(default_days, parse_digit_dates(digits, column))),
    )
    for name in names:
        layout = LAYOUTS[name]
        score = _score_layout(parse_dates(list(map(layout.expand_text, texts))))
        if are_dates or _is_date_header(column, layout):
            # Events come at any time, but 19-Jan is then as likely to be a day as a month.
            whole_days = layout.period == Period.DAY and not layout.problem
            are_events = whole_days and len(texts) >= MIN_DISTINCT_DIGIT_DATES
            is_regular = score.regularity and len(texts) >= _MIN_CELLS_IF_NAMED
            is_likely = score.parsed_fraction >= _MIN_PARSED_FRACTION and (is_regular or are_events)
        else:
            min_regularity = _MIN_REGULARITY_IF_UNPARSED if layout.problem else _MIN_REGULARITY
            is_regular = (
                score.regularity >= min_regularity and len(texts) >= MIN_DISTINCT_DIGIT_DATES
            )
            is_likely = (
                score.parsed_fraction == 1 and is_regular and not _is_consecutive_sequence(texts)
            )
        if is_likely and score.is_better_than(best_score):
            best_name, best_score = name, score
    if best_name:
        require(
            not LAYOUTS[best_name].problem,
            f"Column {quote_value(column)} holds dates such as {quote_value(texts[0])}, but "
            f"{LAYOUTS[best_name].problem}.",
            OptionHint(Option.CATEGORIES, quote_value(column)),
        )
    return best_name


def _get_distinct_texts(cells: Any) -> list[str]:
    texts = dict.fromkeys(map(normalize_cell_text, cells.tolist()))
    return [text for text in texts if text.lower() not in BLANK_MARKERS]


def _can_parse_majority(layout: DateLayout, texts: list[str]) -> bool:
    expanded = list(filter(None, map(layout.expand_text, texts)))
    if 2 * len(expanded) <= len(texts):
        return False
    return bool(2 * np.isfinite(parse_dates(expanded)).any(axis=0).sum() > len(texts))


def _is_date_header(column: str, layout: DateLayout) -> bool:
    """Return whether `column` names a date. "time" and "day" more often name counters."""
    names_period = find_header_period(column) == layout.period != Period.DAY
    return names_period or bool(DATE_NAMES.intersection(tokenize_name(column)) - {"time", "data"})


def _is_consecutive_sequence(texts: list[str]) -> bool:
    """Return whether `texts` are consecutive codes, without the jump from December to January."""
    numbers = pd.to_numeric([re.sub("[-/]", "", text) for text in texts], errors="coerce")
    gaps = np.diff(np.sort(numbers))
    return bool(gaps.max() <= 5 * gaps.min())


def _score_layout(days: Floats) -> _LayoutScore:
    """Return the score of the better day order. `days` has shape (2, n_texts)."""

    def score_order(values: Floats) -> _LayoutScore:
        parsed_fraction, distinct = (
            float(np.isfinite(values).mean()),
            np.unique(values[np.isfinite(values)] // 1),
        )
        if len(distinct) < 2:
            return _LayoutScore(parsed_fraction, 0, 0)
        step = Frequency.from_times(distinct, dated=True)
        regularity = float(np.isclose(np.diff(distinct), step.length, rtol=0.1).mean())
        is_regular = regularity >= _MIN_REGULARITY_IF_NAMED and step.length <= YEAR
        days_of_month = get_day_offsets(distinct) + 1
        is_monthly = bool(((days_of_month == 1) | (days_of_month >= 28)).all())
        return _LayoutScore(
            parsed_fraction, regularity if is_regular else 0, float(np.ptp(distinct)), is_monthly
        )

    return max(map(score_order, days), key=lambda score: score[:2])
