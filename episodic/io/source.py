"""Read options, the raw table that every reader returns, and size limits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from episodic.data.parsing.columns import ParseOptions
from episodic.data.parsing.dates import DAY_ORDERS
from episodic.diagnostics import Diagnostic
from episodic.errors import require, require_choice
from episodic.io.detection.header import Header, Heading
from episodic.io.region import Region

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10_000_000, 16_384, 100_000_000


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    encoding: str | None = None
    na: tuple[str, ...] = ()
    dates: str | None = None
    decimal: str | None = None
    categories: tuple[str, ...] = ()  # columns to keep as text
    rename_duplicates: bool = False
    region: Region | None = None
    fill_down: bool | None = None
    coerce: tuple[str, ...] = ()  # columns whose numbers are extracted from mixed text

    def __post_init__(self) -> None:
        require_choice("dates", self.dates or DAY_ORDERS[0], DAY_ORDERS)
        require(
            self.decimal in (None, ".", ","),
            f"decimal must be '.' or ','; got {self.decimal!r}.",
        )

    def describe_location(self, path: Path) -> str:
        """Return `path`, with the range if one is set, for an error message."""
        return f"The range {self.region} of {path}" if self.region else str(path)

    def to_parse_options(self, likely_decimal: str | None) -> ParseOptions:
        return ParseOptions(self.na, self.dates, self.decimal, likely_decimal)


class Dialect(NamedTuple):
    """The CSV output format that matches the locale of the input file."""

    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"


@dataclass(frozen=True)
class RawTable:
    """A file's cells below its header. Column indices are zero-based, row numbers one-based."""

    header: Header
    cells: pd.DataFrame  # unambiguous numeric columns are already parsed
    iter_raw_chunks: Callable[[], Iterator[pd.DataFrame]]  # the same cells, unparsed
    parse_options: ParseOptions
    dialect: Dialect = Dialect()
    notes: tuple[Diagnostic, ...] = ()
    # Returns the number formats up to a row number, or all for None. Text files have none.
    formats: Callable[[int | None], pd.DataFrame] | None = None
    has_empty_lines: bool = False  # in a text file, where they are no rows
    # Raises for malformed rows, given the table's row numbers and column indices.
    check_rows: Callable[[pd.Index[int], list[int]], None] = lambda rows, column_indices: None

    @cached_property
    def headings(self) -> dict[int, Heading]:
        return dict(zip(map(int, self.cells.columns), self.header.headings, strict=True))


def check_size(path: Path, row_count: int, column_count: int) -> None:
    sizes = {
        "rows": (row_count, MAX_ROWS),
        "columns": (column_count, MAX_COLUMNS),
        "cells": (row_count * column_count, MAX_CELLS),
    }
    for noun, (size, limit) in sizes.items():
        require(size <= limit, f"{path} has {size:,} {noun}; the limit is {limit:,}.")
