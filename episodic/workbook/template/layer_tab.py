"""A template's L1 … Ln: a layer's terms for every case, and the LINEST that weights them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from episodic.expressions.cell_formulas import Formula
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import FormulaHeader, Sheet
from episodic.workbook.schema import Name, format_layer_tab_name
from episodic.workbook.tabs.linest import write_linest, write_penalty_rows
from episodic.workbook.template import design
from episodic.workbook.template.data_tabs import COLUMN_WIDTH, SCALED, ColumnsTab
from episodic.workbook.template.inputs_tab import CaseCells, InputsTab

ERROR_FORMAT = "[>=1000]#,##0;[>=0.1]0.000;0.000E+00"
_GROUP_ROW, _LINEST_ROW, _WEIGHT_ROW, _PENALTY_ROW, _STEP_ROW, _HEADER_ROW = range(2, 8)
_TARGET_COLUMN, _OUTPUT_COLUMN, _BIAS_COLUMN = 2, 3, 4


class _Term(NamedTuple):
    """A column of the regression."""

    header: str | FormulaHeader
    # Takes the rows of one role on Inputs, and the same rows of this tab's regression columns.
    format_formula: Callable[[CaseCells, Area], Formula]
    penalty_factor: int = 1


class TemplateLayerTab:
    def __init__(
        self, earlier: list[TemplateLayerTab], inputs: InputsTab, columns: ColumnsTab
    ) -> None:
        self.number, self._earlier, self._columns = len(earlier) + 1, list(earlier), columns
        description = "A linear regression on the inputs."
        if earlier:
            description = (
                f"A regression on the inputs, the earlier outputs, each input × L{len(earlier)}'s "
                "output, and fixed steps and neurons."
            )
        self.sheet = Sheet(
            format_layer_tab_name(self.number),
            f"Layer {self.number} of {design.LAYER_COUNT}",
            f"{description} One LINEST finds its weights from the training rows.",
            frozen=(_HEADER_ROW + 1, 0),
        )
        self.sheet.widths |= {0: 15, 1: 13, _OUTPUT_COLUMN: 17}
        self._block = Block(self.sheet, _HEADER_ROW, 0, 0)
        self._block.reserve_columns(["Role"], styles.HEADER.left)
        self._block.reserve_columns(["Case", "Scaled target", "Output"])
        self._terms: list[_Term] = []
        self._add_terms()
        self.sheet.heights[_HEADER_ROW] = 33
        self._weights = self._get_row(_WEIGHT_ROW)
        self.outputs: dict[str, Area] = {}  # by role

        # LINEST needs the penalty rows directly below the training rows.
        training = self._write_cases(inputs.training, _HEADER_ROW + 1)
        bottom = self._write_regression(training)
        validation = self._write_cases(inputs.validation, bottom)
        self._write_cases(inputs.predict, validation.bottom)
        self.validation_mse = self._write_mse(0, "Validation MSE", validation, styles.MSE)
        self.training_mse = self._write_mse(1, "Training MSE", training, styles.FORMULA)

    def _get_row(self, top: int) -> Area:
        return self.sheet.get_area(top, _BIAS_COLUMN, 1, len(self._terms))

    def _add_group(self, title: str, terms: list[_Term]) -> None:
        if terms:
            self.sheet.write_section_title(_GROUP_ROW, self._block.left, title)
            area = self._block.reserve_columns([term.header for term in terms])
            self.sheet.widths |= dict.fromkeys(range(area.left, area.right), COLUMN_WIDTH)
            self._terms += terms

    def _add_terms(self) -> None:
        """Add the bias, the previous output and the inputs first: the neurons read these."""
        earlier, indices = self._earlier, range(1, self._columns.headings.height)

        def link_output(layer: TemplateLayerTab) -> _Term:
            return _Term(
                f"{layer.sheet.name} output",
                lambda cases, _: layer.outputs[cases.role].row_reference,
            )

        def link_input(index: int) -> _Term:
            return _Term(
                FormulaHeader(self._columns.headings[index, :], ""),
                lambda cases, _: cases.scaled[:, index].row_reference,
            )

        bias = _Term("Bias", lambda cases, _: cases.is_active.row_reference)
        self._add_group("", [bias, *map(link_output, earlier[-1:])])
        self._add_group("Scaled inputs", list(map(link_input, indices)))
        if not earlier:
            return
        self._add_group(
            "Products with the previous output", list(map(self._build_product, indices))
        )
        fixed = design.draw_fixed_weights(self.number, len(indices))
        right = self._block.left + len(indices) + len(fixed.neurons) + len(earlier) - 1
        position, weights = self._write_fixed_weights(fixed, right + 1)
        self.sheet.write_cell(_STEP_ROW, self._block.left - 1, "Step position", styles.MUTED)
        steps = [self._build_step(index, position) for index in indices]
        self._add_group("Steps: each rises where its input passes the step position", steps)
        neurons = [self._build_neuron(*pair) for pair in enumerate(weights.rows, start=1)]
        self._add_group("Neurons with fixed random weights", neurons)
        self._add_group("Earlier", list(map(link_output, earlier[-2::-1])))

    def _format_header(self, index: int, suffix: str) -> FormulaHeader:
        heading = self._columns.headings[index, :]
        return FormulaHeader(t'IF({heading}="","",{heading}&"{suffix}")', "")

    def _build_product(self, index: int) -> _Term:
        return _Term(
            self._format_header(index, f" × L{self.number - 1}"),
            lambda _, row: t"{row[:, 1 + index].row_reference}*{row[:, 1].row_reference}",
            design.PRODUCT_PENALTY_FACTOR,
        )

    def _build_step(self, index: int, position: Area) -> _Term:
        """The position is multiplied by 0 in an unused row or column, whose step is then 0."""
        cell = self.sheet.get_area(_STEP_ROW, self._block.left + index - 1)
        formula = t"{position}*{self._columns.is_used[index, :]}"
        self.sheet.write_formula(cell, formula, None, styles.ACTIVATION)
        return _Term(
            self._format_header(index, " step"),
            lambda _, row: (
                t"TANH({design.STEP_SLOPE}*({row[:, 1 + index].row_reference}-"
                t"{cell}*{row[:, 0].row_reference}))"
            ),
        )

    def _build_neuron(self, number: int, weights: Area) -> _Term:
        return _Term(
            f"Neuron {number}",
            lambda _, row: t"TANH(SUMPRODUCT({weights},{row[:, : weights.width].row_reference}))",
        )

    def _write_fixed_weights(self, fixed: design.FixedWeights, left: int) -> tuple[Area, Area]:
        sheet = self.sheet
        sheet.widths |= {left - 1: 3, left: 14}
        sheet.write_section_title(_GROUP_ROW, left, "Fixed weights")
        position = sheet.write_pair(
            _STEP_ROW, "Step position", fixed.step_position, styles.WEIGHT, left
        )
        headers = [term.header for term in self._terms[: fixed.neurons.shape[1]]]

        def reserve_table(header_row: int, title: str, titles: list[Any]) -> Area:
            block = Block(sheet, header_row, left, len(fixed.neurons))
            block.write_labels(title, [f"Neuron {n + 1}" for n in range(block.height)])
            return block.reserve_columns(titles)

        draws = reserve_table(_HEADER_ROW, "Random draws", headers)
        sheet.write_values(draws, fixed.neurons, styles.WEIGHT)
        weights = reserve_table(draws.bottom + 1, "Weights", [""] * draws.width)
        root = t"SQRT(MAX(1,{self._columns.input_count}))"
        for index, (draw, column) in enumerate(zip(draws.columns, weights.columns, strict=True)):
            formula = t"{draw.row_reference}/{root}" if index > 1 else draw.row_reference
            sheet.write_formula(column, formula, None, styles.ACTIVATION)
        sheet.names[Name.STEP_POSITION.with_suffix(self.number)] = position
        sheet.names[Name.NEURON_WEIGHTS.with_suffix(self.number)] = draws
        return position, weights

    def _write_cases(self, cases: CaseCells, top: int) -> Area:
        """Write the rows of one role, and return their regression columns."""
        sheet = self.sheet
        terms = replace(self._get_row(top), height=cases.numbers.height)
        labels = sheet.get_area(top, 0, terms.height, _BIAS_COLUMN)
        role, number, target, output = labels.columns
        sheet.write_values(role, cases.role, styles.LABEL)
        sheet.write_formula(number, cases.numbers.row_reference, None, styles.MUTED)
        if cases.role != "predict":
            sheet.write_formula(target, cases.scaled[:, 0].row_reference, None, SCALED)
        formula = t"SUMPRODUCT({self._weights},{terms.row_reference})"
        self.outputs[cases.role] = sheet.write_formula(
            output, formula, None, replace(styles.RESULT, num_format=SCALED.num_format)
        )
        for term, column in zip(self._terms, terms.columns, strict=True):
            sheet.write_formula(column, term.format_formula(cases, terms), None, SCALED)
        return terms

    def _write_regression(self, training: Area) -> int:
        """Write the penalties, LINEST and the weights. Return the row below the penalty rows."""
        sheet, penalties = self.sheet, self._get_row(_PENALTY_ROW)
        labels = {_LINEST_ROW: "LINEST (reversed)", _WEIGHT_ROW: "Weight", _PENALTY_ROW: "Penalty"}
        for row, label in labels.items():
            sheet.write_cell(row, _OUTPUT_COLUMN, label, styles.MUTED)
        base = self._write_base_penalty()
        # The bias has no penalty, except without data, when LINEST would otherwise fail.
        sheet.write_formula(penalties[:, 0], t"1-{training[0, 0]}", None, styles.ACTIVATION)
        for term, cell in zip(self._terms[1:], penalties.columns[1:], strict=True):
            formula = design.MIN_PENALTY + term.penalty_factor * base
            sheet.write_formula(cell, formula, None, styles.ACTIVATION)
        unknown = [None] * training.width
        target = replace(training, left=_TARGET_COLUMN, width=1)
        matrix, target = write_penalty_rows(sheet, training, target, [*penalties.columns], unknown)
        sheet.write_values(
            sheet.get_area(training.bottom, 0, training.width), "penalty", styles.LABEL
        )
        results = write_linest(
            sheet, self._get_row(_LINEST_ROW), matrix, target, [0] * matrix.width
        )
        for cell, result in zip(self._weights.columns, results, strict=True):
            sheet.write_formula(cell, result, None, styles.RESULT.with_number_format("0.000"))
        return matrix.bottom

    def _write_base_penalty(self) -> Area:
        formula: Formula = "0"
        if self._earlier:
            mse, columns = self._earlier[-1].training_mse, self._columns
            scale = design.PENALTY_SCALE * columns.input_count**design.PENALTY_POWER
            scaled_mse = mse / columns.spreads[0, :] ** 2
            formula = t"IF(ISNUMBER({mse}),{Name.RIDGE_STRENGTH}*{scale}*{scaled_mse},0)"
        return self.sheet.write_pair(
            _PENALTY_ROW, "Base penalty", None, styles.ACTIVATION, formula=formula
        )

    def _write_mse(self, offset: int, label: str, terms: Area, style: styles.Style) -> Area:
        target, output = (
            replace(terms, left=left, width=1).span for left in (_TARGET_COLUMN, _OUTPUT_COLUMN)
        )
        count, spread = t"SUM({terms[:, 0].span})", self._columns.spreads[0, :]
        formula = t'IF({count}=0,"",SUMXMY2({target},{output})/{count}*{spread}^2)'
        style = style.with_number_format(ERROR_FORMAT)
        return self.sheet.write_pair(_LINEST_ROW + offset, label, None, style, formula=formula)
