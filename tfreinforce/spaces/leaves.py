"""The two kinds of leaf that every supported space is made of, and how their values are checked."""

import decimal
import math
import numbers
import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces

from tfreinforce.errors import InputError

Path = tuple[str | int, ...]
NUMBERS = (numbers.Real, np.bool_, decimal.Decimal)
FLOAT32_MAX = float(np.finfo(np.float32).max)


class Leaf:
    """One array within an observation or action.

    Inside the package its values are arrays of `dtype` with a leading batch axis.
    """

    dtype: np.dtype
    width: int  # Columns that it takes when flat, with choices one-hot.
    low: np.ndarray
    high: np.ndarray

    def __init__(self, space: spaces.Space, role: str, path: Path) -> None:
        self.space, self.path = space, path
        self.name = leaf_name(role, path)
        self.shape: tuple[int, ...] = space.shape or ()
        self.size = math.prod(self.shape)
        self.native = np.dtype(space.dtype)

    def read(self, value: Any, batch: int | None) -> np.ndarray:
        """A checked copy of one value (`batch` None) or of `batch` values."""
        expected = self.shape if batch is None else (batch, *self.shape)
        array = value if type(value) is np.ndarray else as_array(value)
        if array.dtype.kind not in "fiub" and (array := as_array(array)).dtype.kind not in "fiub":
            raise InputError(
                f"{self.name} must be numbers of shape {expected}, got {reprlib.repr(value)}."
            )
        if array.shape != expected:
            raise InputError(f"{self.name} must have shape {expected}, got shape {array.shape}.")
        # One dot product clears all ordinary values; NaN fails the comparison too.
        if array.dtype.kind == "f" and not float(np.vdot(array, array)) < FLOAT32_MAX:
            within = np.abs(array.astype(np.float64)) <= FLOAT32_MAX
            self._refuse_unless(within, array, "finite and within float32's range")
        self._check(array)
        array = array.astype(self.dtype, order="C")
        return array[None] if batch is None else array

    def write(self, array: np.ndarray, batch: int | None) -> Any:
        """The opposite of `read`: a copy in the space's own type."""
        array = array.astype(self.native)
        return array[0, ...] if batch is None else array

    def limits(self) -> Any:
        return self.low.tolist(), self.high.tolist(), self.native.kind == "f"

    def _check(self, array: np.ndarray) -> None:
        if array.dtype.kind == "f" and self.native.kind != "f":
            self._refuse_unless(array == np.round(array), array, "whole numbers in {space}")
        if np.count_nonzero(array < self.low) or np.count_nonzero(array > self.high):
            self._refuse_unless((array >= self.low) & (array <= self.high), array, "in {space}")

    def _refuse_unless(self, fine: np.ndarray, array: np.ndarray, expected: str) -> None:
        if not fine.all():
            expected = expected.format(space=self.space)  # Which takes longer than an action.
            raise InputError(f"{self.name} must be {expected}, got {array[~fine].flat[0]}.")


class ChoiceLeaf(Leaf):
    """Discrete, MultiDiscrete or MultiBinary: each element is one of `counts` whole numbers."""

    dtype = np.dtype(np.int64)

    def __init__(self, space: spaces.Space, role: str, path: Path) -> None:
        super().__init__(space, role, path)
        if isinstance(space, spaces.Discrete):
            counts, start = np.asarray(space.n), np.asarray(space.start)
        elif isinstance(space, spaces.MultiDiscrete):
            counts, start = space.nvec, space.start
        else:
            counts, start = np.full(self.shape, 2), np.zeros(self.shape)
        self.counts = counts.astype(np.int64).ravel()
        self.low = start.astype(np.int64)
        self.high = self.low + self.counts.reshape(self.shape) - 1
        self.width = int(self.counts.sum())
        self._scalar = isinstance(space, spaces.Discrete)
        self._range = range(int(self.low), int(self.high) + 1) if self._scalar else range(0)

    def read(self, value: Any, batch: int | None) -> np.ndarray:
        if batch is None and isinstance(value, int | np.integer) and int(value) in self._range:
            return np.array([value], np.int64)
        return super().read(value, batch)

    def write(self, array: np.ndarray, batch: int | None) -> Any:
        return array.item() if batch is None and self._scalar else super().write(array, batch)


class BoxLeaf(Leaf):
    """A Box. Envs often stray past their declared bounds, so those bind actions only."""

    def __init__(self, space: spaces.Box, role: str, path: Path) -> None:
        super().__init__(space, role, path)
        self.low, self.high, self.width = space.low, space.high, self.size
        self._binding = role == "action"
        compact = self.native == np.uint8 and not self._binding  # Keeps images small.
        self.dtype = np.dtype(np.uint8 if compact else np.float32)

    def write(self, array: np.ndarray, batch: int | None) -> Any:
        if self.native == np.float64:  # float32 may hold no number between two float64 bounds.
            array = np.minimum(np.maximum(array, self.low), self.high)
        return super().write(array, batch)

    def limits(self) -> Any:
        return super().limits() if self._binding else self.dtype

    def _check(self, array: np.ndarray) -> None:
        if self._binding:
            super()._check(array.astype(self.native) if self.native.kind == "f" else array)
        elif self.dtype.kind == "u" and array.dtype != self.dtype:
            fine = (array >= 0) & (array <= 255) & (array % 1 == 0)
            self._refuse_unless(fine, array, "whole numbers from 0 to 255")


def as_array(value: Any) -> np.ndarray:
    """An array of numbers if the value holds only numbers, and otherwise one of another dtype."""
    try:
        array = np.asarray(value)
        if array.dtype.hasobject and all(isinstance(x, NUMBERS) for x in array.flat):
            return array.astype(np.float64)  # A row of a table with mixed columns, say.
    except ValueError, OverflowError:  # Ragged, or huge.
        return np.asarray(None)
    return array


def leaf_name(role: str, path: Path) -> str:
    """As the user would write it: observation['arm'][0]."""
    return role + "".join(f"[{key!r}]" for key in path)
