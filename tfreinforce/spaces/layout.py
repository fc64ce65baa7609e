"""A space, however nested, as a flat list of leaves."""

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from tfreinforce.errors import InputError
from tfreinforce.spaces.leaves import BoxLeaf, ChoiceLeaf, Leaf, Path, leaf_name

Arrays = list[np.ndarray]  # One [batch, ...] array per leaf.
Maybe = np.ndarray | None

MAX_DEPTH = 32
MAX_ONE_HOT = 200_000
MAX_VALUES = 20_000_000


class Layout:
    """Turns values of a space into `Arrays`, checking them, and back.

    Dict keys are taken in sorted order, so equal spaces have the same layout.
    """

    def __init__(self, space: spaces.Space, role: str) -> None:
        self.space, self.role = space, role
        self.leaves = list(self._find_leaves(space, ()))
        self._nested = isinstance(space, spaces.Dict | spaces.Tuple)
        one_hot = sum(leaf.width for leaf in self.leaves if isinstance(leaf, ChoiceLeaf))
        values = sum(leaf.size for leaf in self.leaves)
        if not 0 < values <= MAX_VALUES:
            raise InputError(f"The {role} space must hold 1 to {MAX_VALUES:,} values: {values:,}.")
        if one_hot > MAX_ONE_HOT:
            raise InputError(
                f"The {role} space has {one_hot:,} one-hot columns, and the limit is "
                f"{MAX_ONE_HOT:,}. Split it into a MultiDiscrete, or use a Box."
            )

    def read(self, value: Any, batch: int | None = None) -> Arrays:
        """Checked copies of the leaves of one value, or of a vector env's `batch` values."""
        try:
            if not self._nested:
                return [self.leaves[0].read(value, batch)]
            parts = zip(self.leaves, self.split(value), strict=True)
            return [leaf.read(part, batch) for leaf, part in parts]
        except InputError as error:
            if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], dict):
                raise InputError(
                    f"{error} If this came from env.reset(), unpack it first: "
                    "observation, info = env.reset()"
                ) from None
            raise

    def read_one_or_many(self, value: Any) -> tuple[Arrays, int | None]:
        """`read` for either, with the batch's size if it is one."""
        try:
            return self.read(value), None
        except InputError:
            if not (batch := self.batch_size(value)):
                raise
            return self.read(value, batch), batch

    def stack(self, values: Sequence[Any]) -> Arrays:
        """`read` for a list of single values."""
        columns = zip(*map(self.split, values), strict=True) if self._nested else [values]
        parts = zip(self.leaves, columns, strict=True)
        try:
            return [leaf.read(column, len(values)) for leaf, column in parts]
        except InputError:
            for value in values:  # For a message about the one value, not the batch.
                self.read(value)
            raise

    def write(self, arrays: Arrays, batch: int | None = None) -> Any:
        """The value, or the vector env's batch of values, that `arrays` stand for."""
        if not self._nested:
            return self.leaves[0].write(arrays[0], batch)
        parts = zip(self.leaves, arrays, strict=True)
        return self.join([leaf.write(array, batch) for leaf, array in parts])

    def unstack(self, arrays: Arrays) -> list[Any]:
        """`write` to a list of single values."""
        columns = [
            array.tolist()
            if isinstance(leaf.space, spaces.Discrete)
            else [row if leaf.shape else np.asarray(row) for row in leaf.write(array, len(array))]
            for leaf, array in zip(self.leaves, arrays, strict=True)
        ]
        return list(map(self.join, zip(*columns, strict=True))) if self._nested else columns[0]

    def signature(self) -> list[tuple[Any, ...]]:
        """Equal for spaces whose values mean the same."""
        return [(leaf.path, type(leaf.space), leaf.shape, leaf.limits()) for leaf in self.leaves]

    def batch_size(self, value: Any) -> int | None:
        """The length of the value's batch axis, or None if it has none."""
        try:
            shape = np.shape(self.split(value)[0])
        except ValueError:  # `read` will say what is wrong.
            return None
        return shape[0] if len(shape) == len(self.leaves[0].shape) + 1 else None

    def split(self, value: Any) -> list[Any]:
        """The parts of a nested value, in the order of `leaves`."""
        return list(self._split(self.space, value, ()))

    def join(
        self, parts: Sequence[Any], as_dict: Callable = dict, as_tuple: Callable = tuple
    ) -> Any:
        """The opposite of `split`."""
        by_path = {leaf.path: part for leaf, part in zip(self.leaves, parts, strict=True)}

        def build(space: spaces.Space, path: Path) -> Any:
            if isinstance(space, spaces.Dict):
                return as_dict({key: build(sub, (*path, key)) for key, sub in space.items()})
            if isinstance(space, spaces.Tuple):
                return as_tuple([build(sub, (*path, i)) for i, sub in enumerate(space)])
            return by_path[path]

        return build(self.space, ())

    def _split(self, space: spaces.Space, value: Any, path: Path) -> Iterator[Any]:
        if isinstance(space, spaces.Dict):
            if not isinstance(value, Mapping) or value.keys() != space.spaces.keys():
                raise InputError(_wrong_keys(leaf_name(self.role, path), space, value))
        elif isinstance(space, spaces.Tuple):
            listed = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
            if not listed or len(value) != len(space):
                raise InputError(
                    f"{leaf_name(self.role, path)} must be a tuple of {len(space)} parts, "
                    f"got {reprlib.repr(value)}."
                )
        else:
            yield value
            return
        for key, sub in children(space):
            yield from self._split(sub, value[key], (*path, key))

    def _find_leaves(self, space: spaces.Space, path: Path) -> Iterator[Leaf]:
        if len(path) > MAX_DEPTH:
            raise InputError(f"The {self.role} space is nested more than {MAX_DEPTH} deep.")
        if isinstance(space, spaces.Dict | spaces.Tuple):
            for key, sub in children(space):
                yield from self._find_leaves(sub, (*path, key))
        elif isinstance(space, spaces.Box):
            yield BoxLeaf(space, self.role, path)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            yield ChoiceLeaf(space, self.role, path)
        else:
            remedy = f"turn it into one with gymnasium.wrappers.Transform{self.role.title()}"
            if self.role == "observation" and path:
                remedy += ", or drop it with gymnasium.wrappers.FilterObservation"
            raise InputError(
                f"{leaf_name(self.role, path)} is a {type(space).__name__} space. Box, Discrete, "
                f"MultiDiscrete, MultiBinary, Dict and Tuple are supported: {remedy}."
            )


def children(space: spaces.Dict | spaces.Tuple) -> list[tuple[Any, spaces.Space]]:
    if isinstance(space, spaces.Tuple):
        return list(enumerate(space.spaces))
    return [(key, space.spaces[key]) for key in sorted(space.spaces, key=str)]


def _wrong_keys(name: str, space: spaces.Dict, value: Any) -> str:
    if not isinstance(value, Mapping):
        return f"{name} must be a dict with keys {list(space)}, got {reprlib.repr(value)}."
    if missing := [key for key in space if key not in value]:
        return f"{name} is missing the key {missing[0]!r}; it has {list(value)}."
    extra = [key for key in value if key not in space.spaces]
    return f"{name} has the key {extra[0]!r}, but its space has only {list(space)}."


def stack_leaves(batches: Sequence[Arrays]) -> Arrays:
    return [np.concatenate(leaf) for leaf in zip(*batches, strict=True)]


def lane_slice(arrays: Arrays, lane: int) -> Arrays:
    return [array[lane : lane + 1] for array in arrays]
