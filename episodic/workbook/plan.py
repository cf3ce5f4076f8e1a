"""Builds a model's tabs in dependency order, each in one pass."""

from dataclasses import replace

from episodic.errors import require
from episodic.model.fitted import Model
from episodic.model.limits import PREDICT_ROWS
from episodic.training.trace import LeastSquaresTrace
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.about import build_about_tab
from episodic.workbook.tabs.checks import build_checks_tab
from episodic.workbook.tabs.data import build_data_tab
from episodic.workbook.tabs.days import build_days_tab
from episodic.workbook.tabs.decisions import DecisionsTab
from episodic.workbook.tabs.evaluation import EvaluationTab
from episodic.workbook.tabs.explain.explore import build_explore_tab
from episodic.workbook.tabs.explain.plot import build_plot_tab
from episodic.workbook.tabs.explain.trace import build_trace_tab
from episodic.workbook.tabs.explain.why import build_why_tab
from episodic.workbook.tabs.forecast import ForecastTab
from episodic.workbook.tabs.inputs import InputCells
from episodic.workbook.tabs.layer.forward_pass import NetworkCells
from episodic.workbook.tabs.layer.overview import write_mse_headers
from episodic.workbook.tabs.layer.tab import LayerTab
from episodic.workbook.tabs.learning.least_squares_tab import LeastSquaresTab
from episodic.workbook.tabs.learning.tab import LearningTab
from episodic.workbook.tabs.predict.intervals import IntervalsTab
from episodic.workbook.tabs.predict.novelty import FamiliarityTab
from episodic.workbook.tabs.predict.tab import PredictTab
from episodic.workbook.tabs.summary.tab import build_summary_tab

SHEET_COLUMNS = 16_384


def plan_workbook(model: Model, predict_rows: int = PREDICT_ROWS) -> list[Sheet]:
    inputs = InputCells(model)
    layers: list[LayerTab] = []
    for number in range(1, len(model.stack.layers) + 1):
        tab_class = _select_tab_class(model, number)
        layers.append(tab_class(model, number, inputs, layers[-1] if layers else None))
    for layer in layers:
        write_mse_headers(layer, layers if layer is layers[0] else [layer])
    network, rows = NetworkCells(model, inputs, layers), model.contents.rows

    intervals = IntervalsTab(network) if model.predictor.intervals else None
    detector = model.predictor.novelty_detector
    familiarity = FamiliarityTab(network, detector) if detector else None
    predict = PredictTab(network, intervals, familiarity, predict_rows)
    forecast = ForecastTab(predict, panel).sheet if (panel := model.contents.panel) else None
    why, focus = build_why_tab(network, predict)
    explore = build_explore_tab(focus, model.report.importance or {})
    plot, plot_charts = build_plot_tab(network)
    data, rows_added = build_data_tab(network, rows) if rows else (None, None)
    decisions = DecisionsTab(model) if len(model.target.labels or ()) == 2 else None
    evaluation = EvaluationTab(network)
    chart_sheets = [forecast, explore if len(model.encoder.columns) > 1 else None]
    chart_sheets.append(decisions.sheet if decisions else None)
    charts = [sheet.charts[0][1] for sheet in chart_sheets if sheet and sheet.charts]
    if forecast:  # Summary has no selector, so the chart itself must name its series
        series_name = forecast.names.get(Name.FORECAST_SERIES)
        charts[0] = replace(charts[0], title="Past and forecast", x_title=series_name)
    summary = build_summary_tab(
        network,
        evaluation,
        rows_added,
        decisions.sentence if decisions else None,
        charts + plot_charts if forecast else plot_charts + charts,
    )
    if plot:
        summary.write_link(summary.get_area(0, 5), plot.title, plot.get_area(0, 0))

    user_tabs = [
        summary,
        forecast,
        predict.sheet,
        why,
        decisions and decisions.sheet,
        explore,
        plot,
        build_trace_tab(network),
        data,
    ]
    model_tabs = [inputs, inputs.seasons, *layers, intervals, familiarity, evaluation]
    user_sheets = [sheet for sheet in user_tabs if sheet]
    model_sheets = [tab.sheet for tab in model_tabs if tab]
    about = build_about_tab(model)
    # In dependency order, so that the check reports the edited cell and not its dependents.
    checks = build_checks_tab([*model_sheets, about, *user_sheets])
    days = [build_days_tab(model, ledger)] if (ledger := model.contents.ledger) else []
    sheets = [*user_sheets, *model_sheets, *days, checks, about]
    column_count = max(column for sheet in sheets for column in sheet.widths) + 1
    require(
        column_count <= SHEET_COLUMNS,
        f"This model needs {column_count:,} columns on one tab, and a spreadsheet has "
        f"{SHEET_COLUMNS:,}. Use fewer inputs, layers or neurons.",
    )
    return sheets


def _select_tab_class(model: Model, number: int) -> type[LayerTab]:
    if not model.traces:
        return LayerTab
    is_least_squares = isinstance(model.traces[number - 1], LeastSquaresTrace)
    return LeastSquaresTab if is_least_squares else LearningTab
