"""The cells of a regression target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from episodic.arrays import Floats
from episodic.data.table import Table
from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.expressions.nodes import Expression
from episodic.model.fitted import Model
from episodic.preprocessing.regression_target import SCALES, RegressionTarget, TargetScale
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import WatchKind
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.schema import Name
from episodic.workbook.targets.base import OutputColumn, TargetCells

CONSTANTS = list(
    dict.fromkeys(name for scale in SCALES.values() for name in scale.list_constant_names())
)


class RegressionCells(TargetCells):
    name = Name.TARGET_SCALING
    output_title = "Target"

    def __init__(self, block: Block, model: Model) -> None:
        target = cast(RegressionTarget, model.target)
        self.target, sheet, top = target, block.sheet, block.header_row
        self.titles, self.output_column_count = list(target.names), len(target.names)
        self.styles = [
            styles.FORMULA.with_number_format(
                styles.choose_number_format(size, model.report.get_number_format(name))
            )
            for name, size in zip(target.names, target.sizes, strict=True)
        ]
        if len(target.names) > 1:
            self.error_title = "Squared error ÷ variance"
            self.error_units = " (as a share of each target's variance)"
        labels = sheet.get_area(
            top + 1, block.reserve_columns(["Target"], styles.HEADER.left).left, len(CONSTANTS) + 1
        )
        sheet.write_values(
            labels, [name.capitalize() for name in [*CONSTANTS, "method"]], styles.LABEL
        )
        area = sheet.get_area(
            top, block.reserve_columns(target.names).left, labels.height, len(target.names)
        )
        sheet.names[self.name] = area
        self.name_cells = area[0, :]
        sheet.watch_cells(WatchKind.FIXED, self.name_cells, target.names)
        methods = [scale.method for scale in target.scales]
        sheet.names[Name.TARGET_METHODS] = sheet.write_parameters(
            area[-1, :].shift_by(down=1), methods, styles.MUTED, WatchKind.FIXED
        )
        self.constants = [
            dict(zip(CONSTANTS, column.rows, strict=True)) for column in area[1:, :].columns
        ]
        self.variance = self.constants[0]["variance"] if len(target.names) == 1 else "1"
        for scale, cells in zip(target.scales, self.constants, strict=True):
            for name in scale.list_constant_names():
                sheet.write_parameters(cells[name], getattr(scale, name), styles.CONSTANT)

    @classmethod
    def read_target(cls, cells: CellReader) -> RegressionTarget:
        scales = []
        for index, column in enumerate(cells.get_area(cls.name).columns):
            kind = TargetScale
            if Name.TARGET_METHODS in cells:
                kind = SCALES[
                    cells.read_choice(cells.get_area(Name.TARGET_METHODS)[0, index], SCALES)
                ]
            constants = {
                name: cells.read_constant(name, cell)
                for name, cell in zip(CONSTANTS, column[1:, :].rows, strict=False)
                if name in kind.list_constant_names()
            }
            scales.append(kind(cells.read_texts(column)[0], **constants))
        return RegressionTarget(tuple(scales))

    def write_actual(self, block: Block, actual: Sequence[Expression], table: Table) -> None:
        self.actual_cells, self.actual = actual, self.target.extract_values(table)
        numbers = [t"ISNUMBER({x})" for x in actual]
        self.complete = numbers[0] if len(numbers) == 1 else t"AND({join_formulas(',', numbers)})"

    def write_encoded(self, block: Block, values: Floats) -> Area:
        formulas = [
            t"IF(ISNUMBER({x}),{scale.build_encode_expression(x, constants)},0)"
            for x, scale, constants in zip(
                self.actual_cells, self.target.scales, self.constants, strict=True
            )
        ]
        titles = [f"Scaled {name}" for name in self.titles]
        return block.write_formulas(titles, formulas, values, styles.ACTIVATION)

    def write_predictions(self, block: Block, outputs: Area, values: Floats) -> Area:
        area = block.reserve_columns([f"Predicted {name}" for name in self.titles])
        predicted = self.target.predict(values)
        for index, scale in enumerate(self.target.scales):
            formula = scale.build_predict_expression(
                outputs[:, index].row_reference, self.constants[index]
            )
            block.fill_column(area[:, index], formula, predicted[index], self.styles[index])
        return area

    def format_error_formula(self, predictions: Area) -> Formula:
        squares = [
            (p.row_reference - x) ** 2
            for p, x in zip(predictions.columns, self.actual_cells, strict=True)
        ]
        error: Formula = squares[0]
        if len(squares) > 1:
            pairs = zip(squares, self.constants, strict=True)
            shares = (square / constants["variance"] for square, constants in pairs)
            error = t"AVERAGE({join_formulas(',', shares)})"
        return t'IF({self.complete},{error},"")'

    def write_output_columns(
        self, block: Block, predictions: Area, values: Floats
    ) -> list[OutputColumn]:
        results = [replace(styles.RESULT, num_format=style.num_format) for style in self.styles]
        return list(map(OutputColumn, self.titles, predictions.columns, values, results))

    def write_results(
        self,
        block: Block,
        actual: Sequence[Expression],
        formulas: Sequence[Formula],
        values: Floats,
    ) -> None:
        for index, (name, style) in enumerate(zip(self.titles, self.styles, strict=True)):
            suffix = f": {name}" if len(self.titles) > 1 else ""
            x = actual[index]
            predicted = block.write_formula(
                f"Predicted{suffix}", formulas[index], values[index], style
            ).row_reference
            residual = t'IF(COUNT({x},{predicted})=2,{x}-{predicted},"")'
            block.write_formula(
                f"Residual{suffix}", residual, self.actual[index] - values[index], style
            )
