"""Envs played side by side. This is the interface, and its form for a list of plain envs."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from tfreinforce.envs.inspection import Generators, layers
from tfreinforce.envs.results import (
    PLAIN_FLAGS,
    PLAIN_REWARDS,
    Ending,
    Step,
    blamed,
    read_flag,
    read_numbers,
    read_rewards,
    unpacked,
)
from tfreinforce.errors import InputError, describe
from tfreinforce.spaces.interface import MASK_KEY, Interface
from tfreinforce.spaces.layout import Arrays, Maybe
from tfreinforce.spaces.leaves import FLOAT32_MAX

ENV_FAILURES = (Exception, SystemExit)  # An env that calls exit() has failed too.


class Lanes:
    """`observations` and `mask` are what the next actions must be chosen for.

    An env cannot be saved. But a lane can be brought back to where it stands, by a `rewind` to
    its `origins` and then the actions of its last `ages` steps.
    """

    observations: Arrays
    mask: Maybe
    envs: Sequence[gym.Env] = ()  # Unless they are one vector env.

    def __init__(self, count: int, interface: Interface, owned: Sequence[Any]) -> None:
        self.count, self.interface, self.owned = count, interface, owned
        self.log_info: Sequence[str] = ()  # What an `Ending` takes from the info.
        self.is_last_episode = False  # Its end then starts no other, where that can be helped.

    def reset(self, seed: int | None = None, lanes: Sequence[int] | None = None) -> None:
        """Start new episodes, in at least these lanes. Lane i gets `seed + i`."""
        raise NotImplementedError

    def begin(self, seeds: Sequence[int]) -> None:
        """Start one episode in each of the first lanes, from its seed. Where that can be helped,
        the other lanes are left alone, and no episode follows."""
        raise NotImplementedError

    def step(self, actions: Arrays, idle: Maybe) -> Step:
        """Act in the lanes that are not `idle`. A lane whose episode ends starts another."""
        raise NotImplementedError

    def origins(self) -> list[Any]:
        """For each lane, as plain data; None where there is no way back."""
        raise NotImplementedError

    def ages(self) -> np.ndarray:
        raise NotImplementedError

    def rewind(self, origins: list[Any]) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Close the envs that were made for these lanes, but not one that the user gave."""
        owned, self.owned = self.owned, ()
        for env in owned:
            close_env(env)


class EnvLanes(Lanes):
    """Unlike a SyncVectorEnv, this lets lanes stand still, and merges no info dicts."""

    def __init__(self, envs: Sequence[gym.Env], interface: Interface, owned: Sequence[Any]) -> None:
        super().__init__(len(envs), interface, owned)
        self.between_episodes: Callable[[], None] | None = None  # Called once, before a reset.
        self.envs = envs
        self._seen: list[Any] = [None] * len(envs)
        self._infos: list[Any] = [None] * len(envs)
        self._ages = [0] * len(envs)
        self._origins: list[Any] = [None] * len(envs)
        self._over: Maybe = None  # After `begin`: the lanes that have nothing more to play.
        self._generators: dict[int, Generators] = {}
        self._normalizers = [
            next((x for x in layers(env)[::-1] if type(x) is gym.wrappers.NormalizeReward), None)
            for env in envs
        ]
        self._normalizes = any(self._normalizers)
        self._mask_methods = [
            env.get_wrapper_attr("action_masks")
            for env in envs
            if interface.mask_size and env.has_wrapper_attr("action_masks")
        ]

    def reset(self, seed: int | None = None, lanes: Sequence[int] | None = None) -> None:
        for lane in range(self.count) if lanes is None else lanes:
            self._reset_lane(lane, None if seed is None else seed + lane)
        self._over = None
        self._observe()

    def begin(self, seeds: Sequence[int]) -> None:
        for lane, seed in enumerate(seeds):
            self._start(lane, seed)
        for lane in range(len(seeds), self.count):
            self._seen[lane], self._infos[lane] = self._seen[0], self._infos[0]
        self._over = np.arange(self.count) >= len(seeds)
        self._observe()

    def step(self, actions: Arrays, idle: Maybe) -> Step:
        seen, infos, ages = self._seen, self._infos, self._ages
        chosen = self.interface.actions.unstack(actions)
        rewards: list[Any] = [0.0] * self.count
        endings, own = {}, [0.0] * self.count if self._normalizes else None
        for lane in range(self.count) if idle is None else np.flatnonzero(~idle).tolist():
            earlier = own and self._discounted_return(lane)
            try:
                result = self.envs[lane].step(chosen[lane])
                if type(result) is not tuple or len(result) != 5:
                    result = unpacked("step", result, 5)  # type: ignore[assignment]
                seen[lane], reward, terminated, truncated, infos[lane] = result
                if not (isinstance(reward, PLAIN_REWARDS) and abs(float(reward)) <= FLOAT32_MAX):
                    reward = read_rewards(reward, 1).item()
                if not (isinstance(terminated, PLAIN_FLAGS) and isinstance(truncated, PLAIN_FLAGS)):
                    terminated = read_flag("terminated", terminated)
                    truncated = read_flag("truncated", truncated)
                if terminated or truncated:
                    endings[lane] = self._ending(lane, terminated)
            except ENV_FAILURES as error:
                raise blamed("step", error) from error
            rewards[lane] = reward
            ages[lane] += 1
            if own:
                own[lane] = self._own_reward(lane, reward, 0 if terminated else earlier)
            if terminated or truncated:
                if self.is_last_episode:
                    return Step(rewards, endings, idle, own)
                if task := self.between_episodes:
                    self.between_episodes = None
                    task()
                if self._over is None:
                    self._reset_lane(lane)
                else:
                    self._over[lane], ages[lane] = True, 0
        self._observe()
        return Step(rewards, endings, idle, own)

    def origins(self) -> list[Any]:
        return list(self._origins)

    def ages(self) -> np.ndarray:
        return np.array(self._ages)

    def rewind(self, origins: list[Any]) -> None:
        for lane, origin in enumerate(origins):
            # A seeded reset is also what makes an env create its generators.
            seed = origin and origin.get("seed")
            if seed is not None or lane not in self._generators:
                self._reset_lane(lane, seed or 0)
            if origin and seed is None:
                self._generators[lane].set_state(origin["generators"])
                self._reset_lane(lane)
        self._observe()

    def _ending(self, lane: int, terminated: bool) -> Ending:
        following = None if terminated else self.interface.observations.read(self._seen[lane])
        return Ending(following, read_numbers(self._info(lane), self.log_info))

    def _reset_lane(self, lane: int, seed: int | None = None) -> None:
        env, origin = self.envs[lane], None
        if seed is not None:
            origin = {"seed": seed}
        elif lane in self._generators:
            origin = {"generators": self._generators[lane].get_state()}  # type: ignore[dict-item]
        self._start(lane, seed)
        self._origins[lane] = origin
        if seed is not None or origin is None:
            self._generators[lane] = Generators(env)

    def _start(self, lane: int, seed: int | None) -> None:
        try:
            result = self.envs[lane].reset(seed=seed)
            self._seen[lane], self._infos[lane] = unpacked("reset", result, 2)
        except ENV_FAILURES as error:
            raise blamed("reset", error) from error
        self._ages[lane] = 0

    def _observe(self) -> None:
        interface, given = self.interface, None
        try:
            self.observations = interface.observations.stack(self._seen)
        except InputError:
            for age, observation in zip(self._ages, self._seen, strict=True):
                try:
                    interface.observations.read(observation)
                except InputError as error:
                    raise blamed("step" if age else "reset", error) from None
            raise
        if self._mask_methods or (
            interface.mask_size and any(type(x) is not dict or x for x in self._infos)
        ):
            given = self._masks()
        self.mask = interface.read_mask(given, self.observations, self._over)

    def _masks(self) -> list[Any] | None:
        """A lane that is over has no say, and borrows another's."""
        over, methods = self._over, self._mask_methods
        live = range(self.count) if over is None else np.flatnonzero(~over).tolist()
        try:
            masks = [methods[i]() if methods else self._info(i).get(MASK_KEY) for i in live]
        except ENV_FAILURES as error:
            raise blamed("action_masks", error) from error
        if not methods and any(missing := [mask is None for mask in masks]):
            if not all(missing):
                raise patchy_masks()
            return None
        if len(masks) == self.count or not masks:
            return masks or None
        by_lane = dict(zip(live, masks, strict=True))
        return [by_lane.get(lane, masks[0]) for lane in range(self.count)]

    def _info(self, lane: int) -> Mapping[str, Any]:
        info = self._infos[lane]
        return info if isinstance(info, dict | Mapping) else {}

    def _discounted_return(self, lane: int) -> float:
        normalizer = self._normalizers[lane]
        return np.asarray(normalizer.discounted_reward).item() if normalizer else 0.0

    def _own_reward(self, lane: int, reward: Any, earlier: Any) -> float:
        """What NormalizeReward has just added to its discounted return."""
        if (normalizer := self._normalizers[lane]) is None:
            return float(reward)
        return round(float(self._discounted_return(lane) - normalizer.gamma * earlier), 10)


def close_env(env: Any) -> None:
    """A failure to close must cost no finished work."""
    try:
        env.close()
    except ENV_FAILURES as error:
        warnings.warn(f"The env's close() raised {describe(error)}", stacklevel=2)


def patchy_masks() -> InputError:
    return InputError(f'The env must give info["{MASK_KEY}"] from reset() and from every step().')
