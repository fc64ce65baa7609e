"""What goes into a policy and what comes out, agreed between the model and all that runs it."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tfreinforce.errors import InputError
from tfreinforce.spaces.items import find_items, resized
from tfreinforce.spaces.layout import Arrays, Layout, Maybe
from tfreinforce.spaces.leaves import ChoiceLeaf, as_array

MASK_KEY = "action_mask"


class Interface:
    """A policy takes (observations, noise, mask, state) and gives (actions, state).

    noise: [batch, noise_size], Gumbel for each option of a choice and normal for each Box value,
        leaf after leaf. Zero gives the greedy action.
    mask: [batch, mask_size], True for each allowed option. Absent if there are no choices.
    state: [batch, state_size], zero at an episode's start. Absent if not recurrent.

    A policy that `points` chooses a row of the leaf `items`, and takes any number of rows.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        state_size: int = 0,
        points: bool = False,
    ) -> None:
        self.observations = Layout(observation_space, "observation")
        self.actions = Layout(action_space, "action")
        self.state_size = state_size
        self.needs_mask = False  # Whether the policy has been shown masks, and so relies on them.
        leaves = self.actions.leaves
        self.is_gumbel = np.repeat(
            [isinstance(leaf, ChoiceLeaf) for leaf in leaves], [leaf.width for leaf in leaves]
        )
        self.noise_size = len(self.is_gumbel)
        self.mask_size = int(self.is_gumbel.sum())
        counts = [n for leaf in leaves if isinstance(leaf, ChoiceLeaf) for n in leaf.counts]
        self.choice_starts = np.cumsum([0, *counts[:-1]])
        self.mask_leaves = [  # Where a Dict observation carries the mask.
            index
            for index, leaf in enumerate(self.observations.leaves)
            if self.mask_size and leaf.path[:1] == (MASK_KEY,)
        ]
        self.items = find_items(self.observations, self.actions) if points else None
        self._neutral: tuple[np.ndarray, np.ndarray] = np.empty(0), np.empty(0)

    @property
    def per_item(self) -> list[int]:
        """The observation's leaves whose first axis is the items."""
        return [] if self.items is None else [self.items, *self.mask_leaves]

    def for_items(self, count: int) -> Interface:
        """The same for that many items, if the policy points."""
        actions: Any = self.actions.space
        if self.items is None or count == self.mask_size:
            return self
        observations = resized(self.observations, self.per_item, count)
        other = Interface(
            observations, spaces.Discrete(count, start=actions.start, dtype=actions.dtype), 0, True
        )
        other.needs_mask = self.needs_mask
        return other

    def fitted_to(
        self, observation_space: spaces.Space, action_space: spaces.Space, owner: str
    ) -> Interface:
        """`check_spaces`, but an env may have another number of items."""
        fitted = (
            self.for_items(int(action_space.n))
            if isinstance(action_space, spaces.Discrete)
            else self
        )
        fitted.check_spaces(observation_space, action_space, owner)
        return fitted

    @property
    def is_tabular(self) -> bool:
        """Whether observations and actions are all discrete."""
        leaves = self.observations.leaves + self.actions.leaves
        return all(isinstance(leaf, ChoiceLeaf) for leaf in leaves)

    def check_spaces(
        self, observation_space: spaces.Space, action_space: spaces.Space, owner: str
    ) -> None:
        """Refuse an env whose values the policy would misread. Box observations' bounds may
        differ, since nothing relies on them."""
        for layout, space in ((self.observations, observation_space), (self.actions, action_space)):
            if layout.signature() != Layout(space, layout.role).signature():
                raise InputError(
                    f"{owner} is for the {layout.role} space {layout.space}, "
                    f"but the env has {space}."
                )

    def inputs(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        """The policy's inputs as one list. No noise is greedy, and no mask allows everything."""
        batch, items = len(observations[0]), self.items
        count = 0 if items is None else observations[items].shape[1]
        zeros, ones = self._neutral
        if len(zeros) != batch or (count and count != zeros.shape[1]):
            zeros = np.zeros((batch, count or self.noise_size), np.float32)
            ones = np.ones((batch, count or self.mask_size), bool)
            self._neutral = zeros, ones
        inputs = [*observations, zeros if noise is None else noise]
        if self.mask_size:
            inputs.append(ones if mask is None else mask)
        if state is not None:
            inputs.append(state)
        return inputs

    def read_mask(
        self, mask: Any, observations: Arrays, idle: np.ndarray | None = None
    ) -> np.ndarray | None:
        """The checked mask: what both the one given and the observation's own allow, or None.

        Lanes that are `idle` show an episode's last observation, where nothing need be allowed.
        """
        batch = len(observations[0])
        allowed = None if mask is None else self._read_flags(mask, batch)
        if self.mask_leaves:
            parts = tuple(observations[index].reshape(batch, -1) for index in self.mask_leaves)
            carried = self._read_flags(parts, batch)
            allowed = carried if allowed is None else allowed & carried
        if allowed is None:
            return None
        if idle is not None:
            allowed[idle] = True
        possible = np.logical_or.reduceat(allowed, self.choice_starts, axis=1)
        if np.count_nonzero(possible) < possible.size:
            raise InputError("mask must allow at least one action in each choice, but allows none.")
        return allowed

    def require_mask(self, mask: Maybe) -> None:
        if mask is None and self.needs_mask:
            raise InputError(
                "This policy is trained with action masks, but no mask came. Pass mask= (all ones "
                'allows everything), or have the env give info["action_mask"] or action_masks().'
            )

    def allows(self, mask: np.ndarray, actions: Arrays) -> np.ndarray:
        """Whether each lane's action is one that its mask allows."""
        codes = [
            (array - leaf.low).reshape(len(mask), -1)
            for leaf, array in zip(self.actions.leaves, actions, strict=True)
            if isinstance(leaf, ChoiceLeaf)
        ]
        columns = np.concatenate(codes, axis=1) + self.choice_starts
        return np.asarray(np.take_along_axis(mask, columns, axis=1).all(axis=1))

    def _read_flags(self, mask: Any, batch: int) -> np.ndarray:
        if not self.mask_size:
            raise InputError(f"A mask needs discrete actions, not {self.actions.space}.")
        flat = _flatten(mask, batch)
        if flat is None or flat.shape[1] != self.mask_size:
            raise InputError(
                f"mask must hold {self.mask_size} numbers per observation, one for each option "
                f"in {self.actions.space}, got {reprlib.repr(mask)}."
            )
        allowed = flat.astype(bool, order="C")
        if allowed.tobytes() != flat.tobytes() and np.count_nonzero(allowed != flat):
            raise InputError(f"mask must hold only 0 and 1, got {flat[allowed != flat][0]}.")
        return allowed


def _flatten(mask: Any, batch: int) -> np.ndarray | None:
    """[batch, options] from an array, or from a tuple or dict of them with one for each choice."""
    if type(mask) is np.ndarray and mask.dtype.kind in "fiub" and batch == 1:  # The usual case.
        return mask.reshape(1, -1)
    if isinstance(mask, Mapping):  # A vector env's info adds keys such as "_name".
        mask = tuple(mask[key] for key in sorted(mask, key=str) if not str(key).startswith("_"))
    if isinstance(mask, np.ndarray) and mask.dtype == object:  # A vector env's info, of tuples.
        mask = mask.tolist()
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        by_lane = isinstance(mask, list) and len(mask) == batch > 1
        flat = (_flatten(part, 1 if by_lane else batch) for part in mask)
        parts = [part for part in flat if part is not None]
        if len(parts) < len(mask) or (by_lane and len({part.shape for part in parts}) > 1):
            return None
        return np.concatenate(parts, axis=0 if by_lane else 1)
    array = as_array(mask)
    if array.dtype.kind not in "fiub" or (batch > 1 and array.shape[:1] != (batch,)):
        return None
    return array.reshape(batch, -1)
