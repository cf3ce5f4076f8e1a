"""The adapter for every undocumented API of XlsxWriter and openpyxl that the package uses.

pyproject.toml bounds both libraries' versions. tests/io/test_xlsx_internals.py checks each API.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS
from openpyxl.xml.functions import fromstring

from episodic.io.region import Region


def register_number_format(workbook: Any, number_format: str | int) -> int:
    """Add `number_format` to an XlsxWriter `workbook`, and return its cell style index."""
    return workbook.add_format({"num_format": number_format})._get_xf_index()


def hide_last_defined_name(workbook: Any) -> None:
    """Hide the most recently defined name of an XlsxWriter `workbook`."""
    workbook.defined_names[-1][-1] = True


class EscapedTextReader(ExcelReader):  # type: ignore[misc]
    """Leaves shared strings escaped. openpyxl's partial unescaping makes them ambiguous."""

    def read_strings(self) -> None:
        if part := self.package.find(SHARED_STRINGS):
            items = fromstring(self.archive.read(part.PartName[1:]))
            self.shared_strings = [Text.from_tree(item).content for item in items]

    def get_sheet_parts(self) -> dict[str, str]:
        """Return each sheet's path in the archive, by sheet name."""
        return {sheet.name: relation.target for sheet, relation in self.parser.find_sheets()}


class StoredCell(NamedTuple):
    row_number: int  # one-based
    column_index: int  # zero-based
    value: Any  # a date is its serial number
    number_format: str
    number_format_id: int


class SparseSheetParser:
    """Parses a read-only openpyxl sheet, whose public API pads empty cells and omits merges."""

    def __init__(self, sheet: Any) -> None:
        self._sheet = sheet
        self._parser = WorkSheetParser(sheet._get_source(), sheet._shared_strings, data_only=True)

    def iter_cells(self) -> Iterator[StoredCell]:
        """Yield the non-empty cells in row-major order."""
        formats: dict[int, tuple[str, int]] = {}
        for row_number, cells in self._parser.parse():
            for cell in cells:
                if cell["value"] is None:
                    continue
                if (style_id := cell["style_id"]) not in formats:
                    styled = ReadOnlyCell(self._sheet, **cell)
                    formats[style_id] = styled.number_format, styled.style_array.numFmtId
                yield StoredCell(row_number, cell["column"] - 1, cell["value"], *formats[style_id])

    def get_merged_regions(self) -> list[Region]:
        """Return the merged ranges, which are known once `iter_cells` is exhausted."""
        merges = self._parser.merged_cells
        return [Region.from_text(merge.coord) for merge in merges.mergeCell] if merges else []
