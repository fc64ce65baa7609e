import csv
import json
import sys

import numpy as np
import pytest
from PIL import Image

from tests.support import command, weights
from tfreinforce import ReinforceAgent, load_policy, workflows
from tfreinforce.runs.folder import RunFolder

MY_ENV = """
import gymnasium as gym
class MyEnv(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(2)
    def __init__(self, pay, label, fail_after=None, sour_after=None):
        assert label == "__import__('os')"
        self.pay, self.fail_after, self.sour_after, self.steps = pay, fail_after, sour_after, 0
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        self.steps += 1
        if self.steps == self.fail_after:
            raise RuntimeError("the simulator broke")
        soured = self.sour_after and self.steps > self.sour_after
        return 0, (-1 - action if soured else self.pay * action), True, False, {}
gym.register("My-v0", MyEnv)
"""
MINE = ("train", "myenv:My-v0", "--env-arg", "pay=2.5", "--env-arg", "label=__import__('os')")
SHORT = ("--seed", 0, "--workers", 0, "--steps")


@pytest.fixture(autouse=True)
def my_env(in_own_folder, tmp_path):
    (tmp_path / "myenv.py").write_text(MY_ENV)


def summary(folder):
    with open(f"{folder}/summary.json") as file:
        return json.load(file)


def test_a_run_from_training_to_export(tmp_path):
    output = command(
        "train", "CartPole-v1", "--seed", 0, "--out", "my run", "--evaluate-every", "2e4"
    )
    assert "Solved after" in output
    assert "tfreinforce evaluate 'my run'" in output
    result, run = summary("my run"), tmp_path / "my run"
    assert result["solved"]
    assert result["mean_return"] >= 475
    rows = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))
    assert int(rows[-1]["steps"]) == result["steps"]
    assert sum(bool(row["evaluation_return"]) for row in rows) == result["steps"] // 20_000

    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    losses = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in losses] == pytest.approx([float(row["loss"]) for row in rows])
    assert Image.open(run / "curve.png").size == (700, 400)

    command("export", run, "policy.onnx")
    checkpoint = max((run / "checkpoints").iterdir())  # The final weights, which need not be best.
    for path, least in {
        run: 400,
        run / "savedmodel": 400,
        "policy.onnx": 400,
        checkpoint: 100,
    }.items():
        scored = json.loads(command("evaluate", path, "--episodes", 4, "--json"))
        assert (scored["episodes"], scored["deterministic"]) == (4, True)
        assert scored["mean_return"] > least
    assert "sampled actions" in command("evaluate", "policy.onnx", "--sample", "--episodes", 2)

    # The config repeats the run, and the evaluations did not change it.
    command("train", "--config", run / "config.toml", "--evaluate-every", "none", "--out", "again")
    np.testing.assert_array_equal(*(weights(ReinforceAgent.load(p)) for p in (run, "again")))
    assert "never overwritten" in command("train", "CartPole-v1", "--out", run, code=1)


def test_an_env_from_the_current_folder_is_found_everywhere(tmp_path):
    (tmp_path / "c.toml").write_text(
        'wrappers = [{name = "ClipReward", max_reward = 2.0}]\nlanes = 2'
    )
    command(
        *MINE, "--config", "c.toml", "--lanes", 4, "--workers", 2, "--steps", 2000, "--out", "run"
    )
    assert RunFolder(tmp_path / "run").read_config().options.lanes == 4
    command("resume", "run", "--steps", "4_000")
    assert 4000 <= summary("run")["steps"] < 4200
    assert "mean return 2 " in command("evaluate", "run/savedmodel")
    assert "cannot be shown" in command("play", "run", "--video", "a.gif", code=1)
    command("export", "run", "away.tflite")
    assert "--env" in command("evaluate", "away.tflite", code=1)
    away = ("evaluate", "away.tflite", "--env", "myenv:My-v0")
    assert "--env-arg label=VALUE" in command(*away, code=1)
    assert "mean return 2 " in command(*away, *MINE[2:])


def test_an_env_that_raises_leaves_a_checkpoint():
    output = command(*MINE, "--env-arg", "fail_after=100", *SHORT, 9000, "--out", "run", code=1)
    assert "RuntimeError: the simulator broke" in output
    assert "tfreinforce resume run" in output
    assert ReinforceAgent.load("run").steps > 0


def test_a_run_that_diverges_leaves_finite_weights():
    wild = ("--optimizer", "sgd", "--learning-rate", "1e38", "--no-scale-advantages")
    assert "not finite" in command(
        "train", "Pendulum-v1", *wild, *SHORT, 9000, "--out", "run", code=1
    )
    assert np.isfinite(weights(ReinforceAgent.load("run"))).all()


def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    command("train", "CartPole-v1", *SHORT, 500, "--out", "run")

    def full_disk(*arguments, **keywords):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numpy.save", full_disk)
    assert "No space left on device" in command("resume", "run", "--steps", 2000, code=1)
    assert ReinforceAgent.load("run").steps == summary("run")["steps"]


def test_a_run_that_got_worse_exports_its_best():
    output = command(
        *MINE, "--env-arg", "sour_after=200", *SHORT, 40_000, "--entropy-bonus", 0.2, "--out", "run"
    )
    assert "the best policy, from just before step" in output
    assert ReinforceAgent.load("run").act(0, deterministic=True) == 0
    command("export", "run", "best.tflite")
    assert load_policy("run").act(0) == load_policy("best.tflite").act(0) == 1


def test_two_processes_cannot_write_one_run(tmp_path):
    command("train", "CartPole-v1", *SHORT, 500, "--out", "run")
    with RunFolder(tmp_path / "run").locked():
        assert "Another process" in command("resume", "run", "--steps", 900, code=1)


def test_seeds_are_run_and_plotted(tmp_path):
    command("train", "CartPole-v1", "--seeds", "0,1", "--steps", 2000, "--out", "_$x^$")
    assert [summary(f"_$x^$/seed-{seed}")["seed"] for seed in (0, 1)] == [0, 1]
    command("plot", "_$x^$", "--out", "both.svg")
    assert "_$x^$: mean and range of 2 seeds" in (tmp_path / "both.svg").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train cartpole-v1", "Did you mean CartPole-v1?"),
        ("train LunarLander-v2", "Did you mean LunarLander-v3?"),
        ("train CartPole-v1 --gama 0.9", "--gamma"),
        ("train CartPole-v1 --steps many", "steps must be a whole number"),
        ("train CartPole-v1 --optimizer adan", "Did you mean adam?"),
        ("train CartPole-v1 --env-arg colour=red", "colour"),
        ("train CartPole-v1 --env-arg red", "KEY=VALUE"),
        ("train CartPole-v1 --wrapper NormalizeObservation", "misread raw observations"),
        ("train CartPole-v1 --config missing.toml", "no file missing.toml"),
        ("train broken:My-v0", "No module named 'its_own_dependency'"),
        ("train", "Name an env"),
        ("resume nowhere", "not a run's folder"),
        ("evaluate myenv.py", "not a run, a checkpoint or an export"),
        ("plot .", "not a run's folder"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_run(words, message, tmp_path):
    (tmp_path / "broken.py").write_text("import its_own_dependency")
    output = command(*words.split(), code=2 if message in ("--gamma", "KEY=VALUE") else 1)
    (line,) = (line for line in output.splitlines() if not line.startswith("Training"))
    assert message in line
    assert not list(tmp_path.glob("runs/*/*.*[lv]"))


def test_the_cliff_is_crossed_with_no_preset():
    # With too little exploration, the policy keeps clear of the cliff and never finds the goal.
    command("train", "CliffWalking-v1", "--out", "run", *SHORT, 200_000)
    assert summary("run")["mean_return"] > -20


def test_a_missing_extra_names_itself(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    assert 'pip install ".[envpool]"' in command("train", "CartPole-v1", "--envpool", code=1)


def test_tuning_goes_on_where_it_stopped_and_its_result_trains(tmp_path, monkeypatch):
    monkeypatch.setattr("tfreinforce.workflows.tuning.RECHECK_SEEDS", 1)
    words = ("tune", "CartPole-v1", "--steps", 1500, "--seed", 0, "--gamma", 0.97, "--lanes", 2)
    words += ("--out", "100% sure?")
    assert "trial 0:" in command(*words, "--trials", 1)
    assert "would not compare" in command(*words, "--gamma", 0.5, code=1)
    output = command(*words, "--trials", 2)
    assert "trial 1:" in output
    assert "trial 0:" not in output
    assert (tmp_path / "100% sure?/study.db").exists()
    config = workflows.plan_run(workflows.read_config("100% sure?/best.toml"))
    assert (config.options.gamma, config.settings.steps) == (0.97, 1_000_000)
