import subprocess
from functools import partial

import numpy as np
import pytest

from tests.support import weights
from tests.toy_envs import Failing, Ledger
from tfreinforce import InputError, ReinforceAgent, TrainingError


@pytest.fixture
def children(monkeypatch):
    started, popen = [], subprocess.Popen

    def recording(*arguments, **keywords):
        started.append(popen(*arguments, **keywords))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", recording)
    yield
    assert len(started) >= 2
    assert all(child.returncode is not None for child in started)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Pendulum-v1", {"lanes": 21, "horizon": 8, "recurrent": "gru"}),
        ("Acrobot-v1", {"lanes": 4, "horizon": None}),
        ("CartPole-v1", {}),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_weights_do_not_depend_on_the_workers(env, options, children):
    agents = [ReinforceAgent(env, seed=0, **options) for _ in range(2)]
    for agent, counts in zip(agents, [(0, 0, 0), (0, 3, 1)], strict=True):
        for workers in counts:
            agent.train(200, workers=workers)
    np.testing.assert_array_equal(*map(weights, agents))


def test_workers_play_copies_of_an_env_object(children):
    env = Ledger()
    assert ReinforceAgent(env, seed=0).train(1, workers=2).steps == 512
    assert env.rows == env.closed == 0


def test_workers_do_not_import_tensorflow_and_their_envs_may_print(children):
    agent = ReinforceAgent(partial(Failing, "tensorflow"), seed=0)
    assert agent.train(24, workers=2).mean_return == 3


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raise", "RuntimeError: the simulator broke"),
        ("die", "killed by signal 9"),
        ("fork", "killed by signal 9"),
    ],
)
def test_a_failing_worker_gives_its_error(how, message, children):
    agent = ReinforceAgent(partial(Failing, how), seed=0)
    with pytest.raises(TrainingError, match=message):
        agent.train(1000, workers=2)


@pytest.mark.parametrize("workers", [-1, 5])
def test_workers_must_fit_the_lanes(workers):
    with pytest.raises(InputError, match="workers must be"):
        ReinforceAgent("CartPole-v1", lanes=4).train(100, workers=workers)
