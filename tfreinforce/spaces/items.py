"""Spaces in which the action is one of the observation's rows, and there may be any number."""

from typing import Any

import numpy as np
from gymnasium import spaces

from tfreinforce.errors import InputError
from tfreinforce.spaces.layout import Layout
from tfreinforce.spaces.leaves import Leaf

MAX_ITEMS = 2000  # Attention costs the square of their number.


def find_items(observations: Layout, actions: Layout) -> int:
    """The place among the observation's leaves of the one that has a row for each action."""
    if not isinstance(actions.space, spaces.Discrete):
        raise InputError(f'network="pointer" needs Discrete(items) actions, got {actions.space}.')
    if (count := int(actions.space.n)) > MAX_ITEMS:
        raise InputError(f'network="pointer" takes at most {MAX_ITEMS:,} items, got {count:,}.')
    tables = [i for i, leaf in enumerate(observations.leaves) if _has_rows(leaf, count)]
    if len(tables) != 1:
        shapes = {leaf.name: leaf.shape for leaf in observations.leaves}
        raise InputError(
            f'network="pointer" needs exactly one Box of shape ({count}, features) in the '
            f"observation, with all that is known of an item in its row. The shapes are {shapes}."
        )
    return tables[0]


def resized(layout: Layout, leaves: list[int], count: int) -> spaces.Space:
    """The layout's space, with `count` rows in those leaves."""
    parts = [leaf.space for leaf in layout.leaves]
    for index in leaves:
        leaf = layout.leaves[index]
        shape = (count, *leaf.shape[1:])
        if isinstance(leaf.space, spaces.Box):
            low, high = (np.broadcast_to(x, shape) for x in (leaf.low.min(0), leaf.high.max(0)))
            parts[index] = spaces.Box(low, high, dtype=leaf.space.dtype)
        elif isinstance(leaf.space, spaces.MultiDiscrete):
            parts[index] = spaces.MultiDiscrete(np.full(shape, 2), leaf.space.dtype)
        else:
            parts[index] = spaces.MultiBinary(count)
    space: Any = layout.join(parts, spaces.Dict, spaces.Tuple)
    return space


def _has_rows(leaf: Leaf, count: int) -> bool:
    return isinstance(leaf.space, spaces.Box) and len(leaf.shape) == 2 and leaf.shape[0] == count
