"""Explore: input importance, and the prediction's response to one or two inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.data.number_formats import NumberFormat
from episodic.data.parsing.dates import to_datetime_index
from episodic.data.table import Column, Kind, Labels, Table, Values
from episodic.expressions.cell_formulas import Formula, compile_formula, join_formulas
from episodic.expressions.functions import IF
from episodic.expressions.nodes import Expression
from episodic.inspection.response_curves import build_value_grid, select_default_inputs
from episodic.model.cell_budget import CURVE_POINTS, GRID_POINTS
from episodic.preprocessing.hyperparameters import MAX_INDICATORS
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block, Condition
from episodic.workbook.grid.charts import Chart, ChartSeries, build_share_axis
from episodic.workbook.grid.sheet import FormulaHeader, Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.dropdown import write_dropdown
from episodic.workbook.tabs.explain.focus import FocusCells
from episodic.workbook.tabs.formulas import format_row_number, format_value_or_blank
from episodic.workbook.tabs.learning.live_scaling import build_live_grid
from episodic.workbook.tabs.raw_columns import to_cell_values

_TOP, _GRID_ROW, _CHART_COLUMN, _CALCULATION_COLUMN = 5, 21, 6, 20
_BAR_COLUMNS, _CHART_SIZE = 4, (420, 300)
_CHARTED_INPUTS = 12
_UNFAMILIAR = "Grey italics: a combination of inputs unlike the training rows. Do not rely on it."
_NOVEL_STYLE = styles.Style(italic=True, font_color="#9AA1AC")
_BARS = {"type": "data_bar", "bar_only": True, "bar_color": styles.LIGHT_BLUE}
_COLOR_SCALE = {"type": "2_color_scale", "min_color": "#FFFFFF", "max_color": "#7FB0E8"}


class _Axis(NamedTuple):
    """The values at which a selected input is evaluated, padded with blanks."""

    position: Area  # the input's one-based position in the dropdown
    name: str
    labels: Area
    points: Area
    values: Values
    texts: list[Any]


class _GridCells(NamedTuple):
    predictions: Area
    values: Floats
    unfamiliarity: Area | None


def build_explore_tab(focus: FocusCells, importance: Mapping[str, float]) -> Sheet:
    sheet = Sheet(
        "Explore",
        "Explore",
        "What if one input were different? The others are those of the case chosen on Why.",
        fits_page=True,
    )
    sheet.widths |= {0: 22, 1: 16} | dict.fromkeys(range(2, 2 + GRID_POINTS), 12)
    encoder, names = focus.network.model.encoder, list(importance)
    calculations = Block(sheet, _TOP, _CALCULATION_COLUMN, len(names))
    choices = calculations.write_labels("Input", names)
    category_counts = [
        len(encoder.list_categories(name))
        for name in names
        if not encoder.find_lookup_feature(name)
    ]
    count = min(max([CURVE_POINTS, *category_counts]), MAX_INDICATORS)

    def write_input_selector(row: int, label: str, default_index: int) -> tuple[Area, Area]:
        cell = sheet.write_cell(row, 0, label, styles.HEADLINE).shift_by(right=1)
        calculations.height, calculations.only_if = len(names), None
        return cell, write_dropdown(cell, calculations, choices, names, default_index)

    default_indices = [
        names.index(name) for name in select_default_inputs(focus.network.model, names)
    ]
    if focus.familiarity:
        sheet.write_cell(_TOP - 3, 0, _UNFAMILIAR, styles.NOTE)
    cell, first = write_input_selector(_TOP - 2, "Choose an input", default_indices[0])
    (axis,) = _write_axes(calculations, focus, names, count, [(first, default_indices[0])])
    _write_curve(Block(sheet, _TOP, 0, count), calculations, focus, names, cell, axis)
    top = max(_GRID_ROW, _TOP + count + 3)
    if len(names) > 1:
        other, second = write_input_selector(top, "Choose a second input", default_indices[1])
        axes = _write_axes(
            calculations,
            focus,
            names,
            GRID_POINTS,
            [(first, default_indices[0]), (second, default_indices[1])],
        )
        _write_grid(
            sheet.get_area(top + 3, 1, GRID_POINTS, GRID_POINTS),
            calculations,
            focus,
            names,
            (cell, other),
            axes,
        )
        top += GRID_POINTS + 5
    _write_importance(Block(sheet, top + 1, 0, len(names)), importance)
    calculations.collapse_columns(_CALCULATION_COLUMN)
    return sheet


def _write_axes(
    block: Block, focus: FocusCells, names: list[str], count: int, choices: list[tuple[Area, int]]
) -> list[_Axis]:
    """Write every input's grid of `count` values, and return an axis per selection.

    Each of `choices` is a dropdown's position cell and its default index.
    """
    sheet, encoder = block.sheet, focus.network.model.encoder
    columns, report = (
        {column.name: column for column in encoder.columns},
        focus.network.model.report,
    )
    sweeps = [
        build_value_grid(
            encoder,
            columns[name],
            count if columns[name].kind == Kind.CATEGORY else min(count, CURVE_POINTS),
        )
        for name in names
    ]
    live_formulas = {}  # a learning workbook's ranges follow its data
    for index, name in enumerate(names):
        if focus.network.model.traces and columns[name].kind == Kind.NUMBER:
            live_formulas[index], sweeps[index] = build_live_grid(
                focus.network.inputs, name, min(count, CURVE_POINTS)
            )
    points = [_pad_list(list(to_cell_values(sweep)), count) for sweep in sweeps]
    texts = [
        _pad_list(_format_labels(columns[name], sweep, report.get_number_format(name)), count)
        for name, sweep in zip(names, sweeps, strict=True)
    ]
    block.height = len(names)
    tables = []
    for prefix, values in (("Label", texts), ("Value", points)):
        tables.append(block.reserve_columns([f"{prefix} {index + 1}" for index in range(count)]))
        for index, row in enumerate(tables[-1].rows):
            formulas = live_formulas.get(index, [])
            for cell, formula, value in zip(row.columns, formulas, values[index], strict=False):
                sheet.write_formula(cell, formula, value, styles.MUTED)
            sheet.write_values(
                row[:, len(formulas) :], values[index][len(formulas) :], styles.MUTED
            )
    block.height, axes = count, []
    for position, default_index in choices:
        number = format_row_number(tables[0])
        formulas = [
            format_value_or_blank(t"INDEX({table},{position},{number})") for table in tables
        ]
        selected = block.write_formulas(
            ["Label", "Value"],
            formulas,
            [texts[default_index], points[default_index]],
            styles.MUTED,
        )
        axes.append(
            _Axis(
                position,
                names[default_index],
                selected[:, 0],
                selected[:, 1],
                sweeps[default_index],
                texts[default_index],
            )
        )
    return axes


def _pad_list(values: list[Any], count: int) -> list[Any]:
    return values + [""] * (count - len(values))


def _format_labels(column: Column, values: Values, source: NumberFormat) -> list[Any]:
    """Return axis labels. Dates and formatted numbers are text: a cell shows any input."""
    if isinstance(values, Labels):
        return [text or "(blank)" for text in values.to_array()]
    if column.kind == Kind.FLAG:
        return ["no", "yes"]
    if source != NumberFormat():
        return [source.format_value(value) for value in values]
    minutes = np.round(1440 * (values if column.kind == Kind.TIME else values % 1)).astype(int)
    clocks = [
        f"{'-' if minute < 0 else ''}{abs(minute) // 60}:{abs(minute) % 60:02}"
        for minute in minutes
    ]
    if column.kind == Kind.DATE:
        days = np.datetime_as_string(to_datetime_index(values).to_numpy(), "D").tolist()
        return list(map("{} {}".format, days, clocks)) if minutes.any() else days
    return clocks if column.kind == Kind.TIME else values.tolist()


def _write_cases(
    block: Block,
    focus: FocusCells,
    names: list[str],
    axes: list[_Axis],
    indices: Sequence[Ints],
    numbers: Sequence[Formula],
) -> _GridCells:
    """Write a forward pass per grid point.

    For each axis, `indices` has the points' zero-based indices, and `numbers` a formula for the
    one-based ones.
    """
    block.height, block.only_if = len(indices[0]), None
    cells: dict[str, Expression] = dict(focus.inputs)
    columns = dict(focus.network.model.focus[np.zeros(block.height, dtype=int)].columns)
    conditions, mask = [], np.ones(block.height, dtype=bool)
    for axis, axis_indices, number in zip(axes, indices, numbers, strict=True):
        points = np.array(
            _pad_list(list(to_cell_values(axis.values)), axis.points.height), dtype=object
        )
        point = block.write_formula(
            "Value", t"INDEX({axis.points.span},{number})", points[axis_indices], styles.MUTED
        )
        for index, name in enumerate(names, start=1):
            cells[name] = IF(axis.position.equals(index), point.row_reference, cells[name])
        columns[axis.name] = axis.values[axis_indices.clip(max=len(axis.values) - 1)]
        conditions.append(t'INDEX({axis.labels.span},{number})<>""')
        mask &= axis_indices < len(axis.values)
    if len(axes) > 1:
        conditions.append(t"{axes[0].position}<>{axes[1].position}")
    validity = focus.build_validity_condition(block.height)
    mask &= validity.mask
    formula = t"IF(AND({join_formulas(',', [validity.formula, *conditions])}),1,0)"
    exists = block.write_formula("Exists", formula, 1 * mask, styles.MUTED)
    table = Table(columns, focus.network.model.encoder.kinds)
    predictions, values, forward_pass = focus.write_predictions(
        block, cells, table, Condition(t"{exists.row_reference}=1", mask)
    )
    novelty = None
    if focus.familiarity:
        novelty = focus.familiarity.write_novelty_score(block, forward_pass).cells
    block.only_if = None
    return _GridCells(predictions, np.where(mask, values, np.nan), novelty)


def _write_visible_predictions(
    cells: Area, cases: _GridCells, rows: slice, style: styles.Style, sheet: Sheet
) -> None:
    sheet.write_formula(cells, cases.predictions[rows, :].row_reference, cases.values[rows], style)
    if cases.unfamiliarity:
        sheet.add_conditional_format(
            cells, t"N({cases.unfamiliarity[rows, :].row_reference})>1", _NOVEL_STYLE
        )


def _write_curve(
    block: Block,
    calculations: Block,
    focus: FocusCells,
    names: list[str],
    selector: Area,
    axis: _Axis,
) -> None:
    number = format_row_number(axis.points)
    cases = _write_cases(calculations, focus, names, [axis], [np.arange(block.height)], [number])
    block.write_formula(
        FormulaHeader(t'{selector}&""', axis.name, styles.HEADER.left),
        axis.labels.row_reference,
        axis.texts,
        styles.LABEL,
    )
    title = FormulaHeader(t'{focus.title}&""', focus.network.inputs.target.titles[focus.position])
    responses = block.reserve_columns([title])
    _write_visible_predictions(responses, cases, slice(None), focus.style, block.sheet)
    # Data bars, since a chart has a fixed number of slots and inputs differ in their value counts.
    bars = responses.shift_by(right=1)
    block.sheet.write_formula(bars, responses.row_reference, cases.values, focus.style)
    block.sheet.merges += replace(bars, width=_BAR_COLUMNS).rows
    origin = "=" + compile_formula(t"MIN(0,{bars.span})", block.sheet.name).source
    block.sheet.highlights.append((bars, _BARS | {"min_type": "formula", "min_value": origin}))


def _write_grid(
    grid: Area,
    calculations: Block,
    focus: FocusCells,
    names: list[str],
    selector: tuple[Area, Area],
    axes: list[_Axis],
) -> None:
    sheet, (down, across) = calculations.sheet, axes
    count = t"(ROW()-ROW({down.points[0, 0]}))"
    numbers = [t"MOD({count},{GRID_POINTS})+1", t"INT({count}/{GRID_POINTS})+1"]
    indices = list(np.divmod(np.arange(GRID_POINTS**2), GRID_POINTS))[::-1]
    cases = _write_cases(calculations, focus, names, axes, indices, numbers)
    sheet.write_formula(
        grid[:, 0].shift_by(right=-1), down.labels.row_reference, down.texts, styles.HEADLINE
    )
    for index, column in enumerate(grid.columns):
        rows = slice(index * GRID_POINTS, (index + 1) * GRID_POINTS)
        sheet.write_formula(
            column.header_cell, across.labels[index, :], across.texts[index], styles.HEADLINE.right
        )
        _write_visible_predictions(column, cases, rows, focus.style, sheet)
    sheet.highlights.append((grid, _COLOR_SCALE))
    corner = grid[0, 0].shift_by(-1, -1)
    key = " across. Darker is higher."
    caption = t'{selector[0]}&" down, and "&{selector[1]}&"{key}"'
    formula = t'IF({down.position}={across.position},"Choose two different inputs.",{caption})'
    sheet.write_formula(
        corner.shift_by(down=-1), formula, f"{down.name} down, and {across.name}{key}", styles.NOTE
    )


def _write_importance(block: Block, importance: Mapping[str, float]) -> None:
    sheet = block.sheet
    heading = "Which inputs matter most (measured by shuffling each one)"
    sheet.write_section_title(block.header_row - 1, 0, heading)
    names = block.write_labels("Input", list(importance))
    shares = block.write_constants(
        "Importance", list(importance.values()), styles.STORED.with_number_format("0.0%")
    )
    sheet.names[Name.IMPORTANCE] = names.extend_to(shares)
    bars = ChartSeries(
        shares.header_cell, names[:_CHARTED_INPUTS, :], shares[:_CHARTED_INPUTS, :], "bars"
    )
    chart = Chart(
        "bar",
        "Which inputs matter most",
        [bars],
        x_axis=build_share_axis(np.array(list(importance.values()))) | {"label_position": "high"},
        y_axis={"reverse": True},
        size=_CHART_SIZE,
        offset=(20, 0),
    )
    sheet.charts.append((sheet.get_area(_TOP - 2, _CHART_COLUMN), chart))
