"""The line that a run gets when it ends unsolved."""

import json
import re

import numpy as np
import pytest
from gymnasium import spaces

from tests.support import TWO, command
from tests.toy_envs import OneShot
from tfreinforce import ReinforceAgent, UpdateStats
from tfreinforce.spaces.interface import Interface
from tfreinforce.training.diagnosis import Diagnosis

NOISE = np.random.default_rng(0).normal(size=100)
RISING, LEVELLED = np.arange(100) + NOISE, np.minimum(np.arange(100), 30) + NOISE


def advice(returns, entropy=0.5, explained=0.5, actions=TWO, has_goal=True, is_first=True):
    diagnosis = Diagnosis(Interface(TWO, actions).actions)
    for value in returns:
        diagnosis.add(UpdateStats(512, 4, value, 128, 0, entropy, 0, 0, explained))
    return diagnosis.advice(has_goal, is_first)


@pytest.mark.parametrize(
    ("returns", "metrics", "expected"),
    [
        ([-200] * 100, {}, "returned -200.*no reward"),
        (RISING, {"entropy": 0}, "still rising"),
        (np.arange(10_000), {}, "still rising"),
        (LEVELLED, {"entropy": 0.001}, "entropy is gone"),
        (LEVELLED, {"entropy": -3, "actions": spaces.Box(-1, 1)}, "entropy is gone"),
        (LEVELLED, {"entropy": -1, "actions": spaces.Box(-1, 1)}, "levelled off"),
        (LEVELLED, {"explained": 0.01}, "baseline explains"),
        (NOISE, {"has_goal": False}, "not rising"),
    ],
)
def test_each_symptom_is_named(returns, metrics, expected):
    assert re.search(expected, advice(returns, **metrics))


def test_nothing_is_said_without_cause():
    assert advice(RISING[:5]) is None
    assert advice(LEVELLED, entropy=0, has_goal=False) is None
    assert advice([1.0] * 100, has_goal=False, is_first=False) is None


def test_train_says_it_once_and_returns_it(capsys):
    def train(**arguments):
        agent = ReinforceAgent(OneShot(TWO, TWO, lambda *_: 0), seed=0, horizon=1)
        return agent.train(400, **arguments).advice

    assert "no reward" in (line := train())
    assert capsys.readouterr().err.count(line) == 1
    assert train(progress=False) == line
    assert capsys.readouterr().err == ""
    assert train(target_return=0) is None


def test_the_command_says_it_after_the_summary(tmp_path):
    words = (
        "--steps",
        4000,
        "--lanes",
        1,
        "--horizon",
        200,
        "--learning-rate",
        0,
        "--out",
        tmp_path,
    )
    output = command("train", "MountainCar-v0", *words)
    line = json.loads((tmp_path / "summary.json").read_text())["advice"]
    assert "no reward" in line
    assert output.count(line) == 1
    assert output.index("Stopped after") < output.index(line)
