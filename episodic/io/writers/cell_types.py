"""Conversion of CSV text to typed cells: numbers and dates, with codes left as text."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from episodic.data.parsing.columns import ParseOptions, parse_table
from episodic.data.parsing.numbers import infer_decimal_mark, parse_number
from episodic.data.table import Kind
from episodic.errors import EpisodicError
from episodic.io.detection.column_profile import CODE, is_blank
from episodic.io.writers.xlsx_writer import EncodedColumn, TypedCell

_NUMBER = re.compile(r"(?P<before>\D*?)(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?)(?P<after>\D*)")
_EXPONENT = re.compile(r"[-+]?[\d.,]+[eE][-+]?\d+")
_NUMERIC_CODE = re.compile(r"\d+E\d+|\+\d{7,}|\d{1,4}(?: \d{3}){2,}")  # stock codes, phones
_FULL_DATE = re.compile(r"\d+\D+\d+\D+\d+|\d+\W*[^\W\d]{3,}\W+\d+|[^\W\d]{3,}\W+\d+\D+\d+")
_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$")
_FIRST_SAFE_DAY = 61  # Excel has no earlier date that other programs agree on


def infer_cell_types(
    texts: pd.Series[Any], parse_options: ParseOptions, is_numeric: bool
) -> EncodedColumn:
    """Return `texts` as typed cells. With `is_numeric`, the column is known to hold numbers."""
    codes, uniques = pd.factorize(texts.fillna(""))
    distinct = uniques.tolist()
    filled = [text for text in distinct if not is_blank(text.strip())]
    typed = _convert_numbers(filled, parse_options, is_numeric) or _convert_datetimes(
        filled, parse_options
    )
    return EncodedColumn(codes, [typed.get(text) or TypedCell(text) for text in distinct])


def _convert_numbers(
    texts: list[str], parse_options: ParseOptions, is_numeric: bool
) -> dict[str, TypedCell]:
    decimal = (
        parse_options.decimal or infer_decimal_mark(texts[:2000]) or parse_options.likely_decimal
    )
    mark = decimal or "."
    # Most numbers need no format, and are much quicker to read.
    is_plain = re.compile(rf"-?(?:0|[1-9]\d{{0,10}})(?:[{mark}]\d*[1-9])?", re.ASCII).fullmatch
    plain = {text: float(text.replace(mark, ".")) for text in filter(is_plain, texts)}
    values = {text: parse_number(text, mark) for text in texts if text not in plain}
    numbers = plain | {text.strip(): value for text, value in values.items() if value is not None}
    if decimal is None and any(parse_number(text, ",") != numbers[text] for text in numbers):
        return {}
    if not is_numeric and (len(numbers) < 0.8 * len(texts) or _are_codes(numbers, mark)):
        return {}
    return {text: TypedCell(value) for text, value in plain.items()} | {
        text: TypedCell(value, _infer_number_format(text.strip(), mark))
        for text, value in values.items()
        if value is not None and np.isfinite(value) and not CODE.fullmatch(text.strip())
    }


def _are_codes(numbers: dict[str, float], decimal: str) -> bool:
    """Return whether conversion would lose information, as for 007, 12E3, or 1.1 beside 1.10."""
    if any(CODE.fullmatch(text) or _NUMERIC_CODE.fullmatch(text) for text in numbers):
        return True
    version = re.compile(rf"\d+[{decimal}]\d+")
    variant_counts = Counter(value for text, value in numbers.items() if version.fullmatch(text))
    return any(count > 1 and value % 1 for value, count in variant_counts.items())


def _infer_number_format(text: str, decimal: str) -> str | None:
    """Return the number format that displays the value as `text`, or None if General does."""
    parts = _NUMBER.fullmatch(text)
    if not parts or _EXPONENT.fullmatch(text):
        return None
    integer_part, _, fraction = parts["digits"].partition(decimal)
    is_grouped = bool(re.search(r"\D", integer_part))
    before, after = (re.sub(r'[-+−–()"]', "", parts[side]) for side in ("before", "after"))
    if not (before or after or is_grouped or fraction.endswith("0") or len(integer_part) > 11):
        return None
    digits = "#,##0" if is_grouped else "0"
    if fraction:
        digits += "." + "0" * min(len(fraction), 15)
    if "%" in after:
        return digits + "%"
    return "".join([before and f'"{before}"', digits, after and f'"{after}"'])


def _convert_datetimes(texts: list[str], parse_options: ParseOptions) -> dict[str, TypedCell]:
    """Return the cell for each of `texts`, if all are full dates or times without a time zone."""
    if not texts or any(map(_OFFSET.search, texts)):
        return {}
    if not all(":" in text or _FULL_DATE.search(text) for text in texts):
        return {}
    with suppress(EpisodicError):  # ambiguous values remain text
        table = parse_table(pd.DataFrame({"": pd.Series(texts, dtype=object)}), {}, parse_options)
        kind, days = table.kinds[""], np.asarray(table.columns[""])
        if kind == Kind.TIME:
            number_format = "[h]:mm:ss"
        elif kind == Kind.DATE and days.min() >= _FIRST_SAFE_DAY:
            number_format = "yyyy-mm-dd hh:mm:ss" if (days % 1).any() else "yyyy-mm-dd"
        else:
            return {}
        return {
            text: TypedCell(day, number_format)
            for text, day in zip(texts, days.tolist(), strict=True)
        }
    return {}
