"""Tasks that exercise masks, tuples, images and memory. Prints one JSON line.

usage: tasks.py TASK SEED  (a task is one of the functions below; minigrid needs that package)
"""

import json
import runpy
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tfreinforce import ReinforceAgent
from tfreinforce.presets import load_preset


def trained(env: Any, seed: str, steps: int | None = None, **options: Any) -> ReinforceAgent:
    """With the command's settings for this env, but for `steps` and `options`."""
    preset = load_preset(env, tabular=True) if isinstance(env, str) else load_preset(None)
    budget, _ = preset.pop("steps"), preset.pop("target_return", None)
    agent = ReinforceAgent(env, seed=int(seed), **preset | options)
    agent.train(steps or budget, progress=False)
    return agent


def taxi(seed: str) -> dict:
    """The greedy return, averaged over all 300 start states."""
    agent, env = trained("Taxi-v4", seed), gym.make("Taxi-v4")
    returns = []
    for state in np.flatnonzero(env.unwrapped.initial_state_distrib):
        env.reset()
        env.unwrapped.s, total, done = state, 0.0, False
        while not done:
            action = agent.act(state, deterministic=True, mask=env.unwrapped.action_mask(state))
            state, reward, terminated, truncated, _ = env.step(action)
            total, done = total + reward, terminated or truncated
        returns.append(total)
    return {"score": np.mean(returns)}


def blackjack(seed: str) -> dict:
    return {"score": trained("Blackjack-v1", seed).evaluate(100_000).mean_return}


def minigrid(seed: str) -> dict:
    from minigrid.wrappers import ImgObsWrapper, RGBImgObsWrapper

    def make() -> gym.Env:
        return ImgObsWrapper(RGBImgObsWrapper(gym.make("MiniGrid-Empty-5x5-v0")))

    return {"score": trained(make, seed, 30_000).evaluate(16).mean_return}


def hidden_velocities(seed: str, recurrent: str | None = "gru") -> dict:
    def make() -> gym.Env:
        space = gym.spaces.Box(-5, 5, (2,))
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x[::2], space)

    return {"score": trained(make, seed, 300_000, recurrent=recurrent).evaluate(100).mean_return}


def memoryless(seed: str) -> dict:
    return hidden_velocities(seed, recurrent=None)


def example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(Path(__file__).parent.parent / "examples" / name))


def lakes(*seeds: str) -> dict:
    main = example("outcome_rule.py")["main"]
    return {"runs": [{"solved": main(int(seed)) == 1} for seed in seeds]}


def inventory(seed: str) -> dict:
    return example("inventory.py")["compare"](int(seed))


if __name__ == "__main__":
    tasks = (taxi, blackjack, minigrid, hidden_velocities, memoryless, lakes, inventory)
    print(json.dumps({task.__name__: task for task in tasks}[sys.argv[1]](*sys.argv[2:])))
