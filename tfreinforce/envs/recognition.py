"""Finds the description of an env object, where that is sure to make the same env again.

An env's spec omits whatever was done to it after `gym.make`. So the spec is only a guess, which
is checked by making that env and comparing the two. That is safe for Gymnasium's own envs alone:
any other may hold a licence, or the one connection to a simulator.
"""

import dis
import json
import pickle
import warnings
from contextlib import closing
from functools import cache
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from tfreinforce.envs.description import EnvDescription, gymnasium_wrapper, is_gymnasiums
from tfreinforce.envs.inspection import GENERATORS, all_layers, layers
from tfreinforce.errors import ReinforceError

CHECKERS = (wrappers.PassiveEnvChecker, wrappers.OrderEnforcing)
# These show or log episodes, and change nothing in them.
OBSERVERS = (
    *(wrappers.RecordEpisodeStatistics, wrappers.RecordVideo),
    *(wrappers.HumanRendering, wrappers.RenderCollection),
)
NOT_THE_TASK = {"render_mode", "num_envs", "vectorization_mode", "vector_kwargs"}
BOOKKEEPING = {"env", "spec", "_cached_spec", "metadata", "_metadata", "_np_random_seed"}


def recognise(env: gym.Env | VectorEnv) -> EnvDescription | None:
    singles = env.envs if type(env) is SyncVectorEnv else [env]
    guess = _guess(singles[0])
    if guess is None or isinstance(env.unwrapped, AsyncVectorEnv):
        return None
    try:
        with warnings.catch_warnings(action="ignore"), closing(_made(guess, singles[0])) as made:
            return guess if all(_are_alike(single, made) for single in singles) else None
    except ReinforceError:
        return None


def are_made_alike(first: Any, second: Any) -> bool:
    """Whether two envs that have never been played are the same, as far as pickle can tell."""
    if description := recognise(first):
        return description == recognise(second)
    ours, theirs = all_layers(first), all_layers(second)
    return list(map(type, ours)) == list(map(type, theirs)) and all(
        _same_content(vars(a).get(name), vars(b).get(name))
        for a, b in zip(ours, theirs, strict=True)
        for name in (vars(a).keys() | vars(b).keys()) - BOOKKEEPING - {"envs", "env_fns"}
    )


def _same_content(first: Any, second: Any) -> bool:
    if first is second or callable(first) or isinstance(first, (*GENERATORS, gym.Space)):
        return _equal(first, second)
    try:
        return pickle.dumps(first) == pickle.dumps(second)
    except Exception:  # A connection, say.
        return _equal(first, second)


def _guess(env: Any) -> EnvDescription | None:
    spec = getattr(env.unwrapped, "spec", None)
    if spec is None or not is_gymnasiums(getattr(spec, "id", "")):
        return None
    usual = gym.registry[spec.id]
    args = {
        name: value
        for name, value in spec.kwargs.items()
        if name not in NOT_THE_TASK and not _equal(usual.kwargs.get(name, ...), value)
    }
    added, limit = _task_layers(env)[-2::-1], None  # The wrappers, innermost first.
    if isinstance(env, VectorEnv):
        limit = args.pop("max_episode_steps", usual.max_episode_steps)
    elif added and type(added[0]) is wrappers.TimeLimit:
        limit = added.pop(0)._max_episode_steps
    if limit != usual.max_episode_steps:
        args["max_episode_steps"] = limit or -1
    tables = []
    for wrapper in added:
        name = type(wrapper).__name__
        # The statistics of the two normalisers are part of the task, and are not in their spec.
        if gymnasium_wrapper(name) is not type(wrapper) or name.startswith("Normalize"):
            return None
        tables.append({"name": name, **getattr(wrapper, "_saved_kwargs", {})})
    try:
        survives = json.loads(json.dumps([args, tables], allow_nan=False)) == [args, tables]
    except TypeError, ValueError:
        return None
    return EnvDescription(spec.id, args, tables) if survives else None


def _made(guess: EnvDescription, like: Any) -> Any:
    if isinstance(like, VectorEnv) and EnvDescription(guess.id).has_vector_version():
        return gym.make_vec(guess.id, like.num_envs, "vector_entry_point", **guess.args)
    return guess.maker()()


def _are_alike(env: Any, made: Any) -> bool:
    ours, theirs = _task_layers(env), _task_layers(made)
    if list(map(type, ours)) != list(map(type, theirs)):
        return False
    for played, fresh in zip(map(_parameters, ours), map(_parameters, theirs), strict=True):
        filled_in_play: dict[str, Any] = {
            name: [] for name, x in fresh.items() if type(x) is list and not x
        }
        if not _equal(played | filled_in_play, fresh):
            return False
    return True


def _task_layers(env: Any) -> list[Any]:
    return [layer for layer in layers(env) if not isinstance(layer, CHECKERS + OBSERVERS)]


def _parameters(layer: Any) -> dict[str, Any]:
    """The attributes that only its constructor sets. The others are an episode's state."""
    state = _assigned_in_methods(layer.__class__) | BOOKKEEPING
    return {
        name: value
        for name, value in vars(layer).items()
        if name not in state and "render" not in name and not name.startswith("_ezpickle")
        # A wrapper's arrays are buffers, which it fills in place.
        if not (isinstance(layer, gym.Wrapper) and isinstance(value, np.ndarray | dict | tuple))
    }


@cache
def _assigned_in_methods(kind: type) -> frozenset[str]:
    methods = (
        method
        for parent in kind.__mro__
        for name, method in vars(parent).items()
        if isinstance(method, FunctionType) and name != "__init__"
    )
    instructions = (each for method in methods for each in dis.get_instructions(method))
    return frozenset(each.argval for each in instructions if each.opname == "STORE_ATTR")


def _equal(first: Any, second: Any) -> bool:
    """Data is compared by value, and other objects by their type."""
    if type(first) is not type(second):
        return False
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(_equal(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_equal, first, second, strict=True))
    if isinstance(first, np.ndarray | np.generic | str | int | float):
        return np.array_equal(first, second)
    if isinstance(first, gym.Space):
        return bool(first == second)
    if type(first).__name__ == "MjModel":  # MuJoCo's masses, gravity and the like.
        return pickle.dumps(first) == pickle.dumps(second)
    return True
