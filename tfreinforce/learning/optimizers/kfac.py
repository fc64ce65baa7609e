"""K-FAC (Martens and Grosse, 2015): the gradient, measured in change of the network's output.

For each dense layer the Fisher matrix is taken as (second moment of its inputs) ⊗ (second moment
of the score's slope at its outputs), so the natural gradient needs only two small inverses.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfreinforce.model.networks import Linear, Tap

MAX_WIDTH = 384  # Inverting costs the cube of a layer's width.
DAMPING = 0.01
MOMENTUM = 0.5
MAX_RATE = 0.7  # Of a full natural-gradient step, so that a faint gradient is not blown up.
FULL_BATCH = 256  # Steps. A smaller batch has less say in the running averages.
MOMENT_BATCHES = 10


class Curvature(NamedTuple):
    inverses: list[tf.Tensor]  # For each layer: of its inputs' moment, then of its slopes'.
    fullness: tf.Tensor  # The batch's share of `FULL_BATCH`, at most 1.


class Kfac:
    def __init__(self, layers: Sequence[Linear]) -> None:
        self._layers = layers
        shapes = [(layer.kernel.shape[0] + 1, layer.kernel.shape[1]) for layer in layers]
        self._moments = [_zeros(width, width) for shape in shapes for width in shape]
        self._velocities = [_zeros(*shape) for shape in shapes]
        self._batches, self._size = _zeros(), _zeros()
        self.variables = [*self._moments, *self._velocities, self._batches, self._size]

    @staticmethod
    def suits(layer: Linear) -> bool:
        return max(layer.kernel.shape) <= MAX_WIDTH

    def observe(
        self, tape: tf.GradientTape, taps: Mapping[Linear, Tap], scores: tf.Tensor
    ) -> Curvature:
        """Add a batch to the moments. `scores` are the log-probabilities of the actions taken,
        or a value network's outputs, [steps]."""
        slopes = tape.gradient(scores, [taps[layer].outputs for layer in self._layers])
        steps = tf.cast(tf.size(scores), tf.float32)
        fullness = tf.minimum(steps / FULL_BATCH, 1)
        share = tf.maximum(1 / self._batches.assign_add(1), fullness / MOMENT_BATCHES)
        moments, inverses = iter(self._moments), []
        for layer, slope in zip(self._layers, slopes, strict=True):
            inputs = tf.pad(taps[layer].inputs, [[0, 0], [0, 1]], constant_values=1)
            pair = [_blend(next(moments), rows, share, steps) for rows in (inputs, slope)]
            inverses += _damped_inverses(*pair)
        return Curvature(inverses, fullness)

    def step(self, gradients: Sequence[tf.Tensor], curvature: Curvature, kl: tf.Tensor) -> None:
        """Descend by about `kl`. `gradients` are of a mean over steps: kernel, bias, kernel, ..."""
        directions, sizes = [], []
        for index in range(0, len(gradients), 2):
            gradient = tf.concat([gradients[index], gradients[index + 1][None]], 0)
            left, right = curvature.inverses[index : index + 2]
            directions.append(left @ gradient @ right)
            sizes.append(tf.reduce_sum(gradient * directions[-1]))
        # A step of rate·direction has a KL of ½·rate²·size. A small batch goes by the running
        # size: scaled by its own, a rare large reward would count no more than a common one.
        share = tf.maximum(1 / self._batches, curvature.fullness)
        size = self._size.assign((1 - share) * self._size + share * tf.add_n(sizes))
        rate = tf.minimum(tf.sqrt(2 * kl * curvature.fullness / (tf.abs(size) + 1e-20)), MAX_RATE)
        for layer, direction, velocity in zip(
            self._layers, directions, self._velocities, strict=True
        ):
            change = velocity.assign(MOMENTUM * velocity + (1 - MOMENTUM) * rate * direction)
            layer.kernel.value.assign_sub(change[:-1])
            layer.bias.value.assign_sub(change[-1])


def _zeros(*shape: int) -> tf.Variable:
    return tf.Variable(tf.zeros(shape), trainable=False)


def _blend(moment: tf.Variable, rows: tf.Tensor, share: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    products = tf.matmul(rows, rows, transpose_a=True)
    return moment.assign((1 - share) * moment + share / steps * products)


def _damped_inverses(first: tf.Tensor, second: tf.Tensor) -> list[tf.Tensor]:
    """The damping is split between the two in proportion to their sizes."""
    sizes = [tf.reduce_mean(tf.linalg.diag_part(moment)) + 1e-12 for moment in (first, second)]
    ridge = tf.sqrt(DAMPING / sizes[0] / sizes[1]) + 1e-5
    return [
        tf.linalg.inv(moment + ridge * size * np.eye(moment.shape[0], dtype=np.float32))
        for moment, size in zip((first, second), sizes, strict=True)
    ]
