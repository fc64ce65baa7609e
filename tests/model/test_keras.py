"""Whatever Keras lets a user do to the policy, the agent sees it."""

import copy
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import ZERO, make_agent, shake, trainable
from tests.toy_envs import Ledger
from tfreinforce import ExportError, InputError, ReinforceAgent, load_policy

BOX = spaces.Box(-9, 9, (1,))
pytestmark = pytest.mark.usefixtures("in_own_folder")


def learn_once(agent, observations=(ZERO + 1, ZERO - 2)):
    for reward, observation in enumerate(observations):
        agent.remember(observation, agent.act(observation), reward, True)
    return agent.learn()


def assert_all_agree(agent, observation, **keywords):
    expected = pytest.approx(agent.distribution(observation).mean().numpy(), abs=1e-4)
    agent.save("agent")
    for each in (
        agent,
        ReinforceAgent.load("agent", **keywords),
        load_policy(agent.export("a.tflite")),
    ):
        assert each.act(observation, deterministic=True) == expected


def test_compiled_changes_to_the_weights_are_seen():
    agent = make_agent(action_space=BOX)
    before = agent.act(ZERO + 1, deterministic=True)
    agent.policy.compile("sgd", "mse")
    agent.policy.fit(np.ones((4, 2)), np.full((4, 2), 0.5), epochs=9, verbose=0)
    assert agent.act(ZERO + 1, deterministic=True) > before + 0.1
    assert_all_agree(agent, ZERO + 1)
    assert learn_once(agent).steps == 2


def test_a_network_with_its_own_statistics_is_stored_and_followed():
    layers = [keras.layers.Normalization(), keras.layers.Dense(4)]
    network = keras.Sequential([keras.Input((2,)), *layers, keras.layers.Activation("tanh")])
    network = keras.Model(network.inputs[0], keras.activations.relu(network.outputs[0]) + 1)
    agent = shake(make_agent(action_space=BOX, network=network), 0.1)
    learn_once(agent)
    before = agent.act(ZERO + 1, deterministic=True)
    layers[0].adapt(np.array([[5.0, -3], [7, -4]]))
    assert agent.act(ZERO + 1, deterministic=True) != before
    assert_all_agree(agent, ZERO + 1)


@pytest.mark.parametrize("optimizer", ["adam", "kfac"])
def test_freezing_and_thawing_take_effect_at_once_and_are_stored(optimizer):
    body = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, "tanh")])
    body.trainable = False
    agent = make_agent(network=body, optimizer=optimizer)

    def moved(agent):
        parts = (agent.policy.body.weights[0], agent.policy.head.kernel)
        before = [part.numpy() for part in parts]
        learn_once(agent)
        return [bool((part.numpy() != old).any()) for part, old in zip(parts, before, strict=True)]

    assert moved(agent) == [False, True]
    body.trainable, agent.policy.head.trainable = True, False
    assert moved(agent) == [True, False]
    agent.save("agent")
    assert moved(ReinforceAgent.load("agent")) == [True, False]
    agent.policy.trainable = False
    assert moved(agent) == [False, False]


def test_a_network_that_gains_weights_is_refused():
    body = keras.Sequential([keras.layers.Dense(3)])
    agent = make_agent(network=body)
    body.add(keras.layers.Dense(3))
    with pytest.raises(InputError, match="gained or lost weights"):
        learn_once(agent)


@pytest.mark.parametrize("trained", ["before it was given", "in the agent"])
def test_statistics_never_move_a_pretrained_policy(trained):
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(4)])
    if trained == "before it was given":
        network.set_weights([np.eye(2, 4), np.zeros(4)])
    agent = make_agent(network=network, optimizer="sgd", learning_rate=0)
    if trained == "in the agent":
        shake(agent)
    observations = np.array([[20.0, 30], [25, 10]])
    before = agent.policy(observations).numpy()
    assert (before[0] != before[1]).all()  # Clipping would have made them equal.
    agent.save("agent")
    for each in (agent, ReinforceAgent.load("agent")):
        learn_once(each, observations)
        np.testing.assert_array_equal(each.policy(observations), before)


@pytest.mark.parametrize("kind", ["Dense", "LSTM"])
def test_an_untrained_network_does_get_statistics(kind):
    layers = [keras.layers.Reshape((1, 2)), getattr(keras.layers, kind)(4)]
    make_agent(network=keras.Sequential([keras.Input((2,)), *layers])).save("agent")
    agent = ReinforceAgent.load("agent")
    agent.policy.head.bias.assign([1, 0])
    learn_once(agent, np.array([[20.0, 30], [26, 10]]))
    assert agent.policy.encoder.normalizer.mean.numpy().tolist() == [23, 20]


def test_ids_reach_an_embedding_intact():
    table = keras.layers.Embedding(50, 3)
    agent = make_agent(spaces.Box(0, 49, (1,), int), BOX, network=table)
    before = table.get_weights()[0]
    learn_once(agent, [[7], [41]])
    learn_once(agent, [[7], [41]])
    assert np.flatnonzero((table.get_weights()[0] != before).any(axis=1)).tolist() == [7, 41]
    assert_all_agree(agent, [41])


@pytest.mark.parametrize("precision", ["mixed_float16", "float64"])
def test_a_global_precision_policy_does_no_harm(precision):
    keras.config.set_dtype_policy(precision)
    try:
        ReinforceAgent(Ledger, seed=0, recurrent="gru", lanes=1).train(1)
        agent = make_agent(network=lambda: keras.layers.Dense(4, "relu"))
        learn_once(agent)
    finally:
        keras.config.set_dtype_policy("float32")
    agent.save("agent")
    assert ReinforceAgent.load("agent").distribution(ZERO).prob(0) == agent.distribution(ZERO).prob(
        0
    )
    assert load_policy(agent.export("model")).act(ZERO) == agent.act(ZERO, deterministic=True)
    try:
        agent.export("a.tflite")
    except ExportError as error:
        assert precision.removeprefix("mixed_") in str(error)


def test_loss_scaling_does_not_change_the_step():
    sgd = keras.optimizers.SGD
    optimizers = [sgd(), sgd(loss_scale_factor=512), keras.optimizers.LossScaleOptimizer(sgd())]
    agents = [make_agent(optimizer=optimizer) for optimizer in optimizers]
    for agent in agents:
        learn_once(agent)
        np.testing.assert_allclose(trainable(agent), trainable(agents[0]), atol=1e-7)


def test_a_distribution_is_differentiable_and_a_step_on_it_is_seen():
    agent = make_agent()
    unwanted = agent.act(ZERO + 1, deterministic=True)
    with tf.GradientTape() as tape:
        loss = agent.distribution(ZERO + 1).log_prob(unwanted)
    variables = tape.watched_variables()
    for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
        variable.assign_sub(gradient)
    assert agent.act(ZERO + 1, deterministic=True) != unwanted


@pytest.mark.parametrize("way", ["compiled before", "compiled after", "argument", "handle", "file"])
def test_a_write_is_seen_however_long_ago_it_was_prepared(way):
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    bias, step = network.weights[1].value, tf.ones(2)

    def compiled():
        return tf.function(lambda: (bias.assign_add(step), None)[1]).get_concrete_function()

    earlier = compiled() if way == "compiled before" else None
    agent = make_agent(action_space=BOX, network=network)
    learn_once(agent)
    write = {
        "compiled before": lambda: earlier,
        "compiled after": compiled,
        "argument": lambda: partial(tf.function(lambda x: x.assign_add(step)), bias),
        "handle": lambda: partial(tf.raw_ops.AssignAddVariableOp, resource=bias.handle, value=step),
        "file": lambda: partial(
            tf.train.Checkpoint(x=bias).read, tf.train.Checkpoint(x=tf.Variable(step)).write("x")
        ),
    }[way]()
    before = [agent.act(ZERO, deterministic=True) for _ in range(3)][-1]
    write()
    assert agent.act(ZERO, deterministic=True) != before


def test_an_untouched_model_is_not_read_again():
    agent = make_agent(network=keras.layers.Dense(3))
    learn_once(agent)
    agent.policy.set_weights(agent.policy.get_weights())
    agent.act(ZERO)
    agent._learner.weights._read = None
    assert agent.act(ZERO) in (0, 1)


def test_a_users_model_can_still_be_saved_and_copied():
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    learn_once(make_agent(network=network))
    network.save("mine.keras")
    network.export("mine", verbose=False)
    copies = keras.saving.load_model("mine.keras"), copy.deepcopy(network)
    exported = tf.saved_model.load("mine")
    for each in (*copies, exported.serve):
        np.testing.assert_allclose(each(tf.ones((1, 2))), network(tf.ones((1, 2))), atol=1e-6)


def test_two_agents_that_share_a_network_see_each_others_updates():
    body = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    watching, learning = (make_agent(action_space=BOX, network=body) for _ in range(2))
    learn_once(learning)
    before = [watching.act(ZERO + 1, deterministic=True) for _ in range(2)][-1]
    learn_once(learning)
    assert watching.act(ZERO + 1, deterministic=True) != before
