"""Each part of what `reset`, `step` and `render` return: accepted, or named in the error."""

from decimal import Decimal

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

from tests.support import command
from tests.toy_envs import Ledger
from tfreinforce import InputError, ReinforceAgent
from tfreinforce.runs.video import _as_rgb

SEEN = np.zeros(2, np.float32)
RESET, STEP = (SEEN, {}), (SEEN, 1.0, True, False, {})


class Scripted(Ledger):
    def __init__(self, reset=RESET, step=STEP):
        self.results = reset, step

    def reset(self, *, seed=None, options=None):
        return self.results[0]

    def step(self, action):
        return self.results[1]


def step_with(index, value):
    return Scripted(step=(*STEP[:index], value, *STEP[index + 1 :]))


@pytest.fixture(scope="module")
def agent():
    return ReinforceAgent(Scripted(), seed=0)


@pytest.mark.parametrize(
    "env",
    [
        Scripted([SEEN, None], list(STEP)),
        step_with(0, np.array(["mon", 1.5, 30], object)[1:]),
        *(step_with(1, one) for one in (True, np.int8(1), np.ones(1), [1], Decimal(1))),
        *(step_with(2, flag) for flag in (1, np.ones(1, bool), np.float32(1))),
        step_with(3, None),
        step_with(4, None),
        step_with(4, {"is_success": np.ones(1), "note": object()}),
    ],
)
def test_ordinary_results_are_accepted(env, agent):
    assert agent.evaluate(2, env=env).returns == [1, 1]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Scripted(reset=SEEN), r"reset\(\): it must return \(observation, info\)"),
        (Scripted(reset=None), r"reset\(\): it must return \(observation, info\)"),
        (Scripted(reset=(None, {})), r"reset\(\): observation must be numbers"),
        (Scripted(step=STEP[:4]), r"step\(\): .*truncated, info\), but returned 4 values"),
        (TimeLimit(Scripted(step=STEP[:4]), 9), r"step\(\): .*but returned 4 values"),
        (Scripted(step=None), r"step\(\): it must return"),
        (
            Scripted(step=([np.nan, 0], 1, False, False, {})),
            r"step\(\): observation must be finite",
        ),
        (step_with(1, None), r"step\(\): reward must be one number"),
        (step_with(1, np.nan), r"step\(\): reward must be finite"),
        (step_with(2, np.ones(2)), r"step\(\): terminated must be True or False"),
        (step_with(3, {}), r"step\(\): truncated must be True or False"),
        (step_with(4, {"is_success": "yes"}), r"step\(\): info\['is_success'\] must be one number"),
    ],
)
def test_a_broken_result_is_named(env, message, agent):
    with pytest.raises(InputError, match=message):
        agent.evaluate(1, env=env)


@pytest.mark.parametrize(
    "white", [np.ones((2, 3, 3)), np.full((2, 3), 255), np.full((2, 3, 4), 255.0), [[True] * 3] * 2]
)
def test_any_ordinary_frame_is_filmed(white):
    np.testing.assert_array_equal(_as_rgb(white), np.full((2, 3, 3), 255, np.uint8), strict=True)


def test_a_missing_frame_is_named():
    with pytest.raises(InputError, match=r"image of shape .* got None"):
        _as_rgb(None)


def test_the_command_reads_false_in_any_case_and_names_an_empty_module(in_own_folder):
    lake = ("FrozenLake-v1", "--env-arg", "is_slippery=FALSE", "--workers", 0)
    command("train", *lake, "--steps", 1, "--out", "run")
    assert ReinforceAgent.load("run")._get_state()["env"]["args"] == {"is_slippery": False}
    assert "json was imported, but it neither" in command("train", "json:Nothing-v0", code=1)
