"""What the value baseline learns from, and what it is made of."""

import numpy as np
import pytest

from tests.support import PLAIN, ZERO, make_agent, uniform


@pytest.mark.parametrize(("value_lambda", "mean_target"), [(None, 2), (0.5, 3.5), (1, 6)])
def test_value_lambda_changes_the_targets_and_not_the_advantages(value_lambda, mean_target):
    # Rewards 0, 0, 6 at γ = 1, with V = 0 throughout. The λ-returns are 6λ², 6λ and 6.
    agent = uniform(make_agent(**PLAIN, gamma=1, gae_lambda=0, value_lambda=value_lambda))
    for reward in (0, 0, 6):
        agent.remember(ZERO, 0, reward)
    assert agent.learn().loss == pytest.approx(-6 * np.log(0.5))
    assert agent.value(ZERO) == pytest.approx(mean_target, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "activation"), [("tanh", np.tanh), ("relu", lambda x: np.maximum(x, 0))]
)
def test_value_activation_applies_to_the_value_network_alone(name, activation):
    options = {"value_steps": 0, "hidden_sizes": (2,), "normalize_observations": False}
    options |= {"value_hidden_sizes": (2,), "activation": "tanh", "layer_norm": False}
    agent, x = make_agent(value_activation=name, **options), np.array([-1.0, 2.0])
    value = agent._learner.baseline.network
    for network in (agent.policy, value):
        network.body.linears[0].kernel.assign(np.eye(2))
    value.head.kernel.assign(np.ones((2, 1)))
    agent.policy.head.kernel.assign(np.eye(2))
    assert agent.value(x) == pytest.approx(activation(x).sum(), rel=1e-5)
    np.testing.assert_allclose(agent.policy(x[None])[0], np.tanh(x), rtol=1e-5)
