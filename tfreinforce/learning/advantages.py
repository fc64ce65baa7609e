"""A = (return − baseline) / scale, and the running statistics behind it."""

import math
from dataclasses import dataclass, field

import numpy as np

from tfreinforce.config import Options
from tfreinforce.learning import returns
from tfreinforce.rollout.experience import Experience
from tfreinforce.rollout.memory import unknown_outcome

REMEMBERED_BATCHES = 300
REMEMBERED_EPISODES = 100  # By the mean baseline.
MAX_SURPRISE = 30  # The largest root mean square that scaled advantages can have.


@dataclass
class RunningMoments:
    """Mean and variance over the steps of recent batches, the older ones fading."""

    mean: float = 0.0
    variance: float = 0.0
    steps: float = 0.0

    def add(self, values: np.ndarray) -> None:
        self.steps = self.steps * (1 - 1 / REMEMBERED_BATCHES) + len(values)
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


@dataclass
class History:
    """What earlier batches leave to the next. A batch never sets its own baseline or scale,
    which would change the policy that is best."""

    advantages: RunningMoments = field(default_factory=RunningMoments)
    returns: RunningMoments = field(default_factory=RunningMoments)
    episode_returns: list[float] = field(default_factory=list)

    def mean_baseline(self, credited: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        own = credited[returns.first_steps(lengths)]
        return np.repeat(returns.means_of_others(own, np.array(self.episode_returns)), lengths)

    def scaled(self, advantages: np.ndarray) -> np.ndarray:
        # The batch's own size counts only where history says nothing of the rewards' scale.
        own = math.sqrt(np.mean(advantages**2))
        scale = max(self.advantages.root_mean_square or own, own / MAX_SURPRISE)
        return advantages / scale if scale else advantages

    def add(self, credited: np.ndarray, advantages: np.ndarray, lengths: np.ndarray) -> None:
        self.advantages.add(advantages)
        self.returns.add(credited)
        self.episode_returns += credited[returns.first_steps(lengths)].tolist()
        del self.episode_returns[:-REMEMBERED_EPISODES]


def credit(
    experience: Experience,
    options: Options,
    gae_lambda: float,
    values: np.ndarray,
    next_values: np.ndarray,
) -> np.ndarray:
    """Each step's return. `next_values` are those of `experience.next_observations`."""
    rewards, lengths, gamma = experience.rewards, experience.lengths, options.gamma
    if options.bootstraps:
        final_values = np.zeros(len(lengths))
        final_values[experience.continues] = next_values
        return returns.lambda_returns(rewards, lengths, gamma, gae_lambda, values, final_values)
    if options.returns == "to-go":
        return returns.rewards_to_go(rewards, lengths, gamma)
    if options.returns == "episode":
        return returns.episode_returns(rewards, lengths, gamma)
    return returns.outcome_returns(_succeeded(experience, options.success_return), lengths, gamma)


def _succeeded(experience: Experience, success_return: float | None) -> np.ndarray:
    untold = np.isnan(experience.successes)
    if not untold.any():
        return np.asarray(experience.successes == 1)
    if success_return is None:
        raise unknown_outcome()
    totals = np.add.reduceat(experience.rewards, returns.first_steps(experience.lengths))
    return np.where(untold, totals >= success_return, experience.successes == 1)
