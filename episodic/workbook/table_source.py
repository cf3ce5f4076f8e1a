"""Uses a model workbook's Data tab as the source table of a new fit."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from episodic.data.table import Kind
from episodic.errors import require
from episodic.io.files import translate_parser_errors
from episodic.io.region import Region
from episodic.io.source import ReadOptions
from episodic.model.row_merge import describe_missing_data
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.data_tab import DataTab
from episodic.workbook.reading.model import read_model_from_cells
from episodic.workbook.reading.template import is_template
from episodic.workbook.schema import Name

_WORKBOOK_PART = "xl/workbook.xml"


class TableSource(NamedTuple):
    """Read options, and the column roles that the source itself records."""

    options: ReadOptions
    weight: str | None = None
    group: str | None = None
    skipped: tuple[int, ...] = ()  # sheet row numbers


def resolve_table_source(path: Path, options: ReadOptions) -> TableSource:
    """Return `options`, restricted to the user's columns on Data if `path` is a model workbook.

    A sampled Data tab is rejected unless `options.sheet` names it.
    """
    if (
        options.region
        or (options.sheet or "data").lower() != "data"
        or not _is_model_workbook(path)
    ):
        return TableSource(options)
    cells = CellReader(path)
    if is_template(cells):
        area = cells.get_area(Name.DATA_CELLS)
        return TableSource(
            replace(options, region=Region.from_text(f"{area.sheet}!A{area.top + 1}"))
        )
    model = read_model_from_cells(cells, predict_rows=False)
    missing_data_reason = describe_missing_data(model)
    accepts_sample = options.sheet and model.contents.rows
    require(
        accepts_sample or not missing_data_reason,
        f"{path} {missing_data_reason}. Fit on the full table instead.",
    )
    tab, columns, report = DataTab.from_cells(cells, model), model.encoder.columns, model.report
    categories = [column.name for column in columns if column.kind == Kind.CATEGORY]
    if model.target.labels:
        categories += model.target.names
    options = replace(
        options,
        region=tab.region,
        na=(*options.na, *columns[0].text_format.blanks),
        categories=(*options.categories, *categories),
    )
    group = report.split.groups if report.split.groups in model.encoder.kinds else None
    return TableSource(options, report.weight_column, group, tuple(tab.frame.index[tab.unused]))


def _is_model_workbook(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with translate_parser_errors(path), zipfile.ZipFile(path) as archive:
        workbook_xml = archive.read(_WORKBOOK_PART) if _WORKBOOK_PART in archive.namelist() else b""
    return all(
        f'name="{name}"'.encode() in workbook_xml for name in (Name.FORMAT_VERSION, Name.LAYER_MSE)
    )
