"""Writing an empty template."""

import tempfile
from pathlib import Path

from episodic.errors import require_integer
from episodic.io.files import write_atomically
from episodic.model.limits import (
    MAX_TEMPLATE_COLUMNS,
    MAX_TEMPLATE_ROWS,
    MIN_TEMPLATE_ROWS,
    TEMPLATE_COLUMNS,
    TEMPLATE_ROWS,
)
from episodic.workbook.grid.engines import IronCalc
from episodic.workbook.grid.render import render
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.template.checks_tab import build_checks_tab
from episodic.workbook.template.data_tabs import ColumnsTab, build_data_tab, build_split_tab
from episodic.workbook.template.design import LAYER_COUNT, TemplateSize
from episodic.workbook.template.inputs_tab import InputsTab
from episodic.workbook.template.layer_tab import TemplateLayerTab
from episodic.workbook.template.result_tabs import (
    build_predict_tab,
    build_summary_tab,
    write_data_status,
)


def write_template(path: Path, rows: int = TEMPLATE_ROWS, columns: int = TEMPLATE_COLUMNS) -> None:
    """Write a template with room for `rows` rows of `columns` inputs and one target."""
    require_integer("rows", rows, MIN_TEMPLATE_ROWS, MAX_TEMPLATE_ROWS)
    require_integer("columns", columns, 1, MAX_TEMPLATE_COLUMNS)
    sheets = plan_template(TemplateSize(rows, columns))
    _compute_cached_values(sheets)
    content = render(sheets)
    with write_atomically(path) as file:
        file.write(content)


def plan_template(size: TemplateSize) -> list[Sheet]:
    """Return the tabs, whose formulas have no cached values yet."""
    data, split, columns = build_data_tab(size), build_split_tab(size), ColumnsTab(size)
    inputs = InputsTab(size, columns)
    training = inputs.training
    columns.write_formulas(training.raw, training.deviations, inputs.labelled, split.row_count)
    checks = build_checks_tab(size, split, columns, inputs.labelled)
    inputs.write_formulas(split, checks.is_ready)
    layers: list[TemplateLayerTab] = []
    for _ in range(LAYER_COUNT):
        layers.append(TemplateLayerTab(layers, inputs, columns))
    summary = build_summary_tab(layers, split, columns, inputs, checks)
    predict = build_predict_tab(layers, columns, inputs, checks)
    write_data_status(data, checks)
    preparation = [columns.sheet, split.sheet, inputs.sheet]
    return [summary, data, predict, *preparation, *(tab.sheet for tab in layers), checks.sheet]


def _compute_cached_values(sheets: list[Sheet]) -> None:
    """Store each formula's result, since previews and LibreOffice do not recalculate on loading."""
    with tempfile.TemporaryDirectory() as directory:
        (draft := Path(directory) / "draft.xlsx").write_bytes(render(sheets))
        engine = IronCalc(draft)
    for run in (run for sheet in sheets for run in sheet.runs if run.formula):
        area = run.area
        run.values[:] = (
            engine.get_value(area.sheet, row, area.left) for row in range(area.top, area.bottom)
        )
