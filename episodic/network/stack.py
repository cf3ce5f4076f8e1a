"""A sequence of layers, and the wiring that determines each layer's inputs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import mul
from typing import Any, Literal, NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.network.layer import Layer, LayerActivations

type BlockKind = Literal["features", "products", "hidden", "outputs"]

# The input blocks of every layer after the first, in the order of its weight columns. "products"
# are each feature × each previous output, and "older" are the outputs of the layers before that.
WIRINGS: dict[str, tuple[BlockKind | Literal["older"], ...]] = {
    "cascade": ("features", "hidden", "outputs"),
    "skip": ("features", "outputs"),
    "chain": ("outputs",),
    "product": ("features", "products", "older", "outputs"),
}
CHUNK_SIZE = 6000  # samples per chunk; a chunk's activations fit in the CPU cache


class InputBlock(NamedTuple):
    """A contiguous group of a layer's inputs."""

    kind: BlockKind
    layer_number: int = 0  # the layer that computes the block; 0 for the features


class LayerBlocks[T](NamedTuple):
    """What a layer passes on, in any representation: arrays, cell ranges, titles or counts."""

    hidden: T
    outputs: T


def list_products[T](
    features: Sequence[T], outputs: Iterable[T], multiply: Callable[[Any, Any], T] = mul
) -> list[T]:
    """Return the block of products, given one entry per unit: an expression, a title or a row."""
    return [multiply(feature, output) for output in outputs for feature in features]


def list_product_titles(features: list[str], outputs: list[str]) -> list[str]:
    return list_products(features, outputs, "{} × {}".format)


def compute_products(features: Any, outputs: Any) -> Any:
    """Return the block of products for arrays, of shape (n_outputs × n_features, n_samples)."""
    return np.array(list_products(features, outputs))


@dataclass(frozen=True)
class Stack:
    """Frozen layers. Layer numbers start at 1, and arrays have one column per sample."""

    wiring: str
    layers: tuple[Layer, ...] = ()

    def truncate_to(self, number: int) -> Stack:
        """Return the stack of the first `number` layers."""
        return replace(self, layers=self.layers[:number])

    def list_input_blocks(self, number: int) -> list[InputBlock]:
        """Return the input blocks of layer `number`, in the order of its weight columns."""
        blocks = []
        for kind in WIRINGS[self.wiring] if number > 1 else ("features",):
            if kind == "older":
                blocks += [InputBlock("outputs", source) for source in range(1, number - 1)]
            else:
                blocks.append(InputBlock(kind, 0 if kind == "features" else number - 1))
        return blocks

    def select_inputs[T](
        self,
        features: T,
        earlier: Sequence[LayerBlocks[T]],
        multiply: Callable[[T, T], T] = compute_products,
    ) -> list[T]:
        """Return the input blocks of the layer after `earlier`, which has one entry per layer.

        `multiply` returns the block of products, given the features and a layer's outputs. For
        lists of expressions, pass `list_products`.
        """

        def select_block(kind: BlockKind, number: int) -> T:
            if kind == "products":
                return multiply(features, earlier[number - 1].outputs)
            return getattr(earlier[number - 1], kind) if number else features

        return [select_block(*block) for block in self.list_input_blocks(len(earlier) + 1)]

    def count_inputs(self, number: int, feature_count: int, output_count: int) -> int:
        """Return the input count of layer `number`. A cascade must contain the previous layer."""
        counts = {
            "features": feature_count,
            "products": feature_count * output_count,
            "hidden": self.count_hidden_inputs(number),
            "outputs": output_count,
        }
        return sum(counts[block.kind] for block in self.list_input_blocks(number))

    def has_feature_inputs(self, number: int) -> bool:
        return InputBlock("features") in self.list_input_blocks(number)

    def has_product_inputs(self, number: int) -> bool:
        return InputBlock("products", number - 1) in self.list_input_blocks(number)

    def count_hidden_inputs(self, number: int) -> int:
        """Return how many inputs of layer `number` are hidden activations."""
        blocks = self.list_input_blocks(number)
        return sum(self.layers[source - 1].neurons for kind, source in blocks if kind == "hidden")

    def iter_activations(self, features: Floats) -> Iterator[LayerActivations]:
        """Yield each layer's activations for `features`, of shape (n_features, n_samples)."""
        earlier: list[LayerBlocks[Floats]] = []
        for layer in self.layers:
            activations = layer.forward(*self.select_inputs(features, earlier))
            earlier.append(LayerBlocks(activations.hidden, activations.outputs))
            yield activations

    def compute_outputs(self, features: Floats) -> Floats:
        """Return the last layer's outputs, of shape (n_outputs, n_samples)."""
        return deque(self.iter_activations(features), maxlen=1)[0].outputs

    def compute_next_inputs(self, features: Floats) -> Floats:
        """Return the inputs of a layer appended to the stack, of shape (n_inputs, n_samples)."""
        if not self.layers:
            return features
        output_count = len(self.layers[-1].output_weights)
        input_count = self.count_inputs(len(self.layers) + 1, len(features), output_count)
        inputs = np.empty((input_count, features.shape[1]))
        for chunk in split_chunks(features.shape[1]):
            block = features[:, chunk]
            earlier = [LayerBlocks(x.hidden, x.outputs) for x in self.iter_activations(block)]
            np.concatenate(self.select_inputs(block, earlier), out=inputs[:, chunk])
        return inputs


def split_chunks(count: int) -> list[slice]:
    """Return at least one slice; together the slices cover `count` samples."""
    return [slice(start, start + CHUNK_SIZE) for start in range(0, count or 1, CHUNK_SIZE)]
