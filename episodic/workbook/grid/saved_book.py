"""Reads each cell's formula and cached value from a saved workbook.

openpyxl returns only one of the two per load, and is several times slower. It is still used for
defined names, styles and shared strings.
"""

import gc
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from string import digits
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

from openpyxl.cell.text import Text
from openpyxl.formula.translate import Translator
from openpyxl.utils import column_index_from_string
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHEET_MAIN_NS

from episodic.data.parsing.dates import to_serial_value
from episodic.errors import require
from episodic.io.files import translate_parser_errors
from episodic.io.xlsx_internals import EscapedTextReader
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.formula_text import FormulaPattern

SHEET_ROWS = 1_048_576
_ROWS, _FORMULA, _VALUE, _INLINE_TEXT = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("sheetData", "f", "v", "is")
)
_CHUNK_BYTES = 2**16


class ErrorValue(str):
    """An error such as #N/A, as distinct from the text "#N/A"."""


class Cell(NamedTuple):
    value: Any = None
    formula: str | None = None
    style: str | None = None


EMPTY = Cell()
type Row = dict[int, Cell]  # by column


class _SharedFormula:
    """The text of a shared formula, which only its first cell stores."""

    def __init__(self, formula: str, address: str) -> None:
        self.formula, self.address, self.column = formula, address, address.rstrip(digits)
        self.pattern = FormulaPattern.from_formula(formula, int(address[len(self.column) :]))

    def translate_to(self, address: str) -> str:
        if address.rstrip(digits) == self.column:  # several times as fast as the Translator
            return self.pattern.render_at_row(int(address[len(self.column) :]))
        return str(Translator(self.formula, self.address).translate_formula(address))


def open_book(path: Path, read_only: bool) -> EscapedTextReader:
    with translate_parser_errors(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about parts that openpyxl would drop on saving
        reader = EscapedTextReader(io.BytesIO(path.read_bytes()), read_only=read_only)
        reader.read()
    return reader


class SavedBook:
    """A lazily parsed workbook. Row and column indices are zero-based."""

    def __init__(self, path: Path) -> None:
        self.path, reader = path, open_book(path, read_only=True)
        self.book, self._shared_strings = reader.wb, list(map(unescape, reader.shared_strings))
        self._archive = reader.archive
        self._parts = reader.get_sheet_parts()
        self._tabs: dict[str, tuple[list[Row], Iterator[Row]]] = {}

    def read_rows(self, sheet: str, count: int = SHEET_ROWS) -> list[Row]:
        """Return at least the first `count` rows of `sheet`, or all if it has fewer."""
        if sheet not in self._tabs:
            self._tabs[sheet] = [], self._parse_sheet(self._parts[sheet])
        rows, unparsed_rows = self._tabs[sheet]
        if len(rows) < count:
            with _disable_garbage_collection():
                rows += islice(unparsed_rows, count - len(rows))
        return rows

    def clear_cache(self) -> None:
        """Free the memory of the rows parsed so far."""
        self._tabs.clear()

    def read_column(self, area: Area) -> list[Cell]:
        rows, left = self.read_rows(area.sheet, area.bottom)[area.top : area.bottom], area.left
        return [row.get(left, EMPTY) for row in rows] + [EMPTY] * (area.height - len(rows))

    def get_value(self, sheet: str, row: int, column: int) -> Any:
        """Return the constant or cached value, without recalculating."""
        rows = self.read_rows(sheet, row + 1)
        return rows[row].get(column, EMPTY).value if row < len(rows) else None

    def _parse_sheet(self, part: str) -> Iterator[Row]:
        count = number = 0
        shared: dict[str | None, _SharedFormula] = {}
        with translate_parser_errors(self.path):
            for element in _iter_row_elements(self._archive.open(part)):
                number = int(element.get("r", number + 1))
                require(count < number <= SHEET_ROWS, f"{self.path} is corrupt (in {part}).")
                row = self._parse_row(element, shared)
                # Rows that are only formatted may reach to the bottom of the tab.
                if any(cell.formula or cell.value is not None for cell in row.values()):
                    yield from ({} for _ in range(number - count - 1))
                    yield row
                    count = number

    def _parse_row(self, element: Element, shared: dict[str | None, _SharedFormula]) -> Row:
        row, column = {}, -1
        for cell in element:
            address = cell.get("r", "")
            column = column_index_from_string(address.rstrip(digits)) - 1 if address else column + 1
            value = formula = None
            for child in cell:
                if child.tag == _VALUE:
                    value = self._parse_value(cell.get("t"), child.text)
                elif child.tag == _FORMULA:
                    formula = _resolve_formula(child, address, shared)
                elif child.tag == _INLINE_TEXT:
                    value = unescape(Text.from_tree(child).content)
            row[column] = Cell(value, formula, cell.get("s"))
        return row

    def _parse_value(self, cell_type: str | None, text: str | None) -> Any:
        if not text:
            return "" if cell_type == "str" else None
        match cell_type:
            case None | "n":
                return int(text) if text.lstrip("-").isdecimal() else float(text)
            case "s":
                return self._shared_strings[int(text)]
            case "b":
                return text in ("1", "true")
            case "e":
                return ErrorValue(text)
            case "d":
                return to_serial_value(datetime.fromisoformat(text))
            case _:
                return unescape(text)


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Pause garbage collection, which would repeatedly scan the parsed cells and free none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _iter_row_elements(file: IO[bytes]) -> Iterator[Element]:
    """Yield each complete <row> element. This is faster than iterparse's event per element."""
    builder = TreeBuilder()
    holder, parser = builder.start("holder", {}), XMLParser(target=builder)
    while chunk := file.read(_CHUNK_BYTES):
        parser.feed(chunk)
        for rows in holder.iterfind(f"*/{_ROWS}"):
            yield from rows[:-1]
            del rows[:-1]
    parser.close()
    yield from holder.iterfind(f"*/{_ROWS}/*")


def _resolve_formula(
    element: Element, address: str, shared: dict[str | None, _SharedFormula]
) -> str | None:
    """Return the cell's formula, translating a shared formula to `address`."""
    formula = f"={element.text}" if element.text else None
    if element.get("t") != "shared":
        return formula
    if formula is None:
        return shared[element.get("si")].translate_to(address)
    shared[element.get("si")] = _SharedFormula(formula, address)
    return formula
