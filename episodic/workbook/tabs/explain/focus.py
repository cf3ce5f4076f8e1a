"""The focus case: the Predict row that Why, Explore and the layer tabs explain."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Kind, Table, trim_spaces
from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.expressions.functions import (
    IF,
    IFERROR,
    INDEX,
    IS_NUMERIC,
    NORMALIZE_SPACES,
    TO_TEXT,
    N,
)
from episodic.expressions.nodes import Expression, Reference
from episodic.model.limits import MAX_PREDICT_ROWS
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block, Condition
from episodic.workbook.grid.charts import build_plain_axis, build_share_axis
from episodic.workbook.schema import Name
from episodic.workbook.tabs.dropdown import choose_shared_style, write_dropdown
from episodic.workbook.tabs.formulas import format_value_or_blank
from episodic.workbook.tabs.layer.forward_pass import (
    ForwardPassCells,
    NetworkCells,
    write_forward_pass,
)
from episodic.workbook.tabs.predict.inputs import YES
from episodic.workbook.tabs.predict.tab import PredictTab
from episodic.workbook.tabs.raw_columns import to_cell_values

_CASE_ROW = 3
_HAS_CASE = "Type another number to see another row of Predict."
_NO_CASE = "Type a case into that row of Predict. Until then, this tab shows an example."


class FocusCells:
    """The selectors of the case and the output, and the selected case's inputs."""

    def __init__(self, calculations: Block, network: NetworkCells, predict: PredictTab) -> None:
        self.network, self.sheet, model = network, calculations.sheet, network.model
        case = self.sheet.write_pair(
            _CASE_ROW, "Case on Predict", model.contents.focus_case, styles.ENTRY.left
        )
        self.sheet.names[Name.FOCUS_CASE] = case
        self.sheet.add_range_validation(case, 1, MAX_PREDICT_ROWS, "integer")
        parsed = predict.parsed
        flags = (
            t'{_format_focus_lookup(cells)}="{YES}"'
            for cells in (parsed.filled_cells, parsed.ready_cells)
        )
        has_case = t"IFERROR(AND({join_formulas(',', flags)}),FALSE)"
        row = model.contents.focus_case - 1
        filled = (parsed.filled.mask & parsed.ready.mask)[row : row + 1].any()
        hint = t'IF({has_case},"{_HAS_CASE}","{_NO_CASE}")'
        note = self.sheet.write_formula(
            case.shift_by(right=1), hint, _HAS_CASE if filled else _NO_CASE, styles.HINT
        )
        self.sheet.add_conditional_format(note, t'{note}<>"{_HAS_CASE}"', styles.CAUTION)
        self.familiarity = predict.familiarity
        self._write_note(predict)
        self._write_inputs(calculations, predict, has_case)
        self._write_output(calculations)

    def _write_note(self, predict: PredictTab) -> None:
        """Repeat Predict's note on the case, so that its warnings are visible on Why."""
        note, row = predict.row.note, self.network.model.contents.focus_case - 1
        text = note.values[row] if row < len(note.values) else ""
        formula = t'IFERROR({_format_focus_lookup(note.cells)}&"","")'
        self.sheet.write_formula(self.sheet.get_area(_CASE_ROW + 1, 2), formula, text, note.style)

    def _write_inputs(self, block: Block, predict: PredictTab, has_case: Formula) -> None:
        model, sheet = self.network.model, self.sheet
        block.height = len(model.encoder.columns)
        block.write_labels("Input", list(model.encoder.kinds))
        typical, examples, given = block.reserve_columns(["Typical", "Example", "In focus"]).columns
        sheet.names[Name.FOCUS_INPUTS] = given
        self.typical = dict(zip(model.encoder.kinds, typical.rows, strict=True))
        self.inputs = dict(zip(model.encoder.kinds, given.rows, strict=True))
        for name, typical_source, example in zip(
            self.inputs,
            self.network.inputs.column_fields["typical"].columns,
            examples.rows,
            strict=True,
        ):
            self._write_example(example, name)
            focus_value = _format_focus_lookup(predict.parsed.inputs[name])
            sheet.write_formula(
                self.typical[name],
                format_value_or_blank(typical_source),
                get_first_value(model.encoder.typical_row, name),
                styles.MUTED,
            )
            formula = t"IF({has_case},{focus_value},{format_value_or_blank(example)})"
            sheet.write_formula(
                self.inputs[name], formula, get_first_value(model.focus, name), styles.MUTED
            )

    def _write_example(self, cell: Area, name: str) -> None:
        """Write input `name` of the case that is shown while the focus row is empty."""
        model = self.network.model
        if not (rows := model.contents.rows):
            self.sheet.write_values(
                cell, get_first_value(model.encoder.example_row, name), styles.MUTED
            )
            return
        index, table = model.example_index, Reference(Name.DATA_TABLE)
        x = INDEX(table, index + 2, 3 + list(self.inputs).index(name))
        parsed = IF(IS_NUMERIC(x), N(x), "")
        if model.encoder.kinds[name] == Kind.CATEGORY:
            parsed = NORMALIZE_SPACES(TO_TEXT(x))
        value = get_first_value(rows.inputs[index : index + 1], name)
        self.sheet.write_formula(cell, IFERROR(parsed, self.typical[name]), value, styles.MUTED)

    def _write_output(self, block: Block) -> None:
        """Write the output's title, as a dropdown if there are several targets or classes."""
        target = self.network.inputs.target
        self.position, self.selected_position = target.primary_index, None
        self.style = target.styles[self.position]
        cell = self.sheet.write_cell(_CASE_ROW + 1, 0, "Prediction of", styles.LABEL).shift_by(
            right=1
        )
        if len(self.network.model.target.output_names) == 1:
            self.title = self.sheet.write_values(cell, target.titles[self.position], styles.LABEL)
            return
        block.height = len(target.titles)
        choices = block.write_labels("Output", target.titles)
        self.title = cell
        self.selected_position = write_dropdown(cell, block, choices, target.titles, self.position)
        self.style = choose_shared_style(target.styles)

    def build_axis(self, values: Floats) -> dict[str, Any]:
        is_probabilistic = self.network.model.target.link.is_probabilistic
        return build_share_axis(values) if is_probabilistic else build_plain_axis(values)

    def build_validity_condition(self, rows: int) -> Condition:
        mask = np.full(rows, self.network.model.output_layer is not None)
        return Condition(t"ISNUMBER({Name.OUTPUT_LAYER})", mask)

    def format_selected_output(self, predictions: Area) -> Formula:
        """Return the formula for the selected output in a row of `predictions`."""
        if self.selected_position is None:
            return predictions[:, self.position].row_reference
        return t"INDEX({predictions.row_reference},1,{self.selected_position})"

    def write_predictions(
        self,
        block: Block,
        cells: Mapping[str, Expression],
        table: Table,
        only_if: Condition | None = None,
    ) -> tuple[Area, Floats, ForwardPassCells]:
        """Write a forward pass per row of `table`.

        Return the selected output's cells, their values, and the cells of the forward pass.
        """
        block.only_if = only_if or self.build_validity_condition(block.height)
        forward_pass = write_forward_pass(block, self.network, cells, table)
        values = forward_pass.predicted[self.position]
        selected = block.write_formula(
            "Prediction", self.format_selected_output(forward_pass.predictions), values, self.style
        )
        return selected, values, forward_pass


def _format_focus_lookup(column: Area) -> Formula:
    """Return the focus case's cell of `column`, indexed from the header to survive row edits."""
    rows = replace(column.shift_by(down=-1), height=1 + MAX_PREDICT_ROWS)
    return t"INDEX({rows},1+MAX(1,N({Name.FOCUS_CASE})))"


def get_first_value(table: Table, name: str) -> Any:
    (value,) = to_cell_values(table.columns[name])
    return trim_spaces(value) if isinstance(value, str) else value
