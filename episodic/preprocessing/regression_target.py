"""Numeric targets, and the scales between their units and the network's."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar

import numpy as np

from episodic.arrays import NO_BOUND, Floats, Objects
from episodic.data.table import Kind, Table
from episodic.expressions.functions import CLIP, EXP, LN, MAX, MIN
from episodic.expressions.nodes import Constants, Expression, Variable
from episodic.network.layer import Layer
from episodic.network.links import Link
from episodic.preprocessing.bounds import AUTO_BOUNDS, Bounds, stays_positive
from episodic.preprocessing.log_transform import fit_linear_residuals, select_log_origins
from episodic.preprocessing.scaling import compute_mean_and_std, compute_statistics

_BIAS_ROWS = 10_000


@dataclass(frozen=True)
class TargetScale:
    """One target's scale. As for a feature, the fields after `name` are constants in cells."""

    name: str
    centre: float
    spread: float
    variance: float  # with several targets, each one's squared error is divided by its variance
    floor: float = -NO_BOUND
    ceiling: float = NO_BOUND

    method: ClassVar[str] = "scaled"

    def build_encode_expression(self, x: Expression, constants: Constants) -> Expression:
        return (x - constants["centre"]) / constants["spread"]

    def build_predict_expression(self, output: Expression, constants: Constants) -> Expression:
        unscaled = Variable("unscaled", output * constants["spread"] + constants["centre"])
        unclipped = self._build_inverse_transform(unscaled, constants)
        return CLIP(unclipped, constants["floor"], constants["ceiling"])

    def _build_inverse_transform(self, x: Expression, constants: Constants) -> Expression:
        return x

    def encode(self, x: Floats) -> Floats:
        return (x - self.centre) / self.spread

    def predict(self, output: Floats) -> Floats:
        return (output * self.spread + self.centre).clip(self.floor, self.ceiling)

    def compute_derivative(self, x: Floats) -> Floats:
        """Return the derivative of the target with respect to the output, at target value `x`."""
        return np.full_like(x, self.spread)

    @property
    def size(self) -> float:
        """The typical magnitude of the target."""
        return max(abs(self.centre), self.variance**0.5)

    @classmethod
    def list_constant_names(cls) -> list[str]:
        return [field.name for field in fields(cls)[1:]]


@dataclass(frozen=True)
class LogTargetScale(TargetScale):
    """A scale for multiplicative noise. `centre` and `spread` are those of the logarithm."""

    origin: float = 0.0  # below the floor
    knee: float = 600.0  # the logarithm from which the exponential continues as a straight line

    method = "log scaled"

    def build_encode_expression(self, x: Expression, constants: Constants) -> Expression:
        logarithm = LN(MAX(constants["floor"], x) - constants["origin"])
        return super().build_encode_expression(logarithm, constants)

    def _build_inverse_transform(self, x: Expression, constants: Constants) -> Expression:
        knee = constants["knee"]
        return EXP(MIN(knee, x)) * (1 + MAX(0, x - knee)) + constants["origin"]

    def encode(self, x: Floats) -> Floats:
        return super().encode(np.log(np.maximum(x, self.floor) - self.origin))

    def predict(self, output: Floats) -> Floats:
        logs = output * self.spread + self.centre
        magnitudes = np.exp(np.minimum(logs, self.knee)) * (1 + np.maximum(logs - self.knee, 0))
        return (magnitudes + self.origin).clip(self.floor, self.ceiling)

    def compute_derivative(self, x: Floats) -> Floats:
        return self.spread * (np.maximum(x, self.floor) - self.origin)

    def compute_bias_correction(self, output: Floats, encoded: Floats, weights: Floats) -> float:
        """Return the output offset that corrects the geometric mean to the arithmetic mean."""
        predicted, actual = (
            (self.predict(values) - self.origin) @ weights for values in (output, encoded)
        )
        return float(np.log(actual / predicted) / self.spread)

    @property
    def size(self) -> float:
        return max(float(self.predict(np.zeros(1))[0]), self.variance**0.5)


SCALES: dict[str, type[TargetScale]] = {
    scale.method: scale for scale in (TargetScale, LogTargetScale)
}


@dataclass(frozen=True)
class RegressionTarget:
    scales: tuple[TargetScale, ...]

    link = Link()
    kind = Kind.NUMBER
    labels = None

    @classmethod
    def fit(cls, inputs: Table, table: Table, bounds: Bounds = AUTO_BOUNDS) -> RegressionTarget:
        """Fit each target's scale and bounds, with a logarithm where that fits better."""
        targets = to_matrix(table)
        origins: list[float | None] = [None] * len(targets)
        if bounds.can_use_logarithm:
            origins = select_log_origins(inputs, targets)
        samples, residuals = fit_linear_residuals(inputs, targets)
        columns = zip(table.columns, targets, origins, samples, residuals, strict=True)
        scales = [
            fit_target_scale(name, y, origin, sample, errors, bounds, stays_positive(inputs, y), 1)
            for name, y, origin, sample, errors in columns
        ]
        return cls(tuple(scales))

    @classmethod
    def fit_plain(
        cls, table: Table, scale: bool, squashed: bool, bounds: Bounds = AUTO_BOUNDS
    ) -> RegressionTarget:
        """Fit linear scales with no inferred floor or ceiling.

        `squashed` maps the targets into [0.1, 0.9], which a bounded activation can reach.
        """
        scales = []
        explicit = Bounds(*(None if bound == "auto" else bound for bound in bounds))
        for name, column in zip(table.columns, to_matrix(table), strict=True):
            statistics = compute_statistics(column)
            centre, spread = statistics.squashed_scaling if squashed else statistics[:2]
            variance = statistics.std**2
            limits = explicit.resolve(column, column, is_positive=False)
            scales.append(
                TargetScale(name, *((centre, spread) if scale else (0.0, 1.0)), variance, *limits)
            )
        return cls(tuple(scales))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(scale.name for scale in self.scales)

    @property
    def output_names(self) -> list[str]:
        return list(self.names)

    predicted_names = output_names

    @property
    def centres(self) -> Floats:
        return np.array([scale.centre for scale in self.scales])

    @property
    def spreads(self) -> Floats:
        return np.array([scale.spread for scale in self.scales])

    @property
    def variances(self) -> Floats:
        return np.array([scale.variance for scale in self.scales])

    @property
    def variance(self) -> float:
        """The mean squared error of predicting the mean."""
        return self.scales[0].variance if len(self.scales) == 1 else 1.0

    @property
    def sizes(self) -> Floats:
        return np.array([scale.size for scale in self.scales])

    @property
    def size(self) -> float:
        return float(self.sizes.max())

    @property
    def is_log_scaled(self) -> bool:
        return any(isinstance(scale, LogTargetScale) for scale in self.scales)

    def find_rare_classes(self, table: Table) -> tuple[int, ...]:
        return ()

    def mask_labels(self, indices: Sequence[int]) -> RegressionTarget:
        return self

    def build_output_columns(self, predicted: Floats, cut_off: float) -> dict[str, Objects]:
        return {
            f"predicted_{name}": values for name, values in zip(self.names, predicted, strict=True)
        }

    def extract_values(self, table: Table) -> Floats:
        return to_matrix(table)

    def encode(self, actual: Floats) -> Floats:
        return np.array([scale.encode(x) for scale, x in zip(self.scales, actual, strict=True)])

    def predict(self, outputs: Floats) -> Floats:
        return np.array([scale.predict(x) for scale, x in zip(self.scales, outputs, strict=True)])

    def correct_bias(self, layer: Layer, inputs: Floats, encoded: Floats, weights: Floats) -> Layer:
        """Return `layer` with output biases that make log-scaled predictions sum to the targets."""
        if not self.is_log_scaled:
            return layer
        rows = slice(None, None, 1 + inputs.shape[1] // _BIAS_ROWS)
        outputs, biases = layer.forward(inputs[:, rows]).outputs, layer.biases.copy()
        for index, scale in enumerate(self.scales):
            if isinstance(scale, LogTargetScale):
                biases[layer.neurons + index] += scale.compute_bias_correction(
                    outputs[index], encoded[index, rows], weights[rows]
                )
        return replace(layer, biases=biases)

    def compute_squared_errors(self, predicted: Floats, actual: Floats) -> Floats:
        squares = (predicted - actual) ** 2
        return squares[0] if len(squares) == 1 else (squares / self.variances[:, None]).mean(axis=0)


def fit_target_scale(
    name: str,
    values: Floats,
    origin: float | None,
    sample: Floats,
    residuals: Floats,
    bounds: Bounds,
    is_positive: bool,
    headroom: float,
) -> TargetScale:
    """Return a logarithmic scale if there is an `origin`. `residuals` belong to `sample`."""
    centre, spread = compute_mean_and_std(values)
    extremes = np.array([values.min(), values.max()])  # a sample may lack them
    floor, ceiling = bounds.resolve(
        np.r_[sample, extremes], np.r_[residuals, 0, 0], is_positive or origin is not None
    )
    if origin is None:
        return TargetScale(name, centre, spread, spread**2, floor, ceiling)
    # An exponential would turn a modest extrapolation into an absurd one.
    knee = float(np.ceil(10 * np.log(headroom * extremes[1] - origin)) / 10)
    floor = max(floor, origin + 1e-9 * (extremes[0] - origin))
    logs = np.log(values - origin)
    return LogTargetScale(
        name, *compute_mean_and_std(logs), spread**2, floor, ceiling, origin, knee
    )


def to_matrix(table: Table) -> Floats:
    return np.array(list(table.columns.values()), dtype=float)
