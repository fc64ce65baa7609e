"""What the metrics of a run that ended unsolved point to."""

import math
from collections.abc import Sequence

import numpy as np

from tfreinforce.learning.learner import UpdateStats
from tfreinforce.spaces.layout import Layout
from tfreinforce.spaces.leaves import ChoiceLeaf
from tfreinforce.training.evaluation import format_return

MIN_UPDATES, MAX_UPDATES = 20, 4096
# A policy has stopped exploring below this share of its choices' entropy, or this deviation.
GONE = 0.03


class Diagnosis:
    """Keeps the updates of one `train()`. Of a long one, it keeps an even sample."""

    def __init__(self, actions: Layout) -> None:
        self._updates: list[UpdateStats] = []
        self._seen, self._every = 0, 1
        self._returns: set[float] = set()  # Until two differ.
        self._no_entropy = sum(
            GONE * np.log(leaf.counts).sum()
            if isinstance(leaf, ChoiceLeaf)
            else leaf.size * math.log(GONE * math.sqrt(2 * math.pi * math.e))
            for leaf in actions.leaves
        )

    def add(self, stats: UpdateStats) -> None:
        if stats.episodes and len(self._returns) < 2:
            self._returns.add(round(stats.mean_return, 9))
        if self._seen % self._every == 0:
            self._updates.append(stats)
        self._seen += 1
        if len(self._updates) == MAX_UPDATES:
            self._updates, self._every = self._updates[::2], 2 * self._every

    def advice(self, has_goal: bool, is_first: bool) -> str | None:
        """One line, if there is something to say. With no goal, a return that has risen and
        levelled off may well be the best there is. `is_first` means that nothing was learned
        before these updates."""
        updates, quarter = self._updates, len(self._updates) // 4
        if len(updates) < MIN_UPDATES or not self._returns:
            return None
        first, middle, last = (
            updates[:quarter],
            updates[-2 * quarter : -quarter],
            updates[-quarter:],
        )
        if len(self._returns) == 1 and (has_goal or is_first):
            return (
                f"Every episode returned {format_return(min(self._returns))}, so no reward was "
                "seen that tells actions apart. Reward progress too, or start some episodes "
                "nearer the goal."
            )
        if _has_risen(middle, last):
            return "The return is still rising. Train for more steps."
        if not has_goal and (not is_first or _has_risen(updates[: quarter // 2], last)):
            return None
        if np.mean([each.entropy for each in last]) < self._no_entropy:
            return (
                "The policy's entropy is gone, so it has stopped exploring. Start again with "
                "entropy_bonus=0.05, or a lower learning_rate."
            )
        explained = [x.explained_variance for x in last if not math.isnan(x.explained_variance)]
        if explained and np.median(explained) < 0.05:
            return (
                "The baseline explains next to none of the returns. If the observation hides part "
                'of the state, add to it or try recurrent="gru"; if not, try a lower gamma.'
            )
        trend = "has levelled off" if _has_risen(first, last) else "is not rising"
        return (
            f"The return {trend}, with entropy left and a baseline that works. Try a higher "
            "gamma and gae_lambda if rewards come late, wider hidden_sizes, or `tfreinforce tune`."
        )


def _has_risen(earlier: Sequence[UpdateStats], later: Sequence[UpdateStats]) -> bool:
    """By more than twice the standard error of the batches' mean returns."""
    old, new = ([x.mean_return for x in part if x.episodes] for part in (earlier, later))
    if not old or not new or len(old) + len(new) < 3:
        return False
    error = math.sqrt(np.var(old) / len(old) + np.var(new) / len(new))
    return bool(np.mean(new) - np.mean(old) > 2 * error + 1e-3 * abs(np.mean(old)))
