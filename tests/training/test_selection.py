import numpy as np
import pytest

from tests.support import TWO
from tests.toy_envs import OneShot
from tfreinforce import ReinforceAgent
from tfreinforce.training.selection import choose_weights


@pytest.mark.parametrize(("final_arm", "exported"), [(1, "final"), (0, "average")])
def test_a_solved_runs_export_must_reach_the_target_greedily(final_arm, exported):
    agent = ReinforceAgent(lambda: OneShot(TWO, TWO, lambda observation, arm: arm), seed=0)
    for name, arm in [("best", 0), ("average", 1), (None, final_arm)]:
        agent.policy.head.bias.assign(10 * np.eye(2)[arm])
        if name:
            agent._trainer.task.scores.snapshots[name] = agent.policy.get_weights()
    assert choose_weights(agent._trainer, agent.options, reached=1) == exported
    assert agent.act(0, deterministic=True) == final_arm
