"""Envs played side by side: a list of plain ones, or a vector env in any autoreset mode."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv

from tfreinforce.errors import InputError
from tfreinforce.rollout.buffer import Ending, Step, lane_slice, read_rewards
from tfreinforce.spaces.interface import MASK_KEY, Interface
from tfreinforce.spaces.layout import Arrays


class Lanes:
    """`observations` and `mask` are what the next actions must be chosen for."""

    observations: Arrays
    mask: np.ndarray | None

    def __init__(self, count: int, interface: Interface, owned: Sequence[Any]) -> None:
        self.count, self._interface, self._owned = count, interface, owned

    def close(self) -> None:
        """Close the envs that were made for these lanes, but not one that the user gave."""
        for env in self._owned:
            env.close()

    def reset(self, seed: int | None = None) -> None:
        """Put every lane at the start of an episode."""
        raise NotImplementedError

    def step(self, actions: Arrays, idle: np.ndarray | None) -> Step:
        """Act in the lanes that are not `idle`. A lane whose episode ends starts another."""
        raise NotImplementedError


class EnvLanes(Lanes):
    """Unlike a SyncVectorEnv, this lets lanes stand still, and merges no info dicts."""

    def __init__(self, envs: Sequence[gym.Env], interface: Interface, owned: bool) -> None:
        super().__init__(len(envs), interface, envs if owned else [])
        self._envs = envs
        self._seen: list[Any] = [None] * len(envs)
        self._infos: list[dict[str, Any]] = [{}] * len(envs)
        self._fresh = [False] * len(envs)
        self._mask_methods = [
            env.get_wrapper_attr("action_masks")
            for env in envs
            if interface.mask_size and env.has_wrapper_attr("action_masks")
        ]

    def reset(self, seed: int | None = None) -> None:
        for lane in range(self.count):
            if seed is not None or not self._fresh[lane]:
                self._reset_lane(lane, None if seed is None else seed + lane)
        self._observe()

    def step(self, actions: Arrays, idle: np.ndarray | None) -> Step:
        interface, seen, infos, fresh = self._interface, self._seen, self._infos, self._fresh
        chosen = interface.actions.unstack(actions)
        rewards, endings = [0.0] * self.count, {}
        for lane in range(self.count) if idle is None else np.flatnonzero(~idle).tolist():
            seen[lane], reward, terminated, truncated, infos[lane] = self._envs[lane].step(
                chosen[lane]
            )
            plain = isinstance(reward, float | int | np.floating)
            rewards[lane] = reward if plain else read_rewards(reward, 1).item()  # type: ignore
            fresh[lane] = False
            if terminated or truncated:
                following = None if terminated else interface.observations.read(seen[lane])
                endings[lane] = Ending(following, _as_success(infos[lane].get("is_success")))
                self._reset_lane(lane)
        self._observe()
        return Step(rewards, endings, idle)

    def _reset_lane(self, lane: int, seed: int | None = None) -> None:
        self._seen[lane], self._infos[lane] = self._envs[lane].reset(seed=seed)
        self._fresh[lane] = True

    def _observe(self) -> None:
        interface, given = self._interface, None
        self.observations = interface.observations.stack(self._seen)
        if self._mask_methods:
            given = [method() for method in self._mask_methods]
        elif interface.mask_size and any(self._infos):
            given = [info[MASK_KEY] for info in self._infos if MASK_KEY in info] or None
            if given and len(given) < self.count:
                raise _patchy_masks()
        self.mask = interface.read_mask(given, self.observations)


class VectorLanes(Lanes):
    def __init__(self, env: VectorEnv, interface: Interface, owned: bool) -> None:
        super().__init__(env.num_envs, interface, [env] if owned else [])
        self._env, self._mode = env, autoreset_mode(env)
        self._resetting: np.ndarray | None = None  # Lanes whose next step only resets them.
        inner: Any = env.unwrapped
        self._has_mask_method = (
            interface.mask_size > 0
            and isinstance(inner, gym.vector.SyncVectorEnv | AsyncVectorEnv)
            and all(inner.call("has_wrapper_attr", "action_masks"))
        )
        # Such an env still owes its lanes' pending resets after reset().
        self._keeps_resets = isinstance(inner, AsyncVectorEnv) and not inner.shared_memory
        self._reset_again: int | None = None

    def reset(self, seed: int | None = None) -> None:
        if not self._keeps_resets:
            self._resetting = None
        else:
            self._reset_again = seed
        self._observe(*self._env.reset(seed=seed))

    def step(self, actions: Arrays, idle: np.ndarray | None) -> Step:
        chosen = self._interface.actions.write(actions, self.count)
        seen, rewards, terminated, truncated, info = self._env.step(chosen)
        if self._resetting is not None:
            idle = self._resetting if idle is None else idle | self._resetting
        done = np.logical_or(terminated, truncated)
        ended = np.flatnonzero(done if idle is None else done & ~idle).tolist()
        endings = {lane: self._ending(lane, seen, terminated[lane], info) for lane in ended}
        self._resetting = None
        if np.count_nonzero(done):
            if self._mode is AutoresetMode.NEXT_STEP:
                self._resetting = done
            elif self._mode is AutoresetMode.DISABLED:
                seen, info = self._reset_some(done, info)
        if self._reset_again is not None:
            # Which lanes an earlier user left pending was unknown. Now it is known: start over.
            seen, info = self._env.reset(seed=self._reset_again)
            self._reset_again, endings, idle = None, {}, np.ones(self.count, bool)
        self._observe(seen, info)
        return Step(np.array(rewards), endings, idle)

    def _ending(self, lane: int, seen: Any, terminated: bool, info: dict[str, Any]) -> Ending:
        layout, following = self._interface.observations, None
        same_step = self._mode is AutoresetMode.SAME_STEP
        if not terminated and same_step:
            following = layout.read(info["final_obs"][lane])
        elif not terminated:
            following = lane_slice(layout.read(seen, self.count), lane)
        final = info.get("final_info", {}) if same_step else info
        told = "is_success" in final and ("_is_success" not in final or final["_is_success"][lane])
        return Ending(following, _as_success(final["is_success"][lane]) if told else None)

    def _reset_some(self, done: np.ndarray, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        seen, new = self._env.reset(options={"reset_mask": done.copy()})
        if MASK_KEY not in info:
            return seen, {}
        if MASK_KEY not in new:
            raise _patchy_masks()
        masks = [(new if done[lane] else info)[MASK_KEY][lane] for lane in range(self.count)]
        return seen, {MASK_KEY: masks}

    def _observe(self, seen: Any, info: dict[str, Any]) -> None:
        interface, given = self._interface, None
        self.observations = interface.observations.read(seen, self.count)
        if self._has_mask_method:
            given = list(self._env.unwrapped.call("action_masks"))  # type: ignore[attr-defined]
        elif interface.mask_size:
            given = info.get(MASK_KEY)
        self.mask = interface.read_mask(given, self.observations, self._resetting)


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    # The attribute first: `metadata` can be one dict shared by every env of a class.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))


def _as_success(value: Any) -> bool | None:
    return None if value is None else bool(value)


def _patchy_masks() -> InputError:
    return InputError(f'The env must give info["{MASK_KEY}"] from reset() and from every step().')
