"""The env belongs to the user, and a score to the env that earned it."""

import gc
import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from tests.support import QUICK, assert_same_weights, play_episode
from tests.toy_envs import Ledger, noting
from tfreinforce import InputError, ReinforceAgent
from tfreinforce.envs.recognition import recognise

pytestmark = pytest.mark.usefixtures("in_own_folder")


def small(env, **options):
    options = {"lanes": 2, "horizon": 8, **QUICK, **options}
    return ReinforceAgent(env, seed=0, hidden_sizes=(4,), **options)


@pytest.mark.parametrize("horizon", [8, None])
@pytest.mark.parametrize("kind", ["object", "closure", "factory", "vector"])
def test_every_step_is_counted_and_no_env_starts_over(kind, horizon):
    made = []
    make = noting(Ledger, made)
    env = {
        "object": make,
        "closure": lambda: (lambda own: lambda: own)(make()),
        "factory": lambda: make,
        "vector": lambda: SyncVectorEnv([make, noting(Ledger, made, length=3)]),
    }[kind]()
    agent = small(env, horizon=horizon)
    agent.train(50, out="run", checkpoint_every=1)
    agent.export("a.tflite")
    agent.save("agent")
    result = agent.train(50)
    played = [each for each in made if each.steps]
    assert sum(each.steps for each in played) == agent.steps
    assert len(played) <= 2 and not any(each.closed for each in played)
    assert sum(each.rows for each in played) <= result.episodes + 2
    del agent
    gc.collect()
    assert all(each.closed == (kind == "factory") for each in played)


def test_a_factory_that_makes_another_env_is_followed():
    level = {"pay": 1.0}
    agent = small(lambda: Ledger(pay=level["pay"]))
    assert agent.train(1).update.mean_return > 0
    level["pay"] = -1.0
    assert agent.train(1).update.mean_return < 0


@pytest.mark.filterwarnings("ignore:No episode ended")
def test_an_env_that_the_user_has_stepped_begins_a_new_episode():
    env = Ledger(length=100)
    agent = small(env)
    agent.train(1)
    env.step(0)
    agent.train(1)
    assert env.time == 16


def test_with_one_lane_no_two_envs_are_ever_open():
    made = []

    def rig():
        assert all(each.closed for each in made)
        return noting(Ledger, made)()

    agent = small(rig, lanes=1)
    agent.train(900, target_return=1, on_update=lambda p: p.updates == 2 and agent.evaluate(2))
    agent.train(1, target_return=1, out="run")
    assert len(ReinforceAgent.load("run", rig).evaluate(3).returns) == 3


def test_evaluation_plays_an_object_and_puts_its_generators_back():
    class Own(Ledger):
        rng = None

        def reset(self, *, seed=None, options=None):
            self.rng = self.rng or random.Random(0)
            self.rng.random()
            return super().reset(seed=seed)

    env = wrappers.NormalizeObservation(Own())
    agent = small(env, horizon=None)
    play_episode(agent, env, seed=0)
    with pytest.raises(InputError, match="env="):
        agent.evaluate(2)
    agent.learn()

    def state():
        inner = env.unwrapped
        return inner.np_random.bit_generator.state, inner.rng.getstate(), env.obs_rms.count

    before = state()
    assert agent.evaluate(3).lengths == [7] * 3
    inner = env.unwrapped
    assert (state(), inner.rows, inner.steps, inner.closed) == (before, 4, 28, 0)


def test_evaluating_between_whole_episodes_changes_nothing():
    plain, watched = (small(Ledger(), horizon=None) for _ in range(2))
    plain.train(50)
    watched.train(50, on_update=lambda _: watched.evaluate(2))
    assert_same_weights(plain, watched)


def test_evaluation_plays_a_whole_async_env():
    env = AsyncVectorEnv([partial(Ledger, 2), partial(Ledger, 9)], context="spawn")
    assert sorted(small(env).evaluate(4).lengths) == [2, 2, 9, 9]
    env.close()


class OwnGenerator(Ledger):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.RandomState(seed)
        return super().reset(seed=seed)

    def observe(self):
        return self.rng.uniform(-1, 1, 2)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (lambda: OwnGenerator, {"recurrent": "gru"}),
        (Ledger, {}),
        (lambda: SyncVectorEnv([partial(Ledger, 3), Ledger]), {}),
        (lambda: "CartPole-v1", {"horizon": None}),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_resumed_run_replays_its_open_episodes(env, options):
    agent = small(env(), **options)
    agent.train(40, out="run")
    resumed = ReinforceAgent.resume("run", env(), steps=agent.steps + 40)
    agent.train(40)
    assert_same_weights(agent, resumed)


def test_a_replay_that_comes_out_elsewhere_says_so():
    class Unrepeatable(Ledger):
        def observe(self):
            return np.full(2, self.rows / 100)

    small(Unrepeatable).train(80, out="run")
    with pytest.warns(UserWarning, match="2 envs could not be brought back"):
        assert ReinforceAgent.resume("run", Unrepeatable, steps=96).steps == 96


def changed(name, change):
    env = gym.make(name)
    change(env.unwrapped)
    return env


@pytest.mark.parametrize(
    "make",
    [
        lambda: changed("Pendulum-v1", lambda env: setattr(env, "g", 1.6)),
        lambda: changed("Pendulum-v1", lambda env: setattr(env, "step", lambda action: None)),
        lambda: changed("FrozenLake-v1", lambda env: env.P[0].update({0: []})),
        lambda: gym.make("FrozenLake-v1", map_name=None),
        lambda: wrappers.NormalizeReward(gym.make("CartPole-v1")),
        lambda: wrappers.ReshapeObservation(gym.make("CartPole-v1"), (2, 2)),
        lambda: wrappers.TransformReward(gym.make("CartPole-v1"), abs),
        lambda: gym.Wrapper(gym.make("CartPole-v1")),
        Ledger,
    ],
)
def test_an_env_that_data_cannot_make_again_is_not_described(make):
    assert recognise(make()) is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("LunarLander-v3", gravity=-5.0, render_mode="rgb_array"),
        lambda: gym.make("Taxi-v4", max_episode_steps=9),
        lambda: gym.make("Blackjack-v1").unwrapped,
        lambda: wrappers.RecordEpisodeStatistics(gym.make("Acrobot-v1")),
        lambda: wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2),
        lambda: wrappers.TimeLimit(wrappers.MaxAndSkipObservation(gym.make("Pendulum-v1"), 4), 9),
    ],
)
def test_a_loaded_agent_plays_the_env_that_it_was_saved_with(make):
    env = make()
    agent = small(env)
    play_episode(agent, env, seed=0)  # An episode's state is not a change to the env.
    agent.reset()
    agent.save("agent")
    assert ReinforceAgent.load("agent").evaluate(1).returns == agent.evaluate(1).returns


def test_scores_and_best_weights_stay_with_their_env():
    agent = small(partial(Ledger, 1, pay=10), lanes=16)
    agent.train(1)
    agent.save("agent")
    moved = ReinforceAgent.load("agent", partial(Ledger, 1, pay=0))
    assert not moved._trainer.task.scores.snapshots
    assert moved.train(1, target_return=1).mean_return == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.ClipReward(wrappers.NormalizeReward(gym.make("CartPole-v1")), 0, 0.1),
        lambda: wrappers.vector.NormalizeReward(gym.make_vec("CartPole-v1", 2)),
        lambda: gym.make_vec("CartPole-v1", 2, "sync", wrappers=[wrappers.NormalizeReward]),
    ],
)
def test_returns_are_the_envs_own_under_normalize_reward(make):
    agent = small(make(), horizon=64)
    update, result = agent.train(1).update, agent.evaluate(2)
    assert update.mean_return == pytest.approx(update.mean_length)
    assert result.returns == pytest.approx(result.lengths)


def test_a_factorys_observation_statistics_go_with_it_to_evaluation():
    made = []
    agent = small(noting(lambda: wrappers.NormalizeObservation(Ledger()), made))
    agent.train(64)
    counted = made[1].obs_rms.count
    agent.evaluate(2)
    assert [env.obs_rms.count for env in made[3:]] == [counted] * 2
