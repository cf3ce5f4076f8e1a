"""Merged cells, whose value is stored in their top left cell alone."""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
from defusedxml.ElementTree import iterparse

from episodic.io.region import Region

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def fill_merges(cells: pd.DataFrame, merges: Iterable[Region]) -> tuple[pd.DataFrame, list[Region]]:
    """Return `cells` with each merged range filled, and the ranges that were filled."""
    values, changed = cells.to_numpy(object, copy=True), []
    filled_counts = pd.notna(values).sum(axis=1)
    for merge in sorted(merges, key=lambda merge: (merge.rows[0], merge.columns[0])):
        if merge.rows[0] not in cells.index or merge.columns[0] not in cells.columns:
            continue
        rows = cells.index.slice_indexer(merge.rows[0], merge.rows[-1])
        block = values[rows, cells.columns.slice_indexer(merge.columns[0], merge.columns[-1])]
        # A title or a note is merged across the table, and is still one cell.
        is_title = len(merge.columns) > 1 and filled_counts[rows].sum() == 1
        if block.size > 1 and pd.notna(block[0, 0]) and not is_title:
            block[:] = block[0, 0]
            changed.append(merge)
    return pd.DataFrame(values, cells.index, cells.columns, dtype=object), changed


def read_ods_merges(path: Path, sheet: str) -> Iterator[Region]:
    """Yield the merged ranges of `sheet`. Calamine reports them for every format but ods."""
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        if b'-spanned="' not in content.read():
            return
        content.seek(0)
        name, row, column = "", 1, 0
        for event, element in iterparse(content, ("start", "end")):
            tag = element.tag.removeprefix(_ODS)
            if event == "start":
                if tag == "table":
                    name, row = element.get(f"{_ODS}name"), 1
            elif tag == "table-row":
                row, column = row + int(element.get(f"{_ODS}number-rows-repeated", 1)), 0
                element.clear()
            elif tag in ("table-cell", "covered-table-cell"):
                row_span, column_span, repeat_count = (
                    int(element.get(f"{_ODS}number-{attribute}", 1))
                    for attribute in ("rows-spanned", "columns-spanned", "columns-repeated")
                )
                if name == sheet and row_span * column_span > 1:
                    for left in range(column, column + repeat_count):
                        yield Region(range(row, row + row_span), range(left, left + column_span))
                column += repeat_count
