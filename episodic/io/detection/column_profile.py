"""Lazily computed properties of a column's cells, for layout detection."""

import re
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints, Mask
from episodic.data.parsing.missing_values import BLANK_MARKERS, is_error_value
from episodic.data.parsing.numbers import (
    find_common_unit,
    infer_decimal_mark,
    parse_number,
    strip_unit,
)
from episodic.data.table import format_cell

CODE = re.compile(r"0\d+|\d{16,}")  # digits that would not survive as a number
_DIGIT = re.compile(r"\d")
_COMMENT = re.compile(r"#(?!\w*\d\w*$)|//")  # but #1042 is an order's number
_SENTENCE = re.compile(r"[^\W\d]{3}:|(?:[^\W\d]{2,}\W+){2}[^\W\d]{2}")
_SAMPLE_SIZE = 200


def is_number(text: str) -> bool:
    return any(parse_number(text, mark) is not None for mark in ".,")


def has_digit(text: str) -> bool:
    return bool(_DIGIT.search(text))


def is_blank(text: str) -> bool:
    """Return whether `text` is a missing-value marker or a spreadsheet error."""
    return text.lower() in BLANK_MARKERS or is_error_value(text)


def is_comment(text: str) -> bool:
    return bool(_COMMENT.match(text)) and not is_blank(text)


class ColumnProfile:
    """Each distinct cell is evaluated once, on demand. Every array has shape (n_rows,)."""

    def __init__(self, cells: pd.Series[Any], blanks: Collection[str] = ()) -> None:
        self.cells, self.blanks = cells, blanks
        self.only_numbers = cells.dtype.kind in "fiu"  # a numeric dtype has no text

    def __getitem__(self, rows: Mask) -> ColumnProfile:
        return ColumnProfile(self.cells[rows], self.blanks)

    @cached_property
    def _distinct(self) -> tuple[Ints, list[str]]:
        codes, cells = pd.factorize(self.cells)
        texts = [
            cell.strip() if type(cell) is str else format_cell(cell) for cell in cells.tolist()
        ]
        return codes, [*texts, ""]  # a missing cell's code is -1

    def map_texts(self, function: Callable[[str], Any]) -> Any:
        """Return `function` applied to each cell's stripped text."""
        codes, texts = self._distinct
        return np.array(list(map(function, texts)))[codes]

    def get_text(self, row: int) -> str:
        return format_cell(self.cells.iloc[row]).strip()

    def _is_blank(self, text: str) -> bool:
        return is_blank(text) or text in self.blanks

    @property
    def codes(self) -> Ints:
        """An integer per cell, equal for equal cells, and -1 for a missing one."""
        return self._distinct[0]

    @property
    def distinct_count(self) -> int:
        return len(self._distinct[1]) - 1

    @cached_property
    def filled(self) -> Mask:
        return self.cells.notna().to_numpy() if self.only_numbers else self.map_texts(bool)

    @cached_property
    def _sample(self) -> list[str]:
        cells = self.cells.iloc[np.flatnonzero(self.filled)[:: 1 + len(self.cells) // _SAMPLE_SIZE]]
        texts = (format_cell(cell).strip() for cell in cells)
        return [text for text in texts if not self._is_blank(text)]

    def _compute_fraction(self, predicate: Callable[[str], bool]) -> float:
        return sum(map(predicate, self._sample)) / max(len(self._sample), 1)

    @cached_property
    def _unit(self) -> str:
        return find_common_unit(self._sample)

    def _is_numeric(self, text: str) -> bool:
        return is_number(text) or is_number(strip_unit(text, self._unit))

    @cached_property
    def has_numbers(self) -> bool:
        return self.only_numbers or (
            self._compute_fraction(self._is_numeric) > 0.5
            and not any(map(CODE.fullmatch, self._sample))
        )

    @cached_property
    def _has_digits(self) -> bool:
        """Whether most cells contain a digit, as dates, times and serial numbers do."""
        return self._compute_fraction(has_digit) > 0.7

    def is_type_mismatch(self, text: str) -> bool:
        """Return whether `text` is a word, while this column holds numbers or dates."""
        if self._is_blank(text):
            return False
        if self.has_numbers:
            return not self._is_numeric(text)
        return self._has_digits and not has_digit(text)

    def is_word(self, text: str) -> bool:
        """Return whether `text` would be a type mismatch, a sentence or a label in this column."""
        has_labels = not self.has_numbers and not self._has_digits
        is_sentence = bool(_SENTENCE.search(text))
        return (
            self.is_type_mismatch(text) or is_sentence or (has_labels and not self._is_blank(text))
        )

    @cached_property
    def unique(self) -> Mask:
        """The mask of the filled cells whose value occurs once."""
        codes = self.codes + 1
        return (np.bincount(codes)[codes] == 1) & self.filled

    @cached_property
    def recurs_in_runs(self) -> Mask:
        """The mask of the filled cells whose value occurs in two consecutive rows anywhere."""
        codes = self.codes
        return np.isin(codes, codes[1:][codes[1:] == codes[:-1]]) & self.filled

    @cached_property
    def numbers(self) -> Floats:
        if self.only_numbers:
            return self.cells.to_numpy(float, na_value=np.nan)
        unit = self._unit
        decimal = infer_decimal_mark(strip_unit(text, unit) for text in self._sample) or "."
        parsed = self.map_texts(lambda text: parse_number(strip_unit(text, unit), decimal))
        values = parsed.astype(float)
        is_float = np.array([type(cell) is float for cell in self.cells.tolist()])
        values[is_float] = self.cells.to_numpy()[is_float]
        return values
