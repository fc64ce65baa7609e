"""Where each lane stands in its episode, as data that a checkpoint can hold."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from tfreinforce.spaces.layout import Arrays, stack_leaves

MAX_ACTION_VALUES = 4_000_000  # Kept for replay. A lane that needs more starts a new episode.


@dataclass(frozen=True)
class Position:
    """Each field has one entry for each lane."""

    origins: list[Any]  # See `Lanes`.
    ages: np.ndarray
    observations: Arrays  # What replaying must lead to.
    states: np.ndarray  # The policy's recurrent state.
    returns: np.ndarray  # Of the open episode, so far.
    lengths: np.ndarray
    actions: list[Arrays]  # Not by lane: a [lanes, time, ...] array for each batch and leaf.

    def after(self, earlier: Position | None) -> Position:
        """This one, with as many of the earlier batches' actions as its lanes need."""
        batches = [*(earlier.actions if earlier else []), *self.actions]
        values = sum(leaf[:, 0].size for leaf in batches[-1]) if batches else 1
        kept = sum(batch[0].shape[1] for batch in batches)
        lost = self.ages > min(kept, MAX_ACTION_VALUES // values)
        needed = self.ages[~lost].max(initial=0)
        while batches and kept - batches[0][0].shape[1] >= needed:
            kept -= batches.pop(0)[0].shape[1]
        origins = [None if gone else x for x, gone in zip(self.origins, lost, strict=True)]
        return replace(self, origins=origins, actions=batches)

    def replay_actions(self) -> Arrays:
        """[lanes, time, ...] for each leaf. A lane's last `ages` are its open episode's."""
        return [np.concatenate(leaf, axis=1) for leaf in zip(*self.actions, strict=True)]

    def of_lanes(self, lanes: range) -> Position:
        rows = slice(lanes.start, lanes.stop)
        return Position(
            self.origins[rows],
            self.ages[rows],
            [leaf[rows] for leaf in self.observations],
            self.states[rows],
            self.returns[rows],
            self.lengths[rows],
            [[leaf[rows] for leaf in batch] for batch in self.actions],
        )

    @classmethod
    def joined(cls, parts: Sequence[Position]) -> Position:
        """Several workers' lanes, in order."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            [origin for part in parts for origin in part.origins],
            np.concatenate([part.ages for part in parts]),
            stack_leaves([part.observations for part in parts]),
            np.concatenate([part.states for part in parts]),
            np.concatenate([part.returns for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            list(map(stack_leaves, zip(*(part.actions for part in parts), strict=True))),
        )

    def get_state(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"actions": [self.replay_actions()] if self.actions else []}
