"""What the networks say about an observation, outside the fast path."""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from tfreinforce.acting.actor import missing_mask
from tfreinforce.errors import InputError
from tfreinforce.training.state import AgentState


def distribution_at(state: AgentState, observation: Any, mask: Any) -> tfd.Distribution:
    interface, policy = state.interface, state.learner.policy
    batch = interface.observations.batch_size(observation)
    observations = interface.observations.read(observation, batch)
    allowed = interface.read_mask(mask, observations)
    if allowed is None and state.actor.needs_mask:
        raise missing_mask()
    state.learner.weights.get()  # Names a weight that is not finite.
    memory = tf.constant(state.actor.state(batch or 1))
    outputs, _ = policy.step(list(map(tf.constant, observations)), memory)
    parts = [
        part.whole(single=batch is None) for part in policy.distribution(outputs, allowed).parts
    ]
    return interface.actions.join(parts, tfd.JointDistributionNamed, _joint_tuple)


def value_at(state: AgentState, observation: Any) -> float | np.ndarray:
    learner, layout = state.learner, state.interface.observations
    if learner.value is None:
        raise InputError(f'value() needs baseline="value", not "{state.options.baseline}".')
    batch = layout.batch_size(observation)
    observations, memory = layout.read(observation, batch), state.actor.state(batch or 1)
    values = learner.value.values(observations, memory, learner.history.returns)
    return float(values[0]) if batch is None else values


def _joint_tuple(parts: list[tfd.Distribution]) -> tfd.Distribution:
    return tfd.JointDistributionSequential(tuple(parts))
