"""The one record that every source of experience fills and the one update consumes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from tfreinforce.spaces.layout import Arrays


class Episode(NamedTuple):
    """An episode that ended, whole even if it was played over several batches."""

    total_reward: float
    length: int
    ended_at: int  # The time step within the batch, to put parallel lanes in order.
    cut: bool  # Stopped by the step limit rather than by its env.


@dataclass
class Experience:
    """Steps in runs called segments. A segment is an episode, or a window's share of one."""

    observations: Arrays  # [steps, ...]
    actions: Arrays  # [steps, ...]
    masks: np.ndarray | None  # [steps, mask_size]
    rewards: np.ndarray  # [steps]
    lengths: np.ndarray  # [segments]
    states: np.ndarray  # [segments, state_size]: the recurrent state before the first step
    successes: np.ndarray  # [segments]: 1 or 0; NaN if neither the env nor the user said
    continues: np.ndarray  # [segments]: whether rewards would have followed the last step
    next_observations: Arrays  # [segments that continue, ...]
    episodes: list[Episode]
    count: int  # The n of the loss: episodes, or windows.


def combine(parts: Sequence[Experience]) -> Experience:
    """Several workers' experience as one."""
    if len(parts) == 1:
        return parts[0]
    merged: dict[str, Any] = {}
    for field in fields(Experience):
        values = [getattr(part, field.name) for part in parts]
        if field.name == "episodes":
            merged[field.name] = in_order(values)
        elif field.name == "count":
            merged[field.name] = sum(values)
        elif isinstance(values[0], list):
            merged[field.name] = stack_leaves(values)
        else:
            merged[field.name] = None if values[0] is None else np.concatenate(values)
    return Experience(**merged)


def in_order(groups: Sequence[list[Episode]]) -> list[Episode]:
    return sorted((episode for group in groups for episode in group), key=lambda e: e.ended_at)


def stack_leaves(batches: Sequence[Arrays]) -> Arrays:
    return [np.concatenate(leaf) for leaf in zip(*batches, strict=True)]
