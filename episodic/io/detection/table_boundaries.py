"""Detection of what surrounds a table: side tables, footnotes and comments."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from episodic.arrays import Ints, Mask
from episodic.io.detection.column_profile import ColumnProfile, is_comment, is_number

_MAX_NOTE_ROWS = 200
_REMARK = re.compile(r"^\W|[:：。]|\s\S+\s")  # a footnote's mark, a colon, or three words
_MAX_GAP_ROWS = 100  # empty rows, beyond which a lone cell is a stray


def find_side_columns(
    columns: Mapping[int, ColumnProfile],
    named_columns: Collection[int],
    required_columns: Collection[int],
) -> list[int]:
    """Return the indices of the columns beyond an empty one that fill other rows than the table."""
    column_indices = np.array(list(columns))
    blocks = [
        block.tolist()
        for block in np.split(column_indices, np.flatnonzero(np.diff(column_indices) > 1) + 1)
    ]
    if len(blocks) == 1:
        return []
    filled = [np.any([columns[index].filled for index in block], axis=0) for block in blocks]
    sizes = [
        (sum(index in required_columns for index in block), rows.sum() * len(block))
        for block, rows in zip(blocks, filled, strict=True)
    ]
    table = filled[sizes.index(max(sizes))]
    return [
        index
        for block, rows in zip(blocks, filled, strict=True)
        if not any(index in required_columns for index in block)
        and _is_separate_block(rows, table, any(index in named_columns for index in block))
        for index in block
    ]


def _is_separate_block(rows: Mask, table_rows: Mask, has_header: bool) -> bool:
    if not rows.any():
        return False
    # The table's totals and notes need not reach across, so a few of its rows may be missing.
    if (rows & table_rows).sum() >= 0.85 * (rows | table_rows).sum():
        return False
    # A column that is filled sparsely over the table's height belongs to the table.
    span = np.flatnonzero(rows)
    length = span[-1] - span[0] + 1
    is_scattered = len(span) < 0.7 * length and length > 0.4 * table_rows.sum()
    return not (has_header and is_scattered and (rows & table_rows).sum() >= 0.9 * len(span))


def find_comment_rows(columns: Sequence[ColumnProfile]) -> list[int]:
    """Return the indices of rows that start with a comment mark, or have words for values."""
    first = columns[0]
    if len(columns) == 1 or len(first.cells) < 3:
        return []
    if ends := [row for row in (0, len(first.cells) - 1) if _is_header_row(columns, row)]:
        return ends
    if first.only_numbers:
        return []
    counts = _count_filled_cells(columns)
    single_cell_rows = [
        row
        for row in np.flatnonzero((counts == 1) & first.filled).tolist()
        if len(columns) > 2 and first.is_type_mismatch(first.get_text(row))
    ]
    # Words cannot stand in a column of plain numbers, so a comment leaves it blank.
    is_candidate = first.filled.copy()
    for column in columns:
        if column.only_numbers:
            is_candidate &= ~column.filled
    marked = np.flatnonzero(is_candidate)[first[is_candidate].map_texts(is_comment)]
    if len(marked) > len(counts) / 2:
        return single_cell_rows
    comments = [
        row
        for row in marked.tolist()
        if _is_sparse(columns, row, counts) or _has_only_words(columns, row)
    ]
    return sorted({*single_cell_rows, *comments})


def find_footnote_rows(columns: Sequence[ColumnProfile]) -> list[int]:
    """Return the indices of the trailing sparse rows of unique words that are set apart."""
    row_numbers = columns[0].cells.index
    counts = _count_filled_cells(columns)
    first = end = len(row_numbers)
    for row in range(end - 1, max(0, end - _MAX_NOTE_ROWS), -1):
        gap = row_numbers[row] - row_numbers[row - 1] - 1
        cells = [(column, column.get_text(row)) for column in columns if column.filled[row]]
        is_stray = gap > _MAX_GAP_ROWS and len(cells) == 1 < len(columns)
        if not is_stray and not (
            _is_sparse(columns, row, counts) and _has_unique_words(cells, row)
        ):
            break
        if gap or _is_footnote(cells, row):
            first = row
    return list(range(first, end))


def find_second_header(columns: Sequence[ColumnProfile]) -> int | None:
    """Return the index of the first row that follows a gap and starts another table, or None."""
    if all(column.only_numbers for column in columns):
        return None
    count = len(columns[0].cells)
    for row in (np.flatnonzero(np.diff(columns[0].cells.index) > 1) + 1).tolist():
        has_title = sum(column.filled[row] for column in columns) == 1 and row + 1 < count
        if _is_header_row(columns, row + has_title, min_names=1):
            return int(row)
    return None


def count_grouping_columns(columns: Sequence[ColumnProfile]) -> int:
    """Return the number of leading columns that label only the first row of each group."""
    starts = np.arange(len(columns[0].cells)) == 0
    for count, column in enumerate(columns[:-1]):
        labelled = column.filled
        if not labelled[starts].all() or not starts.sum() < labelled.sum() <= len(starts) / 2:
            return count
        if (labelled[1:] & labelled[:-1]).sum() > labelled.sum() / 3:
            return count  # most groups have several rows
        if column.has_numbers:  # such as years
            if set(np.diff(column.numbers[labelled])) != {1}:
                return count
        elif count == 0 and not column.unique[labelled].all():
            return count
        starts = labelled
    return len(columns) - 1


def _is_header_row(columns: Sequence[ColumnProfile], row: int, min_names: int = 2) -> bool:
    """Return whether `row` has only unique words, with `min_names` above numeric columns."""
    filled = [column for column in columns if column.filled[row]]
    if len(filled) < 2 or any(column.only_numbers for column in filled):
        return False
    numeric_columns = [column for column in filled if column.has_numbers]
    return (
        len({column.get_text(row) for column in numeric_columns}) >= min_names
        and all(column.is_type_mismatch(column.get_text(row)) for column in numeric_columns)
        and not any(column.get_text(row).startswith(("<", ">")) for column in numeric_columns)
        and all(column.unique[row] for column in filled)
    )


def _count_filled_cells(columns: Sequence[ColumnProfile]) -> Ints:
    return np.sum([column.filled for column in columns], axis=0)


def _is_sparse(columns: Sequence[ColumnProfile], row: int, counts: Ints) -> bool:
    """Return whether `row` has at most half the median cell count, without type mismatches."""
    valid_count = sum(
        column.filled[row] and not column.is_type_mismatch(column.get_text(row))
        for column in columns
    )
    return bool(2 * valid_count <= np.median(counts[:: 1 + len(counts) // 1000]))


def _has_only_words(columns: Sequence[ColumnProfile], row: int) -> bool:
    cells = [(column, column.get_text(row)) for column in columns if column.has_numbers]
    return bool(cells) and all(column.is_type_mismatch(text) or not text for column, text in cells)


def _has_unique_words(cells: Sequence[tuple[ColumnProfile, str]], row: int) -> bool:
    # Beside a number, a name in a column of names indicates a data row.
    has_number = any(is_number(text) for _, text in cells)
    return any(
        column.is_type_mismatch(text)
        or (
            column.is_word(text)
            and column.unique[row]
            and not (has_number and column.unique.mean() > 0.5)
        )
        for column, text in cells
    )


def _is_footnote(cells: Sequence[tuple[ColumnProfile, str]], row: int) -> bool:
    """Return whether a row with no gap above it is a note: no number, and no bare label."""
    if any(is_number(text) for _, text in cells):
        return False
    if len(cells) > 1:
        has_mismatch = any(
            column.has_numbers and column.is_type_mismatch(cell) for column, cell in cells
        )
        return has_mismatch and _has_unique_words(cells[:1], row)
    column, text = cells[0]
    return column.is_type_mismatch(text) or bool(_REMARK.search(text))
