"""The cells of a classification target."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from episodic.arrays import Floats, Objects
from episodic.data.table import Table, format_cell
from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.expressions.functions import TO_TEXT
from episodic.expressions.nodes import Expression, Reference
from episodic.model.fitted import Model
from episodic.network.links import Logistic, Softmax
from episodic.preprocessing.classification_target import ClassificationTarget
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import WatchKind
from episodic.workbook.grid.styles import Style
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.schema import Name
from episodic.workbook.targets.base import OutputColumn, TargetCells


class ClassificationCells(TargetCells):
    name = Name.TARGET_CLASSES
    error_units = " (of the probabilities: the Brier score)"
    output_title = "Its class"

    def __init__(self, block: Block, model: Model) -> None:
        target, cut_off = cast(ClassificationTarget, model.target), model.predictor.cut_off
        self.target, self.cut_off, sheet, top = target, cut_off, block.sheet, block.header_row + 1
        self.titles = [f"P({name})" for name in target.predicted_names]
        self.output_column_count = 1 + len(self.titles)
        self.styles = [styles.SHARE] * len(self.titles)
        self.primary_index, self.variance = int(target.is_binary), t"{target.variance}"
        # Booleans are spelled out, since engines disagree on whether TRUE is 1.
        self.cell_labels: list[Any] = [
            format_cell(label) if isinstance(label, bool) else label for label in target.labels
        ]
        labels = sheet.get_area(top, block.reserve_columns(["Target"], styles.HEADER.left).left, 2)
        sheet.write_values(labels, ["From column", "Class"], styles.LABEL)
        self.columns = block.reserve_columns([indicator.title for indicator in target.indicators])
        area = sheet.names[self.name] = sheet.get_area(
            top, self.columns.left, 2, self.columns.width
        )
        sheet.write_parameters(area[0, :], target.names[0], styles.MUTED, WatchKind.FIXED)
        self.labels = sheet.write_parameters(
            area[1, :], self.cell_labels, styles.CONSTANT, WatchKind.LABELS
        )

    @classmethod
    def read_target(cls, cells: CellReader) -> ClassificationTarget:
        names, labels = cells.read_values(cells.get_area(cls.name))
        return ClassificationTarget(
            (format_cell(names[0]),),
            (False, True) if labels == ["FALSE", "TRUE"] else tuple(labels),
        )

    def write_actual(self, block: Block, actual: Sequence[Expression], table: Table) -> None:
        """Fill `columns` with the one-hot encoding of each row's class."""
        self.actual = self.target.extract_values(table)
        self.complete = t"SUM({self.columns.row_reference})>0"
        texts = table.columns[self.target.names[0]].to_array()  # type: ignore[union-attr]
        text = block.write_formula("Class", TO_TEXT(actual[0]), texts, styles.FORMULA)
        for indicator, cells, label, indicator_values in zip(
            self.target.indicators,
            self.columns.columns,
            self.labels.columns,
            self.actual,
            strict=True,
        ):
            formula = indicator.build_expression(text.row_reference, {"category": TO_TEXT(label)})
            block.fill_column(cells, formula, indicator_values, styles.FORMULA)

    def write_encoded(self, block: Block, values: Floats) -> Area:
        return self.columns[:, self.target.is_binary :]

    def write_predictions(self, block: Block, outputs: Area, values: Floats) -> Area:
        link = self.target.link
        if isinstance(link, Softmax):
            # When it calculates in threads, LibreOffice may take stale values from a range here.
            references = [column.row_reference for column in outputs.columns]
            odds = block.write_formulas(
                [f"Odds of {name}" for name in self.target.output_names],
                [link.build_odds_expression(output, references) for output in references],
                link.compute_odds(values),
                styles.ACTIVATION,
            )
            formulas = [
                link.build_probability_expression(column.row_reference, odds.row_reference)
                for column in odds.columns
            ]
        else:
            formulas = Logistic.build_probability_expressions(outputs.row_reference)
        return block.write_formulas(
            self.titles, formulas, self.target.predict(values), styles.SHARE
        )

    def write_estimates(self, block: Block, outputs: Area, values: Floats) -> Area:
        return self.write_predictions(block, outputs, values)[:, self.target.is_binary :]

    def format_error_formula(self, predictions: Area) -> Formula:
        pairs = zip(predictions.columns, self.columns.columns, strict=True)
        squares = [t"({p.row_reference}-{a.row_reference})^2" for p, a in pairs]
        total = join_formulas("+", squares[self.target.is_binary :])
        return t'IF({self.complete},{total},"")'

    def write_output_columns(
        self, block: Block, predictions: Area, values: Floats
    ) -> list[OutputColumn]:
        label = self._write_label(
            block, block.reserve_columns(["Class"]), predictions, values, styles.FORMULA
        )
        column_styles = [styles.SHARE] * len(self.titles)
        return [
            OutputColumn(self.target.names[0], label, self._predict_labels(values), styles.RESULT),
            *map(OutputColumn, self.titles, predictions.columns, values, column_styles),
        ]

    def write_results(
        self,
        block: Block,
        actual: Sequence[Expression],
        formulas: Sequence[Formula],
        values: Floats,
    ) -> None:
        label = block.reserve_columns(["Predicted"])
        probabilities = block.write_formulas(self.titles, formulas, values, styles.SHARE)
        self._write_label(block, label, probabilities, values, styles.FORMULA)

    def _write_label(
        self, block: Block, cells: Area, probabilities: Area, values: Floats, style: Style
    ) -> Area:
        row = probabilities.row_reference
        label = self.target.build_label_expression(
            self.labels, row, probabilities[:, 1].row_reference, Reference(Name.CUT_OFF)
        )
        formula = t'IF(COUNT({row})=0,"",{label})'
        block.sheet.fit_width(cells.left, max(map(len, self.target.predicted_names)))
        return block.fill_column(cells, formula, self._predict_labels(values), style)

    def _predict_labels(self, values: Floats) -> Objects:
        indices = self.target.select_classes(values, self.cut_off)
        labels = np.array(self.cell_labels, dtype=object)[indices]
        return np.where(np.isnan(values[0]), "", labels)
