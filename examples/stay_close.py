"""`extra_loss`: go on learning, but keep the policy near a frozen copy of itself."""

import copy
from typing import Any

import numpy as np

from tfreinforce import ReinforceAgent

agent = ReinforceAgent("CartPole-v1", seed=0)
agent.train(3000)
agent.save("early.npz")
frozen = copy.deepcopy(agent)


def divergence(observations: Any, actions: Any, distribution: Any) -> Any:
    """One number for each step, which counts like that step's own loss."""
    return 10 * distribution.kl_divergence(frozen.distribution(observations))


probes, drift = np.random.default_rng(0).normal(0, [0.1, 0.5, 0.1, 0.5], (500, 4)), {}
for name, extra_loss in {"free": None, "held": divergence}.items():
    later = ReinforceAgent.load("early.npz", extra_loss=extra_loss)
    result = later.train(20_000)
    drift[name] = np.mean(later.distribution(probes).kl_divergence(frozen.distribution(probes)))
    print(f"{name}: return {result.mean_return:.0f}, {drift[name]:.3f} nats from the copy")
