"""The dense layer of the built-in networks and heads."""

import math
from collections.abc import Callable

import keras
import tensorflow as tf

from tfreinforce.model.networks.taps import Affine, tap


class Linear(keras.layers.Layer):
    """A dense layer with orthogonal initial weights."""

    def __init__(self, inputs: int, units: int, gain: float, bias: float | None = 0.0) -> None:
        """A `bias` of None is random, and as large as the weights of one input."""
        super().__init__(dtype="float32")
        initializers = keras.initializers
        start = initializers.Orthogonal(gain) if gain else "zeros"
        self.kernel = self.add_weight((inputs, units), start, name="kernel")
        if bias is None:
            start = initializers.RandomNormal(stddev=gain / max(inputs, units) ** 0.5)
        else:
            start = initializers.Constant(bias)
        self.bias = self.add_weight((units,), start, name="bias")
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """On [batch, inputs], or on [batch, items, inputs]."""
        # As one matrix, items have a far cheaper gradient. Acting has none, and any number.
        shape = inputs.shape
        stacked = shape.rank == 3 and shape[1] is not None
        rows = tf.reshape(inputs, [-1, shape[2]]) if stacked else inputs
        outputs = tf.nn.bias_add(tf.matmul(rows, self.kernel), self.bias)
        if stacked:
            outputs = tf.reshape(outputs, [-1, shape[1], outputs.shape[1]])
        return tap(self.kernel, inputs, outputs)

    def affine(self) -> Affine:
        return Affine(self.kernel, self.bias)


def nonlinearity(activation: str, layer_norm: bool) -> Callable[[tf.Tensor], tf.Tensor]:
    """What follows each hidden layer."""
    activate = keras.activations.get(activation)
    return (lambda x: activate(_normalized(x))) if layer_norm else activate


def _normalized(x: tf.Tensor) -> tf.Tensor:
    """Each row, with a root mean square of 1. LiteRT has one op for this form of LayerNorm."""
    return tf.nn.l2_normalize(x, x.shape.rank - 1, 1e-6) * math.sqrt(x.shape[-1])
