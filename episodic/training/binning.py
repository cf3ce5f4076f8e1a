"""The trainable form of curves: one height per quantile bin of an input."""

import numpy as np
import scipy

from episodic.arrays import Floats, Ints
from episodic.data.privacy import MIN_ROWS
from episodic.network.curves import Curves
from episodic.training import hyperparameters

_SAMPLE_SIZE = 20_000


class BinnedCurves:
    """Up to two curves per source input, initialised as its rank and as a cosine of its rank.

    Heights are a smoothing matrix times the parameters, so one parameter moves adjacent bins.
    """

    def __init__(
        self, inputs: Floats, sources: Ints, count: int, bins: int, directions: Floats
    ) -> None:
        self.sources = sources[:count]
        self.owners = np.resize(
            np.arange(len(self.sources)),
            min(count, hyperparameters.CURVES_PER_INPUT * len(self.sources)),
        )
        self.owners.sort()
        self.directions = directions[self.sources[self.owners]]
        self.rising = np.flatnonzero(self.directions)
        self.knots: list[tuple[Ints, Floats]] = []
        self.slots = np.empty((inputs.shape[1], len(self.owners)), dtype=np.int32)
        for owner, source in enumerate(self.sources):
            sample_bins, used_bins, knots = _assign_bins(inputs[source], bins)
            self.knots.append((used_bins, knots))
            for curve in np.flatnonzero(self.owners == owner):
                self.slots[:, curve] = sample_bins + curve * bins

        grid = np.arange(bins) / bins
        kernel = np.exp(-np.abs(grid[:, None] - grid) / hyperparameters.SMOOTHING_BANDWIDTH)
        kernel = hyperparameters.SMOOTHING_GAIN * kernel / kernel.sum(axis=1, keepdims=True)
        kernel += hyperparameters.LOCAL_GAIN * np.eye(bins)
        self.smoothing = (kernel - kernel.mean(axis=1, keepdims=True)).astype(np.float32)
        first = np.diff(self.owners, prepend=-1)[:, None] > 0
        shapes = np.where(
            first,
            hyperparameters.INITIAL_LINEAR_SCALE * (grid - 0.5),
            hyperparameters.INITIAL_QUADRATIC_SCALE * np.cos(2 * np.pi * grid),
        )
        self.start = shapes.astype(np.float32)

    def compute_heights(self, parameters: Floats) -> Floats:
        """Return the heights for `parameters`; both have shape (n_curves, n_bins)."""
        return parameters @ self.smoothing + self.start

    def compute_gradient(self, slots: Ints, deltas: Floats) -> Floats:
        """Return the parameter gradient, given the `deltas` of the curve values in `slots`."""
        by_bin = np.bincount(slots.ravel(), deltas.ravel(), self.start.size).astype(np.float32)
        return by_bin.reshape(self.start.shape) @ self.smoothing.T

    def project_to_monotonic(self, parameters: Floats) -> None:
        """Project the curves of constrained inputs onto non-decreasing functions."""
        for curve, heights in zip(
            self.rising, self.compute_heights(parameters)[self.rising], strict=True
        ):
            self.start[curve] += scipy.optimize.isotonic_regression(heights).x - heights

    def freeze_curves(self, parameters: Floats) -> tuple[Curves, ...]:
        """Return piecewise-linear curves through the bin centres, one entry per source."""
        heights, curves = self.compute_heights(parameters).astype(float), []
        heights[self.rising] = np.maximum.accumulate(heights[self.rising], axis=1)  # for rounding
        for owner, (source, (used_bins, knots)) in enumerate(
            zip(self.sources, self.knots, strict=True)
        ):
            # Knots that nearly coincide would make slopes that magnify rounding.
            is_distinct = np.diff(knots, prepend=-np.inf) > 1e-4 * np.ptp(knots)
            source_heights = heights[self.owners == owner]
            curves.append(
                Curves(int(source), knots[is_distinct], source_heights[:, used_bins[is_distinct]])
            )
        return tuple(curves)


def _assign_bins(x: Floats, bins: int) -> tuple[Ints, Ints, Floats]:
    """Return each sample's bin index, the indices of the non-empty bins, and their knots.

    Bin edges average the quantiles of the samples and the quantiles of the distinct values.
    """
    values, counts = np.unique(x[:: 1 + len(x) // _SAMPLE_SIZE], return_counts=True)
    by_rows = (np.cumsum(counts) - counts / 2) / counts.sum()
    by_values = np.arange(0.5, len(values)) / len(values)
    value_bins = (bins * (by_values + by_rows) / 2).astype(np.int32)
    starts = _merge_small_bins(np.unique(value_bins, return_index=True)[1], counts)
    used_bins = value_bins[(starts + np.append(starts[1:], len(values)) - 1) // 2]
    sample_bins = used_bins[values[starts[1:]].searchsorted(x, side="right")]
    return sample_bins, used_bins, _compute_knots(values, counts, starts)


def _merge_small_bins(starts: Ints, counts: Ints) -> Ints:
    """Return `starts` after merging each bin of under `MIN_ROWS` rows with a neighbour."""
    rows_before, total = np.cumsum(counts) - counts, counts.sum()
    kept = [0]
    for start in starts.tolist():
        if rows_before[kept[-1]] + MIN_ROWS <= rows_before[start] <= total - MIN_ROWS:
            kept.append(start)
    return np.array(kept)


def _compute_knots(values: Floats, counts: Ints, starts: Ints) -> Floats:
    """Return each bin's mean, shifted where it would disclose an individual row's value."""
    rows, max_counts = np.add.reduceat(counts, starts), np.maximum.reduceat(counts, starts)
    sizes = np.diff(starts, append=len(values))
    # In a bin with one frequent value, the mean would disclose the one or two other values.
    has_dominant_value = np.repeat((max_counts >= MIN_ROWS) & (rows - max_counts < MIN_ROWS), sizes)
    weights = np.where(has_dominant_value & (counts < MIN_ROWS), 0, counts)
    knots = np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
    # The mean of evenly spaced values is one of them.
    knots = knots.clip(values[starts], values[starts + sizes - 1])  # against rounding
    gaps = np.diff(values, append=values[-1])
    below = (values - 0.1 * np.roll(gaps, 1)).searchsorted(knots, side="right") - 1
    too_near = (counts[below] < MIN_ROWS) & (knots < values[below] + 0.1 * gaps[below])
    return np.where(too_near, values[below] + 0.3 * gaps[below], knots)
