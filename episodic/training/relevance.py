"""An initial estimate of each input's relevance to the targets."""

from dataclasses import replace

import numpy as np

from episodic.arrays import Floats, Ints, Mask
from episodic.preprocessing.sampling import sample_spaced_rows
from episodic.training.gauss_newton import GaussNewton
from episodic.training.refinement import compute_safe_stds
from episodic.training.trainer import Episode

_SAMPLE_SIZE = 2000
_BINS = 8


def estimate_input_relevance(episode: Episode) -> Floats:
    """Return the fraction of the target variance that each input explains, shape (n_inputs,)."""
    rows = sample_spaced_rows(episode.inputs.shape[1], _SAMPLE_SIZE)
    inputs, targets = episode.inputs[:, rows], episode.targets[:, rows]
    # Measured on all rows, since a sample may miss a rare value. Classes share one unit, so that a
    # class of one row counts as one row.
    spreads: Floats | float = compute_safe_stds(episode.targets)[:, None]
    if episode.link.is_probabilistic:
        spreads = np.sqrt(episode.targets.var(axis=1).mean() or 1)
    bins = _assign_quantile_bins(inputs, episode.input_metadata.continuous)

    marginal_facts = episode.input_metadata._replace(
        relevance=_compute_explained_variance(bins, targets / spreads)
    )
    marginal_facts = marginal_facts._replace(directions=0 * marginal_facts.directions)
    linear = (
        GaussNewton(neurons=0, steps=8).train(replace(episode, input_metadata=marginal_facts)).layer
    )

    residuals = (targets - episode.link.apply(linear.forward(inputs).outputs)) / spreads
    slopes = linear.weights / spreads
    if episode.link.is_probabilistic:  # from log odds to probabilities
        slopes *= episode.targets.var(axis=1, keepdims=True)
    linear_effects = np.mean(slopes**2, axis=0) * inputs.var(axis=1)
    # A pure interaction changes the magnitude of the residuals, not their mean.
    nonlinear_effects = _compute_explained_variance(
        bins, residuals
    ) + 1.5 * _compute_explained_variance(bins, np.abs(residuals))
    return linear_effects + nonlinear_effects + 1e-9


def _assign_quantile_bins(inputs: Floats, continuous: Mask) -> Ints:
    """Return quantile bin indices, unique across inputs, of shape (n_inputs, n_samples)."""
    edges = np.sort(inputs[continuous], axis=1)[:, np.arange(1, _BINS) * inputs.shape[1] // _BINS]
    bins = (inputs > 0).astype(np.intp)
    bins[continuous] = (inputs[continuous, None] > edges[:, :, None]).sum(axis=1, dtype=np.int8)
    return bins + _BINS * np.arange(len(inputs))[:, None]


def _compute_explained_variance(bins: Ints, targets: Floats) -> Floats:
    """Return each input's between-bin variance minus its expectation under independence."""

    def sum_by_bin(values: Floats | None) -> Floats:
        return np.bincount(bins.ravel(), values, _BINS * len(bins)).reshape(-1, _BINS)

    counts, explained = sum_by_bin(None), np.zeros(len(bins))
    for target in targets - targets.mean(axis=1, keepdims=True):
        between_bins = (sum_by_bin(np.tile(target, len(bins))) ** 2 / np.maximum(counts, 1)).sum(
            axis=1
        )
        explained += between_bins - ((counts > 0).sum(axis=1) - 1) * target.var()
    return np.maximum(explained / targets.size, 0)
