"""L1 … Ln: a layer's overview and, to its right, its parameters and calculations."""

from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.expressions.functions import INDEX
from episodic.expressions.nodes import Expression, Reference
from episodic.formatting import format_count, format_list
from episodic.inspection.layer_effects import LayerEffects, compute_layer_effects
from episodic.model.fitted import Model
from episodic.model_selection.splits import Role
from episodic.network.layer import Layer, LayerActivations
from episodic.network.stack import LayerBlocks, list_product_titles
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.charts import Chart
from episodic.workbook.grid.sheet import IntegrityRule, Sheet, WatchKind
from episodic.workbook.grid.styles import Style
from episodic.workbook.schema import Name, format_layer_tab_name
from episodic.workbook.tabs.inputs import InputCells
from episodic.workbook.tabs.layer.curve_tables import (
    CurveCells,
    format_curve_titles,
    invert_scaling,
    write_curves,
    write_raw_knots,
)
from episodic.workbook.tabs.layer.neurons import (
    LayerConstants,
    create_product_writer,
    write_forward,
)
from episodic.workbook.tabs.layer.weights import (
    Titles,
    WeightAreas,
    allocate_weight_columns,
    write_row_labels,
)

DIVERGED = "diverged"
OVERVIEW_WIDTHS = (28, 13, 13, 13, 3, 20, 11, 12, 12, 12, 12, 12)  # of the first screen's columns
MSE_COLUMN = 7
FIRST_ROW = 4
_HEADER_ROW = 2  # so that, below the case in focus, each case has the row that it has on Data


class ParameterCells(NamedTuple):
    """The addresses of a layer's parameters, and the anchor of its table of cases."""

    areas: WeightAreas
    global_bias: Area | None
    cases_anchor: Area
    diverged: Area | None = None


class LayerPassCells(NamedTuple):
    """The cells and values of one layer's forward pass over a set of cases."""

    sources: list[tuple[Area, Floats]]  # the inputs and curves, in the order of the weights
    activations: LayerActivations
    hidden: Area
    outputs: Area
    predictions: Area
    predicted: Floats


class SummaryCell(NamedTuple):
    cell: Area
    text: str


class LayerTab:
    verdict: SummaryCell  # set by `write_mse_headers`, once every layer's tab exists

    def __init__(
        self, model: Model, number: int, inputs: InputCells, previous: LayerTab | None
    ) -> None:
        self.model, self.number, self.inputs = model, number, inputs
        self.previous = previous
        self.layer: Layer = model.stack.layers[number - 1]
        self.sheet = Sheet(
            format_layer_tab_name(number),
            f"Layer {number} of {len(model.stack.layers)}",
            self._describe_layer(),
            description_row=_HEADER_ROW,
            description_style=styles.NOTE if model.traces else styles.NOTE.wrapped,
            frozen=(_HEADER_ROW + 1, 1 if model.traces else 0),
        )
        self.sheet.fit_width(0, 18)
        self.earlier: list[LayerTab] = [*previous.earlier, previous] if previous else []
        has_features = model.stack.has_feature_inputs(number)
        self.features = inputs.features if has_features else inputs.features[:, :0]
        self.titles = self._build_titles()
        self.sections: dict[str, Area] = {}  # the headings that the first screen links to
        self.curve_charts: dict[str, Chart] = {}  # by input
        self.parameters = areas, global_bias, corner, _ = self.write_parameters()
        self.block = Block(self.sheet, corner.bottom, corner.left, 0)  # for further tables
        curves = self._write_curves() if self.layer.curves else []
        self.constants = LayerConstants(self.layer, self.titles, areas, global_bias, curves)
        self._write_cases()

    @cached_property
    def all_effects(self) -> list[LayerEffects]:
        """The effects of every layer, computed once by the first tab."""
        if self.previous:
            return self.previous.all_effects
        return compute_layer_effects(self.model)

    @property
    def effects(self) -> LayerEffects:
        return self.all_effects[self.number - 1]

    def _describe_components(self) -> str:
        counts = {"neuron": self.layer.neurons, "curve": self.layer.curve_count}
        return format_list(
            [format_count(n, noun) for noun, n in counts.items() if n] or ["a weighted sum"]
        )

    def _describe_layer(self) -> str:
        sources = []
        if self.model.stack.has_feature_inputs(self.number):
            sources.append("the inputs")
        if self.previous:
            neurons = "neurons and " if self.model.stack.count_hidden_inputs(self.number) else ""
            sources.append(f"layer {self.number - 1}'s {neurons}result")
        if self.model.stack.has_product_inputs(self.number):
            sources += ["their products"] + ["the earlier results"] * (self.number > 2)
        text = (
            f"Predicts {format_list(self.model.target.names, 3)} from {format_list(sources)}, with "
            f"{self._describe_components()}. It learns in its own turn (an episode), and is "
            "then frozen: no later layer changes it."
        )
        if self.model.traces:
            return text
        mean = "weighted mean" if self.model.report.weight_column else "mean"
        text += f"\nMSE is the {mean} squared error, so lower is better."
        if self.model.report.split.counts[Role.VALIDATION]:
            text += " No layer learned from the validation rows, so they stand for new cases."
        return text

    def _build_titles(self) -> Titles:
        names = self.model.target.output_names
        outputs = [f"Output: {name}" for name in names] if len(names) > 1 else ["Output"]
        features = [feature.title for feature in self.model.encoder.features]
        earlier = [tab.qualify_titles() for tab in self.earlier]
        inputs = list(
            chain(*self.model.stack.select_inputs(features, earlier, list_product_titles))
        )
        curves = [
            title
            for layer_curves in self.layer.curves
            for title in format_curve_titles(layer_curves, inputs[layer_curves.source])
        ]
        return Titles(
            inputs + curves, [f"Neuron {n + 1}" for n in range(self.layer.neurons)], outputs
        )

    def qualify_titles(self) -> LayerBlocks[list[str]]:
        """Return the titles of the neurons and outputs for later tabs, such as "L1 neuron 3"."""
        return LayerBlocks._make(
            [f"{self.sheet.name} {title[0].lower()}{title[1:]}" for title in titles]
            for titles in (self.titles.neurons, self.titles.outputs)
        )

    def write_parameters(self) -> ParameterCells:
        sheet, layer, effects = self.sheet, self.layer, self.effects
        last_mse = MSE_COLUMN + (1 if self.previous else len(self.model.stack.layers))
        block = Block(sheet, _HEADER_ROW, max(len(OVERVIEW_WIDTHS), last_mse), 0)
        heading = block.start_section("Weights: how much each input counts", len(layer.biases))
        self.sections["Weights"] = heading
        write_row_labels(block, self.titles.neurons + self.titles.outputs)
        sheet.fit_width(heading.left, 16)
        if layer.neurons:
            if self.model.contents.rows:
                sheet.write_data_bars(
                    block.reserve_columns(["Effect"])[: layer.neurons, :], effects.neurons
                )
            column = block.reserve_columns(["Main inputs"], styles.HEADER.indented)
            main = column[: layer.neurons, :]
            sheet.write_values(main, effects.main_inputs, styles.STORED.indented)
            sheet.widths[main.left] = min(3 + max(11, *map(len, effects.main_inputs)), 48)
        areas = allocate_weight_columns(block, self.number, layer, self.titles)
        for area, values in areas.iter_with_values(layer):
            sheet.write_parameters(area, values, styles.WEIGHT)

        design, global_bias = self.write_design(areas.bottom + 1, {}, heading.left), None
        if layer.global_bias is not None:
            global_bias = sheet.write_pair(
                design.bottom, "Global bias", layer.global_bias, styles.CONSTANT, heading.left
            )
            sheet.watch_cells(WatchKind.NUMBERS, global_bias, layer.global_bias)
            sheet.names[Name.GLOBAL_BIAS.with_suffix(self.number)] = global_bias
        return ParameterCells(areas, global_bias, sheet.get_area(heading.top, block.left))

    def write_design(self, top: int, extra_entries: dict[str, str], left: int = 0) -> Area:
        entries = {
            "Neuron activation": self.layer.activation,
            "Output activation": self.layer.output_activation,
        } | extra_entries
        labels = self.sheet.write_values(
            self.sheet.get_area(top, left, len(entries)), list(entries), styles.LABEL
        )
        design = self.sheet.write_parameters(
            labels.shift_by(right=1), list(entries.values()), styles.MUTED, WatchKind.FIXED
        )
        self.sheet.names[Name.LAYER_DESIGN.with_suffix(self.number)] = design
        return design

    def _write_curves(self) -> list[CurveCells]:
        block, encoder = self.block, self.model.encoder
        self.sections["Curves"] = block.start_section(
            "Curves: straight between their knots, flat beyond", 0
        )
        cells: list[CurveCells] = []
        for curves in self.layer.curves:
            if cells:
                block.skip_column()
            title = self.titles.inputs[curves.source]
            if curves.source < self.features.width:
                feature = encoder.features[curves.source]
                if (raw := invert_scaling(feature, curves.knots)) is not None:
                    kind = encoder.kinds[feature.source]
                    self.curve_charts[feature.source] = write_raw_knots(
                        block, curves, title, raw, kind
                    )
            cells += write_curves(
                block, curves, title, Name.CURVES.with_suffix(self.number, curves.source + 1)
            )
        return cells

    def _write_cases(self) -> None:
        sheet, inputs, block, rows = self.sheet, self.inputs, self.block, self.model.contents.rows
        heading = "Cases, through the frozen weights"
        self.sections["Cases"] = block.start_section(heading, inputs.features.height)
        block.gap = 1
        labels = block.write_labels("Case", inputs.labels, styles.CASE)
        sheet.write_values(labels.header_cell, "Case in focus", styles.CORRECT)
        sheet.fit_width(labels.left, 13)
        self.positions = block.write_formula(
            "Position",
            t"ROW()-ROW({labels.header_cell})",
            np.arange(block.height) + 1,
            styles.MUTED,
        )
        above = replace(block, height=1, gap=0, headed=False)
        focus = [tab.focus for tab in self.earlier]
        self.focus: LayerPassCells = self._write_pass(
            above, inputs.focus_features, inputs.focus_values, focus
        )
        cases = [tab.cases for tab in self.earlier]
        self.cases: LayerPassCells = self._write_pass(block, inputs.features, inputs.values, cases)
        _, activations, _, self.outputs, self.predictions, self.predicted = self.cases
        if rows is None:
            sheet.watch_cells(WatchKind.RESULTS, self.outputs, activations.outputs, slack=np.inf)
            return
        self.squared_errors = errors = self.model.target.compute_squared_errors(
            self.predicted, self.model.target.extract_values(rows.targets)
        )
        formula = inputs.target.format_error_formula(self.predictions)
        self.errors = block.write_formula(
            inputs.target.error_title, formula, errors, styles.FORMULA.with_error_format(errors)
        )
        sheet.rules.append(
            IntegrityRule(self.errors.location, t"ROWS({self.errors.span})={block.height}")
        )

    def _write_pass(
        self, block: Block, features: Area, feature_values: Floats, earlier: list[LayerPassCells]
    ) -> LayerPassCells:
        stack, target = self.model.stack, self.model.target
        areas = stack.select_inputs(
            features,
            [LayerBlocks(x.hidden, x.outputs) for x in earlier],
            create_product_writer(
                block, self.titles, feature_values, [x.activations for x in earlier]
            ),
        )
        values = stack.select_inputs(
            feature_values,
            [LayerBlocks(x.activations.hidden, x.activations.outputs) for x in earlier],
        )
        if earlier:
            titles = self.titles.inputs[: self.layer.input_count][-areas[-1].width :]
            formulas = [column.row_reference for column in areas[-1].columns]
            areas[-1] = block.write_formulas(titles, formulas, values[-1], styles.ACTIVATION)
        activations = self.layer.forward(*values)
        hidden, outputs = write_forward(
            block, self.constants, areas, activations, "", self._refer_to_row
        )
        predictions = self.inputs.target.write_predictions(block, outputs, activations.outputs)
        curves = replace(
            hidden, left=hidden.left - self.layer.curve_count, width=self.layer.curve_count
        )
        sources = list(zip([*areas, curves], [*values, activations.curves], strict=True))
        return LayerPassCells(
            sources, activations, hidden, outputs, predictions, target.predict(activations.outputs)
        )

    def _refer_to_row(self, area: Area) -> Expression:
        """Return a reference to the current case's row of `area`.

        Another tab's cases are indexed through a defined name, because only a formula that mentions
        no other tab can be stored as a shared formula.
        """
        sources = [(self.inputs.sheet, str(Name.CASE_INPUTS), self.inputs.features)]
        if tab := self.previous:
            sources.append((tab.sheet, Name.CASE_NEURONS.with_suffix(tab.number), tab.cases.hidden))
        for sheet, name, table in sources:
            offset = area.left - table.left
            if area.sheet == table.sheet and area.height > 1 and offset in range(table.width):
                sheet.names[name] = table
                column = 0 if area.width > 1 else offset + 1  # 0 selects the whole row
                return INDEX(Reference(name), self.positions.row_reference, column)
        return area.row_reference

    def write_mse(self, sheet: Sheet, cell: Area, role: Role, style: Style) -> Area:
        """Write this layer's MSE on `sheet`: a formula if Data has all rows of `role`."""
        mse = self.model.scores.mses[self.number - 1, role]
        style = style.with_error_format(self.model.layer_mses)
        if role not in self.model.contents.live_roles:
            return sheet.write_values(
                cell, mse, replace(style, italic=True, font_color=styles.GREY)
            )
        formula = self.inputs.format_role_mean(role, self.errors)
        if role != self.model.report.split.selection_role:
            formula = t'IFERROR({formula},"")'
        if self.parameters.diverged:
            formula = t'IF({self.parameters.diverged}=1,"{DIVERGED}",{formula})'
        diverged = self.number in self.model.diverged_layers
        return sheet.write_formula(cell, formula, DIVERGED if diverged else mse, style)
