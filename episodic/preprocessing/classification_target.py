"""A target of two or more classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from episodic.arrays import Floats, Ints, Objects
from episodic.data.privacy import MIN_ROWS
from episodic.data.table import Kind, Labels, Table, format_cell
from episodic.expressions.functions import ARGMAX, IF, INDEX, SIGN
from episodic.expressions.nodes import Expression
from episodic.network.layer import Layer
from episodic.network.links import Link, Logistic, Softmax
from episodic.preprocessing.features import IsCategory, build_indicators


@dataclass(frozen=True)
class ClassificationTarget:
    names: tuple[str]
    labels: tuple[Any, ...]  # text, numbers or booleans

    kind = Kind.CATEGORY
    is_log_scaled = False
    scales = ()  # of the targets that have intervals
    variance = size = 1.0

    @cached_property
    def link(self) -> Link:
        return Logistic() if self.is_binary else Softmax()

    @property
    def is_binary(self) -> bool:
        return len(self.labels) == 2

    @property
    def indicators(self) -> list[IsCategory]:
        return build_indicators(self.names[0], self.predicted_names)

    @property
    def predicted_names(self) -> list[str]:
        return [format_cell(label) for label in self.labels]

    @property
    def output_names(self) -> list[str]:
        return self.predicted_names[self.is_binary :]

    def find_rare_classes(self, table: Table) -> tuple[int, ...]:
        """Return the indices of the labels that have fewer than `MIN_ROWS` rows."""
        return tuple(np.flatnonzero(self.extract_values(table).sum(axis=1) < MIN_ROWS).tolist())

    def mask_labels(self, indices: Sequence[int]) -> ClassificationTarget:
        labels = list(self.labels)
        for number, index in enumerate(indices, start=1):
            labels[index] = f"(rare class {number})"
        return ClassificationTarget(self.names, tuple(labels))

    def extract_values(self, table: Table) -> Floats:
        labels = cast(Labels, table.columns[self.names[0]])
        return np.array([indicator.apply(labels) for indicator in self.indicators])

    def encode(self, actual: Floats) -> Floats:
        return actual[self.is_binary :]

    def predict(self, outputs: Floats) -> Floats:
        """Return probabilities with shape (n_classes, n_samples)."""
        estimates = self.link.apply(outputs)
        return np.vstack([1 - estimates, estimates]) if self.is_binary else estimates

    def correct_bias(self, layer: Layer, inputs: Floats, encoded: Floats, weights: Floats) -> Layer:
        """Return `layer` unchanged: the link's loss already calibrates the mean probability."""
        return layer

    def compute_squared_errors(self, predicted: Floats, actual: Floats) -> Floats:
        """Return each row's Brier score (of one class, if binary), or NaN for an unknown class."""
        squares = ((predicted - actual) ** 2).sum(axis=0) / (1 + self.is_binary)
        return np.where(actual.any(axis=0), squares, np.nan)

    def build_output_columns(self, predicted: Floats, cut_off: float) -> dict[str, Objects]:
        """Return the predicted label and each class's probability, by column title."""
        labels = np.array(self.labels, dtype=object)[self.select_classes(predicted, cut_off)]
        titles = (f"probability_{name}" for name in self.predicted_names)
        return {f"predicted_{self.names[0]}": labels} | dict(zip(titles, predicted, strict=True))

    def build_label_expression(
        self, labels: Expression, probabilities: Expression, second: Expression, cut_off: Expression
    ) -> Expression:
        """Return the expression for the label that `select_classes` selects."""
        return INDEX(labels, 1, self.build_index_expression(probabilities, second, cut_off))

    def build_index_expression(
        self, probabilities: Expression, second: Expression, cut_off: Expression
    ) -> Expression:
        """Return the expression for `select_classes` + 1. `second` is class 1's probability."""
        # IronCalc's <= takes tiny numbers as equal.
        return IF(SIGN(cut_off - second) < 1, 2, 1) if self.is_binary else ARGMAX(probabilities)

    def select_classes(self, predicted: Floats, cut_off: float) -> Ints:
        """Return each row's most probable class or, if binary, class 1 from `cut_off` upwards."""
        return (predicted[1] >= cut_off).astype(int) if self.is_binary else predicted.argmax(axis=0)
