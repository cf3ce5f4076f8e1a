"""The distinct cells of a text or mixed column, so that each is parsed only once."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints, Mask
from episodic.data.parsing.annotated_numbers import strip_flag
from episodic.data.parsing.missing_values import BLANK_MARKERS, get_declared_blanks
from episodic.data.parsing.periods import insert_period_marker
from episodic.data.table import format_cell, normalize_cell_text
from episodic.errors import EpisodicError, OptionHint
from episodic.formatting import quote_value


@dataclass(frozen=True)
class DistinctCells:
    series: pd.Series[Any]
    codes: Ints  # each row's index into the lists below
    objects: list[Any]
    raw_texts: list[str]  # "" for a declared blank
    texts: list[str]  # normalized for parsing

    @classmethod
    def from_series(cls, series: pd.Series[Any], blank_markers: Iterable[str]) -> DistinctCells:
        codes, distinct = pd.factorize(series)
        objects = [*np.asarray(distinct, dtype=object), ""]  # a missing cell's code is -1
        blanks = get_declared_blanks(blank_markers)
        texts = [
            "" if text.strip().lower() in blanks else text for text in map(format_cell, objects)
        ]
        return cls(
            series, codes % len(objects), objects, texts, list(map(normalize_cell_text, texts))
        )

    def strip_flags(self) -> DistinctCells:
        return replace(self, texts=list(map(strip_flag, self.texts)))

    def insert_period_markers(self) -> DistinctCells:
        return replace(self, texts=insert_period_marker(self.texts, self.name))

    @property
    def name(self) -> str:
        return str(self.series.name)

    @cached_property
    def row_counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.objects))

    @cached_property
    def is_filled(self) -> Mask:
        return np.array([text.lower() not in BLANK_MARKERS for text in self.texts])

    @cached_property
    def strings(self) -> list[str]:
        """`texts`, with "" for each cell that is blank or is not a string."""
        cells = zip(self.objects, self.texts, self.is_filled, strict=True)
        return [text if filled and isinstance(cell, str) else "" for cell, text, filled in cells]

    @cached_property
    def numbers(self) -> Floats:
        """`objects`, with NaN for each cell that is not a number."""
        numbers = [cell if isinstance(cell, Number | np.bool_) else None for cell in self.objects]
        return np.array(numbers, dtype=float)


def make_cell_error(
    series: pd.Series[Any], is_invalid: Mask, problem: str, *hints: OptionHint
) -> EpisodicError:
    """Return an error that names the first cell of `series` where `is_invalid` is true."""
    index, count = int(is_invalid.argmax()), is_invalid.sum()
    location = f"Row {series.index[index]}, column {quote_value(series.name)}"
    total = f" The column has {count:,} such cells." if count > 1 else ""
    return EpisodicError(f"{location}: {quote_value(series.iloc[index])} {problem}.{total}", *hints)
