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


@pytest.mark.parametrize(("target", "episodes"), [(1, 16), (2, 16 + 64), (None, 0)])
def test_weights_that_are_well_ahead_play_few_episodes(target, episodes):
    played = []

    def reward(observation, arm):
        played.append(arm)
        return 1

    agent = ReinforceAgent(lambda: OneShot(TWO, TWO, reward), seed=0)
    assert choose_weights(agent._trainer, agent.options, reached=target) == "final"
    assert len(played) == episodes


def test_no_evaluation_plays_the_episodes_that_chose_the_policy():
    seeds = []

    class Seeded(OneShot):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    agent = ReinforceAgent(lambda: Seeded(TWO, TWO, lambda observation, arm: 1), seed=0)
    choose_weights(agent._trainer, agent.options, reached=1)
    choosing, seeds[:] = set(seeds), []
    agent.evaluate()
    assert len(choosing) == 17 and choosing & set(seeds) == {None}
