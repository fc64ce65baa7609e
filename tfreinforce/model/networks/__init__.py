"""The built-in networks, and the wrapper for a user's."""

import inspect
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfreinforce.envs.description import describe, resolve
from tfreinforce.errors import InputError
from tfreinforce.model.features import Encoder, flatten

Shape = tuple[int, ...]


class Tap(NamedTuple):
    """What went into a `Linear` layer, and what came out of it before any activation."""

    inputs: tf.Tensor
    outputs: tf.Tensor


_taps: ContextVar[dict["Linear", Tap] | None] = ContextVar("taps", default=None)


@contextmanager
def tapping() -> Iterator[dict["Linear", Tap]]:
    """Record each `Linear` call in the block, for K-FAC."""
    taps: dict[Linear, Tap] = {}
    token = _taps.set(taps)
    try:
        yield taps
    finally:
        _taps.reset(token)


class Linear(keras.layers.Layer):
    """A dense layer with orthogonal initial weights, which can be tapped."""

    def __init__(self, inputs: int, units: int, gain: float, bias: float = 0.0) -> None:
        super().__init__()
        start = keras.initializers.Orthogonal(gain) if gain else "zeros"
        self.kernel = self.add_weight((inputs, units), start, name="kernel")
        self.bias = self.add_weight((units,), keras.initializers.Constant(bias), name="bias")
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = tf.nn.bias_add(tf.matmul(inputs, self.kernel), self.bias)
        if (taps := _taps.get()) is not None:
            taps[self] = Tap(inputs, outputs)
        return outputs


class DefaultBody(keras.layers.Layer):
    """Two convolutions for each image, then dense layers over those and the vector."""

    def __init__(
        self, encoder: Encoder, hidden_sizes: Sequence[int], activation: str, extra: int
    ) -> None:
        super().__init__(name="body")
        self._activation = keras.activations.get(activation)
        first_image = len(encoder.shapes) - encoder.images
        self.width = extra + sum(map(math.prod, encoder.shapes[:first_image]))
        self.convolutions = [_convolutions(shape) for shape in encoder.shapes[first_image:]]
        self.width += sum(math.prod(net.output_shape[1:]) for net in self.convolutions)
        self.linears = []
        for units in hidden_sizes:
            self.linears.append(Linear(self.width, units, gain=1.0))
            self.width = units
        self.built = True

    def call(self, features: list[tf.Tensor], extra: list[tf.Tensor]) -> tf.Tensor:
        first_image = len(features) - len(self.convolutions)
        pairs = zip(self.convolutions, features[first_image:], strict=True)
        parts = [*features[:first_image], *(net(image) for net, image in pairs), *extra]
        hidden = tf.concat(list(map(flatten, parts)), 1)
        for linear in self.linears:
            hidden = self._activation(linear.call(hidden))
        return hidden


class UserBody(keras.layers.Layer):
    """The user's network, always in inference mode: log π must be the same when acting and
    when learning, which Dropout and BatchNormalization would otherwise break."""

    def __init__(self, network: Any, option: str, shapes: list[Shape], extra: int) -> None:
        super().__init__(name="body")
        self.network = _make_network(network, option, shapes)
        inputs = [keras.Input(shape) for shape in shapes]
        try:
            output = self.network(_one_or_all(inputs))
            self.width = math.prod(output.shape[1:]) + extra
        except Exception as error:
            raise InputError(
                f"{option} must take a batch of shape {_one_or_all(shapes)} and give one tensor, "
                f"but it raised {describe(error)}"
            ) from error
        if any(weight.dtype != "float32" for weight in self.network.weights):
            raise InputError(f"{option} must have float32 weights.")
        self.built = True

    def call(self, features: list[tf.Tensor], extra: list[tf.Tensor]) -> tf.Tensor:
        output = self.network(_one_or_all(features), training=False)
        return tf.concat([flatten(tf.cast(output, tf.float32)), *extra], 1)


def make_body(
    network: Any,
    option: str,
    encoder: Encoder,
    hidden_sizes: Sequence[int],
    activation: str = "tanh",
    extra: int = 0,
) -> DefaultBody | UserBody:
    """A layer from features, and `extra` more columns, to a vector of its `width`."""
    if network is None:
        return DefaultBody(encoder, hidden_sizes, activation, extra)
    return UserBody(network, option, list(map(tuple, encoder.shapes)), extra)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras takes an unseeded layer's seed from Python's global generator: lend it one."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def _make_network(network: Any, option: str, shapes: list[Shape]) -> keras.layers.Layer:
    if isinstance(network, str):
        network = resolve(network)
    if callable(network) and not isinstance(network, keras.layers.Layer):
        parameters = inspect.signature(network).parameters.values()
        takes_shape = any(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
        network = network(_one_or_all(shapes)) if takes_shape else network()
    if not isinstance(network, keras.layers.Layer):
        kind = type(network)
        raise InputError(
            f"{option} must be a Keras 3 model or a function that returns one, "
            f"got {kind.__module__}.{kind.__name__}."
        )
    return network


def _one_or_all(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _convolutions(shape: Shape) -> keras.Model:
    """The two layers of Mnih et al.'s 2013 Atari network."""
    layers = [
        keras.layers.Conv2D(
            filters,
            size,
            strides=size // 2,
            activation="relu",
            kernel_initializer=keras.initializers.Orthogonal(2**0.5),
            data_format="channels_last",
        )
        for filters, size in ((16, 8), (32, 4))
    ]
    return keras.Sequential([keras.Input(shape), *layers])
