"""What an agent has earned on one env, and the weights that it earned it with."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tfreinforce.rollout.experience import Episode
from tfreinforce.spaces.layout import Arrays

WINDOW = 100  # Episodes in the mean that says whether a task is solved.
AVERAGED_UPDATES = 40
RETRY_GROWTH = 1.25  # Of the step count, from a greedy miss to the next try.


@dataclass
class Scores:
    returns: list[float] = field(default_factory=list)  # Of the last episodes.
    infos: list[Mapping[str, float]] = field(default_factory=list)
    best_return: float | None = None  # The highest `mean_return` so far, and when it was.
    best_steps: int = 0
    updates: int = 0
    # The step counts at which a target was reached in training, but missed in greedy play.
    greedy_misses: list[int] = field(default_factory=list)
    # Other weights worth exporting: "best", which played at `best_steps`, and "average", of
    # recent updates, which is free of the last steps' noise.
    snapshots: dict[str, Arrays] = field(default_factory=dict)

    def add(self, episodes: list[Episode], steps: int, played: Arrays, learned: Arrays) -> None:
        """An update, with the weights before and after it."""
        unproven = len(self.returns) < WINDOW  # A few first episodes must not stay the record.
        self.returns += [episode.total_reward for episode in episodes]
        self.infos += [episode.info for episode in episodes]
        del self.returns[:-WINDOW], self.infos[:-WINDOW]
        if episodes and (unproven or self.best_return is None or self.reached(self.best_return)):
            self.best_return, self.best_steps = self.mean_return, steps
            self.snapshots["best"] = played
        self.updates += 1
        share = 1 / min(self.updates, AVERAGED_UPDATES)
        pairs = zip(self.snapshots.get("average", played), learned, strict=True)
        self.snapshots["average"] = [
            old + share * (new - old) if new.dtype.kind == "f" and new.ndim else new
            for old, new in pairs
        ]

    @property
    def mean_return(self) -> float:
        return math.fsum(self.returns) / len(self.returns) if self.returns else math.nan

    def has_fallen(self) -> bool:
        """Whether the mean is more than its standard error below its best."""
        if self.best_return is None:
            return False
        error = statistics.pstdev(self.returns) / math.sqrt(len(self.returns))
        return self.mean_return < self.best_return - error

    def reached(self, target: float | None) -> bool:
        return target is not None and len(self.returns) == WINDOW and self.mean_return >= target

    def may_stop_at(self, target: float | None, steps: int) -> bool:
        return self.reached(target) and steps >= RETRY_GROWTH * max(self.greedy_misses, default=0)

    def get_state(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def mean_info(infos: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each number's mean, over the episodes that gave it."""
    columns: dict[str, list[float]] = {}
    for info in filter(None, infos):
        for name, value in info.items():
            columns.setdefault(name, []).append(value)
    return {name: statistics.fmean(column) for name, column in columns.items()}
