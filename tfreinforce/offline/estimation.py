"""What a policy would earn, from a log of another's decisions: the doubly robust estimate."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from tfreinforce.acting.noise import Noise
from tfreinforce.model.policy import Policy
from tfreinforce.offline.fitting import actions_on
from tfreinforce.offline.logs import Log, continuous_leaves
from tfreinforce.offline.rewards import RewardModel
from tfreinforce.training.evaluation import format_return, t_975

MIN_EFFECTIVE_ROWS = 10
MAX_UNSEEN = 0.02  # The share of the policy's decisions that the log may be seen to lack.
DRAWS = 4  # Of a sampled policy's action at each row.


@dataclass(frozen=True)
class Estimate:
    """A policy's expected reward for one decision. Printing it gives one sentence."""

    mean_return: float  # NaN if there is a `problem`.
    confidence_interval: tuple[float, float]  # 95%; infinite if there is a `problem`.
    effective_sample_size: float  # As many rows of the policy's own would say as much.
    problem: str | None = None  # Why the log cannot support an estimate.

    def __str__(self) -> str:
        if self.problem:
            return f"The log cannot support an estimate: {self.problem}"
        mean, low, high = map(format_return, (self.mean_return, *self.confidence_interval))
        return (
            f"Expected reward {mean} (95% interval {low} to {high}), from an effective "
            f"{self.effective_sample_size:,.0f} rows."
        )


def estimate(policy: Policy, log: Log, deterministic: bool, seed: int) -> Estimate:
    """mean(Q(s, π(s)) + w · (r − Q(s, a))), where Q is fitted on the other half of the log."""
    table = log.table
    if deterministic and continuous_leaves(policy.interface):
        return _unsupported(
            0, "no logged number is exactly the greedy one. Pass deterministic=False."
        )
    noise = None if deterministic else Noise(policy.interface.is_gumbel, seed)
    draws = [actions_on(policy, table, noise) for _ in range(DRAWS if noise else 1)]
    if deterministic:
        pairs = zip(draws[0], table.actions, strict=True)
        agrees = np.all([(a == b).reshape(table.count, -1).all(1) for a, b in pairs], 0)
        weights = agrees * np.exp(np.minimum(-log.log_probs, 50))
    else:
        weights = log.weights(policy)
    effective = float(weights.sum() ** 2 / (np.sum(weights**2) or 1))
    if problem := _problem(weights, effective):
        return _unsupported(effective, problem)

    model, terms = RewardModel(policy.interface, log, seed), []
    halves = np.array_split(np.random.default_rng(seed).permutation(table.count), 2)
    for rows, others in (halves, halves[::-1]):
        model.fit(others)
        half = log.take(rows).table
        expected = [model.predict(half, [leaf[rows] for leaf in actions]) for actions in draws]
        missed = half.rewards - model.predict(half, half.actions)
        terms.append(np.mean(expected, 0) + weights[rows] * missed)
    values = np.concatenate(terms)
    mean, error = float(values.mean()), float(values.std(ddof=1)) / math.sqrt(table.count)
    margin = t_975(int(effective) - 1) * error
    return Estimate(mean, (mean - margin, mean + margin), effective)


def _problem(weights: np.ndarray, effective: float) -> str | None:
    """Importance weights average 1 if the logging policy could do all that this one does."""
    if effective < MIN_EFFECTIVE_ROWS:
        return (
            f"it has an effective {effective:.1f} rows that act as this policy does. Log more "
            "decisions, with more randomness."
        )
    mean, error = weights.mean(), weights.std() / math.sqrt(len(weights))
    if abs(mean - 1) > MAX_UNSEEN + 4 * error:
        return (
            f"the importance weights average {mean:.2g} rather than 1. Either this policy does "
            "things that the logging one never did, or log_probs are not that one's."
        )
    return None


def _unsupported(effective: float, problem: str) -> Estimate:
    result = Estimate(math.nan, (-math.inf, math.inf), effective, problem)
    warnings.warn(str(result), stacklevel=4)
    return result
