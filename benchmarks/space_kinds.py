"""The kinds of problem that act() and an update are timed on. Both sides import this."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

UPDATE_STEPS = 512
VECTOR, FOUR = spaces.Box(-1, 1, (8,)), spaces.Discrete(4)


class Kind(NamedTuple):
    observations: spaces.Space
    actions: spaces.Space
    sb3_policy: str | None = "MlpPolicy"  # None where Stable-Baselines3 lacks the feature.


KINDS = {
    "Box → Discrete": Kind(VECTOR, FOUR),
    "Box → Box": Kind(spaces.Box(-1, 1, (17,), np.float64), spaces.Box(-1, 1, (6,))),
    "Discrete(500) → Discrete": Kind(spaces.Discrete(500), FOUR),
    "MultiDiscrete → MultiDiscrete": Kind(*(spaces.MultiDiscrete([3, 5, 7]) for _ in range(2))),
    "MultiBinary → MultiBinary": Kind(spaces.MultiBinary(16), spaces.MultiBinary(4)),
    "Dict → Discrete": Kind(spaces.Dict(a=VECTOR, b=FOUR), FOUR, "MultiInputPolicy"),
    "84×84×4 image → Discrete": Kind(spaces.Box(0, 255, (4, 84, 84), np.uint8), FOUR, "CnnPolicy"),
    "nested → mixed": Kind(
        spaces.Dict(a=spaces.Tuple([VECTOR, FOUR])), spaces.Dict(a=FOUR, b=VECTOR), None
    ),
    "masked": Kind(VECTOR, FOUR, None),
    "gru": Kind(VECTOR, FOUR, None),
    "user's network": Kind(VECTOR, FOUR),
}


class Idle(gym.Env):
    def __init__(self, kind: Kind) -> None:
        self.observation_space, self.action_space = kind.observations, kind.actions

    def reset(self, **_: Any) -> tuple[Any, dict]:
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        return self.observation_space.sample(), 1.0, False, False, {}
