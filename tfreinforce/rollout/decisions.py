"""What `act` saw and chose, kept for the `remember` that follows.

An env may overwrite an array that it returned or was given before `remember` sees it. So `act`
keeps its copies, and `remember` uses them when it is handed the same objects. It also finds
the mask that `act` was given, however much later it comes.
"""

from collections import OrderedDict, deque
from typing import Any, NamedTuple

import numpy as np

from tfreinforce.errors import InputError
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, Maybe

RECENT = 4
MAX_MASKED_BYTES = 2**25  # Of decisions kept for their masks. An older one is refused.


class Decision(NamedTuple):
    """The caller's observation, mask and action objects, each followed by our copy of it."""

    observation: Any
    observations: Arrays
    mask: Any
    allowed: Maybe
    action: Any
    actions: Arrays


class Decisions:
    """`act` appends a `Decision`'s fields to `recent`, and its key and mask to `masked`."""

    def __init__(self, interface: Interface, lanes: int | None) -> None:
        self._layout, self._lanes = interface.observations, lanes
        values = interface.mask_size + sum(leaf.size for leaf in interface.observations.leaves)
        self._max_masked = max(RECENT, MAX_MASKED_BYTES // (8 * values * (lanes or 1) + 200))
        self.recent: deque[tuple[Any, ...]] = deque(maxlen=RECENT)
        self.masked: deque[tuple[bytes, bytes]] = deque(maxlen=self._max_masked)
        # Those, once a search has needed them, by key; None where the masks differed.
        self._index: OrderedDict[bytes, bytes | None] = OrderedDict()

    def find(self, observation: Any) -> Decision | None:
        """The recent decision on this very object."""
        recent = tuple(self.recent)  # Another thread may be acting.
        if len(recent) == 1 and recent[0][0] is observation:
            return Decision._make(recent[0])
        found = [each for each in reversed(recent) if each[0] is observation]
        if len(found) > 1:
            # A spare act() after the step saw what the array holds now, not what it held.
            now = self._layout.read(observation, self._lanes)
            moved = [x for x in found if not all(map(np.array_equal, now, x[1], strict=True))]
            found = moved or found
        return Decision._make(found[0]) if found else None

    def find_actions(self, action: Any) -> Arrays | None:
        return next((x[5] for x in reversed(tuple(self.recent)) if x[4] is action), None)

    def find_mask(self, observations: Arrays, actions: Arrays, decision: Decision | None) -> Maybe:
        """The mask under which that action was chosen. `decision` is what `find` gave."""
        if not self.masked and not self._index:
            return decision.allowed if decision else None
        if decision and not np.isscalar(decision.observation):  # Equal numbers are one object.
            return decision.allowed
        key = key_of(observations, actions)
        last = Decision._make(self.recent[-1]) if self.recent else None
        if last and key == key_of(last.observations, last.actions):
            return last.allowed
        if mask := self._indexed().get(key):
            return np.frombuffer(mask, bool).reshape(self._lanes or 1, -1)
        if decision and key not in self._index:  # The user has overruled its action.
            return decision.allowed
        raise InputError(
            "act() was given a mask, but it is unclear which one goes with this step. "
            "Pass it to remember() too, as mask=."
        )

    def remembered(self, decision: Decision | None) -> None:
        """Forget that decision, and the spare ones before it."""
        while decision and self.recent and self.recent.popleft()[1] is not decision.observations:
            pass

    def clear_masks(self) -> None:
        self.masked.clear()
        self._index.clear()

    def _indexed(self) -> dict[bytes, bytes | None]:
        while self.masked:
            key, mask = self.masked.popleft()
            self._index[key] = mask if self._index.get(key, mask) == mask else None
            if len(self._index) > self._max_masked:
                self._index.popitem(last=False)
        return self._index


def key_of(observations: Arrays, actions: Arrays) -> bytes:
    return b"".join(map(np.ndarray.tobytes, observations + actions))
