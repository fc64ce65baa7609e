"""Several episodes at once."""

import copy

import numpy as np
import pytest

from tests.support import ZERO, assert_same_weights, make_agent, shake
from tfreinforce import InputError, load_policy
from tfreinforce.acting import keys

STEPS = np.random.default_rng(0).normal(size=(2, 3, 2))  # Of two episodes.


@pytest.mark.parametrize("recurrent", [None, "gru"])
def test_interleaved_episodes_give_the_update_of_consecutive_ones(recurrent):
    plain, keyed = (shake(make_agent(recurrent=recurrent)) for _ in range(2))
    for player, last in ((0, 1), (1, -1)):
        for time, observation in enumerate(STEPS[player]):
            plain.remember(observation, time % 2, last if time == 2 else 0.5, time == 2)
    keyed.remember(ZERO, 0, 100, key="still playing")
    for time in range(3):
        for player in (0, 1):
            keyed.remember(STEPS[player, time], time % 2, 0, key=player)
            keyed.add_reward(0.5, key=player)
    keyed.add_reward(0.5, key=0, terminated=True)
    keyed.add_reward(-1, key=1, terminated=True)
    keyed.add_reward(-0.5, key=1)  # Even after its end.
    twin = copy.deepcopy(keyed)
    assert plain.learn().steps == keyed.learn().steps == twin.learn().steps == 6
    assert_same_weights(plain, keyed, twin)
    keyed.add_reward(1, key="still playing", terminated=True)
    assert keyed.learn().mean_return == 101


def test_each_key_has_its_own_mask():
    agent = make_agent()
    actions = [agent.act(ZERO, mask=mask, key=key) for key, mask in enumerate(([1, 0], [0, 1]))]
    with pytest.raises(InputError, match="forbidden"):
        agent.remember(ZERO, 1, 0, key=0)
    for key, action in enumerate(actions):
        agent.remember(ZERO, action, 1, True, key=key)
    assert actions == [0, 1] and agent.learn().entropy == pytest.approx(0, abs=1e-6)


def test_each_key_has_its_own_recurrent_state(tmp_path):
    from gymnasium import spaces

    agent = shake(make_agent(action_space=spaces.Box(-np.inf, np.inf), recurrent="lstm"))
    alone = []
    for episode in STEPS:
        agent.reset()
        alone.append([agent.act(x, deterministic=True) for x in episode])
    for policy in (agent, load_policy(agent.export(tmp_path / "policy.tflite"))):
        policy.act(ZERO + 1, key=0)
        policy.reset(key=0)
        for time, key in np.ndindex(3, 2):
            action = policy.act(STEPS[key, time], deterministic=True, key=key)
            assert action == pytest.approx(alone[key][time], abs=1e-5)


def test_a_late_reward_without_a_key():
    agent = make_agent()
    agent.remember(ZERO, 0, 1)
    agent.add_reward(2, terminated=True)
    agent.remember(ZERO, 0, 5)
    stats = agent.learn()
    assert (stats.episodes, stats.mean_return) == (2, 4)


def test_refusals(monkeypatch):
    monkeypatch.setattr(keys, "MAX_OPEN_KEYS", 2)
    agent = make_agent()
    for key in "ab":
        agent.remember(ZERO, 0, 1, key=key)
    for call, message in (
        (agent.learn, "no key's episode has ended"),
        (lambda: agent.act(ZERO, key="c"), "At most 2 keys"),
        (lambda: agent.act(ZERO, key=[1]), "hashable"),
        (lambda: agent.add_reward(1, key="c"), "'c' has no step"),
        (lambda: agent.add_reward(np.nan, key="a", terminated=True), "finite"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    agent.reset(key="b")
    agent.remember(ZERO, 0, 1, True, key="c")
    assert agent.learn().episodes == 1
