"""What an env's `reset` and `step` return: reading it, and saying what is wrong with it."""

import math
import re
import reprlib
import traceback
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfreinforce.errors import InputError, ReinforceError, TrainingError, describe
from tfreinforce.spaces.layout import Arrays
from tfreinforce.spaces.leaves import FLOAT32_MAX, as_array

SUCCESS = "is_success"
# The types that need no conversion.
PLAIN_REWARDS, PLAIN_FLAGS = (float, int, np.float32), (bool, np.bool_)
RESULTS = {
    "reset": "(observation, info)",
    "step": "(observation, reward, terminated, truncated, info)",
}


class Ending(NamedTuple):
    """How a lane's episode stopped."""

    next_observation: Arrays | None  # Given only if rewards would have followed.
    info: Mapping[str, float] = {}  # The numbers asked for, and `SUCCESS`, where they were there.


class Step(NamedTuple):
    """What one action in each lane led to."""

    rewards: Any  # [lanes], or a number for one lane
    endings: dict[int, Ending]  # By lane.
    idle: np.ndarray | None = None  # [lanes]: no real step was taken, so nothing is learned
    own_rewards: Any = None  # [lanes]: the rewards before NormalizeReward, if that wraps the env
    lost_lives: np.ndarray | None = None  # [lanes], in a game that has lives


def read_rewards(rewards: Any, count: int) -> np.ndarray:
    """`count` checked rewards as a new float64 vector."""
    array = as_array(rewards)
    if array.dtype.kind not in "fiub" or array.size != count:
        raise InputError(f"reward must be one number per env, got {rewards!s:.80}.")
    array = array.astype(np.float64).ravel()
    fine = np.abs(array) <= FLOAT32_MAX
    if not fine.all():
        raise InputError(f"reward must be finite and within float32's range: {array[~fine][0]}.")
    return array


def read_flag(name: str, flag: Any) -> bool:
    array = as_array(False if flag is None else flag)
    if array.dtype.kind not in "fiub" or array.size != 1:
        raise InputError(f"{name} must be True or False, got {reprlib.repr(flag)}.")
    return bool(array.item())


def read_numbers(info: Mapping[str, Any], names: Sequence[str]) -> dict[str, float]:
    """The named entries of an episode's last info, and `SUCCESS`, where it has a value."""
    numbers = {}
    for name in (*names, SUCCESS):
        if info.get(name) is not None:
            array = as_array(info[name])
            if array.dtype.kind not in "fiub" or array.size != 1:
                raise InputError(
                    f"info[{name!r}] must be one number, got {reprlib.repr(info[name])}."
                )
            if math.isfinite(value := float(array.item())):
                numbers[name] = value
    return numbers


def unpacked(method: str, result: Any, count: int) -> Sequence[Any]:
    if not isinstance(result, tuple | list) or len(result) != count:
        found = f"{len(result)} values" if isinstance(result, tuple) else reprlib.repr(result)
        raise InputError(f"it must return {RESULTS[method]}, but returned {found}.")
    return result


def blamed(method: str, error: BaseException) -> ReinforceError:
    """The error to raise for one that came from this method of an env, or from its result."""
    if isinstance(error, InputError):
        said = str(error)
        return error if said.startswith("The env") else InputError(f"The env's {method}(): {said}")
    if isinstance(error, ReinforceError):
        return error
    frames = traceback.extract_tb(error.__traceback__)
    in_a_wrapper = "gymnasium" in frames[-1].filename and f".{method}(" in (frames[-1].line or "")
    if in_a_wrapper and method in RESULTS and "unpack" in str(error):
        got = re.search(r"got (\d+)", str(error))
        found = f"{got[1]} values" if got else "something else"
        return blamed(
            method, InputError(f"it must return {RESULTS[method]}, but returned {found}.")
        )
    return TrainingError(f"The env's {method}() raised {describe(error)}")
