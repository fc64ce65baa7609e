"""K-FAC against the exact Fisher matrix, where the two must agree.

For one softmax layer whose weights are zero, π is uniform whatever the input. A batch that has
each input with each action then has a Fisher matrix that is exactly a Kronecker product.
"""

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import PLAIN, VECTOR, make_agent, shake
from tfreinforce.learning.optimizers import curvature, kfac
from tfreinforce.model.networks.taps import affine_of, tapping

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
    inputs, slopes = stepped(0.01)[0]._get_state()["optimizers"]["kfac"]["layers"]["0"][:2]
    np.testing.assert_allclose(np.kron(inputs, slopes), FISHER, atol=1e-5)


@pytest.mark.parametrize("kl", [1e-4, 1e-2])
def test_an_undamped_step_is_the_natural_gradient_with_that_kl(kl, monkeypatch):
    monkeypatch.setattr(curvature, "DAMPING", 1e-9)
    change, natural = stepped(kl)[1], np.linalg.pinv(FISHER, hermitian=True, rtol=1e-9) @ GRADIENT
    expected = natural * np.sqrt(2 * kl / (GRADIENT @ natural))
    np.testing.assert_allclose(change, expected, atol=0.02 * np.abs(expected).max())
    assert change @ FISHER @ change / 2 == pytest.approx(kl, rel=0.01)


def test_damping_only_shortens_the_step():
    change = stepped(0.01)[1]
    assert 0.005 < change @ FISHER @ change / 2 < 0.01
    assert change @ GRADIENT > 0


def test_a_faint_gradient_takes_no_more_than_a_natural_step(monkeypatch):
    monkeypatch.setattr(curvature, "DAMPING", 1e-9)
    expected = kfac.MAX_RATE * np.linalg.pinv(FISHER, hermitian=True, rtol=1e-9) @ GRADIENT
    np.testing.assert_allclose(stepped(1e6)[1], expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize(
    "shape", [{"strides": 2}, {"padding": "same", "use_bias": False}, {"dilation_rate": 2}]
)
def test_a_convolution_is_its_patches_times_its_kernel(shape):
    layer = keras.layers.Conv2D(4, (3, 2), activation="relu", bias_initializer="ones", **shape)
    images = GENERATOR.normal(size=(2, 7, 8, 3)).astype(np.float32)
    expected, affine = layer(images), affine_of(layer)
    with tapping([affine]) as taps:
        np.testing.assert_array_equal(layer(images), expected)
    ((inputs, outputs),) = taps[id(affine.kernel)]
    matrix = np.concatenate([np.reshape(x, (-1, 4)) for x in affine.weights])
    np.testing.assert_allclose(
        affine.rows(inputs) @ matrix, np.reshape(outputs, (-1, 4)), atol=1e-5
    )
    assert np.min(outputs) < 0
    assert layer.get_config()["activation"] == "relu"


class Odd(keras.layers.Layer):
    """One layer is used twice, one within a loop, one never, and one has a constraint."""

    def __init__(self):
        super().__init__()
        self.twice, self.looped, self.unused = (keras.layers.Dense(2, "tanh") for _ in range(3))
        self.bounded = keras.layers.Dense(8, kernel_constraint="non_neg")
        self.unused.build((None, 2))
        self.looped.build((None, 2))
        self.norm = keras.layers.LayerNormalization()

    def call(self, x):
        x = self.twice(self.twice(x))
        x = tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, self.looped(x)), (0, x))[1]
        return self.norm(self.bounded(x))


def test_it_takes_those_of_a_users_layers_that_are_plain_products():
    agent = make_agent(network=(network := Odd()))
    assert [x.layer for x in agent.policy.body.affines()] == [network.twice]


IMAGE = spaces.Box(0, 255, (24, 24, 1), np.uint8)


@pytest.mark.parametrize(
    ("space", "options"),
    [
        (VECTOR, {"hidden_sizes": (512, 512)}),
        (VECTOR, {"hidden_sizes": (kfac.MAX_WIDTH + 1,)}),
        (VECTOR, {"recurrent": "lstm"}),
        (VECTOR, {"network": Odd}),
        (IMAGE, {}),
    ],
)
def test_the_whole_policy_moves_by_no_more_than_the_kl(space, options):
    space.seed(0)
    kl, observations = 1e-4, np.array([space.sample() for _ in range(256)])
    fixed = {"normalize_observations": False, "baseline": "none"}
    agent = shake(make_agent(space, optimizer="kfac", learning_rate=kl, **fixed, **options), 0.3)
    sizes, start = [], agent.policy.get_weights()
    for _ in range(4):
        before = agent.distribution(observations)
        for observation in observations:
            action = agent.act(observation)
            agent.remember(observation, action, action == (observation.max() > 0.5), True)
        agent.learn()
        sizes.append(np.mean(before.kl_divergence(agent.distribution(observations))))
    assert kl / 10 < max(sizes) < 1.5 * kl  # A shortened step's KL is an estimate.
    moved = [(a != b).any() for a, b in zip(start, agent.policy.get_weights(), strict=True)]
    assert moved.count(False) <= 2  # An unused layer, or the kernel of a state that stays 0.
