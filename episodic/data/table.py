"""Typed tables and their columns."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints, Mask, Objects
from episodic.expressions.functions import LOWER, NORMALIZE_SPACES
from episodic.expressions.nodes import Expression

type Selection = Ints | Mask | slice
_NUMERAL = re.compile(r"[-+]?\d{1,15}(?:\.\d+)?", re.ASCII)
BOOLEAN_TEXTS = {"false": 0, "0": 0, "0.0": 0, "true": 1, "1": 1, "1.0": 1}
_BOOLEAN_WORDS = [("no", "yes"), ("n", "y"), ("f", "t")]
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20, 0xFFE5: 0xA5}


class Kind(StrEnum):
    NUMBER = "number"
    FLAG = "true/false"  # held as 1 and 0
    DATE = "date"  # held as a spreadsheet holds it: days since 1899-12-30
    TIME = "time"  # held as a fraction of a day
    CATEGORY = "category"


def format_cell(cell: Any) -> str:
    """Return `cell` as a spreadsheet converts it to text."""
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, bool | np.bool_):
        return str(cell).upper()
    if isinstance(cell, datetime.datetime):
        return cell.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else f"{cell:.15G}"
    return "" if cell is None else str(cell)


def normalize_cell_text(cell: Any) -> str:
    """Return the trimmed text of `cell`, with full-width characters converted to ASCII."""
    text = format_cell(cell).strip()
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def trim_spaces(text: str) -> str:
    """Return `text` without leading, trailing or repeated spaces, including no-break spaces."""
    return " ".join(filter(None, text.replace("\u00a0", " ").split(" ")))


def normalize_category(text: str) -> str:
    """Return the key by which categories are compared, which ignores case and extra spaces."""
    return trim_spaces(text).lower()


def build_category_key_expression(text: Expression) -> Expression:
    return LOWER(NORMALIZE_SPACES(text))


def find_case_collisions(labels: Iterable[str]) -> set[str]:
    """Return the category keys that several of the distinct `labels` share."""
    return {key for key, count in Counter(map(normalize_category, labels)).items() if count > 1}


def normalize_unicode(text: str) -> str:
    """Return the NFC form of `text`, without zero-width characters."""
    return unicodedata.normalize("NFC", text).translate({0x200B: None, 0xFEFF: None})


@dataclass(frozen=True)
class Labels:
    """A dictionary-encoded text column: `codes` index `texts` and `keys`. A blank is ""."""

    codes: Ints
    texts: Objects
    keys: Objects

    @classmethod
    def from_texts(cls, texts: Iterable[str], codes: Ints | None = None) -> Labels:
        text_array = np.array(list(texts), dtype=object)
        keys = np.array([normalize_category(text) for text in text_array], dtype=object)
        return cls(np.arange(len(keys)) if codes is None else codes, text_array, keys)

    def distinguish_case(self, keys: Collection[str]) -> Labels:
        """Return the labels with a separate key for each letter case of `keys`."""
        pairs = zip(self.texts, self.keys, strict=True)
        exact_keys = [trim_spaces(text) if key in keys else key for text, key in pairs]
        return replace(self, keys=np.array(exact_keys, dtype=object))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Selection) -> Labels:
        return Labels(self.codes[rows], self.texts, self.keys)

    def to_array(self) -> Objects:
        return self.texts[self.codes]

    def align_spellings(self, known: Iterable[str]) -> Labels:
        """Return the labels with each text that matches exactly one of `known` replaced by it.

        A text matches if it is canonically equivalent, is a code such as 01 read as a number, or is
        yes or no read as a boolean.
        """
        exact = {normalize_category(text): text for text in known}
        if all(key in exact for key in self.keys if key):
            return self
        candidates: dict[str, list[str]] = {}
        for key, text in exact.items():
            forms = {normalize_unicode(key)}
            if _NUMERAL.fullmatch(key):
                forms |= {format_cell(float(key)).lower(), str(float(key))}
            for form in forms:
                candidates.setdefault(form, []).append(text)
        for words in filter(set(exact).issuperset, _BOOLEAN_WORDS):
            for form, value in BOOLEAN_TEXTS.items():
                candidates.setdefault(form, []).append(exact[words[value]])

        def match_spelling(text: str, key: str) -> str:
            matches = candidates.get(normalize_unicode(key), [])
            return matches[0] if key not in exact and len(matches) == 1 else text

        return Labels.from_texts(map(match_spelling, self.texts, self.keys), self.codes)

    def factorize_levels(self) -> tuple[Ints, list[str]]:
        """Return each row's level index and each level's commonest text, by first occurrence."""
        level_of_text = pd.factorize(self.keys)[0]
        row_levels, present = pd.factorize(level_of_text[self.codes])
        rarest_first = np.argsort(np.bincount(self.codes, minlength=len(self.texts)), kind="stable")
        text_by_level = dict(
            zip(level_of_text[rarest_first], self.texts[rarest_first], strict=True)
        )
        return row_levels, [trim_spaces(text_by_level[level]) for level in present]


type Values = Floats | Labels


def is_missing(values: Values) -> Mask:
    return (values.keys == "")[values.codes] if isinstance(values, Labels) else np.isnan(values)


def to_labels(values: Values) -> Labels:
    """Return `values` as labels, with numbers formatted by `format_cell`."""
    if isinstance(values, Labels):
        return values
    codes, numbers = pd.factorize(values + 0.0, use_na_sentinel=False)  # -0 is 0
    return Labels.from_texts(map(format_cell, numbers), codes)


def to_numeric(values: Values) -> Floats:
    """Return numbers as they are, and labels as their level indices."""
    return values.factorize_levels()[0].astype(float) if isinstance(values, Labels) else values


@dataclass(frozen=True)
class TextFormat:
    """The format learned from a training column. A model stores it to parse new rows."""

    decimal: str = ""  # the decimal mark, if the column showed one
    dates: str = ""  # day-first or month-first, if the column showed which
    blanks: tuple[str, ...] = ()  # the markers that the user declared
    thousands: str = ""  # the point or comma between thousands, if the column showed one
    unit: str = ""  # what followed the numbers, as in 2.5 mg
    whole: bool = False  # every number was whole, or every date the first of a month
    parts: tuple[str, ...] = ()  # the columns that gave a date its year, and perhaps its month
    layout: str = ""  # a key of `date_layouts.LAYOUTS`, such as yyyy.mm
    first_year: int = 0  # of the window for two-digit years, or 0 for the default
    coerce: bool = False  # the numbers were extracted from mixed units or ranges
    flags: bool = False  # statistical flags were removed, as in 58.2 b


@dataclass(frozen=True)
class Column:
    """An input's kind, training statistics and format."""

    name: str
    kind: Kind
    typical: float | str
    lowest: float = np.nan
    highest: float = np.nan
    text_format: TextFormat = TextFormat()
    rare_share: float = 0.0  # of the training rows, in categories that a resample may lack
    has_only_rare_values: bool = False  # so that the model stores none of its numbers exactly


@dataclass(frozen=True)
class Table:
    columns: dict[str, Values]
    kinds: dict[str, Kind]
    formats: dict[str, TextFormat] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Selection) -> Table:
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()})

    @property
    def filled_rows(self) -> Mask:
        return ~np.all([is_missing(values) for values in self.columns.values()], axis=0)

    @property
    def complete_rows(self) -> Mask:
        """The mask of rows without a missing number. A blank category is not missing."""
        complete = np.ones(len(self), dtype=bool)
        for values in self.columns.values():
            if not isinstance(values, Labels):
                complete &= ~np.isnan(values)
        return complete

    def select_columns(self, names: Iterable[str]) -> Table:
        columns = {name: self.columns[name] for name in names}
        return replace(self, columns=columns, kinds={name: self.kinds[name] for name in columns})

    def drop_columns(self, names: Collection[str]) -> Table:
        return self.select_columns(name for name in self.columns if name not in names)


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of `tables`, which have the same columns, in one table."""

    def concatenate_values(parts: list[Any]) -> Values:
        if isinstance(parts[0], Labels):
            text_codes, texts = pd.factorize(np.concatenate([part.texts for part in parts]))
            starts = np.cumsum([0, *(len(part.texts) for part in parts[:-1])])
            codes = [part.codes + start for part, start in zip(parts, starts, strict=True)]
            return Labels.from_texts(texts, text_codes[np.concatenate(codes)])
        return np.concatenate(parts)

    columns = {
        name: concatenate_values([table.columns[name] for table in tables])
        for name in tables[0].columns
    }
    return replace(tables[0], columns=columns)
