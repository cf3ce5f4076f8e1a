"""The interface of a splitter."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from episodic.arrays import Ints
from episodic.data.dataset import Dataset
from episodic.model_selection.backtests import Backtest
from episodic.model_selection.folds import iter_folds
from episodic.model_selection.splits import NO_ROLE, Split, SplitRecord


@dataclass(frozen=True)
class Splitter(ABC):
    data: Dataset
    method: str = "auto"  # the value of the `split` setting
    can_forecast: bool = False  # whether the model can have a forecast component

    surplus_role: ClassVar[int] = NO_ROLE  # of validation rows that exceed the workbook's capacity

    @abstractmethod
    def is_applicable(self) -> bool: ...

    @abstractmethod
    def rank_rows(self, rng: np.random.Generator, test_fraction: float = 0) -> Split:
        """Return the order in which the rows are held out."""

    def get_min_validation_fraction(self) -> float:
        """Return the fraction below which the workbook's capacity cannot reduce validation."""
        return 0

    def plan_folds(
        self, split: Split, rows: Ints, fold_count: int, test_fraction: float
    ) -> list[tuple[Ints, Ints]]:
        """Return the training and test rows of each cross-validation fold of `rows`."""
        return list(iter_folds(split, rows, fold_count))

    def plan_backtests(self, rows: Ints, horizon: int = 0) -> list[Backtest]:
        """Return the backtests within `rows`, from the latest origin to the earliest."""
        return []

    def build_record(self, counts: tuple[int, ...], fingerprint: int) -> SplitRecord:
        return SplitRecord(counts, by_time=False, time_column=None, fingerprint=fingerprint)
