"""K-FAC (Martens and Grosse, 2015): the gradient, measured in change of the network's output.

For each dense layer the Fisher matrix is taken as (second moment of its inputs) ⊗ (second moment
of the score's slope at its outputs), so the natural gradient needs only two small inverses.
"""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfreinforce.learning.optimizers.first_order import KerasOptimizer
from tfreinforce.learning.optimizers.optimizer import Optimizer, Schedule, State, StepSize, restore
from tfreinforce.model.networks.linear import Linear, Taps

MAX_WIDTH = 384  # Inverting costs the cube of a layer's width.
DAMPING = 0.01
MOMENTUM = 0.5
MAX_RATE = 0.7  # Of a full natural-gradient step, so that a faint gradient is not blown up.
FULL_BATCH = 256  # Steps. A smaller batch has less say in the running averages.
MOMENT_BATCHES = 10
MAX_ADAM_RATE = 2e-3  # A KL that suits K-FAC is far too large as Adam's learning rate.
ADAM_WIDTH = 64  # Adam moves each weight alike, so a layer's output moves with its width.


class Curvature(NamedTuple):
    inverses: dict[Linear, list[tf.Tensor]]  # Of its inputs' moment, then of its slopes'.
    fullness: tf.Tensor  # The batch's share of `FULL_BATCH`, at most 1.


class Kfac(Optimizer):
    """On the built-in dense layers up to `MAX_WIDTH`, with Adam for any other weights.
    Its learning rate is the KL divergence of a step."""

    def __init__(self, model: Any, schedule: Schedule | None, state: State | None) -> None:
        super().__init__(model.weights)
        layers = [layer for layer in model.linears() if max(layer.kernel.shape) <= MAX_WIDTH]
        own = {id(weight) for layer in layers for weight in layer.weights}
        others = [weight for weight in self.weights if id(weight) not in own]
        self._adam = KerasOptimizer(others, keras.optimizers.Adam(), state, sets_rate=True)
        self._widest = max((min(x.shape) for x in others if len(x.shape) == 2), default=1)
        self._schedule = schedule

        shapes = {layer: (layer.kernel.shape[0] + 1, layer.kernel.shape[1]) for layer in layers}
        self._moments = {layer: [_zeros(n, n) for n in shape] for layer, shape in shapes.items()}
        self._velocities = {layer: _zeros(*shape) for layer, shape in shapes.items()}
        self._batches, self._size = _zeros(), _zeros()
        moments = [moment for pair in self._moments.values() for moment in pair]
        self._variables = [*moments, *self._velocities.values(), self._batches, self._size]
        if state:
            restore(self._variables, state["curvature"])

    def prepare(self) -> None:
        self._adam.prepare()

    def observe(self, tape: tf.GradientTape, taps: Taps, scores: tf.Tensor) -> Curvature | None:
        """Add a batch to the moments."""
        layers = [layer for layer in self._moments if any(w.trainable for w in layer.weights)]
        if not layers:
            return None
        slopes = tape.gradient(scores, [taps[layer].outputs for layer in layers])
        steps = tf.cast(tf.size(scores), tf.float32)
        fullness = tf.minimum(steps / FULL_BATCH, 1)
        share = tf.maximum(1 / self._batches.assign_add(1), fullness / MOMENT_BATCHES)
        inverses = {}
        for layer, slope in zip(layers, slopes, strict=True):
            inputs = tf.pad(taps[layer].inputs, [[0, 0], [0, 1]], constant_values=1)
            pairs = zip(self._moments[layer], (inputs, slope), strict=True)
            inverses[layer] = _damped_inverses(*(_blend(*pair, share, steps) for pair in pairs))
        return Curvature(inverses, fullness)

    def step(
        self, gradients: dict[int, tf.Tensor], curvature: Curvature | None, size: StepSize
    ) -> None:
        kl = size.learning_rate
        if self._schedule:
            kl = tf.cast(self._schedule(self._adam.optimizer.iterations), tf.float32)
        if curvature:
            self._natural_step(gradients, curvature, kl * size.decay, size.per_step)
        rate = tf.minimum(kl, MAX_ADAM_RATE * min(1, ADAM_WIDTH / self._widest))
        self._adam.step(gradients, None, size._replace(learning_rate=rate))

    def get_state(self) -> State:
        return self._adam.get_state() | {"curvature": [x.numpy() for x in self._variables]}

    def _natural_step(
        self,
        gradients: dict[int, tf.Tensor],
        curvature: Curvature,
        kl: tf.Tensor,
        per_step: tf.Tensor | float,
    ) -> None:
        directions, sizes = {}, []
        for layer, (left, right) in curvature.inverses.items():
            kernel, bias = (
                gradients[id(x)] if x.trainable else tf.zeros(x.shape) for x in layer.weights
            )
            gradient = per_step * tf.concat([kernel, bias[None]], 0)
            directions[layer] = left @ gradient @ right
            sizes.append(tf.reduce_sum(gradient * directions[layer]))
        # A step of rate·direction has a KL of ½·rate²·size. A small batch goes by the running
        # size: scaled by its own, a rare large reward would count no more than a common one.
        share = tf.maximum(1 / self._batches, curvature.fullness)
        size = self._size.assign((1 - share) * self._size + share * tf.add_n(sizes))
        rate = tf.minimum(tf.sqrt(2 * kl * curvature.fullness / (tf.abs(size) + 1e-20)), MAX_RATE)
        for layer, direction in directions.items():
            velocity = self._velocities[layer]
            change = velocity.assign(MOMENTUM * velocity + (1 - MOMENTUM) * rate * direction)
            if layer.kernel.trainable:
                layer.kernel.value.assign_sub(change[:-1])
            if layer.bias.trainable:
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
