import copy
import math

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ZERO, make_agent, shake, uniform
from tfreinforce.model.distributions import ClippedNormal
from tfreinforce.spaces.layout import Layout

INF = np.inf


def normal_over(space, mean, std, rows):
    leaf = Layout(space, "action").leaves[0]
    return ClippedNormal(leaf, mean * tf.ones((rows, 1)), std * tf.ones((rows, 1)))


@settings(max_examples=30)
@given(st.floats(-3, 3), st.floats(0.01, 3), st.sampled_from([1, 5, 4000]))
def test_integer_actions_probabilities_sum_to_one(mean, std, top):
    pi = normal_over(spaces.Box(0, top, (1,), int), mean, std, top + 1)
    total = tf.reduce_sum(tf.exp(pi.log_prob(tf.range(top + 1.0)[:, None])))
    assert float(total) == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("mean", [0.0, 0.8, -1.5])
def test_clipped_actions_give_an_unbiased_gradient(mean):
    # With reward = action, d/dμ E[clip(a)] is the chance of not being clipped.
    mu, rows = tf.Variable(mean), 400_000
    noise = np.random.default_rng(0).standard_normal((rows, 1), np.float32)
    with tf.GradientTape() as tape:
        pi = normal_over(spaces.Box(-1, 1, (1,)), mu, 0.5, rows)
        actions = tf.stop_gradient(pi.draw(noise))
        objective = tf.reduce_mean(actions[:, 0] * pi.log_prob(actions))
    inside = (math.erf((1 - mean) / 0.5 / 2**0.5) + math.erf((1 + mean) / 0.5 / 2**0.5)) / 2
    assert float(tape.gradient(objective, mu)) == pytest.approx(inside, abs=0.01)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 5]]),
        spaces.MultiDiscrete([[2, 3], [4, 5]], np.int32, start=[[1, -1], [0, 7]]),
        spaces.MultiBinary((2, 2)),
        spaces.Box(np.float32([-INF, 0, 2]), np.float32([INF, INF, 2])),
        spaces.Box(np.array([0.1, 2.1]), np.array([0.3, 2.1]), dtype=np.float64),
        spaces.Box(np.finfo("f").min, np.finfo("f").max, (1,)),
        spaces.Box(-1, 1, ()),
        spaces.Box(-1, 1, (2, 3)),
        spaces.Box(-2, 3, (2,), np.int16),
        spaces.Box(-INF, INF, (2,), np.int64),
        spaces.Box(0, 1, (2,), bool),
        spaces.Dict(move=spaces.Box(-1, 1, (2,)), use=spaces.Tuple([spaces.Discrete(3, start=5)])),
    ],
    ids=str,
)
def test_actions_are_legal_and_can_be_learned_from(space):
    agent = shake(make_agent(action_space=space, value_steps=0))
    for step in range(60):
        action = agent.act(ZERO + step % 5, deterministic=step == 0)
        assert space.contains(action)
        agent.remember(ZERO + step % 5, copy.deepcopy(action), 1)  # A copy is read and checked.
    assert np.isfinite(agent.distribution(ZERO).log_prob(action))
    assert np.isfinite(agent.learn().gradient_norm)


def test_actions_follow_the_distribution():
    agent = shake(make_agent(action_space=spaces.Discrete(3, start=-1)))
    actions = np.array([agent.act(ZERO) for _ in range(20_000)])
    for action in (-1, 0, 1):
        expected = float(agent.distribution(ZERO).prob(action))
        assert (actions == action).mean() == pytest.approx(expected, abs=0.015)

    agent = shake(make_agent(action_space=spaces.Box(-INF, INF, (2,))))
    actions, pi = np.array([agent.act(ZERO) for _ in range(20_000)]), agent.distribution(ZERO)
    np.testing.assert_allclose(actions.mean(axis=0), pi.mean(), atol=0.03 * np.max(pi.stddev()))
    np.testing.assert_allclose(actions.std(axis=0), pi.stddev(), rtol=0.03)


def test_a_mask_beats_the_largest_logit():
    agent = uniform(make_agent(action_space=spaces.Discrete(3)))
    agent.policy.head.bias.assign([0, 1000, 1])
    assert agent.act(ZERO, deterministic=True, mask=[1, 0, 1]) == 2
    assert {agent.act(ZERO, mask=[1, 0, 1]) for _ in range(500)} == {0, 2}
    assert agent.distribution(ZERO, mask=[1, 0, 0]).entropy() == 0
    agent.remember(ZERO, 2, 1, mask=[1, 0, 1])
    chance = 1 / (1 + math.e)
    entropy = -chance * math.log(chance) - (1 - chance) * math.log(1 - chance)
    assert agent.learn().entropy == pytest.approx(entropy, rel=1e-5)
