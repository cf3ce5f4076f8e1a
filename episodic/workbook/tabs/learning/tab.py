"""A layer tab that trains itself: controls, a log, and the weights frozen from it."""

import numpy as np

from episodic.expressions.cell_formulas import Formula
from episodic.network.stack import LayerBlocks
from episodic.training.classic import MAX_SETTING
from episodic.training.trace import DescentTrace, MonteCarloTrace
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.charts import Chart
from episodic.workbook.grid.sheet import WatchKind
from episodic.workbook.schema import Name
from episodic.workbook.tabs.layer.neurons import create_product_writer
from episodic.workbook.tabs.layer.tab import FIRST_ROW, LayerTab, ParameterCells
from episodic.workbook.tabs.layer.weights import WeightAreas, allocate_weight_areas
from episodic.workbook.tabs.learning.descent_log import DescentLog
from episodic.workbook.tabs.learning.monte_carlo_log import MonteCarloLog
from episodic.workbook.tabs.learning.training_log import (
    Control,
    ControlCells,
    LogCells,
    TrainingLog,
    add_scientific_format,
)

_DIVERGED_MESSAGE = "This layer diverged. Lower its learning rate."
_TEXT_COLUMNS, _TEXT_ROWS = 7, 4  # of a paragraph beside the chart
_LINKED_ROWS = 20  # a link selects this many, so that they scroll into view


class LearningTab(LayerTab):
    @property
    def trace(self) -> DescentTrace | MonteCarloTrace:
        trace = self.model.traces[self.number - 1]
        assert isinstance(trace, DescentTrace | MonteCarloTrace)
        return trace

    def write_parameters(self) -> ParameterCells:
        sheet, trace, log = self.sheet, self.trace, self._create_log()
        step_size, iterations = log.list_controls()
        hint, limit = "Added to every neuron's weighted sum.", MAX_SETTING
        global_bias = Control(
            Name.GLOBAL_BIAS, "Global bias", trace.trainer.global_bias, hint, -limit, limit
        )
        controls = self._write_controls([step_size, global_bias, iterations])
        text = f"{self._describe_neurons()} {log.describe_method()}"
        method = self._write_paragraph(controls.bottom + 2, "How it learns", text)
        role = self.model.report.split.selection_role.label
        heading = "Reading the MSE (mean squared error): lower is better"
        comparison = self._write_paragraph(method.bottom, heading, log.describe_comparison(role))

        arguments = self.number, self.layer, self.titles, trace.trainer.bias
        heading = "Starting weights: yours to change"
        start = allocate_weight_areas(sheet, comparison.bottom, heading, *arguments, starting=True)
        start_cells = self._flatten_weight_cells(start)
        for cell, weight in zip(start_cells, np.ravel(trace.trainer.start or ()), strict=True):
            sheet.write_parameters(cell, weight, styles.ENTRY)
            sheet.watch_cells(WatchKind.CONTROLS, cell, weight)
        heading = "Frozen weights: what the training below arrives at"
        frozen = allocate_weight_areas(sheet, start.bottom + 1, heading, *arguments)

        sheet.write_section_title(frozen.bottom + 1, 0, "Built into the formulas")
        design = self.write_design(frozen.bottom + 2, log.describe_design())
        schedule = self._write_schedule(design.top, log.describe_schedule())
        used = sheet.write_formula(
            self._write_labels(schedule.top, 6, [f"{iterations.label} used"]),
            t"MAX(0,MIN({schedule[0, :]},INT(N({controls[-1, :]}))))",
            iterations.value,
            styles.MUTED,
        )
        control_cells = ControlCells(controls[0, :], controls[1, :], used, schedule, start_cells)
        log_cells = log.write_log(design.bottom + 1, control_cells)

        link_text = f"See every step of the training, from row {design.bottom + 2} ▼"
        sheet.write_link(
            sheet.get_area(controls.bottom, 0),
            link_text,
            sheet.get_area(design.bottom + 1, 0, _LINKED_ROWS),
            styles.LINK,
        )

        self._write_frozen_weights(frozen, log_cells)
        self._add_loss_chart(log_cells, iterations)
        diverged = (
            self._write_divergence(used.bottom, log_cells.diverged) if log_cells.diverged else None
        )
        cases_anchor = sheet.get_area(log_cells.weights.top - 2, log_cells.right)
        return ParameterCells(frozen, control_cells.global_bias, cases_anchor, diverged)

    def _create_log(self) -> TrainingLog:
        cases = [tab.cases for tab in self.earlier]
        feeds = [self.inputs.features]
        if self.previous:  # any products are written beside the previous layer's outputs
            multiply = create_product_writer(
                self.previous.block, self.titles, self.inputs.values, [x.activations for x in cases]
            )
            earlier = [LayerBlocks(x.hidden, x.outputs) for x in cases]
            feeds = self.model.stack.select_inputs(self.inputs.features, earlier, multiply)
        arguments = self.sheet, self.number, self.inputs, feeds, self.titles
        if isinstance(self.trace, MonteCarloTrace):
            return MonteCarloLog(*arguments, self.trace)
        return DescentLog(*arguments, self.trace)

    def _describe_neurons(self) -> str:
        text = "A neuron multiplies each input by a weight, and adds them up."
        layer = self.layer
        if layer.output_activation == "squash" or (layer.neurons and layer.activation == "squash"):
            text += " Squash bends that sum to lie between 0 and 1."
        return text

    def _write_controls(self, controls: list[Control]) -> Area:
        sheet, cells = self.sheet, []
        sheet.write_section_title(FIRST_ROW, 0, "Controls: change one, and the layer learns again")
        for row, control in enumerate(controls, start=FIRST_ROW + 1):
            cell = sheet.write_pair(row, control.label, control.value, styles.ENTRY)
            sheet.write_hint(cell, control.hint)
            sheet.names[control.name.with_suffix(self.number)] = cell
            sheet.add_range_validation(cell, control.lowest, control.highest, control.kind)
            for kind in (WatchKind.NUMBERS, WatchKind.CONTROLS):
                sheet.watch_cells(kind, cell, control.value)
            cells.append(cell)
        return cells[0].extend_to(cells[-1])

    def _write_paragraph(self, top: int, heading: str, text: str) -> Area:
        self.sheet.write_section_title(top, 0, heading)
        area = self.sheet.get_area(top + 1, 0, _TEXT_ROWS, _TEXT_COLUMNS)
        self.sheet.write_values(self.sheet.merge_cells(area), text, styles.LABEL.wrapped)
        return area

    def _write_labels(self, top: int, left: int, labels: list[str]) -> Area:
        """Write `labels`, and return their value cells. Each label spans two columns."""
        area = self.sheet.write_values(
            self.sheet.get_area(top, left, len(labels)), labels, styles.REMARK
        )
        return area.shift_by(right=2)

    def _write_schedule(self, top: int, entries: dict[str, float]) -> Area:
        cells = self._write_labels(top, 3, list(entries))
        self.sheet.names[Name.SCHEDULE.with_suffix(self.number)] = cells
        return self.sheet.write_parameters(
            cells, list(entries.values()), styles.MUTED, WatchKind.FIXED
        )

    def _flatten_weight_cells(self, areas: WeightAreas) -> list[Area]:
        """Return the cells in the order of the trainer's flat weight vector."""
        count = len(self.trace.frozen_weights)
        positions = self.trace.trainer.build_layer(
            np.arange(count, dtype=float), len(self.trace.inputs)
        )
        cells = {
            position: cell
            for area, values in areas.iter_with_values(positions)
            for cell, position in zip(area.cells, values.flat, strict=True)
        }
        return [cells[position] for position in sorted(cells)]

    def _write_frozen_weights(self, frozen: WeightAreas, log_cells: LogCells) -> None:
        cells, weights = self._flatten_weight_cells(frozen), self.trace.frozen_weights
        for cell, column, weight in zip(cells, log_cells.weights.columns, weights, strict=True):
            self.sheet.write_formula(
                cell, t"INDEX({column},{log_cells.frozen_row})", weight, styles.STEP
            )
        for area, _ in frozen.iter_with_values(self.layer):
            add_scientific_format(self.sheet, area)

    def _add_loss_chart(self, log_cells: LogCells, iterations: Control) -> None:
        x_axis = {"min": 0, "max": iterations.highest}
        if iterations.highest < 10:  # or the axis would count half epochs
            x_axis["major_unit"] = 1
        chart = Chart(
            "scatter",
            log_cells.title,
            log_cells.series,
            iterations.label,
            x_axis=x_axis,
            y_axis={"min": 0, "num_format": "[>=1000000]0.0E+00;General"},
            size=(520, 310),
            offset=(10, 0),
        )
        self.sheet.charts.append((self.sheet.get_area(FIRST_ROW, _TEXT_COLUMNS), chart))

    def _write_divergence(self, row: int, formula: Formula) -> Area:
        sheet, diverged = self.sheet, self.trace.diverged
        cell = sheet.write_formula(
            self._write_labels(row, 6, ["Diverged"]), formula, int(diverged), styles.MUTED
        )
        warning = t'IF({cell}=1,"{_DIVERGED_MESSAGE}","")'
        message = _DIVERGED_MESSAGE if diverged else ""
        sheet.write_formula(sheet.get_area(FIRST_ROW - 1, 0), warning, message, styles.WARNING)
        return cell
