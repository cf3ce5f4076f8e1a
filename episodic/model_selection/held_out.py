"""Predictions for held-out rows, from which every reported metric is computed."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.preprocessing.sampling import sample_spaced_rows


class EvaluationBasis(StrEnum):
    """The rows that a model was evaluated on, from the most reliable to the least."""

    TEST = auto()
    BACKTEST = auto()
    FOLDS = auto()
    VALIDATION = auto()
    TRAINING = auto()


class NaiveMethod(StrEnum):
    """The value that the naive baseline repeats."""

    AVERAGE = auto()  # or the commonest class
    LAST = auto()
    YEAR = auto()
    WEEK = auto()
    DAY = auto()
    CYCLE = auto()


class EvaluationProtocol(NamedTuple):
    """The details of an evaluation that its description needs."""

    naive: NaiveMethod = NaiveMethod.AVERAGE
    origins: int = 0  # the number of backtest origins
    horizon: int = 0  # in periods
    period: str = ""  # the name of the period, such as "month"
    groups: str = ""  # the column whose groups were new to the model
    scarcity: str = ""  # such as "14 rows of 'yes'", if too few to compare with the naive guess
    dominant_rows: str = ""  # the numbers of a few rows that make up most of the error
    suspects: str = ""  # the inputs that all but determine a target


class HeldOutPredictions(NamedTuple):
    """Each matrix has shape (n_outputs, n_rows), where an output is a target or a class."""

    rows: Ints  # indices into the dataset
    actual: Floats
    by_layer: Floats  # (n_layers, n_outputs, n_rows)
    model: Floats  # the selected layer's
    linear: Floats
    naive: Floats

    def select_layer(self, layer: int) -> HeldOutPredictions:
        return self._replace(model=self.by_layer[layer - 1])

    @property
    def candidates(self) -> tuple[Floats, Floats, Floats]:
        return self.model, self.linear, self.naive

    def take(self, indices: Ints | slice) -> HeldOutPredictions:
        return HeldOutPredictions._make(field[..., indices] for field in self)

    def sample_rows(self, count: int) -> HeldOutPredictions:
        return self.take(sample_spaced_rows(len(self.rows), count))


def concatenate_predictions(parts: Sequence[HeldOutPredictions]) -> HeldOutPredictions:
    return HeldOutPredictions._make(
        np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)
    )
