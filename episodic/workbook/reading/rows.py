"""Reading the rows on Data and on Predict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from episodic.arrays import Floats, Ints, Mask
from episodic.data.dataset import UnlabelledRows
from episodic.data.sample_weights import WEIGHT_RULE
from episodic.data.table import Kind, Labels, Table, Values, format_cell, trim_spaces
from episodic.formatting import quote_value
from episodic.model.predictor import Predictor
from episodic.model.workbook_contents import DataRows, has_target
from episodic.model_selection.splits import NO_ROLE, Role
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.saved_book import ErrorValue
from episodic.workbook.reading.cells import CellReader


def read_data(
    cells: CellReader,
    area: Area,
    predictor: Predictor,
    selection_role: Role,
    added_rows: Sequence[list[Any]] = (),
    weight_column: str | None = None,
) -> DataRows:
    """Return Data's rows. `added_rows` are outside the formulas' ranges, and get no role."""
    target = predictor.target
    inputs, targets = predictor.encoder.kinds, dict.fromkeys(target.names, target.kind)
    kinds = [*inputs.values(), *targets.values()]
    if not area:
        raise cells.make_cell_error(
            area, "should start the rows, but all were deleted, so the model is broken"
        )
    names = [*inputs, *targets, *filter(None, [weight_column])]
    if area.width != 2 + len(names):
        raise cells.make_cell_error(area, "starts a table whose columns were added to or deleted")
    headings = area[0, 2:].shift_by(down=-1)
    if names != cells.read_texts(headings) and sorted(names) == sorted(cells.read_texts(headings)):
        raise cells.make_cell_error(
            headings, "starts columns whose order was changed, so the model is broken"
        )
    # As in the sheet, a row with an unknown role is excluded from every MSE.
    role_by_label = {role.label: role for role in Role}
    roles = [role_by_label.get(label.lower(), NO_ROLE) for label in cells.read_texts(area[:, 1])]
    if selection_role not in roles:
        raise cells.make_cell_error(
            area[:, 1],
            f"starts a column without a {selection_role.label} row, so the model is broken",
        )
    for column, kind in zip(area[:, 2:].columns, kinds, strict=False):
        if kind != Kind.CATEGORY:
            cells.read_numbers(column, np.nan)  # raises for text
    grid = cells.read_values(area)
    for row_index, row in enumerate(grid):
        for column_index, value in enumerate(row):
            if isinstance(value, ErrorValue):
                raise cells.make_cell_error(
                    area[row_index, column_index], f"holds {value}, so the model is broken"
                )
    grid += added_rows
    rows = DataRows(
        to_integers([row[0] for row in grid]),
        parse_cell_grid([row[2 : 2 + len(inputs)] for row in grid], inputs)[0],
        parse_cell_grid([row[2 + len(inputs) :] for row in grid], targets)[0],
        np.array(roles + [NO_ROLE] * len(added_rows)),
    )
    if weight_column is None:
        return rows
    counted = (rows.roles != NO_ROLE) & has_target(target, rows.targets)
    weights = _read_sample_weights(cells, area[:, -1], [row[-1] for row in grid], counted)
    if not weights[counted & (rows.roles == selection_role)].any():
        raise cells.make_cell_error(
            area[:, -1],
            f"starts weights that are 0 in every {selection_role.label} row, "
            "so the model is broken",
        )
    return replace(rows, weights=weights)


def _read_sample_weights(
    cells: CellReader, column: Area, values: list[Any], counted: Mask
) -> Floats:
    """Return the weights. As in the sheet, only rows in `counted` need a valid one."""
    weights = np.array([x if type(x) in (int, float) and x >= 0 else None for x in values], float)
    for row_index in np.flatnonzero(counted & np.isnan(weights)).tolist():
        problem = (
            "is blank"
            if values[row_index] is None
            else f"holds {quote_value(format_cell(values[row_index]))}"
        )
        raise cells.make_cell_error(
            column[row_index, 0], f"{problem}, so the model is broken. {WEIGHT_RULE}"
        )
    return weights


def read_unlabelled(
    grid: Sequence[Sequence[Any]], source_rows: Sequence[Any], kinds: Mapping[str, Kind]
) -> UnlabelledRows:
    """Return Predict's rows up to the last filled one. Rows that the sheet rejects become blank."""
    usable = parse_cell_grid(grid, kinds)[1]
    table = parse_cell_grid(
        [
            row if is_usable else [None] * len(kinds)
            for row, is_usable in zip(grid, usable, strict=True)
        ],
        kinds,
    )[0]
    row_count = int(np.flatnonzero(table.filled_rows).max(initial=-1)) + 1
    numbers = to_integers([*source_rows, *[None] * row_count][:row_count])
    return UnlabelledRows(numbers * table.filled_rows[:row_count], table[:row_count])


def parse_cell_grid(grid: Sequence[Sequence[Any]], kinds: Mapping[str, Kind]) -> tuple[Table, Mask]:
    """Return `grid` as a table, and a mask of rows with no error value or non-numeric number."""
    columns: dict[str, Values] = {}
    usable = np.array([not any(isinstance(x, ErrorValue) for x in row) for row in grid], dtype=bool)
    for index, (name, kind) in enumerate(kinds.items()):
        values = [row[index] for row in grid]
        if kind == Kind.CATEGORY:
            columns[name] = Labels.from_texts(map(format_cell, values))
        else:
            columns[name] = np.array(
                [None if isinstance(x, str) else x for x in values], dtype=float
            )
            usable &= np.array(
                [not (isinstance(x, str) and trim_spaces(x)) for x in values], dtype=bool
            )
    return Table(columns, dict(kinds)), usable


def to_integers(values: Sequence[Any]) -> Ints:
    return np.array([value if isinstance(value, int | float) else 0 for value in values], dtype=int)
