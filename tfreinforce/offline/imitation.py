"""Behaviour cloning: the policy loss, with a weight of 1 for each demonstrated action."""

import numpy as np

from tfreinforce.config import Options
from tfreinforce.learning.learner import Learner
from tfreinforce.offline.fitting import Fit, batches, fit, log_probs_on, split
from tfreinforce.offline.tables import take
from tfreinforce.rollout.experience import Experience

KL = 0.05  # Of a step.
MIN_STD = 0.25  # Of the initial deviation, so that there is something left to explore with.


def imitate(learner: Learner, table: Experience, options: Options) -> Fit:
    """The "auto" entropy bonus acts as label smoothing: no allowed option dies out."""
    result = fit_likelihood(learner, table, options, "auto")
    learner.policy.keep_deviations(options.initial_std, MIN_STD)
    return result


def fit_likelihood(
    learner: Learner, table: Experience, options: Options, entropy_bonus: float | str
) -> Fit:
    policy, generator = learner.policy, np.random.default_rng(options.seed)
    fitted, held = split(np.arange(len(table.lengths)), generator)
    held_out = take(table, held)
    with learner.fitting(table, KL, entropy_bonus) as weighted_step:

        def step(segments: np.ndarray, share: float) -> None:
            batch = take(table, segments)
            weighted_step(batch, np.ones(batch.count), share)

        def score() -> float:
            return float(log_probs_on(policy, held_out).mean())

        parts = batches(table, fitted, generator)
        return fit(step, parts, score, policy.get_weights, policy.set_weights, tolerance=1e-3)
