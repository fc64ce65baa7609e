"""A model of a log's rewards, which takes most of the noise out of importance weighting."""

import numpy as np
from gymnasium import spaces

from tfreinforce.acting.noise import derive_seed
from tfreinforce.config import Options
from tfreinforce.learning.baselines import ValueBaseline
from tfreinforce.learning.statistics import add_table
from tfreinforce.model.networks import seeded
from tfreinforce.model.policy import Policy
from tfreinforce.offline.fitting import BATCH_STEPS, batches, fit, over_parts, split
from tfreinforce.offline.logs import Log
from tfreinforce.offline.tables import record, take
from tfreinforce.rollout.experience import Experience
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays

RATE = 0.001
MAX_REPEATS = 10
WIDTHS = (64, 64)


class RewardModel:
    """Q(s, a): a value baseline whose observation is the pair."""

    def __init__(self, interface: Interface, log: Log, seed: int) -> None:
        table, rarity = log.table, np.median(log.log_probs) - log.log_probs
        # The log's usual action would otherwise decide both the fit and when it stops.
        self._repeats = np.exp((rarity / 2).clip(0, np.log(MAX_REPEATS))).round().astype(int)
        pair = spaces.Tuple([interface.observations.space, interface.actions.space])
        self._options = Options(seed=seed, hidden_sizes=(), value_hidden_sizes=WIDTHS)
        with seeded(derive_seed(seed, "rewards")):
            owner = Policy(pair, spaces.Discrete(1), self._options)
            self._value = ValueBaseline(owner, self._options)
        self._table, self._generator = _paired(table, table.actions), np.random.default_rng(seed)
        add_table(owner.encoder, self._table.observations)
        self._untrained = self._value.get_state()

    def fit(self, rows: np.ndarray) -> None:
        """From the start, on these rows of the table alone."""
        value, options = self._value, self._options
        value.set_state(self._untrained)
        fitted, held = (x.repeat(self._repeats[x]) for x in split(rows, self._generator))
        held_out = take(self._table, held)

        def step(part: np.ndarray, share: float) -> None:
            batch = take(self._table, part)
            value.predict(batch, options)
            value.fit(batch, batch.rewards, RATE * share)

        def score() -> float:
            return -float(np.mean((self._predict(held_out) - held_out.rewards) ** 2))

        parts = batches(self._table, fitted, self._generator, options.value_steps * BATCH_STEPS)
        tolerance = 1e-3 * float(held_out.rewards.var())
        fit(step, parts, score, value.get_state, value.set_state, tolerance)

    def predict(self, table: Experience, actions: Arrays) -> np.ndarray:
        """For these actions at the table's observations."""
        return self._predict(_paired(table, actions))

    def _predict(self, pairs: Experience) -> np.ndarray:
        return over_parts(pairs, lambda x: [self._value.predict(x, self._options).values])[0]


def _paired(table: Experience, actions: Arrays) -> Experience:
    return record([*table.observations, *actions], [], None, table.rewards, table.lengths, 0)
