"""Stable-Baselines3's PPO, sb3-contrib's TRPO, or SBX's PPO in JAX. Prints one JSON line.

usage: sb3.py JOB ARGUMENT...  (a job is one of the functions below)
"""

import json
import sys
import time
import timeit
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

ALGORITHMS = {
    "sb3": ("stable_baselines3", "PPO"),
    "trpo": ("sb3_contrib", "TRPO"),
    "sbx": ("sbx", "PPO"),
}
# Chosen for PPO's wall clock, unlike RL Zoo's settings.
MUJOCO = {
    "n_steps": 128,
    "learning_rate": lambda left: 1e-3 * left,
    "policy_kwargs": {"log_std_init": -0.5},
}
SETTINGS = {
    "CartPole-v1": {"n_steps": 32, "n_epochs": 4, "learning_rate": 2e-3},
    "LunarLander-v3": {
        "n_steps": 64,
        "n_epochs": 4,
        "learning_rate": 1e-3,
        "gamma": 0.995,
        "ent_coef": 0.01,
    },
    **dict.fromkeys(("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5"), MUJOCO),
}
TRPO_SETTINGS = {
    # RL Zoo's, on 16 envs. Four other settings were slower to solve it.
    "LunarLander-v3": {
        "n_steps": 64,
        "batch_size": 128,
        "cg_damping": 0.01,
        "gae_lambda": 0.98,
        "n_critic_updates": 15,
        "normalize": False,
    },
    "Hopper-v5": {"n_steps": 128, "n_critic_updates": 5, "policy_kwargs": MUJOCO["policy_kwargs"]},
}


def mean_return(model: PPO) -> float:
    return float(np.mean([episode["r"] for episode in model.ep_info_buffer]))


class UntilSolved(BaseCallback):
    def __init__(self, target: float) -> None:
        super().__init__()
        self.target, self.solved, self.curve = target, False, []

    def _on_rollout_end(self) -> None:
        if episodes := len(self.model.ep_info_buffer):
            self.curve.append((self.num_timesteps, mean_return(self.model)))
            self.solved = episodes == 100 and self.curve[-1][1] >= self.target

    def _on_step(self) -> bool:
        return not self.solved


def solve(side: str, env: str, seed: str, target: str, budget: str) -> dict:
    module, name = ALGORITHMS[side]
    algorithm = getattr(import_module(module), name)
    options = {"batch_size": 256} | (TRPO_SETTINGS if side == "trpo" else SETTINGS)[env]
    started = time.perf_counter()
    # Its default render_mode would have the lander simulate exhaust, which is far slower.
    envs = make_vec_env(env, 16, seed=int(seed), env_kwargs={"render_mode": None})
    if options.pop("normalize", True):
        envs = VecNormalize(envs, gamma=options.get("gamma", 0.99))
    model = algorithm("MlpPolicy", envs, seed=int(seed), **options)
    model.learn(int(budget), callback=(watch := UntilSolved(float(target))))
    return {
        "seconds": time.perf_counter() - started,
        "steps": model.num_timesteps,
        "solved": watch.solved,
        "mean_return": mean_return(model),
        "curve": watch.curve,
    }


def kinds() -> dict:
    """One action, and one update as A2C would make it: a single step on the whole batch."""
    sys.path.append(str(Path(__file__).parent.parent))
    from space_kinds import KINDS, UPDATE_STEPS, Idle

    results = {}
    for name, kind in KINDS.items():
        if kind.sb3_policy:
            batch = {"n_steps": UPDATE_STEPS, "batch_size": UPDATE_STEPS, "n_epochs": 1}
            model = PPO(kind.sb3_policy, Idle(kind), **batch)
            model.set_logger(Logger(None, []))
            model.learn(UPDATE_STEPS)
            names = {"model": model, "observation": kind.observations.sample()}
            act = min(timeit.repeat("model.predict(observation)", number=500, globals=names))
            update = min(timeit.repeat(model.train, number=3)) / 3 * 1e3
            results[name] = {"act_us": act / 500 * 1e6, "update_ms": update, "adam_ms": update}
    return results


def save(path: str) -> dict:
    PPO("MlpPolicy", "LunarLander-v3").save(path)
    return {}


def load(path: str) -> dict:
    PPO.load(path).predict(np.zeros(8, np.float32), deterministic=True)
    return {}


def greedy(path: str) -> dict:
    names = {"model": PPO.load(path), "x": np.zeros(8, np.float32)}
    best = min(timeit.repeat("model.predict(x, deterministic=True)", number=2000, globals=names))
    return {"act_us": best / 2000 * 1e6}


if __name__ == "__main__":
    torch.set_num_threads(1)
    jobs = {job.__name__: job for job in (solve, kinds, save, load, greedy)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
