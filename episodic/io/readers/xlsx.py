"""The slower xlsx reader, for number formats, sparse sheets and dates before 1900."""

import datetime
import re
import warnings
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
import pandas as pd
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils import range_boundaries
from openpyxl.utils.datetime import from_excel
from openpyxl.utils.escape import unescape

from episodic.io.region import Region
from episodic.io.source import check_size
from episodic.io.xlsx_internals import SparseSheetParser

_DIMENSION = re.compile(rb'dimension ref="([A-Z]+\d+:[A-Z]+\d+)"')
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|\\.')
_MAX_DENSE_CELLS = 1_000_000


class XlsxSheet(NamedTuple):
    cells: pd.DataFrame  # only the rows and columns that hold something
    formats: pd.DataFrame
    merges: list[Region]


def is_mostly_empty(path: Path) -> bool:
    """Return whether a sheet spans more cells than it has bytes. Calamine allocates every cell."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                dimension = _DIMENSION.search(file.read(4096))
            if dimension:
                *_, right, bottom = range_boundaries(dimension[1].decode())
                if right * bottom > max(member.file_size, _MAX_DENSE_CELLS):
                    return True
    return False


def can_contain_early_dates(path: Path, cells: pd.DataFrame) -> bool:
    """Return whether `cells` may include dates before 1900, which calamine returns as times."""
    if datetime.time not in map(type, cells.to_numpy().flat):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(b"v>-" in archive.read(name) for name in archive.namelist())


def read_sheet(path: Path, name: str, last_row: int | None = None) -> XlsxSheet:
    values: dict[int, dict[int, Any]] = defaultdict(dict)
    formats: dict[int, dict[int, str | int]] = defaultdict(dict)
    row_numbers = set()
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about parts that openpyxl would drop on saving
        book = openpyxl.load_workbook(file, read_only=True, keep_links=False)
        parser = SparseSheetParser(book[name])
        for row, column, value, number_format, format_id in parser.iter_cells():
            if last_row and row > last_row:
                break
            # A built-in format depends on the locale, so its id is preserved.
            formats[column][row] = format_id if 0 < format_id < 164 else number_format
            values[column][row] = _convert_value(value, number_format, book.epoch)
            row_numbers.add(row)
    check_size(path, len(row_numbers), len(values))
    return XlsxSheet(_build_frame(values), _build_frame(formats), parser.get_merged_regions())


def _convert_value(value: Any, number_format: str, epoch: datetime.datetime) -> Any:
    if isinstance(value, str):
        return unescape(value)
    if type(value) not in (int, float):
        return value
    if number_format == "General" or not is_date_format(number_format):
        return float(value)
    is_time_format = not re.search("[dy]|mmm", _LITERALS.sub("", number_format), re.I)
    # 24:00 is a whole day, but a full timestamp may be shown as its time alone.
    is_duration = is_timedelta_format(number_format) or (
        is_time_format and not 0 <= value < 1 and value < 1000
    )
    try:
        return from_excel(value, epoch, timedelta=is_duration)
    except OverflowError:
        return float(value)


def _build_frame(columns: dict[int, dict[int, Any]]) -> pd.DataFrame:
    series = {index: pd.Series(columns[index], dtype=object) for index in sorted(columns)}
    return pd.DataFrame(series).sort_index()
