"""Renders sheets as .xlsx. XlsxWriter writes a template, into which the cell XML is inserted."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from typing import Any

import xlsxwriter
from xlsxwriter.utility import xl_range

from episodic.formatting import escape_control_characters
from episodic.io.xlsx_internals import hide_last_defined_name
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.cell_xml import SharedStrings, is_empty, serialize_rows
from episodic.workbook.grid.manifest import build_manifest
from episodic.workbook.grid.printing import configure_printing
from episodic.workbook.grid.sheet import CellRun, Sheet
from episodic.workbook.grid.styles import Style

_COMPRESSION_LEVEL = 3  # of 9; the usual 6 takes nearly three times as long, and saves a tenth
_SHARED_STRINGS_PART = "xl/sharedStrings.xml"
_DIMENSION = re.compile(r'(?<=<dimension ref=")[^"]*')
_CELL_STYLE = re.compile(r'<c r="\w+"(?: s="(\d+)")?')


def render(sheets: list[Sheet], has_manifest: bool = True) -> bytes:
    """Return the .xlsx file's bytes, which are deterministic for the same `sheets`."""
    file, shared_strings = io.BytesIO(), SharedStrings()
    tabs = {
        f"xl/worksheets/sheet{number}.xml": sheet for number, sheet in enumerate(sheets, start=1)
    }
    template_file = _build_template(sheets, build_manifest(sheets) if has_manifest else {})
    with zipfile.ZipFile(template_file) as template, zipfile.ZipFile(file, "w") as output:
        for part in sorted(
            template.infolist(), key=lambda part: part.filename == _SHARED_STRINGS_PART
        ):
            content: bytes | str = template.read(part)
            if sheet := tabs.get(part.filename):
                content = _insert_cells(template.read(part).decode(), sheet, shared_strings)
            elif part.filename == _SHARED_STRINGS_PART:
                content = shared_strings.to_xml()
            output.writestr(part, content, zipfile.ZIP_DEFLATED, _COMPRESSION_LEVEL)
    return file.getvalue()


def _insert_cells(template: str, sheet: Sheet, shared_strings: SharedStrings) -> str:
    before, cells, after = re.split("</?sheetData>", template)
    samples = _CELL_STYLE.findall(cells.rpartition("<row ")[2])
    style_ids = {
        style: number or "0" for style, number in zip(sheet.used_styles, samples, strict=True)
    }
    before = _DIMENSION.sub(xl_range(*sheet.used_area.bounds), before)
    return "".join(
        [
            before,
            "<sheetData>",
            *serialize_rows(sheet, style_ids, shared_strings),
            "</sheetData>",
            after,
        ]
    )


def _build_template(sheets: list[Sheet], hidden_names: dict[str, Area]) -> io.BytesIO:
    file = io.BytesIO()
    # In memory, or XlsxWriter would leave users' data in temporary files if it were killed.
    book = xlsxwriter.Workbook(file, {"in_memory": True})
    book.set_properties(
        {"title": escape_control_characters(sheets[0].title), "created": datetime(2000, 1, 1)}
    )

    @cache
    def get_format(style: Style) -> Any:
        return book.add_format(style.to_properties())

    for sheet in sheets:
        _add_template_sheet(book, sheet, get_format)
    for run in _iter_charted_runs(sheets):
        _write_chart_values(book.get_worksheet_by_name(run.area.sheet), run)
    for name, area in hidden_names.items():
        _check_status(book.define_name(name, f"={area}"))
        hide_last_defined_name(book)
    book.close()
    return file


def _add_template_sheet(book: Any, sheet: Sheet, get_format: Callable[[Style], Any]) -> None:
    tab = book.add_worksheet(sheet.name)
    tab.hide_gridlines(2)
    configure_printing(tab, sheet)
    tab.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
    if any(sheet.frozen):
        tab.freeze_panes(*sheet.frozen)
    for column, width in sheet.widths.items():
        style, outline = sheet.column_styles.get(column), {}
        if column in sheet.collapsed:
            outline = {"level": 1, "hidden": True}
        elif column in sheet.grouped:
            outline = {"level": 1}
        elif column - 1 in sheet.collapsed:
            outline = {"collapsed": True}
        tab.set_column(column, column, width, style and get_format(style), outline)
    for area in sheet.merges:
        _check_status(tab.merge_range(*area.bounds, "", get_format(Style())))
    for row, height in sheet.heights.items():
        tab.set_row(row, height)
    for cell, destination in sheet.links:  # the cell's text comes from a CellRun
        _check_status(
            tab.write_url(cell.top, cell.left, f"internal:{destination}".replace("$", ""))
        )
    # A final row has one cell per style, from which _insert_cells reads the style indices.
    sample_row = max(sheet.used_area.bottom, max(sheet.heights) + 1)
    for column, style in enumerate(sheet.used_styles):
        _check_status(tab.write_string(sample_row, column, "sample", get_format(style)))
    for name, definition in (sheet.names | sheet.functions).items():
        _check_status(book.define_name(str(name), f"={definition}"))
    for area, options in sheet.validations:
        _check_status(tab.data_validation(*area.bounds, options))
    for area, options in sheet.highlights:
        format_option = {"format": get_format(options["format"])} if "format" in options else {}
        _check_status(tab.conditional_format(*area.bounds, options | format_option))
    for anchor, chart in sheet.charts:
        x_offset, y_offset = chart.offset
        options = {"x_offset": x_offset, "y_offset": y_offset, "object_position": 2}
        options["description"] = chart.caption
        tab.insert_chart(anchor.top, anchor.left, chart.build_chart(book), options)


def _iter_charted_runs(sheets: list[Sheet]) -> Iterator[CellRun]:
    charted: dict[tuple[str, int], list[Area]] = defaultdict(list)
    for area in {area for sheet in sheets for _, chart in sheet.charts for area in chart.areas}:
        for left in range(area.left, area.right):
            charted[area.sheet, left].append(area)
    for run in (run for sheet in sheets for run in sheet.runs):
        top, bottom = run.area.top, run.area.bottom
        areas = charted[run.area.sheet, run.area.left]
        if any(area.top < bottom and top < area.bottom for area in areas):
            yield run


def _write_chart_values(tab: Any, run: CellRun) -> None:
    """Write `run` to the template, from whose cells XlsxWriter fills the charts' value caches."""
    for row, value in enumerate(run.values, start=run.area.top):
        if run.formula is not None:
            tab.write_formula(row, run.area.left, "0", None, "" if is_empty(value) else value)
        elif not is_empty(value):
            write = tab.write_string if isinstance(value, str) else tab.write_number
            write(row, run.area.left, value)


def _check_status(status: int | None) -> None:
    """Raise for a nonzero `status`, which is how XlsxWriter reports an error."""
    if status:
        raise RuntimeError(f"XlsxWriter refused part of the workbook (status {status}).")
