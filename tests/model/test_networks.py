"""Users' networks, and the fast path's copy of the weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import ZERO, make_agent, shake
from tfreinforce import InputError, ReinforceAgent, TrainingError, load_policy


class Unconvertible(keras.layers.Layer):
    def call(self, inputs):
        return tf.math.bessel_i0e(inputs)


def test_a_users_model_is_trained_in_place():
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(4)])
    before = network.get_weights()[0]
    agent = make_agent(network=network, value_network=lambda shape: keras.layers.Dense(shape[0]))
    agent.remember(ZERO + 1, 0, 1)
    agent.learn()
    assert agent._trainer.engine.program().runtime == "litert"
    assert not np.array_equal(network.get_weights()[0], before)


def test_a_network_that_litert_refuses_runs_on_tensorflow(capfd):
    agent = ReinforceAgent(
        "Acrobot-v1",
        seed=0,
        horizon=8,
        network=lambda: keras.Sequential([keras.layers.Dense(8), Unconvertible()]),
    )
    agent.train(64, workers=1)
    assert agent._trainer.engine.program().runtime == "tensorflow"
    shake(agent, 3)
    for observation in np.random.default_rng(0).normal(size=(10, 6)):
        assert agent.act(observation, deterministic=True) == agent.distribution(observation).mode()
    assert "bessel" not in capfd.readouterr().err.lower()


def test_unusable_networks_are_refused():
    with pytest.raises(InputError, match=r"must take a batch of shape \(2,\)"):
        make_agent(network=keras.Sequential([keras.Input((5,)), keras.layers.Dense(4)]))
    with pytest.raises(InputError, match="Keras 3 model"):
        make_agent(network=lambda: 3)
    shared = keras.layers.Dense(4)
    with pytest.raises(InputError, match="share weights"):
        make_agent(network=shared, value_network=shared)


def test_new_weights_are_used_at_once(tmp_path):
    agent, other = (ReinforceAgent("Pendulum-v1", seed=seed, horizon=4) for seed in (0, 1))
    observation = np.ones(3)

    def greedy(policy):
        return pytest.approx(policy.act(observation, deterministic=True), abs=1e-5)

    original = greedy(agent)
    agent.policy.save_weights(tmp_path / "a.weights.h5")
    agent.policy.set_weights(shake(other, 0.1).policy.get_weights())
    assert greedy(other) == agent.act(observation, deterministic=True) != original
    assert load_policy(agent.export(tmp_path / "a.tflite")).act(observation) == greedy(other)
    agent.policy.load_weights(tmp_path / "a.weights.h5")
    assert agent.act(observation, deterministic=True) == original


def test_train_plays_with_weights_set_from_outside():
    agent = ReinforceAgent("CartPole-v1", seed=0)
    agent.train(1)
    agent.policy.head.bias.assign([50, -50])  # Always left: the pole falls within 11 steps.
    assert agent.train(1000).update.mean_length < 12  # By then, older episodes have ended.


def test_nan_weights_never_give_an_action():
    agent = make_agent(action_space=spaces.Discrete(3))
    agent.act(ZERO)
    agent.policy.head.bias.assign([0, np.nan, 0])
    with pytest.raises(TrainingError, match="bias has NaN"):
        agent.act(ZERO)


def test_a_network_that_gives_nan_never_gives_an_action():
    agent = make_agent(network=keras.layers.Lambda(keras.ops.sqrt))
    with pytest.raises(TrainingError, match="not finite"):
        agent.act(ZERO - 1)


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_the_recurrence_is_that_of_keras(kind):
    recurrence = shake(make_agent(recurrent=kind)).policy.recurrence
    generator = np.random.default_rng(0)
    inputs, state = (generator.normal(size=(3, n)).astype("f") for n in (8, recurrence.state_size))
    expected = recurrence.cell(inputs, np.split(state, recurrence.state_size // 8, axis=1))[1]
    np.testing.assert_allclose(recurrence(inputs, state), np.hstack(expected), atol=1e-5)
