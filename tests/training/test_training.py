import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from tests.support import make_agent, play_episode, python, weights
from tests.toy_envs import Counter
from tfreinforce import InputError, ReinforceAgent
from tfreinforce.training.evaluation import Evaluation


def test_stop_rules_count_from_now():
    agent = ReinforceAgent(Counter, seed=0, lanes=2, horizon=None)  # 6 steps an update.
    assert agent.train(12).stopped_by == "steps"
    assert agent.train(12).steps == agent.steps == 24
    assert agent.train(episodes=4).episodes == 12
    assert agent.train(10_000, seconds=1e-9).stopped_by == "seconds"
    assert agent.train(on_update=lambda progress: progress.updates == 9).stopped_by == "hook"
    result = agent.train(10_000, target_return=3)
    assert (result.stopped_by, result.episodes, result.solved) == ("target_return", 100, True)
    with pytest.raises(InputError, match="when to stop"):
        agent.train()
    with pytest.raises(InputError, match="No env is known"):
        make_agent().train(10)


@pytest.mark.parametrize("horizon", [None, 10])
def test_an_env_that_never_ends_still_returns(horizon):
    agent = ReinforceAgent(partial(Counter, None), lanes=2, horizon=horizon, max_episode_steps=50)
    with pytest.warns(UserWarning, match="TimeLimit"):
        assert agent.train(100).steps == 100
    with pytest.warns(UserWarning, match="had not ended after 50 steps"):
        result = agent.evaluate(2)
    assert (result.returns, result.cut) == ([50, 50], 2)


def test_evaluation_does_not_favour_short_episodes():
    agent = ReinforceAgent(SyncVectorEnv([partial(Counter, 2), partial(Counter, 50)]))
    assert sorted(agent.evaluate(10).returns) == [2] * 5 + [50] * 5


def test_the_confidence_interval_is_students():
    low, high = Evaluation([1, 2, 3, 4, 5], [1] * 5, True, 0).confidence_interval
    assert (low + high) / 2 == pytest.approx(3)
    assert high - 3 == pytest.approx(2.776 * np.sqrt(2.5 / 5), rel=1e-3)


def test_evaluating_changes_nothing_and_global_generators_are_left_alone():
    def run(evaluating):
        env = gym.make("CartPole-v1")
        agent = ReinforceAgent(env, seed=0)
        for episode in range(3):
            play_episode(agent, env, seed=None if episode else 0)
            if evaluating:
                agent.evaluate(2, deterministic=False)
            agent.learn()
        agent.train(500, on_update=lambda _: evaluating and not agent.evaluate(2))
        return weights(agent)

    before = random.getstate(), np.random.get_state()[1].tolist()
    np.testing.assert_array_equal(run(False), run(True))
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_another_process_gets_the_same_weights(tmp_path):
    script = (
        "import sys, tfreinforce\n"
        "agent = tfreinforce.ReinforceAgent('CartPole-v1', seed=0)\n"
        "agent.evaluate(3); agent.train(1000); agent.save(sys.argv[1])"
    )
    python("-c", script, tmp_path / "agent")
    agent = ReinforceAgent("CartPole-v1", seed=0)
    agent.train(1000)
    np.testing.assert_array_equal(weights(agent), weights(ReinforceAgent.load(tmp_path / "agent")))


def test_evaluation_keeps_changes_made_to_a_box2d_env():
    env = gym.make("LunarLander-v3")
    agent = ReinforceAgent(env, seed=0)
    usual = np.mean(agent.evaluate(3).lengths)
    env.unwrapped.gravity = -2.0
    assert np.mean(agent.evaluate(3).lengths) > 1.2 * usual


def test_only_true_stops_training():
    answers = iter([7, "logged", [1], np.True_])
    agent = ReinforceAgent(Counter, seed=0, lanes=1, horizon=3)
    assert agent.train(on_update=lambda progress: next(answers)).updates == 4
