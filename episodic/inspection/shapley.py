"""Shapley values from a few coalitions, where the exact ones take all 2ⁿ.

A coalition takes some parts from one row and the rest from another. Predictions for the other
coalitions are interpolated by a kernel, and the estimate is the exact Shapley value of that
interpolation. It is a fixed weighted sum of the predictions, so a spreadsheet can compute it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Mask
from episodic.model.cell_budget import COALITIONS_PER_PLAYER

_KERNEL_CORRELATION = 0.8  # of the predictions for two mixtures that differ in one part
_CANDIDATES = 1500


class ShapleyDesign(NamedTuple):
    """Arrays of shape (n_parts, n_coalitions). Coalition 0 is empty, and coalition 1 is full."""

    swapped: Mask
    weights: Floats

    def find_singleton_coalition(self, part: int, swapped: bool) -> int:
        """Return the index of the coalition in which only `part` has the state `swapped`."""
        expected = (np.arange(len(self.swapped)) == part) == swapped
        return int((expected == self.swapped.T).all(axis=1).argmax())


@cache
def build_shapley_design(parts: int) -> ShapleyDesign:
    """Select coalitions greedily. Up to five `parts`, all are selected, so the values are exact."""
    rng, alone = np.random.default_rng(0), np.eye(parts, dtype=bool)
    required = _drop_duplicate_coalitions(
        np.vstack([alone[0] & False, alone[0] | True, alone, ~alone])
    )
    drawn = rng.random((_CANDIDATES, parts)) < rng.random((_CANDIDATES, 1))
    candidates = _drop_duplicate_coalitions(np.vstack([required, drawn, ~drawn]))
    tie_breaks = 1 + 1e-6 * rng.random(len(candidates))  # or rounding would choose among equals

    # Take the mixture that tells most about the Shapley values, given those already taken.
    covariances, variances = _compute_kernel_shapley_values(candidates), np.ones(len(candidates))
    factors, chosen = np.zeros((0, len(candidates))), list(range(len(required)))
    for iteration in range(min(COALITIONS_PER_PLAYER * parts, len(candidates))):
        if iteration == len(chosen):
            gains = tie_breaks * np.square(covariances).sum(axis=0) / variances.clip(1e-12)
            gains[chosen] = -1
            chosen.append(int(gains.argmax()))
        selected_index = chosen[iteration]
        factor = (
            _compute_kernel(candidates[[selected_index]], candidates)[0]
            - factors[:, selected_index] @ factors
        )
        factor /= np.sqrt(factor[selected_index])
        covariances -= np.outer(covariances[:, selected_index] / factor[selected_index], factor)
        variances -= factor**2
        factors = np.vstack([factors, factor])

    coalitions = candidates[chosen]
    weights = np.linalg.solve(
        _compute_kernel(coalitions, coalitions), _compute_kernel_shapley_values(coalitions).T
    )
    return ShapleyDesign(coalitions.T, weights.T)


def _drop_duplicate_coalitions(coalitions: Mask) -> Mask:
    return coalitions[np.sort(np.unique(coalitions, axis=0, return_index=True)[1])]


def _compute_kernel(first: Mask, second: Mask) -> Floats:
    return _KERNEL_CORRELATION ** (first[:, None] != second).sum(axis=2)


def _compute_kernel_shapley_values(coalitions: Mask) -> Floats:
    """Return the kernels' Shapley values (n_parts, n_coalitions), by Owen's integral."""
    nodes, weights = np.polynomial.legendre.leggauss(coalitions.shape[1] // 2 + 1)
    shares = (nodes[:, None, None] + 1) / 2
    on, off = (
        np.where(coalitions, 1, _KERNEL_CORRELATION),
        np.where(coalitions, _KERNEL_CORRELATION, 1),
    )
    factors = shares * on + (1 - shares) * off
    second = np.tensordot(weights / 2, factors.prod(axis=2, keepdims=True) / factors, axes=1)
    return ((on - off) * second).T
