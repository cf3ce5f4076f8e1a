"""The parts of a forecast, each looked up by time in a table with a row for each series.

These features read the series' columns as well as their `source`. An expression's constants
include "row", the table's one-based row: 1 without series, or else `build_row_expression`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.frequency import DAY, WEEK, get_day_offsets, to_month_indices
from episodic.data.table import Kind, Labels, Table, to_labels, to_numeric, trim_spaces
from episodic.expressions import functions
from episodic.expressions.functions import (
    IF,
    IFERROR,
    INDEX,
    INT,
    IS_NUMERIC,
    ISNUMBER,
    MAX,
    MIN,
    MOD,
    MONTH,
    NORMALIZE_SPACES,
    SEARCH_SORTED,
    N,
)
from episodic.expressions.nodes import (
    Constants,
    Expression,
    Literal,
    Operand,
    Variable,
    build_operation,
)
from episodic.preprocessing.features import CategoryEffect, Feature

SEPARATOR = " | "
DAYS_IN_CALENDAR = 12 * 31  # 31 slots for every month, so that each date has a fixed slot
WEEKDAYS_IN_CALENDAR = 12 * 5 * 7
_GREGORIAN_CYCLE_DAYS = 146_097
_SLOT_EPSILON = 1e-6  # of a slot: 07:00 is stored as a little less than 7/24


def build_series_names(table: Table, columns: tuple[str, ...]) -> Labels:
    """Return each row's values in `columns`, joined by `SEPARATOR`."""
    names = Labels.from_texts([""], np.zeros(len(table), dtype=int))
    for index, column in enumerate(columns):
        values = table.columns[column]
        if not isinstance(values, Labels):
            values = np.floor(values * _get_key_multiplier(table.kinds[column]) + 0.5)
        part = to_labels(values)
        codes, pairs = pd.factorize(names.codes * len(part.texts) + part.codes)
        prefix_codes, part_codes = np.divmod(pairs, len(part.texts))
        texts = np.array([trim_spaces(text) for text in part.texts[part_codes]], dtype=object)
        names = Labels.from_texts(
            names.texts[prefix_codes] + SEPARATOR + texts if index else texts, codes
        )
    return names


def build_series_name_expression(cells: Sequence[tuple[Expression, Kind]]) -> Expression:
    """Return `build_series_names` as an expression of each series column's value and kind."""
    parts: list[Operand] = []
    for x, kind in cells:
        number = IF(IS_NUMERIC(x), INT(N(x) * _get_key_multiplier(kind) + 0.5), "")
        parts += [SEPARATOR, NORMALIZE_SPACES(x) if kind == Kind.CATEGORY else number]
    return build_operation("&", *parts[1:]) if parts else Literal("")


def build_row_expression(series_name: Expression, categories: Expression) -> Expression:
    """Return the one-based table row of `series_name`, which is 1 for an unknown series."""
    return IFERROR(CategoryEffect.build_index_expression(series_name, categories) + 1, 1)


def _build_month_and_day(x: Expression) -> tuple[Expression, Expression]:
    # The calendar repeats after 400 years, and spreadsheets disagree on dates before March 1900.
    date = Variable("date", MOD(INT(x), _GREGORIAN_CYCLE_DAYS) + _GREGORIAN_CYCLE_DAYS)
    return MONTH(date), functions.DAY(date)


def _get_key_multiplier(kind: Kind) -> int:
    """Return the factor that makes a key an integer, whose text is the same in every locale."""
    return 24 * 60 if kind == Kind.TIME else 1


@dataclass(frozen=True)
class TimeFeature(Feature):
    """An additive component of one target's forecast, in the network's units."""

    output: int  # which target, from 0
    series: tuple[str, ...]  # the columns that name a row's series
    categories: tuple[str, ...]  # the series that have a row of their own
    table: tuple[tuple[float, ...], ...]  # the first row is for any other series

    def transform_table(self, table: Table) -> Floats:
        listed = tuple(range(1, len(self.categories) + 1))
        names = build_series_names(table, self.series)
        rows = CategoryEffect(self.source, self.categories, listed).apply(names)
        return self.lookup_values(rows.astype(int), to_numeric(table.columns[self.source]))

    def lookup_values(self, rows: Ints, times: Floats) -> Floats:
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The number of values that `table` has for each series."""
        raise NotImplementedError

    @classmethod
    def list_constant_names(cls) -> list[str]:
        """Return the names of the scalar constants."""
        return [
            name
            for name in super().list_constant_names()
            if name not in ("series", "categories", "table", "dates", "names")
        ]

    @property
    def title(self) -> str:
        return f"{self.source}: {self.method}"


@dataclass(frozen=True)
class Trend(TimeFeature):
    """A series' level at evenly spaced times, past and future, joined by straight lines."""

    first: float
    spacing: float
    intervals: float  # one fewer than the table's columns
    blank: float

    method = "trend"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        table, row, intervals = constants["table"], constants["row"], constants["intervals"]
        elapsed = IF(ISNUMBER(x), x, constants["blank"]) - constants["first"]
        position = Variable("position", MAX(0, MIN(intervals, elapsed / constants["spacing"])))
        left = Variable("left", INDEX(table, row, INT(position) + 1))
        right = INDEX(table, row, MIN(INT(position) + 1, intervals) + 1)
        return left + (right - left) * (position - INT(position))

    @property
    def width(self) -> int:
        return int(self.intervals) + 1

    def lookup_values(self, rows: Ints, times: Floats) -> Floats:
        times = np.where(np.isnan(times), self.blank, times)
        positions = ((times - self.first) / self.spacing).clip(0, self.intervals)
        before, table = positions.astype(int), np.array(self.table)
        left, right = table[rows, before], table[rows, np.minimum(before + 1, int(self.intervals))]
        return left + (right - left) * (positions - before)


@dataclass(frozen=True)
class Season(TimeFeature):
    """An effect for each slot of a cycle of fixed length: weekdays or hours."""

    slots: float
    period: float

    method = "season"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        slot = self._build_slot(x, constants)
        return IF(ISNUMBER(x), INDEX(constants["table"], constants["row"], slot + 1), 0)

    def _build_slot(self, x: Expression, constants: Constants) -> Expression:
        return MOD(
            INT(x * constants["slots"] / constants["period"] + _SLOT_EPSILON), constants["slots"]
        )

    @property
    def width(self) -> int:
        return int(self.slots)

    def compute_slots(self, times: Floats) -> Ints:
        return (np.floor(times * self.slots / self.period + _SLOT_EPSILON) % self.slots).astype(int)

    def lookup_values(self, rows: Ints, times: Floats) -> Floats:
        effects = np.array(self.table)[rows, self.compute_slots(np.nan_to_num(times))]
        return np.where(np.isnan(times), 0, effects)

    @property
    def title(self) -> str:
        cycles = {DAY: "time of day", WEEK: "time of week"}
        return f"{self.source}: {cycles.get(self.period, self.method)}"


@dataclass(frozen=True)
class CustomCycle(Season):
    """An effect for each slot of a cycle that does not follow the calendar."""

    start: float = 0.0  # half a step before a period, so that months' uneven lengths do no harm

    method = "own cycle"

    def _build_slot(self, x: Expression, constants: Constants) -> Expression:
        return super()._build_slot(x - constants["start"], constants)

    def compute_slots(self, times: Floats) -> Ints:
        return super().compute_slots(times - self.start)

    @property
    def title(self) -> str:
        return f"{self.source}: cycle of {self.slots:g}"


@dataclass(frozen=True)
class YearSeason(Season):
    """An effect for each quarter, month or day of the calendar."""

    method = "time of year"

    def _build_slot(self, x: Expression, constants: Constants) -> Expression:
        month, day = _build_month_and_day(x)
        return INT(((month - 1) * 31 + day - 1) * constants["slots"] / DAYS_IN_CALENDAR)

    def compute_slots(self, times: Floats) -> Ints:
        positions = to_month_indices(times) % 12 * 31 + get_day_offsets(times)
        return (positions * self.slots // DAYS_IN_CALENDAR).astype(int)


@dataclass(frozen=True)
class WeekdayOfMonth(YearSeason):
    """An effect for days such as the fourth Thursday in November, on which many holidays fall."""

    method = "weekday of month"

    def _build_slot(self, x: Expression, constants: Constants) -> Expression:
        month, day = _build_month_and_day(x)
        return (month - 1) * 35 + INT((day - 1) / 7) * 7 + MOD(INT(x), 7)

    def compute_slots(self, times: Floats) -> Ints:
        weeks = to_month_indices(times) % 12 * 5 + get_day_offsets(times) // 7
        return (weeks * 7 + np.floor(times) % 7).astype(int)


@dataclass(frozen=True)
class LastWeekdayOfMonth(WeekdayOfMonth):
    """The same, but the fifth week of a 31-day month is its last seven days, for Memorial Day."""

    method = "weekday of month, or last"

    def _build_slot(self, x: Expression, constants: Constants) -> Expression:
        month, day = _build_month_and_day(x)
        is_long_month = MOD(month + INT(month / 8), 2)
        week = IF(day * is_long_month > 24, 4, INT((day - 1) / 7))
        return (month - 1) * 35 + week * 7 + MOD(INT(x), 7)

    def compute_slots(self, times: Floats) -> Ints:
        months, days = to_month_indices(times) % 12 + 1, get_day_offsets(times) + 1
        is_fourth_and_last = ((months + months // 8) % 2 == 1) & (days > 24) & (days < 29)
        return super().compute_slots(times) + 7 * is_fourth_and_last


@dataclass(frozen=True)
class Holiday(TimeFeature):
    """An effect for each listed date. `table` is transposed, with a row for each date."""

    dates: tuple[float, ...]  # ascending serial days
    names: tuple[str, ...]

    method = "holiday"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        dates, day = constants["dates"], Variable("day", IF(ISNUMBER(x), INT(N(x)), 0))
        index = Variable("holiday", SEARCH_SORTED(MAX(day, INDEX(dates, 1)), dates))
        effect = INDEX(constants["table"], index, constants["row"])
        return IF(INDEX(dates, index).equals(day), effect, 0)

    @property
    def width(self) -> int:
        return len(self.dates)

    def compute_slots(self, times: Floats) -> Ints:
        """Return the index of each time's day in `dates`, or -1 if it is not listed."""
        return pd.Index(self.dates).get_indexer(pd.Index(np.floor(times)))

    def lookup_values(self, rows: Ints, times: Floats) -> Floats:
        slots = self.compute_slots(times)
        return np.where(slots < 0, 0, np.array(self.table)[slots, rows])
