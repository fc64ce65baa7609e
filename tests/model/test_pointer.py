"""The policy that chooses among items."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import make_agent, play_episode, shake
from tfreinforce import InputError, ReinforceAgent, load_policy

ITEMS = spaces.Box(-9, 9, (6, 3)), spaces.Discrete(6)


class Nearest(gym.Env):
    """Pays for the allowed item whose price, in thousands, is highest or lowest as `side` says."""

    def __init__(self, items=5):
        self.action_space = spaces.Discrete(items)
        self.observation_space = spaces.Dict(
            action_mask=spaces.MultiBinary(items),
            rows=spaces.Box(0, 1e4, (items, 2)),
            side=spaces.Discrete(2),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        random, items = self.np_random, self.action_space.n
        mask = (np.arange(items) != random.integers(items)).astype(np.int8)
        rows = random.uniform(0, [1e4, 1e-2], (items, 2)).astype(np.float32)
        self.shown = {"action_mask": mask, "rows": rows, "side": random.integers(2)}
        return self.shown, {}

    def step(self, action):
        assert self.shown["action_mask"][action]
        reward = (2 * self.shown["side"] - 1) * self.shown["rows"][action, 0]
        return self.shown, reward, True, False, {}


def best_share(policy, items):
    right = 0
    for seed in range(40):
        shown = Nearest(items).reset(seed=seed)[0]
        worth = np.where(shown["action_mask"], (2 * shown["side"] - 1) * shown["rows"][:, 0], -1e9)
        right += worth[policy.act(shown, deterministic=True)] > worth.max() - 1000
    return right / 40


@pytest.fixture(scope="module")
def shaken():
    return shake(make_agent(*ITEMS, network="pointer", hidden_sizes=(8, 8)))


@pytest.fixture(scope="module")
def trained():
    agent = ReinforceAgent(Nearest, seed=0, network="pointer", baseline="group")
    agent.train(10_000, progress=False)
    return agent


@settings(max_examples=20)
@given(st.permutations(range(6)), st.integers(0, 99))
def test_permuting_the_items_permutes_the_probabilities(shaken, order, seed):
    random = np.random.default_rng(seed)
    rows, mask = random.normal(size=(6, 3)), np.arange(6) != random.integers(6)
    before = shaken.distribution(rows, mask).probs_parameter().numpy()
    after = shaken.distribution(rows[order], mask[order]).probs_parameter()
    assert before[mask].std() > 1e-3
    np.testing.assert_allclose(after, before[order], atol=1e-5)


@pytest.mark.parametrize("option", [{"activation": "tanh"}, {"layer_norm": False}], ids=str)
def test_the_options_of_the_dense_layers_apply(shaken, option):
    other = make_agent(*ITEMS, network="pointer", hidden_sizes=(8, 8), **option)
    rows = np.random.default_rng(0).normal(size=(6, 3))
    usual, changed = (x.distribution(rows).probs_parameter() for x in (shaken, shake(other)))
    assert np.abs(usual - changed).max() > 1e-3


def test_it_learns_from_raw_units_and_context(trained):
    assert best_share(trained, 5) >= 0.9
    assert best_share(copy.deepcopy(trained), 5) >= 0.9


def test_it_runs_and_trains_on_another_number_of_items(trained, tmp_path):
    trained.save(tmp_path / "agent")
    larger = ReinforceAgent.load(tmp_path / "agent", lambda: Nearest(9))
    assert best_share(larger, 9) >= 0.8
    assert larger.evaluate(4).returns == trained.evaluate(4, env=lambda: Nearest(9)).returns
    assert larger.train(1, workers=1, progress=False).steps > trained.steps
    with pytest.raises(InputError, match="observation space"):
        ReinforceAgent.load(tmp_path / "agent", "CartPole-v1")


@pytest.mark.parametrize("kind", ["savedmodel", "tflite", "onnx"])
def test_exports_take_any_number_of_items(trained, kind, tmp_path):
    policy = load_policy(trained.export(tmp_path / "policy", kind), seed=0)
    for items in (9, 2, 5):
        assert best_share(policy, items) >= 0.8
        shown = Nearest(items).reset(seed=0)[0]
        assert shown["action_mask"][policy.act(shown, deterministic=False)]
    if kind == "savedmodel":
        named = {f"observation_{k}": [x] for k, x in Nearest(7).reset(seed=0)[0].items()}
        sample = tf.saved_model.load(tmp_path / "policy").signatures["sample_rows"]
        tensors = {name: tf.constant(np.array(x)) for name, x in named.items()}
        assert sample(**tensors, seeds=np.array([1]))["action_probabilities"].shape == (1, 7)


@pytest.mark.parametrize("kind", ["tflite", "onnx"])
def test_so_do_exports_that_take_no_mask(shaken, kind, tmp_path):
    rows = np.random.default_rng(0).normal(size=(2, 11, 3))
    policy = load_policy(shaken.export(tmp_path / "policy", kind), seed=0)
    np.testing.assert_array_equal(policy.act(rows), np.argmax(shaken.policy(rows), 1))
    actions, log_probs = policy.decide(rows)
    expected = tf.nn.log_softmax(shaken.policy(rows)).numpy()[[0, 1], actions]
    np.testing.assert_allclose(log_probs, expected, atol=1e-4)


def test_the_hand_written_loop_with_a_value_baseline():
    agent = ReinforceAgent(Nearest(), seed=0, network="pointer")
    play_episode(agent, Nearest(), 0)
    assert np.isfinite(agent.learn().loss)


def test_spaces_without_items_are_refused():
    with pytest.raises(InputError, match=r"one Box of shape \(2, features\)"):
        make_agent(network="pointer")
    with pytest.raises(InputError, match="Discrete"):
        make_agent(action_space=spaces.Box(0, 1), network="pointer")
