"""Shows K-FAC what goes into a network's matrix products, and what comes out of them."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import tensorflow as tf


@dataclass(frozen=True, eq=False)
class Affine:
    """The weights of one product: outputs = rows · kernel + bias."""

    kernel: keras.Variable  # [..., outputs]
    bias: keras.Variable | None = None
    layer: Any = None  # If it is one of Keras's, which does not call `tap` by itself.

    @property
    def weights(self) -> list[keras.Variable]:
        return [self.kernel] if self.bias is None else [self.kernel, self.bias]

    @property
    def shape(self) -> tuple[int, int]:
        """Of the kernel as a matrix, with the bias as its last row."""
        *inputs, outputs = self.kernel.shape
        return math.prod(inputs) + (self.bias is not None), outputs

    def rows(self, inputs: tf.Tensor) -> tf.Tensor:
        """One for each place where the kernel is applied. A convolution's are its patches,
        and an embedding's are one-hot."""
        if isinstance(layer := self.layer, keras.layers.Conv2D):
            window = ([1, *x, 1] for x in (layer.kernel_size, layer.strides, layer.dilation_rate))
            inputs = tf.image.extract_patches(inputs, *window, layer.padding.upper())
        elif isinstance(layer, keras.layers.Embedding):
            inputs = tf.one_hot(tf.cast(inputs, tf.int32), layer.input_dim)
        rows = tf.reshape(inputs, [-1, inputs.shape[-1]])
        return rows if self.bias is None else tf.pad(rows, [[0, 0], [0, 1]], constant_values=1)


class Tap(NamedTuple):
    inputs: tf.Tensor
    outputs: tf.Tensor  # Before any activation.


Taps = dict[int, list[Tap]]  # By the `id` of a kernel, one for each use of it.
_taps: ContextVar[Taps | None] = ContextVar("taps", default=None)


def tap(kernel: keras.Variable, inputs: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
    """Gives `outputs` back."""
    if (taps := _taps.get()) is not None:
        taps.setdefault(id(kernel), []).append(Tap(inputs, outputs))
    return outputs


@contextmanager
def tapping(affines: Sequence[Affine]) -> Iterator[Taps]:
    """Record each use of these in the block."""
    taps: Taps = {}
    with ExitStack() as stack:
        stack.callback(_taps.reset, _taps.set(taps))
        for affine in affines:
            if affine.layer is not None:
                stack.enter_context(_opened(affine))
        yield taps


def affine_of(layer: Any) -> Affine | None:
    """That of a Keras layer which is known to be one plain float32 product."""
    if type(layer) is keras.layers.Conv2D:
        known = layer.groups == 1 and layer.data_format == "channels_last"
    else:
        known = type(layer) in (keras.layers.Dense, keras.layers.Embedding)
    if not known or layer.dtype_policy.name != "float32" or "call" in vars(layer):
        return None
    bias = getattr(layer, "bias", None)
    if len(layer.weights) != 1 + (bias is not None) or any(x.constraint for x in layer.weights):
        return None
    return Affine(layer.weights[0], bias, layer)


@contextmanager
def _opened(affine: Affine) -> Iterator[None]:
    """Keras applies a layer's activation within its `call`, and has no hook for either. To any
    other thread, the layer works as usual meanwhile."""
    layer, call = affine.layer, affine.layer.call
    activation, entered = getattr(layer, "activation", None), threading.local()

    def tapped_call(inputs: tf.Tensor, **arguments: Any) -> tf.Tensor:
        entered.inputs = inputs
        outputs = call(inputs, **arguments)
        return outputs if activation else tap(affine.kernel, inputs, outputs)

    def tapped_activation(outputs: tf.Tensor) -> tf.Tensor:
        assert activation is not None
        return activation(tap(affine.kernel, getattr(entered, "inputs", None), outputs))

    vars(layer).update(call=tapped_call, activation=activation and tapped_activation)
    try:
        yield
    finally:
        vars(layer)["activation"] = activation
        del vars(layer)["call"]
