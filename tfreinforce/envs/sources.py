"""Whatever the user gave as `env`, behind one way of opening lanes on it."""

import copy
import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from tfreinforce.envs.atari import AtariLanes, vector_game
from tfreinforce.envs.copies import copier
from tfreinforce.envs.description import EnvDescription
from tfreinforce.envs.games import Game, GameLike, as_env
from tfreinforce.envs.inspection import all_layers, layers
from tfreinforce.envs.lanes import ENV_FAILURES, EnvLanes, Lanes, close_env
from tfreinforce.envs.recognition import OBSERVERS, are_made_alike, recognise
from tfreinforce.envs.results import blamed
from tfreinforce.envs.vector_lanes import ArrayLanes, VectorLanes, autoreset_mode
from tfreinforce.errors import InputError
from tfreinforce.presets import Traits, goal_of
from tfreinforce.spaces.images import is_image
from tfreinforce.spaces.interface import Interface

AnyEnv = gym.Env | VectorEnv
EnvLike = AnyEnv | GameLike | str | EnvDescription | Callable[[], Any]
# Takes the interface, the number of lanes wanted and a seed. The lanes are not yet reset.
Opener = Callable[[Interface, int, int], Lanes]
GAME = "PettingZoo "  # What the `class_name` of one begins with.
OUTSIDE_STATISTICS = (gym.wrappers.NormalizeObservation, gym.wrappers.vector.NormalizeObservation)


class EnvSource:
    """An id, a description or a factory makes envs, which are ours to close. An env object
    stays the user's: it is played itself, and never closed."""

    def __init__(self, env: EnvLike) -> None:
        env = EnvDescription(env).as_usual() if isinstance(env, str) else env
        self._description = env if isinstance(env, EnvDescription) else None
        make: Any = self._description.maker() if self._description else env
        self._make: Callable[[], Any] = partial(_made_by, make)
        is_factory = callable(make) and not isinstance(env, AnyEnv)
        sample: Any = self._make() if is_factory else as_env(env)
        self._sample = sample
        if not isinstance(sample, AnyEnv):
            raise InputError(
                "env must be a Gymnasium or PettingZoo env, a vector env, an id, or a function "
                f"that returns an env, got {type(sample).__name__}."
            )
        made = is_factory and not _is_held_by(make, sample)
        self.given: AnyEnv | None = None if made else sample
        try:
            self._inspect(sample)
        finally:
            if made:
                close_env(sample)

    def description(self) -> EnvDescription | None:
        """The env as it is now, if plain data can say it all."""
        if self._description is None and self.given is None:
            self._description = recognise(self._sample)
        return self._description or recognise(self._sample)

    def has_changed(self) -> bool:
        """Whether a factory now makes another env than before, as one with a curriculum does."""
        if self.given is not None or self._is_named:
            return False
        earlier, self._sample = self._sample, self._make()
        close_env(self._sample)
        self._description = None
        return not are_made_alike(earlier, self._sample)

    def named(self) -> EnvDescription | None:
        """The description, if the user gave one."""
        return self._description if self._is_named else None

    def stand_in(self) -> EnvSource:
        """What to evaluate on. An env object is spared if the same env can be made again, and
        none of its wrappers is there to watch it."""
        named = self.named()
        if named and (named.envpool or named != named.without_window()):
            return EnvSource(replace(named.without_window(), envpool=False))
        if self.given is None or any(isinstance(x, OBSERVERS) for x in all_layers(self.given)):
            return self
        description = self.description()
        return EnvSource(description) if description else self

    def with_statistics_of(self, trained: AnyEnv) -> EnvSource:
        """The same factory, whose NormalizeObservation has and keeps that env's statistics."""

        def make() -> AnyEnv:
            env = self._make()
            for layer, original in zip(all_layers(env), all_layers(trained), strict=False):
                if isinstance(layer, OUTSIDE_STATISTICS):
                    layer.obs_rms, layer.update_running_mean = original.obs_rms, False
            return env

        source = copy.copy(self)
        source._make = make
        return source

    def opener(
        self, whole_episodes: bool = False, copies: bool = False, seeded: bool = False
    ) -> Opener:
        """With `copies`, it leaves an env object alone, and is for sending to workers. `seeded`
        lanes can `begin`."""
        named = self.named()
        if named and named.envpool:
            return partial(_open_envpool, named)
        if named and named.atari:
            return partial(_open_atari, named)
        if named and named.has_vector_version() and not seeded:
            return partial(_open_arrays, named.entry())
        if self.given is not None and not copies:
            return partial(_open_given, self.given, whole_episodes)
        make = self._make if self.given is None else copier(self.given)
        return partial(_open_made, make, whole_episodes)

    @property
    def steps_as_one(self) -> bool:
        """Whether its lanes are one vector env, which cannot be shared among workers."""
        named = self.named()
        has_own = named and (named.envpool or named.atari or named.has_vector_version())
        return bool(self.lanes or has_own)

    def present_observations(self) -> Any:
        """What a given vector env last returned, where that can be seen."""
        if any(isinstance(x, gym.vector.VectorObservationWrapper) for x in layers(self.given)):
            return None
        inner = self._sample.unwrapped
        return getattr(inner, "_observations", getattr(inner, "observations", None))

    def _inspect(self, env: AnyEnv) -> None:
        self._is_named = self._description is not None
        self.lanes: int | None = None  # Of a vector env.
        self.autoreset_mode: AutoresetMode | None = None
        prefix = "single_" if isinstance(env, VectorEnv) else ""
        self.observation_space = _space(env, f"{prefix}observation_space")
        self.action_space = _space(env, f"{prefix}action_space")
        if isinstance(env, VectorEnv):
            self.lanes, self.autoreset_mode = env.num_envs, autoreset_mode(env)
        every = all_layers(env)
        self.class_name = type(every[-1]).__qualname__
        self.is_game = isinstance(every[-1], Game)
        if self.is_game:
            self.class_name = GAME + type(every[-1].game.unwrapped).__qualname__
        specs = [getattr(each, "spec", None) for each in (every[-1], env.unwrapped)]
        spec = next(filter(None, specs), None)
        self.reward_threshold: float | None = getattr(spec, "reward_threshold", None)
        self.goal = goal_of(getattr(spec, "id", None), self.reward_threshold)
        limits = [x._max_episode_steps for x in every if isinstance(x, gym.wrappers.TimeLimit)]
        self.time_limit = max(limits, default=getattr(spec, "max_episode_steps", None))
        self.normalizes_outside = any(isinstance(layer, OUTSIDE_STATISTICS) for layer in every)
        if isinstance(inner := env.unwrapped, AsyncVectorEnv):
            self.normalizes_outside |= any(inner.call("has_wrapper_attr", "obs_rms"))


def traits_of(observation_space: gym.Space, action_space: gym.Space, is_game: bool) -> Traits:
    interface = Interface(observation_space, action_space)
    return Traits(interface.is_tabular, any(map(is_image, interface.observations.leaves)), is_game)


def check_exportable(normalizes_outside: bool) -> None:
    if normalizes_outside:
        raise InputError(
            "The env is wrapped in NormalizeObservation, whose statistics would not be in the "
            "export, so it would misread raw observations. Train without that wrapper: the "
            "policy normalises observations itself."
        )


def _made_by(make: Callable[[], Any]) -> Any:
    return as_env(make())


def _space(env: AnyEnv, name: str) -> gym.Space:
    space = getattr(env, name, None)
    if not isinstance(space, gym.Space):
        raise InputError(f"The env's {name} must be a Gymnasium space, got {space!r}.")
    return space


def _is_held_by(factory: Any, env: AnyEnv) -> bool:
    """Whether the function hands out an env that the user made, as `lambda: env` does."""
    with suppress(TypeError, ValueError):  # It is a class, or another kind of callable.
        found = inspect.getclosurevars(factory)
        held = (*found.nonlocals.values(), *found.globals.values(), *(factory.__defaults__ or ()))
        return not set(map(id, held)).isdisjoint(
            map(id, [*layers(env), env.game if isinstance(env, Game) else env])
        )
    return False


def _open_given(
    env: Any, whole_episodes: bool, interface: Interface, count: int, seed: int, owned: bool = False
) -> Lanes:
    if not isinstance(env, VectorEnv):
        return EnvLanes([env], interface, [env] * owned)
    if whole_episodes and type(env) is SyncVectorEnv:  # So that finished lanes can stand still.
        return EnvLanes(env.envs, interface, [env] * owned)
    return VectorLanes(env, interface, owned)


def _open_made(
    make: Callable[[], Any], whole_episodes: bool, interface: Interface, count: int, seed: int
) -> Lanes:
    envs: list[Any] = []
    with ExitStack() as unless_all_open:
        while len(envs) < count:
            try:
                env = make()
            except ENV_FAILURES as error:
                raise blamed("constructor", error) from error
            if isinstance(env, VectorEnv):
                return _open_given(env, whole_episodes, interface, count, seed, owned=True)
            if envs and env.unwrapped is envs[0].unwrapped:
                unless_all_open.pop_all()
                raise InputError(
                    "The function returns the same env each time. Pass that env itself, or a "
                    "function that makes a new one."
                )
            unless_all_open.callback(close_env, env)
            envs.append(env)
        unless_all_open.pop_all()
    return EnvLanes(envs, interface, envs)


def _open_arrays(spec: Any, interface: Interface, count: int, seed: int) -> Lanes:
    return ArrayLanes(gym.make_vec(spec, count, "vector_entry_point"), interface, owned=True)


def _open_atari(named: EnvDescription, interface: Interface, count: int, seed: int) -> Lanes:
    args = {name: value for name, value in named.args.items() if name != "render_mode"}
    return AtariLanes(vector_game(named.entry(), args, count), interface, owned=True)


def _open_envpool(named: EnvDescription, interface: Interface, count: int, seed: int) -> Lanes:
    env = named.make_envpool(count, seed)
    try:
        interface.check_spaces(env.single_observation_space, env.single_action_space, "The agent")
    except InputError as error:
        raise InputError(f"EnvPool's {named.name} differs from Gymnasium's. {error}") from None
    lanes = VectorLanes(env, interface, owned=True)
    lanes.takes_seed = False  # It took that when it was made, and warns of another.
    return lanes
