"""What is kept for each of several episodes that are open at once."""

import reprlib
from collections.abc import Callable, Hashable

from tfreinforce.errors import InputError

MAX_OPEN_KEYS = 100_000


class Keyed[Kept]:
    def __init__(self, make: Callable[[], Kept]) -> None:
        self._make = make
        self.open: dict[Hashable, Kept] = {}

    def of(self, key: Hashable) -> Kept:
        """The key's own, which is made on first use."""
        if (kept := self.open.get(checked(key))) is not None:
            return kept
        if len(self.open) >= MAX_OPEN_KEYS:
            raise InputError(
                f"At most {MAX_OPEN_KEYS:,} keys can be open at once. End their episodes, or drop "
                "them with reset(key=)."
            )
        return self.open.setdefault(key, self._make())

    def drop(self, key: Hashable) -> None:
        """All of them, for None."""
        if key is None:
            self.open.clear()
        self.open.pop(checked(key), None)


def checked(key: Hashable) -> Hashable:
    try:
        hash(key)
    except TypeError:
        raise InputError(
            f"key must be hashable, like a name or an id: {reprlib.repr(key)}."
        ) from None
    return key
