"""Row sampling."""

import numpy as np

from episodic.arrays import Floats, Ints


def sample_spaced_rows(row_count: int, sample_size: int) -> Ints:
    """Return all row indices, or a random one from each of `sample_size` equal intervals.

    A fixed stride would alias with periodic data, such as alternating classes.
    """
    edges = np.linspace(0, row_count, min(row_count, sample_size) + 1).astype(int)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def sample_by_priority(
    weights: Floats, sample_size: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return at most `sample_size` row indices, and unbiased weights with a mean of 1.

    This is priority sampling (Duffield, Lund and Thorup, 2007).
    """
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argsort(-priorities, kind="stable")
    rows = np.sort(order[:sample_size])
    sample_weights = np.maximum(weights[rows], priorities[order[sample_size:]].max(initial=0))
    return rows, sample_weights / sample_weights.mean()


def resample_by_weight(weights: Floats, rng: np.random.Generator) -> Ints:
    """Return shuffled row indices by systematic resampling. `weights` has a mean of 1."""
    offsets = np.arange(len(weights)) + rng.random()
    return rng.permutation(np.cumsum(weights)[:-1].searchsorted(offsets, side="right"))
