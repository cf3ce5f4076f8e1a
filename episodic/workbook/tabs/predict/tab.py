"""Predict: input rows, each followed by its outputs and its grouped calculation columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from episodic.data.table import Kind, Labels, Table, Values
from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.expressions.nodes import Expression, Reference
from episodic.forecasting.horizon import build_case_key_expression, build_case_keys
from episodic.model.row_notes import REFUSAL, UNFAMILIAR, build_novelty_note
from episodic.preprocessing.time_features import build_series_name_expression
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.formulas import format_value_or_blank
from episodic.workbook.tabs.layer.forward_pass import NetworkCells, write_forward_pass
from episodic.workbook.tabs.predict.inputs import (
    ParsedInputCells,
    write_notes,
    write_parsed_inputs,
)
from episodic.workbook.tabs.predict.intervals import IntervalsTab
from episodic.workbook.tabs.predict.novelty import FamiliarityTab
from episodic.workbook.tabs.raw_columns import choose_column_format, write_raw_columns
from episodic.workbook.targets.base import OutputColumn

NO_ANSWER = "no answer"
TYPICAL_ROW, HEADER_ROW = 6, 8  # an empty row between them lets a spreadsheet sort the cases alone
_COLUMN_FIELDS = ("kind", "lowest", "highest")
_MAX_VISIBLE_INPUTS = 7  # with more, the prediction is off screen and is repeated on the left
_MIN_PRINTED_CASES, _NOTE_WIDTH = 30, 70
_MOVED = f"{REFUSAL}: cells were moved, or only some were copied. Copy a whole row over this one."
_FAILED = f"{REFUSAL}: an input holds an error, or a heading or a formula was changed."
_NORMAL = "normal: 0 to 1"
_CALCULATION_NOTE = "From here on is each row's calculation. Leave it as it is."
_BROKEN = f"{REFUSAL}: see the workbook check on Summary."


class PredictRowCells(NamedTuple):
    """The calculation cells that the visible columns refer to."""

    parsed: ParsedInputCells
    outputs: list[OutputColumn]
    scores: list[OutputColumn]  # displayed after the outputs, but not part of `predict_outputs`
    note: OutputColumn
    keys: Area | None  # two columns, by which Forecast finds a case: series and time, and time


class PredictTab:
    def __init__(
        self,
        network: NetworkCells,
        intervals: IntervalsTab | None,
        familiarity: FamiliarityTab | None,
        rows: int,
    ) -> None:
        self.network, self.intervals, self.familiarity = network, intervals, familiarity
        model, target = network.model, network.inputs.target
        unlabelled = model.contents.unlabelled
        count = max(len(unlabelled), rows)
        columns = {
            name: _pad_values(values, count) for name, values in unlabelled.inputs.columns.items()
        }
        self.table = Table(columns, model.encoder.kinds)
        self.repeats_output = len(columns) > _MAX_VISIBLE_INPUTS or target.primary_index > 0
        self.sheet = sheet = Sheet(
            "Predict",
            "Predict",
            "Type or paste a case into a yellow row. For more rows, fill a whole row down. For "
            "notes or formulas of your own, insert a column.",
            frozen=(HEADER_ROW + 1, 1 + self.repeats_output),
            printed_rows=HEADER_ROW + 1 + max(len(unlabelled), _MIN_PRINTED_CASES),
        )
        sheet.heights |= {2: 6, HEADER_ROW - 1: 6}

        block = Block(sheet, HEADER_ROW, int(self.repeats_output), count)
        case = block.reserve_columns(["Case"], styles.HEADER.indented)
        number = t"ROW()-ROW({case.header_cell})"
        sheet.replaceable.append(
            sheet.write_formula(case, number, np.arange(count) + 1, styles.MUTED.indented)
        )
        inputs = write_raw_columns(block, model, self.table, styles.CONSTANT)
        arrow = block.reserve_columns(["→"])
        sheet.widths[arrow.left] = 3
        sheet.mark_input_cells(inputs)
        self._add_dropdowns(inputs)
        sheet.names[Name.PREDICT_INPUTS] = inputs
        sheet.names[Name.PREDICT_HEADINGS] = case.extend_to(arrow)[0, :].shift_by(down=-1)

        above = replace(block, height=1, gap=TYPICAL_ROW - HEADER_ROW - 1, headed=False)
        self.row, sheet.names[Name.PREDICT_OUTPUTS] = self._write_rows(block, inputs, self.table)
        self.parsed = self.row.parsed
        self._write_rows(above, self._write_column_statistics(inputs), model.encoder.typical_row)
        if unlabelled.numbers.any():
            origins = block.reserve_columns(["Row in your table"])[: len(unlabelled), :]
            sheet.write_values(
                origins, np.where(unlabelled.numbers, unlabelled.numbers, np.nan), styles.MUTED
            )
            sheet.names[Name.PREDICT_ROWS] = origins.header_cell

    def _write_column_statistics(self, inputs: Area) -> Area:
        """Write each input's training statistics, and return the row of typical values."""
        for row, field_name in enumerate(
            [*_COLUMN_FIELDS, "typical"], start=TYPICAL_ROW - len(_COLUMN_FIELDS)
        ):
            self.sheet.write_cell(row, inputs.left - 1, field_name.title(), styles.MUTED.indented)
            area = self.sheet.get_area(row, inputs.left, 1, inputs.width)
            sources = self.network.inputs.column_fields[field_name].columns
            for cell, source, column in zip(
                area.columns, sources, self.network.model.encoder.columns, strict=True
            ):
                style = styles.MUTED.with_number_format(
                    choose_column_format(self.network.model, column.name, column.kind)
                )
                self.sheet.write_formula(
                    cell, format_value_or_blank(source), getattr(column, field_name), style
                )
        return area

    def _write_rows(self, block: Block, inputs: Area, table: Table) -> tuple[PredictRowCells, Area]:
        """Write the outputs, note and calculations. Return their cells and the outputs' area."""
        visible = replace(block)
        block.left += self._count_visible_columns() + 1
        first, block.header_style = block.left, styles.CALCULATION_HEADER
        height = self.sheet.heights[HEADER_ROW]
        row = self._write_calculations(block, inputs, table)
        self.sheet.heights[HEADER_ROW] = height  # the calculation headers would make it tall
        self.sheet.grouped = range(first, block.left)  # LibreOffice fills no hidden column
        block.only_if, block.header_style = None, styles.HEADER

        visible_columns = [
            self._write_visible_column(visible, row, output)
            for output in [*row.outputs, *row.scores]
        ]
        if block.headed:
            self.sheet.write_cell(TYPICAL_ROW - 1, first, _CALCULATION_NOTE, styles.NOTE)
        if block.headed and row.scores:
            self.sheet.write_cell(TYPICAL_ROW - 1, visible_columns[-1].left, _NORMAL, styles.MUTED)
        if self.repeats_output:
            target = self.network.inputs.target
            primary = row.outputs[target.primary_index + 1 if target.primary_index else 0]
            style = replace(styles.RESULT, num_format=primary.style.num_format)
            title = primary.title if target.primary_index else f"Predicted {primary.title}"
            self._write_visible_column(
                replace(visible, left=0), row, primary._replace(title=title, style=style)
            )
        note = visible.reserve_columns(["Note"], styles.HEADER.indented)
        formula = self._format_guarded_reference(row, note, row.note.cells, _MOVED, _FAILED)
        self.sheet.write_formula(note, formula, row.note.values, row.note.style.wrapped)
        self.sheet.widths[note.left], self.sheet.printed_columns = _NOTE_WIDTH, note.right
        return row, visible_columns[0].extend_to(visible_columns[len(row.outputs) - 1])

    def _count_visible_columns(self) -> int:
        outputs = self.network.inputs.target.output_column_count
        bound_count = 2 * len(self.network.model.predictor.intervals)
        return outputs + bound_count + (self.familiarity is not None)

    def _write_calculations(self, block: Block, inputs: Area, table: Table) -> PredictRowCells:
        network = self.network
        parsed = write_parsed_inputs(block, network, inputs, table)
        block.only_if = parsed.ready
        cells = {name: area.row_reference for name, area in parsed.inputs.items()}
        forward_pass = write_forward_pass(block, network, cells, table)
        outputs = network.inputs.target.write_output_columns(
            block, forward_pass.predictions, forward_pass.predicted
        )
        if self.intervals:
            outputs += self.intervals.write_bounds(block, forward_pass, cells, table)
        scores = (
            [self.familiarity.write_novelty_score(block, forward_pass)] if self.familiarity else []
        )
        keys = self._write_keys(block, cells, table)

        block.only_if = parsed.filled
        notes, texts = write_notes(block, network, parsed, forward_pass.features, table)
        parts: list[Formula] = [notes.row_reference]
        for score in scores:
            blank_count = Reference(t"COUNTBLANK({parsed.numbers.row_span})")
            parts.append(build_novelty_note(score.cells.row_reference, blank_count))
            texts = np.where((score.values > 1) & table.complete_rows, texts + UNFAMILIAR, texts)
        if network.model.output_layer is None:
            texts = np.full(len(table), _BROKEN, dtype=object)
        formula = t'IF(ISNUMBER({Name.OUTPUT_LAYER}),{join_formulas("&", parts)},"{_BROKEN}")'
        area = block.write_formula("Whole note", formula, texts, styles.MUTED.left)
        style = replace(styles.REMARK, font_color=styles.RED)
        note = OutputColumn("Note", area, np.where(parsed.filled.mask, texts, ""), style)
        return PredictRowCells(parsed, outputs, scores, note, keys)

    def _write_keys(
        self, block: Block, cells: Mapping[str, Expression], table: Table
    ) -> Area | None:
        if not (panel := self.network.model.contents.panel):
            return None
        name = build_series_name_expression(
            [(cells[column], table.kinds[column]) for column in panel.series]
        )
        formula = build_case_key_expression(name, cells[panel.time])
        keys = build_case_keys(table, panel.time, panel.series)
        key_cells = block.write_formula("Series and minute", formula, keys, styles.MUTED)
        times = table.columns[panel.time]
        return key_cells.extend_to(
            block.write_formula("Time", cells[panel.time], times, styles.MUTED)
        )

    def _write_visible_column(
        self, block: Block, row: PredictRowCells, output: OutputColumn
    ) -> Area:
        cells = block.reserve_columns([output.title])
        formula = self._format_guarded_reference(row, cells, output.cells, NO_ANSWER, NO_ANSWER)
        values = np.where(row.parsed.ready.mask, np.asarray(output.values, dtype=object), "")
        self.sheet.fit_width(cells.left, self.sheet.widths[output.cells.left] - 2)
        return self.sheet.write_formula(cells, formula, values, output.style)

    def _format_guarded_reference(
        self, row: PredictRowCells, cells: Area, source: Area, moved: str, failed: str
    ) -> Formula:
        """Return `source`'s value, or the text `moved` if cells moved, or `failed` on error."""
        read = row.parsed.row_read.row_reference
        heading = self.sheet.get_area(HEADER_ROW, cells.left)
        is_aligned = (
            t"AND({read}=ROW(),ROW({read})=ROW({source.row_reference}),COLUMN()=COLUMN({heading}))"
        )
        return t'IFERROR(IF({is_aligned},{source.row_reference},"{moved}"),"{failed}")'

    def _add_dropdowns(self, inputs: Area) -> None:
        encoder = self.network.model.encoder
        for cells, column in zip(inputs.columns, encoder.columns, strict=True):
            choices: Any = [0, 1] if column.kind == Kind.FLAG else None
            if column.kind == Kind.CATEGORY and column.name in self.network.inputs.categories:
                choices = f"={self.network.inputs.categories[column.name]}"
                self.sheet.fit_width(
                    cells.left, max(map(len, encoder.list_categories(column.name)))
                )
            if choices:
                self.sheet.validations.append(
                    (cells, {"validate": "list", "source": choices, "show_error": False})
                )


def _pad_values(values: Values, count: int) -> Values:
    if isinstance(values, Labels):
        return Labels.from_texts([*values.to_array(), *[""] * (count - len(values))])
    return np.pad(values, (0, count - len(values)), constant_values=np.nan)
