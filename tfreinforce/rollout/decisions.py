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
MAX_MASK_BYTES = 2**25


class Decision(NamedTuple):
    """The caller's observation, mask and action objects, each followed by our copy of it."""

    observation: Any
    observations: Arrays
    mask: Any
    allowed: Maybe
    action: Any
    actions: Arrays


class Decisions:
    def __init__(self, interface: Interface, lanes: int | None) -> None:
        self._layout, self._lanes = interface.observations, lanes
        self.recent: deque[tuple[Any, ...]] = deque(maxlen=RECENT)  # Each as a `Decision`'s fields.
        # By observation and action: the latest mask, and whether all of them have been the same.
        self._masks: OrderedDict[int, tuple[np.ndarray, bool]] = OrderedDict()
        self._max_masks = MAX_MASK_BYTES // (interface.mask_size * (lanes or 1) + 400)
        self._last_key: int | None = None  # Of an act() that no remember() has followed.

    def add_mask(self, observations: Arrays, actions: Arrays, allowed: np.ndarray) -> None:
        self._last_key = key = _key(observations, actions)
        earlier, alike = self._masks.get(key, (allowed, True))
        self._masks[key] = allowed, alike and earlier.tobytes() == allowed.tobytes()
        if len(self._masks) > self._max_masks:
            self._masks.popitem(last=False)

    def find(self, observation: Any) -> Decision | None:
        """The recent decision on this very object."""
        found = [each for each in reversed(self.recent) if each[0] is observation]
        if len(found) > 1:
            # A spare act() after the step saw what the array holds now, not what it held.
            now = self._layout.read(observation, self._lanes)
            found = [x for x in found if not all(map(np.array_equal, now, x[1]))] or found
        return Decision._make(found[0]) if found else None

    def find_actions(self, action: Any) -> Arrays | None:
        for each in reversed(self.recent):
            if each[4] is action:
                return list(each[5])
        return None

    def find_mask(self, observations: Arrays, actions: Arrays, decision: Decision | None) -> Maybe:
        """The mask under which that action was chosen. `decision` is what `find` gave."""
        if not self._masks:
            return decision.allowed if decision else None
        key = _key(observations, actions)
        mask, alike = self._masks.get(key, (None, False))
        if decision and (mask is None or not np.isscalar(decision.observation)):
            return decision.allowed  # Equal numbers are one object, so they identify nothing.
        if alike or key == self._last_key:
            return mask
        raise InputError(
            "act() was given a mask, but it is unclear which one goes with this step. "
            "Pass it to remember() too, as mask=."
        )

    def remembered(self, decision: Decision | None) -> None:
        """Forget that decision, and the spare ones before it."""
        while decision and self.recent and self.recent.popleft()[1] is not decision.observations:
            pass
        self._last_key = None

    def clear_masks(self) -> None:
        self._masks.clear()
        self._last_key = None


def _key(observations: Arrays, actions: Arrays) -> int:
    return hash(b"".join(array.tobytes() for array in (*observations, *actions)))
