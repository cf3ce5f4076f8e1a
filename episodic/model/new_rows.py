"""Reading a file of new rows for a fitted model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from episodic.data.column_names import select_columns
from episodic.data.table import Kind, format_cell, normalize_category
from episodic.io.readers.table_file import TableFile, read_table
from episodic.io.source import ReadOptions
from episodic.preprocessing.encoder import Encoder


def read_new_rows(
    path: Path,
    options: ReadOptions,
    encoder: Encoder,
    auxiliary_kinds: Mapping[str, Kind] | None = None,
    time: str | None = None,
) -> TableFile:
    """Read `path`, naming the input and `auxiliary_kinds` columns as the model does.

    Without `auxiliary_kinds`, the table is to be scored, so it keeps every row. With `time`, the
    table may have a column for each period in place of a single target.
    """
    kinds = {**(auxiliary_kinds or {}), **encoder.kinds}
    expected_names = list(dict.fromkeys([*encoder.sources, *kinds]))

    def read_file(text_columns: list[str]) -> TableFile:
        text_options = replace(options, categories=tuple(text_columns))
        file = read_table(
            path,
            text_options,
            expected_names,
            rename_required=True,
            is_scoring=auxiliary_kinds is None,
        )
        match list(auxiliary_kinds or ()):
            case [target] if time and not file.has_column(time):
                return file.unpivot_periods(target, time, list(encoder.kinds))
        return file

    categories = [name for name, kind in kinds.items() if kind == Kind.CATEGORY]
    file = read_file(categories)
    if ambiguous_names := encoder.find_ambiguous_decimal_columns(
        file.frame, file.source.parse_options
    ):
        file = read_file(categories + ambiguous_names)
    return _clear_remarks(file, encoder) if file.remark_rows else file


def _clear_remarks(file: TableFile, encoder: Encoder) -> TableFile:
    """Blank the inputs of each note, unless it holds nothing but categories that are known."""
    remarks = select_columns(file.frame.loc[file.remark_rows], encoder.kinds)
    is_case = np.ones(len(remarks), dtype=bool)
    for name, cells in remarks.items():
        known = {"", *map(normalize_category, encoder.list_categories(str(name)))}
        is_case &= [normalize_category(format_cell(cell)) in known for cell in cells]
    rows, frame = remarks.index[~is_case], file.frame.copy()
    frame.loc[rows] = np.nan
    return replace(file, frame=frame, remark_rows=rows.tolist())
