"""Why: each input's contribution to the difference between the focus and typical cases."""

from dataclasses import replace
from typing import Any

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Table, is_missing
from episodic.expressions.cell_formulas import Formula
from episodic.inspection.explanations import create_explainer
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.charts import Chart
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.grid.waterfall import write_bars
from episodic.workbook.tabs.explain.effects import write_effects, write_order
from episodic.workbook.tabs.explain.focus import FocusCells, get_first_value
from episodic.workbook.tabs.layer.forward_pass import NetworkCells
from episodic.workbook.tabs.layer.output_marker import write_output_marker
from episodic.workbook.tabs.predict.tab import PredictTab
from episodic.workbook.tabs.raw_columns import choose_column_format
from episodic.workbook.tabs.signed_values import write_signed_values

_TABLE_ROW, _CHART_COLUMN, _CALCULATION_COLUMN = 7, 6, 18


def build_why_tab(network: NetworkCells, predict: PredictTab) -> tuple[Sheet, FocusCells]:
    sheet = Sheet(
        "Why",
        "Why this number?",
        "Start with a typical case. Each input of your case then moves the prediction up or down, "
        "and the moves add up exactly.",
        fits_page=True,
    )
    sheet.widths |= {0: 24, 1: 15, 2: 15, 3: 13, 4: 15, 5: 3}
    calculations = Block(sheet, _TABLE_ROW, _CALCULATION_COLUMN, 0)
    focus = FocusCells(calculations, network, predict)
    sheet.write_section_title(_TABLE_ROW - 1, 0, "Each input's effect, largest first")
    bottom = _EffectsTable(calculations, focus).totals.bottom
    _write_layers(Block(sheet, bottom + 2, 0, len(network.layers)), focus)
    calculations.collapse_columns(_CALCULATION_COLUMN)
    return sheet, focus


class _EffectsTable:
    """The typical case, the effects in descending magnitude, and the focus case."""

    def __init__(self, calculations: Block, focus: FocusCells) -> None:
        self.calculations, self.focus, self.sheet = calculations, focus, calculations.sheet
        explainer = create_explainer(focus.network.model)
        effects = write_effects(calculations, focus, explainer)
        self.positions, self.order = write_order(
            calculations, effects.cells[1:, :], effects.values[1:], explainer.size
        )
        self.block = block = Block(self.sheet, _TABLE_ROW, 0, len(explainer.parts) + 2)

        labels = block.reserve_columns(["Input"], styles.HEADER.left)
        self.sheet.write_values(labels[0, :], "Typical case", styles.HEADLINE)
        self._write_sorted(labels, effects.names[1:, :], list(explainer.parts), styles.LABEL)
        self.sheet.write_values(labels[-1, :], "This case", styles.HEADLINE)
        self._write_inputs(
            [names[0] if len(names) == 1 else None for names in explainer.parts.values()]
        )
        effect_cells = block.reserve_columns(["Effect"])
        formula = self._format_sorted_lookup(effects.cells[1:, :])
        write_signed_values(
            self.sheet, effect_cells[1:-1, :], formula, effects.values[1:][self.order], focus.style
        )
        cumulative = np.cumsum([effects.values[0], *effects.values[1:][self.order], 0])
        self.totals = self._write_totals(effects.cells[0, :], effect_cells, cumulative)
        self._add_waterfall_chart(labels, cumulative)

    def _format_sorted_lookup(self, source: Area) -> Formula:
        return t"INDEX({source.span},{self.positions.row_reference})"

    def _write_sorted(self, column: Area, source: Area, values: Any, style: styles.Style) -> None:
        values = np.array(values, dtype=object)[self.order]
        self.sheet.write_formula(column[1:-1, :], self._format_sorted_lookup(source), values, style)

    def _write_inputs(self, names: list[str | None]) -> None:
        """Write each part's input values. `names` has None for a part of several inputs."""
        focus, model = self.focus, self.focus.network.model
        kinds = model.encoder.kinds
        codes = [
            choose_column_format(model, name, kinds[name]) if name else "General" for name in names
        ]
        formats = list(dict.fromkeys(["General", *codes]))
        format_index = self._format_sorted_lookup(
            self.calculations.write_labels("Format", list(map(formats.index, codes)))
        )
        cases = {
            "This case": (focus.inputs, model.focus),
            "Typical": (focus.typical, model.encoder.typical_row),
        }
        for title, (cells, table) in cases.items():
            entries = [
                ('""', "") if name is None else _format_input_value(cells[name], table, name)
                for name in names
            ]
            source = self.calculations.reserve_columns([title])
            column = self.block.reserve_columns([title])
            for cell, (formula, value) in zip(source.rows, entries, strict=True):
                self.sheet.write_formula(cell, formula, value, styles.MUTED)
            self._write_sorted(column, source, [value for _, value in entries], styles.FORMULA)
            for index, code in enumerate(formats[1:], 1):  # conditional, as sorting moves the rows
                style = styles.Style(num_format=code)
                self.sheet.add_conditional_format(column[1:-1, :], t"{format_index}={index}", style)

    def _write_totals(self, typical: Area, effect_cells: Area, cumulative: Floats) -> Area:
        totals, style = self.block.reserve_columns(["Prediction so far"]), self.focus.style
        result = replace(styles.RESULT, num_format=style.num_format)
        self.sheet.write_formula(totals[0, :], typical, cumulative[0], result)
        previous, effect = totals.row_reference, effect_cells[1:, :].row_reference
        formula = t'IF(ISNUMBER({previous}),{previous}+{effect},"")'
        self.sheet.write_formula(totals[1:-1, :], formula, cumulative[1:-1], style)
        self.sheet.write_formula(totals[-1, :], totals[-2, :], cumulative[-1], result)
        return totals

    def _add_waterfall_chart(self, labels: Area, cumulative: Floats) -> None:
        self.calculations.height = labels.height
        chart = Chart(
            "bar",
            "From the typical case to this one",
            write_bars(self.calculations, labels, self.totals, cumulative),
            x_axis=self.focus.build_axis(cumulative) | {"label_position": "high"},
            y_axis={"reverse": True},
            size=(560, 130 + 22 * labels.height),
            legend=False,
            stacked=True,
        )
        self.sheet.charts.append((self.sheet.get_area(_TABLE_ROW - 1, _CHART_COLUMN), chart))


def _format_input_value(cell: Area, table: Table, name: str) -> tuple[Formula, Any]:
    blank = is_missing(table.columns[name]).all()
    return t'IF({cell}="","(blank)",{cell})', "(blank)" if blank else get_first_value(table, name)


def _write_layers(block: Block, focus: FocusCells) -> None:
    sheet, (model, _, layers) = block.sheet, focus.network
    sheet.write_section_title(block.header_row - 1, 0, "What each layer added")
    block.write_labels("Layer", [layer.sheet.name for layer in layers])
    predictions, values = block.reserve_columns(["Its prediction"]), []
    for cell, layer in zip(predictions.rows, layers, strict=True):
        values.append(layer.focus.predicted[focus.position, 0])
        sheet.write_formula(
            cell, focus.format_selected_output(layer.focus.predictions), values[-1], focus.style
        )
    added = block.reserve_columns(["Added"])[1:, :]
    formula = t"{predictions[1:, :].row_reference}-{predictions.row_reference}"
    write_signed_values(sheet, added, formula, np.diff(values), focus.style)
    write_output_marker(sheet, predictions, block.left, model.output_layer)
