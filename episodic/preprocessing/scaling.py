"""Fitting of the scaling constants of a numeric column."""

import math
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.preprocessing import hyperparameters
from episodic.preprocessing.encoder import Column
from episodic.preprocessing.features import LogScaled, Scaled

MIN_MAGNITUDE = 1e-60  # the powers of smaller numbers underflow
EPSILON = 1e-6  # added before rounding down, so that every engine rounds a round number alike
SQUASHED_RADIUS = 0.4  # squashed targets lie within this distance of 0.5
_SAMPLE_SIZE = 5000


class ColumnStatistics(NamedTuple):
    """Unrounded statistics, which a learning workbook's formulas reproduce."""

    mean: float
    std: float  # 1 for a constant column
    lowest: float
    highest: float

    @property
    def typical(self) -> float:
        return round_half_up(self.mean, self.std)

    @property
    def squashed_scaling(self) -> tuple[float, float]:
        """The centre and spread that map the values into the range of a bounded activation."""
        radius = max(self.highest - self.mean, self.mean - self.lowest)
        spread = radius / SQUASHED_RADIUS if self.highest > self.lowest else 1.0
        return self.mean - spread / 2, spread


def round_half_up(value: float, spread: float) -> float:
    """Return `value` rounded at the third significant digit of `spread`, as a formula can."""
    step = 10.0 ** math.floor(math.log10(spread) - 2 + EPSILON)
    return float(f"{math.floor(value / step + 0.5 + EPSILON) * step:.15g}")


def compute_statistics(values: Floats) -> ColumnStatistics:
    """Return the statistics of `values`, or those of [0] if there are none."""
    x = np.sort(values) if len(values) else np.zeros(1)
    std = x.std() if x[-1] > x[0] else 1
    return ColumnStatistics(*map(float, (x.mean(), std, x[0], x[-1])))


def round_to_spread(value: float, spread: float, digits: int = 4) -> float:
    """Return `value` rounded at significant digit `digits` of `spread`, to at most 15 digits."""
    if not spread:
        return float(value)
    return float(f"{round(float(value), digits - 1 - math.floor(math.log10(spread))):.15g}")


def compute_mean_and_std(values: Floats) -> tuple[float, float]:
    if np.ptp(values) == 0:
        return float(values[0]), 1.0
    spread = float(values.std())
    return round_to_spread(values.mean(), spread), round_to_spread(spread, spread)


def compute_central_range(sorted_values: Floats) -> tuple[float, float]:
    """Return the range without 2% at each end, unless that leaves a single value."""
    tail_count = max(len(sorted_values) // 50, int(len(sorted_values) >= 10))
    if sorted_values[tail_count] == sorted_values[-1 - tail_count]:
        tail_count = 0
    return float(sorted_values[tail_count]), float(sorted_values[-1 - tail_count])


class ScalingCandidates(NamedTuple):
    """The candidate scalings of one column."""

    bounded: Scaled  # clipped near the central range
    logged: LogScaled | None  # clipped and log-transformed, if the column is skewed
    free: Scaled  # clipped only far outside the training range


def fit_scaling_candidates(column: Column, sorted_values: Floats) -> ScalingCandidates:
    margin = hyperparameters.FREE_MARGIN * (column.highest - column.lowest)
    floor = round_to_spread(column.lowest - margin, margin)
    ceiling = round_to_spread(column.highest + margin, margin)
    free = Scaled(
        column.name, float(column.typical), floor, ceiling, *compute_mean_and_std(sorted_values)
    )
    return ScalingCandidates(*_fit_clipped_scalings(column, sorted_values), free)


def _fit_clipped_scalings(column: Column, sorted_values: Floats) -> tuple[Scaled, LogScaled | None]:
    name, blank = column.name, float(column.typical)
    low, high = compute_central_range(sorted_values)
    central_width = high - low
    floor = round_to_spread(low - hyperparameters.MARGIN * central_width, central_width)
    ceiling = round_to_spread(
        min(
            column.highest + hyperparameters.MARGIN * central_width,
            high + hyperparameters.TAIL * central_width,
        ),
        central_width,
    )
    values = sorted_values[:: 1 + len(sorted_values) // _SAMPLE_SIZE].clip(floor, ceiling)
    if compute_skewness(values) <= hyperparameters.MIN_SKEWNESS:
        ceiling = round_to_spread(high + hyperparameters.MARGIN * central_width, central_width)
        moments = compute_mean_and_std(values.clip(max=ceiling))
        return Scaled(name, blank, floor, ceiling, *moments), None
    plain = Scaled(name, blank, floor, ceiling, *compute_mean_and_std(values))
    if len(np.unique(values)) <= 5:
        return plain, None

    floor = max(floor, column.lowest)
    for distance in values.std() * np.array([3, 1, 0.3, 0.1, 0.03]):  # from the weakest transform
        # Far enough below the floor that rounding cannot make the two equal.
        origin = round_to_spread(floor - max(distance, 1e-13 * abs(floor)), distance, 2)
        logs = np.log(values - origin)
        if compute_skewness(logs) < 0.5:
            break
    return plain, LogScaled(name, blank, floor, ceiling, *compute_mean_and_std(logs), origin)


def compute_skewness(values: Floats) -> float:
    deviations = values - values.mean()
    squares = deviations * deviations
    return float(squares @ deviations / len(values) / (squares.mean() ** 1.5 or 1))
