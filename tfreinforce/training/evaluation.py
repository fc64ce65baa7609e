"""Scoring a policy on envs of its own. Imports without TensorFlow."""

import math
import warnings
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from tfreinforce.acting.actor import Actor
from tfreinforce.acting.noise import derive_seed
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError
from tfreinforce.fields import whole
from tfreinforce.rollout.collector import Collector, blaming_the_env, share

MAX_LANES = 16


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    deterministic: bool
    cut: int  # Episodes that did not end by themselves.

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std_return(self) -> float:
        return float(np.std(self.returns, ddof=1)) if len(self.returns) > 1 else math.nan

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """95%, for the mean, by Student's t. NaN for a single episode."""
        count = len(self.returns)
        half = _t_975(max(count - 1, 1)) * self.std_return / math.sqrt(count)
        return self.mean_return - half, self.mean_return + half


def evaluate(
    actor: Actor, source: EnvSource, episodes: int, deterministic: bool, seed: int, limit: int
) -> Evaluation:
    try:
        episodes = int(whole(1)(episodes))
    except ValueError as expected:
        raise InputError(f"episodes must be {expected}, got {episodes!r}.") from None
    actor.interface.check_spaces(source.observation_space, source.action_space, "The policy")
    limit = episode_limit(source, limit)
    with blaming_the_env():
        lanes = source.open(min(episodes, MAX_LANES), actor.interface, derive_seed(seed, "scoring"))
    with closing(lanes):
        player = Collector(lanes, actor, deterministic)
        played = player.play_episodes(share(episodes, lanes.count), limit, keep=False).episodes
    if cut := sum(episode.cut for episode in played):
        warnings.warn(never_ended(cut, limit), stacklevel=4)
    returns, lengths = [e.total_reward for e in played], [e.length for e in played]
    return Evaluation(returns, lengths, deterministic, cut)


def episode_limit(source: EnvSource, otherwise: int) -> int:
    """Never within an env's own time limit; the margin is for steps that only reset a lane."""
    return max(source.time_limit + 2, otherwise) if source.time_limit else otherwise


def format_return(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def never_ended(count: int, limit: int) -> str:
    return (
        f"{count} episodes were cut because one had not ended after {limit:,} steps. Wrap the env "
        "in gymnasium.wrappers.TimeLimit, or raise max_episode_steps."
    )


def _t_975(freedom: int) -> float:
    """Student's 97.5% quantile, by integrating its density over the angle atan(t / √freedom)."""
    angles = (np.arange(200_000) + 0.5) * (math.pi / 2 / 200_000)
    mass = np.cumsum(np.cos(angles) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(angles[np.searchsorted(mass, 0.95 * mass[-1])])
