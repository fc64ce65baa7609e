"""RL4CO's attention model, 64 wide, on tours of 20 cities and all cores. Prints one JSON line.

usage: rl4co_am.py SECONDS SEED INSTANCES.npy   The last holds the cities that are scored.
"""

import json
import sys
import time

import numpy as np
import torch
from rl4co.envs import TSPEnv
from rl4co.models import AttentionModelPolicy
from tensordict import TensorDict

MAPS, TRIES, RATE = 32, 8, 5e-4
ENV = TSPEnv(generator_params={"num_loc": 20})


def train(model: AttentionModelPolicy, seconds: float) -> int:
    """REINFORCE against each map's mean, at a rate that falls with the time. Gives the updates."""
    adam, deadline, updates = torch.optim.Adam(model.parameters()), time.monotonic() + seconds, 0
    while (remaining := deadline - time.monotonic()) > 0:
        for group in adam.param_groups:
            group["lr"] = RATE * max(0.05, remaining / seconds)
        played = model(ENV.reset(batch_size=[MAPS]), ENV, phase="train", num_samples=TRIES)
        returns, log_probs = (played[x].view(TRIES, MAPS) for x in ("reward", "log_likelihood"))
        adam.zero_grad()
        torch.mean((returns.mean(0) - returns) * log_probs).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        adam.step()
        updates += 1
    return updates


@torch.no_grad()
def greedy_length(model: AttentionModelPolicy, cities: np.ndarray) -> float:
    start = ENV.reset(TensorDict({"locs": torch.from_numpy(cities)}, [len(cities)]))
    return -float(model.eval()(start, ENV, phase="test", decode_type="greedy")["reward"].mean())


if __name__ == "__main__":
    torch.manual_seed(int(sys.argv[2]))
    model = AttentionModelPolicy(env_name="tsp", embed_dim=64, num_heads=4, feedforward_hidden=256)
    steps = train(model, float(sys.argv[1])) * MAPS * TRIES * 19
    print(json.dumps({"steps": steps, "length": greedy_length(model, np.load(sys.argv[3]))}))
