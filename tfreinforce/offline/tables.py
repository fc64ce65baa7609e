"""Reads a table of past decisions into the one record, and takes parts of that."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tfreinforce.errors import InputError
from tfreinforce.learning.returns import first_steps
from tfreinforce.rollout.experience import Experience
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, Layout, Maybe
from tfreinforce.spaces.leaves import Leaf, as_array


def read_decisions(
    interface: Interface, observations: Any, actions: Any, masks: Any, ends: Any = None
) -> Experience:
    """With no rewards. Each row is a segment, unless `ends` says where they end."""
    seen = _read_rows(interface.observations, observations)
    done = _read_rows(interface.actions, actions)
    rows = len(seen[0])
    check_length("actions", len(done[0]), rows)
    allowed = _read_masks(interface, masks, seen)
    if allowed is not None and not (fine := interface.allows(allowed, done)).all():
        raise InputError(f"The action in row {fine.argmin()} is forbidden by its mask.")
    lengths = np.ones(rows, int)
    if ends is not None:
        flags = read_column("ends", ends, rows)
        if not np.isin(flags, (0, 1)).all():
            raise InputError("ends must be True at each episode's last row, and otherwise False.")
        lengths = np.diff([-1, *np.flatnonzero(flags[:-1]), rows - 1])
    return record(seen, done, allowed, np.zeros(rows), lengths, interface.state_size)


def read_column(name: str, values: Any, rows: int) -> np.ndarray:
    array = as_array(values)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.dtype.kind not in "fiub" or array.ndim != 1:
        raise InputError(f"{name} must be one number for each row, with none missing.")
    check_length(name, len(array), rows)
    if not (fine := np.abs(array := array.astype(np.float64)) < 1e38).all():
        raise InputError(f"{name} must be finite, but row {fine.argmin()} is {array[~fine][0]}.")
    return array


def check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(
            f"The lengths differ: there are {rows:,} observations and {length:,} {name}."
        )


def record(
    observations: Arrays,
    actions: Arrays,
    masks: Maybe,
    rewards: np.ndarray,
    lengths: np.ndarray,
    state_size: int,
) -> Experience:
    """Whole episodes. The loss is a mean over their steps."""
    count = len(lengths)
    return Experience(
        *(observations, actions, masks, rewards, lengths),
        states=np.broadcast_to(np.float32(0), (count, state_size)),
        successes=np.full(count, np.nan),
        continues=np.zeros(count, bool),
        next_observations=[leaf[:0] for leaf in observations],
        episodes=[],
        count=len(rewards),
    )


def take(table: Experience, segments: np.ndarray) -> Experience:
    lengths, rows = table.lengths[segments], segments
    if len(table.lengths) < len(table.rewards):
        shifts = first_steps(table.lengths)[segments] - first_steps(lengths)
        rows = np.repeat(shifts, lengths) + np.arange(lengths.sum())
    return record(
        [leaf[rows] for leaf in table.observations],
        [leaf[rows] for leaf in table.actions],
        None if table.masks is None else table.masks[rows],
        table.rewards[rows],
        lengths,
        table.states.shape[1],
    )


def in_parts(table: Experience, segments: np.ndarray, steps: int) -> Iterator[np.ndarray]:
    """Those segments, in even parts of about that many steps."""
    count = -(-int(table.lengths[segments].sum()) // steps)
    return iter(np.array_split(segments, min(count, len(segments))))


def _read_rows(layout: Layout, table: Any) -> Arrays:
    """From an array, a DataFrame, a list of single values, or a dict or tuple of columns."""
    space, name = layout.space, f"{layout.role}s"
    if not hasattr(table, "__len__") or not len(table):
        raise InputError(f"{name} must have a row for each decision, and has none.")
    is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
    if isinstance(space, spaces.Dict) and hasattr(table, "columns"):
        table = {key: table[key] for key in table.columns}
    elif is_nested and not isinstance(table, Mapping | tuple):
        return layout.stack(list(np.asarray(table) if hasattr(table, "columns") else table))
    pairs = zip(layout.leaves, layout.split(table), strict=True)
    arrays = [_read_leaf(leaf, column) for leaf, column in pairs]
    for leaf, array in zip(layout.leaves, arrays, strict=True):
        check_length(f"rows of {leaf.name}", len(array), len(arrays[0]))
    return arrays


def _read_leaf(leaf: Leaf, column: Any) -> np.ndarray:
    array = as_array(column)
    if array.dtype.hasobject and array.ndim == 1:  # A column whose cells are arrays.
        array = as_array(array.tolist())
    if array.ndim in (1, 2) and array.size == len(array) * leaf.size:
        array = array.reshape(-1, *leaf.shape)
    return leaf.read(array if array.ndim else column, len(array) if array.ndim else len(column))


def _read_masks(interface: Interface, masks: Any, observations: Arrays) -> Maybe:
    if masks is not None and not isinstance(masks, Mapping | tuple):
        masks = np.asarray(masks) if hasattr(masks, "iloc") else masks
        check_length("masks", len(masks), len(observations[0]))
    allowed = interface.read_mask(masks, observations)
    if allowed is None and interface.needs_mask:
        raise InputError("This policy is trained with action masks: pass masks=, one for each row.")
    return allowed
