"""Edits workbooks in LibreOffice. Run by the system's Python, which has the uno module.

Each line of input is a JSON list: a method of Document, and its arguments. Each line of output is
that call's result or its error.
"""

import json
import subprocess
import sys
import time
import traceback
import uuid
from pathlib import Path

import uno
from com.sun.star.beans import PropertyValue
from com.sun.star.connection import NoConnectException
from com.sun.star.table import TableSortField


def build_properties(**values):
    return tuple(PropertyValue(Name=name, Value=value) for name, value in values.items())


class Document:
    """An area is a list: tab, top, left, height and width."""

    def __init__(self, desktop):
        self.desktop, self.book = desktop, None

    def _get_range(self, area):
        tab, top, left, height, width = area
        sheet = self.book.Sheets.getByName(tab)
        return sheet.getCellRangeByPosition(left, top, left + width - 1, top + height - 1)

    def _get_first_cell(self, area):
        return self._get_range(area).getCellByPosition(0, 0)

    def close(self):
        if self.book:
            self.book.close(True)
            self.book = None

    def open(self, path):
        self.close()
        url = Path(path).as_uri()
        self.book = self.desktop.loadComponentFromURL(
            url, "_blank", 0, build_properties(Hidden=True)
        )

    def save(self, path):
        self.book.storeToURL(
            Path(path).as_uri(), build_properties(FilterName="Calc MS Excel 2007 XML")
        )

    def recalculate(self):
        self.book.calculateAll()

    def area(self, name):
        cells = self.book.NamedRanges.getByName(name).ReferredCells
        address = cells.RangeAddress
        size = cells.Rows.Count, cells.Columns.Count
        return [cells.Spreadsheet.Name, address.StartRow, address.StartColumn, *size]

    def used(self, tab):
        cursor = self.book.Sheets.getByName(tab).createCursor()
        cursor.gotoEndOfUsedArea(False)
        return [tab, 0, 0, cursor.RangeAddress.EndRow + 1, cursor.RangeAddress.EndColumn + 1]

    def values(self, area):
        """An error is None, and an empty cell is ""."""
        return self._get_range(area).getDataArray()

    def enter(self, area, rows):
        """As if typed, from the area's corner. None clears a cell."""
        tab, top, left, *_ = area
        for row_offset, row in enumerate(rows):
            for column_offset, value in enumerate(row):
                cell = self._get_first_cell([tab, top + row_offset, left + column_offset, 1, 1])
                if isinstance(value, bool):
                    cell.NumberFormat = 99  # the built-in one for TRUE and FALSE
                if not isinstance(value, str):
                    cell.setFormula("") if value is None else cell.setValue(float(value))
                elif value.startswith("="):
                    cell.setFormula(value)
                else:
                    cell.setString(value)

    def fill_down(self, area):
        self._get_range(area).fillAuto(uno.Enum("com.sun.star.sheet.FillDirection", "TO_BOTTOM"), 1)

    def copy(self, area, destination):
        cells = self._get_range(area)
        cells.Spreadsheet.copyRange(
            self._get_first_cell(destination).CellAddress, cells.RangeAddress
        )

    def cut(self, area, destination):
        cells = self._get_range(area)
        cells.Spreadsheet.moveRange(
            self._get_first_cell(destination).CellAddress, cells.RangeAddress
        )

    def insert(self, area, shift):
        """`shift` is DOWN, RIGHT, ROWS or COLUMNS."""
        cells, mode = self._get_range(area), uno.Enum("com.sun.star.sheet.CellInsertMode", shift)
        cells.Spreadsheet.insertCells(cells.RangeAddress, mode)

    def delete(self, area, shift):
        """`shift` is UP, LEFT, ROWS or COLUMNS."""
        cells, mode = self._get_range(area), uno.Enum("com.sun.star.sheet.CellDeleteMode", shift)
        cells.Spreadsheet.removeRange(cells.RangeAddress, mode)

    def sort(self, area, column):
        field = TableSortField(Field=column - area[2], IsAscending=False)
        fields = uno.Any("[]com.sun.star.table.TableSortField", (field,))
        self._get_range(area).sort(build_properties(SortFields=fields, ContainsHeader=False))

    def create(self):
        self.close()
        self.book = self.desktop.loadComponentFromURL(
            "private:factory/scalc", "_blank", 0, build_properties(Hidden=True)
        )
        return self.book.Sheets.getByIndex(0).Name

    def import_tab(self, path, name):
        """Append the tab `name` of another file, and close that file."""
        source = self.desktop.loadComponentFromURL(
            Path(path).as_uri(), "_blank", 0, build_properties(Hidden=True)
        )
        index = self.book.Sheets.importSheet(source, name, self.book.Sheets.Count)
        source.close(True)
        return self.book.Sheets.getByIndex(index).Name

    def copy_tab(self, name, copy):
        self.book.Sheets.copyByName(name, copy, self.book.Sheets.Count)


def connect_to_office(pipe):
    local = uno.getComponentContext()
    resolver = local.ServiceManager.createInstance("com.sun.star.bridge.UnoUrlResolver")
    for _ in range(1200):
        try:
            context = resolver.resolve(f"uno:{pipe}StarOffice.ComponentContext")
            return context.getByName("/singletons/com.sun.star.frame.theDesktop")
        except NoConnectException:
            time.sleep(0.1)
    raise TimeoutError("LibreOffice did not start.")


def main(program, profile):
    pipe = f"pipe,name=episodic-{uuid.uuid4().hex};urp;"
    options = [f"-env:UserInstallation={Path(profile).as_uri()}", "--headless", "--norestore"]
    office = subprocess.Popen(
        [program, *options, f"--accept={pipe}"], stdin=subprocess.DEVNULL, stdout=sys.stderr
    )
    document = Document(connect_to_office(pipe))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = {"result": getattr(document, method)(*arguments)}
        except Exception:
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), flush=True)
    document.close()
    document.desktop.terminate()
    office.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
