"""Summary: the targets, the inputs, the evaluation results and the output layer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from episodic.formatting import format_list
from episodic.inspection.headline import build_headline
from episodic.model.column_descriptions import describe_columns
from episodic.model.fitted import BASELINES, Model
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.charts import Chart, ChartSeries, build_fitted_axis, build_plain_axis
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import FormulaHeader, Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.evaluation import EvaluationTab
from episodic.workbook.tabs.formulas import format_row_number
from episodic.workbook.tabs.layer.forward_pass import NetworkCells
from episodic.workbook.tabs.layer.output_marker import write_output_marker
from episodic.workbook.tabs.layer.tab import DIVERGED
from episodic.workbook.tabs.summary import metrics
from episodic.workbook.tabs.summary.diagram import draw_network_diagram
from episodic.workbook.tabs.summary.headline import choose_note_style, write_headline
from episodic.workbook.tabs.summary.layer_selection import ALERT_ROW, write_layer_selection

_CHART_ROWS, _SIDE_CHART_COLUMN = 15, 4
_CHART_SIZE, _SIDE_CHART_SIZE = (450, 280), (328, 280)
_NEXT_STEPS = {
    0: ("Predict", "Predict your own cases"),
    1: ("Why", "See why a case gets its number"),
    3: ("Explore", "Explore what each input does"),
}


def build_summary_tab(
    network: NetworkCells,
    evaluation: EvaluationTab,
    rows_added: Area | None,
    decision: FormulaHeader | None,
    charts: Sequence[Chart],
) -> Sheet:
    """Return the sheet.

    `rows_added` is Data's warning cell, and `decision` is from Decisions. `charts` come from
    other tabs, in descending priority.
    """
    model = network.model
    targets, inputs = format_list(model.target.names, 4), format_list(model.encoder.kinds, 5)
    sheet = Sheet(
        "Summary", f"Model of {targets}", f"Predicts {targets} from {inputs}.", fits_page=True
    )
    page, headline = Page(sheet), build_headline(model)
    for left, (tab, text) in _NEXT_STEPS.items():
        sheet.write_link(sheet.get_area(2, left), text, Area(tab, 0, 0))
    if model.contents.panel:
        sheet.write_link(sheet.get_area(2, 5), "See the forecast", Area("Forecast", 0, 0))
    elif decision:
        sheet.write_link(sheet.get_area(2, 5), "Choose the cut-off", Area("Decisions", 0, 0))
    page.row = ALERT_ROW + 1
    if introduction := page.write_paragraphs(None, model.report.introduction):
        sheet.names[Name.INTRODUCTION] = introduction
    write_headline(page, model, headline, decision)
    main_anchor = sheet.get_area(page.row, 0)
    page.row += _CHART_ROWS
    if notes := headline.other_notes:
        for row, note in zip(
            page.add_section("Worth knowing", len(notes)).rows, notes, strict=True
        ):
            cell = page.merge_across(row, len(note.message))
            sheet.write_values(cell, note.message, choose_note_style(note).wrapped)
    draw_network_diagram(page, network, evaluation.mses[model.report.split.selection_role])
    write_layer_selection(page, model, evaluation, rows_added)

    sheet.page_breaks.append(page.row)
    side_anchor = sheet.get_area(page.row + 1, _SIDE_CHART_COLUMN)
    metrics.write_metrics(page, model)
    charts = [*charts, _write_layers(page, network, evaluation)]
    if evaluation.examples:
        charts.insert(-1, _build_examples_chart(model, evaluation.examples))
    if model.traces:  # a lesson is about the layers
        charts = [charts[-1], *charts[:-1]]
    for index, chart in enumerate(charts[:2]):
        offset = (index * (_CHART_SIZE[0] + 10), 0)
        sheet.charts.append((main_anchor, replace(chart, size=_CHART_SIZE, offset=offset)))
    for chart in charts[2:]:
        sheet.charts.append((side_anchor, replace(chart, size=_SIDE_CHART_SIZE, offset=(20, 0))))
        side_anchor = side_anchor.shift_by(down=_CHART_ROWS)
    if model.evaluation.confusion is not None:  # it may be as wide as the page
        page.row = max(page.row, side_anchor.top)
    metrics.write_confusion(page, model)
    metrics.write_worst_rows(page, model, network.inputs.target)
    page.row = max(page.row, side_anchor.top)
    page.write_pairs("What became of each column", describe_columns(model), styles.LABEL)
    return sheet


def _write_layers(page: Page, network: NetworkCells, evaluation: EvaluationTab) -> Chart:
    model, sheet, layer_count = network.model, page.sheet, len(network.layers)
    heading = metrics.format_weighted_heading(model, "Mean squared error by layer")
    block = page.add_table(
        heading + network.inputs.target.error_units, layer_count + len(BASELINES)
    )
    if not model.contents.rows:
        sheet.write_cell(page.row - 1, 0, "Stored at export: this copy has no data.", styles.NOTE)
        page.row += 1
    labels = block.reserve_columns(["Layer"], styles.HEADER.left)
    sheet.write_values(labels[layer_count:, :], BASELINES, styles.STORED.left)
    series, stored = [], styles.STORED.with_error_format(model.layer_mses)
    for role, source in evaluation.mses.items():
        column = block.reserve_columns([f"{role.label.title()} MSE"])
        is_selection_role = role == model.report.split.selection_role
        style = (styles.MSE if is_selection_role else styles.FORMULA).with_error_format(
            model.layer_mses
        )
        if role not in model.contents.live_roles:
            style = replace(style, italic=True, font_color=styles.GREY)
        mses = model.scores.mses[:, role].astype(object)
        mses[[number - 1 for number in model.diverged_layers]] = DIVERGED
        cells = sheet.write_formula(column[:layer_count, :], source.row_reference, mses, style)
        sheet.write_values(column[layer_count:, :], model.report.baseline_mses[:, role], stored)
        # In a learning workbook, a line would drop to 0 at a diverged layer.
        series.append(
            ChartSeries(
                column.header_cell,
                labels[:layer_count, :],
                cells,
                "bars" if model.traces else "marked",
            )
        )
    sheet.names[Name.LAYER_MSE] = cells

    number = format_row_number(labels)
    names = [
        layer.sheet.name + (f" {DIVERGED}" if layer.number in model.diverged_layers else "")
        for layer in network.layers
    ]
    sheet.write_formula(
        labels[:layer_count, :],
        t'"L"&({number})&IF(ISTEXT({cells.row_reference})," {DIVERGED}","")',
        names,
        styles.LABEL,
    )
    write_output_marker(sheet, labels[:layer_count, :], block.left, model.output_layer)
    axis = build_plain_axis(model.scores.mses) | {"min": 0}
    return Chart(
        "column" if model.traces else "line", "Error (MSE) after each layer", series, y_axis=axis
    )


def _build_examples_chart(model: Model, examples: Area) -> Chart:
    *_, actual, predicted = examples.columns
    axis = build_fitted_axis(
        np.array([(example.actual, example.predicted) for example in model.evaluation.examples])
    )
    points = [
        ChartSeries(predicted.header_cell, actual, predicted, "dots"),
        ChartSeries(actual.header_cell, actual, actual, "dashed"),
    ]
    title = f"Predicted against actual {model.target.names[0]}"
    return Chart("scatter", title, points, "Actual", "Predicted", axis, axis, legend=False)
