"""Our side of the suites that use no options. Each run has a process of its own."""

import multiprocessing
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import gymnasium as gym
import lost_sales
import numpy as np
from field_tasks import TASKS, Task
from suites import seeds

from tfreinforce.presets import load_preset
from tfreinforce.system.process import usable_cores


def in_processes(job: Callable[..., Any], runs: Iterable[tuple]) -> list[Any]:
    """One on each core, with the imports done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tfreinforce.agent"])
    with context.Pool(usable_cores(), maxtasksperchild=1) as pool:
        return pool.starmap(job, runs, chunksize=1)


def on_seeds(job: Callable[..., Any], *arguments: object, count: int = 3) -> list[Any]:
    return in_processes(job, [(*arguments, seed) for seed in seeds(count)])


def trained(env: Any, seed: int, steps: int, **options: Any) -> tuple[Any, dict]:
    from tfreinforce import ReinforceAgent

    started = time.process_time()
    agent = ReinforceAgent(env, seed=seed, **options)
    score = agent.train(steps, progress=False).mean_return
    return agent, {"score": score, "cpu_seconds": time.process_time() - started}


def half_budget(name: str, seed: int) -> dict:
    task = TASKS[name]
    return trained(task.make, seed, task.steps // 2, recurrent="gru" if task.memory else None)[1]


def one_env(name: str, seed: int) -> dict:
    return trained(TASKS[name].make(), seed, TASKS[name].steps)[1]


def million_steps(env_id: str, preset: bool, seed: int) -> dict:
    options = load_preset(env_id) if preset else {"steps": 1_000_000}
    agent, result = trained(Task(env_id, 0).make, seed, **options)
    return result | {"greedy": agent.evaluate(10).mean_return}


def exact_cost(box: bool, seed: int) -> float:
    agent, _ = trained(lambda: gym.make("LostSales-v0", box=box), seed, 200_000)
    orders = [agent.act(state, deterministic=True) for state in lost_sales.STATES]
    return lost_sales.long_run_cost(np.ravel(orders))


def odd_lander(options: dict, reward_scale: float, seed: int) -> float:
    def make() -> gym.Env:
        return gym.wrappers.TransformReward(TASKS["lander"].make(), lambda x: x * reward_scale)

    return trained(make, seed, 200_000, **options)[1]["score"] / reward_scale


def steps_to_land(copy: bool, seed: int) -> int:
    import keras

    from tfreinforce import ReinforceAgent

    def network() -> keras.Model:
        kinds = (partial(keras.layers.Dense, 64), keras.layers.RMSNormalization, keras.layers.ReLU)
        return keras.Sequential([kind() for kind in kinds * 2])

    agent = ReinforceAgent(TASKS["lander"].make, seed=seed, network=network if copy else None)
    return agent.train(1_000_000, target_return=200, progress=False).steps


def readme_loop(env_id: str, goal: float, budget: int, seed: int) -> dict:
    """Until the last 100 episodes average `goal`."""
    from tfreinforce import ReinforceAgent

    env, returns, best = gym.make(env_id), [], -np.inf
    env.reset(seed=seed)
    agent = ReinforceAgent(env, seed=seed)
    while agent.steps < budget and best < goal:
        observation, _ = env.reset()
        done = False
        while not done:
            action = agent.act(observation)
            next_observation, reward, terminated, truncated, _ = env.step(action)
            agent.remember(observation, action, reward)
            observation, done = next_observation, terminated or truncated
        returns.append(agent.learn().mean_return)
        if len(returns) >= 100:
            best = max(best, np.mean(returns[-100:]))
    return {"solved": bool(best >= goal), "steps": agent.steps, "best": best}
