"""The policy's distribution at an observation, outside the fast path."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from tfreinforce.model.policy import Policy


def distribution_at(
    policy: Policy, observation: Any, mask: Any, state: Callable[[int], np.ndarray]
) -> tfd.Distribution:
    """`state` gives the recurrent state for a batch of that size."""
    interface, layout = policy.interface, policy.interface.observations
    if any(map(tf.is_symbolic_tensor, tf.nest.flatten(observation))):
        return _in_a_graph(policy, observation, mask)
    observations, batch = layout.read_one_or_many(observation)
    allowed = interface.read_mask(mask, observations)
    interface.require_mask(allowed)
    outputs, _ = policy.step(
        list(map(tf.constant, observations)), allowed, tf.constant(state(batch or 1))
    )
    return policy.distribution(outputs, allowed).whole(single=batch is None)


def _in_a_graph(policy: Policy, observation: Any, mask: Any) -> tfd.Distribution:
    """A batch of tensors, whose values cannot be checked. A recurrent state starts at zero."""
    interface = policy.interface
    parts = zip(
        interface.observations.leaves, interface.observations.split(observation), strict=True
    )
    observations = [tf.cast(part, leaf.dtype) for leaf, part in parts]
    allowed = policy.allowed(observations, mask)
    outputs, _ = policy.step(observations, allowed, None)
    return policy.distribution(outputs, allowed).whole(single=False)
