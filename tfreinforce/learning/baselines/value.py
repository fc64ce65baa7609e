"""The learned value baseline. No gradient flows between it and the policy."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfreinforce.config import Options
from tfreinforce.errors import InputError, NotFiniteError
from tfreinforce.learning.advantages import RunningMoments
from tfreinforce.learning.graphs import PER_STEP, SCALAR, Batch, Graph, are_small
from tfreinforce.learning.losses import value_loss
from tfreinforce.learning.optimizers import Descent
from tfreinforce.model.networks import tapping
from tfreinforce.model.policy import Policy, ValueNetwork
from tfreinforce.rollout.experience import Experience
from tfreinforce.spaces.layout import Arrays

MIN_MINIBATCH = 128
MAX_CURVATURE_STEPS = 1024


class ValueBaseline:
    """V(s) = mean + std · network(s), by the running moments of the returns."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self._policy, self._steps = policy, options.value_steps
        self.network = ValueNetwork(policy, options)
        if set(map(id, policy.weights)) & set(map(id, self.network.weights)):
            raise InputError("network and value_network must not share weights.")
        self.descent = Descent(
            self.network,
            options.value_optimizer,
            options.value_learning_rate,
            decays=options.decay_steps is not None,
        )
        self._thread = ThreadPoolExecutor(1)
        self._fitting: Future[None] | None = None

    def estimate(
        self, experience: Experience, moments: RunningMoments
    ) -> tuple[np.ndarray, np.ndarray, list[tf.Tensor]]:
        """The values of the steps and of the next observations, and the inputs for `fit`."""
        self.wait()
        ends = (np.cumsum(experience.lengths) - 1)[experience.continues]
        outputs, inputs = self.graphs[0](Batch.of(experience), experience.next_observations, ends)
        values = self._unscale(outputs.numpy(), moments)
        return values[: len(experience.rewards)], values[len(experience.rewards) :], inputs

    def values(
        self, observations: Arrays, state: np.ndarray, moments: RunningMoments
    ) -> np.ndarray:
        self.wait()
        features = self._policy.encoder.call(list(map(tf.constant, observations)))
        outputs = self.network.call(features + ([tf.constant(state)] if state.size else []))
        return self._unscale(outputs.numpy(), moments)

    def fit(
        self,
        inputs: list[tf.Tensor],
        returns: np.ndarray,
        moments: RunningMoments,
        generator: np.random.Generator,
        decay: float,
    ) -> None:
        """Start the value steps on another thread, to run beside the next batch's collection."""
        if self._steps:
            count = len(returns)
            size = max(min(count, MIN_MINIBATCH), count // self._steps)
            rows = np.resize(generator.permutation(count), (self._steps, size))
            targets = (returns - moments.mean) / (moments.std or 1)
            self._fitting = self._thread.submit(self.graphs[1], inputs, targets, rows, decay)

    def wait(self) -> None:
        """Until the value network's weights can be read."""
        if self._fitting:
            self._fitting.result()
            self._fitting = None

    @cached_property
    def graphs(self) -> tuple[Graph, Graph]:
        policy, small = self._policy, are_small(self._policy, self.network)
        batch, rows = Batch.spec(policy.interface), tf.TensorSpec([None], tf.int32)
        inputs = [tf.TensorSpec([None, *shape]) for shape in policy.encoder.shapes]
        inputs += [] if batch.states is None else [batch.states]
        minibatches = tf.TensorSpec([self._steps or None, None], tf.int32)
        return (
            Graph(self._estimate, batch, batch.observations, rows, small=small),
            Graph(self._fit, inputs, PER_STEP, minibatches, SCALAR, small=small),
        )

    def _unscale(self, outputs: np.ndarray, moments: RunningMoments) -> np.ndarray:
        if not np.isfinite(outputs).all():
            raise NotFiniteError("The value network's output is not finite.")
        outputs = outputs.astype(np.float64)
        return moments.mean + moments.std * outputs if self._steps else outputs

    def _estimate(
        self, batch: Batch, next_observations: list[tf.Tensor], ends: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        pairs = zip(batch.observations, next_observations, strict=True)
        inputs = self._policy.encoder.call([tf.concat(pair, 0) for pair in pairs])
        if batch.states is not None:  # Each observation goes with the state before it.
            _, after = self._policy.step(batch.observations, batch.states, batch.lengths)
            starts = tf.cumsum(batch.lengths, exclusive=True)[:, None]
            before = tf.tensor_scatter_nd_update(tf.roll(after, 1, 0), starts, batch.states)
            inputs.append(tf.concat([before, tf.gather(after, ends)], 0))
        return self.network.call(inputs), inputs

    def _fit(
        self, inputs: list[tf.Tensor], targets: tf.Tensor, rows: tf.Tensor, decay: tf.Tensor
    ) -> None:
        with tf.GradientTape() as tape, tapping() as taps:
            values = self.network.call(
                [tf.gather(x, rows[0, :MAX_CURVATURE_STEPS]) for x in inputs]
            )
        curvature = self.descent.observe(tape, taps, values)

        def step(index: tf.Tensor) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                values = self.network.call([tf.gather(x, rows[index]) for x in inputs])
                loss = value_loss(values, tf.gather(targets, rows[index]))
                loss += sum(self.network.body.losses)
            self.descent.step(self.descent.gradients(tape, loss), curvature, decay)
            return [index + 1]

        tf.while_loop(lambda index: index < self._steps, step, [0])
