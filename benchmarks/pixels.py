"""The suites on screens and grids. They give no options."""

import time

from field_tasks import Task
from sides import peer
from suites import Rows, spread
from untuned import in_processes, trained

from tfreinforce import ReinforceAgent
from tfreinforce.envs.description import EnvDescription

SEEDS = range(1001, 1004)
GAMES = 30  # That a score is the mean of. Their actions are sampled.
# Pgx's PPO after 20M steps, read off the plots of Koyamada et al. (2023).
MINATAR = {"Asterix": 25, "Breakout": 50, "Freeway": 63, "Seaquest": 54, "SpaceInvaders": 150}


def pong_env():
    from ale_py.vector_env import AtariVectorEnv

    return AtariVectorEnv("pong", 16, repeat_action_probability=0.0)


def game(title: str) -> EnvDescription:
    """Without sticky actions, as the peer's is."""
    return EnvDescription(f"ALE/{title}-v5", {"repeat_action_probability": 0.0}).as_usual()


def pong_score(seed: int) -> float:
    agent, _ = trained(pong_env(), seed, 500_000)
    return agent.evaluate(GAMES, deterministic=False).mean_return


def pong() -> Rows:
    for seed, score in zip(SEEDS, in_processes(pong_score, zip(SEEDS)), strict=True):
        yield f"after 500k steps, seed {seed}", f"{score:.1f}", "", ""


def pong_speed(seconds: int = 60) -> Rows:
    env, emulating = pong_env(), []
    step = env.step

    def timed_step(actions):
        started = time.perf_counter()
        result = step(actions)
        emulating.append(time.perf_counter() - started)
        return result

    env.step = timed_step
    agent = ReinforceAgent(env, seed=SEEDS[0])
    agent.train(seconds=seconds, progress=False)
    mine = agent.steps / seconds
    theirs = peer("sb3-atari", "pong", SEEDS[0], seconds, 0)["steps_per_second"]
    yield "steps/s", f"{mine:,.0f}", f"{theirs:,.0f}", f"{mine / theirs:.1f}×"
    yield "the emulator's share", f"{sum(emulating) / seconds:.0%}", "", ""


def random_score(title: str) -> float:
    env, total = game(title).maker()(), 0.0
    env.action_space.seed(SEEDS[0])
    for episode in range(GAMES):
        env.reset(seed=episode)
        done = False
        while not done:
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            total, done = total + reward, terminated or truncated
    return total / GAMES


def timed_game(title: str, seconds: int) -> dict:
    agent = ReinforceAgent(game(title), seed=SEEDS[0])
    agent.train(seconds=seconds, progress=False)
    return {"steps": agent.steps, "score": agent.evaluate(GAMES, deterministic=False).mean_return}


def atari(seconds: int = 1200) -> Rows:
    """No default was tuned on these games."""
    for title in ("Breakout", "Qbert"):
        sides = (timed_game(title, seconds), peer("sb3-atari", title, SEEDS[0], seconds, GAMES))
        chance = random_score(title)
        mine, theirs = (side["score"] - chance for side in sides)
        scores = (f"{side['score']:,.1f} after {side['steps']:,}" for side in sides)
        yield f"{title}, where random play has {chance:.1f}", *scores, f"{mine / theirs:.1f}×"


def grid_score(title: str, seed: int) -> dict:
    return trained(Task(f"MinAtar/{title}-v1", 0).make, seed, 5_000_000)[1]


def minatar() -> Rows:
    runs = in_processes(grid_score, [(title, SEEDS[0]) for title in MINATAR])
    for (title, published), run in zip(MINATAR.items(), runs, strict=True):
        yield title, spread([run["score"]]), str(published), ""


SUITES = {suite.__name__: suite for suite in (pong, pong_speed, atari, minatar)}
