"""Zipkin's (2008) lost-sales inventory with a lead time of 2, and the exact cost of any policy."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

DAYS, MEAN_DEMAND, LARGEST_ORDER = 100, 5.0, 15
HOLDING_COST, LOST_SALE_COST = 250.0, 2250.0
START = (10, 5)  # The stock, and tomorrow's delivery.
MAX_STOCK = 60  # For the exact cost, more than this counts as this much.
STATES = np.indices((MAX_STOCK + 1, LARGEST_ORDER + 1)).reshape(2, -1).T


def daily_cost(stock: Any, demand: Any) -> Any:
    return np.maximum(HOLDING_COST * (stock - demand), LOST_SALE_COST * (demand - stock))


class LostSales(gym.Env):
    """The order is one of 16 choices, or a whole number in a Box."""

    def __init__(self, box: bool = False) -> None:
        self.observation_space = gym.spaces.Box(0, 2000, (2,))
        choices = gym.spaces.Discrete(LARGEST_ORDER + 1)
        self.action_space = gym.spaces.Box(0, LARGEST_ORDER, (1,), np.int64) if box else choices

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.stock, self.due = START
        return np.array(START, np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        demand = self.np_random.poisson(MEAN_DEMAND)
        cost = float(daily_cost(self.stock, demand))
        self.stock, self.due = max(self.stock - demand, 0) + self.due, np.asarray(action).item()
        return np.array((self.stock, self.due), np.float32), -cost, False, False, {}


gym.register("LostSales-v0", LostSales, max_episode_steps=DAYS)


def long_run_cost(orders: np.ndarray) -> float:
    """The mean daily cost of the policy that places these orders, one for each of `STATES`."""
    demands = np.arange(80)
    chances = np.array([MEAN_DEMAND**k / math.factorial(k) for k in demands.tolist()])
    chances *= math.exp(-MEAN_DEMAND)
    stock, due = STATES.T[..., None]
    next_stock = np.minimum(np.maximum(stock - demands, 0) + due, MAX_STOCK)
    next_states = next_stock * (LARGEST_ORDER + 1) + np.reshape(orders, (-1, 1))
    visits = (STATES == START).all(axis=1) * 1.0
    for _ in range(1000):  # Half of the mass stays put, so that a cycle settles too.
        moved = np.bincount(next_states.ravel(), np.outer(visits, chances).ravel(), len(STATES))
        visits = (visits + moved) / 2
    return float(visits @ daily_cost(stock, demands) @ chances)
