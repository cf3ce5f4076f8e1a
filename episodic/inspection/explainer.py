"""Shapley values of the inputs, relative to the typical row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Table, concatenate_tables
from episodic.inspection.shapley import ShapleyDesign, build_shapley_design
from episodic.model.cell_budget import MAX_UNGROUPED_INPUTS, PARTS_IF_WIDE

OTHER_INPUTS_LABEL = "other inputs"
EFFECT_TOLERANCE = 1e-12  # a change in the prediction, as a share of the target's size
_CHUNK_SIZE = 200


@dataclass(frozen=True)
class Explainer:
    parts: dict[str, list[str]]  # each part's name, and its inputs
    size: float  # of the predictions

    @classmethod
    def from_inputs(
        cls, inputs: Sequence[str], ranked: Callable[[], Sequence[str]], size: float
    ) -> Explainer:
        """Group minor inputs if there are many. `ranked` returns the most important first."""
        if len(inputs) <= MAX_UNGROUPED_INPUTS:
            return cls({name: [name] for name in inputs}, size)
        major = set(ranked()[: PARTS_IF_WIDE - 1])
        parts = {name: [name] for name in inputs if name in major}
        others = (
            OTHER_INPUTS_LABEL if OTHER_INPUTS_LABEL not in parts else f"({OTHER_INPUTS_LABEL})"
        )
        return cls(parts | {others: [name for name in inputs if name not in major]}, size)

    @property
    def design(self) -> ShapleyDesign:
        return build_shapley_design(len(self.parts))

    def build_coalition_rows(self, cases: Table, typical: Table) -> Table:
        """Return every coalition of each of `cases` with the `typical` row, case by case."""
        both, case_indexes = (
            concatenate_tables([typical, cases]),
            np.arange(len(cases))[:, None] + 1,
        )
        columns = {
            name: both.columns[name][(case_indexes * swapped).ravel()]
            for names, swapped in zip(self.parts.values(), self.design.swapped, strict=True)
            for name in names
        }
        return Table({name: columns[name] for name in cases.columns}, cases.kinds)

    def estimate_shapley_values(self, predicted: Floats) -> Floats:
        """Map predictions (n_coalitions, n_samples) to values (n_parts, n_samples).

        A part that changes no prediction gets exactly 0.
        """
        parts = range(len(self.parts))
        first, last = (
            [self.design.find_singleton_coalition(part, swapped) for part in parts]
            for swapped in (True, False)
        )
        changes = np.abs(predicted[first] - predicted[0]) + np.abs(predicted[last] - predicted[1])
        # Measured from the typical prediction, so that its size adds no rounding.
        estimates = self.design.weights @ (predicted - predicted[0])
        return np.where(changes > EFFECT_TOLERANCE * self.size, estimates, 0)

    def compute_effects(self, predicted: Floats) -> Floats:
        """Return the estimates, with the remainder distributed in proportion to their sizes."""
        estimates = self.estimate_shapley_values(predicted)
        sizes = np.abs(estimates)
        remainder = predicted[1] - predicted[0] - estimates.sum(axis=0)
        return estimates + remainder * sizes / np.where(sizes.any(axis=0), sizes.sum(axis=0), 1)

    def explain(self, cases: Table, typical: Table, predict: Callable[[Table], Floats]) -> Floats:
        """Return the typical prediction and the effects, of shape (1 + n_parts, n_samples)."""
        results = []
        for start in range(0, len(cases), _CHUNK_SIZE):
            chunk = cases[start : start + _CHUNK_SIZE]
            predicted = predict(self.build_coalition_rows(chunk, typical)).reshape(len(chunk), -1).T
            results.append(np.vstack([predicted[0], self.compute_effects(predicted)]))
        return np.hstack(results)
