"""Stable-Baselines3's PPO or sb3-contrib's TRPO on a task of the field. Prints one JSON line.

usage: sb3_field.py ppo|trpo TASK SEED
"""

import json
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from sb3 import mean_return
from sb3_contrib import TRPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

sys.path.append(str(Path(__file__).parent.parent))
from field_tasks import PIXELS, TASKS, Task


def as_floats(task: Task) -> gym.Env:
    """VecNormalize's output is stored in the space's dtype, so integers would be rounded."""
    flat = gym.wrappers.FlattenObservation(task.make())
    return gym.wrappers.DtypeObservation(flat, np.float32)


def make_model(algorithm: str, task: Task, seed: int) -> PPO | TRPO:
    sees_pixels = task.wrappers == PIXELS
    envs = make_vec_env(task.make if sees_pixels else lambda: as_floats(task), 16, seed=seed)
    envs = VecNormalize(envs, norm_obs=not sees_pixels)
    policy, network = "CnnPolicy" if sees_pixels else "MlpPolicy", {"log_std_init": -0.5}
    if task.memory:
        policy, network["lstm_hidden_size"] = "MlpLstmPolicy", 64
    settings = {"seed": seed, "n_steps": 64, "batch_size": 256, "policy_kwargs": network}
    if algorithm == "trpo":
        return TRPO(policy, envs, n_critic_updates=5, **settings)
    if not isinstance(envs.action_space, gym.spaces.Box):
        settings |= {"n_epochs": 4, "ent_coef": 0.01}
    start = 2.5e-4 if sees_pixels else 1e-3
    settings["learning_rate"] = lambda left: start * max(0.05, left)
    return (RecurrentPPO if task.memory else PPO)(policy, envs, **settings)


if __name__ == "__main__":
    torch.set_num_threads(1)
    task, started = TASKS[sys.argv[2]], time.process_time()
    model = make_model(sys.argv[1], task, int(sys.argv[3])).learn(task.steps)
    print(json.dumps({"score": mean_return(model), "cpu_seconds": time.process_time() - started}))
