"""K-FAC (Martens and Grosse, 2015): the gradient, measured in change of the network's output."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfreinforce.learning.graphs import when
from tfreinforce.learning.optimizers.curvature import LayerCurvature, zeros
from tfreinforce.learning.optimizers.first_order import KerasOptimizer
from tfreinforce.learning.optimizers.optimizer import Optimizer, Schedule, State, StepSize, restore
from tfreinforce.model.networks.taps import Taps

MAX_WIDTH = 2048  # Beyond it, a layer's inverses would cost far more than its gradient.
MOMENTUM = 0.7
MAX_RATE = 0.7  # Of a full natural-gradient step, so that a faint gradient is not blown up.
FULL_BATCH = 256  # Steps. A smaller batch has less say in the running averages.
MOMENT_BATCHES, SIZE_BATCHES = 10, 5
# Over pixels or items, the moments cost a third of an update. So as they settle, they wait one
# more batch for every `SETTLING` so far.
SETTLING, MAX_WAIT = 16, 4
MAX_ADAM_RATE = 2e-3  # A KL that suits K-FAC is far too large as Adam's learning rate.
ADAM_WIDTH = 64  # Adam moves each weight alike, so a layer's output moves with its width.


class Layer(NamedTuple):
    curvature: LayerCurvature
    velocity: tf.Variable

    @property
    def variables(self) -> list[tf.Variable]:
        return [*self.curvature.variables, self.velocity]


class Observed(NamedTuple):
    layers: list[tuple[Layer, list[tf.Tensor]]]  # Each with its inverses.
    fullness: tf.Tensor  # The batch's share of `FULL_BATCH`, at most 1.


class Kfac(Optimizer):
    """On dense, convolutional and recurrent kernels, with Adam for any other weights.
    Its learning rate is the KL divergence of a step."""

    def __init__(self, model: Any, schedule: Schedule | None, state: State | None) -> None:
        super().__init__(model.weights)
        self.affines = [affine for affine in model.affines() if max(affine.shape) <= MAX_WIDTH]
        self._schedule = schedule
        own = {id(weight) for affine in self.affines for weight in affine.weights}
        others = [weight for weight in self.weights if id(weight) not in own]
        self._adam = KerasOptimizer(others, keras.optimizers.Adam(), state, sets_rate=True)
        widest = max((min(x.shape) for x in others if len(x.shape) == 2), default=1)
        self._adam_rate = MAX_ADAM_RATE * min(1, ADAM_WIDTH / widest)
        self._layers: dict[str, Layer] = {}  # By their kernel's place among the weights.
        self._stored = state["layers"] if state else {}
        self._batches, self._size = zeros(), zeros()
        if state:
            restore([self._batches, self._size], state["totals"])
        self.prepare()

    def prepare(self) -> None:
        self._adam.prepare()
        places = {id(weight): str(place) for place, weight in enumerate(self.weights)}
        for affine in self.affines:
            place = places[id(affine.kernel)]
            if place not in self._layers and any(x.trainable for x in affine.weights):
                self._layers[place] = layer = Layer(LayerCurvature(affine), zeros(*affine.shape))
                restore(layer.variables, self._stored.get(place, []))

    def observe(self, tape: tf.GradientTape, taps: Taps, scores: tf.Tensor) -> Observed:
        """Add a batch to the moments."""
        batches = self._batches.assign_add(1)
        steps = tf.cast(tf.size(scores), tf.float32)
        fullness = tf.minimum(steps / FULL_BATCH, 1)
        layers = [self._layers[place] for place in sorted(self._layers, key=int)]
        layers = [x for x in layers if any(w.trainable for w in x.curvature.affine.weights)]
        uses = [taps[id(layer.curvature.affine.kernel)] for layer in layers]
        outputs = [[use.outputs for use in each] for each in uses]

        def blend() -> None:
            slopes = tape.gradient(scores, outputs, unconnected_gradients="zero")
            for layer, own_uses, own_slopes in zip(layers, uses, slopes, strict=True):
                pairs = [
                    (use.inputs, tf.ensure_shape(tf.convert_to_tensor(slope), use.outputs.shape))
                    for use, slope in zip(own_uses, own_slopes, strict=True)
                ]
                layer.curvature.observe(pairs, steps, fullness / MOMENT_BATCHES)

        if any(x.shape.rank > 2 for x in tf.nest.flatten(outputs)):
            when(batches % tf.minimum(batches // SETTLING + 1, MAX_WAIT) == 0, blend)
        else:
            blend()
        return Observed([(layer, layer.curvature.inverses()) for layer in layers], fullness)

    def step(self, gradients: dict[int, tf.Tensor], curvature: Observed, size: StepSize) -> None:
        kl = self._kl(size)
        if curvature.layers:
            self._natural_step(gradients, curvature, kl * size.decay, size.per_step)
        rate = tf.minimum(kl, self._adam_rate)
        self._adam.step(gradients, None, size._replace(learning_rate=rate))

    def measured_step(
        self,
        gradients: dict[int, tf.Tensor],
        curvature: Observed,
        size: StepSize,
        divergence: Callable[[], tf.Tensor],
    ) -> tf.Tensor:
        """The curvature leaves out how layers act together, and Adam's weights altogether. So a
        step that turns out too large is shortened."""
        weights = [weight.value for weight in self.trainable()]
        starts = [tf.identity(weight) for weight in weights]
        limit = self._kl(size) * size.decay + 1e-6
        self.step(gradients, curvature, size)
        kl = divergence()
        # The KL grows with the square of a step's length while it is small, and slower after.
        share = tf.where(kl > limit, tf.sqrt(limit / kl) / (1 + kl), 1.0)

        def shorten() -> None:
            for weight, start in zip(weights, starts, strict=True):
                weight.assign(start + tf.cast(share, weight.dtype) * (weight - start))
            for layer, _ in curvature.layers:
                layer.velocity.assign(share * layer.velocity)

        when(kl > limit, shorten)
        return kl * share**2

    def get_state(self) -> State:
        used = {place: [x.numpy() for x in each.variables] for place, each in self._layers.items()}
        totals = [self._batches.numpy(), self._size.numpy()]
        return self._adam.get_state() | {"layers": self._stored | used, "totals": totals}

    def _kl(self, size: StepSize) -> tf.Tensor:
        if self._schedule is None:
            return size.learning_rate
        return tf.cast(self._schedule(tf.cast(self._batches - 1, tf.int64)), tf.float32)

    def _natural_step(
        self,
        gradients: dict[int, tf.Tensor],
        observed: Observed,
        kl: tf.Tensor,
        per_step: tf.Tensor | float,
    ) -> None:
        directions, sizes = [], []
        for layer, (left, right) in observed.layers:
            weights = layer.curvature.affine.weights
            parts = [gradients[id(x)] if x.trainable else tf.zeros(x.shape) for x in weights]
            gradient = per_step * tf.concat([tf.reshape(x, [-1, x.shape[-1]]) for x in parts], 0)
            directions.append(left @ gradient @ right)
            sizes.append(tf.reduce_sum(gradient * directions[-1]))
        # A step of rate·direction has a KL of ½·rate²·size. It goes by the running size: scaled
        # by its own, a batch with a rare reward would count no more than one of pure noise.
        share = tf.maximum(1 / self._batches, observed.fullness / SIZE_BATCHES)
        size = self._size.assign((1 - share) * self._size + share * tf.add_n(sizes))
        rate = tf.minimum(tf.sqrt(2 * kl * observed.fullness / (tf.abs(size) + 1e-20)), MAX_RATE)
        for (layer, _), direction in zip(observed.layers, directions, strict=True):
            velocity, affine = layer.velocity, layer.curvature.affine
            change = velocity.assign(MOMENTUM * velocity + (1 - MOMENTUM) * rate * direction)
            parts = [change] if affine.bias is None else [change[:-1], change[-1]]
            for weight, part in zip(affine.weights, parts, strict=True):
                if weight.trainable:
                    weight.value.assign_sub(tf.reshape(part, weight.shape))
