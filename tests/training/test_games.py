"""Self-play on PettingZoo envs."""

import json

import numpy as np
import pytest
from gymnasium import spaces

from tests.support import assert_same_weights, command, metrics
from tfreinforce import InputError, ReinforceAgent, load_policy

pettingzoo = pytest.importorskip("pettingzoo")
pytestmark = pytest.mark.usefixtures("in_own_folder")


class Nim(pettingzoo.AECEnv):
    """Take 1 to 3 of the stones; whoever takes the last one wins."""

    possible_agents = ("first", "second")

    def observation_space(self, agent):
        return spaces.Discrete(8)

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.stones = list(self.possible_agents), "first", 7
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {"action_mask": np.ones(3, np.int8)} for agent in self.agents}

    def observe(self, agent):
        return self.stones

    def step(self, action):
        if action is None:
            return self._was_dead_step(action)
        assert action <= self.stones
        mover, self.stones = self.agent_selection, self.stones - action
        self.agent_selection = other = self.agents[mover == "first"]
        self.infos[other] = {"action_mask": np.arange(3) < self.stones}
        if not self.stones:
            self._cumulative_rewards = {mover: 1, other: -1}
            self.terminations = dict.fromkeys(self.agents, True)


class Throws(pettingzoo.ParallelEnv):
    """Rock, paper, scissors, where rock's win pays double. It is truncated after `rounds`."""

    possible_agents = ("left", "right")

    def __init__(self, rounds=1, right_options=3):
        self.rounds, self.options = rounds, {"left": 3, "right": right_options}

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(self.options[agent])

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return {agent: np.zeros(1, np.float32) for agent in self.agents}, {}

    def step(self, actions):
        won = [[0, -1, 2], [1, 0, -1], [-2, 1, 0]][actions["left"]][actions["right"]]
        self.time += 1
        seen = {agent: np.float32([self.time]) for agent in actions}
        cut = dict.fromkeys(actions, self.time == self.rounds)
        return seen, {"left": won, "right": -won}, dict.fromkeys(actions, False), cut, {}


def first_batch(agent, monkeypatch):
    batches, update = [], agent._learner.update
    monkeypatch.setattr(agent._learner, "update", lambda x, o: batches.append(x) or update(x, o))
    agent.train(1, progress=False)
    return batches[0]


def test_each_seat_has_a_segment_with_the_reward_that_came_after_its_move(monkeypatch):
    batch = first_batch(ReinforceAgent(Nim(), seed=0), monkeypatch)
    ends = np.cumsum(batch.lengths) - 1
    took_the_last = (batch.observations[0] == batch.actions[0])[ends]
    np.testing.assert_array_equal(batch.rewards[ends], np.where(took_the_last, 1, -1))
    assert np.count_nonzero(batch.rewards) == len(ends) == 2 * len(batch.episodes)
    assert not batch.continues.any()


def test_a_truncated_parallel_game_is_bootstrapped_for_each_seat(monkeypatch):
    batch = first_batch(ReinforceAgent(lambda: Throws(2), seed=0, recurrent="gru"), monkeypatch)
    assert set(batch.lengths) == {2} and batch.continues.all()
    assert set(batch.next_observations[0].ravel()) == {2}
    left, right = batch.rewards.reshape(-1, 2, 2).swapaxes(0, 1)
    np.testing.assert_array_equal(left, -right)


def test_self_play_solves_nim_and_beats_each_kind_of_opponent(tmp_path):
    agent, novice = ReinforceAgent(Nim, seed=0), ReinforceAgent(Nim, seed=1)
    progress = agent.train(30_000, progress=False)
    best = [agent.act(n, deterministic=True, mask=np.arange(3) < n) for n in (1, 2, 3, 5, 6, 7)]
    assert best == [1, 2, 3, 1, 2, 3]
    assert progress.info["wins"] > 0.75 and progress.mean_return > 0.5
    path = agent.export("policy.tflite")
    for itself in (agent, path, load_policy(path)):  # The first to move wins.
        assert agent.evaluate(32, opponent=itself).info == {"wins": 0.5, "draws": 0, "losses": 0.5}
    assert agent.evaluate(200, False, opponent=novice).mean_return > 0.4
    assert agent.evaluate(4, opponent="self").returns == [0] * 4


def test_self_play_does_not_cycle():
    agent = ReinforceAgent(Throws, seed=0, gamma=0)
    agent.train(100_000, progress=False)
    errors = []
    for _ in range(5):
        agent.train(4000, progress=False)
        errors.append(agent.distribution([0]).probs_parameter() - np.array([0.25, 0.5, 0.25]))
    assert np.abs(errors).max() < 0.12  # Uniform play is 0.17 away.
    assert np.abs(np.mean(errors, 0)).max() < 0.06


def test_workers_and_a_checkpoint_change_nothing():
    whole, parts = (ReinforceAgent(Nim, seed=0, lanes=4, horizon=8) for _ in "ab")
    expected = whole.train(episodes=100, progress=False)
    parts.train(50, workers=2, progress=False)
    parts.save("agent")
    parts = ReinforceAgent.load("agent", Nim)
    assert parts.train(whole.steps - parts.steps, progress=False).steps == expected.steps
    assert_same_weights(whole, parts)


def test_evaluating_a_users_own_game_leaves_training_as_it_is():
    plain, watched = (ReinforceAgent(Nim(), seed=0, lanes=2, horizon=8) for _ in "ab")
    plain.train(60, progress=False)
    watched.train(60, out="run", evaluate_every=20, evaluate_episodes=2, progress=False)
    assert_same_weights(plain, watched)


def test_a_loop_of_ones_own_with_a_key_for_each_seat():
    env = Nim()
    agent = ReinforceAgent(env, seed=0)
    env.reset()
    for seat in env.agent_iter():
        observation, reward, over, _, info = env.last()
        agent.add_reward(reward, key=seat, terminated=over)
        action = None if over else agent.act(observation, mask=info["action_mask"], key=seat)
        if not over:
            agent.remember(observation, action, 0, key=seat)
            with pytest.raises(InputError, match="in the middle"):
                agent.evaluate()
        env.step(action)
    stats = agent.learn()
    assert (stats.episodes, stats.mean_return) == (2, 0)


def test_the_command_takes_a_game():
    said = command("train", "classic/tictactoe-v3", "--steps", 1, "--workers", 0, "--out", "run")
    assert "16 games against random play" in said and "wins" in metrics("run")[0]
    words = ("--episodes", 4, "--json", "--opponent", "run")
    assert json.loads(command("evaluate", "run/savedmodel", *words))["mean_return"] == 0
    assert "Video" in command("play", "run/savedmodel", "--video", "game.gif")


class WithEnvAttribute(Nim):
    env = None


def test_only_a_module_is_searched_for_an_env_factory():
    assert ReinforceAgent(f"{__name__}:WithEnvAttribute").options.magnet


def test_refusals():
    with pytest.raises(InputError, match=r"action_space of 'left'.*'right'.*key="):
        ReinforceAgent(Throws(right_options=2))
    with pytest.raises(InputError, match="opponent needs a PettingZoo env"):
        ReinforceAgent("CartPole-v1").evaluate(opponent="random")
    with pytest.raises(InputError, match="The opponent is for the observation space"):
        ReinforceAgent(Nim).evaluate(opponent=ReinforceAgent(Throws))
