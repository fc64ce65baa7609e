import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import PLAIN, ZERO, make_agent, uniform
from tfreinforce import InputError
from tfreinforce.learning import returns

EPISODES = st.lists(st.lists(st.floats(-100, 100), min_size=1, max_size=40), min_size=1, max_size=5)


def to_go(rewards, lengths, gamma):
    return returns.rewards_to_go(np.array(rewards), np.array(lengths), gamma)


def test_worked_examples():
    np.testing.assert_allclose(to_go([1.0, 0.0, 2.0], [3], 0.5), [1.5, 1, 2])
    np.testing.assert_allclose(to_go([1, 1, 1], [3], 0.9), [2.71, 1.9, 1])


def test_a_reward_stays_in_its_episode():
    assert to_go([0, 0, 100], [2, 1], 0.99).tolist() == [0, 0, 100]


def test_outcomes_are_discounted_back_from_the_end():
    succeeded, lengths = np.array([True, False]), np.array([3, 2])
    assert returns.outcome_returns(succeeded, lengths, 0.5).tolist() == [0.25, 0.5, 1, -0.5, -1]
    assert returns.outcome_returns(succeeded, lengths, 1).tolist() == [1, 1, 1, -1, -1]


@given(EPISODES, st.floats(0, 1), st.floats(0, 1))
def test_lambda_returns_are_values_plus_discounted_td_errors(episodes, gamma, gae_lambda):
    rewards, lengths = np.concatenate(episodes), np.array([len(e) for e in episodes])
    values, finals = np.sin(np.arange(len(rewards))), np.cos(np.arange(len(episodes)))
    expected, end = np.zeros(len(rewards)), 0
    for length, final in zip(lengths, finals, strict=True):
        end += length
        following, advantage = final, 0
        for time in reversed(range(end - length, end)):
            error = rewards[time] + gamma * following - values[time]
            advantage = error + gamma * gae_lambda * advantage
            expected[time], following = values[time] + advantage, values[time]
    actual = returns.lambda_returns(rewards, lengths, gamma, gae_lambda, values, finals)
    np.testing.assert_allclose(actual, expected, atol=1e-8)


def test_a_lost_life_splits_its_segment_and_is_not_bootstrapped():
    lost = np.array([0, 1, 0, 0, 0, 1], bool)  # The second is also its segment's last step.
    lengths, finals = returns.split_after(lost, np.array([4, 2]), np.array([7.0, 9.0]))
    assert (lengths.tolist(), finals.tolist()) == ([2, 2, 2], [0, 7, 0])


def test_the_mean_baseline_leaves_each_episode_out():
    assert returns.means_of_others(np.array([1.0, 3.0]), np.array([5.0])).tolist() == [4, 3]
    assert returns.means_of_others(np.array([7.0]), np.array([])).tolist() == [0]


@pytest.mark.parametrize(
    ("terminated", "truncated", "target"), [(False, True, 5.5), (True, False, 1), (True, True, 1)]
)
def test_only_truncation_is_bootstrapped(terminated, truncated, target):
    agent = uniform(make_agent(**PLAIN, gamma=0.9, value_steps=0))
    agent._learner.baseline.network.head.bias.assign([5.0])
    agent.remember(ZERO, 0, 1, terminated, truncated, next_observation=ZERO + 1)
    # A = target − 5, and −log π = log 2.
    assert agent.learn().loss == pytest.approx((target - 5) * np.log(2), rel=1e-5)


def test_success_is_told_or_judged_or_refused():
    options = {**PLAIN, "returns": "outcome", "baseline": "none", "learning_rate": 0}
    agent = uniform(make_agent(**options, success_return=10))
    for reward, success, sign in [(0, True, 1), (10, False, -1), (10, None, 1), (9, None, -1)]:
        agent.remember(ZERO, 0, reward, success=success)
        assert agent.learn().loss == pytest.approx(sign * np.log(2))
    with pytest.raises(InputError, match="success_return"):
        make_agent(**options).remember(ZERO, 0, 1, terminated=True)
