"""The parts of a model that prediction needs."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Mask
from episodic.data.table import Table
from episodic.errors import require
from episodic.network.stack import Stack, split_chunks
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.regression_target import LogTargetScale
from episodic.preprocessing.targets import Target
from episodic.threads import map_in_threads
from episodic.uncertainty.extrapolation import sum_margins
from episodic.uncertainty.intervals import Intervals, count_required_rows, find_level_index
from episodic.uncertainty.novelty import NoveltyDetector

DEFAULT_LEVEL, DEFAULT_CUT_OFF = 0.9, 0.5


class PredictionResult(NamedTuple):
    values: Floats
    interval: Floats | None  # (2, n_targets, n_rows): the lower and upper bounds


# Constants that format 2 lacks. At their defaults, they leave its stored signatures valid.
# The mean of two single-precision weights can be a rounding tie, which a cell's 15 digits would
# move to either side.
_TIE_BREAKER = 1 + 2e-14
_FORMAT_3_DEFAULTS = [("knee", LogTargetScale.knee)]


@dataclass(frozen=True)
class Predictor:
    """Predictions have shape (n_outputs, n_rows), where an output is a target or a class."""

    encoder: Encoder
    target: Target
    stack: Stack
    intervals: tuple[Intervals, ...] = ()  # one for each target, or none
    novelty_detector: NoveltyDetector | None = None
    level: float = DEFAULT_LEVEL
    cut_off: float = DEFAULT_CUT_OFF
    predicts_blank_rows: bool = False  # whether rows without any input occur in the training data

    def get_predictable_rows(self, table: Table) -> Mask:
        """Return the mask of the rows that get a prediction, in Python and in the sheet."""
        return table.filled_rows | self.predicts_blank_rows

    def predict(self, table: Table, layer: int, level: float | None = None) -> PredictionResult:
        """Return the predictions of `layer`, with intervals if `level` is given."""
        if level is not None:
            require(self.target.scales, "Intervals are for amounts, not for classes.")
            require(
                self.has_intervals(layer, level),
                f"This model has no {100 * level:g}% interval. That takes a fit with "
                f"{count_required_rows(level):,} held-out rows or more.",
            )
        stack = self.stack.truncate_to(layer)

        def predict_chunk(rows: Table, features: Floats) -> Floats:
            values = self.target.predict(stack.compute_outputs(features))
            if level is None:
                return values[None]
            bounds = self._compute_interval_bounds(rows, features, values, layer, level)
            return np.vstack([values[None], bounds])

        results = self._map_chunks(predict_chunk, table)
        return PredictionResult(results[0], None if level is None else results[1:])

    def score_novelty(self, table: Table) -> Floats:
        """Return a score per row: above 1 for a novel row, and NaN without a novelty detector."""
        if (detector := self.novelty_detector) is None:
            return np.full(len(table), np.nan)
        return self._map_chunks(lambda _, features: detector.score_novelty(features), table)

    def predict_by_layer(self, features: Floats) -> Floats:
        """Return an array of shape (n_layers, n_outputs, n_rows)."""
        return np.array(
            [
                self.target.predict(activations.outputs)
                for activations in self.stack.iter_activations(features)
            ]
        )

    def has_intervals(self, layer: int, level: float) -> bool:
        index = layer - 1, find_level_index(level)
        return bool(self.intervals) and not any(
            np.isnan(intervals.highs[index]) for intervals in self.intervals
        )

    @property
    def signature(self) -> int:
        """A checksum of all weights and scaling constants."""
        parts = [*self.encoder.features, *self.target.scales]
        numbers = [
            np.ravel(value)
            for part in parts
            for name, value in vars(part).items()
            if _is_numeric(value) and (name, value) not in _FORMAT_3_DEFAULTS
        ]
        for layer in self.stack.layers:
            numbers += [
                layer.weights.ravel(),
                layer.output_weights.ravel(),
                layer.biases,
                np.ravel(layer.global_bias or 0),
            ]
            numbers += [np.r_[curve.knots, curve.heights.ravel()] for curve in layer.curves]
        return compute_fingerprint(np.concatenate(numbers) * _TIE_BREAKER)

    def _map_chunks(self, function: Callable[[Table, Floats], Floats], table: Table) -> Floats:
        """Apply `function` to each chunk's rows and features, and join along the last axis."""
        chunks = (table[rows] for rows in split_chunks(len(table)))
        results = map_in_threads(lambda rows: function(rows, self.encoder.apply(rows)), chunks)
        return np.concatenate(list(results), axis=-1)

    def _compute_interval_bounds(
        self, rows: Table, features: Floats, predicted: Floats, layer: int, level: float
    ) -> Floats:
        bounds = [
            intervals.compute_bounds(
                scale,
                features,
                values,
                layer,
                level,
                intervals.widening.apply(self.encoder, rows),
                sum_margins(intervals.margins, rows),
            )
            for intervals, scale, values in zip(
                self.intervals, self.target.scales, predicted, strict=True
            )
        ]
        return np.stack(bounds, axis=1)


def compute_fingerprint(numbers: Floats) -> int:
    """Return a CRC of `numbers` in single precision, since a saved file loses the last digits."""
    with np.errstate(over="ignore"):
        return zlib.crc32((numbers.astype(np.float32) + 0).tobytes())


def _is_numeric(value: object) -> bool:
    return isinstance(value, int | float | tuple) and np.asarray(value).dtype.kind in "fi"
