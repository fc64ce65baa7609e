"""The one record that every source of experience fills and the one update consumes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tfreinforce.errors import InputError
from tfreinforce.spaces.layout import Arrays, Maybe, stack_leaves


class Episode(NamedTuple):
    """An episode that ended, whole even if it was played over several batches."""

    total_reward: float
    length: int
    ended_at: int  # The time step within the batch, to put parallel lanes in order.
    cut: bool  # Stopped by the step limit rather than by its env.
    info: Mapping[str, float]  # See `Ending`.
    lane: int = 0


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
    group_size: int | None = None  # Consecutive segments from one start, if that is known.
    lost_lives: np.ndarray | None = None  # [steps]: where the return ends, and the episode need not


def combine(parts: Sequence[Experience]) -> Experience:
    """As one batch, with the segments in this order."""
    if len(parts) == 1:
        return parts[0]
    merged: dict[str, Any] = {}
    for field in fields(Experience):
        values = [getattr(part, field.name) for part in parts]
        if field.name == "episodes":
            merged[field.name] = sorted(chain(*values), key=lambda episode: episode.ended_at)
        elif field.name == "count":
            merged[field.name] = sum(values)
        elif field.name == "masks":
            merged[field.name] = joined_masks(values, (len(part.rewards) for part in parts))
        elif field.name == "group_size" or values[0] is None:
            merged[field.name] = values[0]
        elif isinstance(values[0], list):
            merged[field.name] = stack_leaves(values)
        else:
            merged[field.name] = np.concatenate(values)
    return Experience(**merged)


def joined_masks(masks: Sequence[Maybe], rows: Iterable[int]) -> Maybe:
    """Parts of that many rows, end to end. One that has no mask allows everything."""
    width = next((mask.shape[1] for mask in masks if mask is not None), None)
    if width is None:
        return None
    pairs = zip(masks, rows, strict=False)
    return np.concatenate([np.ones((n, width), bool) if x is None else x for x, n in pairs])


def unknown_outcome() -> InputError:
    return InputError(
        'returns="outcome" needs to know whether an episode succeeded: pass success= to '
        'remember(), have the env give info["is_success"], or set success_return.'
    )
