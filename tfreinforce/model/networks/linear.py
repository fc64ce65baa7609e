"""The dense layer of the built-in networks and heads, which K-FAC can look into."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import keras
import tensorflow as tf


class Tap(NamedTuple):
    """What went into a `Linear` layer, and what came out of it before any activation."""

    inputs: tf.Tensor
    outputs: tf.Tensor


Taps = dict["Linear", Tap]
_taps: ContextVar[Taps | None] = ContextVar("taps", default=None)


@contextmanager
def tapping() -> Iterator[Taps]:
    """Record each `Linear` call in the block."""
    taps: Taps = {}
    token = _taps.set(taps)
    try:
        yield taps
    finally:
        _taps.reset(token)


class Linear(keras.layers.Layer):
    """A dense layer with orthogonal initial weights."""

    def __init__(self, inputs: int, units: int, gain: float, bias: float = 0.0) -> None:
        super().__init__(dtype="float32")
        start = keras.initializers.Orthogonal(gain) if gain else "zeros"
        self.kernel = self.add_weight((inputs, units), start, name="kernel")
        self.bias = self.add_weight((units,), keras.initializers.Constant(bias), name="bias")
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = tf.nn.bias_add(tf.matmul(inputs, self.kernel), self.bias)
        if (taps := _taps.get()) is not None:
            taps[self] = Tap(inputs, outputs)
        return outputs
