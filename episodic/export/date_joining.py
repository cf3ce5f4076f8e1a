"""A date from separate year, period and day columns, as an expression of lookup tables."""

import calendar
from collections.abc import Sequence

import numpy as np

from episodic.data.parsing.dates import to_serial_day
from episodic.data.parsing.periods import (
    YEARS,
    Period,
    find_header_period,
    get_period_start,
    parse_period_number,
)
from episodic.export.graph import Input, create_constant
from episodic.expressions.functions import (
    CLIP,
    FIND_LABEL,
    IF,
    INDEX,
    INT,
    NORMALIZE_SPACES,
    TO_TEXT,
    N,
)
from episodic.expressions.nodes import Expression, Variable

_PERIOD_COUNTS = {Period.QUARTER: 4, Period.MONTH: 12, Period.WEEK: 53, Period.DAY: 31}


def build_joined_date(parts: Sequence[Input]) -> Expression:
    """Return the serial day of a year, a period and perhaps a day; an error if one is invalid."""
    year, *others = parts
    periods = [find_header_period(node.column.name) or Period.MONTH for node in others]
    number, *days = map(_build_period_number, others, periods)
    numbers = range(1, _PERIOD_COUNTS[periods[0]] + 1)
    starts = np.array(
        [[to_serial_day(get_period_start(y, periods[0], n)) for n in numbers] for y in YEARS]
    )
    # Years differ in their periods' offsets only by whether they are leap years.
    offsets, offset_rows = np.unique(starts - starts[:, :1], axis=0, return_inverse=True)
    is_valid = CLIP(INT(N(year)), YEARS.start, YEARS.stop - 1).equals(N(year))
    index = Variable("year", IF(is_valid, N(year) - (YEARS.start - 1), ""))
    row = INDEX(create_constant("Offset rows", offset_rows + 1), index)
    start = INDEX(create_constant("Year starts", starts[:, 0]), index)
    date = start + INDEX(create_constant("Period offsets", offsets), row, number)
    return date + days[0] - 1 if days else date


def _build_period_number(node: Input, period: Period) -> Expression:
    """Return the number that `node` spells, as 3, 03, Q3, M03, Mar and March do."""
    spellings = [
        f"{prefix}{digits}"
        for number in range(1, _PERIOD_COUNTS[period] + 1)
        for digits in (number, f"{number:02}", f"{number}.0")
        for prefix in ("", period[0])
    ]
    spellings += [name for month in calendar.Month for name in (month.name, month.name[:3])]
    numbers = {
        text: number
        for text in spellings
        if (number := parse_period_number(text.removesuffix(".0"), period))
    }
    index = FIND_LABEL(NORMALIZE_SPACES(TO_TEXT(node)), create_constant("Periods", list(numbers)))
    return INDEX(create_constant("Period numbers", list(numbers.values())), index)
