"""A user's own Keras network."""

import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfreinforce.errors import InputError, describe, resolve
from tfreinforce.model.features import Encoder, flatten
from tfreinforce.model.networks.body import Body
from tfreinforce.model.networks.chunks import in_chunks
from tfreinforce.model.networks.inputs import inputs_of, one_or_all, squeezed
from tfreinforce.model.networks.taps import Affine, affine_of, tapping
from tfreinforce.model.runtime import tracing_own_graph
from tfreinforce.spaces.layout import Layout
from tfreinforce.spaces.leaves import ChoiceLeaf

Shape = tuple[int, ...]


class CustomBody(Body):
    """The user's network, always in inference mode: log π must be the same when acting and
    when learning, which Dropout and BatchNormalization would otherwise break."""

    def __init__(self, network: Any, option: str, encoder: Encoder, extra: int) -> None:
        super().__init__()
        self.network = make_network(network, option, list(map(tuple, encoder.shapes)))
        self._inputs = inputs = inputs_of(self.network, encoder, option)
        tensors = [keras.Input(tuple(x.shape[1:]), dtype=x.dtype.name) for x in inputs.specs]
        try:
            self._output_shape = tuple(self.network(inputs.arranged(tensors)).shape[1:])
            self.width = math.prod(self._output_shape) + extra
        except Exception as error:
            raise InputError(
                f"{option} must take a batch of shape "
                f"{one_or_all([x.shape[1:] for x in tensors])} and give one tensor, "
                f"but it raised {describe(error)}"
            ) from error
        self.built = True

    def read(self, encoder: Encoder, observations: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return self._inputs.read(encoder, observations)

    def call(self, features: list[tf.Tensor], extra: list[tf.Tensor]) -> tf.Tensor:
        with self._present_statistics():
            output = in_chunks(
                lambda *x: self.network(self._inputs.arranged(x), training=False), *features
            )
        return tf.concat([flatten(tf.cast(output, tf.float32)), *extra], 1)

    def check_as_head(self, actions: Layout) -> None:
        """Refuse a network that does not give these actions' logits and means."""
        shapes: list[Shape] = [(sum(leaf.width for leaf in actions.leaves),)]
        if len(actions.leaves) == 1:
            (leaf,) = actions.leaves
            is_choice = isinstance(leaf, ChoiceLeaf)
            shapes.append((*leaf.shape, leaf.width // leaf.size) if is_choice else leaf.shape)
        if self.width != shapes[0][0] or squeezed(self._output_shape) not in map(squeezed, shapes):
            raise InputError(
                f"With head=False, network must give shape {shapes[0]} for each observation: a "
                f"logit for each option, and a mean for each Box value, of {actions.space}. "
                f"It gives {self._output_shape}."
            )
        last = getattr(self.network, "layers", None) or [self.network]
        is_softmax = getattr(last[-1], "activation", None) is keras.activations.softmax
        if is_softmax or isinstance(last[-1], keras.layers.Softmax):
            raise InputError("With head=False, network must give logits: remove its last softmax.")

    def affines(self) -> list[Affine]:
        """Those that it calls directly: a gradient cannot be taken at a tensor within a loop."""
        found = [*filter(None, map(affine_of, layers_of(self.network)))]
        with tapping(found) as taps, tracing_own_graph():
            function = tf.function(lambda x: self.call(x, []), autograph=False)
            graph = function.get_concrete_function(self._inputs.specs).graph
        graphs = {key: {use.outputs.graph for use in uses} for key, uses in taps.items()}
        return [affine for affine in found if graphs.get(id(affine.kernel)) == {graph}]

    def needs_raw_features(self) -> bool:
        """True if it reads ids among the features, scales its own inputs, or has been trained."""
        scaling = keras.layers.Discretization | keras.layers.Hashing | keras.layers.Normalization
        layers = layers_of(self.network)
        if self._has_tables() and not self._inputs.raw_leaves:
            return True
        return any(isinstance(x, scaling) or _is_trained(x) for x in layers)

    def weights_were_loaded(self) -> None:
        for layer in self._adapted_layers():
            layer.finalize_state()

    def reads_ids(self, leaf: int) -> bool:
        raw = self._inputs.raw_leaves
        return leaf in raw if raw else self._has_tables()

    def precisions(self) -> set[str]:
        return {str(layer.compute_dtype) for layer in layers_of(self.network) if layer.weights}

    def _has_tables(self) -> bool:
        tables = keras.layers.Embedding | keras.layers.CategoryEncoding | keras.layers.IntegerLookup
        return any(isinstance(layer, tables) for layer in layers_of(self.network))

    def _adapted_layers(self) -> list[Any]:
        layers = layers_of(self.network)
        return [x for x in layers if isinstance(x, keras.layers.Normalization) and x.weights]

    @contextmanager
    def _present_statistics(self) -> Iterator[None]:
        """A Normalization layer reads a copy of its weights, which a graph would keep for good."""
        copies = [(layer, layer.mean, layer.variance) for layer in self._adapted_layers()]
        self.weights_were_loaded()
        try:
            yield
        finally:
            for layer, mean, variance in copies:
                layer.mean, layer.variance = mean, variance


def layers_of(network: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The network and all layers within it. A custom layer has no public list of its own."""
    return list(network._flatten_layers())


def _is_trained(layer: Any) -> bool:
    """A Keras initialiser keeps its seed, so it can make a kernel again. In other layers, each
    bias and scale starts at one value; an LSTM's at two."""
    if type(layer) in (keras.layers.Dense, keras.layers.Conv1D, keras.layers.Conv2D):
        start = layer.kernel_initializer
        if layer.built and isinstance(getattr(start, "seed", None), int):
            kernel = layer.weights[0]
            if not np.allclose(start(kernel.shape, kernel.dtype), kernel.numpy(), atol=1e-7):
                return True
    if len(layers_of(layer)) > 1 and not layer._trainable_variables:  # It only holds layers.
        return False
    values = 2 if isinstance(layer, keras.layers.LSTMCell) else 1
    return any(len(np.unique(x.numpy())) > values for x in layer.weights if len(x.shape) == 1)


def make_network(network: Any, option: str, shapes: list[Shape]) -> keras.layers.Layer:
    if isinstance(network, str):
        network = resolve(network)
    if callable(network) and not isinstance(network, keras.layers.Layer):
        parameters = inspect.signature(network).parameters.values()
        takes_shape = any(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
        network = network(one_or_all(shapes)) if takes_shape else network()
    if not isinstance(network, keras.layers.Layer):
        kind = type(network)
        raise InputError(
            f"{option} must be a Keras 3 model or a function that returns one, "
            f"got {kind.__module__}.{kind.__name__}."
        )
    return network
