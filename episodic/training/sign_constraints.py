"""Sign constraints on weights that make a layer monotonic for all input values.

Every activation is non-decreasing. The outputs are therefore non-decreasing in an input if, for
each neuron, its input and output weights have the same sign. Sign 0 is unconstrained.
"""

from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats


class WeightSigns(NamedTuple):
    hidden: Floats  # shape (n_neurons, n_inputs)
    direct: Floats  # shape (n_outputs, n_inputs)
    output: Floats  # shape (n_outputs, n_neurons)


def compute_required_signs(directions: Floats, neuron_count: int, output_count: int) -> WeightSigns:
    """Return the sign constraints for input `directions`, of shape (n_inputs,)."""
    # Signs alternate, because ReLUs with positive output weights can only form convex functions.
    neuron_signs = np.resize([1.0, -1.0], neuron_count) * directions.any()
    return WeightSigns(
        np.outer(neuron_signs, directions),
        np.tile(directions, (output_count, 1)),
        np.tile(neuron_signs, (output_count, 1)),
    )


def apply_signs(signs: Floats, weights: Floats) -> None:
    """Negate, in place, the initial `weights` that violate `signs`."""
    weights[signs * weights < 0] *= -1


def clip_to_signs(signs: Floats, weights: Floats) -> None:
    """Set to zero, in place, the `weights` that violate `signs`."""
    weights[signs * weights < 0] = 0
