"""Intervals: the constants and formulas of the prediction intervals."""

from collections.abc import Mapping

import numpy as np

from episodic.data.table import Kind, Table
from episodic.expressions.functions import INDEX, SUM
from episodic.expressions.nodes import Constants, Expression, Literal, Reference, build_operation
from episodic.uncertainty.extrapolation import (
    build_level_factor_expression,
    build_margin_expression,
    get_level_factor,
    sum_margins,
)
from episodic.uncertainty.intervals import (
    LEVELS,
    Intervals,
    build_level_index_expression,
    find_level_index,
)
from episodic.uncertainty.residual_scale import ResidualScaleModel
from episodic.uncertainty.variance_inflation import VarianceInflation
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import FormulaHeader, Sheet, WatchKind
from episodic.workbook.schema import ENDS, Name
from episodic.workbook.tabs.layer.forward_pass import ForwardPassCells, NetworkCells
from episodic.workbook.tabs.raw_columns import choose_raw_format
from episodic.workbook.targets.base import OutputColumn
from episodic.workbook.targets.regression import RegressionCells

LINE = ("knots", "heights", "slopes")  # fields of ResidualScaleModel, as are BOUNDS
BOUNDS = ("least", "most")
_MARGIN_TITLES = ["Lowest", "Highest", "Scale below", "Power below", "Scale above", "Power above"]
_MARGINS_PER_CELL = 16  # a formula is limited to 8,192 characters


class IntervalsTab:
    def __init__(self, network: NetworkCells) -> None:
        self.model, target = network.model, network.inputs.target
        assert isinstance(target, RegressionCells)
        self.inputs = network.inputs
        self.target, self.intervals = target, self.model.predictor.intervals
        self.sheet = Sheet(
            "Intervals",
            "Intervals",
            "Each end of an interval is the prediction plus a multiple of the error to expect for "
            "that case. Set the level on Summary.",
        )
        page = Page(self.sheet)
        in_use = page.add_table(
            "Multiples in use, for the output layer and the level", len(self.intervals)
        )
        self.residual_scales = [
            self._write_residual_scale(page, index) for index in range(len(self.intervals))
        ]
        for index, intervals in enumerate(self.intervals):
            self._write_variance_inflation(page, index, intervals.widening)
            self._write_margin_constants(page, index)
        self.multipliers = self._write_multipliers(page, in_use)

    def _write_residual_scale(self, page: Page, index: int) -> Constants:
        sheet, size, name = (self.sheet, self.intervals[index].size, self.target.titles[index])
        block = page.add_table(
            f"The logarithm of the error to expect in {name}: a weight for each input…", 1
        )
        block.write_labels("", "Weight")
        titles = [feature.title for feature in self.model.encoder.features]
        weights = sheet.write_parameters(block.reserve_columns(titles), size.weights, styles.WEIGHT)
        block = page.add_table("…plus a line that follows the prediction", len(size.knots))
        line = block.reserve_columns(["From this prediction", "Height", "Slope"])
        sheet.write_parameters(
            line, np.transpose([getattr(size, part) for part in LINE]), styles.CONSTANT
        )
        bounds = page.write_pairs(
            None, {"At least": size.least, "At most": size.most}, styles.WEIGHT
        )
        sheet.watch_cells(WatchKind.NUMBERS, bounds, [size.least, size.most])
        parts = {"weights": weights, "line": line, "bounds": bounds}
        sheet.names |= {_format_name(part, index): area for part, area in parts.items()}
        cells = [weights, *line.columns, *bounds.rows]
        return dict(zip(["weights", *LINE, *BOUNDS], cells, strict=True))

    def _write_variance_inflation(
        self, page: Page, index: int, inflation: VarianceInflation
    ) -> None:
        sheet, name = self.sheet, self.target.titles[index]
        if inflation.unknown:
            heading = f"What an unknown category adds to the variance of the error in {name}"
            block = page.add_table(heading, len(inflation.unknown))
            columns = block.reserve_columns(["Column"], styles.HEADER.left)
            sheet.write_parameters(columns, list(inflation.unknown), styles.LABEL, WatchKind.FIXED)
            extras = block.reserve_columns(["Share added"])
            sheet.write_parameters(extras, list(inflation.unknown.values()), styles.CONSTANT)
            sheet.names[_format_name("unknown", index)] = columns.extend_to(extras)
        if inflation.time:
            kind = self.model.encoder.kinds[inflation.time]
            block = page.add_table(f"What time adds to the variance of the error in {name}", 1)
            column = block.reserve_columns(["Column"], styles.HEADER.left)
            start, growth = block.reserve_columns(
                ["After", "Share a day" if kind == Kind.DATE else "Share a unit"]
            ).columns
            sheet.write_parameters(column, inflation.time, styles.LABEL, WatchKind.FIXED)
            sheet.write_parameters(
                start, inflation.start, styles.CONSTANT.with_number_format(choose_raw_format(kind))
            )
            sheet.write_parameters(growth, inflation.growth, styles.CONSTANT)
            sheet.names[_format_name("time", index)] = column.extend_to(growth)

    def _write_margin_constants(self, page: Page, index: int) -> None:
        if not (margins := self.intervals[index].margins):
            return
        heading = (
            f"Margin in {self.target.titles[index]} for an input out of range: "
            "scale × ((1 + distance ÷ range) ^ power − 1)"
        )
        sheet, block = self.sheet, page.add_table(heading, len(margins))
        names = block.reserve_columns(["Column"], styles.HEADER.left)
        constants = block.reserve_columns(_MARGIN_TITLES)
        sheet.write_parameters(
            names, [margin.column for margin in margins], styles.LABEL, WatchKind.FIXED
        )
        sheet.write_parameters(constants, [margin[1:] for margin in margins], styles.CONSTANT)
        sheet.names[_format_name("margins", index)] = names.extend_to(constants)

    def _write_margin(
        self, block: Block, index: int, cells: Mapping[str, Expression], table: Table
    ) -> Expression | None:
        """Write a row's margin for inputs out of range, and return its formula at the level."""
        if not (margins := self.intervals[index].margins):
            return None
        constants = self.sheet.names[_format_name("margins", index)][:, 1:].rows
        terms = [
            build_margin_expression(cells[margin.column], row.columns)
            for margin, row in zip(margins, constants, strict=True)
        ]
        batches = [
            slice(start, start + _MARGINS_PER_CELL)
            for start in range(0, len(terms), _MARGINS_PER_CELL)
        ]
        area = block.write_formulas(
            [f"Out-of-range margin in {self.target.titles[index]}"] * len(batches),
            [build_operation("+", *terms[batch]) for batch in batches],
            [sum_margins(margins[batch], table) for batch in batches],
            self.target.styles[index],
        )
        return self.multipliers[index, 2] * SUM(area.row_reference)

    def _write_factor(
        self,
        block: Block,
        index: int,
        cells: Mapping[str, Expression],
        features: Area,
        table: Table,
    ) -> Expression:
        """Write a column per variance inflation term; return the residual scale's multiplier."""
        inflation, names = self.intervals[index].widening, self.sheet.names
        titled_terms = inflation.build_term_expressions(
            cells,
            lambda name: self.inputs.format_known_condition(name, cells[name], features),
            names[_format_name("unknown", index)][:, 1].rows if inflation.unknown else [],
            names[_format_name("time", index)][:, 1:].columns if inflation.time else [],
        )
        if not titled_terms:
            return Literal(1)
        titles, terms = map(list, zip(*titled_terms, strict=True))
        values = inflation.compute_terms(self.model.encoder, table)
        return VarianceInflation.build_expression(
            block.write_formulas(titles, terms, values, styles.ACTIVATION).row_reference
        )

    def _write_multipliers(self, page: Page, in_use: Block) -> Area:
        """Write the multipliers of every layer and level.

        Return those in use: a row per target, with columns for the low end, high end and margin.
        """
        sheet, layer = self.sheet, self.model.output_layer
        block = page.add_table(
            "Multiples by level, from held-out rows. Empty where those are too few", len(LEVELS)
        )
        levels = sheet.write_parameters(
            block.reserve_columns(["Level"]),
            LEVELS,
            styles.MUTED.with_number_format("0.0%"),
            WatchKind.FIXED,
        )
        position = build_level_index_expression(Reference(Name.INTERVAL_LEVEL), levels)
        in_use.write_labels("Target", self.target.titles)
        selected = in_use.reserve_columns(["Low", "High", "Of the margin"])
        level_index = find_level_index(self.model.predictor.level)
        factor = build_level_factor_expression(INDEX(levels, position))
        for index, (name, intervals) in enumerate(
            zip(self.target.titles, self.intervals, strict=True)
        ):
            sheet.write_formula(
                selected[index, 2],
                t'IFERROR({factor},"")',
                get_level_factor(LEVELS[level_index]),
                styles.ACTIVATION,
            )
            for end, cell in zip(ENDS, selected[index, :2].columns, strict=True):
                values = getattr(intervals, end)
                area = block.reserve_columns(
                    [f"{name}: L{k + 1} {end[:-1]}" for k in range(len(values))]
                )
                sheet.names[_format_name(end, index)] = sheet.write_parameters(
                    area, values.T, styles.WEIGHT
                )
                lookup = t"INDEX({area},{position},{Name.OUTPUT_LAYER})"
                value = values[layer - 1, level_index] if layer else np.nan
                sheet.write_formula(
                    cell, t'IF(ISNUMBER({lookup}),{lookup},"")', value, styles.ACTIVATION
                )
        return selected

    def write_bounds(
        self,
        block: Block,
        forward_pass: ForwardPassCells,
        cells: Mapping[str, Expression],
        table: Table,
    ) -> list[OutputColumn]:
        level, outputs = self.model.predictor.level, []
        for index, (intervals, scale) in enumerate(
            zip(self.intervals, self.target.target.scales, strict=True)
        ):
            prediction, features = (
                forward_pass.predictions[:, index].row_reference,
                forward_pass.feature_values,
            )
            predicted, style = (forward_pass.predicted[index], self.target.styles[index])
            formula = ResidualScaleModel.build_expression(
                forward_pass.features.row_reference, prediction, self.residual_scales[index]
            )
            formula *= self._write_factor(block, index, cells, forward_pass.features, table)
            inflation_factors = intervals.widening.apply(self.model.encoder, table)
            sizes = intervals.size.apply(features, predicted) * inflation_factors
            size = block.write_formula(f"Error to expect in {scale.name}", formula, sizes, style)
            layer = self.model.output_layer or 1
            margin = self._write_margin(block, index, cells, table)
            margin_values = sum_margins(intervals.margins, table)
            ends = intervals.compute_bounds(
                scale, features, predicted, layer, level, inflation_factors, margin_values
            )
            multipliers = self.multipliers[index, :2].columns
            formulas = Intervals.build_end_expressions(
                prediction, size.row_reference, multipliers, margin, self.target.constants[index]
            )
            for side, multiplier, end, values in zip(
                ("low", "high"), multipliers, formulas, ends, strict=True
            ):
                area = block.write_formula(
                    f"{side.title()} {scale.name}",
                    t'IF(ISNUMBER({multiplier}),{end},"")',
                    values,
                    style,
                )
                outputs.append(OutputColumn(self._build_header(index, side), area, values, style))
        return outputs

    def _build_header(self, index: int, side: str) -> FormulaHeader:
        formula = t'100*N({Name.INTERVAL_LEVEL})&"% {side}"'
        value = f"{100 * self.model.predictor.level:.12g}% {side}"
        if len(self.intervals) > 1:
            return FormulaHeader(
                t'{self.target.name_cells[0, index]}&": "&{formula}',
                f"{self.target.titles[index]}: {value}",
            )
        return FormulaHeader(formula, value)


def _format_name(part: str, target_index: int) -> str:
    """Return the defined name of `part` of the intervals of the target at `target_index`."""
    return Name.INTERVAL.with_suffix(part, target_index + 1)
