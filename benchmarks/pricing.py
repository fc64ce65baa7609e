"""A shop that chooses one of five prices for each customer, and a log that mostly chose one."""

import numpy as np
from gymnasium import spaces

PRICES = np.array([10, 20, 30, 45, 60])
SPACES = {
    "observation_space": spaces.Box(-np.inf, np.inf, (4,)),
    "action_space": spaces.Discrete(5),
}
CUSTOMERS = np.random.default_rng(99).normal(size=(5000, 4)).astype(np.float32)  # To score on.


def chances_of_a_sale(customers: np.ndarray) -> np.ndarray:
    """[customers, prices]"""
    a, b, c, d = customers.T[:, :, None]
    limit = 32 * np.exp(0.45 * a - 0.25 * b + 0.15 * c * d)
    return 0.5 + 0.5 * np.tanh((limit - PRICES) / 14)


def logged(seed: int, usual: int, rows: int = 40_000) -> tuple[np.ndarray, ...]:
    """Customers, choices, revenues and log-probabilities. 88% of the choices are `usual`."""
    generator, chances = np.random.default_rng(seed), 0.03 + 0.85 * np.eye(5)[usual]
    customers, choices = generator.normal(size=(rows, 4)), generator.choice(5, rows, p=chances)
    sold = generator.random(rows) < chances_of_a_sale(customers)[np.arange(rows), choices]
    return customers, choices, PRICES[choices] * sold, np.log(chances[choices])


def revenue(agent, customers: np.ndarray = CUSTOMERS) -> float:
    """What its greedy prices earn, in expectation."""
    choices = agent.distribution(customers).mode().numpy()
    return float((PRICES * chances_of_a_sale(customers))[np.arange(len(customers)), choices].mean())
