"""The terms of the two losses."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfreinforce.errors import InputError, describe
from tfreinforce.learning.graphs import Batch
from tfreinforce.model.distributions import ActionDistribution
from tfreinforce.model.policy import Policy, ValueNetwork

ENTROPY_FLOOR = 0.5  # Of the most that the choices allow, at the start.
MAX_ENTROPY_BONUS = 0.15
BARRIER, LASTING_BARRIER = 0.04, 0.15


def policy_loss(log_probs: tf.Tensor, advantages: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """−A · log π(a|s), summed over the steps, per episode or window. The first two are [steps]."""
    return -tf.reduce_sum(tf.stop_gradient(advantages) * log_probs) / count


def entropy_reward(
    pi: ActionDistribution, bonus: float | str, youth: tf.Tensor, lasting: bool = False
) -> tf.Tensor:
    """β · H(π(·|s)), summed over the steps. `youth` falls from 1 as training goes on.

    Under noisy steps a softmax drifts to certainty, and never returns from there. So with "auto",
    β rises from 0 as the choices' entropy falls under a floor. Entropy hardly notices one option
    dying out, so early on a log barrier keeps each alive. Both are in units of the scaled A:
    where the noise dies down, the policy is free to become certain.

    In self-play they are `lasting`: a policy learns to answer only the moves that it still makes.
    """
    if bonus != "auto":
        return bonus * tf.reduce_sum(pi.entropy())
    entropy, most, mean_log_prob = pi.spread_of_choices()
    floor, barrier = (1.0, LASTING_BARRIER) if lasting else (youth**0.25, BARRIER * youth**2)
    shortfall = tf.nn.relu(1 - entropy / (ENTROPY_FLOOR * floor * most + 1e-9))
    bonus = tf.stop_gradient(MAX_ENTROPY_BONUS * shortfall)
    return bonus * entropy + barrier * mean_log_prob


def value_loss(values: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """½ · (V(s) − G)², averaged over the steps. Both are [steps]."""
    return tf.reduce_mean(tf.square(values - targets)) / 2


def regularization(model: Policy | ValueNetwork) -> tf.Tensor | float:
    """What the layers of a user's network add."""
    return sum((tf.cast(loss, tf.float32) for loss in model.body.losses), 0.0)


def extra_loss(
    function: Callable[[Any, Any, Any], Any],
    policy: Policy,
    batch: Batch,
    actions: list[tf.Tensor],
    pi: ActionDistribution,
    count: tf.Tensor,
) -> tf.Tensor:
    """The user's term: a number as it is, or one for each step, added up like `policy_loss`."""
    interface = policy.interface
    arguments = (interface.observations.join(batch.observations), interface.actions.join(actions))
    try:
        term = tf.cast(function(*arguments, pi.whole(single=False)), tf.float32)
    except Exception as error:
        raise InputError(
            f"extra_loss raised {describe(error)[:300]} It gets symbolic tensors, as in a "
            "tf.function, and must return one."
        ) from error
    if term.shape.rank not in (0, 1):
        raise InputError(f"extra_loss must give a number, or one for each step: got {term.shape}.")
    return term if term.shape.rank == 0 else tf.reduce_sum(term) / count
