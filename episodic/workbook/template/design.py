"""The constants and fault messages of a template, which its formulas and its reader share."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints

MIN_ROWS = 10
# Close to an irrational number, so that the validation rows follow no period of the data.
VALIDATION_FRACTION = 0.145898
MAX_MAGNITUDE = 1e30  # the powers of much larger numbers overflow
MIN_RELATIVE_RANGE = 1e-12  # a column whose range is below this fraction of its mean is constant

# A later layer's penalty on a weight grows with the noise and with the number of weights:
# MIN_PENALTY + PENALTY_SCALE × strength × n_inputs ^ PENALTY_POWER × the previous scaled MSE.
MIN_PENALTY, PENALTY_SCALE, PENALTY_POWER = 0.001, 0.25, 1.5
RIDGE_STRENGTH, MAX_RIDGE_STRENGTH = 1, 1_000_000
PRODUCT_PENALTY_FACTOR = 30  # products are unbounded, so they extrapolate worst

STEP_SLOPE = 3
_STEP_POSITIONS = (0, -1, 1, -0.5, 0.5)  # z-scores, one for each layer after the first
LAYER_COUNT = 1 + len(_STEP_POSITIONS)
NEURON_COUNT = 8
_BIAS_SCALE, _OUTPUT_SCALE = 0.7, 0.5

FIRST_DATA_CELL = "A5"


class TemplateSize(NamedTuple):
    rows: int
    columns: int  # of inputs

    def list_default_headings(self) -> list[str]:
        return ["Target", *(f"Input {index + 1}" for index in range(self.columns))]


class Fault(StrEnum):
    """The conditions that stop the fit, in the order in which they are reported."""

    MOVED_CELLS = (
        "Data's cells were moved, or too many were deleted. Undo that, or use a fresh template."
    )
    NO_DATA = f"No data yet. Paste a table, with its headings, at {FIRST_DATA_CELL} on Data."
    TOO_MANY_COLUMNS = (
        "Too many columns: there is room for the target and {columns} more. Clear the cells to the "
        "right of the yellow area on Data."
    )
    TOO_MANY_ROWS = (
        "Too many rows: there is room for {rows:,}. Clear the cells below the yellow area on Data, "
        "or make a larger template."
    )
    NO_HEADINGS = (
        f"The blue row on Data is for headings, but {FIRST_DATA_CELL} holds a number. Paste the "
        "table with its headings, or one row lower."
    )
    REPEATED_HEADING = "Two columns on Data have the same heading. Rename or clear one of them."
    TOO_FEW_ROWS = (
        f"Too few rows: the fit needs {MIN_ROWS} with a number in column A on Data, the target."
    )
    HUGE_NUMBER = f"Data has a number beyond ±{MAX_MAGNITUDE:G}. Correct it, or use larger units."
    CONSTANT_TARGET = "The target is the same in every training row, so there is nothing to learn."
    NO_USABLE_INPUT = "No input has numbers that vary. See each column's status on Columns."
    BAD_RIDGE_STRENGTH = (
        f"The ridge strength on Summary must be a number from 0 to {MAX_RIDGE_STRENGTH:,}."
    )
    BAD_OVERRIDE = f"The override on Summary must be blank, or a layer from 1 to {LAYER_COUNT}."

    def format_message(self, size: TemplateSize) -> str:
        return self.format(**size._asdict())


class FixedWeights(NamedTuple):
    """The constants of a layer after the first, which are not fitted."""

    step_position: float
    # (n_neurons, 2 + n_inputs): bias, previous output, inputs. The last are divided by √n_inputs.
    neurons: Floats

    def select_inputs(self, indices: Ints) -> FixedWeights:
        return self._replace(neurons=self.neurons[:, np.r_[0, 1, 2 + indices]])


def draw_fixed_weights(number: int, column_count: int) -> FixedWeights:
    """Return those of layer `number`. An input's weights do not depend on `column_count`."""
    scales = np.r_[_BIAS_SCALE, _OUTPUT_SCALE, np.ones(column_count)]
    draws = np.random.default_rng(number).normal(size=(len(scales), NEURON_COUNT))
    return FixedWeights(_STEP_POSITIONS[number - 2], (draws.T * scales).round(2))


def count_validation_rows(row_count: int) -> int:
    return int(row_count * VALIDATION_FRACTION)
