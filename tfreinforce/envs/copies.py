"""Copies of an env object, for the workers that a user has asked for."""

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from tfreinforce.errors import InputError


def copier(env: Any) -> Callable[[], Any]:
    """A function that makes copies, once it has been pickled to another process."""
    if isinstance(env, AsyncVectorEnv):
        return partial(SyncVectorEnv, env.env_fns, autoreset_mode=env.autoreset_mode)
    if isinstance(env.unwrapped, AsyncVectorEnv):
        raise InputError(
            "A wrapped AsyncVectorEnv cannot be copied. Pass a function that makes it."
        )
    # EzPickle copies an env by calling its constructor, which would undo later changes to it,
    # such as another gravity. Its attributes are carried over, but for native objects.
    changes = [_copyable_attributes(each.unwrapped) for each in _singles(env)]
    return partial(_copy, env, changes)


def _singles(env: Any) -> list[Any]:
    return env.unwrapped.envs if isinstance(env.unwrapped, SyncVectorEnv) else [env]


def _copyable_attributes(env: Any) -> dict[str, Any]:
    attributes = {}
    for name, value in vars(env).items() if isinstance(env, EzPickle) else ():
        with suppress(Exception):
            if "render" not in name:
                attributes[name] = copy.deepcopy(value)
    return attributes


def _copy(env: Any, changes: list[dict[str, Any]]) -> Any:
    twin = copy.deepcopy(env)
    for each, attributes in zip(_singles(twin), changes, strict=True):
        vars(each.unwrapped).update(copy.deepcopy(attributes))
        if each.render_mode == "human":  # Or each copy would open a window.
            each.unwrapped.render_mode = None
    return twin
