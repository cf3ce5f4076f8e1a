"""Random splits, stratified by class. Duplicate rows stay together."""

import numpy as np

from episodic.arrays import Ints
from episodic.data.table import Labels
from episodic.model_selection.splits import (
    Split,
    compute_holdout_ranks,
    group_duplicates,
    has_enough_distinct_rows,
)
from episodic.model_selection.splitters.base import Splitter


class RandomSplitter(Splitter):
    def is_applicable(self) -> bool:
        return True

    def rank_rows(self, rng: np.random.Generator, test_fraction: float = 0) -> Split:
        duplicates = group_duplicates(self.data)
        ranks = compute_holdout_ranks(duplicates, rng.random(len(duplicates)), self.get_strata())
        return Split(ranks, has_enough_distinct_rows(duplicates))

    def get_strata(self) -> Ints:
        """Return each row's class index, or zeros for regression."""
        target = next(iter(self.data.targets.columns.values()))
        if isinstance(target, Labels):
            return target.factorize_levels()[0]
        return np.zeros(len(target), dtype=int)
