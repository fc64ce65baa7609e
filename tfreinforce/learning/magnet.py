"""A slow copy of the policy, for it to stay near.

In self-play, the best answer to the last policy is beaten by the next, and the gradient circles an
equilibrium. A pull toward the recent past turns that circle into a spiral. Unlike an entropy bonus
it vanishes once the policy is at rest, and so does not move the equilibrium.
"""

import keras
import tensorflow as tf

from tfreinforce.learning.graphs import Batch
from tfreinforce.model.distributions import ActionDistribution
from tfreinforce.model.policy import Policy
from tfreinforce.spaces.layout import Arrays

UPDATES = 10  # That it lags by.


class Magnet:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._weights = [x for x in policy.weights if keras.backend.is_float_dtype(x.dtype)]
        self._copies: list[tf.Variable] = []

    def prepare(self, stored: Arrays | None = None) -> None:
        """Before a graph uses it. It begins as the policy is then."""
        starts = stored or (weight.numpy() for weight in self._weights)
        self._copies = self._copies or [tf.Variable(x, trainable=False) for x in starts]

    def distribution(self, batch: Batch, masks: tf.Tensor | None) -> ActionDistribution:
        with keras.StatelessScope(
            list(zip(self._weights, map(tf.identity, self._copies), strict=True))
        ):
            outputs, _ = self._policy.step(batch.observations, masks, batch.states, batch.lengths)
        return self._policy.distribution(outputs, masks)

    def follow(self) -> None:
        """After each step. It lags in the weights, and not in the observation statistics."""
        for copy, weight in zip(self._copies, self._weights, strict=True):
            copy.assign_add((weight.value - copy) / (UPDATES if weight.trainable else 1))

    def catch_up(self) -> None:
        for copy, weight in zip(self._copies, self._weights, strict=False):
            copy.assign(weight.value)

    def get_state(self) -> Arrays:
        return [copy.numpy() for copy in self._copies]
