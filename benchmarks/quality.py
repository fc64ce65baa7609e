"""What is learned, rather than how fast. Nothing here is timed, so runs share the machine."""

import statistics

from sides import HERE, command, ours
from suites import Rows, each, seeds, solved, spread

from tfreinforce.presets import load_preset

RL_ZOO = {  # Greedy returns of PPO, as RL Baselines3 Zoo publishes them.
    "Acrobot-v1": -74,
    "Pendulum-v1": -172,
    "MountainCar-v0": -110,
    "MountainCarContinuous-v0": 88,
    "LunarLanderContinuous-v3": 271,
    "BipedalWalker-v3": 288,
    "Swimmer-v5": 282,
}
ALONE = ("--workers", 0)


def trained(env: str, count: int, *options: object, episodes: int = 0) -> list[dict]:
    return each(lambda seed: command(env, seed, *options, *ALONE, episodes=episodes), seeds(count))


def greedy(runs: list[dict]) -> str:
    return spread([run["greedy"] for run in runs], statistics.fmean)


def presets() -> Rows:
    for env, published in RL_ZOO.items():
        budget = load_preset(env)["steps"]
        runs = trained(env, 3, "--steps", budget, episodes=100)
        yield f"{env}, {budget:,} steps", greedy(runs), str(published), ""


def monte_carlo() -> Rows:
    config = HERE.parent / "examples/lander_monte_carlo.toml"
    runs = trained("LunarLander-v3", 10, "--config", config)
    yield "lander, Monte Carlo: solved", solved(runs), "", ""
    yield "lander, Monte Carlo: steps", spread([run["steps"] for run in runs]), "", ""
    if unsolved := [run["mean_return"] for run in runs if not run["solved"]]:
        yield "lander, Monte Carlo: the unsolved runs' returns", spread(unsolved), "", ""


def textbook() -> Rows:
    lakes = ours("lakes", *seeds(10), script="tasks.py")["runs"]
    yield "FrozenLake, ±1 outcome: greedy policy reaches the goal", solved(lakes), "", ""


def spaces() -> Rows:
    for task in ("taxi", "blackjack", "minigrid", "hidden_velocities", "memoryless"):
        runs = each(lambda seed, task=task: ours(task, seed, script="tasks.py"), seeds())
        yield task.replace("_", " "), spread([r["score"] for r in runs], statistics.fmean), "", ""


def fine_tuning() -> Rows:
    runs = each(lambda seed: ours("inventory", seed, script="tasks.py"), seeds(5))
    for name in ("unchanged", "fine-tuned", "from scratch"):
        yield f"daily cost, {name}", spread([run[name] for run in runs], statistics.fmean), "", ""
    wins = sum(run["fine-tuned"] < run["from scratch"] for run in runs)
    yield "seeds where fine-tuning wins", f"{wins} of {len(runs)}", "", ""


SUITES = {suite.__name__: suite for suite in (presets, monte_carlo, textbook, spaces, fine_tuning)}
