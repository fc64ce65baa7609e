from functools import partial

import numpy as np
import pytest

from tests.support import QUICK, TWO, metrics, uniform
from tests.toy_envs import OneShot
from tfreinforce import ReinforceAgent, load_policy
from tfreinforce.training.selection import choose_weights

PAYS_ITS_ARM = partial(OneShot, TWO, TWO, lambda observation, arm: arm)


@pytest.mark.parametrize(("final_arm", "exported"), [(1, "final"), (0, "average")])
def test_a_solved_runs_export_must_reach_the_target_greedily(final_arm, exported):
    agent = ReinforceAgent(PAYS_ITS_ARM, seed=0)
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


def noting_resets(seeds, reward):
    """An agent whose envs add each reset's seed to `seeds`."""

    class Seeded(OneShot):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    return ReinforceAgent(lambda: Seeded(TWO, TWO, reward), seed=0)


def test_no_evaluation_plays_the_episodes_that_chose_the_policy():
    seeds = []
    agent = noting_resets(seeds, lambda observation, arm: 1)
    choose_weights(agent._trainer, agent.options, reached=1)
    choosing, seeds[:] = set(seeds), []
    agent.evaluate()
    assert len(choosing) == 17 and choosing & set(seeds) == {None}


def test_both_rounds_count_and_play_different_episodes():
    seeds, rewards = [], iter([0, 4] * 8 + [1.4] * 64)  # The second round alone would miss.
    agent = noting_resets(seeds, lambda *_: next(rewards))
    assert choose_weights(agent._trainer, agent.options, reached=1.5, can_go_on=True) == "final"
    assert len(set(seeds) - {None}) == 2 * 16


def near_even(greedy_arm):
    """Sampling earns about 0.5, and greedy play earns `greedy_arm`. It learns next to nothing."""
    agent = ReinforceAgent(PAYS_ITS_ARM, seed=0, horizon=8, lanes=2, learning_rate=1e-9, **QUICK)
    uniform(agent).policy.head.bias.assign(0.01 * np.eye(2)[greedy_arm])
    return agent


@pytest.mark.parametrize(
    ("greedy_arm", "limits", "stopped_by", "steps"),
    [
        (1, {}, "target_return", 112),
        (0, {}, "target_return", 240),  # After tries at 112, 144 and 192.
        (0, {"steps": 112}, "target_return", 112),
        (0, {"steps": 128}, "steps", 128),
        (0, {"on_update": lambda progress: progress.steps == 112}, "hook", 112),
    ],
)
def test_a_run_goes_on_while_greedy_play_misses(greedy_arm, limits, stopped_by, steps, tmp_path):
    result = near_even(greedy_arm).train(target_return=0.2, out=tmp_path, **limits)
    assert (result.stopped_by, result.steps, result.solved) == (stopped_by, steps, True)
    assert [int(row["steps"]) for row in metrics(tmp_path)] == list(range(16, steps + 1, 16))


def test_a_run_stops_once_greedy_play_has_caught_up(tmp_path):
    agent = near_even(0)

    def improve(progress):
        if progress.steps == 128:
            agent.policy.head.bias.assign([0, 0.01])

    assert agent.train(target_return=0.2, out=tmp_path, on_update=improve).steps == 144
    assert load_policy(tmp_path / "savedmodel").act(0) == 1


def test_greedy_misses_outlast_an_interruption(tmp_path):
    def interrupt(progress):
        if progress.steps == 160:
            raise KeyboardInterrupt

    agent = near_even(0)
    with pytest.raises(KeyboardInterrupt):
        agent.train(target_return=0.2, out=tmp_path, on_update=interrupt)
    assert ReinforceAgent.resume(tmp_path, PAYS_ITS_ARM).steps == 240
