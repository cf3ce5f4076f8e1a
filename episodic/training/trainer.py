"""The trainer interface, with its argument and result types."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints, Mask
from episodic.errors import require_choice, require_integer
from episodic.network.activations import ACTIVATIONS
from episodic.network.layer import Layer
from episodic.network.links import Link

MAX_NEURONS = 250


class InputMetadata(NamedTuple):
    """Metadata of a layer's inputs; each array has shape (n_inputs,)."""

    groups: Ints  # equal for inputs derived from the same column
    continuous: Mask
    relevance: Floats  # estimated fraction of the target variance that the input explains
    directions: Floats  # monotonic constraint: 1 increasing, -1 decreasing, 0 none


@dataclass(frozen=True)
class Episode:
    """The training problem of one layer."""

    number: int
    inputs: Floats  # shape (n_inputs, n_samples), in the order of `Stack.select_inputs`
    targets: Floats  # shape (n_outputs, n_samples)
    weights: Floats  # sample weights with mean 1
    link: Link
    input_metadata: InputMetadata
    rng: np.random.Generator
    # The same problem on the validation rows, which select among candidates but fit no weight.
    validation: Episode | None = None
    is_exact: bool = False  # whether the targets are known to have almost no noise
    has_plateaued: bool = False  # whether the previous layer hardly reduced the validation loss
    hidden_input_count: int = 0  # the inputs before the previous outputs that are activations

    def select_rows(self, indices: Ints) -> Episode:
        """Return the episode restricted to the samples at `indices`."""
        return replace(
            self,
            inputs=self.inputs.take(indices, axis=1),
            targets=self.targets.take(indices, axis=1),
            weights=self.weights[indices] / self.weights[indices].mean(),
        )

    def compute_loss(self, outputs: Floats) -> float:
        """Return the weighted mean loss of `outputs`, of shape (n_outputs, n_samples)."""
        return float(np.mean(self.weights * self.link.compute_losses(outputs, self.targets)))


class TrainingResult(NamedTuple):
    layer: Layer
    losses: list[float]


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """A layer's architecture and the algorithm that fits its weights."""

    neurons: int = 0
    activation: str = "tanh"

    name: ClassVar[str]
    supports_constraints: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_choice("activation", self.activation, ACTIVATIONS)
        require_integer("neurons", self.neurons or 0, 0, MAX_NEURONS)

    def train(self, episode: Episode) -> TrainingResult:
        raise NotImplementedError

    @property
    def has_bounded_output(self) -> bool:
        return False
