"""Writing a user's table and its new columns as CSV."""

import codecs
import datetime
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from episodic.arrays import Objects
from episodic.data.table import format_cell
from episodic.io.arrow_text import (
    Texts,
    concatenate_strings,
    format_numbers,
    replace_matching,
    to_bytes,
    to_string_array,
)
from episodic.io.detection.column_profile import is_number
from episodic.io.readers.table_file import TableFile

_FORMULA_START = re.compile(r"^[-=+@\t\r]")


def write_csv(file: BinaryIO, table: TableFile, added: Mapping[str, Objects]) -> None:
    separator, decimal, encoding = table.source.dialect

    def write_rows(columns: list[Texts]) -> None:
        cells = concatenate_strings(
            *(_quote_fields(column, separator) for column in columns), separator=separator
        )
        file.write(to_bytes(concatenate_strings(cells, "\r\n")))

    if encoding == "utf-8-sig":
        file.write(codecs.BOM_UTF8)
    write_rows(
        [to_string_array([_escape_formula_prefix(header)]) for header in [*table.headers, *added]]
    )
    is_numeric, start = [dtype.kind in "fiu" for dtype in table.frame.dtypes], 0
    for chunk in table.iter_raw_chunks():
        rows = slice(start, start + len(chunk))
        source_texts = (
            _format_source_cells(cells, only_numbers, decimal)
            for (_, cells), only_numbers in zip(chunk.items(), is_numeric, strict=True)
        )
        write_rows(
            [*source_texts, *(_format_values(values[rows], decimal) for values in added.values())]
        )
        start = rows.stop


def _format_source_cells(cells: pd.Series[Any], only_numbers: bool, decimal: str) -> Texts:
    if not isinstance(cells.dtype, pd.ArrowDtype):
        return _format_values(cells.to_numpy(), decimal)
    texts = pa.chunked_array(pa.array(cells.array)).combine_chunks().fill_null("")
    if only_numbers:
        return texts
    return replace_matching(texts, _FORMULA_START.pattern, _escape_formula_prefix)


def _format_values(values: Objects, decimal: str) -> Texts:
    if values.dtype.kind == "f":
        return pc.replace_substring(format_numbers(values), ".", decimal).fill_null("")
    return to_string_array(_format_value(value, decimal) for value in values.tolist())


def _format_value(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0").replace(".", decimal)
    if isinstance(value, datetime.timedelta):
        return _format_duration(value)
    return _escape_formula_prefix(format_cell(value))


def _format_duration(duration: datetime.timedelta) -> str:
    """Return `duration` as h:mm:ss, where the hours may exceed 24."""
    hours, rest = divmod(abs(duration), datetime.timedelta(hours=1))
    sign = "-" if duration.days < 0 else ""
    return f"{sign}{hours}:{str(rest).partition(':')[2]}"


def _escape_formula_prefix(text: str) -> str:
    """Prefix an apostrophe to non-numeric `text` that a spreadsheet would run as a formula."""
    if _FORMULA_START.match(text) and not is_number(text):
        return "'" + text
    return text


def _quote_fields(texts: Texts, separator: str) -> Texts:
    """Quote only the `texts` that need it. Arrow's CSV writer quotes every string or none."""
    marks, content = separator + '"\r\n', to_bytes(texts)
    if not any(mark in content for mark in marks.encode()):
        return texts
    quoted = concatenate_strings('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(texts, f"[{marks}]"), quoted, texts)
