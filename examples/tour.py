"""The travelling salesman: a pointer picks each next city, and tries each map several times.

usage: tour.py [STEPS]   It draws a tour of more cities than it trained on, into tour.png.
"""

import sys
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Tour(gym.Env):
    """Each city's row has its offset and distance from here, and from home, which is city 0."""

    def __init__(self, cities: int = 20) -> None:
        self.observation_space = spaces.Box(-100, 150, (cities, 6))
        self.action_space = spaces.Discrete(cities)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.places = self.np_random.uniform(0, 100, (self.action_space.n, 2))  # In km.
        offsets = self.places - self.places[:, None]
        self.ways = np.dstack([offsets, np.linalg.norm(offsets, axis=2)]).astype(np.float32)
        self.route, self.left = [0], np.arange(len(self.places)) > 0
        return self.observe()

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        driven = self.ways[self.route[-1], action, 2]
        self.route.append(action)
        self.left[action] = False
        done = not self.left.any()
        observation, info = self.observe()
        return observation, -(driven + done * self.ways[action, 0, 2]), done, False, info

    def observe(self) -> tuple[np.ndarray, dict]:
        rows = np.hstack([self.ways[self.route[-1]], self.ways[0]])
        return rows, {"action_mask": self.left.copy()}


def draw(env: Tour, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3, 3), dpi=100, layout="tight")
    axes = figure.subplots()
    axes.plot(*env.places[[*env.route, 0]].T, "o-", markersize=4)
    axes.set_axis_off()
    figure.savefig(path)


def main(steps: int = 500_000) -> float:
    from tfreinforce import ReinforceAgent, load_policy

    agent = ReinforceAgent(Tour, seed=0, network="pointer", baseline="group")
    agent.train(steps)
    print(greedy := agent.evaluate(100))
    print(agent.evaluate(10, best_of=16))

    policy, env = load_policy(agent.export("tour.tflite")), Tour(30)
    (observation, info), done = env.reset(seed=0), False
    while not done:
        observation, _, done, _, info = env.step(policy.act(observation, mask=info["action_mask"]))
    draw(env, "tour.png")
    return -greedy.mean_return


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
