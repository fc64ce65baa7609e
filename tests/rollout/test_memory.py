"""The hand-written loop."""

import gc
import tracemalloc
import weakref
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from tests.support import ZERO, make_agent, play_episode, shake, weights
from tests.toy_envs import Counter
from tfreinforce import InputError, ReinforceAgent


class Overwriting(gym.Wrapper):
    """Returns the same array each time, and scribbles on the action."""

    def reset(self, **keywords):
        self.buffer, info = self.env.reset(**keywords)
        return self.buffer, info

    def step(self, action):
        self.buffer[:], *rest = self.env.step(action.copy())
        action *= 0
        return self.buffer, *rest


@pytest.mark.parametrize("spare_act", [None, "before the step", "after the step"])
def test_an_env_that_overwrites_its_arrays_gives_the_same_update(spare_act):
    plain = gym.make("Pendulum-v1", max_episode_steps=20)
    expected, agent = (ReinforceAgent(plain, seed=0, hidden_sizes=(8,)) for _ in range(2))
    play_episode(expected, plain, seed=0)
    env = Overwriting(plain)
    observation, _ = env.reset(seed=0)
    for _ in range(20):
        action = agent.act(observation)
        if spare_act == "before the step":
            agent.act(observation, deterministic=True)
        following, reward, *_ = env.step(action)
        if spare_act == "after the step":
            agent.act(following, deterministic=True)
        agent.remember(observation, action, reward)
        observation = following
    assert agent.learn().loss == expected.learn().loss
    np.testing.assert_array_equal(weights(agent), weights(expected))


def test_rewards_of_every_scalar_type_give_the_same_update():
    agent = make_agent(baseline="none", scale_advantages=False, learning_rate=0)
    losses = set()
    for reward in (2.0, 2, np.float32(2), np.array(2.0), np.array([2.0]), [2]):
        agent.remember(ZERO, 1, reward)
        losses.add(agent.learn().loss)
    assert len(losses) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.remember(ZERO, 0, np.ones(2)), "reward must be one number"),
        (lambda a: a.remember(ZERO, 0, None), "reward must be one number"),
        (lambda a: a.remember(ZERO, 0, "1"), "reward must be one number"),
        (lambda a: a.remember(ZERO, 0, np.inf), "reward must be finite"),
        (lambda a: a.remember(ZERO, 0, np.nan), "reward must be finite"),
        (lambda a: a.remember(ZERO, 0, 1e300), "reward must be finite"),
        (lambda a: a.remember(ZERO, 2, 1), r"action must be in Discrete\(2\), got 2"),
        (lambda a: a.remember(ZERO, 0.5, 1), "action must be whole"),
        (lambda a: a.remember(ZERO, 0, 1, ZERO), "terminated must be True or False.*next_obs"),
        (lambda a: a.remember(ZERO, 0, 1, {"x": 1}), "terminated must be True or False"),
        (lambda a: a.remember(ZERO, 0, 1, False, {}), "truncated must be True or False"),
        (lambda a: a.remember(ZERO, 0, 1, next_observation=[1]), "must have shape"),
        (lambda a: a.remember(ZERO, 0, 1, mask=[0, 1]), "forbidden by its mask"),
        (lambda a: a.remember([0, np.nan], 0, 1), "observation must be finite.*nan"),
        (lambda a: a.act([0, 1e300]), r"observation must be finite.*1e\+300"),
        (lambda a: a.act(np.zeros(3)), r"shape \(2,\), got shape \(3,\)"),
        (lambda a: a.act(np.zeros((1, 2))), r"shape \(2,\), got shape \(1, 2\)"),
        (lambda a: a.act(None), "observation must be numbers"),
        (lambda a: a.act((ZERO, {})), r"observation, info = env.reset\(\)"),
        (lambda a: a.act(ZERO, mask=[0, 0]), "allows none"),
        (lambda a: a.act(ZERO, mask=[1, 1, 1]), "mask must hold 2 numbers"),
        (lambda a: a.act(ZERO, mask=[0, -np.inf]), "only 0 and 1"),
    ],
)
def test_bad_input_is_refused_and_the_memory_kept(call, message):
    agent = make_agent()
    agent.remember(ZERO, 1, 3)
    with pytest.raises(InputError, match=message):
        call(agent)
    kept = agent._memory.experience()
    assert (kept.rewards.tolist(), kept.masks) == ([3], None)


def test_learning_from_nothing_says_what_to_do():
    with pytest.raises(InputError, match=r"call remember\("):
        make_agent().learn()


def test_reset_drops_only_the_unfinished_episode():
    agent = make_agent()
    agent.remember(ZERO, 0, 1)
    agent.remember(ZERO, 0, 2, terminated=True)
    agent.remember(ZERO, 0, 100)
    agent.reset()
    agent.remember(ZERO, 0, 5)
    stats = agent.learn()
    assert (stats.steps, stats.episodes, stats.mean_return) == (3, 2, 4)


def test_an_episode_goes_on_across_windows():
    agent = make_agent(horizon=2)
    agent.remember(ZERO, 0, 1)
    with pytest.raises(InputError, match="next_observation="):
        agent.learn()
    agent.remember(ZERO, 0, 2, next_observation=ZERO)
    assert agent.learn().episodes == 0
    agent.remember(ZERO, 0, 4, terminated=True)
    stats = agent.learn()
    assert (stats.mean_return, stats.mean_length, agent.steps) == (7, 3, 3)


def test_a_vector_envs_reset_steps_are_left_out():
    env = SyncVectorEnv([partial(Counter, 3), partial(Counter, 5)])
    agent = ReinforceAgent(env, seed=0)
    observations, _ = env.reset()
    for _ in range(11):
        actions = agent.act(observations)
        assert env.action_space.contains(actions)
        following, rewards, terminated, truncated, _ = env.step(actions)
        agent.remember(observations, actions, rewards, terminated, truncated)
        observations = following
    assert agent._memory.experience().lengths.tolist() == [3, 3, 3, 5, 5]
    assert type(agent.act(ZERO)) is int


@pytest.mark.parametrize("ending", ["flag", "learn", "reset"])
def test_the_recurrent_state_ends_with_the_episode(ending):
    options = {"recurrent": "gru", "learning_rate": 0, "normalize_observations": False}
    agent = shake(make_agent(action_space=spaces.Box(-np.inf, np.inf, ()), **options))
    first, second = (agent.act(ZERO + 1, deterministic=True) for _ in range(2))
    assert first != second
    agent.remember(ZERO, second, 0, terminated=ending == "flag")
    if ending != "flag":
        getattr(agent, ending)()
    assert agent.act(ZERO + 1, deterministic=True) == first


def test_an_agent_trained_with_masks_wants_one():
    agent = make_agent()
    agent.remember(ZERO, agent.act(ZERO, mask=[0, 1]), 1)  # The mask is taken from act().
    assert agent.learn().entropy == 0
    with pytest.raises(InputError, match="trained with action masks"):
        agent.act(ZERO)


def test_the_memory_has_a_limit(monkeypatch):
    monkeypatch.setattr("tfreinforce.rollout.buffer.MAX_STEPS", 2)
    agent = make_agent()
    for _ in range(2):
        agent.remember(ZERO, 0, 1)
    with pytest.raises(InputError, match="at most 2 steps"):
        agent.remember(ZERO, 0, 1)
    assert agent.learn().steps == 2


def test_acting_keeps_memory_level():
    agent = make_agent()
    agent.act(ZERO)
    tracemalloc.start()
    for _ in range(100_000):
        agent.act(ZERO.copy())
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 500_000


def test_dropped_agents_are_freed():
    references = []
    for _ in range(6):
        agent = make_agent(hidden_sizes=())
        agent.remember(ZERO, agent.act(ZERO), 1)
        agent.learn()
        references.append(weakref.ref(agent.policy))
    del agent
    gc.collect()
    assert sum(reference() is not None for reference in references) <= 1


@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep", "SameStep, swapped"])
def test_a_truncated_episode_is_bootstrapped_in_the_plain_call(mode):
    lanes = [partial(Counter, 3, truncate=True)]
    env = SyncVectorEnv(lanes, autoreset_mode=mode.split(",")[0]) if mode else lanes[0]()
    agent, (observation, _) = ReinforceAgent(env, seed=0), env.reset()
    for _ in range(4 if mode == "NextStep" else 3):
        action = agent.act(observation)
        following, reward, terminated, truncated, info = env.step(action)
        last = np.stack(info["final_obs"]) if "swapped" in str(mode) and info else following
        given = {"next_observation": last} if "SameStep" in str(mode) else {}
        agent.remember(observation, action, reward, terminated, truncated, **given)
        observation = following
    # The last observation where it was seen, and otherwise the one before: never a new start.
    time = 3 if mode in ("NextStep", "SameStep, swapped") else 2
    assert agent._memory.experience().next_observations[0].tolist() == [[time, 3]]
