"""The layer type and its forward pass.

In the network and the trainers, a matrix has shape (n_units, n_samples), so that each unit's values
are contiguous in memory.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.network.activations import ACTIVATIONS
from episodic.network.curves import Curves


class LayerActivations(NamedTuple):
    """Activations of one layer; each array has shape (n_units, n_samples)."""

    curves: Floats
    hidden: Floats
    outputs: Floats


@dataclass(frozen=True)
class Layer:
    """Optional curves, optional hidden neurons, an optional direct path, and outputs."""

    # Shape (n_neurons + n_outputs, n_inputs + n_curves); without a direct path, n_neurons rows.
    weights: Floats
    output_weights: Floats  # shape (n_outputs, n_neurons)
    biases: Floats  # shape (n_neurons + n_outputs,)
    activation: str
    output_activation: str = "identity"
    global_bias: float | None = None  # added to every pre-activation
    curves: tuple[Curves, ...] = ()

    @property
    def neurons(self) -> int:
        return int(self.output_weights.shape[1])

    @property
    def direct(self) -> bool:
        return len(self.weights) > self.neurons

    @property
    def curve_count(self) -> int:
        return sum(len(curves.heights) for curves in self.curves)

    @property
    def input_count(self) -> int:
        return int(self.weights.shape[1]) - self.curve_count

    def forward(self, *inputs: Floats) -> LayerActivations:
        """Return the activations for input blocks of shape (n_block_inputs, n_samples)."""
        input_count, neuron_count = sum(map(len, inputs)), self.neurons
        design_matrix = np.empty((input_count + self.curve_count + 1, inputs[0].shape[1]))
        np.concatenate(inputs, out=design_matrix[:input_count])
        start = input_count
        for curves in self.curves:
            stop = start + len(curves.heights)
            curves.apply(design_matrix[curves.source], out=design_matrix[start:stop])
            start = stop
        design_matrix[-1] = 1
        pre_activations = self._weights_and_biases @ design_matrix
        hidden = ACTIVATIONS[self.activation].apply(pre_activations[:neuron_count])
        outputs = ACTIVATIONS[self.output_activation].apply(
            self.output_weights @ hidden + pre_activations[neuron_count:]
        )
        return LayerActivations(design_matrix[input_count:-1], hidden, outputs)

    def select_neurons(self, indices: Ints) -> Layer:
        """Return the layer with only the hidden neurons at `indices`, in that order."""
        rows = np.r_[indices, self.neurons : len(self.biases)]
        return replace(
            self,
            weights=self.weights[rows[rows < len(self.weights)]],
            output_weights=self.output_weights.take(indices, axis=1),
            biases=self.biases[rows],
        )

    @cached_property
    def _weights_and_biases(self) -> Floats:
        weights = np.pad(self.weights, ((0, len(self.biases) - len(self.weights)), (0, 1)))
        weights[:, -1] = self.biases + (self.global_bias or 0)
        return weights
