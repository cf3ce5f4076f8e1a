"""Reading Parquet."""

import decimal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from episodic.errors import require
from episodic.io.detection.header import Header, make_simple_heading
from episodic.io.files import translate_parser_errors
from episodic.io.source import RawTable, ReadOptions, check_size


def read_parquet(path: Path, options: ReadOptions, required_names: Sequence[str]) -> RawTable:
    """Rows are numbered as a sheet would show them, with the header in row 1."""
    require(options.region is None, f"{path} is a Parquet file, which has no ranges of cells.")
    with translate_parser_errors(path, "a Parquet file"), pyarrow.parquet.ParquetFile(path) as file:
        check_size(path, file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas(integer_object_nulls=True)
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    cells = pd.DataFrame(
        {index: _normalize_column(column) for index, (_, column) in enumerate(frame.items())}
    )
    cells.index += 2
    header = Header(range(1, 2), [make_simple_heading(str(name)) for name in frame.columns], [])
    return RawTable(
        header,
        cells,
        lambda: iter([_to_raw_frame(cells)]),
        options.to_parse_options("."),
        formats=lambda last_row: pd.DataFrame(),
    )


def _normalize_column(column: pd.Series[Any]) -> pd.Series[Any]:
    """Convert `column` to the types that the other readers return: numbers, datetimes or text."""
    if column.dtype.kind == "M":
        return column.dt.tz_localize(None)
    if column.dtype == np.float32:
        return column.astype(str).astype(float)  # 0.1 stays 0.1
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return column
    cells = _to_object_series(column)
    types = set(map(type, cells))
    if decimal.Decimal in types:
        return cells.astype(float)
    if types & {np.ndarray, list, dict, bytes}:
        return cells.map(str, na_action="ignore")
    return cells


def _to_raw_frame(cells: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            index: column if column.dtype.kind == "f" else _to_object_series(column)
            for index, column in cells.items()
        }
    )


def _to_object_series(cells: pd.Series[Any]) -> pd.Series[Any]:
    return cells.astype(object).where(cells.notna(), None)
