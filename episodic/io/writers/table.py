"""Writing a user's table back with new columns, as CSV or xlsx."""

import datetime
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from episodic.arrays import Objects
from episodic.data.parsing.dates import to_serial_value
from episodic.io.files import write_atomically
from episodic.io.readers.table_file import TableFile
from episodic.io.writers.cell_types import infer_cell_types
from episodic.io.writers.csv_writer import write_csv
from episodic.io.writers.xlsx_writer import SheetColumn, TypedCell, write_sheet

_DATETIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def write_table(path: Path, table: TableFile, added: Mapping[str, Objects]) -> None:
    with write_atomically(path) as file:
        if path.suffix.lower() == ".xlsx":
            headers, columns = [*table.headers, *added], _iter_sheet_columns(table, added)
            write_sheet(file, "Predictions", headers, columns, len(table.frame))
        else:
            write_csv(file, table, added)


def _iter_sheet_columns(table: TableFile, added: Mapping[str, Objects]) -> Iterator[SheetColumn]:
    cells, source = pd.concat(table.iter_raw_chunks()), table.source
    if source.formats is None:
        for index in table.column_indices:
            yield infer_cell_types(
                cells[index], source.parse_options, index in table.numeric_indices
            )
    else:
        formats = source.formats(None).reindex(index=cells.index, columns=cells.columns)
        for index in table.column_indices:
            yield map(_to_typed_cell, cells[index], formats[index])
    for values in added.values():
        yield values if values.dtype.kind == "f" else map(TypedCell, values.tolist())


def _to_typed_cell(cell: Any, number_format: Any) -> TypedCell:
    """Return `cell` with `number_format`, or with its type's default in place of General."""
    if type(cell) is int and abs(cell) >= 1e15:
        return TypedCell(str(cell))  # a sheet keeps only 15 digits
    if not isinstance(number_format, str | int) or number_format == "General":
        number_format = next(
            (code for cell_type, code in _DATETIME_FORMATS.items() if isinstance(cell, cell_type)),
            None,
        )
    return TypedCell(to_serial_value(cell), number_format)
