"""The field: tasks on which both sides run with one setting for all. The peers import this too."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import gymnasium as gym

CODES = ("ImgObsWrapper",)  # MiniGrid's wrappers: the view alone, as codes or as pixels.
PIXELS = ("RGBImgPartialObsWrapper", "ImgObsWrapper")


class Task(NamedTuple):
    id: str
    steps: int  # The peers' budget.
    wrappers: tuple[str, ...] = ()
    memory: bool = False  # Whether each side is told to use a recurrent policy.
    arguments: Mapping[str, Any] = {}

    def make(self) -> gym.Env:
        if self.id.startswith("MinAtar") and self.id not in gym.registry:
            import_module("minatar.gym").register_envs()
        env = gym.make(self.id, **self.arguments)
        for name in self.wrappers:
            env = getattr(import_module("minigrid.wrappers"), name)(env)
        return env


TUNED_ON = {
    "lander": Task("LunarLander-v3", 400_000),
    "pendulum": Task("Pendulum-v1", 200_000),
    "double": Task("InvertedDoublePendulum-v5", 300_000),
    "ant": Task("Ant-v5", 400_000),
    "humanoid": Task("Humanoid-v5", 400_000),
    "breakout": Task("MinAtar/Breakout-v1", 500_000),
    "invaders": Task("MinAtar/SpaceInvaders-v1", 500_000),
    "doorkey": Task("minigrid:MiniGrid-DoorKey-5x5-v0", 150_000, CODES),
    "lava": Task("minigrid:MiniGrid-LavaGapS7-v0", 150_000, CODES),
    "pixels": Task("minigrid:MiniGrid-Empty-Random-6x6-v0", 40_000, PIXELS),
    "repeat": Task("popgym:popgym-RepeatPreviousEasy-v0", 300_000, memory=True),
    "recall": Task("popgym:popgym-CountRecallEasy-v0", 300_000, memory=True),
    "inventory": Task("lost_sales:LostSales-v0", 200_000),
}
# These have no say in any default. One that is ever tuned on moves to the table above.
HELD_OUT = {
    "pusher": Task("Pusher-v5", 200_000),
    "reacher": Task("Reacher-v5", 150_000),
    "flappy": Task(
        "flappy_bird_gymnasium:FlappyBird-v0",
        300_000,
        arguments={"use_lidar": False, "score_limit": 50},
    ),
    "lake": Task("FrozenLake8x8-v1", 200_000),
    "unlock": Task("minigrid:MiniGrid-Unlock-v0", 150_000, CODES),
    "mines": Task("popgym:popgym-MineSweeperEasy-v0", 100_000),
    "first": Task("popgym:popgym-RepeatFirstEasy-v0", 100_000, memory=True),
}
MORE_MEMORY = {
    "balance": Task("popgym:popgym-PositionOnlyCartPoleEasy-v0", 200_000, memory=True),
    "cards": Task("popgym:popgym-HigherLowerEasy-v0", 100_000, memory=True),
}
TASKS = TUNED_ON | HELD_OUT | MORE_MEMORY
