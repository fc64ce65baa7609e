"""Learning from demonstrations."""

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from tests.support import ZERO, make_agent, weights
from tfreinforce import InputError, ReinforceAgent
from tfreinforce.offline.tables import read_decisions

SEEN = np.random.default_rng(0).normal(size=(2000, 2))


def test_it_finds_the_demonstrators_chances_within_the_masks():
    actions = np.random.default_rng(1).choice([0, 2], len(SEEN), p=[0.7, 0.3])
    agent = make_agent(action_space=spaces.Discrete(3))
    fit = agent.imitate(SEEN, actions, np.tile([1, 0, 1], (len(SEEN), 1)))
    chances = agent.distribution(SEEN, np.tile([1, 0, 1], (len(SEEN), 1))).probs_parameter()
    np.testing.assert_allclose(np.mean(chances, 0), [0.7, 0, 0.3], atol=0.05)
    assert fit.score == pytest.approx(0.7 * np.log(0.7) + 0.3 * np.log(0.3), abs=0.08)
    with pytest.raises(InputError, match="no mask came"):
        agent.act(ZERO)


def test_a_rule_in_every_kind_of_action_is_copied_and_left_room_to_explore():
    space = spaces.Dict(
        a=spaces.Discrete(2, start=5),
        b=spaces.Box(100, 200, (1,)),
        c=spaces.MultiBinary(2),
        d=spaces.Box(0, 9, (1,), np.int64),
    )
    up = SEEN > 0
    rule = {"a": 5 + up[:, 0], "b": 150 + 10 * SEEN[:, :1], "c": up, "d": 2 + 5 * up[:, 1:]}
    agent = make_agent(action_space=space, hidden_sizes=(32, 32))
    agent.imitate(1000 + SEEN, rule)
    action = agent.act([1001, 999], deterministic=True)
    assert (action["a"], *action["c"], *action["d"]) == (6, 1, 0, 2)
    assert action["b"] == pytest.approx(160, abs=1.5)
    parts = agent.distribution([1001, 999]).model
    assert parts["b"].stddev() > 5 and parts["a"].prob(5) > 0.005


def test_training_does_not_wreck_a_clone_even_after_a_checkpoint(tmp_path):
    seen = np.random.default_rng(0).normal(0, [1, 0.5, 0.05, 0.5], (4000, 4))
    agent = ReinforceAgent("CartPole-v1", seed=0)
    agent.imitate(seen, seen @ [0.1, 0.3, 5, 1] > 0)
    assert agent.evaluate(8).mean_return == 500
    agent.save(tmp_path / "agent")
    agent, updates = ReinforceAgent.load(tmp_path / "agent"), []
    agent.train(30_000, on_update=lambda progress: updates.append(progress.update), progress=False)
    assert updates[0].kl < 1e-4 < max(update.kl for update in updates)
    assert agent.evaluate(8).mean_return > 475


def test_a_recurrent_policy_learns_from_whole_episodes():
    cues = np.random.default_rng(0).integers(2, size=200)
    seen = np.zeros((200, 3, 2))
    seen[:, 0, 0] = 2 * cues - 1
    agent = make_agent(recurrent="gru")
    with pytest.raises(InputError, match="ends="):
        agent.imitate(seen.reshape(-1, 2), cues.repeat(3))
    agent.imitate(seen.reshape(-1, 2), cues.repeat(3), ends=[0, 0, 1] * 200)
    for episode, cue in zip(seen[:8], cues, strict=False):
        agent.reset()
        assert [agent.act(x, deterministic=True) for x in episode] == [cue] * 3


def test_every_form_of_a_table_reads_the_same():
    space = spaces.Dict(
        age=spaces.Box(0, 99, (1,)), at=spaces.Box(0, 9, (2,)), n=spaces.Discrete(3)
    )
    rows = [{"age": [30], "at": [1, 2], "n": 0}, {"age": [40], "at": [3, 4], "n": 2}]
    columns = {"n": [0, 2], "at": [[1, 2], [3, 4]], "age": [30, 40]}
    interface = make_agent(space).policy.interface
    for table in (rows, columns, pd.DataFrame(columns), pd.DataFrame(rows, index=[7, 3])):
        read = read_decisions(
            interface, table, pd.Series([1.0, 0], [7, 3]), pd.DataFrame([[1, 1]] * 2)
        )
        assert [x.tolist() for x in read.observations] == [[[30], [40]], [[1, 2], [3, 4]], [0, 2]]
        assert read.actions[0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SEEN, [0, 1]), "2,000 observations and 2 actions"),
        (([], []), "has none"),
        (([[0, np.nan]], [0]), "finite"),
        (([ZERO], [2]), "in Discrete"),
        (([ZERO] * 2, [0, 1], [[1, 0]] * 2), "row 1 is forbidden"),
    ],
)
def test_a_bad_table_changes_nothing(arguments, message):
    agent = make_agent()
    before = weights(agent)
    with pytest.raises(InputError, match=message):
        agent.imitate(*arguments)
    np.testing.assert_array_equal(weights(agent), before)
