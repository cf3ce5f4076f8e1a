"""Detection of the header below titles and comments, and joining of multi-row headers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median

from episodic.data.column_names import normalize_name
from episodic.io.detection.column_profile import has_digit, is_blank, is_comment, is_number

ROWS_TO_SEARCH = 100
_MAX_HEADER_ROWS = 4
_YEAR = re.compile(r"(?:19|20)\d\d")
_UNIT = re.compile(r"^[(\[]|[°/%$€£]|^\d+$")
_BRACKETED = re.compile(r"[(\[](.*)[)\]]", re.S)
_MARK_OR_UNIT = re.compile(r"^#\s*|\s*[(\[][^(\[]*[)\]]$")

type Rows = Mapping[int, Sequence[str]]  # of equal length, by their numbers in the file


@dataclass(frozen=True)
class Heading:
    """The header cells of one column."""

    name: str  # its shortest name that no other column has
    title: str  # all its parts, on one line
    parts: tuple[str, ...]  # a cell for each row of the header

    @cached_property
    def key(self) -> str:
        return normalize_name(self.name)

    @cached_property
    def _keys(self) -> set[str]:
        forms = [self.name, self.title, " ".join(dict.fromkeys(self.parts))]
        return set(map(normalize_name, forms)) | collect_name_keys(self.parts)

    def matches_name(self, name: str) -> bool:
        """Return whether `name` equals one part or all parts, with or without a bracketed unit."""
        return normalize_name(name) in self._keys


def make_simple_heading(name: str) -> Heading:
    return Heading(name.strip(), name, (name,))


@dataclass(frozen=True)
class Header:
    rows: range
    headings: list[Heading]
    skipped: list[int]  # the filled rows above it


def collect_name_keys(row: Sequence[str]) -> set[str]:
    return {
        normalize_name(form) for cell in row for form in (cell, _MARK_OR_UNIT.sub("", cell.strip()))
    }


def contains_any_name(row: Sequence[str], required_names: Sequence[str]) -> bool:
    return not collect_name_keys(row).isdisjoint(map(normalize_name, required_names))


def find_header(rows: Rows, required_names: Sequence[str]) -> Header:
    """Return the header among `rows`, which are the file's first non-empty rows."""
    main = first = last = _find_main_row(rows, required_names)
    while last - first + 1 < _MAX_HEADER_ROWS and _is_header_continued(rows, last):
        last += 1
    while last - first + 1 < _MAX_HEADER_ROWS and _should_include_row_above(rows, first, last):
        first -= 1
    headings = _join_header_rows([rows[n] for n in range(first, last + 1)], main - first)
    return Header(range(first, last + 1), headings, [n for n in rows if n < first])


def _find_main_row(rows: Rows, required_names: Sequence[str]) -> int:
    """Return the number of the row with a required name, or else of the first full-width row."""
    filled = {n: sum(1 for cell in row if cell.strip()) for n, row in rows.items()}
    width = median(filled.values())
    top = next(
        (n for n in rows if filled[n] >= 0.75 * width and not _is_comment_row(rows[n])), None
    )
    # If numbers follow the comments at once, the header is itself a row that starts with #.
    if top is not None and not any(map(is_number, rows[top])):
        filled = {n: count for n, count in filled.items() if not _is_comment_row(rows[n])}
        if filled[top] >= width:
            # Below a full row of words, a row with numbers is data, whatever name it holds.
            filled = {
                n: count for n, count in filled.items() if n <= top or not _has_values(rows[n])
            }
    candidates = [
        n for n in filled if filled[n] >= 0.5 * width and contains_any_name(rows[n], required_names)
    ]
    if candidates:
        # A later row may hold the name as data, so it must be clearly fuller to win.
        return next(
            n for n in candidates if filled[n] >= 0.7 * max(filled[other] for other in candidates)
        )
    return next((n for n in filled if filled[n] >= 0.75 * width), next(iter(filled)))


def _has_values(row: Sequence[str]) -> bool:
    return any(is_number(cell) and not _YEAR.fullmatch(cell.strip()) for cell in row)


def _is_comment_row(row: Sequence[str]) -> bool:
    return is_comment(row[0].strip())


def _is_header_continued(rows: Rows, last: int) -> bool:
    """Return whether the row after `last` holds units or further names, and no data."""
    below = [row for n, row in rows.items() if n > last + 1]
    if last + 1 not in rows or len(below) < 2 or _is_comment_row(rows[last + 1]):
        return False
    if rows[last + 1] == rows[last]:
        return False  # the header again
    word_count = merged_count = number_count = 0
    for above, cell, *cells in zip(rows[last], rows[last + 1], *below, strict=True):
        text, others = cell.strip(), [other.strip() for other in cells]
        if is_blank(text) or 2 * sum(map(bool, others)) < len(others):
            continue
        values = [other for other in others if not is_blank(other)]
        if cell == above and text not in values:
            merged_count += 1
        elif 2 * sum(map(is_number, values)) > len(values) and not is_number(text):
            if text[0] in "<>~" or (text in values and above.strip() not in values):
                return False  # such as <0.1 or ND
            word_count += not (has_digit(text[0]) and len(text.split()) == 1 and "/" not in text)
        elif is_number(text) or text in values:
            number_count += 1
    if not number_count:
        return bool(word_count or merged_count)
    # Years can head columns too: below a merged name, and beside one that is merged downwards.
    return bool(merged_count) and any(left == right != "" for left, right in pairwise(rows[last]))


def _should_include_row_above(rows: Rows, first: int, last: int) -> bool:
    """Return whether the row above `first` distinguishes unnamed or equally named columns."""
    if first - 1 not in rows or _is_comment_row(rows[first - 1]):
        return False
    if not any(cell.strip() for cell in rows[first - 1][1:]):
        return False  # a title
    data_rows = [row for n, row in rows.items() if n > last]
    used = [any(map(str.strip, cells)) for cells in zip(*data_rows, strict=True)]

    def count_distinct_names(top: int) -> int:
        headings = _join_header_rows([rows[n] for n in range(top, last + 1)], last - top)
        return len(
            {heading.name for heading, is_used in zip(headings, used, strict=False) if is_used}
            - {""}
        )

    return count_distinct_names(first - 1) > count_distinct_names(first)


def _join_header_rows(rows: Sequence[Sequence[str]], main: int) -> list[Heading]:
    if len(rows) == 1:
        return list(map(make_simple_heading, rows[0]))
    levels = [[cell.strip() for cell in row] for row in rows]
    columns = list(zip(*_fill_group_names(levels), strict=True))
    counts = [Counter(level) for level in zip(*columns, strict=True)]
    headings = []
    for parts, cells in zip(columns, zip(*rows, strict=True), strict=True):
        distinct_parts = list(dict.fromkeys(part for part in parts if not is_blank(part)))
        unique_parts = [
            parts[n]
            for n in (main, *reversed(range(main)), *range(main, len(parts)))
            if parts[n] in distinct_parts
            and counts[n][parts[n]] == 1
            and (n == main or not _UNIT.search(parts[n]))
        ]
        name = unique_parts[0] if unique_parts else " ".join(distinct_parts)
        other_parts = [
            _strip_brackets(part) for part in distinct_parts if unique_parts and part != name
        ]
        headings.append(
            Heading(name, f"{name} ({', '.join(other_parts)})" if other_parts else name, cells)
        )
    return _deduplicate_names(headings, columns)


def _fill_group_names(levels: list[list[str]]) -> list[list[str]]:
    """Copy each group's name from its first column to its other columns, in place."""
    for depth in reversed(range(len(levels) - 1)):
        upper, lower = levels[depth : depth + 2]
        for n in range(1, len(upper)):
            starts = any(level[n] not in ("", level[n - 1]) for level in levels[:depth])
            if not upper[n] and not starts and lower[n] and lower[n - 1] not in ("", upper[n - 1]):
                upper[n] = upper[n - 1]
    return levels


def _deduplicate_names(headings: list[Heading], columns: list[tuple[str, ...]]) -> list[Heading]:
    """Return `headings`, with each duplicate name replaced by all its parts joined."""
    counts = Counter(heading.name for heading in headings)
    full_names = (" ".join(dict.fromkeys(filter(None, parts))) for parts in columns)
    return [
        Heading(name, name, heading.parts) if counts[heading.name] > 1 else heading
        for heading, name in zip(headings, full_names, strict=True)
    ]


def _strip_brackets(text: str) -> str:
    inner = _BRACKETED.fullmatch(text)
    return inner[1] if inner else text
