"""Trace: one case through one neuron, term by term, and the update that the case would cause."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Objects
from episodic.expressions.cell_formulas import Formula
from episodic.expressions.functions import INDEX
from episodic.network.activations import ACTIVATIONS
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block, Condition
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.dropdown import write_dropdown
from episodic.workbook.tabs.formulas import format_if_chain, format_row_number
from episodic.workbook.tabs.layer.forward_pass import NetworkCells
from episodic.workbook.tabs.layer.tab import LayerTab
from episodic.workbook.tabs.learning.next_update import has_row_updates, write_next_update

_CASE_ROW, _RESULTS_ROW, _TERMS_ROW, _CALCULATION_COLUMN = 3, 6, 13, 16
_FOCUS_CASE, _GLOBAL_BIAS = "The case on Why", "Global bias"


class _TermGroup(NamedTuple):
    """Consecutive terms of a layer's weighted sums."""

    titles: list[str]
    sources: Area | None  # a column per term and a row per case; None for a bias, whose input is 1
    values: Floats  # of the default case
    weights: Area  # a row for each neuron that has these terms
    first_weights: Floats  # of the layer's first neuron; NaN if it lacks these terms
    first_neuron: int = 0  # the zero-based index of the neuron in the first row of `weights`


def build_trace_tab(network: NetworkCells) -> Sheet:
    return _TraceTab(network).sheet


class _TraceTab:
    """The selectors start at layer 1's first neuron, for which the cached values are computed."""

    def __init__(self, network: NetworkCells) -> None:
        self.network = network
        self.sheet = sheet = Sheet(
            "Trace",
            "One case through one neuron",
            "A neuron multiplies each input by a weight, adds the products, and applies its "
            "activation to the sum.",
        )
        sheet.widths |= {0: 28, 1: 18, 2: 14, 3: 16, 4: 14}
        block = Block(sheet, _TERMS_ROW, _CALCULATION_COLUMN, 0)
        self._write_case_selector(block)
        self._write_neuron_selector(block)
        terms, values, weights, titles = self._write_terms(block)
        self._write_results(terms[:, 3], float(np.nansum(values * weights)))
        if has_row_updates(network.model):
            top = sheet.get_area(_RESULTS_ROW, 3)
            correction, value = write_next_update(
                top, block, network, self.case, self.case_index, self.neuron
            )
            title, x, weight, _ = (column.row_reference for column in terms.columns)
            step = t'IF({title}="{_GLOBAL_BIAS}",0,{correction}*{x})'
            Block(sheet, _TERMS_ROW, terms.right, terms.height).write_formula(
                "New weight",
                t'IF(COUNT({weight},{correction})=2,{weight}-{step},"")',
                weights - value * values * (titles != _GLOBAL_BIAS),
                styles.STEP,
            )
            terms = replace(terms, width=terms.width + 1)
        sheet.names[Name.TRACE_TERMS] = terms
        block.collapse_columns(_CALCULATION_COLUMN)

    def _write_case_selector(self, block: Block) -> None:
        """Write the list of cases: the focus case, and then Data's rows, as on the layer tabs."""
        model, inputs, _ = self.network
        rows = [f"Data row {label}" if model.contents.rows else label for label in inputs.labels]
        labels, block.height = [_FOCUS_CASE, *rows], 1 + len(rows)
        self.case_index = 1 + int(model.traces[0].learns.argmax()) if model.traces else 0
        choices = block.write_labels("Case", labels)
        cell = self.sheet.write_pair(_CASE_ROW, "Case", labels[self.case_index], styles.ENTRY.left)
        self.sheet.validations.append((cell, {"validate": "list", "source": f"={choices}"}))
        self.sheet.names[Name.TRACE_CASE] = cell
        formula = t"IFERROR(MATCH({cell},{choices.span},0),1)"
        position = block.reserve_columns(["Position"])[0, :]
        self.case = self.sheet.write_formula(position, formula, self.case_index + 1, styles.MUTED)

    def _write_neuron_selector(self, block: Block) -> None:
        neurons = [
            (title, tab.number, number, activation)
            for tab in self.network.layers
            for number, (title, activation) in enumerate(
                [(title, tab.layer.activation) for title in tab.qualify_titles().hidden]
                + [(title, tab.layer.output_activation) for title in tab.qualify_titles().outputs],
                start=1,
            )
        ]
        titles, *properties = zip(*neurons, strict=True)
        block.height, self.activations = len(neurons), list(dict.fromkeys(properties[-1]))
        choices = block.write_labels("Neuron", titles)
        cell = self.sheet.write_cell(_CASE_ROW + 1, 0, "Neuron", styles.LABEL).shift_by(right=1)
        self.sheet.names[Name.TRACE_NEURON] = cell
        self.neuron = write_dropdown(cell, block, choices, titles, 0)
        selected = []
        for title, values in zip(("Layer", "Number", "Activation"), properties, strict=True):
            formula = INDEX(block.write_constants(title, values, styles.MUTED).span, self.neuron)
            cell = block.reserve_columns([f"Chosen {title.lower()}"])[0, :]
            selected.append(self.sheet.write_formula(cell, formula, values[0], styles.MUTED))
        self.layer_number, self.neuron_number, self.activation = selected

    def _iter_term_groups(self, tab: LayerTab) -> Iterator[_TermGroup]:
        (biases, weights, output_weights), layer = tab.constants.areas, tab.layer

        def select_case(focus: Floats, cases: Floats) -> Floats:
            return cases[:, self.case_index - 1] if self.case_index else focus[:, 0]

        if biases:
            yield _TermGroup(["Bias"], None, np.ones(1), biases, layer.biases[:1])
        if cell := tab.constants.global_bias:
            yield _TermGroup([_GLOBAL_BIAS], None, np.ones(1), cell, np.r_[layer.global_bias or 0])
        columns = slice(0)
        for (area, cases), (_, focus) in zip(tab.cases.sources, tab.focus.sources, strict=True):
            columns = slice(columns.stop, columns.stop + area.width)
            if area:
                titles, values = tab.titles.inputs[columns], select_case(focus, cases)
                yield _TermGroup(
                    titles, area, values, weights[:, columns], layer.weights[0, columns]
                )
        if layer.neurons:
            values = select_case(tab.focus.activations.hidden, tab.cases.activations.hidden)
            titles, area = tab.titles.neurons, tab.cases.hidden
            yield _TermGroup(titles, area, values, output_weights, values * np.nan, layer.neurons)

    def _write_term_group(self, rows: Area, layer_number: int, group: _TermGroup) -> None:
        """Write titles, values and weights. A weight is "" if the neuron lacks that term."""
        sheet, (titles, values, weights) = self.sheet, rows.columns
        column = format_row_number(rows)
        value: Formula = "1"
        if area := group.sources:
            with_focus = replace(area, top=area.top - 1, height=area.height + 1)
            value = t"INDEX({with_focus},{self.case},{column})"
        row = t"{self.neuron_number}-{group.first_neuron}"
        if group.titles == [_GLOBAL_BIAS] and not group.sources:  # one cell serves every neuron
            row = t"1"
        has_term = t"AND({self.layer_number}={layer_number},{row}>0,{row}<={group.weights.height})"
        weight = t'IF({has_term},INDEX({group.weights.span},{row},{column})+0,"")'
        sheet.write_values(titles, group.titles, styles.LABEL)
        sheet.write_formula(values, value, group.values, styles.MUTED)
        cached = group.first_weights if layer_number == 1 else np.nan
        sheet.write_formula(weights, weight, cached, styles.MUTED)

    def _write_terms(self, block: Block) -> tuple[Area, Floats, Floats, Objects]:
        """List every layer's terms in `block`, and display those that the neuron has.

        Return the displayed table, and its values, weights and titles.
        """
        layers = [list(self._iter_term_groups(tab)) for tab in self.network.layers]
        counts = [sum(len(group.titles) for group in groups) for groups in layers]
        block.height = sum(counts)
        table = remaining = block.reserve_columns(["Term", "Value", "Weight"])
        for number, groups in enumerate(layers, start=1):
            for group in groups:
                self._write_term_group(remaining[: len(group.titles), :], number, group)
                remaining = remaining[len(group.titles) :, :]

        selected = [group for group in layers[0] if not group.first_neuron]
        titles = [title for group in selected for title in group.titles]
        ranks = block.reserve_columns(["Terms so far"])
        formula = t"N({ranks.shift_by(down=-1).row_reference})+COUNT({table[:, 2].row_reference})"
        cached = np.minimum(np.arange(block.height) + 1, len(titles))
        self.sheet.write_formula(ranks, formula, cached, styles.MUTED)

        block.height, padding = max(counts), (0, max(counts) - len(titles))
        values, weights, positions = (
            np.pad(np.concatenate(parts, dtype=float), padding, constant_values=np.nan)
            for parts in (
                [group.values for group in selected],
                [group.first_weights for group in selected],
                [np.arange(len(titles)) + 1],
            )
        )
        formula = t'IFERROR(MATCH({format_row_number(ranks)},{ranks.span},0),"")'
        position = block.write_formula("Position", formula, positions, styles.MUTED).row_reference
        is_term = Condition(t"ISNUMBER({position})", ~np.isnan(positions))
        shown = Block(self.sheet, _TERMS_ROW, 0, block.height, only_if=is_term)
        title, value, weight = (INDEX(column.span, position) for column in table.columns)
        labels = np.array(titles + [""] * padding[1], dtype=object)
        first = shown.fill_column(
            shown.reserve_columns(["Input"], styles.HEADER.left), title, labels, styles.LABEL
        )
        factors = shown.write_formulas(
            ["Value", "Weight"], [value, weight], [values, weights], styles.STEP
        )
        formula = t"{factors[:, 0].row_reference}*{factors[:, 1].row_reference}"
        last = shown.write_formula("Value × weight", formula, values * weights, styles.STEP)
        return first.extend_to(last), values, weights, labels

    def _write_results(self, products: Area, total: float) -> None:
        sheet, name = self.sheet, self.activations[0]
        sheet.write_section_title(_RESULTS_ROW, 0, "What the neuron gives")
        formula = t"SUM({products.span})"
        cell = sheet.write_pair(
            _RESULTS_ROW + 1, "Sum of the products", total, styles.STEP, formula=formula
        )
        sheet.write_pair(cell.bottom, "Activation", name, styles.FORMULA, formula=self.activation)
        *branches, (_, last) = [
            (t'{self.activation}="{name}"', ACTIVATIONS[name].build_expression(cell))
            for name in self.activations
        ]
        result = sheet.write_pair(
            cell.bottom + 1,
            "Result",
            ACTIVATIONS[name].apply(np.array([total]))[0],
            replace(styles.RESULT, num_format=styles.STEP.num_format),
            formula=format_if_chain(branches, last),
        )
        sheet.names[Name.TRACE_RESULTS] = cell.extend_to(result)
        sheet.write_section_title(
            _TERMS_ROW - 1, 0, "The products. Inputs are scaled, as on Inputs"
        )
