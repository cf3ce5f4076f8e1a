"""Spreadsheet engines that recalculate a workbook, ignoring its cached values."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import ironcalc
from openpyxl.utils.escape import escape

from episodic.errors import EpisodicError, require
from episodic.io.files import translate_parser_errors
from episodic.workbook.grid.ironcalc_copy import write_ironcalc_copy
from episodic.workbook.grid.saved_book import ErrorValue, SavedBook, open_book

# LibreOffice trusts a file's stored values unless its profile says to always recalculate.
ALWAYS_RECALCULATE = """<item oor:path="/org.openoffice.Office.Calc/Formula/Load">
<prop oor:name="OOXMLRecalcMode" oor:op="fuse"><value>0</value></prop>
</item>"""
_SETTINGS = f"""<?xml version="1.0" encoding="UTF-8"?>
<oor:items xmlns:oor="http://openoffice.org/2001/registry">{ALWAYS_RECALCULATE}</oor:items>"""
_MAC_PROGRAM = "/Applications/LibreOffice.app/Contents/MacOS/soffice"
_WINDOWS_PROGRAM = r"C:\Program Files\LibreOffice\program\soffice.exe"
_IRONCALC_ERROR = ironcalc.CellType.ErrorValue

type Entries = Mapping[tuple[str, int, int], "float | str | Formula | None"]


class Formula(NamedTuple):
    """Marks an entry as a formula, not text."""

    text: str


class Engine(Protocol):
    """A recalculated copy of `path`, with `entries` keyed by (sheet, row, column)."""

    def __init__(self, path: Path, entries: Entries | None = None) -> None: ...

    def get_value(self, sheet: str, row: int, column: int) -> Any:
        """Return a number, text, ErrorValue or None. `row` and `column` are zero-based."""


class IronCalc:
    def __init__(self, path: Path, entries: Entries | None = None) -> None:
        with translate_parser_errors(path), tempfile.TemporaryDirectory() as directory:
            write_ironcalc_copy(path, copy := Path(directory) / "copy.xlsx")
            self.book = ironcalc.load_from_xlsx(str(copy))
        self.tabs = {
            tab["name"]: index for index, tab in enumerate(self.book.get_worksheets_properties())
        }
        for (sheet, row, column), value in (entries or {}).items():
            position = self.tabs[sheet], row + 1, column + 1
            if isinstance(value, Formula):
                self.book.update_cell_with_formula(*position, value.text)
            elif isinstance(value, str):
                self.book.update_cell_with_text(*position, value)
            elif value is None:
                self.book.clear_cell_contents(*position)
            else:
                self.book.update_cell_with_number(*position, value)
        self.book.evaluate()

    def get_value(self, sheet: str, row: int, column: int) -> Any:
        position = self.tabs[sheet], row + 1, column + 1
        value = self.book.get_cell_value(*position)
        if isinstance(value, str) and self.book.get_cell_type(*position) == _IRONCALC_ERROR:
            return ErrorValue(value)
        return value


class LibreOffice(SavedBook):
    def __init__(self, path: Path, entries: Entries | None = None) -> None:
        with tempfile.TemporaryDirectory() as directory:
            if entries:
                path = _copy_with_entries(path, entries, Path(directory))
            super().__init__(convert_with_libreoffice(path, Path(directory) / "saved", "xlsx"))


def _copy_with_entries(path: Path, entries: Entries, directory: Path) -> Path:
    book = open_book(path, read_only=False).wb
    for (sheet, row, column), value in entries.items():
        cell = book[sheet].cell(row + 1, column + 1)
        if isinstance(value, str):
            cell.value, cell.data_type = escape(value), "s"
        else:
            cell.value = value.text if isinstance(value, Formula) else value
    book.save(directory / "entered.xlsx")
    return directory / "entered.xlsx"


ENGINES: dict[str, type[Engine]] = {"ironcalc": IronCalc, "libreoffice": LibreOffice}


def find_libreoffice() -> str | None:
    executables = map(shutil.which, ("soffice", "libreoffice", _MAC_PROGRAM, _WINDOWS_PROGRAM))
    return next(filter(None, executables), None)


def convert_with_libreoffice(path: Path, output_directory: Path, export: str) -> Path:
    """Recalculate `path`, save it in the format `export`, and return the new file's path.

    A private LibreOffice profile is also created in `output_directory`.
    """
    program = find_libreoffice()
    if program is None:
        raise EpisodicError("LibreOffice is not installed, or soffice is not on the PATH.")
    profile = output_directory.resolve() / "profile"
    (profile / "user").mkdir(parents=True, exist_ok=True)
    (profile / "user" / "registrymodifications.xcu").write_text(_SETTINGS)
    options = [f"-env:UserInstallation={profile.as_uri()}", "--headless", "--convert-to", export]
    process = subprocess.run(
        [program, *options, "--outdir", output_directory, path.resolve()],
        capture_output=True,
        text=True,
    )
    output_path = output_directory / f"{path.stem}.{export.partition(':')[0]}"
    require(
        output_path.exists(), f"LibreOffice could not recalculate {path}. {process.stderr.strip()}"
    )
    return output_path
