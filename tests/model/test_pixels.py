"""Learning from images, and on another device."""

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import python
from tfreinforce import Options, ReinforceAgent, load_policy
from tfreinforce.model.features import Encoder
from tfreinforce.model.images import Background
from tfreinforce.model.networks.convolutions import MAX_OUTPUTS, _fitted, convolutions, convolve
from tfreinforce.model.tracing import Form
from tfreinforce.spaces.layout import Layout
from tfreinforce.workflows import plan_run

SCREEN = spaces.Box(0, 255, (2, 30, 33), np.uint8)


class Dot(gym.Env):
    """Pays for saying on which side of a busy, unchanging screen a faint dot is."""

    observation_space, action_space = SCREEN, spaces.Discrete(2)
    background = np.random.default_rng(0).integers(200, size=SCREEN.shape, dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, self.side = self.np_random.integers(28), self.np_random.integers(2)
        self.screen = self.background.copy()
        self.screen[1, row : row + 2, -2 if self.side else 0 :][:, :2] += 50
        return self.screen, {}

    def step(self, action):
        return self.screen, float(action == self.side), True, False, {}


def test_a_faint_dot_at_the_screens_edge_is_found(tmp_path):
    agent = ReinforceAgent(Dot, seed=0)
    agent.train(15_000, progress=False)
    assert agent.evaluate().mean_return >= 0.95
    policy, env = load_policy(agent.export(tmp_path / "policy.tflite")), Dot()
    assert np.mean([policy.act(env.reset(seed=seed)[0]) == env.side for seed in range(40)]) >= 0.9


def test_an_image_brings_defaults_of_its_own_to_python_and_the_command():
    agent, planned = ReinforceAgent(Dot, seed=0), plan_run({"env": f"{__name__}:Dot"}).options
    assert (agent.options.hidden_sizes, agent.options.gae_lambda) == ((256,), 1)
    agent.train(1, progress=False)
    for options in (agent.options, planned):
        assert (options.hidden_sizes, options.gae_lambda) == ((256,), 0.9)
    earlier = plan_run({"env": f"{__name__}:Dot", "encoder": "plain", "value_optimizer": "adam"})
    assert earlier.options.hidden_sizes == Options().hidden_sizes
    assert earlier.options.value_learning_rate == Options().value_learning_rate


class Neighbours(gym.Env):
    """Pays for saying whether the food is left or right of the player, wherever the two are."""

    observation_space, action_space = spaces.MultiBinary((12, 12, 14)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, column, self.side = self.np_random.integers([0, 1, 0], [12, 11, 2])
        self.grid = np.zeros(self.observation_space.shape, np.int8)
        self.grid[row, column, 0] = self.grid[row, column + 2 * self.side - 1, 13] = 1
        return self.grid, {}

    def step(self, action):
        return self.grid, float(action == self.side), True, False, {}


def test_what_is_learned_at_one_place_of_a_grid_holds_at_the_others(tmp_path):
    agent = ReinforceAgent(Neighbours, seed=0)
    agent.train(10_000, progress=False)
    policy, env = load_policy(agent.export(tmp_path / "policy.tflite")), Neighbours()
    assert np.mean([policy.act(env.reset(seed=seed)[0]) == env.side for seed in range(100)]) >= 0.95


@pytest.mark.parametrize(
    ("space", "shapes"),
    [
        (spaces.Box(0, 1, (10, 10, 4), bool), [(10, 10, 4)]),
        (spaces.Box(0, 1, (3, 9, 12)), [(9, 12, 3)]),
        (spaces.Box(0, 1, (20, 10), np.int8), [(20, 10, 1)]),
        (spaces.Dict(map=spaces.MultiBinary((8, 8, 20)), hp=spaces.Box(0, 9)), [(1,), (8, 8, 20)]),
        (spaces.Box(0, 1, (20, 10)), []),
        (spaces.Box(0, 1, (6, 7, 2), np.int8), []),
        (spaces.Box(0, 9, (10, 10, 3), np.int8), []),
    ],
)
def test_which_observations_are_grids(space, shapes):
    layout = Layout(space, "observation")
    encoder = Encoder(layout, normalize=True, grids=True)
    features = encoder.call(list(map(tf.constant, layout.read(space.sample()))))
    assert [x.shape[1:] for x in features] == (shapes or [space.shape])
    assert encoder.images == bool(shapes)
    assert not Encoder(layout, normalize=True, plain=True, grids=True).images


@pytest.mark.parametrize("shape", [(30, 33, 2), (84, 84, 4), (26, 50, 1), (9, 10, 5)])
def test_products_with_patches_are_the_convolutions(shape):
    network = convolutions(shape, plain=False)
    images = tf.constant(np.random.default_rng(0).normal(size=(3, *shape)), tf.float32)
    with Form(unfolded=True).traced():
        np.testing.assert_allclose(convolve(network, images), network(images), atol=1e-4)


def test_the_background_is_the_mean_of_all_frames():
    layer = Background(Layout(SCREEN, "observation").leaves[0])
    frames = np.random.default_rng(0).uniform(0, 255, (7, 30, 33, 2)).astype(np.float32)
    np.testing.assert_allclose(layer.call(frames), frames / 255, rtol=1e-6)
    for part in (frames[:2], frames[2:]):
        layer.update(tf.constant(part), 1.0)
    np.testing.assert_allclose(layer.mean, frames.mean(0), rtol=1e-5)
    assert layer.variance.numpy() == pytest.approx(frames.var(0).mean(), rel=1e-4)


@settings(max_examples=200)
@given(st.integers(8, 2000), st.integers(8, 2000))
def test_the_convolutions_see_every_pixel_and_end_small(height, width):
    sides = np.array([height, width])
    for filters, size, strides in _fitted(sides):  # noqa: B007
        assert not ((sides - size) % strides).any()
        sides = (sides - size) // strides + 1
    assert 0 < filters * sides.prod() <= MAX_OUTPUTS


def test_nothing_needs_the_first_device(tmp_path):
    script = """
import tensorflow as tf
two = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
from tests.model.test_pixels import Dot, ReinforceAgent
with tf.device("/CPU:1"):
    agent = ReinforceAgent(Dot, seed=0, lanes=2, horizon=4)
    assert agent.train(16, progress=False).update.kl > 0
assert {weight.value.device[-5:] for weight in agent.policy.weights} == {"CPU:1"}
agent.train(8, progress=False)
agent.export("policy")
"""
    python("-c", script, cwd=tmp_path)
