"""A Gymnasium vector env as lanes, in any autoreset mode."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import NormalizeReward

from tfreinforce.envs.inspection import layers
from tfreinforce.envs.lanes import ENV_FAILURES, Lanes, patchy_masks
from tfreinforce.envs.results import (
    SUCCESS,
    Ending,
    Step,
    blamed,
    read_numbers,
    unpacked,
)
from tfreinforce.errors import InputError, ReinforceError
from tfreinforce.spaces.interface import MASK_KEY, Interface
from tfreinforce.spaces.layout import Arrays, Maybe, lane_slice


class VectorLanes(Lanes):
    """Its lanes cannot be reset one by one, so their origin is the last seeded reset."""

    def __init__(self, env: VectorEnv, interface: Interface, owned: bool) -> None:
        super().__init__(env.num_envs, interface, [env] if owned else [])
        self.takes_seed = True
        self._env, self._mode = env, autoreset_mode(env)
        self._resetting: Maybe = None  # Lanes whose next step only resets them.
        self._origin: Any = None
        self._age = 0
        self._inner: Any = env.unwrapped
        self._has_mask_method = interface.mask_size > 0 and self._envs_have("action_masks")
        self._envs_normalize = self._envs_have("return_rms")
        self._normalizers = [x for x in layers(env) if isinstance(x, NormalizeReward)]
        # Such an env still owes its lanes' pending resets after reset().
        self._keeps_resets = isinstance(self._inner, AsyncVectorEnv) and (
            not self._inner.shared_memory
        )
        self._reset_again: int | None = None

    def reset(self, seed: Any = None, lanes: Sequence[int] | None = None) -> None:
        self._origin, self._age = None if seed is None else {"seed": seed}, 0
        if not self._keeps_resets:
            self._resetting = None
        else:
            self._reset_again = seed
        try:
            result = self._env.reset(seed=seed if self.takes_seed else None)
            self._observe(*unpacked("reset", result, 2))
        except ENV_FAILURES as error:
            raise blamed("reset", error) from error

    def begin(self, seeds: Sequence[int]) -> None:
        each = np.resize(seeds, self.count)
        try:  # ale-py's takes an array, and Gymnasium's a list.
            self.reset(each if type(self._inner).__name__ == "AtariVectorEnv" else each.tolist())
        except ReinforceError as error:
            raise InputError(
                f"Episodes from the same start need a seed for each lane, as a list. {error}"
            ) from error
        self._origin = None

    def step(self, actions: Arrays, idle: Maybe) -> Step:
        try:
            return self._step(actions, idle)
        except ENV_FAILURES as error:
            raise blamed("step", error) from error

    def origins(self) -> list[Any]:
        return [self._origin] * self.count

    def ages(self) -> np.ndarray:
        return np.full(self.count, self._age)

    def rewind(self, origins: list[Any]) -> None:
        self.reset(origins[0]["seed"])

    def _step(self, actions: Arrays, idle: Maybe) -> Step:
        result = self._env.step(self.interface.actions.write(actions, self.count))
        seen, rewards, terminated, truncated, info = unpacked("step", result, 5)
        self._age += 1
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
        return Step(np.array(rewards), endings, idle, self._own_rewards(rewards))

    def _ending(self, lane: int, seen: Any, terminated: bool, info: Any) -> Ending:
        layout, following = self.interface.observations, None
        same_step = self._mode is AutoresetMode.SAME_STEP
        if not terminated and same_step:
            following = layout.read(info["final_obs"][lane])
        elif not terminated:
            following = lane_slice(layout.read(seen, self.count), lane)
        final = info.get("final_info", {}) if same_step else info
        own = {
            name: final[name][lane]
            for name in (*self.log_info, SUCCESS)
            if isinstance(final, Mapping) and name in final
            if f"_{name}" not in final or final[f"_{name}"][lane]
        }
        return Ending(following, read_numbers(own, self.log_info) if own else own)

    def _own_rewards(self, rewards: Any) -> Maybe:
        """The rewards with NormalizeReward's scaling undone."""
        if not self._normalizers and not self._envs_normalize:
            return None
        own = np.array(rewards, np.float64)
        for normalizer in self._normalizers:
            own *= np.sqrt(normalizer.return_rms.var + normalizer.epsilon)
        if self._envs_normalize:
            variances = [moments.var for moments in self._inner.get_attr("return_rms")]
            own *= np.sqrt(np.ravel(variances) + self._inner.get_attr("epsilon"))
        return own.round(10)

    def _reset_some(self, done: np.ndarray, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        seen, new = self._env.reset(options={"reset_mask": done.copy()})
        if MASK_KEY not in info:
            return seen, {}
        if MASK_KEY not in new:
            raise patchy_masks()
        masks = [(new if done[lane] else info)[MASK_KEY][lane] for lane in range(self.count)]
        return seen, {MASK_KEY: masks}

    def _observe(self, seen: Any, info: Any) -> None:
        interface, given = self.interface, None
        self.observations = interface.observations.read(seen, self.count)
        if self._has_mask_method:
            given = list(self._inner.call("action_masks"))
        elif interface.mask_size and isinstance(info, dict):
            given = info.get(MASK_KEY)
        self.mask = interface.read_mask(given, self.observations, self._resetting)

    def _envs_have(self, name: str) -> bool:
        holds_envs = isinstance(self._inner, SyncVectorEnv | AsyncVectorEnv)
        return holds_envs and all(self._inner.call("has_wrapper_attr", name))


class ArrayLanes(VectorLanes):
    """One of Gymnasium's NumPy vector envs. Its whole state is arrays, and one generator."""

    def origins(self) -> list[Any]:
        arrays = {k: v.copy() for k, v in vars(self._inner).items() if isinstance(v, np.ndarray)}
        state = {
            "arrays": arrays,
            "generator": self._inner.np_random.bit_generator.state,
            "observations": self.observations,
            "resetting": self._resetting,
        }
        return [state] + [{}] * (self.count - 1)

    def ages(self) -> np.ndarray:
        return np.zeros(self.count, np.int64)

    def rewind(self, origins: list[Any]) -> None:
        self.reset(0)
        state = origins[0]
        for name in state["arrays"].keys() & vars(self._inner).keys():
            setattr(self._inner, name, state["arrays"][name].copy())
        self._inner.np_random.bit_generator.state = state["generator"]
        self.observations, self._resetting = state["observations"], state["resetting"]


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    # The attribute first: `metadata` can be one dict shared by every env of a class.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
