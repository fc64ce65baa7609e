"""A run's folder from Python, and every way for a run to end."""

import json
import shutil
import signal
import warnings
from pathlib import Path

import keras
import pytest

from tests.support import assert_same_weights, command, files, metrics, python
from tests.toy_envs import Ledger
from tfreinforce import InputError, ReinforceAgent, TrainingError, load_policy

LEDGER = ("--env", "tests.toy_envs:Ledger")
pytestmark = pytest.mark.usefixtures("in_own_folder")


def small(env, **options):
    return ReinforceAgent(env, seed=0, hidden_sizes=(4,), horizon=8, **{"lanes": 2} | options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run = tmp_path_factory.mktemp("finished") / "run"
    small("Pendulum-v1").train(640, out=run, checkpoint_every=160)
    return run


@pytest.fixture
def run(finished):
    return Path(shutil.copytree(finished, "run"))


def test_the_commands_take_a_run_of_an_env_with_no_name():
    agent = small(Ledger(), network=keras.layers.Dense(3), log_info=["fill_rate"])
    result = agent.train(160, out="run", checkpoint_every=48, evaluate_every=64)
    assert result.info == {"fill_rate": pytest.approx(0.7), "is_success": 1}
    assert agent.evaluate(2).info == pytest.approx(result.info)
    entries = "checkpoints config.toml curve.png metrics.csv savedmodel summary.json tensorboard"
    assert sorted(path.name for path in Path("run").glob("[a-z]*")) == entries.split()
    rows = metrics("run")
    assert (rows[-1]["fill_rate"], rows[-1]["is_success"]) == ("0.7", "1")
    assert sum(bool(row["evaluation_return"]) for row in rows) == 2

    for words in (["evaluate"], ["resume"], ["play", "--video", "a.gif"]):
        assert "--env" in command(*words, "run", code=1)
    assert "fill_rate 0.7, is_success 1" in command("evaluate", "run", *LEDGER)
    assert "Python object" in command("train", "--config", "run/config.toml", "X-v0", code=1)
    command("plot", "run")
    command("export", "run", "a.tflite")
    command("resume", "run", "--steps", 208, *LEDGER)
    assert [int(row["steps"]) for row in metrics("run")] == list(range(16, 209, 16))
    assert json.loads(command("evaluate", "run", "--json"))["info"]["is_success"] == 1


@pytest.mark.parametrize("env", [Ledger, lambda: Ledger, lambda: "CartPole-v1"])
def test_checkpoints_and_evaluations_leave_the_weights_alone(env):
    plain, watched = small(env()), small(env())
    plain.train(320)
    watched.train(320, out="run", checkpoint_every=30, evaluate_every=50, evaluate_episodes=2)
    assert_same_weights(plain, watched)


def test_an_agent_goes_on_in_its_own_folder_alone(run):
    before, older = files(run), min((run / "checkpoints").iterdir())
    for stranger in (small("Pendulum-v1"), ReinforceAgent.load(older)):
        with pytest.raises(InputError, match="another run"):
            stranger.train(16, out=run)
    Path("mine").mkdir()
    Path("mine/config.toml").write_text("gamma = 0.5")
    with pytest.raises(InputError, match="never overwritten"):
        small(Ledger).train(16, out="mine")
    for words in (["--workers", 9], ["--env", "CartPole-v1"], ["--steps", "many"]):
        command("resume", run, "--steps", 999, *words, code=1)
    assert files(run) == before

    agent, unbroken = ReinforceAgent.load(run), small("Pendulum-v1")
    agent.train(16, out=run)
    agent.train(16)
    agent.train(16, out=run)
    assert [row["steps"] for row in metrics(run)[-3:]] == ["640", "656", "688"]
    unbroken.train(688)
    assert_same_weights(agent, unbroken, ReinforceAgent.load(run))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError, SystemExit])
def test_the_last_update_is_saved_and_the_error_raised(error):
    def hook(progress):
        if progress.updates == 3:
            raise error

    agent = small(Ledger)
    with pytest.raises(error):
        agent.train(1000, out="run", on_update=hook)
    assert_same_weights(agent, ReinforceAgent.load("run"))
    assert load_policy("run").metadata["steps"] == int(metrics("run")[-1]["steps"]) == 48


def test_an_env_that_exits_fails_the_run_and_one_that_cannot_close_does_not():
    class Rude(Ledger):
        def step(self, action):
            if self.steps == 20:
                raise SystemExit(0)
            return super().step(action)

        def close(self):
            assert not self.steps

    with pytest.warns(UserWarning, match=r"close\(\) raised"):
        assert small(Rude, lanes=1).train(16).steps == 16
        with pytest.raises(TrainingError, match=r"step\(\) raised SystemExit"):
            small(Rude).train(1000, out="run")
    assert ReinforceAgent.load("run").steps == 32


def test_a_script_that_is_hung_up_on_saves_first():
    script = """
import os, signal, tfreinforce
signal.signal(signal.SIGHUP, signal.SIG_DFL)
hang_up = lambda progress: progress.updates == 2 and os.kill(os.getpid(), signal.SIGHUP)
tfreinforce.ReinforceAgent("Pendulum-v1").train(10**6, out="run", on_update=hang_up)"""
    python("-c", script, code=-signal.SIGHUP)
    assert ReinforceAgent.load("run").steps == 1024


@pytest.mark.parametrize(
    "name",
    [
        "checkpoints/step-000000000640.npz",
        "metrics.csv",
        "summary.json",
        "savedmodel/saved_model.pb",
    ],
)
def test_damage_to_one_file_costs_that_file_alone(name, run, finished):
    (run / name).write_bytes(b"\xff\x00garbage\n" * 9)
    said = command("evaluate", run, "--episodes", 1) + command("resume", run)
    assert name.startswith("savedmodel") or f"{Path(name).name} is damaged" in said
    assert_same_weights(ReinforceAgent.load(run), ReinforceAgent.load(finished))
    assert load_policy(run).metadata["steps"] == 640


def test_a_run_with_only_its_export_left_is_not_overwritten(run):
    shutil.rmtree(run / "checkpoints")
    before = files(run)
    assert "no checkpoints" in command("resume", run, "--steps", 16, code=1)
    assert files(run) == before
    (run / "config.toml").write_text("garbage")
    assert "mean return" in command("evaluate", run, "--episodes", 2)


def test_resume_follows_an_edited_config(run):
    config = (run / "config.toml").read_text()
    (run / "config.toml").write_text(config.replace("lanes = 2", "lanes = 5"))
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert ReinforceAgent.resume(run, steps=641).steps == 680
    (run / "config.toml").write_text(config.replace('recurrent = "none"', 'recurrent = "gru"'))
    assert "recurrent is part of the stored" in command("resume", run, code=1)


def test_an_id_that_only_a_script_registered_is_asked_for(run):
    config = (run / "config.toml").read_text()
    (run / "config.toml").write_text(config.replace("Pendulum-v1", "Pendulous-v1"))
    assert all("--env" in command(name, run, code=1) for name in ("evaluate", "resume"))


def test_a_run_that_has_passed_its_export_does_not_hand_that_out(run):
    agent = ReinforceAgent.load(run)
    agent.train(16)
    agent.save(run / "checkpoints/step-000000000656.npz")  # As a killed resume leaves it.
    with pytest.raises(InputError, match="trained on since its export"):
        load_policy(run)
    assert "is an export" in command("export", run / "savedmodel", "a.tflite", code=1)


def test_a_refused_run_leaves_no_folder():
    class Wrong(Ledger):
        def observe(self):
            return [0, 0, 0]

    with pytest.raises(InputError, match=r"reset\(\).*shape \(2,\)"):
        small(Wrong).train(16, out="run")
    with pytest.raises(InputError, match="lanes=1"):
        small(Ledger, lanes=1).train(16, out="run", evaluate_every=8)
    assert not Path("run").exists()


def test_resume_goes_on_with_the_remaining_seeds(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "step", lambda *_: signal.raise_signal(signal.SIGTERM))
        words = ("--steps", 1, "--workers", 0, "--seeds", "0,1", "--out", "both [2]")
        assert "resume 'both [2]'" in command("train", LEDGER[1], *words, code=143)
    command("resume", "both [2]")
    assert [load_policy(f"both [2]/seed-{n}").metadata["steps"] for n in (0, 1)] == [512, 512]


def test_a_name_from_the_info_stays_text_in_the_metrics():
    class Cheeky(Ledger):
        def step(self, action):
            return *super().step(action)[:4], {"=1+1": 2, "loss": 3}

    with pytest.warns(UserWarning, match="'typo'"):
        small(Cheeky).train(16, out="run", log_info=["=1+1", "loss", "typo"])
    assert [metrics("run")[0][name] for name in ("info_=1+1", "info_loss")] == ["2", "3"]
