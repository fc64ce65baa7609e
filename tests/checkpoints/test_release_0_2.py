"""What 0.2.0 wrote opens whole, and goes on as it would have there."""

import json
import shutil
import tomllib

import numpy as np
import pytest

from tests.support import ROOT, command, metrics
from tfreinforce import ReinforceAgent, load_policy

FIXTURES = ROOT / "tests/fixtures/release-0.2"
THEN = json.loads((FIXTURES / "expected.json").read_text())


@pytest.mark.parametrize("name", THEN)
def test_a_checkpoint_acts_and_learns_as_it_did(name, tmp_path):
    ReinforceAgent.load(FIXTURES / f"{name}.npz").save(tmp_path / "again")
    agent, then = ReinforceAgent.load(tmp_path / "again"), THEN[name]
    observations = np.array(then["observations"])
    assert agent.steps == then["steps"]
    np.testing.assert_allclose(agent.policy(observations), then["outputs"], atol=1e-6)
    for index, observation in enumerate(observations):
        action = index % 2 if name == "defaults" else [index / 4]
        agent.remember(observation, action, index, index == 3)
    agent.learn()  # Both optimisers' state, and the baseline, decide where this leads.
    # K-FAC now steps the recurrent cell too, which Adam did then.
    tolerance = 1e-5 if name == "defaults" else 5e-3
    np.testing.assert_allclose(
        agent.policy(observations), then["outputs_after_learning"], atol=tolerance
    )
    used = agent.options
    agent.train(1)
    assert agent.options == used


def test_images_keep_their_encoder():
    agent = ReinforceAgent.load(FIXTURES / "image.npz")
    frames = np.random.default_rng(0).integers(256, size=(3, 24, 24, 1), dtype=np.uint8)
    then = [[-0.0199873, 0.0326925], [-0.0125080, 0.0151984], [-0.0089019, 0.0182589]]
    np.testing.assert_allclose(agent.policy(frames), then, atol=1e-6)
    agent.remember(frames[0], 0, 9)
    assert agent.learn().kl > 0 and agent.options.encoder == "plain"


def test_kfac_keeps_its_moments_and_velocities():
    path = FIXTURES / "recurrent-kfac.npz"
    state = ReinforceAgent.load(path)._get_state()
    layers = state["optimizers"]["kfac"]["layers"]
    kept = [array for place in sorted(layers, key=int) for array in layers[place]]
    with np.load(path) as stored:
        count = sum(name.startswith("policy_optimizer/") for name in stored)
        arrays = [stored[f"policy_optimizer/{index}"] for index in range(count)]
    # Those of the dense layers come last but for two numbers. The cell's two kernels had none.
    dense = arrays[-2 - 3 * (len(layers) - 2) : -2]
    assert len(dense) >= 9
    assert all(any(np.array_equal(old, new) for new in kept) for old in dense)
    for place, (*_, velocity) in layers.items():
        assert state["policy"]["weights"][int(place)].shape[1] == velocity.shape[1]


def test_a_run_keeps_its_networks_and_settings(tmp_path):
    run = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    then = tomllib.loads((run / "config.toml").read_text())
    command("train", "--config", run / "config.toml", "--steps", 1, "--out", tmp_path / "again")
    for options in (
        ReinforceAgent.load(run).options,
        ReinforceAgent.load(tmp_path / "again").options,
    ):
        assert (options.activation, options.layer_norm) == ("tanh", False)
        assert options.value_hidden_sizes == options.hidden_sizes == tuple(then["hidden_sizes"])
        for name in ("learning_rate", "entropy_bonus", "initial_std", "value_activation"):
            assert getattr(options, name) == then[name]


def test_a_run_evaluates_and_resumes(tmp_path):
    run = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    then, rows = json.loads((FIXTURES / "run-evaluation.json").read_text()), metrics(run)
    for path in (run, shutil.copytree(run / "savedmodel", tmp_path / "away")):
        now = json.loads(command("evaluate", path, "--json", "--episodes", 3))
        assert now["returns"] == pytest.approx(then["returns"], rel=1e-4)
    command("resume", run, "--steps", 7500, "--workers", 0)
    assert metrics(run)[:-1] == rows
    assert load_policy(run).metadata["steps"] == 7680
