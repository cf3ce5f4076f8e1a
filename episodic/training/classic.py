"""The base of the classic trainers: a layer whose weights form one flat vector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from episodic.arrays import Floats
from episodic.errors import require, require_between, require_choice
from episodic.network.activations import ACTIVATIONS
from episodic.network.layer import Layer
from episodic.training.trainer import Episode, Trainer

MAX_SETTING = 1e6


@dataclass(frozen=True, kw_only=True)
class ClassicTrainer(Trainer):
    """The weights are listed neuron by neuron, hidden ones first.

    A hidden neuron has [bias, inputs], and an output [bias, inputs, hidden neurons]; the bias only
    if it is learned, and an output's inputs only if there is a direct path.
    """

    activation: str = "squash"
    output: str | None = None  # the outputs' activation: by default the neurons', unless ReLU
    direct: bool = False  # a path from inputs to outputs beside the hidden neurons
    bias: bool = True
    global_bias: float | None = None  # by default 0, or what a later layer without a bias needs
    start: float | Sequence[float] | None = None  # by default small and random

    supports_constraints = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("output", self.output_activation, ACTIVATIONS)
        require_between("global_bias", self.global_bias or 0, -MAX_SETTING, MAX_SETTING)
        for weight in np.ravel(0 if self.start is None else self.start).tolist():
            require_between("A starting weight", weight, -MAX_SETTING, MAX_SETTING)

    @property
    def output_activation(self) -> str:
        return self.output or ("identity" if self.activation == "relu" else self.activation)

    @property
    def has_bounded_output(self) -> bool:
        return ACTIVATIONS[self.output_activation].bounded

    @property
    def has_direct_path(self) -> bool:
        return self.direct or not self.neurons

    def resolve_defaults(self, episode: Episode) -> Self:
        """Return this trainer with every None setting resolved for `episode`."""
        # With classes, the link does the squashing.
        output = "identity" if episode.link.is_probabilistic else self.output_activation
        global_bias = self.global_bias
        if global_bias is None:
            # A squashed output is never negative, so a layer fed by one must be shifted down.
            zero_output = ACTIVATIONS[output].apply(np.zeros(1))
            needs_shift = episode.number > 1 and not self.bias and zero_output[0]
            global_bias = (
                -float((zero_output / ACTIVATIONS[output].slope(zero_output))[0])
                if needs_shift
                else 0.0
            )

        width = self.bias + len(episode.inputs)
        size = self.count_weights(len(episode.inputs), len(episode.targets))
        start = np.ravel(self.start) if self.start is not None else None
        if start is None:
            start = episode.rng.uniform(-1, 1, size) / np.sqrt(width)
            if self.neurons > 1 and self.bias:
                # Nguyen-Widrow initialization: the neurons bend at evenly spaced inputs.
                hidden, _ = self.split_weights(start, width)
                hidden[:, 1:] /= np.linalg.norm(hidden[:, 1:], axis=1, keepdims=True)
                hidden[:, 0] = np.linspace(-1, 1, self.neurons) * np.sign(hidden[:, 1])
            start = start.round(2)
        require(
            len(start) in (1, size),
            f"Layer {episode.number} has {size} weights, but {len(start)} starting weights "
            "were given.",
        )
        weights = tuple(np.broadcast_to(start, size).astype(float).tolist())
        return replace(self, output=output, global_bias=global_bias, start=weights)

    def count_weights(self, inputs: int, outputs: int) -> int:
        """Return the length of the weight vector for these input and output counts."""
        width = self.bias + inputs
        return self.neurons * width + outputs * self._count_output_inputs(width)

    def _count_output_inputs(self, width: int) -> int:
        return self.count_direct_inputs(width) + self.neurons

    def count_direct_inputs(self, width: int) -> int:
        """Return how many of `width` inputs, including the bias input, feed an output directly."""
        return width if self.has_direct_path else int(self.bias)

    def add_bias_row(self, inputs: Floats) -> Floats:
        """Return `inputs`, preceded by a row of ones if the bias is learned."""
        return np.vstack([np.ones((int(self.bias), inputs.shape[1])), inputs])

    def split_weights(self, weights: Floats, width: int) -> tuple[Floats, Floats]:
        """Return views of the hidden and the output weight matrices, keeping leading axes."""
        leading, hidden_size = weights.shape[:-1], self.neurons * width
        return (
            weights[..., :hidden_size].reshape(*leading, self.neurons, width),
            weights[..., hidden_size:].reshape(*leading, -1, self._count_output_inputs(width)),
        )

    def forward(
        self, hidden_weights: Floats, output_weights: Floats, inputs: Floats
    ) -> tuple[Floats, Floats]:
        """Return the hidden activations and the outputs for `inputs` from `add_bias_row`."""
        direct, shift = self.count_direct_inputs(len(inputs)), self.global_bias or 0.0
        pre_activations = output_weights[..., :direct] @ inputs[:direct] + shift
        hidden = pre_activations[..., :0, :]
        if self.neurons:
            hidden = ACTIVATIONS[self.activation].apply(hidden_weights @ inputs + shift)
            pre_activations += output_weights[..., direct:] @ hidden
        return hidden, ACTIVATIONS[self.output_activation].apply(pre_activations)

    def build_layer(self, weights: Floats, inputs: int) -> Layer:
        """Return the frozen layer for the flat vector `weights`."""
        first, width = int(self.bias), self.bias + inputs
        hidden_weights, output_weights = self.split_weights(weights.copy(), width)
        direct = self.count_direct_inputs(width)
        input_weights = (
            np.vstack([hidden_weights, output_weights[:, :direct]])
            if self.has_direct_path
            else hidden_weights
        )
        biases = (
            np.r_[hidden_weights[:, 0], output_weights[:, 0]]
            if self.bias
            else np.zeros(len(hidden_weights) + len(output_weights))
        )
        return Layer(
            input_weights[:, first:],
            output_weights[:, direct:],
            biases,
            self.activation,
            self.output_activation,
            self.global_bias or 0.0,
        )

    def flatten_weights(self, layer: Layer) -> tuple[float, ...]:
        """Return the flat weight vector of `layer`."""
        biases = layer.biases[:, None][:, : int(self.bias)]
        hidden_weights = np.hstack([biases[: self.neurons], layer.weights[: self.neurons]])
        direct = [layer.weights[self.neurons :]] if layer.direct else []
        output_weights = np.hstack([biases[self.neurons :], *direct, layer.output_weights])
        return tuple(np.r_[hidden_weights.ravel(), output_weights.ravel()].tolist())
