"""The first screen of a layer's tab: a non-technical summary of the layer's effect."""

from dataclasses import replace

import numpy as np

from episodic.expressions.functions import ARGMAX
from episodic.expressions.nodes import Expression, Literal
from episodic.formatting import truncate_text
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name, format_layer_tab_name
from episodic.workbook.tabs.layer.charts import (
    build_stored_errors_chart,
    write_error_histogram,
    write_losses,
)
from episodic.workbook.tabs.layer.error_reduction import (
    NumberCell,
    compute_error_reduction,
    write_previous_mse,
    write_reduction_summary,
)
from episodic.workbook.tabs.layer.tab import MSE_COLUMN, OVERVIEW_WIDTHS, LayerTab, SummaryCell
from episodic.workbook.tabs.signed_values import write_signed_values

COLUMNS = len(OVERVIEW_WIDTHS)
_PIXELS = [7 * width + 5 for width in OVERVIEW_WIDTHS]
_TOP, _INPUTS_COLUMN, _NEURONS_COLUMN = 3, 5, 8
_MAX_LISTED, _MAX_PREDICTIONS, _MAX_CURVES = 6, 3, 3
_CHART_ROWS, _ROW_PIXELS, _GUTTER = 13, 20, 12
_VISIBLE_COLUMNS = 10  # columns; a link selects them all, which brings them into view
_OVERFITTING_TEXT = "It improved on the training rows, but not on new ones."
_NEURON = "A neuron is a weighted sum of inputs, with a bend in it."
_BESIDE_SEASONS = "The neurons only adjust the trend and seasons: see Seasons."
_CURVES = "A curve reshapes one input, so that it can count for more in one part of its range."


def write_mse_headers(tab: LayerTab, tabs: list[LayerTab]) -> None:
    """Write the MSEs of `tabs` at the top right of `tab`, and then its overview and verdict."""
    sheet, model, role = tab.sheet, tab.model, tab.model.report.split.selection_role
    label = f"MSE on {role.label} rows" + ("" if model.contents.rows else ", when fitted")
    sheet.write_cell(0 if model.traces else 1, MSE_COLUMN - 1, label, styles.MUTED)
    for column, other in enumerate(tabs, start=MSE_COLUMN):
        if other is tab:
            sheet.write_cell(0, column, sheet.name, styles.MUTED)
        else:
            sheet.write_link(
                sheet.get_area(0, column),
                other.sheet.name,
                other.sheet.get_area(0, 0),
                styles.LINK.right,
            )
        other.write_mse(sheet, sheet.get_area(1, column), role, styles.MSE)
        sheet.fit_width(column, 10)
    _write_links(tab)
    if model.traces:  # the controls occupy the first screen
        sheet.write_cell(1, 0, "MSE before this layer", styles.LABEL)
        before = write_previous_mse(tab, sheet.get_area(1, 1), role)
        after = NumberCell(sheet.get_area(1, MSE_COLUMN), model.layer_mses[tab.number - 1])
        tab.verdict = write_reduction_summary(
            tab, sheet.get_area(1, 2), before, after, styles.REMARK
        )
    else:
        tab.verdict = write_overview(tab)


def _write_links(tab: LayerTab) -> None:
    """Write links to Summary and the adjacent layers, in the same columns on every tab."""
    number, links = tab.number, {1: ("Summary", "Summary")}
    if tab.previous:
        links[2] = f"◄ Layer {number - 1}", format_layer_tab_name(number - 1)
    if number < len(tab.model.stack.layers):
        links[3] = f"Layer {number + 1} ►", format_layer_tab_name(number + 1)
    for column, (text, sheet_name) in links.items():
        tab.sheet.write_link(
            tab.sheet.get_area(0, column), text, Area(sheet_name, 0, 0), styles.LINK.right
        )


def write_overview(tab: LayerTab) -> SummaryCell:
    sheet = tab.sheet
    sheet.fits_page, sheet.printed_columns = True, COLUMNS
    for column, width in enumerate(OVERVIEW_WIDTHS):
        sheet.widths[column] = width
    description = sheet.merge_cells(sheet.get_area(sheet.description_row, 0, 1, COLUMNS))
    sheet.heights[description.top] = max(sheet.heights[description.top], 42)
    _write_navigation_links(tab)

    sheet.write_section_title(_TOP, 0, "What this layer did")
    _write_status(tab, sheet.get_area(_TOP + 2, 0))
    table, verdict = _write_mses(tab, _TOP + 3)
    bottom = _write_focus(tab, table.bottom + 1)
    _write_inputs(tab)
    if tab.layer.neurons:
        _write_neurons(tab)
    _write_charts(tab, max(bottom, _TOP + _MAX_LISTED + 3), table)
    return verdict


def _write_navigation_links(tab: LayerTab) -> None:
    """Write a link to each section and, above each section, a return link and the live MSE."""
    sheet, role = tab.sheet, tab.model.report.split.selection_role
    sheet.write_cell(1, 0, "Its workings, to the right:", styles.NOTE)
    for column, (name, heading) in enumerate(tab.sections.items(), start=1):
        screen = replace(heading.shift_by(down=2), width=_VISIBLE_COLUMNS)
        sheet.write_link(sheet.get_area(1, column), name, screen, styles.LINK.right)
        sheet.write_link(heading.shift_by(down=-1), "◄ Overview", sheet.get_area(_TOP, 0))
        if name != "Cases" and tab.model.contents.rows:
            label = sheet.write_values(heading.shift_by(down=-1, right=1), "MSE now", styles.MUTED)
            tab.write_mse(sheet, label.shift_by(right=1), role, styles.MSE)


def _write_status(tab: LayerTab, cell: Area) -> None:
    number, output = tab.number, Name.OUTPUT_LAYER
    none = "No layer is in use: see Summary."
    output_text = "In use: every prediction comes from this layer."
    earlier = "Not in use: predictions come from layer "
    later = "In use: its result is passed on towards layer "
    formula = (
        t'IF(ISTEXT({output}),"{none}",IF({output}={number},"{output_text}",'
        t'IF({output}<{number},"{earlier}","{later}")&{output}&"."))'
    )
    output_layer = tab.model.output_layer
    text = (
        none
        if output_layer is None
        else f"{earlier if output_layer < number else later}{output_layer}."
    )
    tab.sheet.write_formula(
        cell, formula, output_text if output_layer == number else text, styles.LABEL
    )


def _write_headings(sheet: Sheet, row: int, left: int, titles: list[str]) -> None:
    sheet.write_cell(row, left, titles[0], styles.HEADER.left)
    sheet.write_values(sheet.get_area(row, left + 1, 1, len(titles) - 1), titles[1:], styles.HEADER)


def _write_mses(tab: LayerTab, top: int) -> tuple[Area, SummaryCell]:
    """Write the MSEs before and after the layer. Return that table and its summary sentence."""
    sheet, model = tab.sheet, tab.model
    roles = model.report.split.compared_roles[::-1]
    _write_headings(sheet, top, 0, ["Error (MSE)", "Before", "After", "Change"])
    table = sheet.get_area(top + 1, 0, len(roles), 3)
    mse_pairs, changes = [], []
    for row, role in zip(table.rows, roles, strict=True):
        label, first, second = row.columns
        sheet.write_values(label, f"On {role.label} rows", styles.LABEL)
        before = write_previous_mse(tab, first, role)
        tab.write_mse(sheet, second, role, styles.MSE if role == roles[0] else styles.FORMULA)
        after = NumberCell(second, model.scores.mses[tab.number - 1, role])
        formula, percent = compute_error_reduction(tab, before, after)
        change = NumberCell(second.shift_by(right=1), -percent / 100)
        style = styles.FORMULA.with_number_format("+#,##0%;-0%;0%")
        sheet.write_formula(change.cell, t'IFERROR(0-{formula}/100,"")', change.value, style)
        mse_pairs.append((before, after))
        changes.append(change)
    if len(changes) > 1:
        validation_change, training_change = changes
        overfits = t"AND(N({validation_change.cell})>0,N({training_change.cell})<0)"
        formula = t'IF({overfits},"{_OVERFITTING_TEXT}","")'
        text = _OVERFITTING_TEXT if validation_change.value > 0 > training_change.value else ""
        sheet.write_formula(sheet.get_area(table.bottom, 0), formula, text, styles.NOTE)
    return table, write_reduction_summary(
        tab, sheet.get_area(_TOP + 1, 0), *mse_pairs[0], styles.HEADLINE
    )


def _write_focus(tab: LayerTab, top: int) -> int:
    """Write the focus case's predictions, and return the index of the next free row."""
    sheet, target, cells = tab.sheet, tab.inputs.target, tab.focus.predictions
    _write_headings(sheet, top, 0, ["The case chosen on Why", "Before", "After", "Change"])
    # Each row's output: a formula for its one-based position, and its current index.
    indices = range(target.primary_index, cells.width)[:_MAX_PREDICTIONS]
    selections: list[tuple[Expression, int]] = [(Literal(index + 1), index) for index in indices]
    if tab.model.target.labels and cells.width > _MAX_PREDICTIONS:  # the likeliest class
        selections = [(ARGMAX(cells), int(tab.focus.predicted.argmax()))]
    titles = cells.shift_by(down=-1)
    for row, (position, index) in enumerate(selections, start=top + 1):
        label, before, after, change = sheet.get_area(row, 0, 1, 4).columns
        style, value = target.styles[index], tab.focus.predicted[index, 0]
        title = (
            target.titles[index] if tab.model.target.labels else f"Predicted {target.titles[index]}"
        )
        sheet.write_formula(label, t"INDEX({titles.span},1,{position})", title, styles.LABEL)
        result = replace(styles.RESULT, num_format=style.num_format)
        sheet.write_formula(after, t"INDEX({cells.span},1,{position})", value, result)
        if not tab.previous:
            sheet.write_values(before, "none yet", styles.MUTED)
            continue
        *_, source, earlier = tab.previous.focus
        sheet.write_formula(before, t"INDEX({source.span},1,{position})", earlier[index, 0], style)
        write_signed_values(sheet, change, t"{after}-{before}", value - earlier[index, 0], style)
    below = sheet.get_area(top + 1 + len(selections), 0)
    return sheet.write_link(below, "See or choose the case on Why", Area("Why", 0, 0)).bottom


def _write_inputs(tab: LayerTab) -> None:
    sheet, shares = tab.sheet, dict(list(tab.effects.inputs.items())[:_MAX_LISTED])
    heading = "Inputs behind its change" if tab.previous else "Inputs that it relies on"
    sheet.write_section_title(_TOP, _INPUTS_COLUMN, heading)
    _write_headings(sheet, _TOP + 1, _INPUTS_COLUMN, ["Input", "Share"])
    names = sheet.write_values(
        sheet.get_area(_TOP + 2, _INPUTS_COLUMN, len(shares)), list(shares), styles.LABEL
    )
    sheet.write_data_bars(names.shift_by(right=1), list(shares.values()))
    basis = (
        "Found by shuffling each input."
        if tab.model.contents.rows
        else "Estimated without the data."
    )
    sheet.write_cell(names.bottom, _INPUTS_COLUMN, basis, styles.NOTE)


def _write_neurons(tab: LayerTab) -> None:
    sheet, effects = tab.sheet, tab.effects
    order = np.argsort(-effects.neurons, kind="stable")[:_MAX_LISTED]
    heading = "Its strongest neurons" + ("" if tab.model.contents.rows else ", roughly")
    sheet.write_section_title(_TOP, _NEURONS_COLUMN, heading)
    _write_headings(sheet, _TOP + 1, _NEURONS_COLUMN, ["Neuron", "Effect"])
    names, shares, main = sheet.get_area(_TOP + 2, _NEURONS_COLUMN, len(order), 3).columns
    sheet.write_values(names, [tab.titles.neurons[index] for index in order], styles.LABEL)
    sheet.write_data_bars(shares, effects.neurons[order])
    above = sheet.merge_cells(sheet.get_area(_TOP + 1, main.left, 1, COLUMNS - main.left))
    sheet.write_values(above, "Main inputs", styles.HEADER.indented)
    sheet.write_values(
        main,
        [truncate_text(effects.main_inputs[index], 30) for index in order],
        styles.STORED.indented,
    )
    sheet.write_cell(
        names.bottom,
        _NEURONS_COLUMN,
        _BESIDE_SEASONS if tab.inputs.seasons else _NEURON,
        styles.NOTE,
    )


def _write_charts(tab: LayerTab, top: int, mses: Area) -> None:
    sheet, model, block = tab.sheet, tab.model, replace(tab.block, gap=0)
    height = _CHART_ROWS * _ROW_PIXELS - _GUTTER
    if model.losses and (losses := model.losses[tab.number - 1]):
        chart = write_losses(block, tab.number, losses)
        size = sum(_PIXELS[_INPUTS_COLUMN:]), height
        sheet.charts.append(
            (sheet.get_area(top, _INPUTS_COLUMN), replace(chart, size=size, offset=(0, _GUTTER)))
        )
    if model.contents.rows:
        chart = write_error_histogram(block, tab)
    else:
        chart = build_stored_errors_chart(mses, model.layer_mses)
    size = sum(_PIXELS[: _INPUTS_COLUMN - 1]), height
    sheet.charts.append((sheet.get_area(top, 0), replace(chart, size=size, offset=(0, _GUTTER))))

    curves = [tab.curve_charts[name] for name in tab.effects.inputs if name in tab.curve_charts]
    if curves:
        top += _CHART_ROWS + 1
        sheet.write_section_title(top, 0, "Its main curves")
        sheet.write_cell(top + 1, 0, _CURVES, styles.NOTE)
        step = (sum(_PIXELS) + _GUTTER) // _MAX_CURVES
        for index, chart in enumerate(curves[:_MAX_CURVES]):
            positioned = replace(
                chart, size=(step - _GUTTER, height), offset=(index * step, _GUTTER)
            )
            sheet.charts.append((sheet.get_area(top + 2, 0), positioned))
