"""Atari games with the usual preprocessing, on ale-py."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from tfreinforce.envs.results import Step
from tfreinforce.envs.vector_lanes import VectorLanes
from tfreinforce.errors import InputError, require
from tfreinforce.spaces.layout import Arrays, Maybe

NAMESPACE = "ALE/"
SIDE, FRAMES, SKIP, NOOPS = 84, 4, 4, 30
PREPROCESSING: dict[str, Any] = {  # As the arguments of ale-py's AtariVectorEnv.
    "frameskip": SKIP,
    "maxpool": True,
    "grayscale": True,
    "img_height": SIDE,
    "img_width": SIDE,
    "stack_num": FRAMES,
    "noop_max": NOOPS,
    "use_fire_reset": True,
}
ARGUMENTS = ("repeat_action_probability", "full_action_space", "max_num_frames_per_episode")


class AtariLanes(VectorLanes):
    """Learning sees rewards clipped to ±1, and each life as an episode. Scores are the game's."""

    _lives: np.ndarray

    def step(self, actions: Arrays, idle: Maybe) -> Step:
        lives, step = self._lives, super().step(actions, idle)
        return step._replace(
            rewards=np.sign(step.rewards),
            own_rewards=step.rewards.astype(float),
            lost_lives=self._lives < lives,
        )

    def _observe(self, seen: Any, info: Any) -> None:
        super()._observe(seen, info)
        self._lives = np.array(info["lives"])


def vector_game(spec: Any, args: Mapping[str, Any], lanes: int) -> VectorEnv:
    return gym.make_vec(
        spec, lanes, "vector_entry_point", **PREPROCESSING, **args, reward_clipping=False
    )


def single_game(spec: Any, args: Mapping[str, Any]) -> gym.Env:
    """The same game as one env, since ale-py's vector env cannot be rendered."""
    if not getattr(spec, "id", "").startswith(NAMESPACE):
        raise InputError(f"atari is for the ids that begin with {NAMESPACE}")
    if others := sorted(args.keys() - {*ARGUMENTS, "render_mode"}):
        raise InputError(
            f"Atari preprocessing takes only {', '.join(ARGUMENTS)}, not {others[0]}. For raw "
            "frames and wrappers of your own, add --no-atari."
        )
    require("cv2", spec.id, "atari")
    env = gym.make(spec, frameskip=1, disable_env_checker=True, **args)
    frames = gym.wrappers.AtariPreprocessing(_FireOnReset(env), 0, SKIP, SIDE)
    return gym.wrappers.FrameStackObservation(frames, FRAMES, padding_type="zero")


class _FireOnReset(gym.Wrapper):
    """Presses FIRE, which some games wait for, and lets a random number of frames pass."""

    def reset(self, **arguments: Any) -> Any:
        self.env.reset(**arguments)
        meanings = self.env.get_wrapper_attr("get_action_meanings")()
        first = meanings.index("FIRE") if "FIRE" in meanings else 0
        for action in [first] + [0] * self.np_random.integers(NOOPS):
            observation, *_, info = self.env.step(action)
        return observation, info
