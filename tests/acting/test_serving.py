"""Acting in a server, and the process around it."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import VECTOR, ZERO, make_agent, python, shake
from tests.toy_envs import Ledger
from tfreinforce import Evaluation, InputError, ReinforceAgent, TrainingError, load_policy
from tfreinforce.system.process import converting_quietly

BOX, TEN = spaces.Box(-9, 9, (1,)), spaces.Discrete(10)
EPISODES = np.random.default_rng(0).normal(size=(4, 150, 2))
pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.fixture
def switching_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("name", ["agent", "a.tflite", "a.onnx"])
def test_each_thread_gets_its_own_actions_and_state(name, switching_often):
    agent = shake(make_agent(action_space=BOX, recurrent="gru"), 0.2)
    policy = agent if name == "agent" else load_policy(agent.export(name))

    def play(observations):
        policy.reset()
        return [policy.act(each, deterministic=True).item() for each in observations]

    expected = list(map(play, EPISODES))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(play, EPISODES)) == expected


def test_a_recurrent_state_is_never_dropped_silently():
    policy = load_policy(shake(make_agent(recurrent="gru")).export("a.tflite"))
    policy.act(np.ones((3, 2)))
    with pytest.raises(InputError, match="3 observations at a time"):
        policy.act(np.ones((2, 2)))
    with ThreadPoolExecutor(1) as thread, pytest.raises(InputError, match="Another thread"):
        thread.submit(policy.act, np.ones((3, 2))).result()
    policy.reset()
    assert len(policy.act(np.ones((2, 2)))) == 2


def test_masks_reach_the_update_however_late_the_steps_are_remembered():
    agent, masks = make_agent(action_space=TEN), np.eye(10)
    game = [(ZERO + turn, agent.act(ZERO + turn, mask=masks[turn])) for turn in range(10)]
    for observation, action in game:
        agent.remember(observation, action, 1)
    np.testing.assert_array_equal(agent._memory.experience().masks, masks)


def test_a_mask_that_is_in_doubt_is_refused():
    agent = make_agent(TEN, TEN)
    agent.act(0, mask=np.eye(10)[3])
    agent.act(0, mask=np.ones(10))
    while agent.act(0, mask=np.ones(10)) != 3:
        pass
    agent.act(1, mask=np.ones(10))
    with pytest.raises(InputError, match="unclear which"):
        agent.remember(0, 3, 1)


def test_two_masks_both_hold_in_the_agent_and_its_export():
    agent = make_agent(spaces.Dict(x=VECTOR, action_mask=spaces.MultiBinary(10)), TEN)
    observation, mask = {"x": ZERO, "action_mask": np.arange(10) < 5}, np.arange(10) > 2
    for policy in (agent, load_policy(agent.export("a.tflite"), seed=0)):
        assert {policy.act(observation, mask=mask, deterministic=False) for _ in range(50)} == {
            3,
            4,
        }


def test_the_process_is_left_as_it_was_found(capfd, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])

    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        logs = logging.root.manager.disable, list(logging.root.handlers)
        return handlers, logs, dict(os.environ), list(warnings.filters), sys.stdout, sys.stderr

    done, beats = threading.Event(), []

    def beat():
        while not done.wait(0.002):
            beats.append(os.write(1, b"<beat>") and os.write(2, b"<beat>"))

    before, thread = state(), threading.Thread(target=beat)
    thread.start()
    agent = ReinforceAgent(Ledger, seed=0)
    agent.train(1, out="run")
    agent.export("a.tflite")
    done.set()
    thread.join()
    assert state() == before
    assert [text.count("<beat>") for text in capfd.readouterr()] == [len(beats)] * 2


def test_a_process_with_no_output_trains(monkeypatch):
    for name in ("stdout", "stderr", "__stderr__"):
        monkeypatch.setattr(sys, name, None)
    monkeypatch.setattr("tfreinforce.training.display.PIPED_SECONDS", 0)
    assert ReinforceAgent(Ledger, seed=0).train(1, workers=1).steps == 512


def test_a_notebook_is_shown_the_progress(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    ReinforceAgent(Ledger, seed=0).train(1)
    assert "512 steps  return" in capsys.readouterr().out


def test_a_notebook_is_spared_the_converters_logs(monkeypatch, capfd, caplog):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.main_thread()] * 2)
    with caplog.at_level("INFO", "tensorflow"), converting_quietly():
        os.write(2, b"native")
        tf.get_logger().info("routine")
        tf.get_logger().warning("serious")
    assert caplog.messages == ["serious"]
    assert "native" not in capfd.readouterr().err


def test_an_evaluation_shows_as_one_line():
    shown = repr(Evaluation([1.0, 3.0] * 50, [1] * 100, True, 0))
    assert shown.startswith("<Evaluation: greedy actions: mean return 2 over 100 episodes")


def test_help_fits_any_console():
    result = python(
        "-m", "tfreinforce", "train", "-h", env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert "--value-lambda" in result.stdout


def test_a_forked_process_acts_and_is_refused_tensorflow():
    agent = make_agent()
    expected = agent.act(ZERO, deterministic=True)

    def child():
        assert agent.act(ZERO, deterministic=True) == expected
        agent.remember(ZERO, 0, 1)
        with pytest.raises(TrainingError, match="forked"):
            agent.learn()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
