"""Inflation of the error variance for distant dates and unknown categories."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.data.table import Table, to_numeric
from episodic.expressions.functions import IF, ISNUMBER, MAX, SQRT, SUM
from episodic.expressions.nodes import Expression
from episodic.model_selection.weighted_statistics import compute_weighted_quantiles
from episodic.preprocessing.encoder import Encoder

# Candidates for the relative variance growth at the longest backtest horizon.
_GROWTH_GRID = 2.0 ** np.arange(-1, 8)
_REFERENCE_LEVEL = 0.9  # the quantile at which two sets of absolute errors are compared
_MAX_EXTRA_VARIANCE = 1e12


@dataclass(frozen=True)
class VarianceInflation:
    """Additive terms of the relative error variance, whose baseline is 1."""

    unknown: Mapping[str, float] = field(default_factory=dict)  # extra variance by column name
    time: str | None = None
    start: float = 0.0  # the first period after the table's end
    growth: float = 0.0  # extra variance per day, or per counter unit, after `start`

    @staticmethod
    def build_expression(terms: Expression) -> Expression:
        return SQRT(MAX(1, 1 + SUM(terms)))

    def build_term_expressions(
        self,
        inputs: Mapping[str, Expression],
        build_known_condition: Callable[[str], Expression],
        extras: Sequence[Expression],
        time_constants: Sequence[Expression],
    ) -> list[tuple[str, Expression]]:
        """Return the title and expression of each of `compute_terms`.

        `extras` are the values of `unknown`, and `time_constants` are `start` and `growth`.
        """
        terms = [
            (name, IF(build_known_condition(name), 0, extra))
            for name, extra in zip(self.unknown, extras, strict=True)
        ]
        if self.time:
            x, (start, growth) = inputs[self.time], time_constants
            terms.append((self.time, IF(ISNUMBER(x), growth * MAX(0, x - start), 0)))
        return [(f"Widening by {name}", term) for name, term in terms]

    def compute_terms(self, encoder: Encoder, table: Table) -> list[Floats]:
        terms = [
            extra * encoder.is_unknown(name, table.columns[name])
            for name, extra in self.unknown.items()
        ]
        if self.time:
            terms.append(
                self.growth * np.fmax(to_numeric(table.columns[self.time]) - self.start, 0)
            )
        return terms

    def apply(self, encoder: Encoder, table: Table) -> Floats:
        """Return the factor on each row's interval width."""
        return np.sqrt(np.maximum(sum(self.compute_terms(encoder, table), np.ones(len(table))), 1))


def compute_horizon_widths(growth: float, horizons: Ints) -> Floats:
    """Return relative widths for a variance that is linear in `horizons`, as in a random walk."""
    return np.sqrt(1 + growth * (horizons - 1))


def fit_growth(horizons: Ints, residuals: Floats, weights: Floats) -> float:
    """Return the variance added per period, relative to the first period's."""

    def compute_mean_width(growth: float) -> float:
        """Return the geometric mean width. Minimising it maximises the Laplace likelihood."""
        widths = compute_horizon_widths(growth, horizons)
        mean_error, log_width = np.average([np.abs(residuals) / widths, np.log(widths)], 1, weights)
        return float(mean_error * np.exp(log_width))

    return float(min(_GROWTH_GRID / horizons.max(), key=compute_mean_width))


def compute_half_width(residuals: Floats, weights: Floats) -> float:
    """Return the weighted `_REFERENCE_LEVEL` quantile of the absolute `residuals`."""
    return float(
        compute_weighted_quantiles(np.abs(residuals), weights, np.array([_REFERENCE_LEVEL]))[0]
    )


def compute_extra_variance(narrow: float, wide: float) -> float:
    """Return the relative variance to add so that the half-width `narrow` becomes `wide`."""
    if not wide > narrow:
        return 0.0
    return float(f"{wide**2 / max(narrow**2, wide**2 / _MAX_EXTRA_VARIANCE) - 1:.3g}")
