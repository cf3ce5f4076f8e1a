"""Row roles, and the ranks from which they are assigned."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.dataset import Dataset
from episodic.data.table import Table, to_numeric

SPLITS = ("auto", "random", "time")
MIN_ROWS_TO_SPLIT = 30
NO_ROLE = -1  # an unused row, such as one whose role was cleared in the workbook
LAST_RANK = 1.0


class Role(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2

    @property
    def label(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Split:
    """The order in which rows are held out. Rows that must stay together share a rank."""

    ranks: Floats  # from 0, the first to be held out, to 1
    holds_out: bool = True  # False if there are too few distinct rows
    validation_ranks: Floats | None = None  # if validation rows are drawn within the groups

    def assign_roles(self, test: float, validation: float) -> Ints:
        """Return each row's role, given the `test` and `validation` fractions of all rows."""
        if not self.holds_out:
            return np.full(len(self.ranks), Role.TRAINING)
        # However large the first group or period is, it is held out.
        is_test = self.ranks < test
        if test and not is_test.any():
            is_test = self.ranks == self.ranks.min(initial=LAST_RANK - 1e-9)
        first_rank = self.ranks[~is_test].min(initial=LAST_RANK - 1e-9)
        is_validation = (self.ranks < test + validation) | (
            (self.ranks == first_rank) & (validation > 0)
        )
        if self.validation_ranks is not None:
            is_validation = self.validation_ranks < validation / (1 - test)
        return np.select([is_test, is_validation], [Role.TEST, Role.VALIDATION], Role.TRAINING)


@dataclass(frozen=True)
class SplitRecord:
    """The description of a split that a workbook stores."""

    counts: tuple[int, ...]  # the number of rows in each role
    by_time: bool
    time_column: str | None
    fingerprint: int | None  # of the validation rows' targets, to recognise the same split again
    latest_train: bool = False  # whether validation rows are earlier periods of a time series
    groups: str | None = None  # the name of the group column

    @property
    def roles(self) -> list[Role]:
        return [role for role in Role if self.counts[role]]

    @property
    def selection_role(self) -> Role:
        return Role.VALIDATION if self.counts[Role.VALIDATION] else Role.TRAINING

    @property
    def compared_roles(self) -> list[Role]:
        """The roles whose MSEs are displayed for each layer."""
        return [role for role in self.roles if role != Role.TEST]


def has_enough_distinct_rows(duplicate_groups: Ints) -> bool:
    return bool(duplicate_groups.max() + 1 >= MIN_ROWS_TO_SPLIT)


def compute_holdout_ranks(groups: Ints, priority: Floats, strata: Ints) -> Floats:
    """Return each row's rank: the midpoint of its group within its stratum, from 0 to 1.

    Groups are ordered by the `priority` of their first row. The last of a stratum always trains.
    """
    first_rows = np.unique(groups, return_index=True)[1]
    sizes, strata = np.bincount(groups), strata[first_rows]
    order = np.argsort(priority[first_rows], kind="stable")
    ranks = np.ones(len(sizes))
    for stratum in np.unique(strata):
        members = order[strata[order] == stratum]
        ends = np.cumsum(sizes[members])
        midpoints = (ends - sizes[members] / 2) / ends[-1]
        ranks[members[:-1]] = midpoints[:-1]
    return ranks[groups]


def group_duplicates(data: Dataset) -> Ints:
    """Return a group index for each row, which its duplicates share."""
    input_hashes, target_hashes = _hash_rows(data.inputs), _hash_rows(data.targets)
    groups = pd.factorize(input_hashes * 31 + target_hashes)[0]
    if groups.max() + 1 < len(groups) / 2 and len(np.unique(target_hashes)) <= 20:
        # Where the same inputs recur with different targets, equal rows are separate observations.
        # Grouping them would hold out every "yes" of an input while its "no" rows train.
        distinct_targets = pd.Series(target_hashes).groupby(input_hashes).transform("nunique")
        if (distinct_targets > 1).mean() > 0.5:
            return np.arange(len(groups))
    return groups


def _hash_rows(table: Table) -> Ints:
    combined = np.zeros(len(table), dtype=np.uint64)
    for values in table.columns.values():
        combined = combined * np.uint64(1_000_003) + pd.util.hash_array(to_numeric(values) + 0.0)
    return combined
