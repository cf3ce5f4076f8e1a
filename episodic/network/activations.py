"""Activation functions, each in its NumPy form and as an expression."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from episodic.arrays import Floats
from episodic.expressions.functions import IF, MAX, SUMPRODUCT, TANH
from episodic.expressions.nodes import Expression, Literal, build_operation


@dataclass(frozen=True)
class Activation:
    apply: Callable[[Floats], Floats]
    build_expression: Callable[[Expression], Expression]
    # The slope is a function of the activated value, which a neuron's cell already holds.
    slope: Callable[[Floats], Floats]
    build_slope_expression: Callable[[Expression], Expression]
    bounded: bool = True


def _compute_tanh(z: Floats) -> Floats:
    """Return tanh(z). For large float64 arrays, exp is twice as fast and within 3e-16."""
    if z.size < 4096 or z.dtype != np.float64:
        return np.tanh(z)
    result = z + z
    with np.errstate(over="ignore"):  # infinity gives 1, as it should
        np.exp(result, out=result)
    result += 1
    np.divide(-2, result, out=result)
    result += 1
    return result


ACTIVATIONS = {
    "tanh": Activation(_compute_tanh, TANH, lambda a: 1 - a * a, lambda a: 1 - a * a),
    "squash": Activation(
        lambda z: (np.tanh(z) + 1) / 2,
        lambda z: (TANH(z) + 1) / 2,
        lambda a: 2 * a * (1 - a),
        lambda a: 2 * a * (1 - a),
    ),
    # 1 / (1 + exp(-z)), through tanh, which cannot overflow.
    "logistic": Activation(
        lambda z: (np.tanh(z / 2) + 1) / 2,
        lambda z: (TANH(z / 2) + 1) / 2,
        lambda a: a * (1 - a),
        lambda a: a * (1 - a),
    ),
    "relu": Activation(
        lambda z: np.maximum(z, 0),
        lambda z: MAX(0, z),
        lambda a: (a > 0).astype(a.dtype),
        lambda a: IF(a > 0, 1, 0),
        bounded=False,
    ),
    "identity": Activation(
        lambda z: z, lambda z: z, np.ones_like, lambda a: Literal(1), bounded=False
    ),
}


def build_weighted_sum(weights: Expression, inputs: Expression, input_count: int) -> Expression:
    """Return the dot product of two arrays of `input_count` values."""
    return weights * inputs if input_count == 1 else SUMPRODUCT(weights, inputs)


def build_neuron_expression(activation: str, terms: Iterable[Expression]) -> Expression:
    """Return `activation` of the sum of `terms`, which are biases and weighted sums."""
    return ACTIVATIONS[activation].build_expression(build_operation("+", *terms))
