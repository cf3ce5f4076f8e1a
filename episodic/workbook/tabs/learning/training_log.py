"""The interface between a learning tab and its trainer's log."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xlsxwriter.utility import xl_rowcol_to_cell

from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.model_selection.splits import Role
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.charts import ChartSeries
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.inputs import InputCells
from episodic.workbook.tabs.layer.weights import Titles
from episodic.workbook.targets.base import TargetCells
from episodic.workbook.targets.regression import RegressionCells


class Control(NamedTuple):
    name: Name
    label: str
    value: float | None
    hint: str
    lowest: float
    highest: float
    kind: str = "decimal"


class ControlCells(NamedTuple):
    """The cells above a log that its formulas read."""

    step_size: Area  # the learning rate or the step size
    global_bias: Area
    used: Area  # how many epochs or tries
    schedule: Area
    start: list[Area]  # in the order of the trainer's list of weights


class LogCells(NamedTuple):
    weights: Area  # a row for the start, and one after each update or try
    frozen_row: Formula  # a formula for the one to freeze, counted from 1
    title: str  # of the chart
    series: list[ChartSeries]
    right: int  # the first free column
    diverged: Formula | None = None  # a formula that gives 0 or 1


@dataclass
class TrainingLog(ABC):
    sheet: Sheet
    number: int
    inputs: InputCells
    feeds: list[Area]  # the layer's inputs, with a row for each case
    titles: Titles

    @abstractmethod
    def list_controls(self) -> tuple[Control, Control]:
        """Return the controls for the step size and for the number of epochs or tries."""

    @abstractmethod
    def describe_design(self) -> dict[str, str]:
        """Return the labelled settings that are built into the formulas."""

    @abstractmethod
    def describe_schedule(self) -> dict[str, float]:
        """Return three labelled numbers that the layout depends on."""

    @abstractmethod
    def describe_method(self) -> str:
        """Return a beginner's explanation of the training method."""

    @abstractmethod
    def describe_comparison(self, role: str) -> str:
        """Return text that relates the chart to the displayed MSE, which is on `role`'s rows."""

    @abstractmethod
    def write_log(self, top: int, controls: ControlCells) -> LogCells:
        """Write the log from row `top` down."""


class MseFactor(NamedTuple):
    """A multiplier that converts a squared error in network units to the displayed MSE's."""

    formula: Formula | None  # None for a factor of 1
    value: float

    def format_product(self, operand: Formula) -> Formula:
        """Return `operand`, which must not be a sum, multiplied by the factor."""
        return operand if self.formula is None else t"{operand}*{self.formula}"


def compute_mse_factors(cells: TargetCells, output_count: int) -> list[MseFactor]:
    """Return a factor per output. The displayed MSE is the mean of factor × squared error."""
    if not isinstance(cells, RegressionCells):
        return [
            MseFactor(t"{output_count}" if output_count > 1 else None, output_count)
        ] * output_count
    pairs = zip(cells.constants, cells.target.scales, strict=True)
    if output_count == 1:
        return [
            MseFactor(t"{constants['spread']}^2", scale.spread**2) for constants, scale in pairs
        ]
    return [
        MseFactor(
            t"{constants['spread']}^2/{constants['variance']}", scale.spread**2 / scale.variance
        )
        for constants, scale in pairs
    ]


def write_naive_mse(inputs: InputCells, sheet: Sheet, cell: Area, role: Role) -> float:
    """Write and return the live MSE, on `role`'s rows, of predicting the training rows' mean."""
    model, trace, terms, mses = inputs.model, inputs.model.traces[0], [], []
    assert model.contents.rows
    mask, learns = model.contents.rows.mask_role(model.target, role), inputs.learns.span
    flags = inputs.validating.span if role == Role.VALIDATION else learns
    factors = compute_mse_factors(inputs.target, inputs.encoded.width)
    for column, values, factor in zip(inputs.encoded.columns, trace.targets, factors, strict=True):
        x = column.span
        mean = t"(SUMPRODUCT({learns},{x})/SUM({learns}))"
        moments = t"(SUMPRODUCT({flags},{x},{x})-2*{mean}*SUMPRODUCT({flags},{x}))/SUM({flags})"
        terms.append(factor.format_product(t"({moments}+{mean}^2)"))
        with np.errstate(invalid="ignore"):  # no rows give NaN, as the formula gives ""
            deviations = values - values @ trace.learns / trace.learns.sum()
            mses.append(factor.value * (deviations**2 @ mask) / mask.sum())
    formula, mse = t'IFERROR(({join_formulas("+", terms)})/{len(terms)},"")', float(np.mean(mses))
    sheet.write_formula(cell, formula, mse, styles.FORMULA.with_error_format(model.layer_mses))
    return mse


def describe_units(cells: TargetCells) -> str:
    return f"The chart and the pink MSE are in the same units{cells.error_units}."


def add_scientific_format(sheet: Sheet, area: Area) -> None:
    """Display values of magnitude 10,000 or more in scientific notation."""
    first = xl_rowcol_to_cell(area.top, area.left)
    sheet.add_conditional_format(area, t"ABS({first})>=10000", styles.SCIENTIFIC)
