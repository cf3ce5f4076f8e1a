"""One parser for each kind of column.

`fit_transform` learns the format of a training column and returns it with the column's values.
`transform` applies a learned format to new cells, and learns nothing.
"""

import re
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from episodic.arrays import Floats
from episodic.data.parsing.ambiguity import DateOrderResolver, DecimalMarkResolver
from episodic.data.parsing.cells import DistinctCells, make_cell_error
from episodic.data.parsing.dates import (
    MAX_SERIAL_DAY,
    convert_date_object,
    convert_time_object,
    infer_century_start,
    parse_digit_dates,
    parse_time,
    shift_to_century,
)
from episodic.data.parsing.missing_values import is_error_value
from episodic.data.parsing.numbers import find_common_unit, find_removable_unit, strip_unit
from episodic.data.parsing.periods import FIRST_YEAR, YEARS
from episodic.data.parsing.type_inference import FLAGS, is_lost_date
from episodic.data.table import Column, Kind, Labels, TextFormat, Values, normalize_unicode
from episodic.errors import Option, OptionHint
from episodic.formatting import quote_value

_MAX_PLAUSIBLE_SERIAL = 190_000  # the year 2420; a larger number is a date such as 202103
_FULL_YEAR = re.compile(r"[^:]*\d{4}")  # before any time of day


@dataclass(frozen=True)
class ParseOptions:
    """What the user or the file's reader knows about the format of a table's values."""

    blanks: tuple[str, ...] = ()  # additional missing-value markers
    dates: str | None = None  # "day-first" or "month-first", if the user specified it
    decimal: str | None = None  # the decimal mark, if the user specified it
    likely_decimal: str | None = "."  # the default for an ambiguous column
    typed: bool = False  # a program chose the dtypes, so text is probably intentional
    coerce: tuple[str, ...] = ()  # columns whose numbers are extracted from mixed text


@dataclass(frozen=True)
class ColumnParser:
    options: ParseOptions

    kind: ClassVar[Kind]
    native_dtypes: ClassVar[str] = ""  # NumPy dtype kinds that need no parsing

    def fit_transform(self, cells: DistinctCells, known: TextFormat) -> tuple[Values, TextFormat]:
        """Return each row's value, and `known` completed with the format of `cells`."""
        raise NotImplementedError

    def transform(self, cells: DistinctCells, column: Column) -> Values:
        """Return each row's value in the format that was learned for `column`."""
        raise NotImplementedError

    def _expand_to_rows(
        self, cells: DistinctCells, values: Floats, unit: str = "", suggest_retyping: bool = False
    ) -> Floats:
        """Return `values` by row. Raise EpisodicError if a filled cell has no value."""
        values = np.where(cells.is_filled, values, np.nan)
        is_invalid = (cells.is_filled & np.isnan(values))[cells.codes]
        if not is_invalid.any():
            return values[cells.codes]
        code = cells.codes[is_invalid.argmax()]
        text = cells.texts[code]
        has_digit = any(map(str.isdigit, text)) and not is_error_value(text)
        has_number = self.kind == Kind.NUMBER and has_digit
        hints = [] if has_number else [OptionHint(Option.NA, quote_value(text))]
        if suggest_retyping:
            if self.kind == Kind.NUMBER and (has_number or is_invalid.sum() > 1):
                hints.append(OptionHint(Option.COERCE, quote_value(cells.name)))
            # Categories would discard the order of quantities.
            if not (has_number or unit or (values > np.floor(values)).any()):
                hints.append(OptionHint(Option.CATEGORIES, quote_value(cells.name)))
        problem = f"is not a {self.kind}" + (f" in {unit}" if unit else "")
        if self.kind == Kind.DATE and is_lost_date(cells.objects[code]):
            problem += ". If it is one before 1900, save the file as xlsx or CSV"
        raise make_cell_error(cells.series, is_invalid, problem, *hints)


class CategoryParser(ColumnParser):
    kind = Kind.CATEGORY

    def fit_transform(self, cells: DistinctCells, known: TextFormat) -> tuple[Values, TextFormat]:
        texts = cells.raw_texts
        if not (self.options.typed or all(map(str.isascii, texts))):
            # Replace canonically equivalent strings by the most frequent of them.
            forms = list(map(normalize_unicode, texts))
            by_form = {forms[i]: texts[i] for i in np.argsort(cells.row_counts, kind="stable")}
            texts = [by_form[form] for form in forms]
        return Labels.from_texts(texts, cells.codes), TextFormat()

    def transform(self, cells: DistinctCells, column: Column) -> Values:
        return Labels.from_texts(cells.raw_texts, cells.codes)


class NumberParser(ColumnParser):
    kind = Kind.NUMBER
    native_dtypes = "fiubm"

    def fit_transform(self, cells: DistinctCells, known: TextFormat) -> tuple[Values, TextFormat]:
        unit = find_common_unit(cells.strings)
        resolver = self._build_resolver(cells, unit)
        mark = resolver.resolve_column_style(self.options.decimal, self.options.likely_decimal)
        decimal, thousands = resolver.detect_separators(mark)
        values = self._add_other_cells(cells, resolver.get_values(mark))
        text_format = replace(known, decimal=decimal, thousands=thousands, unit=unit)
        return self._expand_to_rows(cells, values, unit, suggest_retyping=True), text_format

    def transform(self, cells: DistinctCells, column: Column) -> Values:
        if column.text_format.flags:
            cells = cells.strip_flags()
        unit = column.text_format.unit
        resolver = self._build_resolver(cells, unit or find_removable_unit(cells.strings))
        values = resolver.resolve_cells(self.options.decimal, self.options.likely_decimal, column)
        return self._expand_to_rows(cells, self._add_other_cells(cells, values), unit)

    def _build_resolver(self, cells: DistinctCells, unit: str) -> DecimalMarkResolver:
        return DecimalMarkResolver(cells.name, [strip_unit(text, unit) for text in cells.strings])

    def _add_other_cells(self, cells: DistinctCells, values: Floats) -> Floats:
        """Return `values` with those of number objects and of "true" and "false" filled in."""
        booleans = np.array([FLAGS.get(text.lower()) for text in cells.strings], dtype=float)
        return np.fmax(np.fmax(values, booleans), cells.numbers)


class BooleanParser(NumberParser):
    kind = Kind.FLAG
    native_dtypes = "fiub"


class TimeParser(ColumnParser):
    kind = Kind.TIME
    native_dtypes = "fium"

    def fit_transform(self, cells: DistinctCells, known: TextFormat) -> tuple[Values, TextFormat]:
        return self._expand_to_rows(cells, self._parse_cells(cells), suggest_retyping=True), known

    def transform(self, cells: DistinctCells, column: Column) -> Values:
        return self._expand_to_rows(cells, self._parse_cells(cells))

    def _parse_cells(self, cells: DistinctCells) -> Floats:
        from_objects = np.fmax(cells.numbers, list(map(convert_time_object, cells.objects)))
        return np.fmax(from_objects, list(map(parse_time, cells.strings)))


class DateParser(ColumnParser):
    kind = Kind.DATE
    native_dtypes = "M"

    def fit_transform(self, cells: DistinctCells, known: TextFormat) -> tuple[Values, TextFormat]:
        cells = cells.insert_period_markers()
        resolver = DateOrderResolver(cells.name, cells.strings)
        order = resolver.resolve_column_style(self.options.dates, None)
        if self.options.dates or resolver.ambiguous.any() or resolver.unambiguous_mask.any():
            known = replace(known, dates=order)
        days = resolver.get_values(order)
        first_year = infer_century_start(days[self._has_short_year(cells, known.layout)])
        if first_year != FIRST_YEAR:
            known = replace(known, first_year=first_year)
        days = self._complete_days(cells, days, known, cells.numbers)
        return self._expand_to_rows(cells, days, suggest_retyping=True), known

    def transform(self, cells: DistinctCells, column: Column) -> Values:
        cells = cells.insert_period_markers()
        resolver = DateOrderResolver(cells.name, cells.strings)
        days = resolver.resolve_cells(self.options.dates, None, column)
        serials = cells.numbers
        if column.lowest >= YEARS.stop:  # 2024 is a year, and not a serial day in 1905
            serials = np.where((serials >= YEARS.start) & (serials < YEARS.stop), np.nan, serials)
        days = self._complete_days(cells, days, column.text_format, serials)
        return self._expand_to_rows(cells, days)

    def _has_short_year(self, cells: DistinctCells, layout: str) -> list[bool]:
        if layout:
            return ["yyyy" not in layout] * len(cells.strings)
        return [not _FULL_YEAR.match(text) for text in cells.strings]

    def _complete_days(
        self, cells: DistinctCells, days: Floats, text_format: TextFormat, serials: Floats
    ) -> Floats:
        """Return `days` in the right century, with digit dates, `serials` and date objects."""
        if text_format.first_year:
            is_short = self._has_short_year(cells, text_format.layout)
            days[is_short] = shift_to_century(days[is_short], text_format.first_year)
        digits = [
            cell if isinstance(cell, str) and cell.strip().isdecimal() else None
            for cell in cells.objects
        ]
        digit_days = parse_digit_dates(np.fmax(cells.numbers, np.array(digits, float)), cells.name)
        is_serial = (serials < _MAX_PLAUSIBLE_SERIAL) | (serials == MAX_SERIAL_DAY)
        number_days = np.where(np.isnan(digit_days) & is_serial, serials, digit_days)
        return np.fmax(np.fmax(days, number_days), list(map(convert_date_object, cells.objects)))


PARSERS = {
    parser.kind: parser
    for parser in (CategoryParser, NumberParser, BooleanParser, TimeParser, DateParser)
}
