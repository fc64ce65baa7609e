"""The update against the calculus."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import PLAIN, ZERO, make_agent, shake, trainable, weights
from tfreinforce import TrainingError


def flat_gradient(agent, function):
    with tf.GradientTape() as tape:
        value = function()
    gradients = tape.gradient(value, agent.policy.trainable_variables, unconnected_gradients="zero")
    return np.concatenate([np.ravel(gradient) for gradient in gradients])


def step_taken(agent):
    """The change that learn() makes, which is then undone."""
    start, before = agent.policy.get_weights(), trainable(agent)
    agent.learn()
    change = trainable(agent) - before
    agent.policy.set_weights(start)
    return change


@pytest.mark.parametrize("returns", ["to-go", "episode"])
@pytest.mark.parametrize("baseline", ["none", "value"])
def test_the_expected_update_is_the_exact_gradient(returns, baseline):
    # Three steps. The state is the last action, and the reward is REWARDS[state][action].
    rewards = [[1.0, -2.0], [0.5, 3.0]]
    options = {"returns": returns, "baseline": baseline, "gamma": 1, "learning_rate": 1}
    if baseline == "value":
        options["value_steps"] = 0
    agent = shake(make_agent(spaces.Discrete(2), **PLAIN, **options))
    if baseline == "value":
        network = agent._learner.baseline.network
        network.set_weights(
            [np.cos(np.arange(w.size)).reshape(w.shape) for w in network.get_weights()]
        )
        assert agent.value(0) != agent.value(1)
    paths = [list(zip((0, *a), a, strict=False)) for a in itertools.product((0, 1), repeat=3)]

    def probability(path):
        return tf.exp(sum(agent.distribution(state).log_prob(action) for state, action in path))

    def expected_return():
        return sum(probability(path) * sum(rewards[s][a] for s, a in path) for path in paths)

    expected_update = 0
    for path in paths:
        for state, action in path:
            agent.remember(state, action, rewards[state][action])
        expected_update += step_taken(agent) * float(probability(path))
    exact = flat_gradient(agent, expected_return)
    assert np.abs(exact).max() > 0.1
    np.testing.assert_allclose(expected_update, exact, atol=2e-5)


@pytest.mark.parametrize(
    ("options", "advantages"),
    [
        ({"baseline": "none"}, [1 + 0.25 * 2, 0.5 * 2, 2, 4]),
        ({"baseline": "none", "returns": "episode"}, [1.5, 1.5, 1.5, 4]),
        ({"baseline": "mean", "returns": "episode"}, [1.5 - 4, 1.5 - 4, 1.5 - 4, 4 - 1.5]),
        ({"baseline": "none", "returns": "outcome", "success_return": 4}, [-0.25, -0.5, -1, 1]),
    ],
)
def test_an_update_is_the_textbook_step(options, advantages):
    # Episodes with rewards [1, 0, 2] and [4], at γ = 0.5. So n = 2.
    agent = shake(make_agent(**PLAIN, gamma=0.5, learning_rate=0.1, **options))
    observations, actions = np.random.default_rng(0).normal(size=(4, 2)), [0, 1, 1, 0]
    for step in zip(observations, actions, [1, 0, 2, 4], [False, False, True, True], strict=True):
        agent.remember(*step)
    total = flat_gradient(
        agent,
        lambda: tf.reduce_sum(agent.distribution(observations).log_prob(actions) * advantages),
    )
    np.testing.assert_allclose(step_taken(agent), 0.1 / 2 * total, atol=1e-6)


def test_the_entropy_bonus_is_the_gradient_of_entropy():
    agent = shake(make_agent(**PLAIN | {"entropy_bonus": 0.3}, baseline="none", learning_rate=1))
    agent.remember(ZERO, 0, 0.0)
    slope = flat_gradient(agent, lambda: agent.distribution(ZERO).entropy())
    np.testing.assert_allclose(step_taken(agent), 0.3 * slope, atol=1e-6)


def test_clipping_bounds_the_step():
    agent = make_agent(**PLAIN | {"max_gradient_norm": 0.5}, baseline="none", learning_rate=1)
    agent.remember(ZERO, 0, 1000.0)
    assert np.linalg.norm(step_taken(agent)) == pytest.approx(0.5, rel=1e-4)


def test_padding_for_the_recurrent_cell_leaves_the_gradient_alone():
    # Together, the short episode is padded to the long one's length. Apart, neither is.
    agent = shake(make_agent(**PLAIN, baseline="none", recurrent="lstm", learning_rate=1))
    episodes = [np.random.default_rng(n).normal(size=(n, 2)) for n in (2, 9)]

    def step_for(*some):
        for episode in some:
            for time, observation in enumerate(episode, 1):
                agent.remember(observation, time % 2, 1.0, time == len(episode))
        return step_taken(agent)

    apart = (step_for(episodes[0]) + step_for(episodes[1])) / 2
    np.testing.assert_allclose(step_for(*episodes), apart, atol=1e-4)


@pytest.mark.parametrize("recurrent", ["gru", "lstm"])
def test_the_loss_sees_the_state_that_acting_saw_across_windows(recurrent):
    options = {"recurrent": recurrent, "horizon": 3, "gamma": 0, "value_steps": 0}
    agent = shake(make_agent(**PLAIN, **options, learning_rate=0))
    observations = np.random.default_rng(0).normal(size=(7, 2))
    for window in (0, 3):
        log_probs = []
        for time in range(window, window + 3):
            pi = agent.distribution(observations[time])
            action = agent.act(observations[time])
            log_probs.append(float(pi.log_prob(action)))
            agent.remember(observations[time], action, 1, time == 4, next_observation=ZERO)
        assert agent.learn().loss == pytest.approx(-sum(log_probs), rel=1e-4)


@pytest.mark.parametrize(
    "layer", [keras.layers.BatchNormalization, lambda: keras.layers.Dropout(0.5)]
)
def test_log_pi_is_the_same_when_acting_and_learning(layer):
    network = keras.Sequential([keras.layers.Dense(8), layer(), keras.layers.Dense(8)])
    agent = make_agent(**PLAIN, baseline="none", gamma=0, network=network)
    agent.policy.head.kernel.assign(np.eye(8, 2))
    observations = np.random.default_rng(0).normal(size=(6, 2))
    pi = agent.distribution(observations)
    actions = [agent.act(observation, deterministic=True) for observation in observations]
    assert actions == pi.mode().numpy().tolist()
    for observation, action in zip(observations, actions, strict=True):
        agent.remember(observation, action, 1)
    assert agent.learn().loss == pytest.approx(-pi.log_prob(actions).numpy().sum(), rel=1e-4)


@pytest.mark.parametrize("optimizer", ["adam", "kfac", "muon"])
@pytest.mark.parametrize(("steps", "reward"), [(5, 0), (1, 1)])
def test_degenerate_batches_stay_finite(optimizer, steps, reward):
    agent = make_agent(optimizer=optimizer)
    for _ in range(3):
        for _ in range(steps):
            agent.remember(ZERO, agent.act(ZERO), reward)
        assert np.isfinite(agent.learn().loss)
    assert np.isfinite(weights(agent)).all()


def test_a_gradient_that_is_not_finite_changes_nothing():
    agent = make_agent(**PLAIN, baseline="none", gamma=1)
    before = weights(agent)
    for _ in range(3):
        agent.remember(ZERO, 0, 3e38)
    with pytest.raises(TrainingError, match="not finite"):
        agent.learn()
    assert agent.steps == 0
    np.testing.assert_array_equal(weights(agent), before)


def graphs_traced_for_later_lengths(monkeypatch, before_each=lambda agent: None):
    """Counts every graph that TensorFlow builds, whoever asks for it."""
    agent, traced, build = make_agent(), [], tf.Graph.__init__
    for length in (1, 2, 3, 7, 50, 333, 1000):
        before_each(agent)
        for _ in range(length):
            agent.remember(ZERO, agent.act(ZERO), 1)
        assert agent.learn().steps == length
        if length == 1:
            monkeypatch.setattr(tf.Graph, "__init__", lambda graph: traced.append(build(graph)))
    return len(traced)


def test_one_trace_serves_every_length(monkeypatch):
    assert graphs_traced_for_later_lengths(monkeypatch) == 0


def test_that_count_sees_unbounded_tracing(monkeypatch):
    assert graphs_traced_for_later_lengths(monkeypatch, lambda a: a._learner._graphs.clear()) >= 6
