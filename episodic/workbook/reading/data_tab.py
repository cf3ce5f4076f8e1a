"""Reads the Data tab as a training table, including rows that the user added."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Ints, Mask
from episodic.data.parsing.columns import ParseOptions
from episodic.data.table import format_cell
from episodic.errors import EpisodicError
from episodic.io.region import Region
from episodic.model.batches import Batch, get_auxiliary_columns, read_batch
from episodic.model.fitted import Model
from episodic.model_selection.splits import Role
from episodic.workbook.grid.area import Area
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.rows import parse_cell_grid, to_integers
from episodic.workbook.schema import Name

_METADATA_COLUMNS = 2  # Row and Role


@dataclass(frozen=True)
class DataTab:
    model: Model
    area: Area  # from the first row to the tab's last
    frame: pd.DataFrame  # the user's columns, indexed by the tab's row numbers
    numbers: Ints  # values of the Row column
    fitted: Mask  # the rows that the model was fitted with
    unused: Mask  # fitted rows that no longer have a role

    @classmethod
    def from_cells(cls, cells: CellReader, model: Model) -> DataTab:
        names = [*model.encoder.kinds, *get_auxiliary_columns(model)]
        area, cell_grid = Area("Data", 0, 0, 0), list[list[Any]]()
        if model.contents.rows:
            has_headings = Name.DATA_TABLE in cells
            area = (
                cells.get_area(Name.DATA_TABLE)[1:, :]
                if has_headings
                else cells.get_area(Name.DATA_ROWS)
            )
            area = replace(area, height=area.height + cells.get_area_below(area).height)
            cell_grid = cells.read_values(area)
        index = pd.RangeIndex(area.top + 1, area.bottom + 1)
        frame = pd.DataFrame([row[_METADATA_COLUMNS:] for row in cell_grid], index, dtype=object)
        frame = frame.reindex(columns=range(len(names))).set_axis(names, axis=1)

        numbers = to_integers([row[0] for row in cell_grid])
        roles = [role.label for role in Role]
        has_role = np.array([format_cell(row[1]).lower() in roles for row in cell_grid], dtype=bool)
        # Rows may have been sorted, inserted or copied, so identify them by number, not position.
        numbered = np.flatnonzero((numbers > 0) & ~pd.Index(numbers).duplicated())
        candidates = np.r_[
            numbered[np.argsort(numbers[numbered])], np.flatnonzero(has_role & (numbers <= 0))
        ]
        fitted = np.isin(np.arange(len(cell_grid)), candidates[: _count_written_rows(cells, model)])
        return cls(model, area, frame, numbers, fitted, fitted & ~has_role)

    @property
    def region(self) -> Region:
        """The user's columns, including the header row."""
        area = self.area
        cells = Region.from_bounds(
            area.top, area.left + _METADATA_COLUMNS, area.bottom, area.right - 1
        )
        return replace(cells, sheet=area.sheet)

    def read_fitted_rows(self) -> Batch:
        """Return the current values of the fitted rows, in the source table's order."""
        kinds = self.model.encoder.kinds | get_auxiliary_columns(self.model)
        table, _ = parse_cell_grid(self.frame[self.fitted].to_numpy().tolist(), kinds)
        numbers = self.numbers[self.fitted]
        rows = Batch(table, numbers, self.fitted[self.fitted], self.unused[self.fitted])
        return rows[np.argsort(numbers, kind="stable")]

    def read_added_rows(self) -> Batch:
        frame = self.frame[~self.fitted].dropna(how="all")
        if frame.empty:
            return self.read_fitted_rows()[:0]
        try:
            return read_batch(self.model, frame, ParseOptions(likely_decimal=None))
        except EpisodicError as error:
            raise EpisodicError(f"On the Data tab: {error.problem}") from None


def _count_written_rows(cells: CellReader, model: Model) -> int:
    if Name.ROWS_SHOWN in cells:
        return int(cells.read_number(cells.get_area(Name.ROWS_SHOWN)[0, :]))
    return sum(model.report.split.counts)
