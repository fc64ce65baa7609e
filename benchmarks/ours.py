"""Our side of each benchmark, in a process of its own. Prints one JSON line.

usage: ours.py JOB ARGUMENT...  (a job is one of the functions below)
"""

import json
import resource
import sys
import time
import timeit
from functools import partial

import gymnasium as gym
import keras
import numpy as np
from space_kinds import KINDS, UPDATE_STEPS, Idle
from untuned import readme_loop

from tfreinforce import ReinforceAgent

ONE_ADAM_STEP = {"optimizer": "adam", "value_optimizer": "adam", "value_steps": 1}


def loop(seed: str, steps: str) -> dict:
    """The README's loop with all defaults, from the agent's construction on."""
    started = time.perf_counter()
    played = readme_loop("CartPole-v1", np.inf, int(steps), int(seed))["steps"]
    return {"steps_per_second": played / (time.perf_counter() - started)}


def throughput(lanes: str, steps: str) -> dict:
    """With Rejax's networks, loss and optimiser."""
    networks = {"value_hidden_sizes": (64, 64), "layer_norm": False}
    networks |= {"activation": "tanh", "value_activation": "tanh"}
    loss = {"horizon": 128, "gae_lambda": 0.95, "entropy_bonus": 0.01}
    envs = gym.make_vec("CartPole-v1", int(lanes))
    agent = ReinforceAgent(envs, seed=0, **networks, **loss, **ONE_ADAM_STEP)
    before = agent.train(1, progress=False)  # Compiles.
    started = time.perf_counter()
    done = agent.train(int(steps), progress=False).steps - before.steps
    return {"steps_per_second": done / (time.perf_counter() - started)}


def kinds() -> dict:
    def network() -> keras.Model:
        return keras.Sequential([keras.layers.Dense(64, "tanh") for _ in range(2)])

    special = {"gru": {"recurrent": "gru"}, "user's network": {"network": network}}
    results = {}
    for name, kind in KINDS.items():
        new = partial(ReinforceAgent, Idle(kind), seed=0, **special.get(name, {}))
        agent, plain = new(), new(**ONE_ADAM_STEP)
        mask = np.ones(4, np.int8) if name == "masked" else None
        names = {"agent": agent, "observation": kind.observations.sample(), "mask": mask}
        act = min(timeit.repeat("agent.act(observation, mask=mask)", number=500, globals=names))
        results[name] = {"act_us": act / 500 * 1e6}
        for key, each in (("update_ms", agent), ("adam_ms", plain)):
            updates = (_time_update(each, UPDATE_STEPS, 128, mask) for _ in range(8))
            results[name][key] = min(updates) * 1e3
    return results


def scaling(steps: str, episode: str) -> dict:
    agent = ReinforceAgent("LunarLander-v3", seed=0)
    _time_update(agent, 10, 10)
    before = _peak_megabytes()
    seconds = min(_time_update(agent, int(steps), int(episode)) for _ in range(3))
    return {"update_ms": seconds * 1e3, "added_mb": _peak_megabytes() - before}


def memory(steps: str) -> dict:
    agent = ReinforceAgent("LunarLander-v3", seed=0)
    agent.train(int(steps) // 10, workers=2, progress=False)
    early = _peak_megabytes()
    agent.train(int(steps) - agent.steps, workers=2, progress=False)
    return {"early_mb": early, "late_mb": _peak_megabytes()}


def export(*paths: str) -> dict:
    agent = ReinforceAgent("LunarLander-v3", seed=0)
    for path in paths:
        agent.export(path)
    return {}


class Sleepy(gym.Wrapper):
    def step(self, action: int) -> tuple:
        time.sleep(0.01)
        return self.env.step(action)


def cluster(where: str, workers: str, env: str) -> dict:
    """Seconds per update of 16 lanes × 16 steps, start-up apart."""

    def make() -> gym.Env:
        return (Sleepy if env == "sleepy" else gym.Wrapper)(gym.make("CartPole-v1"))

    times: list[float] = []
    agent = ReinforceAgent(make, seed=0, optimizer="adam", horizon=16, lanes=16)
    agent.train(
        256 * (300 if env != "sleepy" else 4 if workers == "1" else 30),
        workers=int(workers),
        ray="local" if where == "ray" else None,
        on_update=lambda _: times.append(time.perf_counter()),
        progress=False,
    )
    return {"update_ms": float(np.median(np.diff(times))) * 1e3}


def _time_update(agent: ReinforceAgent, steps: int, episode: int, mask: object = None) -> float:
    space = agent.policy.interface.observations.space
    observations = [space.sample() for _ in range(64)]
    for step in range(1, steps + 1):
        observation = observations[step % 64]
        action = agent.act(observation, mask=mask)
        agent.remember(observation, action, step % 3, step % episode == 0)
    return timeit.timeit(agent.learn, number=1)


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    jobs = {
        job.__name__: job for job in (loop, throughput, kinds, scaling, memory, export, cluster)
    }
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
