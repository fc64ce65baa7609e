"""A slow copy of the policy, for it to stay near (Sokota et al., 2023).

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

UPDATES = 20  # That it lags by.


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

    def follow(self, updates: int = 0) -> None:
        """Toward the policy. Statistics are not slowed down: weights are what it lags in."""
        for copy, weight in zip(self._copies, self._weights, strict=False):
            share = 1 / (updates or UPDATES) if weight.trainable else 1
            copy.assign(copy + share * (weight.value - copy))

    def get_state(self) -> Arrays:
        return [copy.numpy() for copy in self._copies]
