"""Many passes over a table, until they no longer help on the rows that are held out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any

import numpy as np
import tensorflow as tf

from tfreinforce.acting.noise import Noise
from tfreinforce.learning.graphs import Batch
from tfreinforce.model.distributions import ActionDistribution
from tfreinforce.model.policy import Policy
from tfreinforce.model.tracing import Form
from tfreinforce.offline.tables import in_parts, take
from tfreinforce.rollout.experience import Experience
from tfreinforce.spaces.layout import Arrays, stack_leaves

BATCH_STEPS = 512
HELD_OUT, MAX_HELD_OUT, MIN_SEGMENTS = 0.1, 10_000, 10
ROUND, MAX_ROUNDS, PATIENCE = 10, 300, 4  # Steps between two scores; rounds; halvings of the step.
PART_VALUES = 2**23  # Of observations, that are computed on at once.


@dataclass(frozen=True)
class Fit:
    """How `imitate` or `learn_from` ended."""

    updates: int
    # On the held-out rows, which chose when to stop: the mean log-likelihood, or mean reward.
    score: float


def split(segments: np.ndarray, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Those to fit, and those to hold out. Of very few, none can be spared, and all are both."""
    if len(segments) < MIN_SEGMENTS:
        return segments, segments
    shuffled = generator.permutation(segments)
    held = min(int(HELD_OUT * len(segments)), MAX_HELD_OUT)
    return shuffled[held:], shuffled[:held]


def batches(
    table: Experience,
    segments: np.ndarray,
    generator: np.random.Generator,
    steps: int = BATCH_STEPS,
) -> Iterator[np.ndarray]:
    """Without end."""
    return chain.from_iterable(
        in_parts(table, generator.permutation(segments), steps) for _ in count()
    )


def fit(
    step: Callable[[np.ndarray, float], object],
    parts: Iterator[np.ndarray],
    score: Callable[[], float],
    get_state: Callable[[], Any],
    set_state: Callable[[Any], object],
    tolerance: float,
) -> Fit:
    """Ends in the state with the best score, even if interrupted. `step` takes a part and the
    share of its step size to use, which is halved whenever a round gains less than `tolerance`."""
    best, state, halvings, updates = score(), get_state(), 0, 0
    try:
        while halvings <= PATIENCE and updates < MAX_ROUNDS * ROUND:
            for part in islice(parts, ROUND):
                step(part, 0.5**halvings)
            updates, latest = updates + ROUND, score()
            halvings += not latest > best + tolerance
            if latest > best:
                best, state = latest, get_state()
    finally:
        set_state(state)
    return Fit(updates, best)


def over_parts(table: Experience, function: Callable[[Experience], Arrays]) -> Arrays:
    """A function of the rows, with level memory however many they are."""
    values = sum(leaf[0].size for leaf in table.observations)
    parts = in_parts(table, np.arange(len(table.lengths)), min(8192, PART_VALUES // values + 1))
    return stack_leaves([function(take(table, part)) for part in parts])


def distribution_on(policy: Policy, table: Experience) -> ActionDistribution:
    batch = Batch.of(table)
    observations, lengths, states = tf.nest.map_structure(_tensor, tuple(batch))
    with Form(packed=batch.is_ragged()).traced():
        lengths = None if lengths is None else tf.cast(lengths, tf.int32)
        outputs, _ = policy.step(observations, table.masks, states, lengths)
    return policy.distribution(outputs, table.masks)


def log_probs_on(policy: Policy, table: Experience) -> np.ndarray:
    """Of the table's own actions."""

    def of_part(part: Experience) -> Arrays:
        return [distribution_on(policy, part).log_prob(list(map(_tensor, part.actions))).numpy()]

    return over_parts(table, of_part)[0].astype(np.float64)


def actions_on(policy: Policy, table: Experience, noise: Noise | None) -> Arrays:
    """The policy's own, at the table's observations. With no noise they are greedy."""

    def of_part(part: Experience) -> Arrays:
        shape = (part.count, policy.interface.noise_size)
        drawn = noise.take(part.count) if noise else np.zeros(shape, np.float32)
        return [leaf.numpy() for leaf in distribution_on(policy, part).draw(tf.constant(drawn))]

    return over_parts(table, of_part)


def _tensor(array: Any) -> tf.Tensor | None:
    return None if array is None else tf.constant(array)
