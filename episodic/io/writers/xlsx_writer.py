"""Writing a large table as a workbook of one sheet.

XlsxWriter makes all but the rows. It takes several microseconds for each cell, and the faster
libraries give a whole column one number format, so the rows' XML is built here.
"""

import io
import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from episodic.arrays import Floats, Ints
from episodic.errors import EpisodicError, require
from episodic.formatting import quote_value
from episodic.io.arrow_text import (
    Texts,
    concatenate_strings,
    format_numbers,
    split_row_chunks,
    to_bytes,
    to_string_array,
)
from episodic.io.source import MAX_COLUMNS
from episodic.io.writers.xml_escape import escape_xml_text, truncate_cell_text
from episodic.io.xlsx_internals import register_number_format

_MAX_ROWS = 1_048_575
_SHEET_PART = "xl/worksheets/sheet1.xml"
_COMPRESSION = 2  # the default level takes three times as long, for a file a fifth smaller


class TypedCell(NamedTuple):
    value: Any
    number_format: str | int | None = None  # a format code, or the id of a built-in format


class EncodedColumn(NamedTuple):
    """A column as codes into its distinct cells."""

    codes: Ints
    cells: list[TypedCell]


type SheetColumn = Floats | EncodedColumn | Iterator[TypedCell]


def write_sheet(
    file: BinaryIO,
    name: str,
    headers: Sequence[str],
    columns: Iterable[SheetColumn],
    row_count: int,
) -> None:
    require(row_count <= _MAX_ROWS, f"A sheet cannot hold {row_count:,} rows. Write a .csv file.")
    require(
        len(headers) <= MAX_COLUMNS,
        f"A sheet cannot hold {len(headers):,} columns. Write a .csv file.",
    )
    sheet = _SheetSerializer(headers, row_count)
    # The widths come before the rows in the file, but are known only after them.
    with tempfile.TemporaryFile() as body:
        body.writelines(sheet.serialize_rows(columns))
        size = body.tell()
        body.seek(0)
        with (
            zipfile.ZipFile(sheet.build_template(name)) as template,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=_COMPRESSION) as book,
        ):
            for part in template.namelist():
                if part != _SHEET_PART:
                    book.writestr(part, template.read(part))
            xml = template.read(_SHEET_PART)
            with book.open(_SHEET_PART, "w", force_zip64=size > 2e9) as content:
                content.write(xml[: xml.index(b"</row>")] + b"</row>")
                shutil.copyfileobj(body, content)
                content.write(xml[xml.index(b"</sheetData>") :])


class _SheetSerializer:
    """Serializes cells to XML, and collects their number formats and column widths."""

    def __init__(self, headers: Sequence[str], row_count: int) -> None:
        self.headers, self.row_count = headers, row_count
        self.widths = [min(max(len(header) + 3, 12), 40) for header in headers]
        self.styles: dict[str | int, int] = {}
        self.content = io.BytesIO()
        self.book = xlsxwriter.Workbook(self.content, {"in_memory": True})
        self.chunks = split_row_chunks(row_count, len(headers))

    def serialize_rows(self, columns: Iterable[SheetColumn]) -> Iterator[bytes]:
        suffixes = [self._serialize_column(index, column) for index, column in enumerate(columns)]
        for rows, *chunk_suffixes in zip(self.chunks, *suffixes, strict=True):
            row_numbers = format_numbers(np.arange(rows.start, rows.stop) + 2.0)
            parts = ['<row r="', row_numbers, '">']
            for index, suffix in enumerate(chunk_suffixes):
                cells = concatenate_strings(
                    f'<c r="{xl_col_to_name(index)}', row_numbers, '"', suffix
                )
                parts.append(cells.fill_null(""))
            yield to_bytes(concatenate_strings(*parts, "</row>"))

    def build_template(self, name: str) -> BinaryIO:
        """Return a workbook that has the styles and widths, and only the header row."""
        sheet, bold = self.book.add_worksheet(name), self.book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for index, header in enumerate(self.headers):
            sheet.set_column(index, index, self.widths[index])
            sheet.write_string(0, index, header, bold)
        sheet.write_blank(self.row_count, 0, None, bold)  # so that the sheet states its true size
        self.book.close()
        return self.content

    def _serialize_column(self, index: int, column: SheetColumn) -> Iterator[Texts]:
        """Yield for each chunk the XML after each cell's address, or null for an empty cell."""
        if isinstance(column, np.ndarray):
            finite = (
                np.where(np.isinf(column[rows]), np.nan, column[rows]) for rows in self.chunks
            )
            return (
                concatenate_strings("><v>", format_numbers(values), "</v></c>") for values in finite
            )
        if isinstance(column, EncodedColumn):
            codes = column.codes.astype(np.int32)
            distinct = self._serialize_cells(index, column.cells)
            return (distinct.take(codes[rows]) for rows in self.chunks)
        return (
            self._serialize_cells(index, islice(column, rows.stop - rows.start))
            for rows in self.chunks
        )

    def _serialize_cells(self, index: int, cells: Iterable[TypedCell]) -> Texts:
        return to_string_array(self._serialize_cell(index, *cell) for cell in cells)

    def _serialize_cell(
        self, index: int, value: Any, number_format: str | int | None
    ) -> str | None:
        if value is None or value != value or value == "":
            return None
        style = f' s="{self._register_style(number_format)}"' if number_format else ""
        if isinstance(value, bool):
            return f'{style} t="b"><v>{value:d}</v></c>'
        if isinstance(value, int | float) and math.isfinite(value):
            if isinstance(number_format, int) or len(number_format or "") > 10:
                self.widths[index] = 20  # or Excel shows ####
            return f"{style}><v>{value}</v></c>"
        return (
            f'{style} t="inlineStr"><is><t '
            f'xml:space="preserve">{_escape_cell_text(str(value))}</t></is></c>'
        )

    def _register_style(self, number_format: str | int) -> int:
        if number_format not in self.styles:
            self.styles[number_format] = register_number_format(self.book, number_format)
        return self.styles[number_format]


def _escape_cell_text(text: str) -> str:
    if len(truncate_cell_text(text)) < len(text):
        raise EpisodicError(
            f"A cell of a sheet cannot hold the {len(text):,} characters that start with "
            f"{quote_value(text[:20])}. Write a .csv file."
        )
    return escape_xml_text(text)
