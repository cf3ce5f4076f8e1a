"""Threshold counts and calibration curves for binary classification."""

from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats

# Finer near the ends, where the cut-offs for rare classes lie.
CUT_OFFS: Floats = np.r_[0, 0.001, 0.002, 0.005, np.arange(1, 100) / 100, 0.995, 0.998, 0.999, 1]
_CALIBRATION_BINS, _MIN_BIN_SIZE = 10, 10


class ThresholdCounts(NamedTuple):
    """The first cut-off is 0, which flags every row."""

    cut_offs: Floats
    true_positives: Floats  # rows of the second class that are flagged
    false_positives: Floats  # rows of the first class that are flagged

    def find_index(self, cut_off: float) -> int:
        """Return the index of the highest cut-off that does not exceed `cut_off`."""
        return int(np.searchsorted(self.cut_offs, cut_off + 1e-12)) - 1

    def compute_baseline_cost(self, miss_cost: float, alarm_cost: float) -> float:
        """Return the cost of flagging every row or none, whichever is lower."""
        return float(min(self.true_positives[0] * miss_cost, self.false_positives[0] * alarm_cost))

    def compute_costs(self, false_negative_cost: float, false_positive_cost: float) -> Floats:
        return (
            false_negative_cost * (self.true_positives[0] - self.true_positives)
            + false_positive_cost * self.false_positives
        )


class CalibrationCurve(NamedTuple):
    """Bins of equal row count, from the lowest probability to the highest."""

    rows: Floats
    predicted: Floats
    observed: Floats


def count_positives(probabilities: Floats, actual: Floats, weights: Floats) -> ThresholdCounts:
    """Return the weighted counts of true and false positives at each of `CUT_OFFS`."""
    bins = CUT_OFFS.searchsorted(probabilities, side="right") - 1

    def accumulate_weights(indicators: Floats) -> Floats:
        return np.bincount(bins, weights * indicators, len(CUT_OFFS))[::-1].cumsum()[::-1]

    return ThresholdCounts(CUT_OFFS, accumulate_weights(actual), accumulate_weights(1 - actual))


def compute_calibration_curve(
    probabilities: Floats, actual: Floats, weights: Floats
) -> CalibrationCurve:
    bin_count = int(np.clip(len(actual) // _MIN_BIN_SIZE, 1, _CALIBRATION_BINS))
    table = [
        (len(rows), *np.average([probabilities[rows], actual[rows]], 1, weights[rows]))
        for rows in np.array_split(np.argsort(probabilities, kind="stable"), bin_count)
    ]
    return CalibrationCurve(*np.transpose(table))
