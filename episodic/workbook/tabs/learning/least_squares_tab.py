"""A layer tab that trains itself with one LINEST for each output."""

from dataclasses import replace

import numpy as np

from episodic.expressions.cell_formulas import Formula
from episodic.network.activations import build_neuron_expression, build_weighted_sum
from episodic.network.stack import LayerBlocks, list_products
from episodic.training.least_squares import MAX_ALPHA, MIN_ALPHA
from episodic.training.trace import LeastSquaresTrace
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import WatchKind
from episodic.workbook.schema import Name
from episodic.workbook.tabs.layer.tab import ParameterCells
from episodic.workbook.tabs.layer.weights import WeightAreas, allocate_weight_areas
from episodic.workbook.tabs.learning.tab import LearningTab
from episodic.workbook.tabs.learning.training_log import Control
from episodic.workbook.tabs.linest import write_linest, write_penalty_rows

_METHOD = (
    "The output is a weighted sum of the table's columns below. LINEST, the spreadsheet's "
    "regression function, finds the weights with the least squared error, in one step."
)
_NEURONS = " The neurons' own weights are random, and yours to change."
_PRODUCTS = " Multiplying each input by the previous output lets this layer add one more bend."
_TABLE_NOTE = (
    "Held-out rows are all 0, so they change no weight. The penalty rows pull each weight "
    "towards 0."
)


class LeastSquaresTab(LearningTab):
    def write_parameters(self) -> ParameterCells:
        sheet, layer, trace = self.sheet, self.layer, self.model.traces[self.number - 1]
        assert isinstance(trace, LeastSquaresTrace)
        hint = "Raise it for smaller weights and a smoother fit."
        alpha = self._write_controls(
            [
                Control(
                    Name.RIDGE_STRENGTH, "Ridge strength", trace.trainer.alpha, hint, 0, MAX_ALPHA
                )
            ]
        )
        text = _METHOD + _NEURONS * bool(layer.neurons)
        text += _PRODUCTS * self.model.stack.has_product_inputs(self.number)
        method = self._write_paragraph(alpha.bottom + 1, "How it learns", text)
        heading = "Frozen weights: what LINEST finds below"
        frozen = allocate_weight_areas(
            sheet, method.bottom, heading, self.number, layer, self.titles
        )
        if neurons := frozen.biases.extend_to(frozen.weights)[: layer.neurons, :]:
            values = np.c_[layer.biases, layer.weights][: layer.neurons]
            sheet.write_parameters(neurons, values, styles.ENTRY.with_number_format("0.000"))
            sheet.watch_cells(WatchKind.CONTROLS, neurons, values)
            sheet.names[Name.NEURON_WEIGHTS.with_suffix(self.number)] = neurons
        sheet.write_section_title(frozen.bottom + 1, 0, "LINEST's result: the weights, last first")
        labels = sheet.get_area(frozen.bottom + 2, 0, len(trace.targets))
        sheet.write_values(labels, self.titles.outputs, styles.LABEL)
        sheet.write_section_title(labels.bottom + 1, 0, "Built into the formulas")
        top = self.write_design(labels.bottom + 2, {"Trainer": trace.trainer.name}).bottom + 1

        sheet.write_section_title(top, 0, "Training: a regression on these columns")
        sheet.write_cell(top + 1, 0, _TABLE_NOTE, styles.NOTE)
        block = Block(sheet, top + 2, 0, len(trace.learns), gap=1)
        self._write_regression(block, trace, frozen, alpha, labels.top)
        return ParameterCells(frozen, None, sheet.get_area(top + 1, block.left))

    def _write_regression(
        self,
        block: Block,
        trace: LeastSquaresTrace,
        frozen: WeightAreas,
        alpha: Area,
        linest_row: int,
    ) -> None:
        sheet, layer, first = self.sheet, self.layer, self.layer.neurons
        labels = block.write_labels("Case", self.inputs.labels, styles.CASE)
        design = self._write_design_matrix(block, trace, frozen)
        targets = block.write_formulas(
            [title.replace("Output", "Target", 1) for title in self.titles.outputs],
            [design[:, 0].row_reference * x.row_reference for x in self.inputs.encoded.columns],
            trace.targets * trace.learns,
            styles.ACTIVATION,
        )
        count = design.width - 1
        penalties: list[Formula] = ["0", *[t"MAX({MIN_ALPHA:f},N({alpha}))"] * count]
        roots = np.sqrt([0, *[trace.trainer.penalty] * count])
        design, targets = write_penalty_rows(sheet, design, targets, penalties, roots)
        sheet.write_values(sheet.get_area(labels.bottom, 0, design.width), "Penalty", styles.LABEL)

        weights = np.c_[layer.biases[first:], layer.weights[first:], layer.output_weights]
        for index, target in enumerate(targets.columns):
            row = replace(design[0, :], top=linest_row + index)
            results = write_linest(sheet, row, design, target, weights[index])
            cells = [frozen.biases[first + index, :], *frozen.weights[first + index, :].columns]
            cells += frozen.output_weights[index, :].columns if first else []
            for cell, result, weight in zip(cells, results, weights[index], strict=True):
                sheet.write_formula(cell, result, weight, styles.STEP)

    def _write_design_matrix(
        self, block: Block, trace: LeastSquaresTrace, frozen: WeightAreas
    ) -> Area:
        """Write the bias, input and neuron columns, multiplied by 0 in a held-out row."""

        def list_references(area: Area) -> list[Formula]:
            return [column.row_reference for column in area.columns]

        layer, style = self.layer, styles.ACTIVATION
        bias = block.write_formula(
            "Bias", self.inputs.learns.row_reference, 1.0 * trace.learns, styles.FORMULA
        )
        earlier = [
            LayerBlocks(list_references(tab.cases.hidden), list_references(tab.outputs))
            for tab in self.earlier
        ]
        blocks = self.model.stack.select_inputs(
            list_references(self.inputs.features), earlier, list_products
        )
        formulas = [t"{bias.row_reference}*{x}" for sources in blocks for x in sources]
        inputs = block.write_formulas(
            self.titles.inputs, formulas, trace.inputs * trace.learns, style
        )
        sums = (
            [
                frozen.biases[index, :],
                build_weighted_sum(frozen.weights[index, :], inputs.row_reference, inputs.width),
            ]
            for index in range(layer.neurons)
        )
        neurons = [bias.row_reference * build_neuron_expression(layer.activation, x) for x in sums]
        hidden = layer.forward(trace.inputs).hidden * trace.learns
        design = bias.extend_to(block.write_formulas(self.titles.neurons, neurons, hidden, style))
        self.sheet.add_conditional_format(design, t"{bias.row_reference}=0", styles.HELD_OUT)
        return design
