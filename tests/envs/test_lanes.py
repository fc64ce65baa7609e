"""Episode boundaries in each kind of vector env."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from tests.support import QUICK
from tests.toy_envs import Counter, Masked
from tfreinforce import ReinforceAgent
from tfreinforce.envs.description import EnvDescription
from tfreinforce.envs.sources import EnvSource

LANES = [partial(Counter, 3, truncate=True), partial(Counter, 5, truncate=True)]
VECTOR_ENVS = {
    mode.name: partial(SyncVectorEnv, LANES, autoreset_mode=mode) for mode in AutoresetMode
}
VECTOR_ENVS["no copy"] = partial(SyncVectorEnv, LANES, copy=False)
VECTOR_ENVS["wrapped"] = lambda: gym.wrappers.vector.RecordEpisodeStatistics(SyncVectorEnv(LANES))
VECTOR_ENVS["async"] = partial(AsyncVectorEnv, LANES, shared_memory=False, context="spawn")


def batches(env, count, lanes=2, seed=0, horizon=None):
    agent = ReinforceAgent(env, seed=seed, hidden_sizes=(4,), lanes=lanes, horizon=horizon, **QUICK)
    played, update = [], agent._learner.update

    def recording(experience, *rest):
        played.append(experience)
        return update(experience, *rest)

    agent._learner.update = recording
    agent.train(on_update=lambda progress: progress.updates == count)
    return played


@pytest.mark.parametrize("kind", VECTOR_ENVS)
def test_whole_episodes(kind):
    env = VECTOR_ENVS[kind]()
    if kind == "async":  # Leave a reset pending.
        env.reset()
        for _ in range(3):
            env.step(np.zeros(2, int))
    for batch in batches(env, 3):
        assert batch.lengths.tolist() == [3, 5]
        assert batch.observations[0][:, 0].tolist() == [0, 1, 2, 0, 1, 2, 3, 4]
        assert batch.next_observations[0].tolist() == [[3, 3], [5, 5]]
        assert batch.rewards.tolist() == [1] * 8
        assert batch.count == 2
    env.close()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("horizon", [1, 4])
def test_windows(mode, horizon):
    played = batches(VECTOR_ENVS[mode.name](), 24 // horizon, horizon=horizon)
    episodes = {(e.total_reward, e.length) for batch in played for e in batch.episodes}
    assert episodes == {(3, 3), (5, 5)}
    for batch in played:
        assert (batch.rewards == 1).all()  # A reset step pays 0.
        last = batch.observations[0][np.cumsum(batch.lengths) - 1]
        assert batch.next_observations[0].tolist() == (last + np.array([1, 0])).tolist()


def test_one_given_env_plays_the_lanes_in_turn():
    assert batches(Counter(3), 1, lanes=4)[0].lengths.tolist() == [3] * 4
    assert len(batches(Counter(3), 1, lanes=4, horizon=5)[0].rewards) == 20


@pytest.mark.parametrize("env", ["CartPole-v1", "Acrobot-v1"])
def test_consecutive_seeds_share_no_start_states(env):
    starts = [
        batches(env, 1, lanes=8, seed=seed, horizon=1)[0].observations[0] for seed in (0, 1, 2)
    ]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 24


@pytest.mark.parametrize("where", ["info", "observation", "method"])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_masks_are_found(where, mode):
    lanes = [partial(Masked, where, length) for length in (2, 3)]
    env = lanes[0] if mode is None else SyncVectorEnv(lanes, autoreset_mode=mode)
    for batch in batches(env, 5, horizon=7):  # The env itself refuses a forbidden action.
        assert (batch.masks.sum(axis=1) == 2).all()


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_is_success_is_read_from_the_last_info(mode):
    class Judged(Counter):
        def step(self, action):
            *step, _ = super().step(action)
            return *step, {"is_success": self.time == 5}

    lanes = [partial(Judged, 3), partial(Judged, 5)]
    env = lanes[1] if mode is None else SyncVectorEnv(lanes, autoreset_mode=mode)
    assert batches(env, 1)[0].successes.tolist() == [mode is None, 1]


@pytest.mark.filterwarnings("error:EnvPool seeds")
def test_envpool_trains_and_repeats():
    pytest.importorskip("envpool")
    description = EnvDescription("CartPole-v1", envpool=True)
    first, again, other = (batches(description, 2, seed=seed)[1] for seed in (0, 0, 1))
    assert (first.rewards == 1).all()
    np.testing.assert_array_equal(first.observations[0], again.observations[0])
    assert first.observations[0][0].tolist() != other.observations[0][0].tolist()


def test_gymnasiums_numpy_cartpole_gives_no_reset_steps():
    for batch in batches(gym.make_vec("CartPole-v1", 4), 3, horizon=50):
        assert (batch.rewards == 1).all()


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_a_vector_env_is_remembered_by_its_id(mode):
    env = gym.make_vec("CartPole-v1", 2, mode, sutton_barto_reward=True)
    source = EnvSource(env)
    env.close()
    assert source.description() == EnvDescription("CartPole-v1", {"sutton_barto_reward": True})
    assert (source.time_limit, source.reward_threshold) == (500, 475)
