"""Print setup. Every tab is one page wide, and a tab of workings prints only its first page."""

from itertools import accumulate, count
from typing import Any

from episodic.workbook.grid.sheet import Sheet

_EXCERPT_ROWS, _EXCERPT_PIXELS = 45, 1300
_MIN_WIDTH_PIXELS, _CHARACTER_PIXELS = 900, 6.4
_MAX_PORTRAIT_PIXELS = 1300
_MAX_SINGLE_PAGE_ASPECT_RATIO = 1.7  # height ÷ width; a portrait page's is about 1.4
_EXCERPT_NOTE = "The first rows and columns only. Clear the print area to print the whole tab."


def configure_printing(tab: Any, sheet: Sheet) -> None:
    """Set the print area, orientation, scale and footer of the XlsxWriter worksheet `tab`."""
    right = sheet.printed_columns or sheet.collapsed.start or sheet.used_area.right
    areas = [run.area for run in sheet.runs] + [area for area, _ in sheet.highlights]
    areas = [area for area in areas if area.left < right]
    bottom = max(area.bottom for area in areas)
    max_rows = sheet.printed_rows or (bottom if sheet.fits_page else _EXCERPT_ROWS)
    bottom, is_excerpt = min(bottom, max_rows), bottom > max_rows
    width = _measure_width(sheet, max(area.right for area in areas))
    height = _measure_height(sheet, bottom)
    if not (sheet.fits_page or sheet.printed_columns) and width > _EXCERPT_PIXELS:
        width, is_excerpt = _EXCERPT_PIXELS, True
    if not sheet.printed_columns:
        text_width = min(_CHARACTER_PIXELS * len(sheet.description), _EXCERPT_PIXELS)
        width = max(width, _MIN_WIDTH_PIXELS, text_width)
    for anchor, chart in sheet.charts:
        if anchor.left < right and (anchor.top < bottom or not is_excerpt):
            width = max(width, _measure_width(sheet, anchor.left) + chart.offset[0] + chart.size[0])
            chart_bottom = _measure_height(sheet, anchor.top) + chart.offset[1] + chart.size[1]
            height = max(height, chart_bottom)

    row_edges = accumulate(_get_row_pixels(sheet, row) for row in count())
    column_edges = accumulate(_get_column_pixels(sheet, column) for column in count())
    last_row = next(row for row, edge in enumerate(row_edges) if edge >= height)
    last_column = next(column for column, edge in enumerate(column_edges) if edge >= width)
    tab.print_area(0, 0, last_row, last_column)
    if width > min(height, _MAX_PORTRAIT_PIXELS):
        tab.set_landscape()
    is_single_page = height < _MAX_SINGLE_PAGE_ASPECT_RATIO * width
    tab.fit_to_pages(1, int(is_single_page))
    tab.set_h_pagebreaks([] if is_single_page else sheet.page_breaks)
    tab.set_margins(0.5, 0.5, 0.5, 0.7)
    tab.set_footer((f"&L{_EXCERPT_NOTE}" if is_excerpt else "") + "&R&A, page &P")


def _get_column_pixels(sheet: Sheet, column: int) -> int:
    return 0 if column in sheet.collapsed else round(7 * sheet.widths.get(column, 8.43)) + 5


def _get_row_pixels(sheet: Sheet, row: int) -> int:
    return round(4 / 3 * sheet.heights.get(row, 15))


def _measure_width(sheet: Sheet, column_count: int) -> float:
    return sum(_get_column_pixels(sheet, column) for column in range(column_count))


def _measure_height(sheet: Sheet, row_count: int) -> float:
    return sum(_get_row_pixels(sheet, row) for row in range(row_count))
