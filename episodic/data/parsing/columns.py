"""Conversion of DataFrame columns with arbitrary cells to columns of one kind each."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from episodic.arrays import Floats
from episodic.data.parsing.annotated_numbers import extract_number, find_commonest_unit, has_flags
from episodic.data.parsing.cells import DistinctCells, make_cell_error
from episodic.data.parsing.date_layouts import expand_dates, find_layout
from episodic.data.parsing.dates import (
    SECONDS_PER_DAY,
    has_digit_dates,
    has_serial_dates,
    is_month_start,
    to_serial_days,
)
from episodic.data.parsing.numbers import infer_decimal_mark, parse_number
from episodic.data.parsing.parsers import PARSERS
from episodic.data.parsing.parsers import ParseOptions as ParseOptions
from episodic.data.parsing.type_inference import infer_kind
from episodic.data.table import Column, Kind, Labels, Table, TextFormat, Values, normalize_cell_text

MAX_MAGNITUDE = 1e30
TYPED_PARSE_OPTIONS = ParseOptions(typed=True)
_DTYPE_KINDS = dict.fromkeys("fiu", Kind.NUMBER) | {"b": Kind.FLAG, "M": Kind.DATE, "m": Kind.TIME}


class _ParsedColumn(NamedTuple):
    kind: Kind
    values: Values
    text_format: TextFormat = TextFormat()


def parse_table(
    frame: pd.DataFrame, kinds: Mapping[str, Kind], options: ParseOptions = TYPED_PARSE_OPTIONS
) -> Table:
    """Parse training columns and learn their formats. A kind absent from `kinds` is inferred."""
    table = Table({}, {})
    for header, series in frame.items():
        name = str(header)
        column = _fit_column(series, kinds.get(name), options)
        table.columns[name], table.kinds[name] = column.values, column.kind
        table.formats[name] = _complete_text_format(column, options)
    return table


def parse_new_cells(series: pd.Series[Any], column: Column, options: ParseOptions) -> Values:
    """Parse `series` in the format that was learned for `column`."""
    text_format = column.text_format
    options = replace(options, blanks=(*options.blanks, *text_format.blanks))
    if text_format.coerce and series.dtype.kind == "O":
        return _validate_values(_extract_numbers(series, text_format), series, options)
    if text_format.layout:
        series = expand_dates(series, text_format.layout)
    series, parser = _infer_dtype(series), PARSERS[column.kind](options)
    if series.dtype.kind in parser.native_dtypes:
        return _validate_values(_convert_native_dtype(series), series, options)
    values = parser.transform(DistinctCells.from_series(series, options.blanks), column)
    return _validate_values(values, series, options)


def _fit_column(series: pd.Series[Any], kind: Kind | None, options: ParseOptions) -> _ParsedColumn:
    name = str(series.name)
    if name in options.coerce and series.dtype.kind == "O":
        text_format = _fit_extraction_format(series, options)
        values = _validate_values(_extract_numbers(series, text_format), series, options)
        return _ParsedColumn(Kind.NUMBER, values, text_format)
    if kind is None and (layout := find_layout(series, bool(options.dates))):
        return _fit_parser(expand_dates(series, layout), Kind.DATE, options, layout)
    column = _fit_parser(series, kind, options)
    if kind is None and column.kind == Kind.NUMBER and not isinstance(column.values, Labels):
        if has_digit_dates(column.values, name):
            return _fit_parser(series, Kind.DATE, options)
        if has_serial_dates(column.values, name):
            return _ParsedColumn(Kind.DATE, column.values)
    return column


def _fit_parser(
    series: pd.Series[Any], kind: Kind | None, options: ParseOptions, layout: str = ""
) -> _ParsedColumn:
    series = _infer_dtype(series)
    native_kind = kind or _DTYPE_KINDS.get(series.dtype.kind)
    if native_kind and series.dtype.kind in PARSERS[native_kind].native_dtypes:
        values = _validate_values(_convert_native_dtype(series), series, options)
        return _ParsedColumn(native_kind, values)
    cells = DistinctCells.from_series(series, options.blanks)
    if is_flagged := kind in (None, Kind.NUMBER) and has_flags(cells.texts):
        cells = cells.strip_flags()
    if kind is None:
        texts = cells.insert_period_markers().texts
        kind = infer_kind(cells.objects, texts, cells.row_counts * cells.is_filled, options.typed)
    known_format = TextFormat(layout=layout, flags=is_flagged)
    values, text_format = PARSERS[kind](options).fit_transform(cells, known_format)
    return _ParsedColumn(kind, _validate_values(values, series, options), text_format)


def _complete_text_format(column: _ParsedColumn, options: ParseOptions) -> TextFormat:
    kind, values, text_format = column
    is_whole = False
    if not isinstance(values, Labels) and kind in (Kind.NUMBER, Kind.DATE):
        filled = values[~np.isnan(values)]
        is_whole = bool(np.all(is_month_start(filled) if kind == Kind.DATE else filled % 1 == 0))
    if kind == Kind.NUMBER and not (is_whole or options.typed or text_format.thousands):
        # The file's reader may have converted the text to numbers already.
        mark = text_format.decimal or options.decimal or options.likely_decimal
        text_format = replace(text_format, decimal=mark or "")
    return replace(text_format, blanks=options.blanks, whole=is_whole)


def _fit_extraction_format(series: pd.Series[Any], options: ParseOptions) -> TextFormat:
    texts = list(map(normalize_cell_text, series.dropna().unique()))
    numerals = (match[0] for text in texts for match in re.finditer(r"\d[\d.,]*\d", text))
    decimal = options.decimal or infer_decimal_mark(numerals) or options.likely_decimal
    return TextFormat(decimal=decimal or ".", unit=find_commonest_unit(texts), coerce=True)


def _extract_numbers(series: pd.Series[Any], text_format: TextFormat) -> Floats:
    def extract_cell(cell: Any) -> float:
        decimal = text_format.decimal if isinstance(cell, str) else "."
        return extract_number(normalize_cell_text(cell), decimal, text_format.unit)

    codes, cells = pd.factorize(series)
    return np.array([*map(extract_cell, cells), np.nan])[codes]  # a missing cell's code is -1


def _infer_dtype(series: pd.Series[Any]) -> pd.Series[Any]:
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind == "M":
        series = series.astype(object)  # Arrow's dates lack the methods of timestamps
    return series.infer_objects() if series.dtype == object else series


def _convert_native_dtype(series: pd.Series[Any]) -> Floats:
    if series.dtype.kind == "M":
        return to_serial_days(series.dt.tz_localize(None))
    if series.dtype.kind == "m":
        return series.dt.total_seconds().to_numpy(float) / SECONDS_PER_DAY
    return series.to_numpy(float, na_value=np.nan)


def _validate_values(values: Values, series: pd.Series[Any], options: ParseOptions) -> Values:
    """Return `values` with NaN for numeric blank markers. Raise EpisodicError on overflow."""
    if isinstance(values, Labels):
        return values
    for marker in options.blanks:
        if (number := parse_number(marker, infer_decimal_mark([marker]) or ".")) is not None:
            values = np.where(values == number, np.nan, values)
        elif "inf" in marker.lower():
            values = np.where(np.isinf(values), np.nan, values)
    if (is_too_large := np.abs(values) > MAX_MAGNITUDE).any():
        problem = "is infinite or too large. Correct it, or make it a blank"
        raise make_cell_error(series, is_too_large, problem)
    return values
