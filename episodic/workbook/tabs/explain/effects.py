"""The calculations of Why: each input's Shapley value, from a forward pass per coalition."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.expressions.functions import IF
from episodic.inspection.explainer import EFFECT_TOLERANCE, Explainer
from episodic.inspection.explanations import TYPICAL
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.schema import Name
from episodic.workbook.tabs.explain.focus import FocusCells

_SORTING_STEPS = 10**6  # quantization levels of the sort key; ties keep their order


class EffectCells(NamedTuple):
    """The typical prediction, and then each part's effect."""

    names: Area
    cells: Area
    values: Floats


def write_effects(block: Block, focus: FocusCells, explainer: Explainer) -> EffectCells:
    weights, predictions, predicted = _write_coalitions(block, focus, explainer)
    formula = t"{predictions.row_reference}-{predictions[0, 0]}"
    differences = block.write_formula(
        "Above typical", formula, predicted - predicted[0], focus.style
    )

    count = len(explainer.parts)
    block.height, block.only_if = count, focus.build_validity_condition(count)
    estimated = explainer.estimate_shapley_values(predicted[:, None])[:, 0]
    estimates = block.reserve_columns(["Estimate"])
    one_cell = replace(block, only_if=focus.build_validity_condition(1))
    for index, cell in enumerate(estimates.rows):
        first, last = (
            differences[explainer.design.find_singleton_coalition(index, swapped), :]
            for swapped in (True, False)
        )
        change = t"ABS({first})+ABS({last}-{differences[1, 0]})"
        is_significant = t"SIGN({change}-{EFFECT_TOLERANCE * explainer.size:G})=1"
        formula = t"IF({is_significant},SUMPRODUCT({weights[:, index]},{differences}),0)"
        one_cell.fill_column(cell, formula, estimated[index : index + 1], focus.style)
    magnitudes = block.write_formula(
        "Size", t"ABS({estimates.row_reference})", np.abs(estimated), focus.style
    )

    parts_block = replace(block, height=1 + count)
    names = parts_block.write_labels("Part", [TYPICAL, *explainer.parts])
    cells = parts_block.reserve_columns(["Effect"])
    values = np.r_[predicted[0], explainer.compute_effects(predicted[:, None])[:, 0]]
    share = t"IF(SIGN(SUM({magnitudes}))=1,{magnitudes.row_reference}/SUM({magnitudes}),0)"
    formula = t"{estimates.row_reference}+({differences[1, 0]}-SUM({estimates}))*{share}"
    block.sheet.write_formula(cells[0, :], predictions[0, 0], values[0], focus.style)
    block.fill_column(cells[1:, :], formula, values[1:], focus.style)
    block.sheet.names[Name.WHY_EFFECTS] = names.extend_to(cells)
    block.left, block.only_if = parts_block.left, None
    return EffectCells(names, cells, values)


def _write_coalitions(
    block: Block, focus: FocusCells, explainer: Explainer
) -> tuple[Area, Area, Floats]:
    """Write a row per coalition. Return the Shapley weights, predictions and their values."""
    model, design = focus.network.model, explainer.design
    block.height = design.swapped.shape[1]
    swapped = block.reserve_columns([f"Own {name}?" for name in explainer.parts])
    weights = block.reserve_columns([f"Weight for {name}" for name in explainer.parts])
    block.sheet.write_values(swapped, 1 * design.swapped.T, styles.MUTED)
    block.sheet.write_values(weights, design.weights.T, styles.MUTED.with_number_format("0.000"))
    cells = {
        name: IF(column.row_reference.equals(1), focus.inputs[name], focus.typical[name])
        for names, column in zip(explainer.parts.values(), swapped.columns, strict=True)
        for name in names
    }
    coalition_rows = explainer.build_coalition_rows(model.focus, model.encoder.typical_row)
    predictions, values, _ = focus.write_predictions(block, cells, coalition_rows)
    return weights, predictions, values


def write_order(block: Block, cells: Area, values: Floats, size: float) -> tuple[Area, Ints]:
    """Write positions in descending magnitude, using integer keys that all engines agree on."""
    count, magnitudes, floor = len(values), np.abs(np.nan_to_num(values)), float(f"{size / 1e4:G}")
    number = t"(ROW()-ROW({block.sheet.get_area(block.header_row + 1, block.left)}))"
    largest = t"(MAX(MAX({cells}),0-MIN({cells}))+{floor:G})"
    formula = t"INT({_SORTING_STEPS}*ABS(N({cells.row_reference}))/{largest}+0.5)*{count}-{number}"
    steps = np.floor(_SORTING_STEPS * magnitudes / (magnitudes.max() + floor) + 0.5)
    keys = block.write_formula("Sort key", formula, steps * count - np.arange(count), styles.MUTED)
    order = np.argsort(-steps, kind="stable")
    formula = t'COUNTIF({keys.span},">"&{keys.row_reference})'
    ranks = block.write_formula("Rank", formula, np.argsort(order), styles.MUTED)
    formula = t"MATCH({number},{ranks.span},0)"
    return block.write_formula("Position", formula, order + 1, styles.MUTED), order
