"""Learned piecewise-linear functions of one input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from episodic.arrays import NO_BOUND, Floats, Ints
from episodic.expressions.functions import INDEX, SEARCH_SORTED
from episodic.expressions.nodes import Expression, Variable

# MATCH fails below its first knot, so every table starts with one that no input can reach.
SENTINEL = -NO_BOUND
_BUCKET_COUNT = 4096


@dataclass(frozen=True)
class Curves:
    """The curves of one input. They share their knots and are flat beyond them."""

    source: int
    knots: Floats  # increasing
    heights: Floats  # curve × knot

    @cached_property
    def segments(self) -> tuple[Floats, Floats]:
        """Intercepts and slopes, of shape (n_curves, n_knots + 1). Segment 0 is below knot 0."""
        slopes = np.pad(np.diff(self.heights) / np.diff(self.knots), ((0, 0), (1, 1)))
        intercepts = self.heights - slopes[:, 1:] * self.knots
        return np.hstack([self.heights[:, :1], intercepts]), slopes

    def apply(self, x: Floats, out: Floats) -> None:
        intercepts, slopes = self.segments
        segment = self._find_segments(x)
        slopes.take(segment, axis=1, mode="clip", out=out)
        out *= x
        out += intercepts.take(segment, axis=1, mode="clip")

    def _find_segments(self, x: Floats) -> Ints:
        """Return `knots.searchsorted(x, "right")`, five times as fast, through a bucket index."""
        starts, max_steps, ends = self._index
        segment = starts.take(self._compute_buckets(x), mode="clip")
        for _ in range(max_steps):
            segment += x >= ends.take(segment, mode="clip")
        return segment

    @cached_property
    def _index(self) -> tuple[Ints, int, Floats]:
        bucket_counts = np.bincount(self._compute_buckets(self.knots), minlength=_BUCKET_COUNT + 1)
        return (
            np.cumsum(bucket_counts) - bucket_counts,
            int(bucket_counts.max()),
            np.append(self.knots, np.inf),
        )

    def _compute_buckets(self, x: Floats) -> Ints:
        first, last = self.knots[0], self.knots[-1]
        buckets = x.clip(first, last)
        buckets -= first
        buckets *= _BUCKET_COUNT / (last - first or 1)
        return buckets.astype(np.intp)

    @staticmethod
    def build_expression(
        x: Expression, knots: Expression, intercepts: Expression, slopes: Expression
    ) -> Expression:
        # IronCalc takes twice as long over LOOKUP.
        segment = Variable("segment", SEARCH_SORTED(x, knots))
        return INDEX(intercepts, segment) + INDEX(slopes, segment) * x
