"""Atari games by id, and a user's own AtariVectorEnv."""

import json

import numpy as np
import pytest

from tests.support import command
from tfreinforce import InputError, Options, ReinforceAgent, load_policy
from tfreinforce.envs.atari import vector_game
from tfreinforce.envs.description import EnvDescription
from tfreinforce.envs.sources import EnvSource
from tfreinforce.learning.advantages import Prediction, credit
from tfreinforce.rollout.collector import Collector
from tfreinforce.spaces.interface import Interface
from tfreinforce.workflows import plan_run

pytest.importorskip("ale_py")
pytestmark = pytest.mark.usefixtures("in_own_folder")


def test_learning_sees_clipped_rewards_and_scores_are_the_games_own():
    source = EnvSource("ALE/SpaceInvaders-v5")
    lanes = source.opener()(Interface(source.observation_space, source.action_space), 1, 0)
    lanes.reset(0)
    steps = [lanes.step([np.array([4])], None) for _ in range(300)]  # Right, and fire.
    assert {step.rewards.item() for step in steps} == {0, 1}
    assert max(step.own_rewards.item() for step in steps) >= 5


def test_a_lost_life_ends_the_return_and_not_the_episode():
    source = EnvSource("ALE/Breakout-v5")
    lanes = source.opener()(Interface(source.observation_space, source.action_space), 1, 0)
    lanes.reset(0)
    game = Collector(lanes).collect_episodes(lambda *_: [np.array([1])], np.array([1]), 2000)
    assert (len(game.episodes), game.lost_lives.sum()) == (1, 5)

    game.rewards[:] = 1
    nothing = Prediction(np.zeros(len(game.rewards)), np.zeros(0))
    steps_left = credit(game, Options(gamma=1), 1, nothing)
    lives = np.diff(np.flatnonzero(game.lost_lives), prepend=-1)
    assert steps_left.tolist() == [left for life in lives for left in range(life, 0, -1)]


def test_the_game_that_is_shown_has_the_frames_of_training():
    game = EnvDescription("ALE/Breakout-v5", {"repeat_action_probability": 0.0}).as_usual()
    single, vector = game.maker()(), vector_game(game.entry(), game.args, 1)
    first, firsts = single.reset(seed=0)[0], vector.reset(seed=0)[0]
    assert first.shape == firsts.shape[1:] == (4, 84, 84)
    assert np.mean(np.abs(first.astype(int) - firsts[0]) > 1) < 0.002  # The ball apart.


def test_the_command_repeats_the_preprocessing():
    short = ("--env-arg", "max_num_frames_per_episode=200", "--lanes", 2, "--horizon", 8)
    command("train", "ALE/Pong-v5", *short, "--steps", 16, "--seed", 0, "--out", "run")
    command("resume", "run", "--steps", 32)
    policy = load_policy("run")
    assert policy.metadata["steps"] == 32
    assert policy.metadata["preprocessing"]["stack_num"] == policy.observation_space.shape[0] == 4
    result = json.loads(command("evaluate", "run/savedmodel", "--episodes", 2, "--json"))
    assert max(result["lengths"]) <= 50
    assert "Video" in command("play", "run/savedmodel", "--video", "pong.gif")


def test_preprocessing_gives_way_to_the_users_own():
    assert plan_run({"env": "ALE/Pong-v5"}).settings.atari
    for own in ({"env_args": {"obs_type": "ram"}}, {"wrappers": ["GrayscaleObservation"]}):
        assert not plan_run({"env": "ALE/Pong-v5", **own}).settings.atari
    with pytest.raises(InputError, match=r"not mode.*--no-atari"):
        plan_run({"env": "ALE/Pong-v5", "env_args": {"mode": 1}})


def test_a_users_own_vector_env():
    from ale_py.vector_env import AtariVectorEnv

    agent = ReinforceAgent(AtariVectorEnv("pong", 2, max_num_frames_per_episode=100), seed=0)
    assert agent.train(1, progress=False).steps > 0
    assert len(agent.evaluate(2).returns) == 2
