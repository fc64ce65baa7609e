"""The suites on games, demonstrations and logs. None gives any option."""

import statistics

import games
import gymnasium as gym
import lost_sales
import numpy as np
import pricing
from suites import Rows, seeds, spread
from untuned import in_processes, on_seeds

from tfreinforce import ReinforceAgent
from tfreinforce.system.process import usable_cores

BASE_STOCK = 19  # The best order-up-to level.


def lines_lost(seed: int) -> int:
    agent = ReinforceAgent("classic/tictactoe-v3", seed=seed)
    agent.train(500_000, progress=False)
    return games.losing_lines(lambda shown: agent.act(shown, deterministic=True))


def distance_from_equilibrium(seed: int) -> float:
    """The largest of any probability."""
    agent = ReinforceAgent(games.DoubleRock, seed=seed)
    agent.train(200_000, progress=False)
    return float(np.abs(agent.distribution(0).probs_parameter() - games.EQUILIBRIUM).max())


def small_games() -> Rows:
    yield "tic-tac-toe: lines of play that beat it", str(on_seeds(lines_lost)), "", ""
    yield "rock pays double: distance", spread(on_seeds(distance_from_equilibrium)), "", ""


def four_in_a_row(seed: int) -> dict[str, float]:
    agent = ReinforceAgent("classic/connect_four-v3", seed=seed)
    agent.train(seconds=600, workers=usable_cores(), progress=False)
    share = games.wins_against_two_ply(lambda shown: agent.act(shown, deterministic=True))
    return {
        "steps": agent.steps,
        "% wins against random play": 100 * agent.evaluate(2000).info["wins"],
        "% wins against a two-ply search": 100 * share,
    }


def connect_four() -> Rows:
    runs = list(map(four_in_a_row, seeds()))
    for name in runs[0]:
        yield name, spread([run[name] for run in runs], statistics.fmean), "", ""


def costs_of_a_clone(seed: int) -> list[float]:
    """After imitation, and after each update."""
    env, seen, orders = gym.make("LostSales-v0"), [], []
    for episode in range(50):
        (observation, _), done = env.reset(seed=100 * seed + episode), False
        while not done:
            seen.append(observation)
            orders.append(int(np.clip(BASE_STOCK - observation.sum(), 0, lost_sales.LARGEST_ORDER)))
            observation, _, _, done, _ = env.step(orders[-1])
    agent, costs = ReinforceAgent("LostSales-v0", seed=seed), []

    def note(_: object = None) -> None:
        costs.append(lost_sales.long_run_cost(agent.distribution(lost_sales.STATES).mode().numpy()))

    agent.imitate(seen, orders)
    note()
    agent.train(200_000, on_update=note, progress=False)
    return costs


def cloning() -> Rows:
    runs = on_seeds(costs_of_a_clone)
    for name, pick in (("cloned", lambda x: x[0]), ("highest", max), ("last", lambda x: x[-1])):
        yield f"daily cost, {name}", spread(list(map(pick, runs)), statistics.fmean), "", ""


def learned(usual: int, seed: int) -> ReinforceAgent:
    agent = ReinforceAgent(**pricing.SPACES, seed=seed)
    agent.learn_from(*pricing.logged(seed, usual))
    return agent


def earned(usual: int, seed: int) -> float:
    return pricing.revenue(learned(usual, seed))


def intervals(usual: int, seed: int) -> list[tuple[bool, float]]:
    """For 25 fresh logs: whether the interval holds the truth, and its width."""
    agent = learned(usual, seed)
    truth = pricing.revenue(agent, np.random.default_rng(0).normal(size=(10**6, 4)))
    found = (agent.estimate(*pricing.logged(100 * seed + log, usual)) for log in range(25))
    bounds = [each.confidence_interval for each in found]
    return [(low <= truth <= high, high - low) for low, high in bounds]


def logs() -> Rows:
    for usual, price in enumerate(pricing.PRICES):
        revenues = [round(x, 2) for x in on_seeds(earned, usual)]
        yield f"revenue, from a log mostly at {price}", str(revenues), "", ""
    runs = in_processes(intervals, enumerate(seeds(4)))
    held, widths = zip(*(each for run in runs for each in run), strict=True)
    yield "intervals that hold the truth", f"{sum(held)} of {len(held)}", "", ""
    yield "their width", spread(widths), "", ""


SUITES = {suite.__name__: suite for suite in (small_games, connect_four, cloning, logs)}
