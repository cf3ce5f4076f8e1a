"""The interface between the tabs and a target of any kind."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from episodic.arrays import Floats
from episodic.data.table import Table
from episodic.expressions.cell_formulas import Formula
from episodic.expressions.nodes import Expression
from episodic.model.fitted import Model
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.styles import Style
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.schema import Name


class OutputColumn(NamedTuple):
    """A result column that is displayed on Predict."""

    title: Any
    cells: Area
    values: Any
    style: Style


class TargetCells(ABC):
    """A target's constants on Inputs, and the formulas that use them."""

    name: ClassVar[Name]  # the defined name of the constants, which identifies the target type
    error_title = "Squared error"
    error_units = ""
    output_title: ClassVar[str]  # the header of a column that identifies an output
    output_column_count: int
    titles: list[str]  # of the predictions
    styles: list[Style]
    variance: Formula  # the MSE of predicting the mean
    primary_index = 0  # the prediction displayed by default
    complete: Formula  # the condition that a row of Data has its targets; `write_actual` sets it

    @abstractmethod
    def __init__(self, block: Block, model: Model) -> None:
        """Write the constants in the gap below the block's headings."""

    @classmethod
    @abstractmethod
    def read_target(cls, cells: CellReader) -> Any:
        """Return the target that the workbook's constants describe."""

    @abstractmethod
    def write_actual(self, block: Block, actual: Sequence[Expression], table: Table) -> None:
        """Write the actual values, and set `complete`. `actual` refers to Data's target columns."""

    @abstractmethod
    def write_encoded(self, block: Block, values: Floats) -> Area:
        """Write Data's targets in network units; `values` has shape (n_outputs, n_rows)."""

    @abstractmethod
    def write_predictions(self, block: Block, outputs: Area, values: Floats) -> Area:
        """Write the predictions decoded from `outputs`, whose cached values are `values`."""

    @abstractmethod
    def format_error_formula(self, predictions: Area) -> Formula:
        """Return the formula for the squared error of one row of Data."""

    @abstractmethod
    def write_output_columns(
        self, block: Block, predictions: Area, values: Floats
    ) -> list[OutputColumn]:
        """Return the columns that Predict displays, writing any that `predictions` lacks."""

    @abstractmethod
    def write_results(
        self,
        block: Block,
        actual: Sequence[Expression],
        formulas: Sequence[Formula],
        values: Floats,
    ) -> None:
        """Write the predictions that `formulas` compute beside the targets on Data."""

    def write_estimates(self, block: Block, outputs: Area, values: Floats) -> Area:
        """Return the cells that training compares with the encoded targets."""
        return outputs
