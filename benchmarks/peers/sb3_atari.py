"""Stable-Baselines3's PPO on Atari, with RL Zoo's settings and all cores. Prints one JSON line.

usage: sb3_atari.py GAME SEED SECONDS EPISODES   The score is over that many sampled, whole games.
"""

import json
import sys
import time

import ale_py
import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack

SETTINGS = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "clip_range": 0.1, "ent_coef": 0.01}


def games(name: str, seed: int) -> VecFrameStack:
    title = name.title().replace("_", "")
    return VecFrameStack(make_atari_env(f"{title}NoFrameskip-v4", n_envs=8, seed=seed), n_stack=4)


def run(name: str, seed: int, seconds: float, episodes: int) -> dict:
    model = PPO("CnnPolicy", games(name, seed), 2.5e-4, seed=seed, **SETTINGS)
    started = time.perf_counter()
    while (spent := time.perf_counter() - started) < seconds:
        model.learn(1, reset_num_timesteps=False)  # One rollout, and its update.
    result = {"steps": model.num_timesteps, "steps_per_second": model.num_timesteps / spent}
    if episodes:
        scores = evaluate_policy(model, games(name, seed + 100), episodes, deterministic=False)
        result["score"] = float(scores[0])
    return result


if __name__ == "__main__":
    gym.register_envs(ale_py)
    print(json.dumps(run(sys.argv[1], *map(int, sys.argv[2:]))))
