"""Which discount to offer a customer: learned from a log, and judged on another, with no env."""

import numpy as np
from gymnasium import spaces

from tfreinforce import ReinforceAgent, load_policy

DISCOUNTS = np.array([0, 0.2, 0.4])
SPACES = {"observation_space": spaces.Box(0, 100, (2,)), "action_space": spaces.Discrete(3)}
generator = np.random.default_rng(0)


def serve(policy, customers: int) -> tuple[np.ndarray, ...]:
    """Stands in for a shop that runs an export, and logs what `decide` gives."""
    seen = generator.uniform(0, 100, (customers, 2))  # Days since the last visit, and basket size.
    offers, log_probs = policy.decide(seen)
    reluctance = seen[:, 0] / 25 - 2 - 10 * DISCOUNTS[offers]
    bought = generator.logistic(size=customers) > reluctance
    return seen, offers, bought * seen[:, 1] * (1 - DISCOUNTS[offers]), log_probs


deployed = load_policy(ReinforceAgent(**SPACES, seed=0).export("deployed.tflite"), seed=0)
agent = ReinforceAgent(**SPACES, seed=1)
agent.learn_from(*serve(deployed, 20_000))

fresh = serve(deployed, 20_000)
print(f"The deployed policy earns {fresh[2].mean():.1f}.")
print(estimate := agent.estimate(*fresh))
score = estimate.confidence_interval[0] - fresh[2].mean()
