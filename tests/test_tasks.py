"""A small task with a known answer for each kind of space, and for masks and memory."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.support import play_episode
from tests.toy_envs import Masked, OneShot, Recall
from tfreinforce import ReinforceAgent

NOTHING, TWO = spaces.Discrete(1), spaces.Discrete(2)
GRID = spaces.MultiDiscrete([[2, 3], [2, 2]], start=[[1, 0], [-1, 5]])
NESTED = spaces.Dict(a=spaces.Tuple([TWO, spaces.Dict(x=spaces.Box(-1, 1, ()))]), b=TWO)
MIXED = spaces.Dict(pick=TWO, amount=spaces.Box(0, 10, (1,)))
TASKS = {  # Each pays at most 1.
    "discrete": (
        spaces.Discrete(3, start=2),
        spaces.Discrete(3, start=-1),
        lambda o, a: a == o - 3,
    ),
    "multidiscrete": (GRID, GRID, lambda o, a: (o == a).mean()),
    "multibinary": (spaces.MultiBinary(3), spaces.MultiBinary(3), lambda o, a: (o == a).mean()),
    "large box": (spaces.Box(999, 1001, (2, 2)), TWO, lambda o, a: a == (o[1, 0] > 1000)),
    "tiny box": (spaces.Box(0, 1e-6, (1,), np.float64), TWO, lambda o, a: a == (o[0] > 5e-7)),
    "offset box": (
        NOTHING,
        spaces.Box(np.float32([100, -0.01]), np.float32([200, 0.01])),
        lambda o, a: 1 - abs(a[0] - 170) / 50,
    ),
    "best on the bound": (NOTHING, spaces.Box(0, 1, (1,)), lambda o, a: a[0]),
    "integer box": (TWO, spaces.Box(0, 6, (1,), int), lambda o, a: 1 - abs(a[0] - 2 - 2 * o) / 2),
    "nested": (
        NESTED,
        MIXED,
        lambda o, a: (a["pick"] == o["a"][0]) - abs(a["amount"][0] - 3 - 4 * o["b"]) / 10,
    ),
}


@pytest.mark.parametrize("task", TASKS)
def test_each_kind_of_space_is_learned(task):
    agent = ReinforceAgent(OneShot(*TASKS[task]), seed=0, horizon=16)
    agent.train(12_000)
    assert agent.evaluate(200, env=OneShot(*TASKS[task])).mean_return > 0.93


def test_images_are_learned():
    image = spaces.Box(0, 255, (24, 24, 1), np.uint8)

    def draw(side):
        pixels = np.zeros(image.shape, np.uint8)
        pixels[4:12, 10 * side : 10 * side + 8] = 255
        return {"camera": pixels, "other": 0}

    space = spaces.Dict(camera=image, other=TWO)
    env = gym.wrappers.TransformObservation(OneShot(TWO, TWO, lambda o, a: o == a), draw, space)
    agent = ReinforceAgent(env, seed=0, lanes=32)
    agent.train(1500)
    assert agent.evaluate(50, env=env).mean_return == 1


@pytest.mark.parametrize(("where", "workers"), [("info", 0), ("observation", 0), ("method", 2)])
def test_masked_tasks_are_learned(where, workers):
    agent = ReinforceAgent(partial(Masked, where), seed=0, gamma=0.5, lanes=16)
    agent.train(6000, workers=workers)
    assert agent.evaluate(50).mean_return == 4


@pytest.mark.parametrize(
    ("recurrent", "horizon", "workers"), [("gru", None, 0), ("lstm", 6, 2), (None, None, 0)]
)
def test_only_a_policy_with_memory_recalls_the_cue(recurrent, horizon, workers):
    agent = ReinforceAgent(Recall, seed=0, recurrent=recurrent, horizon=horizon, lanes=16)
    agent.train(10_000, workers=workers)
    score = agent.evaluate(200).mean_return
    assert score == 1 if recurrent else score < 0.7


def test_memory_works_in_the_hand_written_loop():
    env = Recall()
    agent = ReinforceAgent(env, seed=0, recurrent="gru")
    for episode in range(500):
        play_episode(agent, env, seed=episode)
        agent.learn()
    assert agent.evaluate(100).mean_return == 1


def test_blackjack_trains_reloads_and_exports(tmp_path):
    from tfreinforce import load_policy

    agent = ReinforceAgent("Blackjack-v1", seed=0, horizon=16, lanes=16, optimizer="kfac")
    agent.train(30_000)
    agent.save(tmp_path / "agent")
    for policy in (
        agent,
        ReinforceAgent.load(tmp_path / "agent"),
        load_policy(agent.export(tmp_path / "a.tflite")),
    ):
        assert policy.act((20, 10, 0), deterministic=True) == 0  # Stick.
        assert policy.act((8, 10, 0), deterministic=True) == 1  # Hit.
