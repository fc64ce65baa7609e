"""A log of one-step decisions: what was seen, done and earned, and how likely it was."""

import zlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tfreinforce.errors import InputError
from tfreinforce.model.policy import Policy
from tfreinforce.offline.fitting import log_probs_on
from tfreinforce.offline.tables import read_column, read_decisions, take
from tfreinforce.rollout.experience import Experience
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.leaves import BoxLeaf

MIN_ROWS = 20


class Log(NamedTuple):
    table: Experience
    log_probs: np.ndarray  # Of the actions, under the policy that chose them.

    def take(self, rows: np.ndarray) -> Log:
        return Log(take(self.table, rows), self.log_probs[rows])

    def weights(self, policy: Policy) -> np.ndarray:
        """The importance weights, π(a|s) / μ(a|s)."""
        return np.exp(np.minimum(log_probs_on(policy, self.table) - self.log_probs, 50))

    def checksum(self) -> int:
        return zlib.crc32(self.table.observations[0].tobytes() + self.table.rewards.tobytes())


def read_log(
    interface: Interface, observations: Any, actions: Any, rewards: Any, log_probs: Any, masks: Any
) -> Log:
    table = read_decisions(interface, observations, actions, masks)
    table = replace(table, rewards=read_column("rewards", rewards, table.count))
    log_probs = read_column("log_probs", log_probs, table.count)
    if _are_probabilities(log_probs, interface):
        raise InputError(
            f"log_probs must be logarithms, but holds {log_probs.max():.3g}, which looks like a "
            "probability. Pass np.log(probabilities)."
        )
    if table.count < MIN_ROWS:
        raise InputError(f"A log needs at least {MIN_ROWS} rows, and this has {table.count}.")
    return Log(table, log_probs)


def continuous_leaves(interface: Interface) -> list[BoxLeaf]:
    leaves = interface.actions.leaves
    return [x for x in leaves if isinstance(x, BoxLeaf) and x.native.kind == "f"]


def _are_probabilities(log_probs: np.ndarray, interface: Interface) -> bool:
    """A log-density may be above 0. But it is between 0 and 1 throughout only where actions are
    all but uniform over a space that is narrower than 1."""
    if not (leaves := continuous_leaves(interface)):
        return bool(log_probs.max() > 1e-5)
    with np.errstate(divide="ignore"):
        sides = np.concatenate([np.log(x.high.astype(float) - x.low).ravel() for x in leaves])
    is_uniform = np.allclose(log_probs, -sides[sides > -np.inf].sum(), atol=1e-3)
    return bool(log_probs.min() > 0 and log_probs.max() <= 1 and not is_uniform)
