"""The group baseline, and the best of several tries."""

import itertools
import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.support import PLAIN, ZERO, assert_same_weights, command, make_agent, uniform
from tests.toy_envs import Masked
from tfreinforce import InputError, ReinforceAgent


class Puzzle(gym.Env):
    """Pays a large amount that depends on the seed, and 1 for each right guess of a shown bit."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)

    def __init__(self, seeds=None, honest=True):
        self.seeds, self.honest = [] if seeds is None else seeds, honest

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.honest or not self.seeds else None)
        self.seeds.append(seed)
        self.shown, self.left = self.np_random.random(2, np.float32), 2
        return self.shown, {}

    def step(self, action):
        self.left -= 1
        right = action == (self.shown[0] > 0.5)
        return self.shown, 1000 * self.shown[1].item() + right, not self.left, False, {}


@pytest.mark.parametrize("returns", ["episode", "to-go"])
def test_the_estimator_is_unbiased(returns):
    """Two steps, which pay a₁ and then 3·a₁·a₂, so the mean return is p + 3p²."""
    agent = uniform(make_agent(baseline="group", returns=returns, learning_rate=1.0, **PLAIN))
    agent.policy.head.bias.assign([0, np.log(3)])
    p, start, mean_step = 0.75, agent.policy.get_weights(), 0.0
    for actions in itertools.product([0, 1], repeat=4):
        agent.policy.set_weights(start)
        for first, second in (actions[:2], actions[2:]):
            agent.remember(ZERO, first, first)
            agent.remember(ZERO, second, 3 * first * second, True)
        agent.learn()
        chance = p ** sum(actions) * (1 - p) ** (4 - sum(actions))
        mean_step += chance * (agent.policy.head.bias.numpy()[1] - np.log(3))
    assert mean_step == pytest.approx((1 + 6 * p) * p * (1 - p), rel=1e-4)


def test_one_env_plays_each_group_in_turn():
    env = Puzzle()
    ReinforceAgent(env, seed=0, baseline="group", group_size=3, lanes=6).train(24, progress=False)
    assert [len(list(run)) for _, run in itertools.groupby(env.seeds)] == [3] * 4
    assert len(set(env.seeds)) == 4


@pytest.mark.parametrize("vector", [False, True])
def test_it_sees_through_what_the_instance_decides(vector):
    env = gym.wrappers.vector.RecordEpisodeStatistics(gym.vector.SyncVectorEnv([Puzzle] * 32))
    agent = ReinforceAgent(env if vector else Puzzle, seed=0, baseline="group")
    agent.train(4000, progress=False)
    assert [agent.act([x, 0.5], deterministic=True) for x in (0.1, 0.3, 0.7, 0.9)] == [0, 0, 1, 1]


def test_workers_and_a_checkpoint_change_nothing(tmp_path):
    def make():
        return Masked("info")

    agents = [ReinforceAgent(make, seed=0, baseline="group", group_size=2, lanes=6) for _ in "ab"]
    agents[0].train(48, progress=False)
    agents[1].train(24, workers=2, progress=False)
    agents[1].save(tmp_path / "agent")
    agents[1] = ReinforceAgent.load(tmp_path / "agent", make)
    agents[1].train(24, progress=False)
    assert_same_weights(*agents)


def test_what_is_no_group_is_refused():
    with pytest.raises(InputError, match="group_size must be a whole number of at least 2"):
        make_agent(baseline="group", group_size=1)
    with pytest.raises(InputError, match=r"lanes \(10\) must be a multiple of group_size \(4\)"):
        make_agent(baseline="group", group_size=4, lanes=10)
    agent = ReinforceAgent(Puzzle(honest=False), seed=0, baseline="group", group_size=5)
    for call in (lambda: agent.train(1), lambda: agent.evaluate(1, best_of=2)):
        with pytest.raises(InputError, match="different starts for the same"):
            call()
    agent.remember(ZERO, 0, 1, True)
    with pytest.raises(InputError, match="one is no group"):
        agent.learn()
    agent.remember(ZERO, 1, 0, True)
    assert agent.learn().episodes == 2


def test_the_best_of_several_tries(tmp_path):
    agent = ReinforceAgent(Puzzle, seed=0)
    once, best = (agent.evaluate(5, best_of=k) for k in (1, 30))
    gains = np.subtract(best.returns, once.returns)
    assert set(gains.round(6)) <= {0, 1, 2} and gains.sum() > 0
    assert len(set(best.returns)) == 5
    assert "sampled actions, best of 30" in str(best)
    path = ReinforceAgent("CartPole-v1", seed=0).export(tmp_path / "policy.tflite")
    result = json.loads(command("evaluate", path, "--best-of", 20, "--episodes", 3, "--json"))
    assert len(result["returns"]) == 3 and min(result["returns"]) > 30
