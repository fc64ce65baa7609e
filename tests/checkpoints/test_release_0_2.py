"""What 0.2.0 wrote opens whole, and goes on as it would have there."""

import json
import shutil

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
    np.testing.assert_allclose(
        agent.policy(observations), then["outputs_after_learning"], atol=1e-5
    )
    used = agent.options
    agent.train(1)
    assert agent.options == used


def test_a_run_evaluates_and_resumes(tmp_path):
    run = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    then, rows = json.loads((FIXTURES / "run-evaluation.json").read_text()), metrics(run)
    for path in (run, shutil.copytree(run / "savedmodel", tmp_path / "away")):
        now = json.loads(command("evaluate", path, "--json", "--episodes", 3))
        assert now["returns"] == pytest.approx(then["returns"], rel=1e-4)
    command("resume", run, "--steps", 7500, "--workers", 0)
    assert metrics(run)[:-1] == rows
    assert load_policy(run).metadata["steps"] == 7680
