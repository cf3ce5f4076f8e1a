"""Tests the engines without the `engine` fixture, which replaces the LibreOffice conversion."""

import pytest
import xlsxwriter

from episodic.workbook.grid.engines import ENGINES, Formula
from episodic.workbook.grid.saved_book import ErrorValue


@pytest.mark.slow
@pytest.mark.parametrize("engine_name", ENGINES)
def test_engine_applies_entries_and_ignores_cached_values(engine_name, path, request):
    if engine_name == "libreoffice":
        request.getfixturevalue("libreoffice")
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("T")
        sheet.write_row(0, 0, [2, 3])
        sheet.write_formula(0, 2, "=A1*B1", None, 777)
    original = path.read_bytes()
    assert ENGINES[engine_name](path).get_value("T", 0, 2) == 6

    entries = {("T", 0, 0): 5, ("T", 0, 3): "=1+1", ("T", 0, 4): Formula("=1/0")}
    engine = ENGINES[engine_name](path, entries)
    values = [engine.get_value("T", 0, column) for column in (2, 3, 4)]
    assert values == [15, "=1+1", "#DIV/0!"]
    assert isinstance(values[2], ErrorValue)
    assert path.read_bytes() == original
