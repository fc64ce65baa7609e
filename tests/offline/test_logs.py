"""Learning and estimating from a log."""

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from tests.support import make_agent, uniform
from tfreinforce import InputError, ReinforceAgent

THREE = spaces.Discrete(3)


def logged(seed, chances=(0.9, 0.1, 0), rows=4000):
    """Action 0 pays 10, and action 1 pays 10 + 4x. All rewards are noisy."""
    random = np.random.default_rng(seed)
    seen, actions = random.normal(size=(rows, 2)), random.choice(3, rows, p=chances)
    rewards = 10 + 4 * seen[:, 0] * (actions == 1) + random.normal(0, 2, rows)
    return seen, actions, rewards, np.log(np.take(chances, actions))


def always(*logits):
    agent = uniform(make_agent(action_space=THREE))
    agent.policy.head.bias.assign(logits)
    return agent


def test_it_learns_from_a_skewed_log_and_keeps_to_what_that_holds(tmp_path):
    agent, (seen, *columns) = make_agent(action_space=THREE), logged(0)
    log = (pd.DataFrame(seen), *map(pd.Series, columns))
    agent.learn_from(*log)
    chosen = agent.distribution(seen).mode().numpy()
    assert np.mean(chosen == (seen[:, 0] > 0)) > 0.9 and not (chosen == 2).any()
    low, high = agent.estimate(*logged(1)).confidence_interval
    assert low < 10 + 4 * np.mean(logged(1)[0][:, 0].clip(0)) < high < low + 0.8
    agent.save(tmp_path / "agent.npz")
    for each in (agent, ReinforceAgent.load(tmp_path / "agent.npz", weights_only=True)):
        with pytest.warns(UserWarning, match="learned from this log"):
            each.estimate(*log)


def test_a_sampled_policy_is_estimated_under_its_masks():
    seen, actions, rewards, log_probs = logged(2)
    masks = np.tile([1, 1, 0], (len(seen), 1))
    result = always(0, 0, 0).estimate(
        seen, actions, rewards + 6 * actions, log_probs, masks, deterministic=False
    )
    assert result.confidence_interval[0] < 13 < result.confidence_interval[1]
    # The weights are 0.5 / 0.9 and 0.5 / 0.1, so their mean square is 2.78.
    assert result.effective_sample_size == pytest.approx(4000 / 2.78, rel=0.1)
    assert "95% interval" in str(result)


def test_real_actions_are_learned_and_estimated_by_their_density():
    agent = make_agent(action_space=spaces.Box(-1, 1, (1,)))
    seen = np.random.default_rng(0).normal(size=(3000, 2))
    actions, log_probs = map(np.array, zip(*map(agent.decide, seen), strict=True))
    log = (seen, actions, -((actions[:, 0] - 0.4) ** 2), log_probs)
    assert agent.estimate(*log, deterministic=False).effective_sample_size == pytest.approx(3000)
    with pytest.warns(UserWarning, match="deterministic=False"):
        agent.estimate(*log)
    agent.learn_from(*log)
    assert agent.act(seen[0], deterministic=True) == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(
    ("logits", "deterministic", "message"),
    [((0, 0, 1), True, "effective 0.0 rows"), ((0, 0, 0), False, "average 0.6")],
)
def test_it_says_when_the_log_cannot_support_an_estimate(logits, deterministic, message):
    with pytest.warns(UserWarning, match=f"cannot support.*{message}"):
        result = always(*logits).estimate(*logged(0, (0.5, 0.5, 0)), deterministic=deterministic)
    assert np.isnan(result.mean_return) and result.confidence_interval == (-np.inf, np.inf)


@pytest.mark.parametrize("method", ["learn_from", "estimate"])
def test_bad_logs_are_refused(method):
    seen, actions, rewards, log_probs = logged(0, rows=30)
    call = getattr(make_agent(action_space=THREE), method)
    with pytest.raises(InputError, match="looks like a probability"):
        call(seen, actions, rewards, np.exp(log_probs))
    with pytest.raises(InputError, match="rewards must be finite, but row 3 is nan"):
        call(seen, actions, np.where(np.arange(30) == 3, np.nan, rewards), log_probs)
    with pytest.raises(InputError, match="30 observations and 29 log_probs"):
        call(seen, actions, rewards, log_probs[1:])
