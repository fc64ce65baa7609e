"""K-FAC against the exact Fisher matrix, where the two must agree.

For one softmax layer whose weights are zero, π is uniform whatever the input. A batch that has
each input with each action then has a Fisher matrix that is exactly a Kronecker product.
"""

import numpy as np
import pytest
from gymnasium import spaces

from tests.support import PLAIN, make_agent
from tfreinforce import ReinforceAgent
from tfreinforce.learning.optimizers import kfac

ACTIONS = 3
GENERATOR = np.random.default_rng(0)
INPUTS = GENERATOR.normal(size=(100, 2)) @ [[3.0, 1.0], [0.0, 0.5]] + 1  # Skewed and off-centre.
REWARDS = GENERATOR.normal(size=(100, ACTIONS)) + INPUTS[:, :1] * [1, 0, -1]
ROWS = np.c_[INPUTS, np.ones(len(INPUTS))]
# ∇ log π(a|x) for each input and action, over the kernel and then the bias.
SCORES = np.array([np.outer(x, one - 1 / ACTIONS).ravel() for x in ROWS for one in np.eye(ACTIONS)])
FISHER = SCORES.T @ SCORES / len(SCORES)
GRADIENT = REWARDS.ravel() @ SCORES / len(SCORES)


def stepped(kl):
    """The agent after one update, and the change in its weights before momentum."""
    options = PLAIN | {"optimizer": "kfac", "learning_rate": kl, "baseline": "none"}
    agent = make_agent(action_space=spaces.Discrete(ACTIONS), hidden_sizes=(), **options)
    head = agent.policy.head
    head.kernel.assign(np.zeros((2, ACTIONS)))
    for observation, rewards in zip(INPUTS, REWARDS, strict=True):
        for action, reward in enumerate(rewards):
            agent.remember(observation, action, reward, True)
    agent.learn()
    change = np.r_[head.kernel.numpy(), [head.bias.numpy()]] / (1 - kfac.MOMENTUM)
    return agent, (change - change.mean(axis=1, keepdims=True)).ravel()  # A shift changes no π.


def test_the_two_moments_multiply_to_the_fisher_matrix():
    inputs, slopes = stepped(0.01)[0]._get_state()["optimizers"]["kfac"]["curvature"][:2]
    np.testing.assert_allclose(np.kron(inputs, slopes), FISHER, atol=1e-5)


@pytest.mark.parametrize("kl", [1e-4, 1e-2])
def test_an_undamped_step_is_the_natural_gradient_with_that_kl(kl, monkeypatch):
    monkeypatch.setattr(kfac, "DAMPING", 1e-9)
    change, natural = stepped(kl)[1], np.linalg.pinv(FISHER, hermitian=True, rtol=1e-9) @ GRADIENT
    expected = natural * np.sqrt(2 * kl / (GRADIENT @ natural))
    np.testing.assert_allclose(change, expected, atol=0.02 * np.abs(expected).max())
    assert change @ FISHER @ change / 2 == pytest.approx(kl, rel=0.01)


def test_damping_only_shortens_the_step():
    change = stepped(0.01)[1]
    assert 0.005 < change @ FISHER @ change / 2 < 0.01
    assert change @ GRADIENT > 0


def test_a_faint_gradient_takes_no_more_than_a_natural_step(monkeypatch):
    monkeypatch.setattr(kfac, "DAMPING", 1e-9)
    expected = kfac.MAX_RATE * np.linalg.pinv(FISHER, hermitian=True, rtol=1e-9) @ GRADIENT
    np.testing.assert_allclose(stepped(1e6)[1], expected, atol=0.02 * np.abs(expected).max())


def test_layers_too_wide_for_it_take_small_steps_too():
    sizes = []
    agent = ReinforceAgent("CartPole-v1", seed=0, hidden_sizes=(512, 512))
    result = agent.train(16_000, on_update=lambda progress: sizes.append(progress.update.kl))
    assert max(sizes) < 0.1
    assert result.mean_return > 35
