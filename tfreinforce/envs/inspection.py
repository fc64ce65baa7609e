"""Looking into an env object without stepping it: its wrappers, generators and state."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
SEARCH_DEPTH = 3  # Enough for env.game.random, and for the parts of a Dict space.
MAX_SEARCHED = 64  # A longer list or dict holds data.
MAX_COMPARED_BYTES = 2**20


def layers(env: Any) -> list[Any]:
    """The wrappers, outermost first, and then the env within."""
    found = [env]
    while isinstance(found[-1], gym.Wrapper | VectorWrapper):
        found.append(found[-1].env)
    return found


def all_layers(env: Any) -> list[Any]:
    """Also those of a SyncVectorEnv's own envs."""
    inner = env.unwrapped
    singles = inner.envs if isinstance(inner, SyncVectorEnv) else []
    return [layer for each in (env, *singles) for layer in layers(each)]


class Generators:
    """The random generators that an env holds now: `np_random`, and any of its own."""

    def __init__(self, env: Any) -> None:
        seen = set(map(id, all_layers(env)))
        self._places = [
            place for layer in all_layers(env) for place in _search(vars(layer), SEARCH_DEPTH, seen)
        ]

    def get_state(self) -> list[Any]:
        return [_get_state(holder[name]) for holder, name in self._places]

    def set_state(self, states: list[Any]) -> None:
        """Raises ValueError or TypeError if they are of other generators."""
        for (holder, name), state in zip(self._places, states, strict=True):
            _set_state(holder[name], state)

    @contextmanager
    def kept(self) -> Iterator[None]:
        generators, states = [holder[name] for holder, name in self._places], self.get_state()
        try:
            yield
        finally:
            for (holder, name), generator in zip(self._places, generators, strict=True):
                holder[name] = generator
            self.set_state(states)


@contextmanager
def borrowed(env: Any) -> Iterator[None]:
    """Play the user's env, and leave its generators and its wrappers' statistics as they were."""
    with ExitStack() as stack:
        for layer in all_layers(env):
            if "_update_running_mean" in vars(layer):
                stack.callback(setattr, layer, "update_running_mean", layer.update_running_mean)
                layer.update_running_mean = False
            if not isinstance(layer, gym.Wrapper | VectorWrapper):  # It may have none yet.
                for name in ("_np_random", "_np_random_seed"):
                    stack.callback(vars(layer).__setitem__, name, vars(layer).get(name))
        if isinstance(inner := env.unwrapped, AsyncVectorEnv):
            stack.callback(inner.set_attr, "np_random", inner.get_attr("np_random"))
        stack.enter_context(Generators(env).kept())
        yield


def fingerprint(env: Any) -> list[Any]:
    """Differs once the env has been stepped, reset or changed, as far as its attributes show."""
    values = (value for layer in all_layers(env) for value in vars(layer).values())
    return [*map(_summary, values), repr(Generators(env).get_state())]


def _summary(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.nbytes <= MAX_COMPARED_BYTES:
        return value.tobytes()
    if isinstance(value, int | float | str | np.generic):
        return repr(value)
    return id(value), len(value) if isinstance(value, list | dict) else None


def _search(holder: dict[Any, Any], depth: int, seen: set[int]) -> Iterator[tuple[Any, Any]]:
    for name, value in list(holder.items()):
        if id(value) in seen or callable(value) or isinstance(value, type(np)):
            continue
        if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
            seen.add(id(value))
            yield holder, name
        elif depth and isinstance(value, dict | list | tuple):
            if len(value) <= MAX_SEARCHED:
                parts = value if isinstance(value, dict) else dict(enumerate(value))
                yield from _search(parts, depth - 1, seen)
        elif depth and isinstance(getattr(value, "__dict__", None), dict):
            seen.add(id(value))
            yield from _search(vars(value), depth - 1, seen)


def _get_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.setstate((state[0], tuple(state[1]), state[2]))
