"""What several test files do."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from gymnasium import spaces

from tfreinforce import ReinforceAgent
from tfreinforce.cli import main

ROOT = Path(__file__).parent.parent
VECTOR = spaces.Box(-np.inf, np.inf, (2,))
TWO = spaces.Discrete(2)
ZERO = np.zeros(2, np.float32)
QUICK = {"optimizer": "sgd", "value_steps": 0}  # To trace, for tests that are not about learning.
PLAIN = {  # Every stabiliser off.
    "optimizer": "sgd",
    "normalize_observations": False,
    "scale_advantages": False,
    "entropy_bonus": 0,
    "max_gradient_norm": None,
}


def make_agent(observation_space=VECTOR, action_space=TWO, **options):
    options = {"seed": 0, "hidden_sizes": (8,), **options}
    return ReinforceAgent(observation_space=observation_space, action_space=action_space, **options)


def uniform(agent):
    """The policy's logits become its head's bias, whatever the observation."""
    agent.policy.head.kernel.assign(np.zeros(agent.policy.head.kernel.shape))
    return agent


def weights(agent):
    return np.concatenate([array.ravel() for array in agent.policy.get_weights()])


def trainable(agent):
    return np.concatenate([v.numpy().ravel() for v in agent.policy.trainable_weights])


def shake(agent, size=0.5):
    """Random weights, so that the policy has opinions."""
    generator = np.random.default_rng(0)
    for variable in agent.policy.trainable_weights:
        spread = size * min(1, 8 / np.sqrt(np.prod(variable.shape[:-1])))
        variable.assign(generator.normal(0, spread, variable.shape))
    return agent


def play_episode(agent, env, seed=None):
    """The README's loop. Returns the episode's return."""
    observation, _ = env.reset(seed=seed)
    total, done = 0.0, False
    while not done:
        action = agent.act(observation)
        following, reward, terminated, truncated, _ = env.step(action)
        agent.remember(observation, action, reward)
        observation, done, total = following, terminated or truncated, total + reward
    return total


def command(*words, code=0):
    """Run the command in this process, and return all that it printed."""
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def python(*words, code=0, **keywords):
    result = subprocess.run(
        [sys.executable, *map(str, words)], capture_output=True, text=True, timeout=240, **keywords
    )
    assert result.returncode == code, result.stdout + result.stderr
    return result


def metrics(run):
    return list(csv.DictReader(Path(run, "metrics.csv").read_text().splitlines()))


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same_weights(*agents):
    for agent in agents[1:]:
        np.testing.assert_array_equal(weights(agent), weights(agents[0]))
