"""Scoring of the evidence that a row aggregates a block of rows.

A data row can equal a sum or a mean by chance, especially among small integers, so each match is
scored by its probability. Evidence is -log10(probability): 3 means one in a thousand.
"""

import math
from itertools import compress

import numpy as np

from episodic.arrays import Floats, Mask

_SAMPLE_SIZE = 2000


class AggregateScorer:
    """Scores matches by the spread and resolution of `numbers`, of shape (n_rows, n_columns)."""

    def __init__(self, numbers: Floats) -> None:
        self.numbers = numbers
        self.sample = self.numbers[:: 1 + len(numbers) // _SAMPLE_SIZE]
        low, self.median, high = np.nanpercentile(self.sample, [10, 50, 90], axis=0)
        self.spread = high - low
        self.step = np.nanpercentile(_infer_resolutions(self.sample), 20, axis=0)
        self.is_varied = np.array([len(np.unique(column)) > 10 for column in self.sample.T])

    def score_best_total(
        self, row: int, sums: Floats, counts: Floats, match_all: bool = False
    ) -> float | None:
        """Return `score_total` for the best of several blocks, corrected for multiple comparisons.

        `sums` and `counts` have shape (n_blocks, n_columns). With `match_all`, every number must
        match.
        """
        values, tolerance = self.numbers[row], self.step * np.sqrt(counts)
        errors = np.fmin(
            np.abs(values - sums) / tolerance, np.abs(values - sums / counts) / self.step
        )
        closeness = np.nansum(np.maximum(1.01 - errors, 0), axis=1)
        best = closeness.argmax()
        if match_all and (errors[best] > 1).any():
            return None
        evidence = closeness[best] and self.score_total(
            row, sums[best], counts[best], is_atypical=True
        )
        if not evidence or evidence < 1 + math.log10(len(sums)):
            return None
        return float(evidence - math.log10(len(sums)))

    def score_total(
        self, row: int, sums: Floats, counts: Floats, is_atypical: bool
    ) -> float | None:
        """Return the evidence that `row` holds a block's sums or means, or None if it does not.

        `is_atypical` means that the row's labels or blanks already differ from those of data rows.
        """
        values = self.numbers[row]
        step = np.maximum(np.minimum(_infer_resolutions(values), self.step), 1e-9 * np.abs(values))
        # Figures that were rounded one by one miss their rounded total by a little.
        tolerance = np.where(self.step < 1, np.sqrt(counts), 0.5) * step
        error = np.abs(values - sums)
        is_large = np.abs(values) > 2 * (np.abs(self.median) + self.spread)
        # A total may also be out of date, but then it is far larger than every data value.
        is_outdated = (error <= 0.1 * np.abs(sums)) & (counts >= 10) & is_atypical
        if is_outdated.any():
            is_outdated &= np.abs(values) > 5 * np.nanmax(np.abs(self.numbers[:row]), axis=0)
        is_sum = (counts > 0) & ((error <= tolerance) | is_outdated)
        is_mean, width = self._match_rounded(row, sums / counts)
        if not is_atypical:
            is_mean &= self.is_varied  # the centre point of a designed experiment is no average
        matched = is_sum | is_mean
        # A total's other cells may hold a ratio or a count. An average's may not.
        unmatched_count = (np.isfinite(values) & ~matched).sum()
        if not matched.any() or unmatched_count > (
            2 * is_sum.sum() if is_atypical else matched.sum() / 2
        ):
            return None
        surprisals = self._compute_surprisal(
            row, np.where(is_sum, np.maximum(2 * error, step), width)
        )
        surprisals += is_sum * (is_large * np.log10(np.maximum(counts, 1)) + is_outdated)
        evidence = float(surprisals[matched & (counts > 1)].sum() - unmatched_count)
        return evidence if not unmatched_count or evidence >= 2 else None

    def score_statistic(self, row: int, statistics: list[Floats]) -> float | None:
        """Return the evidence that `row` equals one of `statistics` in every column, or None."""
        filled = np.isfinite(self.numbers[row])
        for statistic in statistics:
            matched, width = self._match_rounded(row, statistic)
            if matched[filled].all():
                evidence = float(self._compute_surprisal(row, width)[filled].sum())
                return max(evidence - 1, 0)  # correction for multiple comparisons
        return None

    def _match_rounded(self, row: int, statistic: Floats) -> tuple[Mask, Floats]:
        """Return where `row` equals the rounded `statistic`, and each column's resolution."""
        values = self.numbers[row]
        step = np.maximum(
            np.minimum(_infer_resolutions(values), 100 * self.step), 1e-9 * np.abs(values)
        )
        step = np.minimum(step, np.maximum(self.spread / 5, 1e-9))
        return np.abs(values - statistic) <= 0.51 * step, step

    def _compute_surprisal(self, row: int, width: Floats) -> Floats:
        """Return -log10 of each column's probability of a value in an interval of `width`."""
        values = self.numbers[row]
        neighbour_count = (np.abs(self.sample - values) <= width / 2).sum(axis=0) - 1
        value_range = np.maximum(self.spread, np.abs(values - self.median))
        probability = np.maximum(neighbour_count / len(self.sample), width / value_range)
        probability[values == self.numbers[row - 1]] = 1  # neighbours are often alike
        return -np.log10(np.clip(np.nan_to_num(probability, nan=1), 1e-6, 1))


def score_exact_sum(row: Floats, block: Floats) -> float | None:
    """Return the evidence that `row` holds the exact column sums of `block`, or None.

    It depends only on the number of terms, so it applies where rows are too few to estimate a
    spread.
    """
    filled = np.isfinite(row)
    pairs = zip(row[filled], compress(block.T, filled), strict=True)
    if not all(np.isclose(value, np.nansum(column), rtol=1e-9) for value, column in pairs):
        return None
    row, block = row[filled], np.nan_to_num(block[:, filled])
    term_counts = np.count_nonzero(block, axis=0)
    largest = np.abs(row) > np.abs(block).max(axis=0, initial=0)
    return float((term_counts - 1)[largest & (term_counts > 2)].sum())


def is_finer_mean(row: Floats, block: Floats) -> bool:
    """Return whether `row` holds the column means of `block`, with more decimals than `block`."""
    filled = np.isfinite(row)
    row, block, steps = row[filled], block[:, filled], _infer_resolutions(row[filled])
    matched = np.abs(row - np.nanmean(block, axis=0)) <= 0.51 * steps
    finer = steps < np.nanmin(_infer_resolutions(block), axis=0)
    # The centre point of a designed experiment lies between a few evenly spaced settings.
    uneven = [np.nanstd(np.diff(np.unique(column))) > 1e-9 for column in block.T]
    return bool(len(row) > 1 and matched.all() and (finer & uneven).any())


def compute_block_totals(block: Floats) -> Floats:
    """Return the column sums and counts of `block`, with shape (2, n_columns)."""
    is_finite = np.isfinite(block)
    return np.array([block.sum(axis=0, where=is_finite), is_finite.sum(axis=0)])


def compute_block_statistics(block: Floats) -> list[Floats]:
    if not len(block):
        return []
    count, mean = np.isfinite(block).sum(axis=0), np.nanmean(block, axis=0)
    quartiles = np.nanpercentile(block, [0, 25, 50, 75, 100], axis=0)
    statistics = [np.nansum(block, axis=0), mean, count, *quartiles, quartiles[4] - quartiles[0]]
    for ddof in (1, 0):
        deviation = np.nanstd(block, axis=0, ddof=ddof)
        statistics += [deviation, deviation**2, deviation / np.sqrt(count)]
        statistics += [deviation / mean, 100 * deviation / mean]
    return statistics


def _infer_resolutions(values: Floats) -> Floats:
    """Return the unit of each value's last decimal: 0.01 for 3.25, and 1 for an integer."""
    shifted = values[..., None] * 10.0 ** np.arange(12)
    is_integer = np.abs(np.rint(shifted) - shifted) <= 1e-13 * np.abs(shifted)
    decimal_counts = np.where(is_integer.any(axis=-1), is_integer.argmax(axis=-1), 12)
    return np.where(np.isfinite(values), 10.0**-decimal_counts, np.nan)
