"""A template's Inputs tab: the cases in the order of their roles, raw and scaled."""

from dataclasses import replace
from typing import NamedTuple

from episodic.expressions.cell_formulas import Formula
from episodic.expressions.functions import CLIP, IF, ISNUMBER
from episodic.expressions.nodes import Expression
from episodic.model.limits import PREDICT_ROWS
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import FormulaHeader, Sheet
from episodic.workbook.schema import Name
from episodic.workbook.template.data_tabs import (
    COLUMN_WIDTH,
    HEADER_ROW,
    SCALED,
    ColumnsTab,
    SplitCells,
    format_number_or,
)
from episodic.workbook.template.design import (
    TemplateSize,
    count_validation_rows,
)

NOT_A_NUMBER = "text"


class CaseCells(NamedTuple):
    """The rows of one role. An unused row has 0 in `is_active` and in `scaled`."""

    role: str
    numbers: Area  # each case's position on Data or on Predict
    is_active: Area
    raw: Area  # the target and the inputs, like the next two
    deviations: Area
    scaled: Area


class InputsTab:
    def __init__(self, size: TemplateSize, columns: ColumnsTab) -> None:
        self.sheet = sheet = Sheet(
            "Inputs",
            "The cases, sorted by role and scaled",
            "A scaled value is (value − mean) ÷ standard deviation. Unused rows and columns are "
            "0, so they have no effect on a fit.",
            frozen=(HEADER_ROW, 2),
        )
        self._columns = columns
        validation_count = count_validation_rows(size.rows)
        block = Block(sheet, HEADER_ROW - 1, 0, size.rows + PREDICT_ROWS)
        self._roles = block.reserve_columns(["Role"], styles.HEADER.left)
        self._positions, numbers, is_active = block.reserve_columns(
            ["Position", "Case", "In use"]
        ).columns
        block.start_section("As given", block.height)
        headers = [FormulaHeader(cell, "") for cell in columns.headings.rows]
        raw = block.reserve_columns(headers)
        block.start_section("Less the mean", block.height)
        deviations = block.reserve_columns(headers)
        block.start_section("Scaled", block.height)
        scaled = block.reserve_columns(headers)
        sheet.heights[block.header_row] = 33
        for area in (raw, deviations, scaled):
            sheet.widths |= dict.fromkeys(range(area.left, area.right), COLUMN_WIDTH)
        self.labelled = raw[: size.rows, :]
        self.training, self.validation, self.predict = (
            CaseCells(
                role, *(area[rows, :] for area in (numbers, is_active, raw, deviations, scaled))
            )
            for role, rows in {
                "training": slice(size.rows - validation_count),
                "validation": slice(size.rows - validation_count, size.rows),
                "predict": slice(size.rows, None),
            }.items()
        )

    def write_formulas(self, split: SplitCells, is_ready: Area) -> None:
        for cases, counts in (
            (self.training, split.training_counts),
            (self.validation, split.validation_counts),
        ):
            position, number = self._write_positions(cases), cases.numbers.row_reference
            self._fill(
                cases.numbers, t'IF({position}>{counts[-1, :]},"",MATCH({position},{counts},0))'
            )
            self._fill(cases.is_active, t'IF({number}="",0,{is_ready})')
            for index, column in enumerate(cases.raw.columns, start=1):
                value = format_number_or(t"INDEX({Name.DATA_CELLS},{number}+1,{index})", '""')
                self._fill(column, t'IF({number}="","",{value})')
            self._write_scaled(cases)
        self._write_predict_rows(is_ready)

    def _write_predict_rows(self, is_ready: Area) -> None:
        cases = self.predict
        position, inputs = self._write_positions(cases), cases.raw[:, 1:]
        self._fill(cases.numbers, position)
        for index, column in enumerate(inputs.columns, start=1):
            cell = t"INDEX({Name.PREDICT_INPUTS},{position},{index})"
            other = t'IFERROR(IF(TRIM({cell})="","","{NOT_A_NUMBER}"),"{NOT_A_NUMBER}")'
            is_used = self._columns.is_used[index, :]
            self._fill(column, t'IF({is_used}=0,"",{format_number_or(cell, other)})')
        row = inputs.row_span
        self._fill(
            cases.is_active,
            t'IF(AND(COUNT({row})>0,COUNTIF({row},"{NOT_A_NUMBER}")=0),{is_ready},0)',
        )
        self._write_scaled(cases, first_column=1)

    def _write_positions(self, cases: CaseCells) -> Area:
        rows = cases.numbers
        self.sheet.write_values(replace(rows, left=self._roles.left), cases.role, styles.LABEL)
        positions = replace(rows, left=self._positions.left)
        self.sheet.write_values(positions, range(1, rows.height + 1), styles.MUTED)
        return positions.row_reference

    def _write_scaled(self, cases: CaseCells, first_column: int = 0) -> None:
        columns = self._columns
        for index in range(first_column, cases.raw.width):
            raw: Expression = cases.raw[:, index].row_reference
            deviation, value = cases.deviations[:, index], raw
            if index and cases is not self.training:  # the training rows determine the limits
                value = CLIP(raw, columns.floors[index, :], columns.ceilings[index, :])
            self._fill(deviation, IF(ISNUMBER(raw), value - columns.means[index, :], 0), SCALED)
            is_used = cases.is_active.row_reference * columns.is_used[index, :]
            formula = IF(is_used.equals(0), 0, deviation.row_reference / columns.spreads[index, :])
            self._fill(cases.scaled[:, index], formula, SCALED)

    def _fill(self, column: Area, formula: Formula, style: styles.Style = styles.FORMULA) -> None:
        self.sheet.write_formula(column, formula, None, style)
