"""Sample weights."""

from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Mask
from episodic.data.parsing.cells import make_cell_error
from episodic.data.parsing.columns import ParseOptions, parse_table
from episodic.data.table import Kind, to_numeric
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import EpisodicError, Option
from episodic.formatting import format_count, quote_value

WEIGHT_RULE = "A weight is a number of 0 or more, and 0 leaves its row out"


def describe_zero_weights(row_count: int) -> Diagnostic:
    message = f"Left out: {format_count(row_count, 'row')} with a weight of 0."
    return Diagnostic("zero_weight_rows", message, Severity.NOTICE, {"row_count": row_count})


def read_weights(column: pd.Series[Any], is_labelled: Mask, options: ParseOptions) -> Floats:
    """Return the weights of the `is_labelled` rows, and NaN for the others."""
    name, cells = str(column.name), column[is_labelled]
    try:
        values = to_numeric(
            parse_table(cells.to_frame(), {name: Kind.NUMBER}, options).columns[name]
        )
    except EpisodicError as error:
        # Hints to treat the cell as a blank or a category do not apply to weights.
        hints = (hint for hint in error.hints if hint.option == Option.DECIMAL)
        raise EpisodicError(f"{error.problem} {WEIGHT_RULE}.", *hints) from None
    if (is_blank := np.isnan(values)).any():
        raise EpisodicError(
            f"Row {cells.index[is_blank][0]}, column {quote_value(name)}: the weight is blank. "
            f"{WEIGHT_RULE}. In all, {format_count(is_blank.sum(), 'row')} with a target must "
            f"be given one."
        )
    if (values < 0).any():
        raise make_cell_error(cells, values < 0, f"is negative. {WEIGHT_RULE}")
    weights = np.full(len(column), np.nan)
    weights[is_labelled] = values
    return weights


def normalize_weights(weights: Floats | None, row_count: int) -> Floats:
    """Return `weights` scaled to a mean of 1, or `row_count` ones if it is None."""
    return np.ones(row_count) if weights is None or not row_count else weights / weights.mean()


def are_proportional(first: pd.Series[Any], second: pd.Series[Any]) -> bool:
    """Return whether `first` and `second` give the same normalized weights."""
    a, b = (pd.to_numeric(x, errors="coerce").to_numpy(float, na_value=0) for x in (first, second))
    return first.equals(second) or np.allclose(a * b.sum(), b * a.sum(), atol=0) and bool(b.any())
