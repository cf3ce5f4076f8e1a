"""Reading of any supported file into a DataFrame."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from xlsxwriter.utility import xl_col_to_name

from episodic.arrays import Ints
from episodic.data.column_names import normalize_name
from episodic.data.table import format_cell
from episodic.data.wide_tables import find_named_rows, unpivot_periods
from episodic.diagnostics import Diagnostic
from episodic.errors import EpisodicError, Option, OptionHint, require
from episodic.formatting import quote_value
from episodic.io.arrow_text import split_row_chunks
from episodic.io.detection.column_profile import ColumnProfile, is_number
from episodic.io.detection.header import Heading, contains_any_name
from episodic.io.detection.table_layout import find_table
from episodic.io.files import check_input
from episodic.io.readers.delimited import read_delimited
from episodic.io.readers.parquet import read_parquet
from episodic.io.readers.spreadsheets import read_spreadsheet
from episodic.io.source import RawTable, ReadOptions

_LATE_HEADER_ROWS, _LATE_HEADER_COLUMNS = 2000, 100
# By file signature, since the extension is often wrong.
_READERS = {
    b"PK\x03\x04": read_spreadsheet,
    b"\xd0\xcf\x11\xe0": read_spreadsheet,
    b"PAR1\x15": read_parquet,
}


@dataclass(frozen=True)
class TableFile:
    frame: pd.DataFrame  # indexed by the file's row numbers
    source: RawTable
    column_indices: list[int]  # in the file, of the frame's columns
    notes: tuple[Diagnostic, ...]
    side_headers: list[str]  # the headers of side tables
    numeric_indices: list[int]  # of the required columns that are not categories
    remark_rows: list[int]  # when scoring: notes and repeated headers, which the frame keeps

    @property
    def headers(self) -> list[str]:
        return [self.source.headings[index].title for index in self.column_indices]

    def resolve_name(self, name: str) -> str:
        """Return the frame's name for the one column that matches `name`, or else `name`."""
        headings = {index: self.source.headings[index] for index in self.column_indices}
        index = _find_column_index(name, headings, self.source.cells)
        if index is None or normalize_name(name) in map(normalize_name, self.frame.columns):
            return name
        return str(self.frame.columns[self.column_indices.index(index)])

    def has_column(self, name: str) -> bool:
        return normalize_name(self.resolve_name(name)) in map(normalize_name, self.frame.columns)

    def unpivot_periods(
        self, target: str, time: str | None, required_names: Sequence[str] = ()
    ) -> TableFile:
        """Return the file with a row for each period if it has a column for each, or else itself.

        No column may be named `target`, except the first, as the title in a table's corner.
        """
        names = list(self.frame.columns)
        if self.has_column(target):
            if normalize_name(self.resolve_name(target)) != normalize_name(names[0]):
                return self
            names[0] = "series"
        options = self.source.parse_options
        # In a statement, the target's row may have been skipped as the sum of costs and profit.
        cells = self.source.cells[self.column_indices].set_axis(self.frame.columns, axis=1)
        skipped = cells.drop(self.frame.index)
        frame = pd.concat([self.frame, skipped[find_named_rows(skipped, target)]])
        result = unpivot_periods(
            frame.set_axis(names, axis=1), self.headers, target, options, time, required_names
        )
        if result is None:
            return self
        return replace(self, frame=result[0], column_indices=[], notes=(*self.notes, result[1]))

    def reorder_rows(self, rows: Ints) -> TableFile:
        cells = pd.concat(self.iter_raw_chunks()).iloc[rows]
        source = replace(self.source, iter_raw_chunks=lambda: iter([cells]))
        return replace(self, frame=self.frame.iloc[rows], source=source)

    def iter_raw_chunks(self) -> Iterator[pd.DataFrame]:
        """Yield the frame's cells unparsed, in chunks of rows."""
        for chunk in self.source.iter_raw_chunks():
            is_kept = self.frame.index.get_indexer(chunk.index) >= 0
            selected = chunk.loc[slice(None) if is_kept.all() else is_kept, self.column_indices]
            yield from (selected.iloc[rows] for rows in split_row_chunks(*selected.shape))


def read_table(
    path: Path,
    options: ReadOptions,
    required_names: Sequence[str],
    rename_required: bool = False,
    is_scoring: bool = False,
) -> TableFile:
    """Read the table at `path`. `required_names` help to locate its sheet and header.

    With `rename_required`, matching columns take exactly those names, and other columns pass
    through. With `is_scoring`, every row below the header is kept.
    """
    check_input(path)
    with path.open("rb") as file:
        prefix = file.read(8)
    reader = next(
        (_READERS[signature] for signature in _READERS if prefix.startswith(signature)),
        read_delimited,
    )
    source = reader(path, options, required_names)
    headings = source.headings
    matches = {name: _find_column_index(name, headings, source.cells) for name in required_names}
    required_columns = {index for index in matches.values() if index is not None}
    if not required_columns:
        _check_for_late_header(path, source, required_names)
    layout = find_table(path, source, options, required_columns, is_scoring)
    side_columns = [index for index in layout.side_columns if headings[index].name]
    column_indices = (
        sorted([*layout.column_indices, *side_columns])
        if rename_required
        else layout.column_indices
    )
    names = {
        index: headings[index].name or f"Unnamed column {xl_col_to_name(index)}"
        for index in column_indices
    }
    require(
        required_columns or not all(map(is_number, names.values())),
        f"{path} has no header: its first row holds only numbers. Add a row of column names.",
    )
    notes: list[Diagnostic] = [*source.notes, *layout.notes]
    if rename_required:
        notes += _rename_matched_columns(names, matches, headings)
    _check_duplicates(
        path, list(names.values()), options, required_names if rename_required else None
    )
    rows = slice(None) if layout.rows.equals(source.cells.index) else layout.rows
    if is_scoring and len(layout.rows.difference(source.cells.index)):  # a sheet omits empty rows
        cells = source.cells.reindex(layout.rows)
        source = replace(source, cells=cells, iter_raw_chunks=lambda: iter([cells]))
    frame = source.cells.loc[rows, column_indices]
    for index in layout.fill_down_columns:
        frame[index] = frame[index].where(ColumnProfile(frame[index]).filled).ffill()
    frame = frame.set_axis(_rename_duplicate_names(list(names.values())), axis=1)
    numeric_indices = [
        index
        for name, index in matches.items()
        if index is not None and name not in options.categories
    ]
    side_names = [headings[index].name for index in side_columns]
    return TableFile(
        frame, source, column_indices, tuple(notes), side_names, numeric_indices, layout.remark_rows
    )


def _rename_matched_columns(
    names: dict[int, str], matches: Mapping[str, int | None], headings: Mapping[int, Heading]
) -> list[Diagnostic]:
    """Update `names` where a column matches one required name by an alias, and report each."""
    notes, match_counts = [], Counter(matches.values())
    for name, index in matches.items():
        if index not in names or match_counts[index] > 1:
            continue
        if normalize_name(names[index]) != normalize_name(name):
            message = (
                f"Read the column {quote_value(headings[index].title)} as {quote_value(name)}."
            )
            notes.append(Diagnostic("column_matched", message))
            names[index] = name
    return notes


def _find_column_index(
    name: str, headings: Mapping[int, Heading], cells: pd.DataFrame
) -> int | None:
    """Return the fullest column named `name`, or else the only one with that alias, or None."""
    key = normalize_name(name)
    if exact := [index for index, heading in headings.items() if heading.key == key]:
        if len(exact) > 1:  # a side table may use the name too
            exact.sort(key=lambda index: -ColumnProfile(cells.loc[:, index]).filled.sum())
        return exact[0]
    aliased = [index for index, heading in headings.items() if heading.matches_name(name)]
    return aliased[0] if len(aliased) == 1 else None


def _check_for_late_header(path: Path, source: RawTable, required_names: Sequence[str]) -> None:
    """Raise EpisodicError if the header seems to lie below the rows that were searched."""
    texts = source.cells.iloc[:_LATE_HEADER_ROWS, :_LATE_HEADER_COLUMNS].map(format_cell)
    header_rows = [
        index for index, *row in texts.itertuples() if contains_any_name(row, required_names)
    ]
    if len(header_rows) == 1 and not any(map(is_number, texts.loc[header_rows[0]])):
        raise EpisodicError(
            f"In {path}, the header seems to be in row {header_rows[0]}.",
            OptionHint(Option.RANGE, f"A{header_rows[0]}"),
        )


def _check_duplicates(
    path: Path, names: list[str], options: ReadOptions, checked_names: Sequence[str] | None
) -> None:
    for name, count in Counter(names).items():
        if count > 1 and (
            checked_names is None or normalize_name(name) in map(normalize_name, checked_names)
        ):
            require(
                options.rename_duplicates,
                f"{path} has duplicate headers: {count} columns are named {quote_value(name)}. "
                "Rename them.",
                OptionHint(Option.RENAME_DUPLICATES, quote_value(name + " (2)")),
            )


def _rename_duplicate_names(names: list[str]) -> list[str]:
    used_names, result = set(names), []
    seen: Counter[str] = Counter()
    for name in names:
        unique = name
        while seen[name] and unique in used_names:
            seen[name] += 1
            unique = f"{name} ({seen[name]})"
        seen[name] = seen[name] or 1
        used_names.add(unique)
        result.append(unique)
    return result
