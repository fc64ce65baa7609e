"""head=False, and networks whose inputs are named."""

import copy

import keras
import numpy as np
import pytest
from gymnasium import spaces
from keras import layers

from tests.support import ZERO, make_agent
from tests.toy_envs import OneShot
from tfreinforce import InputError, ReinforceAgent, load_policy

FORMATS = ("savedmodel", "tflite", "onnx")
SHOP = spaces.Dict(
    customer=spaces.Discrete(4, start=1),
    basket=spaces.Box(0, 9, (3,), np.int32),
    money=spaces.Dict(prices=spaces.Box(100, 200, (2, 2))),
)


def constant(*values):
    start = keras.initializers.Constant(values)
    return layers.Dense(len(values), kernel_initializer="zeros", bias_initializer=start)


def shop_network(as_dict=True):
    customer = keras.Input((), dtype="int32", name="customer")
    basket, prices = keras.Input((3,), name="basket"), keras.Input((2, 2), name="money_prices")
    parts = [layers.Embedding(5, 4)(customer), layers.Embedding(10, 1)(basket), prices]
    logits = layers.Dense(2)(layers.Concatenate()([layers.Flatten()(x) for x in parts]))
    named = {"money": {"prices": prices}, "customer": customer, "basket": basket}
    return keras.Model(named if as_dict else [prices, customer, basket], logits)


def test_without_a_head_the_network_gives_logits_and_means_in_the_spaces_units():
    actions = spaces.Tuple([spaces.Discrete(2), spaces.Box(100, 200, (1,))])
    agent = make_agent(action_space=actions, network=constant(0, np.log(3), 170), head=False)
    choice, amount = agent.distribution(ZERO).model
    assert float(choice.prob(1)) == pytest.approx(0.75)
    assert (
        float(amount.mean()[0]) == pytest.approx(170) == agent.act(ZERO, deterministic=True)[1][0]
    )


def test_what_cannot_be_logits_is_refused():
    with pytest.raises(InputError, match=r"must give shape \(2,\).*It gives \(3,\)"):
        make_agent(network=layers.Dense(3), head=False)
    with pytest.raises(InputError, match="softmax"):
        make_agent(network=layers.Dense(2, "softmax"), head=False)
    with pytest.raises(InputError, match="network of your own"):
        make_agent(head=False)


@pytest.mark.parametrize("as_dict", [True, False])
def test_leaves_arrive_by_name_and_ids_unchanged(as_dict):
    network = shop_network(as_dict)
    agent = make_agent(SHOP, network=network, head=False)
    prices = np.array([[[100, 110], [120, 130]], [[200, 190], [180, 170]]], np.float32)
    seen = [{"customer": 4, "basket": [9, 0, 3], "money": {"prices": x}} for x in prices]
    for observation in seen:
        agent.remember(observation, 0, 1)
    agent.learn()
    ids, standard = (np.array([4]), np.array([[9, 0, 3]])), np.ones((1, 2, 2))
    named = {"customer": ids[0], "basket": ids[1], "money": {"prices": standard}}
    expected = network(named if as_dict else [standard, *ids])[0]
    np.testing.assert_allclose(agent.distribution(seen[1]).logits, expected, atol=1e-5)


def test_inputs_that_match_no_leaf_are_named():
    def model(**shapes):
        inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items()}
        return keras.Model(inputs, layers.Dense(2)(next(iter(inputs.values()))))

    with pytest.raises(InputError, match=r"'baskit' is none of.*'basket'"):
        make_agent(SHOP, network=model(baskit=(3,)))
    with pytest.raises(InputError, match=r"'basket' must have shape \(3,\)"):
        make_agent(SHOP, network=model(basket=(4,)))


def test_both_go_through_workers_checkpoints_and_exports(tmp_path):
    def make():
        return OneShot(copy.deepcopy(SHOP), spaces.Discrete(2), lambda x, a: a == x["customer"] % 2)

    networks = {"network": shop_network, "value_network": shop_network(False)}
    agent = ReinforceAgent(make, seed=0, head=False, horizon=8, **networks)
    assert agent.train(3000, workers=1, progress=False).mean_return > 0.8
    agent.save(tmp_path / "agent")
    copies = [ReinforceAgent.load(tmp_path / "agent"), copy.deepcopy(agent)]
    copies += [load_policy(agent.export(tmp_path / f"policy.{kind}")) for kind in FORMATS]
    for observation in (make().reset(seed=seed)[0] for seed in range(8)):
        actions = {each.act(observation, deterministic=True) for each in copies}
        assert actions == {observation["customer"] % 2}
