"""Detection of a text file's separator, header and decimal mark from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from episodic.data.parsing.missing_values import NULL_MARKERS
from episodic.data.parsing.numbers import infer_decimal_mark
from episodic.errors import require
from episodic.io.detection.column_profile import is_comment
from episodic.io.detection.header import (
    ROWS_TO_SEARCH,
    Header,
    Heading,
    contains_any_name,
    find_header,
    make_simple_heading,
)
from episodic.io.region import Region
from episodic.io.source import ReadOptions, check_size

_SEPARATORS = "\t;|, "  # the comma and the space last, since they are also found inside cells
SAMPLE_CHARACTERS = 1_000_000
COMMON_BLANKS = ["NaN", *NULL_MARKERS, *map(str.upper, NULL_MARKERS)]


class TextLayout(NamedTuple):
    separator: str
    spaced: bool  # a space follows each separator, and so is no part of the cells
    header: Header
    header_width: int  # in cells of the file
    width: int
    column_indices: range  # of the columns to read
    row_names: bool
    decimal: str | None
    numeric_columns: list[int]  # the columns that are plainly numbers


def detect_text_layout(
    path: Path, lines: list[str], options: ReadOptions, required_names: Sequence[str]
) -> TextLayout:
    csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_CHARACTERS))
    region = options.region or Region()
    region_lines = lines[region.rows[0] - 1 : region.rows[-1]]
    separator = max(
        _SEPARATORS, key=lambda separator: _score_separator(region_lines, separator, required_names)
    )
    numbered = enumerate(split_cells(lines, separator), start=1)
    rows = {n: row for n, row in numbered if n in region.rows}
    width = max(map(len, rows.values()), default=0)
    check_size(path, 1, width)
    column_indices = range(width)[region.columns.start : region.columns.stop]

    if separator == " ":
        rows = {n: _merge_comment_mark(row) for n, row in rows.items()}

    def crop_row(row: list[str]) -> list[str]:
        return (row + [""] * (width - len(row)))[column_indices.start : column_indices.stop]

    filled = ((n, cells) for n, row in rows.items() if any(map(str.strip, cells := crop_row(row))))
    first_rows = dict(islice(filled, ROWS_TO_SEARCH))
    require(first_rows, f"{options.describe_location(path)} has nothing to read.")
    header = find_header(first_rows, required_names)
    if separator == " " and is_comment(header.headings[0].name):
        first = make_simple_heading(header.headings[0].name.lstrip("# "))
        header = replace(header, headings=[first, *header.headings[1:]])
    header_width = max(len(rows[n]) for n in header.rows)
    body = [row for n, row in rows.items() if n > header.rows[-1] and not _is_comment_row(row)]
    header_line = lines[header.rows[0] - 1]
    row_names = not options.region and _has_row_names(body, header_width, header_line, separator)
    if row_names:
        nameless = Heading("", "", ("",) * len(header.rows))
        header = replace(header, headings=[nameless, *header.headings[:-1]])
    samples = [{row[n].strip() for row in body if n < len(row)} for n in column_indices]
    decimal = options.decimal or _infer_file_decimal(samples, separator)
    numeric_columns = [
        index
        for index, heading, sample in zip(column_indices, header.headings, samples, strict=True)
        if _is_plain_numeric(sample, decimal)
        and not any(map(heading.matches_name, options.categories))
    ]
    spaced = header_line.count(separator + " ") == header_line.count(separator)
    header_width += row_names
    return TextLayout(
        separator,
        spaced,
        header,
        header_width,
        width,
        column_indices,
        row_names,
        decimal,
        numeric_columns,
    )


def split_cells(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    stripped = (line.strip(" \t\r\n") for line in lines) if separator == " " else lines
    return csv.reader(stripped, delimiter=separator, skipinitialspace=True)


def _merge_comment_mark(row: list[str]) -> list[str]:
    """Join a leading # to the next cell of a space-separated `row`."""
    return [" ".join(row[:2]), *row[2:]] if row[:1] == ["#"] else row


def _is_comment_row(row: list[str]) -> bool:
    return not row or (row[0].startswith(("# ", "//")) and is_comment(row[0]))


def _score_separator(
    lines: list[str], separator: str, required_names: Sequence[str]
) -> tuple[bool, float]:
    """Return whether `separator` yields a required name, and the share of rows of modal width."""
    rows = [row for row in islice(split_cells(lines, separator), ROWS_TO_SEARCH) if row]
    data_rows = [row for row in rows if not is_comment(row[0])] or rows
    ((width, modal_count),) = Counter(map(len, data_rows)).most_common(1) or [(0, 0)]
    share = modal_count / len(data_rows) if width > 1 else 0
    if separator != " ":
        return any(contains_any_name(row, required_names) for row in rows), share
    # Titles and names hold spaces too, so they separate only where nothing else does.
    has_name = share > 0.8 and any(
        abs(len(row) - width) < 2 and contains_any_name(row, required_names) for row in rows
    )
    return has_name, 0.1 if share > 0.8 and len(rows[0]) > 1 else -1


def _has_row_names(
    body: list[list[str]], header_width: int, header_line: str, separator: str
) -> bool:
    """Return whether each row starts with a unique name that has no header cell, as R writes."""
    if len(body) < 2 or any(len(row) != header_width + 1 for row in body):
        return False
    if not any(row[-1].strip() for row in body) or len({row[0] for row in body}) < len(body):
        return False
    # A decimal comma without quotes also makes one cell too many.
    split_number = all(any(map(str.isdigit, map("".join, pairwise(row)))) for row in body)
    has_points = any(re.fullmatch(r"-?\d+\.\d+", cell) for row in body[:100] for cell in row)
    return separator != "," or header_line.startswith('"') or has_points or not split_number


def _infer_file_decimal(samples: list[set[str]], separator: str) -> str | None:
    """Return the decimal mark that `samples` prove, or else the one that `separator` implies."""
    inferred = infer_decimal_mark(
        text for sample in samples for text in sorted(sample)[:: 1 + len(sample) // 50]
    )
    has_commas = any("," in text for sample in samples for text in sample)
    return inferred or ("." if separator == "," or (separator != ";" and not has_commas) else None)


def _is_plain_numeric(sample: set[str], decimal: str | None) -> bool:
    """Return whether pandas can parse the column: it has no code such as 007, and no ambiguity."""
    fraction = rf"(?:[{decimal}]\d+)?(?:[eE][-+]?\d+)?" if decimal else ""
    number = re.compile(rf"-?(?:0|[1-9]\d{{0,14}}){fraction}", re.ASCII)
    filled = sample.difference(COMMON_BLANKS)
    if not filled or not all(map(number.fullmatch, filled)):
        return False
    # 1.250 beside 950 is ambiguous, unless another value proves the decimal mark.
    marked = [text for text in filled if not text.isdigit()]
    is_mixed = len(marked) < len(filled) and str(decimal) in "".join(marked)
    return not is_mixed or any(infer_decimal_mark([text]) for text in marked)
