"""On Trace: the correction that gradient descent would make next, from the frozen weights."""

import numpy as np

from episodic.arrays import Floats
from episodic.expressions.cell_formulas import Formula
from episodic.expressions.functions import INDEX, SUMPRODUCT
from episodic.model.fitted import Model
from episodic.network.activations import ACTIVATIONS
from episodic.training.trace import DescentTrace
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.schema import Name
from episodic.workbook.tabs.layer.forward_pass import NetworkCells
from episodic.workbook.tabs.layer.tab import LayerTab

_FACTORS = {
    "Error": "Result − target. A hidden neuron gets its share of the outputs' errors.",
    "Slope": "How fast the result follows the sum. The delta rule takes an output's as 1.",
    "Learning rate": "From the layer's tab.",
}
_CORRECTION = "Error × slope × learning rate. New weight = weight − correction × value."
_NO_UPDATE = "None: only a training row, in a layer that learns row by row, makes a correction."


def has_row_updates(model: Model) -> bool:
    return any(isinstance(trace, DescentTrace) for trace in model.traces)


def write_next_update(
    heading: Area, block: Block, network: NetworkCells, case: Area, case_index: int, neuron: Area
) -> tuple[Area, float]:
    """Write the correction's factors below `heading`. Return its cell and its cached value.

    `case` and `neuron` hold one-based positions in Trace's lists, where the focus case is first.
    """
    sheet, (model, inputs, layers) = block.sheet, network
    block.height = sum(len(tab.layer.biases) for tab in layers)
    table = remaining = block.reserve_columns(list(_FACTORS))
    formula: Formula = t"MAX(1,{case}-1)"
    row = sheet.write_formula(
        block.reserve_columns(["Row"])[0, :], formula, case_index, styles.MUTED
    )
    factors = []
    for tab in layers:
        cells, remaining = (
            remaining[: len(tab.layer.biases), :],
            remaining[len(tab.layer.biases) :, :],
        )
        formulas, values = _build_factors(tab, cells, row, case_index - 1)
        for cell, formula, value in zip(cells.cells, formulas, values.flat, strict=True):
            sheet.write_formula(cell, formula, value, styles.MUTED)
        factors.append(values[0])

    selected = factors[0] if model.traces[0].learns[case_index - 1] else factors[0] * np.nan
    learns = t"AND({case}>1,INDEX({inputs.learns.span},{row})=1)"
    sheet.write_values(heading, "The next update", styles.SECTION)
    shown = sheet.get_area(heading.bottom, heading.left + 1, len(_FACTORS))
    for cell, label, column, value in zip(
        shown.rows, _FACTORS, table.columns, selected, strict=True
    ):
        formula = t'IF({learns},INDEX({column.span},{neuron}),"")'
        sheet.write_pair(cell.top, label, value, styles.STEP, heading.left, formula)
    sheet.write_hint(shown, list(_FACTORS.values()))
    error, slope, rate = shown.rows
    formula, value = t'IF(COUNT({shown})=3,{error * slope * rate},"")', float(selected.prod())
    correction = sheet.write_pair(
        shown.bottom, "Correction", value, styles.STEP, heading.left, formula
    )
    hint = t'IF(ISNUMBER({correction}),"{_CORRECTION}","{_NO_UPDATE}")'
    text = _NO_UPDATE if np.isnan(value) else _CORRECTION
    sheet.write_formula(correction.shift_by(right=1), hint, text, styles.HINT)
    return correction, value


def _build_factors(
    tab: LayerTab, cells: Area, row: Area, index: int
) -> tuple[list[Formula], Floats]:
    """Return the formulas of `cells` in row-major order, and their values for case `index`.

    `cells` has a row of `_FACTORS` for each neuron, and `row` holds the case's one-based row.
    """
    trace, layer, cases = tab.model.traces[tab.number - 1], tab.layer, tab.cases
    if not isinstance(trace, DescentTrace):
        return ['""'] * len(cells.cells), np.full((cells.height, cells.width), np.nan)
    hidden_activation = ACTIVATIONS[layer.activation]
    output_activation = ACTIVATIONS[
        layer.output_activation if trace.trainer.uses_slope else "identity"
    ]
    rate, formulas = Name.LEARNING_RATE.with_suffix(tab.number), list[Formula]()
    output_errors, output_slopes, _ = (column.span for column in cells[layer.neurons :, :].columns)
    for weights, hidden in zip(
        tab.constants.areas.output_weights.columns, cases.hidden.columns, strict=True
    ):
        slope = hidden_activation.build_slope_expression(INDEX(hidden.span, row))
        formulas += [SUMPRODUCT(output_errors, output_slopes, weights.span), slope, t"N({rate})"]
    is_probabilistic = trace.link.is_probabilistic
    estimates = cases.predictions[:, -cases.outputs.width :] if is_probabilistic else cases.outputs
    for estimate, target in zip(estimates.columns, tab.inputs.encoded.columns, strict=True):
        x = INDEX(estimate.span, row)
        formulas += [
            x - INDEX(target.span, row),
            output_activation.build_slope_expression(x),
            t"N({rate})",
        ]

    _, hidden_values, outputs = (values[:, [index]] for values in cases.activations)
    errors = trace.link.apply(outputs) - trace.targets[:, [index]]
    slopes = output_activation.slope(outputs)
    errors = np.r_[layer.output_weights.T @ (errors * slopes), errors]
    slopes = np.r_[hidden_activation.slope(hidden_values), slopes]
    return formulas, np.c_[errors, slopes, np.full(len(errors), trace.trainer.rate)]
