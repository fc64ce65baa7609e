"""Off-policy REINFORCE on a log, with a doubly robust gradient (Dudík, Langford and Li, 2011)."""

from dataclasses import replace

import numpy as np

from tfreinforce.acting.noise import Noise
from tfreinforce.config import Options
from tfreinforce.learning.learner import Learner
from tfreinforce.offline.fitting import Fit, actions_on, batches, fit, log_probs_on, split
from tfreinforce.offline.imitation import fit_likelihood
from tfreinforce.offline.logs import Log
from tfreinforce.offline.rewards import RewardModel
from tfreinforce.rollout.experience import Experience, combine

KL = 0.02  # Of a step.
CAP_POWER = 0.15  # An importance weight is capped at the number of rows to this power.
RARE = 0.1  # An action is outside the log if it is this much less likely than the rarest in it.


class Judge:
    """What the log says of actions that it may not hold. One that the logging policy would not
    have taken counts as the worst: about that, the reward model can only guess."""

    def __init__(self, learner: Learner, log: Log, rows: np.ndarray, seed: int) -> None:
        interface, options = learner.policy.interface, Options(seed=seed, baseline="none")
        self.rewards = RewardModel(interface, log, seed)
        self.rewards.fit(rows)
        logger = Learner(interface.observations.space, interface.actions.space, options)
        fit_likelihood(logger, _stateless(log.table), options, entropy_bonus=0)
        self._logger, self._worst = logger.policy, log.table.rewards.min()
        self._rarest = np.quantile(log.log_probs, 0.001) + np.log(RARE)

    def worth(self, table: Experience) -> np.ndarray:
        is_known = log_probs_on(self._logger, _stateless(table)) > self._rarest
        return np.where(is_known, self.rewards.predict(table, table.actions), self._worst)


def learn_from(learner: Learner, log: Log, seed: int) -> Fit:
    """Each step weighs the policy's own actions by the model's reward, and the logged ones by
    their importance weight times what the model has missed."""
    policy, table, generator = learner.policy, log.table, np.random.default_rng(seed)
    fitted, held = split(np.arange(table.count), generator)
    judge, noise = Judge(learner, log, fitted, seed), Noise(policy.interface.is_gumbel, seed)
    missed = table.rewards - judge.rewards.predict(table, table.actions)
    cap, scale = table.count**CAP_POWER, float(table.rewards.std()) or 1.0

    def terms(rows: np.ndarray, noise: Noise) -> tuple[Experience, Experience, np.ndarray]:
        logged = log.take(rows)
        twice = combine([logged.table] * 2)
        own = replace(twice, actions=actions_on(policy, twice, noise))
        return own, logged.table, np.minimum(logged.weights(policy), cap) * missed[rows]

    def score() -> float:
        own, _, corrections = terms(held, Noise(policy.interface.is_gumbel, seed))
        return float(judge.worth(own).mean() + corrections.mean())

    with learner.fitting(table, KL, "auto") as weighted_step:

        def step(rows: np.ndarray, share: float) -> None:
            own, logged, corrections = terms(rows, noise)
            first, second = judge.worth(own).reshape(2, -1)  # Each is the other's baseline.
            weights = np.concatenate([(first - second) / 2, (second - first) / 2, corrections])
            weighted_step(combine([own, logged]), 3 * weights / scale, share)

        parts = batches(table, fitted, generator)
        return fit(step, parts, score, policy.get_weights, policy.set_weights, 1e-3 * scale)


def _stateless(table: Experience) -> Experience:
    return replace(table, states=table.states[:, :0])
