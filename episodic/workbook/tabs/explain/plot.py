"""Plot: each layer's curve for a model of one input, or its regions for a model of two."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Kind, Table, Values
from episodic.expressions.cell_formulas import Formula
from episodic.expressions.functions import ARGMAX, INDEX
from episodic.expressions.nodes import Reference
from episodic.model.cell_budget import MAX_REGION_POINTS, PLOT_POINTS, count_region_points
from episodic.model.workbook_contents import has_target
from episodic.preprocessing.classification_target import ClassificationTarget
from episodic.preprocessing.scaling import EPSILON
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block, Condition
from episodic.workbook.grid.charts import Chart, ChartSeries, build_fitted_axis, build_plain_axis
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.formulas import format_row_number
from episodic.workbook.tabs.inputs import HEADER_ROW
from episodic.workbook.tabs.layer.forward_pass import NetworkCells, write_layer_outputs
from episodic.workbook.tabs.raw_columns import choose_raw_format
from episodic.workbook.targets.classification import ClassificationCells

TAB = "Plot"
_TOP, _GRID_TOP, _GRIDS_ACROSS, _LABEL_WIDTH = 3, 9, 3, 5
_SQUARE_WIDTH, _SQUARE_HEIGHT = 1.3, 10.5  # of the finest grid
_CLASS_COLOURS = (
    "#7FB0E8",
    "#F2B880",
    "#8CCBA3",
    "#C3A3D6",
    "#E89A95",
    "#E8DC7F",
    "#7FD6D6",
    "#B8BEC8",
    "#B59A7A",
    "#F2A7D0",
)
_COLOR_SCALE = {
    "type": "2_color_scale",
    "min_color": _CLASS_COLOURS[0],
    "max_color": _CLASS_COLOURS[1],
}
_KEYS_ACROSS, _CHART_COLUMNS, _DATA_COLOUR = 5, 13, "#A6ADB8"
_EMPTY_COLOUR = "#E3E6EB"
_SQUARE = styles.Style(num_format=";;;")  # the value only sets the colour
_HALF = 0.5 + EPSILON


def build_plot_tab(network: NetworkCells) -> tuple[Sheet | None, list[Chart]]:
    """Return the tab, if the model can be plotted, and the charts for Summary."""
    model, kinds = network.model, list(network.model.encoder.kinds.values())
    class_count = len(model.target.labels or ())
    if not {Kind.CATEGORY, Kind.FLAG} & set(kinds):
        if len(kinds) == 1:
            return _build_curves(network)
        if len(kinds) == 2 and (
            class_count <= len(_CLASS_COLOURS) if class_count else model.traces
        ):
            return _RegionsTab(network).sheet, []
    return None, []


def _write_predictions(
    block: Block, network: NetworkCells, fractions: Sequence[Floats]
) -> tuple[list[Area], list[tuple[Area, Floats]]]:
    """Write a forward pass per point, whose inputs lie at `fractions` of their ranges.

    Return the input columns, and each layer's prediction cells and values.
    """
    model, inputs, _ = network
    areas, table = {}, dict[str, Values]()
    for index, (column, fraction) in enumerate(zip(model.encoder.columns, fractions, strict=True)):
        lowest, highest = (inputs.column_fields[end][0, index] for end in ("lowest", "highest"))
        share = block.write_constants("Share of range", fraction, styles.MUTED).row_reference
        table[column.name] = values = column.lowest + (column.highest - column.lowest) * fraction
        style = styles.FORMULA.with_number_format(choose_raw_format(column.kind))
        formula = lowest + (highest - lowest) * share
        areas[column.name] = block.write_formula(column.name, formula, values, style)
    cells = {name: area.row_reference for name, area in areas.items()}
    *_, outputs = write_layer_outputs(block, network, cells, Table(table, model.encoder.kinds))
    return list(areas.values()), [
        (inputs.target.write_predictions(block, area, values), model.target.predict(values))
        for area, values in outputs
    ]


def _get_data_column(network: NetworkCells, index: int) -> Area:
    """Return the cells of user column `index` on Data."""
    return Area("Data", HEADER_ROW + 1, 2 + index, len(network.inputs.labels))


def _build_curves(network: NetworkCells) -> tuple[Sheet, list[Chart]]:
    (model, inputs, layers), (column,) = network, network.model.encoder.columns
    index, rows = inputs.target.primary_index, model.contents.rows
    description = "Each layer's prediction across the input's range. Summary charts them."
    sheet = Sheet(TAB, "Each layer's curve", description)
    table = Block(sheet, _TOP, 0, PLOT_POINTS)
    block = Block(sheet, _TOP, first_hidden := len(layers) + 2 + _CHART_COLUMNS, PLOT_POINTS)
    (points,), predictions = _write_predictions(block, network, [np.linspace(0, 1, PLOT_POINTS)])
    values = column.lowest + (column.highest - column.lowest) * np.linspace(0, 1, PLOT_POINTS)
    number_format = (
        styles.choose_number_format(values)
        if column.kind == Kind.NUMBER
        else choose_raw_format(column.kind)
    )
    x = table.write_formula(
        column.name, points.row_reference, values, styles.FORMULA.with_number_format(number_format)
    )
    series = []
    if rows:
        target = inputs.target
        y = (
            target.columns[:, index]
            if isinstance(target, ClassificationCells)
            else _get_data_column(network, 1)
        )
        header = block.reserve_columns(["Data"]).header_cell
        series.append(ChartSeries(header, _get_data_column(network, 0), y, "dots", _DATA_COLOUR))
    for tab, (cells, predicted), colour in zip(
        layers, predictions, cycle(styles.SERIES_COLOURS), strict=False
    ):
        y = table.write_formula(
            tab.sheet.name,
            cells[:, index].row_reference,
            predicted[index],
            inputs.target.styles[index],
        )
        series.append(ChartSeries(y.header_cell, x, y, "line", colour))
    block.collapse_columns(first_hidden)
    # Fixed bounds would hide data that is pasted into a learning workbook.
    x_axis = build_plain_axis(values) if model.traces else build_fitted_axis(values)
    if column.kind != Kind.NUMBER:
        x_axis = {"num_format": number_format}
    y_axis = build_plain_axis(predicted[index])
    title = "Each layer's curve"
    chart = Chart(
        "scatter", title, series, x.header_cell, inputs.target.titles[index], x_axis, y_axis
    )
    sheet.charts.append((sheet.get_area(_TOP, table.left + 1), replace(chart, size=(760, 520))))
    return sheet, [chart]


class _RegionsTab:
    """A coloured grid of the data, and of each layer's class or, for a number, its prediction."""

    def __init__(self, network: NetworkCells) -> None:
        self.network, (model, _, layers) = network, network
        description = "Each square is a pair of inputs, coloured by what the layer predicts there."
        self.sheet = sheet = Sheet(TAB, "Each layer's regions", description)
        # A point takes about as many cells as a case on the layer tabs.
        row_cost = sum(tab.block.left - tab.sections["Cases"].left for tab in layers)
        self.size = size = count_region_points(model.settings.cell_budget, row_cost)
        width = _GRIDS_ACROSS * (size + 2)
        block = Block(sheet, _TOP - 1, width, size**2)
        across, down = np.divmod(np.arange(size**2), size)  # a grid's columns are contiguous
        _, predictions = _write_predictions(
            block, network, [across / (size - 1), 1 - down / (size - 1)]
        )
        self.grids: list[Area] = []
        if model.contents.rows:
            self._write_data_grid(block)
        for tab, (cells, predicted) in zip(layers, predictions, strict=True):
            self._write_layer_grid(f"Layer {tab.number}", cells, predicted)
        block.collapse_columns(width)
        self._write_key()
        sheet.widths |= dict.fromkeys(range(width), _SQUARE_WIDTH * MAX_REGION_POINTS / size)
        sheet.printed_rows = self.grids[-1].bottom

    def _add_grid(self, title: str) -> Area:
        is_square = len(self.network.layers) + bool(self.network.model.contents.rows) == 4
        band, position = divmod(len(self.grids), 2 if is_square else _GRIDS_ACROSS)
        size, sheet = self.size, self.sheet
        grid = sheet.get_area(_GRID_TOP + band * (size + 2), position * (size + 2), size, size)
        sheet.write_values(grid.header_cell, title, styles.SECTION)
        sheet.heights |= dict.fromkeys(
            range(grid.top, grid.bottom), _SQUARE_HEIGHT * MAX_REGION_POINTS / size
        )
        self.grids.append(grid)
        return grid

    def _write_layer_grid(self, title: str, cells: Area, predicted: Floats) -> None:
        model = self.network.model
        for index, column in enumerate(self._add_grid(title).columns):
            rows = slice(index * self.size, (index + 1) * self.size)
            formula: Formula = cells[rows, 0].row_reference
            values = predicted[0, rows]
            if isinstance(model.target, ClassificationTarget):
                probabilities, second = cells[rows, :].row_reference, cells[rows, 1].row_reference
                formula = model.target.build_index_expression(
                    probabilities, second, Reference(Name.CUT_OFF)
                )
                values = (
                    model.target.select_classes(predicted[:, rows], model.predictor.cut_off) + 1
                )
            self.sheet.write_formula(column, formula, values, _SQUARE)

    def _write_data_grid(self, block: Block) -> None:
        """Write the target of the first Data row in each square."""
        (model, inputs, _), size = self.network, self.size
        rows = model.contents.rows
        assert rows
        block.height, indices, steps = len(rows.roles), [], []
        position, table = inputs.positions.row_reference, Reference(Name.DATA_TABLE)
        for index, column in enumerate(model.encoder.columns):
            lowest, highest = (inputs.column_fields[end][0, index] for end in ("lowest", "highest"))
            x, values = INDEX(table, position, 3 + index), rows.inputs.columns[column.name]
            share = t"MIN(1,MAX(0,({x}-{lowest})/({highest}-{lowest})))"
            indices.append(t"IF(ISNUMBER({x}),INT({share}*{size - 1}+{_HALF}),NA())")
            shares = (np.asarray(values) - column.lowest) / (
                column.highest - column.lowest or np.nan
            )
            steps.append(np.floor(shares.clip(0, 1) * (size - 1) + _HALF))
        actual = model.target.extract_values(rows.targets)
        target: Formula = INDEX(table, position, 5)
        targets = actual[0]
        if isinstance(inputs.target, ClassificationCells):
            target, targets = (
                ARGMAX(inputs.target.columns.row_reference),
                actual.argmax(axis=0) + 1.0,
            )
        is_complete = has_target(model.target, rows.targets)
        squares = np.where(is_complete, (steps[0] + 1) * size - steps[1], np.nan)
        block.only_if = Condition(inputs.target.complete, is_complete)
        formula = t'IFERROR(({indices[0]}+1)*{size}-{indices[1]},"")'
        square_cells = block.write_formula("Square", formula, squares, styles.MUTED).span
        target_cells = block.write_formula("Target", target, targets, styles.MUTED).span
        grid, first_targets = (
            self._add_grid("Data"),
            dict(zip(squares[::-1], targets[::-1], strict=True)),
        )
        for index, cells in enumerate(grid.columns):
            square = t"{format_row_number(grid)}+{index * size}"
            formula = t'IFERROR(INDEX({target_cells},MATCH({square},{square_cells},0)),"")'
            cached = [first_targets.get(index * size + row + 1, "") for row in range(size)]
            self.sheet.write_formula(
                cells, formula, cached, replace(_SQUARE, bg_color=_EMPTY_COLOUR)
            )

    def _write_key(self) -> None:
        """Write the axes' ranges and the key of colours, and colour the grids."""
        (model, inputs, _), sheet = self.network, self.sheet
        span = -(-_LABEL_WIDTH * self.size // MAX_REGION_POINTS)

        def merge_cell(row: int, index: int, count: int = 1) -> Area:
            return sheet.merge_cells(sheet.get_area(row, index * span, 1, count * span))

        for index, (axis, column) in enumerate(
            zip(("Across", "Up"), model.encoder.columns, strict=True)
        ):
            sheet.write_values(
                merge_cell(_TOP + index, 0, 2), f"{axis}: {column.name}", styles.LABEL
            )
            style = styles.LABEL.with_number_format(choose_raw_format(column.kind))
            for position, end, word in ((2, "lowest", "from"), (5, "highest", "to")):
                sheet.write_values(merge_cell(_TOP + index, position), word, styles.NOTE)
                cell, source = merge_cell(_TOP + index, position + 1, 2), inputs.column_fields[end]
                sheet.write_formula(cell, source[0, index], getattr(column, end), style)
        area = sheet.get_area(
            _GRID_TOP, 0, self.grids[-1].bottom - _GRID_TOP, _GRIDS_ACROSS * (self.size + 2)
        )
        name = model.target.names[0]
        labels = (
            model.target.predicted_names if model.target.labels else [f"Low {name}", f"High {name}"]
        )
        for index, (label, colour) in enumerate(zip(labels, _CLASS_COLOURS, strict=False)):
            style = styles.Style(bg_color=colour, align="center")
            row, position = divmod(index, _KEYS_ACROSS)
            sheet.write_values(merge_cell(_TOP + 2 + row, 2 * position, 2), label, style)
            if model.target.labels:
                rule = {"type": "cell", "criteria": "==", "value": index + 1, "format": style}
                sheet.highlights.append((area, rule))
        if not model.target.labels:
            sheet.highlights.append((area, _COLOR_SCALE))
