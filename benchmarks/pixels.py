"""The suites on screens and grids. They give no options."""

import statistics
import time
from collections.abc import Iterable
from itertools import batched, product

from field_tasks import Task
from sides import peer
from suites import Rows, compare, seeds, spread
from untuned import in_processes, on_seeds, trained

from tfreinforce import ReinforceAgent
from tfreinforce.envs.description import EnvDescription

GAMES = 30  # That a score is the mean of. Their actions are sampled.
# Pgx's PPO after 20M steps, read off the plots of Koyamada et al. (2023).
MINATAR = {"Asterix": 25, "Breakout": 50, "Freeway": 63, "Seaquest": 54, "SpaceInvaders": 150}


def pong_env():
    from ale_py.vector_env import AtariVectorEnv

    return AtariVectorEnv("pong", 16, repeat_action_probability=0.0)


def game(title: str) -> EnvDescription:
    """Without sticky actions, as the peer's is."""
    return EnvDescription(f"ALE/{title}-v5", {"repeat_action_probability": 0.0}).as_usual()


def cpu_minutes(runs: Iterable[dict]) -> str:
    return spread([run["cpu_seconds"] / 60 for run in runs])


def pong_score(seed: int) -> dict:
    agent, run = trained(pong_env(), seed, 500_000)
    return run | {"score": agent.evaluate(GAMES, deterministic=False).mean_return}


def pong() -> Rows:
    runs = on_seeds(pong_score)
    yield "after 500k steps", spread([run["score"] for run in runs], statistics.fmean), "", ""
    yield "CPU minutes", cpu_minutes(runs), "", ""


def timed_pong(seed: int, seconds: int) -> dict:
    env, emulating = pong_env(), []
    step = env.step

    def timed_step(actions):
        started = time.perf_counter()
        result = step(actions)
        emulating.append(time.perf_counter() - started)
        return result

    env.step = timed_step
    agent = ReinforceAgent(env, seed=seed)
    agent.train(seconds=seconds, progress=False)
    return {"steps_per_second": agent.steps / seconds, "emulator": sum(emulating) / seconds}


def pong_speed(seconds: int = 60) -> Rows:
    turns = ((timed_pong(x, seconds), peer("sb3-atari", "pong", x, seconds, 0)) for x in seeds())
    mine, theirs = map(list, zip(*turns, strict=True))
    yield compare("steps/s", "steps_per_second", mine, theirs, more=True)
    yield "the emulator's share, %", spread([100 * run["emulator"] for run in mine]), "", ""


def random_score(title: str) -> float:
    env, total = game(title).maker()(), 0.0
    env.action_space.seed(0)
    for episode in range(GAMES):
        env.reset(seed=episode)
        done = False
        while not done:
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            total, done = total + reward, terminated or truncated
    return total / GAMES


def timed_game(title: str, seed: int, seconds: int) -> dict:
    agent = ReinforceAgent(game(title), seed=seed)
    agent.train(seconds=seconds, progress=False)
    return {"steps": agent.steps, "score": agent.evaluate(GAMES, deterministic=False).mean_return}


def atari(seconds: int = 1200) -> Rows:
    """No default was tuned on these games."""
    for title in ("Breakout", "Qbert"):
        turns = (
            (timed_game(title, seed, seconds), peer("sb3-atari", title, seed, seconds, GAMES))
            for seed in seeds()
        )
        sides, chance = list(map(list, zip(*turns, strict=True))), random_score(title)
        scores = [[run["score"] for run in runs] for runs in sides]
        mine, theirs = (statistics.fmean(own) - chance for own in scores)
        means = (spread(own, statistics.fmean) for own in scores)
        yield f"{title}, where random play has {chance:.1f}", *means, f"{mine / theirs:.1f}×"
        yield compare(f"{title}: steps", "steps", *sides, more=True)


def grid_score(title: str, seed: int) -> dict:
    return trained(Task(f"MinAtar/{title}-v1", 0).make, seed, 5_000_000)[1]


def minatar() -> Rows:
    runs = in_processes(grid_score, product(MINATAR, seeds()))
    for (title, published), own in zip(MINATAR.items(), batched(runs, 3, strict=True), strict=True):
        yield title, spread([run["score"] for run in own], statistics.fmean), str(published), ""
        yield f"{title}: CPU minutes", cpu_minutes(own), "", ""


SUITES = {suite.__name__: suite for suite in (pong, pong_speed, atari, minatar)}
