"""Selection of the data rows and columns among the cells below a header.

Diagnostics cite row numbers and column letters, never cell values, which may be private.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
import pandas as pd

from episodic.arrays import Mask
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import EpisodicError, Option, OptionHint, require
from episodic.io.detection.column_profile import ColumnProfile, is_number
from episodic.io.detection.summary_rows import find_possible_summary_rows, find_summary_rows
from episodic.io.detection.table_boundaries import (
    count_grouping_columns,
    find_comment_rows,
    find_footnote_rows,
    find_second_header,
    find_side_columns,
)
from episodic.io.region import Region, format_columns, format_rows
from episodic.io.source import RawTable, ReadOptions

_MAX_REMARKS_CHECKED = 200
_MIN_LABEL_ARRANGEMENTS = 10_000  # above this count, even spacing is unlikely to be chance


class _SkipReason(StrEnum):
    TITLE = "text above the header"
    HEADER = "the header again"
    SUMMARY = "a total, an average or another summary of other rows"
    TABLE = "a small table below the main one"
    REMARK = "a note or a comment"


@dataclass(frozen=True)
class TableLayout:
    rows: pd.Index[int]  # row numbers in the file
    column_indices: list[int]
    side_columns: list[int]  # of cells that are separate from the table
    fill_down_columns: list[int]
    notes: list[Diagnostic]
    remark_rows: list[int]  # when scoring: the members of `rows` that are not data rows


def find_table(
    path: Path,
    source: RawTable,
    options: ReadOptions,
    required_columns: Collection[int],
    is_scoring: bool,
) -> TableLayout:
    """Return the layout of `source`, with a diagnostic for each non-empty part that is skipped.

    If `is_scoring`, every row below the header is kept, and blanks are filled only on request.
    """
    detector = _LayoutDetector(path, source, options, required_columns)
    detector.remove_non_data_rows()
    detector.check_for_second_table()
    column_indices = list(detector.data.columns)
    source.check_rows(detector.data.row_numbers, column_indices)
    if is_scoring:
        rows, remark_rows = detector.list_scoring_rows(), detector.list_remark_rows()
    else:
        detector.check_ambiguous_rows()
        rows, remark_rows = detector.data.row_numbers, []
    fill_down_columns = column_indices[: detector.count_fill_down_columns(is_scoring)]
    notes = [*detector.describe_rows(is_scoring), *detector.describe_columns(fill_down_columns)]
    return TableLayout(
        rows, column_indices, detector.side_columns, fill_down_columns, notes, remark_rows
    )


class _Block:
    """Column profiles that have the same rows, by column index in the file."""

    def __init__(self, columns: dict[int, ColumnProfile]) -> None:
        self.columns, self.profiles = columns, list(columns.values())
        self.row_numbers: pd.Index[int] = self.profiles[0].cells.index

    def select_rows(self, mask: Mask) -> _Block:
        if mask.all():
            return self
        return _Block({index: column[mask] for index, column in self.columns.items()})

    def drop_rows(self, row_indices: list[int]) -> _Block:
        return self.select_rows(~self.row_numbers.isin(self.row_numbers[row_indices]))

    def drop_summary_rows(self) -> _Block:
        """Return the block without its summary rows, both inner and outer."""
        block = self
        while row_indices := find_summary_rows(block.profiles):
            block = block.drop_rows(row_indices)
        return block

    def get_text(self, row_number: int, column_index: int) -> str:
        return self.columns[column_index].get_text(int(self.row_numbers.searchsorted(row_number)))


class _LayoutDetector:
    """`body` holds every non-empty row below the header, and `data` those not skipped so far."""

    def __init__(
        self, path: Path, source: RawTable, options: ReadOptions, required_columns: Collection[int]
    ) -> None:
        self.path, self.source, self.options = path, source, options
        self.required_columns, self.region = required_columns, options.region or Region()
        self.named_columns = {index for index, heading in source.headings.items() if heading.name}
        self.skipped = {_SkipReason.TITLE: source.header.skipped}
        columns = self._drop_unused_columns(
            {index: ColumnProfile(source.cells[index], options.na) for index in source.headings}
        )
        self._require_data(bool(columns))
        self.side_columns = []
        if not self.region.has_right_edge:
            self.side_columns = find_side_columns(columns, self.named_columns, required_columns)
        block = _Block(
            {index: columns[index] for index in columns if index not in self.side_columns}
        )
        is_filled = np.any([column.filled for column in block.profiles], axis=0)
        self._require_data(bool(is_filled.any()))
        self.body = self.data = block.select_rows(is_filled)

    def remove_non_data_rows(self) -> None:
        # Repeated, because one kind of row can mask another, as footnotes mask a total above them.
        while match := self._find_non_data_rows():
            reason, row_indices = match
            self.skipped.setdefault(reason, []).extend(self.data.row_numbers[row_indices].tolist())
            self._require_data(len(row_indices) < len(self.data.row_numbers))
            self.data = _Block(self._drop_unused_columns(self.data.drop_rows(row_indices).columns))

    def check_for_second_table(self) -> None:
        if (start := find_second_header(self.data.profiles)) is not None:
            rows = self.data.row_numbers
            first_table = self.data.select_rows(rows < rows[start]).drop_summary_rows()
            raise EpisodicError(
                f"In {self.path}, another table seems to start in row {rows[start]}.",
                OptionHint(Option.RANGE, self._build_region(first_table.row_numbers[-1])),
            )

    def check_ambiguous_rows(self) -> None:
        """Raise EpisodicError for a row that may be either data, or a summary or a note."""
        if self.region.has_bottom:
            return
        rows = self.data.row_numbers
        remark_rows = self.skipped.get(_SkipReason.REMARK, [])[-_MAX_REMARKS_CHECKED:]
        ambiguous_rows = rows[find_possible_summary_rows(self.data.profiles)].tolist()
        ambiguous_rows += filter(self._is_possible_data_row, remark_rows)
        if not ambiguous_rows:
            return
        row = ambiguous_rows[0]
        advice = "delete it"
        if row >= rows[-1]:
            advice = f"give the range {self._build_region(rows[rows < row][-1])}"
        raise EpisodicError(
            f"In {self.path}, row {row} may be a total or a note, or an ordinary case. To skip it, "
            f"{advice}. To keep it:",
            OptionHint(Option.RANGE, self._build_region(max(rows[-1], row))),
        )

    def list_scoring_rows(self) -> pd.Index[int]:
        """Return the numbers of all non-empty rows, and of the empty records among the data."""
        rows = self.data.row_numbers
        if not self.source.has_empty_lines:
            rows = pd.RangeIndex(rows[0], rows[-1] + 1)
        return rows.union(self.body.row_numbers)

    def list_remark_rows(self) -> list[int]:
        """Return the numbers of the non-data rows, except summaries that are valid as input."""
        return [
            row
            for reason, rows in self.skipped.items()
            if reason != _SkipReason.TITLE
            for row in rows
            if reason != _SkipReason.SUMMARY or self._has_type_mismatch(row, self.required_columns)
        ]

    def count_fill_down_columns(self, is_scoring: bool) -> int:
        """Return the number of leading columns whose blanks stand for the label above them."""
        if self.options.fill_down:
            return max(count_grouping_columns(self.data.profiles), 1)
        if is_scoring or self.options.fill_down is False:
            return 0
        if column_count := count_grouping_columns(self.data.profiles):
            has_label = self.data.profiles[0].filled
            group_sizes = np.diff(np.flatnonzero(has_label), append=len(has_label))
            arrangement_count = math.comb(len(has_label) - 1, len(group_sizes) - 1)
            require(
                not np.ptp(group_sizes) and arrangement_count > _MIN_LABEL_ARRANGEMENTS,
                f"In {self.path}, the first column has a label only now and then. Its blanks may "
                "stand for the label above them, or for no label.",
                OptionHint(Option.FILL_DOWN),
            )
        return column_count

    def describe_rows(self, is_scoring: bool) -> Iterator[Diagnostic]:
        for reason, rows in self.skipped.items():
            if rows and (reason == _SkipReason.TITLE or not is_scoring):
                hint = OptionHint(
                    Option.RANGE, self._build_region(max(self.data.row_numbers[-1], *rows))
                )
                message = f"Skipped {format_rows(sorted(rows))}: {reason}."
                hints = (hint,) if reason == _SkipReason.SUMMARY else ()
                severity = Severity.INFO if reason == _SkipReason.TITLE else Severity.NOTICE
                yield Diagnostic("rows_skipped", message, severity, hints=hints)
        if rows := self._list_kept_summary_rows(is_scoring):
            message = f"Kept what looks like a total or an average in {format_rows(rows)}."
            yield Diagnostic("summaries_kept", message, Severity.WARNING)
        if len(header_rows := self.source.header.rows) > 1:
            yield Diagnostic("header_joined", f"Joined {format_rows(header_rows)} into one header.")

    def describe_columns(self, fill_down_columns: list[int]) -> Iterator[Diagnostic]:
        if self.side_columns:
            region = self._build_region(self.data.row_numbers[-1], self.side_columns)
            yield Diagnostic(
                "columns_skipped",
                f"Skipped {format_columns(self.side_columns)}: cells that stand apart from the "
                "table.",
                Severity.NOTICE,
                hints=(OptionHint(Option.RANGE, region.remove_bottom_bound()),),
            )
        if fill_down_columns:
            yield Diagnostic(
                "labels_filled_down",
                f"In {format_columns(fill_down_columns)}, each label stands once, so it was given "
                "to the blanks below it.",
            )

    def _find_non_data_rows(self) -> tuple[_SkipReason, list[int]] | None:
        """Return the reason and the row indices of the first rule that matches."""
        profiles, row_count = self.data.profiles, len(self.data.row_numbers)
        if rows := self._find_repeated_headers():
            return _SkipReason.HEADER, rows
        if rows := find_comment_rows(profiles):
            return _SkipReason.REMARK, rows
        if self.region.has_bottom:
            return None  # the user has specified the rows
        if (start := find_second_header(profiles)) and start > 0.75 * row_count:
            return _SkipReason.TABLE, list(range(start, row_count))
        if rows := find_summary_rows(profiles):
            return _SkipReason.SUMMARY, rows
        if rows := find_footnote_rows(profiles):
            return _SkipReason.REMARK, rows
        return None

    def _find_repeated_headers(self) -> list[int]:
        """Return the indices of the rows that equal a header row, as in concatenated files."""
        row_indices = set()
        numeric_first = sorted(self.data.columns.items(), key=lambda item: not item[1].only_numbers)
        for level in range(len(self.source.header.rows)):
            is_equal = np.ones(len(self.data.row_numbers), dtype=bool)
            for index, column in numeric_first:
                if text := self.source.headings[index].parts[level].strip():
                    is_equal &= not column.only_numbers and column.map_texts(text.__eq__)
                else:
                    is_equal &= ~column.filled
                if not is_equal.any():
                    break
            row_indices.update(np.flatnonzero(is_equal).tolist())
        return sorted(row_indices)

    def _list_kept_summary_rows(self, is_scoring: bool) -> list[int]:
        if not self.region.has_bottom:
            return sorted(self.skipped.get(_SkipReason.SUMMARY, [])) if is_scoring else []
        return self.data.row_numbers.difference(self.data.drop_summary_rows().row_numbers).tolist()

    def _is_possible_data_row(self, row_number: int) -> bool:
        """Return whether a skipped row adjoins the data, with numbers in the required columns."""
        required_columns = self.data.columns.keys() & self.required_columns
        return (
            0 < row_number - self.data.row_numbers[-1] <= 2
            and bool(required_columns)
            and all(is_number(self.body.get_text(row_number, index)) for index in required_columns)
            and not self._has_type_mismatch(row_number, self.data.columns)
        )

    def _has_type_mismatch(self, row_number: int, column_indices: Iterable[int]) -> bool:
        """Return whether a row has text where one of `column_indices` has numbers or dates."""
        return any(
            self.data.columns[index].is_type_mismatch(self.body.get_text(row_number, index))
            for index in self.data.columns.keys() & column_indices
        )

    def _build_region(self, last_row: int, extra_columns: Iterable[int] = ()) -> Region:
        indices = [*self.data.columns, *extra_columns]
        return Region.from_bounds(self.source.header.rows[0], min(indices), last_row, max(indices))

    def _drop_unused_columns(self, columns: dict[int, ColumnProfile]) -> dict[int, ColumnProfile]:
        return {
            index: column
            for index, column in columns.items()
            if index in self.named_columns or column.filled.any()
        }

    def _require_data(self, has_data: bool) -> None:
        location = self.options.describe_location(self.path)
        require(has_data, f"{location} has no rows below its header.")
