"""Random splits in which the rows of a group are held out together."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.dataset import Dataset
from episodic.data.groups import Groups
from episodic.data.privacy import MIN_ROWS
from episodic.model_selection.folds import DEFAULT_FOLDS, MAX_ROWS_TO_FOLD
from episodic.model_selection.splits import (
    LAST_RANK,
    Split,
    SplitRecord,
    compute_holdout_ranks,
    group_duplicates,
    has_enough_distinct_rows,
)
from episodic.model_selection.splitters.random import RandomSplitter

_MIN_GROUPS_FOR_HOLDOUT = 500
_MIN_VALIDATION_GROUPS = 10


def has_few_groups(data: Dataset) -> bool:
    """Return whether a single holdout would have too few groups for a reliable error."""
    return data.groups is not None and data.groups.count < _MIN_GROUPS_FOR_HOLDOUT


class GroupSplitter(RandomSplitter):
    @property
    def groups(self) -> Groups:
        assert self.data.groups
        return self.data.groups

    def is_applicable(self) -> bool:
        return self.data.groups is not None

    def rank_rows(self, rng: np.random.Generator, test_fraction: float = 0) -> Split:
        groups, strata = self.groups.numbers, self.get_strata()
        if pd.Series(strata).groupby(groups).nunique().median() != 1:
            strata = np.zeros_like(strata)  # a typical group mixes classes
        return Split(
            compute_holdout_ranks(groups, rng.random(len(groups)), strata),
            has_enough_distinct_rows(group_duplicates(self.data)),
            _rank_within_groups(groups, rng) if self.data.has_group_input else None,
        )

    def get_min_validation_fraction(self) -> float:
        return 0 if self.data.has_group_input else _MIN_VALIDATION_GROUPS / self.groups.count

    def plan_folds(
        self, split: Split, rows: Ints, fold_count: int, test_fraction: float
    ) -> list[tuple[Ints, Ints]]:
        data = self.data
        if (has_few_groups(data) or data.has_group_input) and not test_fraction:
            fold_count = fold_count or DEFAULT_FOLDS
        folds = super().plan_folds(split, rows, fold_count, test_fraction)
        if data.has_group_input and len(data.inputs) >= MAX_ROWS_TO_FOLD:
            return folds[: math.ceil(fold_count * _MIN_GROUPS_FOR_HOLDOUT / self.groups.count)]
        return folds

    def build_record(self, counts: tuple[int, ...], fingerprint: int) -> SplitRecord:
        return replace(super().build_record(counts, fingerprint), groups=self.groups.name)


def _rank_within_groups(groups: Ints, rng: np.random.Generator) -> Floats:
    """Return random ranks under which each group keeps `MIN_ROWS` training rows."""
    priorities = pd.Series(rng.random(len(groups)))
    is_surplus = priorities.groupby(groups).rank() > MIN_ROWS
    ranks = np.full(len(groups), LAST_RANK)
    ranks[is_surplus] = (rng.permutation(is_surplus.sum()) + 0.5) / len(groups)
    return ranks
