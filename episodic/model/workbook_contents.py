"""The rows that a workbook displays. No metric and no selection depends on them."""

from dataclasses import dataclass, replace

import numpy as np

from episodic.arrays import Floats, Ints, Mask
from episodic.data.dataset import Dataset, UnlabelledRows
from episodic.data.table import Table
from episodic.forecasting.horizon import ForecastPanel, build_forecast_panel
from episodic.model.limits import PREDICT_ROWS
from episodic.model_selection.splits import Role
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.targets import Target

MIN_DISPLAYED_ROWS = 60
_MAX_LEDGER_ROWS = 50_000


@dataclass(frozen=True)
class DataRows:
    """The rows on Data."""

    numbers: Ints  # the row numbers in the source table
    inputs: Table
    targets: Table
    roles: Ints
    weights: Floats | None = None  # as given, or as edited since

    def mask_role(self, target: Target, role: Role) -> Mask:
        """Return the mask of the rows that have `role` and a target."""
        return (self.roles == role) & has_target(target, self.targets)


@dataclass(frozen=True)
class WorkbookContents:
    rows: DataRows | None  # None in a workbook without data
    live_roles: tuple[Role, ...]  # those whose rows are all on Data, so that their MSEs can be live
    unlabelled: UnlabelledRows
    unlabelled_counts: tuple[int, int]  # on Predict, and in the source table
    focus_case: int = 1  # the Predict row that is explained
    panel: ForecastPanel | None = None  # of a model that forecasts
    ledger: Table | None = None  # the daily totals of a resampled table

    def strip_row_data(self, encoder: Encoder, horizon: int) -> WorkbookContents:
        """Return contents with only the future rows that `horizon` generated."""
        panel, cases = None, self.unlabelled.inputs[:0]
        if self.panel and horizon:
            panel, cases = self.panel.strip_row_data(encoder, self.unlabelled.inputs)
        return WorkbookContents(
            None, (), UnlabelledRows(np.zeros(len(cases), dtype=int), cases), (0, 0), panel=panel
        )

    def add_forecast(self, data: Dataset, future_rows: UnlabelledRows) -> WorkbookContents:
        cases = self.unlabelled + future_rows if len(future_rows) else self.unlabelled
        panel = build_forecast_panel(data, cases.inputs)
        ledger = data.ledger if len(data.ledger or ()) <= _MAX_LEDGER_ROWS else None
        return replace(self, unlabelled=cases, panel=panel, ledger=ledger)


def has_target(target: Target, targets: Table) -> Mask:
    """Return the mask of rows with a value for every target, or with a known class."""
    actual = target.extract_values(targets)
    return ~np.isnan(target.compute_squared_errors(actual, actual))


def build_contents(
    data: Dataset, roles: Ints, indices: Ints, unlabelled_count: int
) -> WorkbookContents:
    subset = data[indices]
    rows = DataRows(subset.numbers, subset.inputs, subset.targets, roles[indices], subset.weights)
    live_roles = [role for role in Role if 0 < (roles == role).sum() == (rows.roles == role).sum()]
    return WorkbookContents(
        rows,
        tuple(live_roles),
        data.unlabelled[:unlabelled_count],
        (unlabelled_count, len(data.unlabelled)),
    )


def sample_contents(
    capacity: int, data: Dataset, roles: Ints, rng: np.random.Generator
) -> WorkbookContents:
    """Return every validation row, and a sample of the others up to `capacity` rows in all."""
    training, validation, test = (np.flatnonzero(roles == role) for role in Role)
    capacity = max(capacity - len(validation), MIN_DISPLAYED_ROWS // 2)
    data_row_count = min(len(training) + len(test), max(capacity, MIN_DISPLAYED_ROWS) // 2)
    unlabelled_count = min(len(data.unlabelled), PREDICT_ROWS + capacity - data_row_count)
    capacity -= max(unlabelled_count - PREDICT_ROWS, 0)
    test = rng.permutation(test)[: max(capacity // 2, capacity - len(training))]
    training = rng.permutation(training)[: capacity - len(test)]
    return build_contents(data, roles, np.sort(np.r_[training, validation, test]), unlabelled_count)
