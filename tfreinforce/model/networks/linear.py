"""The dense layer of the built-in networks and heads."""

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
        return tap(self.kernel, inputs, tf.nn.bias_add(tf.matmul(inputs, self.kernel), self.bias))

    def affine(self) -> Affine:
        return Affine(self.kernel, self.bias)
