"""Whatever the user gave as `env`, behind one way of opening lanes on it."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from tfreinforce.envs.description import EnvDescription, describe
from tfreinforce.envs.lanes import EnvLanes, Lanes, VectorLanes, autoreset_mode
from tfreinforce.errors import InputError
from tfreinforce.spaces.interface import Interface

AnyEnv = gym.Env | VectorEnv
OUTSIDE_STATISTICS = (gym.wrappers.NormalizeObservation, gym.wrappers.vector.NormalizeObservation)


class EnvSource:
    """An id, description or factory makes new envs. An env object is used itself, or copied."""

    def __init__(self, env: Any) -> None:
        self.given: AnyEnv | None = None
        self.description: EnvDescription | None = (
            EnvDescription(env) if isinstance(env, str) else None
        )
        self._make: Callable[[], AnyEnv] | None = None
        self._make_vector: Callable[[int, int], VectorEnv | None] = lambda lanes, seed: None
        self.is_vectorised = False  # Its lanes step together, so that splitting them gains nothing.
        if isinstance(env, EnvDescription):
            self.description = env
        if self.description:
            spec = (
                self.description.spec()
            )  # It travels to workers, where the id may be unregistered.
            self._make = partial(self.description.make, spec)
            self._make_vector = partial(self.description.make_vector, spec)
            self.is_vectorised = self.description.envpool or self.description.is_vectorised(spec)
        elif isinstance(env, AnyEnv):
            self.given = env
        else:
            self._make = env if callable(env) else None
        sample = self._make() if self._make else env
        if not isinstance(sample, AnyEnv):
            raise InputError(
                "env must be a Gymnasium env, a vector env, an id, or a function that returns "
                f"an env, got {type(sample).__name__}."
            )
        self._inspect(sample)
        if self.given is None:
            sample.close()

    def _inspect(self, env: AnyEnv) -> None:
        self.lanes: int | None = None  # Of a vector env.
        self.lazy_reset = False  # Whether it spends a step on resetting a lane.
        self.observation_space, self.action_space = env.observation_space, env.action_space
        if isinstance(env, VectorEnv):
            self.observation_space = env.single_observation_space
            self.action_space = env.single_action_space
            self.lanes, self.is_vectorised = env.num_envs, True
            self.lazy_reset = autoreset_mode(env) is AutoresetMode.NEXT_STEP
        singles = getattr(env.unwrapped, "envs", [env]) if self.lanes else [env]
        self.description = self.description or EnvDescription.of(
            singles[0] if type(env) is SyncVectorEnv else env
        )
        spec = singles[0].spec or env.spec
        self.reward_threshold: float | None = getattr(spec, "reward_threshold", None)

        layers = [layer for each in (env, *singles) for layer in _layers(each)]
        limits = [x._max_episode_steps for x in layers if isinstance(x, gym.wrappers.TimeLimit)]
        self.time_limit = max(limits, default=getattr(spec, "max_episode_steps", None))
        self.normalizes_outside = any(isinstance(layer, OUTSIDE_STATISTICS) for layer in layers)
        if isinstance(inner := env.unwrapped, AsyncVectorEnv):
            self.normalizes_outside |= any(inner.call("has_wrapper_attr", "obs_rms"))

    def open(self, lanes: int, interface: Interface, seed: int) -> Lanes:
        """Up to `lanes` lanes, freshly reset. A given env or a vector env sets its own number."""
        env = self.given if self._make is None else self._make_vector(lanes, seed) or self._make()
        opened: Lanes
        if isinstance(env, VectorEnv):
            opened = VectorLanes(env, interface, owned=self.given is None)
        else:
            more = [self._make() for _ in range(lanes - 1)] if self._make else []
            envs: list[Any] = [env, *(other for other in more if other is not env)]
            opened = EnvLanes(envs, interface, owned=self.given is None)
        # EnvPool took its seed when it was made, and warns of another.
        opened.reset(None if self.description and self.description.envpool else seed)
        return opened

    def detached(self) -> "EnvSource":
        """A source that leaves the given env alone by playing copies of it."""
        if self.given is None:
            return self
        source = copy.copy(self)
        source.given, source._make = None, _copier(self.given)
        try:
            source._make().close()
        except Exception as error:
            raise InputError(
                f"The env cannot be copied ({describe(error)}). Pass a function that makes it."
            ) from error
        return source


def check_exportable(normalizes_outside: bool) -> None:
    if normalizes_outside:
        raise InputError(
            "The env is wrapped in NormalizeObservation, whose statistics would not be in the "
            "export, so it would misread raw observations. Train without that wrapper: the "
            "policy normalises observations itself."
        )


def _layers(env: Any) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield env
        env = env.env


def _copier(env: AnyEnv) -> Callable[[], AnyEnv]:
    if isinstance(env, AsyncVectorEnv):
        return env.env_fns[0]
    if isinstance(env.unwrapped, AsyncVectorEnv):
        raise InputError(
            "A wrapped AsyncVectorEnv cannot be copied. Pass a function that makes it."
        )
    inner = getattr(env.unwrapped, "envs", [env])
    # EzPickle copies an env by calling its constructor, which would undo later changes to it,
    # such as another gravity. Its attributes are carried over, but for native objects.
    changes = [_copyable_attributes(each.unwrapped) for each in inner]
    return partial(_copy, env, changes)


def _copyable_attributes(env: gym.Env) -> dict[str, Any]:
    attributes = {}
    for name, value in vars(env).items() if isinstance(env, EzPickle) else ():
        with suppress(Exception):
            if "render" not in name:
                attributes[name] = copy.deepcopy(value)
    return attributes


def _copy(env: AnyEnv, changes: list[dict[str, Any]]) -> AnyEnv:
    twin = copy.deepcopy(env)
    for each, attributes in zip(getattr(twin.unwrapped, "envs", [twin]), changes, strict=True):
        vars(each.unwrapped).update(copy.deepcopy(attributes))
        if each.render_mode == "human":  # Or each copy would open a window.
            each.unwrapped.render_mode = None
    return twin
