"""Reading xlsx, xlsm, xlsb, xls and ods."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from episodic.data.column_names import find_names, normalize_name
from episodic.data.table import format_cell
from episodic.diagnostics import Diagnostic
from episodic.errors import EpisodicError, Option, OptionHint, require
from episodic.formatting import format_list, quote_value
from episodic.io.detection.header import ROWS_TO_SEARCH, Rows, collect_name_keys, find_header
from episodic.io.files import translate_parser_errors
from episodic.io.readers import xlsx
from episodic.io.readers.merged_cells import fill_merges, read_ods_merges
from episodic.io.region import Region
from episodic.io.source import Dialect, RawTable, ReadOptions, check_size

_XLSX_PART, _ODS_PART = "xl/workbook.xml", "content.xml"
_ODS_DURATION = re.compile(r"-?PT\d+H\d+M[\d.]+S")
# Where day 0 falls for a reader, in each of Excel's two date systems.
_EPOCHS = {1900: datetime.datetime(1899, 12, 31), 1904: datetime.datetime(1904, 1, 1)}


class _SheetCells(NamedTuple):
    name: str
    cells: pd.DataFrame  # only the rows and columns that hold something
    filled_merges: list[Region]


def read_spreadsheet(path: Path, options: ReadOptions, required_names: Sequence[str]) -> RawTable:
    region = options.region or Region()
    with translate_parser_errors(path), path.open("rb") as file:
        parts = _list_archive_parts(path)
        require(
            not parts or any(part.endswith(".xml") for part in parts),
            f"{path} is a zip archive, not a spreadsheet. Unpack it first.",
        )
        book = CalamineWorkbook.from_filelike(file)
        names = _list_candidate_sheets(book, options.sheet or region.sheet)
        sheet = _select_sheet(
            (_load_sheet(path, book, name, region) for name in names), required_names
        )
    if sheet is None:
        raise EpisodicError(f"{options.describe_location(path)} has nothing to read.")
    header = find_header(_get_first_rows(sheet.cells), required_names)
    body = sheet.cells.loc[header.rows.stop :]
    cells = pd.DataFrame({index: _normalize_column(column) for index, column in body.items()})
    notes: list[Diagnostic] = []
    if len(names) > 1:
        message = f"Read the sheet {quote_value(sheet.name)}, one of {len(names)}."
        notes.append(Diagnostic("sheet_selected", message, hints=(OptionHint(Option.SHEET),)))
    if merges := [merge for merge in sheet.filled_merges if merge.rows[0] in body.index]:
        message = f"Gave the merged cells' value to each cell of {format_list(map(str, merges))}."
        notes.append(Diagnostic("merges_filled", message))
    return RawTable(
        header,
        cells,
        lambda: iter([cells]),
        options.to_parse_options(None),
        Dialect(encoding="utf-8-sig"),  # Excel takes a CSV without a BOM for Windows-1252
        tuple(notes),
        formats=partial(_read_number_formats, path, sheet.name),
    )


def _list_archive_parts(path: Path) -> list[str]:
    """Return the member names of the zip archive at `path`. An xls file has none."""
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()


def _list_candidate_sheets(book: CalamineWorkbook, requested: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if requested is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if requested not in names and requested.isdigit() and 1 <= int(requested) <= len(names):
        return [names[int(requested) - 1]]
    return [names[find_names([requested], names, "sheet")[0]]]


def _select_sheet(
    sheets: Iterator[_SheetCells], required_names: Sequence[str]
) -> _SheetCells | None:
    """Return the first non-empty sheet that contains the most `required_names`."""
    best, best_count = None, -1
    for sheet in sheets:
        rows = _get_first_rows(sheet.cells).values()
        names = set().union(*(collect_name_keys(row) for row in rows if sum(map(bool, row)) > 1))
        match_count = sum(normalize_name(name) in names for name in required_names)
        if rows and match_count > best_count:
            best, best_count = sheet, match_count
        if best_count == len(required_names):
            break
    return best


def _load_sheet(path: Path, book: CalamineWorkbook, name: str, region: Region) -> _SheetCells:
    cells, merges = _read_cells(path, book, name)
    if merges:
        cells, merges = fill_merges(cells, merges)
    if not cells.empty:
        cells = cells.loc[region.rows[0] : region.rows[-1], region.columns[0] : region.columns[-1]]
    return _SheetCells(name, cells, merges)


def _read_cells(path: Path, book: CalamineWorkbook, name: str) -> tuple[pd.DataFrame, list[Region]]:
    """Return a sheet's cells and merges. Calamine is faster, but fails on some xlsx files."""
    is_xlsx = _XLSX_PART in _list_archive_parts(path)
    if not (is_xlsx and xlsx.is_mostly_empty(path)):
        cells, merges = _read_with_calamine(path, book, name)
        if not (is_xlsx and xlsx.can_contain_early_dates(path, cells)):
            return cells, merges
    cells, _, merges = xlsx.read_sheet(path, name)
    return cells, merges


def _read_with_calamine(
    path: Path, book: CalamineWorkbook, name: str
) -> tuple[pd.DataFrame, list[Region]]:
    is_ods = _ODS_PART in _list_archive_parts(path)
    sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    if sheet.start is None:
        return pd.DataFrame(), []
    rows = {
        row_number: row
        for row_number, row in enumerate(
            sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1
        )
        if row.count(None) < len(row)
    }
    check_size(path, len(rows), sheet.width)
    cells = pd.DataFrame(list(rows.values()), list(rows), dtype=object)
    cells.columns = pd.RangeIndex(sheet.start[1], sheet.start[1] + sheet.width)
    if is_ods:
        return cells, list(read_ods_merges(path, name))
    ranges = sheet.merged_cell_ranges
    return cells, [
        Region.from_bounds(top + 1, left, end[0] + 1, end[1]) for (top, left), end in ranges
    ]


def _get_first_rows(cells: pd.DataFrame) -> Rows:
    top = cells.iloc[: 2 * ROWS_TO_SEARCH]
    rows = {
        row_number: [format_cell(_normalize_cell(cell)) for cell in row]
        for row_number, *row in top.itertuples()
    }
    return {row_number: row for row_number, row in rows.items() if any(map(str.strip, row))}


def _normalize_cell(cell: Any) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, str) and _ODS_DURATION.fullmatch(cell):
        hours, minutes, seconds = map(float, re.findall(r"[\d.]+", cell))
        duration = datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return -duration if cell.startswith("-") else duration
    return cell


def _normalize_column(cells: pd.Series[Any]) -> pd.Series[Any]:
    values = cells.tolist()
    types = set(map(type, values))
    if types <= {float, int, type(None)}:
        return cells.astype(float)
    if types & {CellError, str}:
        values = list(map(_normalize_cell, values))
    if datetime.time in types and types & {datetime.date, datetime.datetime}:
        values = list(map(_convert_overflow_time, values))
    return pd.Series(values, cells.index, dtype=object)


def _convert_overflow_time(cell: Any) -> Any:
    """Convert a date in the epoch's first month, which is a time from 24:00 on, to a timedelta."""
    if isinstance(cell, datetime.date) and cell.year in _EPOCHS and cell.month == 1:
        return (pd.Timestamp(cell) - _EPOCHS[cell.year]).to_pytimedelta()
    return cell


def _read_number_formats(path: Path, sheet: str, last_row: int | None) -> pd.DataFrame:
    with translate_parser_errors(path):
        return (
            xlsx.read_sheet(path, sheet, last_row).formats
            if _XLSX_PART in _list_archive_parts(path)
            else pd.DataFrame()
        )
