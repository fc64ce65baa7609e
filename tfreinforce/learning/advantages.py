"""A = (return − baseline) / scale, and the running statistics behind it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfreinforce.config import Options
from tfreinforce.learning import returns
from tfreinforce.rollout.experience import Experience, unknown_outcome

MIN_BATCHES, MAX_BATCHES = 5, 300  # That running moments remember.
SCALE_STEPS = 5000  # That the advantages' scale remembers, within those bounds.
MAX_SURPRISE = 30  # The largest root mean square that scaled advantages can have.


@dataclass
class RunningMoments:
    """Mean and variance over the steps of recent batches, the older ones fading."""

    mean: float = 0.0
    variance: float = 0.0
    steps: float = 0.0

    def add(self, values: np.ndarray, memory: float = math.inf) -> None:
        """`memory` is in steps."""
        batches = min(max(memory / len(values), MIN_BATCHES), MAX_BATCHES)
        self.steps = self.steps * (1 - 1 / batches) + len(values)
        share, shift = len(values) / self.steps, float(values.mean()) - self.mean
        earlier = self.variance + share * shift**2
        self.variance = (1 - share) * earlier + share * float(values.var())
        self.mean += share * shift

    @property
    def std(self) -> float:
        return math.sqrt(self.variance)

    @property
    def root_mean_square(self) -> float:
        return math.sqrt(self.variance + self.mean**2)


def scaled(advantages: np.ndarray, earlier: RunningMoments) -> np.ndarray:
    """A over its size in earlier batches: a batch's own would change which policy is best.
    That counts only where the earlier ones say nothing of the rewards' scale."""
    own = math.sqrt(np.mean(advantages**2))
    scale = max(earlier.root_mean_square or own, own / MAX_SURPRISE)
    return advantages / scale if scale else advantages


class Prediction(NamedTuple):
    """What a baseline expects."""

    values: np.ndarray  # [steps]
    next_values: np.ndarray | None = None  # Of `Experience.next_observations`, to bootstrap from.
    features: list[Any] | None = None  # The policy's, if it made them. They may have further rows.


def credit(
    experience: Experience, options: Options, gae_lambda: float, expected: Prediction
) -> np.ndarray:
    """Each step's return."""
    if not options.bootstraps:
        return monte_carlo_credit(experience, options)
    final_values = np.zeros(len(experience.lengths))
    final_values[experience.continues] = expected.next_values
    rewards, lengths, gamma = experience.rewards, experience.lengths, options.gamma
    if experience.lost_lives is not None:
        lengths, final_values = returns.split_after(experience.lost_lives, lengths, final_values)
    return returns.lambda_returns(
        rewards, lengths, gamma, gae_lambda, expected.values, final_values
    )


def monte_carlo_credit(experience: Experience, options: Options) -> np.ndarray:
    """Each step's return, from the rewards alone."""
    rewards, lengths, gamma = experience.rewards, experience.lengths, options.gamma
    if options.returns == "to-go":
        return returns.rewards_to_go(rewards, lengths, gamma)
    if options.returns == "episode":
        return returns.episode_returns(rewards, lengths, gamma)
    return returns.outcome_returns(_succeeded(experience, options.success_return), lengths, gamma)


def _succeeded(experience: Experience, success_return: float | None) -> np.ndarray:
    untold = np.isnan(experience.successes)
    if not untold.any():
        return np.asarray(experience.successes > 0)
    if success_return is None:
        raise unknown_outcome()
    totals = np.add.reduceat(experience.rewards, returns.first_steps(experience.lengths))
    return np.where(untold, totals >= success_return, experience.successes > 0)
