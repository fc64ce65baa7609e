"""Fine-tuning: a policy for one demand is a good start for another."""

import tempfile
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tfreinforce import ReinforceAgent

DAYS, LARGEST_ORDER = 100, 15
HOLDING_COST, LOST_SALE_COST = 1.0, 9.0  # For each unit and day; for each unit.


class Shop(gym.Env):
    """Lost-sales inventory (Zipkin, 2008): demand is Poisson, and an order takes two days."""

    action_space = gym.spaces.Discrete(LARGEST_ORDER + 1)
    observation_space = gym.spaces.Box(0, np.inf, (2,))  # The stock, and tomorrow's delivery.

    def __init__(self, demand: float) -> None:
        self.demand = demand

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.stock, self.orders = 10, deque([5])
        self.day = self.wanted = self.missed = 0
        return self.observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        wanted = self.np_random.poisson(self.demand)
        sold = min(wanted, self.stock)
        cost = HOLDING_COST * (self.stock - sold) + LOST_SALE_COST * (wanted - sold)
        self.orders.append(action)
        self.stock += self.orders.popleft() - sold
        self.day += 1
        self.wanted += wanted
        self.missed += wanted - sold
        info = {"fill_rate": 1 - self.missed / max(self.wanted, 1)}
        return self.observe(), -cost, False, self.day == DAYS, info

    def observe(self) -> np.ndarray:
        return np.array([self.stock, *self.orders], np.float32)


def compare(seed: int) -> dict[str, float]:
    """The greedy policy's daily cost at a demand of 6, for three ways of getting a policy."""
    quiet, busy = partial(Shop, demand=5), partial(Shop, demand=6)
    first = ReinforceAgent(quiet, seed=seed, log_info=["fill_rate"])
    first.train(150_000)
    with tempfile.TemporaryDirectory() as folder:
        first.save(path := Path(folder, "quiet.npz"))
        tuned = ReinforceAgent.load(path, busy)
    scratch = ReinforceAgent(busy, seed=seed, log_info=["fill_rate"])
    for agent in (tuned, scratch):
        agent.train(10_000)

    costs = {}
    for name, agent in {"unchanged": first, "fine-tuned": tuned, "from scratch": scratch}.items():
        result = agent.evaluate(env=busy)
        costs[name] = -result.mean_return / DAYS
        print(f"{name}: {costs[name]:.1f} a day, fill rate {result.info['fill_rate']:.1%}")
    return costs


if __name__ == "__main__":
    costs = compare(seed=0)
