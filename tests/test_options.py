"""Which options each loop uses, and going on with others."""

import copy
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import (
    PLAIN,
    ZERO,
    assert_same_weights,
    command,
    make_agent,
    play_episode,
    shake,
    trainable,
    weights,
)
from tests.toy_envs import Ledger
from tfreinforce import InputError, ReinforceAgent
from tfreinforce.learning.schedule import decay_at
from tfreinforce.presets import load_preset

SCHEDULE = keras.optimizers.schedules.CosineDecay(1e-3, 100)
pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {k: v for k, v in load_preset(None).items() if k != "steps"}),
        ({"horizon": None}, {"horizon": None, "optimizer": "kfac"}),
        ({"learning_rate": 3e-3}, {"optimizer": "adam", "learning_rate": 3e-3, "horizon": 32}),
        ({"learning_rate": SCHEDULE}, {"optimizer": "adam", "decay_steps": None}),
        ({"optimizer": "adam"}, {"learning_rate": 1e-3}),
        ({"optimizer": "kfac"}, {"learning_rate": 0.012}),
        ({"baseline": "none"}, {"horizon": None, "gae_lambda": 1}),
        ({"decay_steps": None}, {"decay_steps": None}),
    ],
)
def test_unset_options_yield_to_given_ones(given, expected):
    options = ReinforceAgent(Ledger, **given)._train_options.as_dict()
    assert {name: options[name] for name in expected} == expected


@pytest.mark.parametrize(("env", "workers"), [("Pendulum-v1", 3), ("FrozenLake-v1", 0)])
def test_the_command_and_python_reach_the_same_weights(env, workers):
    agent = ReinforceAgent(env, seed=3)
    agent.train(1500)
    words = ("--no-preset", "--seed", 3, "--steps", 1500, "--workers", workers, "--out", "run")
    command("train", env, *words)
    assert_same_weights(agent, ReinforceAgent.load("run"))


def test_many_calls_are_one_long_call():
    whole, pieces = (ReinforceAgent("Pendulum-v1", seed=0) for _ in range(2))
    last = whole.train(20 * 512)
    assert [pieces.train(512) for _ in range(20)][-1].mean_return == last.mean_return
    assert_same_weights(whole, pieces)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("kfac", 0.003, "auto")),
        ({"learning_rate": 0.01}, ("adam", 0.01, None)),
        ({"optimizer": "sgd"}, ("sgd", 0.001, None)),
        ({"decay_steps": None}, ("kfac", 0.003, None)),
    ],
)
def test_the_hand_written_loop_has_its_own_optimiser_unless_one_is_chosen(given, expected):
    options = ReinforceAgent(Ledger, **given).options
    assert (options.optimizer, options.learning_rate, options.decay_steps) == expected
    assert (options.horizon, options.gae_lambda, options.value_lambda) == (None, 1, None)


def test_the_automatic_decay_needs_no_budget():
    shares = [decay_at(steps, "auto") for steps in (0, 60_000, 300_000, 10**9)]
    assert shares == [1, 0.5, 0.25, 0.05]


def test_the_two_loops_alternate_with_one_optimiser():
    def by_hand(agent):
        play_episode(agent, Ledger(), seed=0)
        agent.learn()
        assert (agent.options.optimizer, agent.options.horizon) == ("kfac", None)

    agent = ReinforceAgent(Ledger, seed=0, hidden_sizes=(8,), lanes=1, horizon=None)
    by_hand(agent)
    agent.train(1)
    assert agent.options.learning_rate == 0.012
    agent.save("first")
    ReinforceAgent.load("first").save("second")  # The optimiser is not in use here.
    loaded = ReinforceAgent.load("second", Ledger)
    assert loaded.options == agent.options
    for each in (agent, loaded):
        by_hand(each)
        each.train(1)
    assert_same_weights(agent, loaded)
    assert loaded._get_state()["optimizers"]["kfac"]["totals"][0] == 4


@pytest.mark.parametrize("optimizer", [lambda: "adam", lambda: "kfac", keras.optimizers.SGD])
def test_load_takes_another_step_size(optimizer):
    agent = ReinforceAgent(Ledger, seed=0, optimizer=optimizer())
    agent.train(1)
    agent.save("agent")
    loaded = ReinforceAgent.load("agent", Ledger, learning_rate=0, lanes=2, entropy_bonus=0.5)
    assert loaded.train(1).update.steps == 64
    assert loaded.options.entropy_bonus == 0.5
    moved = np.abs(trainable(loaded) - trainable(agent)).max()
    assert moved == 0 or loaded.options.optimizer == "kfac"  # Which has momentum.


def test_load_takes_another_optimiser_but_not_another_shape():
    agent = ReinforceAgent("CartPole-v1", seed=0, optimizer="kfac", learning_rate=0.02, horizon=4)
    agent.train(1)
    agent.save("agent")
    loaded = ReinforceAgent.load("agent", optimizer="adam", baseline="mean", hidden_sizes=[64, 64])
    loaded.train(1)
    assert (loaded.options.learning_rate, loaded.options.horizon) == (1e-3, None)
    refused = {"hidden_sizes": (8,), "recurrent": "gru", "normalize_observations": False}
    for name, value in (refused | {"network": keras.layers.Dense(3)}).items():
        with pytest.raises(InputError, match=f"^{name} is part of the stored networks"):
            ReinforceAgent.load("agent", **{name: value})


def test_init_from_starts_a_new_run_from_stored_weights():
    agent = ReinforceAgent("CartPole-v1", seed=0, hidden_sizes=(5,))
    agent.train(2000)
    agent.save("agent")
    still = ("--optimizer", "sgd", "--learning-rate", 0, "--steps", 1)
    command("train", "CartPole-v1", "--init-from", "agent", *still, "--out", "run")
    started = ReinforceAgent.load("run")
    assert started.steps <= 512
    np.testing.assert_array_equal(trainable(started), trainable(agent))
    said = command("train", "CartPole-v1", "--init-from", "run", "--hidden-sizes", 9, code=1)
    assert "hidden_sizes is part of the stored networks" in said


def residual(shape):
    inputs = keras.Input(shape)
    return keras.Model(inputs, inputs + keras.activations.relu(keras.layers.Dense(2)(inputs)))


class Scaled(keras.layers.Layer):
    def build(self, shape):
        self.scale = self.add_weight(shape[1:], "ones")

    def call(self, inputs):
        return self.scale * inputs


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"recurrent": "gru", "value_network": residual((2,)), "network": residual},
        lambda: {
            "network": keras.Sequential([Scaled(), keras.layers.Lambda(lambda x: 2 * x)]),
            "optimizer": keras.optimizers.Adam(0.01),
        },
    ],
)
def test_a_deep_copy_is_independent_and_goes_on_alike(options):
    agent = ReinforceAgent(Ledger, seed=0, hidden_sizes=(4,), **options())
    agent.train(1)
    play_episode(agent, Ledger(), seed=0)
    twin, before = copy.deepcopy(agent), weights(agent)
    twin.learn()
    twin.train(1)
    np.testing.assert_array_equal(weights(agent), before)
    agent.learn()
    agent.train(1)
    assert_same_weights(agent, twin)
    with pytest.raises(InputError, match=r"agent\.save"):
        pickle.dumps(agent)


@pytest.mark.parametrize("total", [tf.reduce_sum, lambda each_step: each_step])
def test_an_extra_loss_is_added_to_the_policys(total):
    # With no reward, −log π(a) as the extra loss is the update for a reward of 1.
    def imitation(observations, actions, distribution):
        return total(-distribution.log_prob(actions))

    extra, usual = (
        shake(make_agent(**PLAIN, baseline="none", learning_rate=1, extra_loss=function))
        for function in (imitation, None)
    )
    extra.remember(ZERO + 1, 1, 0)
    usual.remember(ZERO + 1, 1, 1)
    assert extra.learn().loss == pytest.approx(usual.learn().loss)
    np.testing.assert_allclose(weights(extra), weights(usual), atol=1e-6)

    extra.save("agent")
    with pytest.raises(InputError, match=r"extra_loss \(imitation\).*again"):
        ReinforceAgent.load("agent")
    assert ReinforceAgent.load("agent", extra_loss=imitation).options.extra_loss is imitation
    assert ReinforceAgent.load("agent", extra_loss=None).options.extra_loss is None


def test_a_broken_extra_loss_is_named_and_loses_nothing():
    agent = make_agent(extra_loss=lambda observations, actions, distribution: observations)
    agent.remember(ZERO, 1, 0)
    with pytest.raises(InputError, match="extra_loss must give a number"):
        agent.learn()
    assert len(agent._memory.experience().rewards) == 1
