"""The defaults, on tasks where tempting shortcuts go wrong."""

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from tests.support import PLAIN, TWO, VECTOR, ZERO, make_agent, play_episode, trainable
from tests.toy_envs import OneShot
from tfreinforce import InputError, ReinforceAgent
from tfreinforce.learning.losses import entropy_reward
from tfreinforce.model.distributions import ActionDistribution
from tfreinforce.spaces.interface import Interface


def chance_of_second_arm(agent, pull, updates):
    for _ in range(updates):
        arm = agent.act(ZERO)
        agent.remember(ZERO, arm, pull(arm))
        agent.learn()
    return float(agent.distribution(ZERO).prob(1))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_bandit_is_learned_one_pull_at_a_time(scale):
    agent = make_agent(hidden_sizes=(64, 64))
    assert chance_of_second_arm(agent, lambda arm: scale * (1 + arm), 300) > 0.9


@pytest.mark.parametrize("optimizer", ["adam", "kfac"])
def test_a_one_in_five_chance_of_20_beats_a_sure_1(optimizer):
    generator = np.random.default_rng(0)
    agent = make_agent(hidden_sizes=(64, 64), optimizer=optimizer)
    assert (
        chance_of_second_arm(agent, lambda a: 20 * (generator.random() < 0.2) if a else 1, 1500)
        > 0.8
    )


def test_the_hand_written_loop_solves_cartpole():
    env = gym.make("CartPole-v1")
    agent, returns = ReinforceAgent(env, seed=0), []
    while len(returns) < 400 and np.mean(returns[-100:] or 0) < 475:
        returns.append(play_episode(agent, env, seed=None if returns else 0))
        agent.learn()
    assert np.mean(returns[-100:]) >= 475


@given(st.floats(0, 12), st.integers(2, 4), st.floats(0.05, 1))
def test_the_automatic_bonus_counts_allowed_options_only(lead, allowed, youth):
    layout = Interface(VECTOR, spaces.Discrete(4)).actions
    mask = tf.constant([[index < allowed for index in range(4)]])
    pi = ActionDistribution(layout, tf.constant([[lead, 0, 0, 9.0 * (allowed < 4)]]), mask)
    chances = np.exp([lead] + [0] * (allowed - 1)) / (np.exp(lead) + allowed - 1)
    entropy, floor = -chances @ np.log(chances), 0.5 * youth**0.25 * np.log(allowed)
    expected = (
        0.15 * max(0, 1 - entropy / floor) * entropy + 0.04 * youth**2 * np.log(chances).mean()
    )
    assert float(entropy_reward(pi, "auto", tf.constant(youth))) == pytest.approx(
        expected, abs=1e-5
    )


def test_noise_alone_does_not_make_a_policy_certain():
    def entropy(**options):
        generator = np.random.default_rng(0)
        env = OneShot(spaces.Discrete(1), spaces.Discrete(4), lambda *_: generator.normal())
        agent = ReinforceAgent(env, seed=0, horizon=1, optimizer="kfac", **options)
        return agent.train(16 * 400).update.entropy

    fast = {"learning_rate": 0.05, "decay_steps": None}
    assert entropy(entropy_bonus="auto", **fast) > 0.3 > entropy(entropy_bonus=0, **fast)


@pytest.mark.parametrize(("size", "expected"), [(1, 0.8), (4, 0.4), (64, 0.25)])
def test_many_box_actions_start_with_less_noise_each(size, expected):
    agent = make_agent(action_space=spaces.Box(-1, 1, (size,)))
    np.testing.assert_allclose(agent.distribution(ZERO).stddev(), expected, rtol=1e-4)


def test_the_scale_of_the_rewards_changes_nothing():
    def policy(scale):
        env = OneShot(spaces.Box(-1, 1, (2,)), TWO, lambda o, a: scale * (a == (o[0] > 0)))
        agent = ReinforceAgent(env, seed=0)
        agent.train(2000)
        return agent.policy(np.eye(2))

    np.testing.assert_allclose(policy(2.0**-14), policy(2.0**14), atol=1e-4)


def step_sizes(agent):
    sizes = []
    for _ in range(3):
        before = trainable(agent)
        agent.remember(ZERO, 0, 1)
        agent.learn()
        sizes.append(np.abs(trainable(agent) - before).max())
    return np.array(sizes) / sizes[0]


def test_step_sizes_are_constant_unless_they_decay():
    options = {**PLAIN, "baseline": "none", "learning_rate": 1e-3}
    np.testing.assert_allclose(step_sizes(make_agent(**options)), [1, 1, 1], atol=0.01)
    decaying = make_agent(**options, decay_steps=4)
    np.testing.assert_allclose(step_sizes(decaying), [1, 0.75, 0.5], atol=0.01)


def test_keras_schedules_and_optimisers_are_followed():
    schedule = keras.optimizers.schedules.ExponentialDecay(1e-3, 1, 0.5)
    for option in ({"learning_rate": schedule}, {"optimizer": keras.optimizers.SGD(schedule)}):
        agent = make_agent(**PLAIN | option, baseline="none")
        np.testing.assert_allclose(step_sizes(agent), [1, 0.5, 0.25], atol=0.01)
    with pytest.raises(InputError, match="not both"):
        make_agent(learning_rate=schedule, decay_steps=10)
    with pytest.raises(InputError, match="Did you mean rmsprop"):
        make_agent(optimizer="rms-prop")


def test_a_kfac_step_has_about_the_kl_asked_for():
    agent = ReinforceAgent("CartPole-v1", seed=0, optimizer="kfac", learning_rate=0.002, horizon=64)
    kls = []
    agent.train(15_000, on_update=lambda progress: kls.append(progress.update.kl))
    assert 0.0004 < np.median(kls) < 0.006
