"""A template's Summary and Predict tabs."""

from dataclasses import replace

from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.model.limits import PREDICT_ROWS
from episodic.model_selection.layer_selection import TIE_SHARE_OF_MSE, TIE_SHARE_OF_VARIANCE
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.charts import Chart, ChartSeries
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import FormulaHeader, Sheet, format_less_equal
from episodic.workbook.schema import FORMAT, Name
from episodic.workbook.template import design
from episodic.workbook.template.checks_tab import CheckCells
from episodic.workbook.template.data_tabs import (
    COLUMN_WIDTH,
    HEADER_ROW,
    VALUE,
    ColumnsTab,
    SplitCells,
    format_any_magnitude,
)
from episodic.workbook.template.inputs_tab import NOT_A_NUMBER, InputsTab
from episodic.workbook.template.layer_tab import ERROR_FORMAT, TemplateLayerTab

_STATUS_ROW, _CHART_ROWS, _SPARE_PREDICT_ROWS = 2, 14, 5000
_READY = "Fitted"
_ERROR = styles.FORMULA.with_number_format(ERROR_FORMAT)
_VALUE_FORMAT = "[>=1000]#,##0;[<=-1000]-#,##0;General"
_STEPS = (
    (
        "1. Paste a table on Data",
        "Data",
        "With its headings: first the column to predict, then the inputs.",
    ),
    (
        "2. See each layer learn",
        "L1",
        "Each is a regression that builds on the one before. The output is the layer with the "
        "lowest pink MSE (mean squared error) on the validation rows, which no layer learned from.",
    ),
    ("3. Enter new cases on Predict", "Predict", "Each gets a prediction at once."),
)


def write_status(sheet: Sheet, cell: Area, formula: Formula = Name.DATA_STATUS) -> None:
    """Show the status in green once the data is fitted, and otherwise in red."""
    sheet.write_formula(
        cell, formula, None, styles.WARNING.wrapped if sheet.merges else styles.WARNING
    )
    is_ready = t'LEFT({cell},{len(_READY)})="{_READY}"'
    sheet.add_conditional_format(cell, is_ready, styles.Style(font_color=styles.GREEN))


def _format_prediction(outputs: list[Formula], columns: ColumnsTab) -> Formula:
    """Return the output layer's entry of `outputs`, in the target's units."""
    output = t"CHOOSE({Name.OUTPUT_LAYER},{join_formulas(',', outputs)})"
    return t"{output}*{columns.spreads[0, :]}+{columns.means[0, :]}"


def build_summary_tab(
    layers: list[TemplateLayerTab],
    split: SplitCells,
    columns: ColumnsTab,
    inputs: InputsTab,
    checks: CheckCells,
) -> Sheet:
    sheet = Sheet(
        "Summary",
        "A neural network that fits itself",
        "Formulas do everything: there is no macro, Solver or add-in.",
    )
    page = Page(sheet)
    status = page.merge_across(page.add_section(None, 1), 0)
    sheet.names[Name.DATA_STATUS] = status
    write_status(
        sheet,
        status,
        t'IF({checks.is_ready}=0,{checks.fault},"{_READY} "&{columns.headings[0, :]}&". Inputs: "&'
        t'{columns.input_count}&". Rows: "&{split.training_counts[-1, :]}&" training and "&'
        t'{split.validation_counts[-1, :]}&" validation.")',
    )
    warnings = page.merge_across(status.shift_by(down=1), 150)
    formula = t'IF({checks.is_ready}=1,{checks.warnings},"")'
    sheet.write_formula(warnings, formula, None, styles.CAUTION.wrapped)
    steps = page.add_section("How to use it", len(_STEPS))
    for cell, (title, tab, text) in zip(steps.rows, _STEPS, strict=True):
        sheet.write_link(cell, title, Area(tab, 0, 0), replace(styles.LINK, valign="top"))
        beside = page.merge_across(cell.shift_by(right=1), len(text))
        sheet.write_values(beside, text, styles.LABEL.wrapped)
    names, training, validation = _write_layer_table(page, layers)
    _write_results(page, validation, columns, inputs, checks.is_ready)
    anchor = page.add_section(None, _CHART_ROWS)
    mse_series = [ChartSeries(x.header_cell, names, x, "marked") for x in (training, validation)]
    sheet.charts += [
        (anchor, Chart("line", "MSE by layer", mse_series, y_axis=_build_axis() | {"min": 0})),
        (anchor.shift_by(right=3), _build_fit_chart(layers, columns, inputs)),
    ]
    version = sheet.write_pair(page.row, "Workbook format", FORMAT, styles.MUTED)
    sheet.names[Name.FORMAT_VERSION] = version
    return sheet


def _build_axis() -> dict[str, object]:
    return {"num_format": _VALUE_FORMAT, "num_format_linked": False}


def _write_layer_table(page: Page, layers: list[TemplateLayerTab]) -> tuple[Area, Area, Area]:
    sheet, block = page.sheet, page.add_table("Layers", len(layers))
    names = block.reserve_columns(["Layer"], styles.HEADER.left)
    training, validation, marks = block.reserve_columns(
        ["Training MSE", "Validation MSE", ""]
    ).columns
    sheet.names[Name.LAYER_MSE] = validation
    for index, layer in enumerate(layers):
        text = layer.sheet.name + ("" if index else " (linear)")
        sheet.write_link(names[index, :], text, layer.validation_mse)
        sheet.write_formula(training[index, :], layer.training_mse, None, _ERROR)
        pink = styles.MSE.with_number_format(ERROR_FORMAT)
        sheet.write_formula(validation[index, :], layer.validation_mse, None, pink)
        mark = t'IF({Name.OUTPUT_LAYER}={layer.number},"◄ output","")'
        sheet.write_formula(marks[index, :], mark, None, styles.PASSED.indented)
    return names, training, validation


def _write_results(
    page: Page, mses: Area, columns: ColumnsTab, inputs: InputsTab, is_ready: Area
) -> None:
    sheet, override = page.sheet, Name.LAYER_OVERRIDE
    rows = iter(range(page.add_section("Result", 8).top, page.row))

    def write_result(label: str, formula: Formula, style: styles.Style, hint: str = "") -> Area:
        formula = t'IF({is_ready}=1,{formula},"")'
        cell = sheet.write_pair(next(rows), label, None, style, formula=formula)
        sheet.write_hint(cell, hint)
        return cell

    def write_control(name: Name, label: str, value: float | None, hint: str) -> Area:
        sheet.names[name] = cell = sheet.write_pair(next(rows), label, value, styles.ENTRY)
        sheet.mark_input_cells(cell)
        sheet.write_hint(cell, hint)
        return cell

    variance = t"{columns.spreads[0, :]}^2"
    threshold = t"MIN({mses})*(1+{TIE_SHARE_OF_MSE:G})+{variance}*{TIE_SHARE_OF_VARIANCE:G}"
    best: Formula = t"{mses.height}"
    for index in reversed(range(mses.height - 1)):  # the first layer that ties with the lowest MSE
        best = t"IF({format_less_equal(mses[index, :], threshold)},{index + 1},{best})"
    sheet.names[Name.BEST_LAYER] = write_result("Best layer", best, styles.RESULT)
    output = t"IF(ISNUMBER({override}),{override},{Name.BEST_LAYER})"
    sheet.names[Name.OUTPUT_LAYER] = write_result("Output layer", output, styles.RESULT)
    mse = t"INDEX({mses},{Name.OUTPUT_LAYER})"
    result = styles.RESULT.with_number_format(ERROR_FORMAT)
    hint = "On the validation rows. They also chose the layer, so expect a little more."
    write_result("Typical error (RMSE)", t"SQRT({mse})", result, hint)
    write_result("Linear regression's RMSE", t"SQRT({mses[0, :]})", _ERROR, "That of L1.")
    deviations, count = inputs.validation.deviations[:, 0], t"SUM({inputs.validation.is_active})"
    r2 = t'IFERROR(1-{mse}/(SUMSQ({deviations})/{count}-(SUM({deviations})/{count})^2),"")'
    write_result("Variation explained (R²)", r2, styles.SHARE)
    next(rows)
    hint = "Type a layer's number to use it in place of the best."
    cell = write_control(override, "Override the layer", None, hint)
    sheet.add_range_validation(cell, 1, mses.height, "integer")
    hint = "Raise it for a smoother fit, or lower it for a closer one."
    cell = write_control(Name.RIDGE_STRENGTH, "Ridge strength", design.RIDGE_STRENGTH, hint)
    sheet.add_range_validation(cell, 0, design.MAX_RIDGE_STRENGTH)


def _build_fit_chart(
    layers: list[TemplateLayerTab], columns: ColumnsTab, inputs: InputsTab
) -> Chart:
    """Write the chart's points on Inputs. An unused row repeats the point above it."""
    cases = inputs.validation
    block = Block(inputs.sheet, HEADER_ROW - 1, cases.scaled.right, 0)
    block.start_section("Summary's chart", cases.numbers.height)
    outputs: list[Formula] = [layer.outputs[cases.role].row_reference for layer in layers]
    formulas = cases.raw[:, 0].row_reference, _format_prediction(outputs, columns)
    actual, predicted = block.reserve_columns(["Actual", "Predicted"]).columns
    for column, formula in zip((actual, predicted), formulas, strict=True):
        above = column.header_cell.row_reference
        formula = t"IF({cases.is_active.row_reference}=1,{formula},N({above}))"
        block.fill_column(column, formula, None, styles.FORMULA)
    series = [
        ChartSeries(predicted.header_cell, actual, predicted, "dots"),
        ChartSeries(actual.header_cell, actual, actual, "line", styles.BORDER_GREY),
    ]
    axis = _build_axis()
    return Chart(
        "scatter", "Validation rows", series, "Actual", "Predicted", axis, axis, legend=False
    )


def build_predict_tab(
    layers: list[TemplateLayerTab], columns: ColumnsTab, inputs: InputsTab, checks: CheckCells
) -> Sheet:
    sheet = Sheet(
        "Predict",
        "Predict new cases",
        f"Type or paste up to {PREDICT_ROWS} cases in the yellow cells, with their columns "
        "in the same order as on Data.",
        frozen=(HEADER_ROW, 1),
    )
    block, cases = Block(sheet, HEADER_ROW - 1, 0, PREDICT_ROWS), inputs.predict
    predictions = block.reserve_columns(["Prediction"])
    notes = block.reserve_columns(["Note"], styles.HEADER.indented)
    entries = block.reserve_columns([FormulaHeader(x, "") for x in columns.headings[1:, :].rows])
    sheet.widths |= dict.fromkeys(range(entries.right), COLUMN_WIDTH) | {notes.left: 24}
    sheet.heights[block.header_row] = 33
    sheet.mark_input_cells(entries)
    sheet.names[Name.PREDICT_INPUTS], sheet.names[Name.PREDICT_OUTPUTS] = entries, predictions

    # INDEX by position keeps the rows aligned after one of them is deleted.
    position = t"ROW()-ROW({predictions.header_cell})"
    is_active = t"INDEX({cases.is_active},{position})=1"
    outputs: list[Formula] = [t"INDEX({x.outputs[cases.role]},{position})" for x in layers]
    formula = t'IFERROR(IF({is_active},{_format_prediction(outputs, columns)},""),"")'
    block.fill_column(
        predictions, formula, None, replace(styles.RESULT, num_format=VALUE.num_format)
    )
    format_any_magnitude(sheet, predictions)
    raw = t"INDEX({cases.raw},{position},0)"
    is_outside = t"INDEX({_write_range_flags(inputs, columns)},{position})=1"
    note = (
        t'IFERROR(IF(COUNTIF({raw},"{NOT_A_NUMBER}")>0,"An input is not a number",'
        t'IF({is_active},IF({is_outside},"Outside the data\'s range",'
        t'IF(COUNT({raw})<{columns.input_count},"Mean used for a blank","")),"")),'
        t'"No room for this row")'
    )
    block.fill_column(notes, note, None, styles.CAUTION.indented)
    area = sheet.get_area(entries.top, entries.left, _SPARE_PREDICT_ROWS, entries.width + 1)
    overflow = "Some cells are outside the yellow area. They get no prediction."
    sheet.write_formula(
        sheet.get_area(_STATUS_ROW, 0),
        t"IF({checks.is_ready}=0,{checks.fault},IF(COUNTA({area})>COUNTA({Name.PREDICT_INPUTS}),"
        t'"{overflow}",""))',
        None,
        styles.WARNING,
    )
    return sheet


def _write_range_flags(inputs: InputsTab, columns: ColumnsTab) -> Area:
    """Write on Inputs whether each Predict row has a value outside the training rows' range."""
    cases = inputs.predict
    tests = [
        t"IF(ISNUMBER({x.row_reference}),OR({x.row_reference}<{low},{x.row_reference}>{high}),FALSE)"
        for x, low, high in zip(
            cases.raw.columns, columns.lowest.rows, columns.highest.rows, strict=True
        )
    ]
    block = Block(inputs.sheet, cases.raw.top - 1, cases.scaled.right + 1, cases.raw.height)
    formula = t"IF(OR({join_formulas(',', tests[1:])}),1,0)"
    return block.write_formula("Outside", formula, None, styles.FORMULA)


def write_data_status(sheet: Sheet, checks: CheckCells) -> None:
    has_warning = t'AND({checks.is_ready}=1,{checks.warnings}<>"")'
    formula = t'{Name.DATA_STATUS}&IF({has_warning}," See the warnings on Summary.","")'
    write_status(sheet, sheet.get_area(_STATUS_ROW, 0), formula)
