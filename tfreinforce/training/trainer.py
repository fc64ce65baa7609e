"""The one training loop."""

import dataclasses
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfreinforce.acting.noise import derive_seed
from tfreinforce.config import Options
from tfreinforce.learning.learner import Learner, UpdateStats
from tfreinforce.model.compiling import LiveEngine
from tfreinforce.rollout.experience import Episode
from tfreinforce.spaces.layout import Arrays
from tfreinforce.system.signals import uninterrupted
from tfreinforce.training.diagnosis import Diagnosis
from tfreinforce.training.evaluation import episode_limit, never_ended, warn_of_missing
from tfreinforce.training.scores import mean_info
from tfreinforce.training.stop_rules import StopRules
from tfreinforce.training.task import Task

MATCHES_EVERY = 5  # Updates.


@dataclass(frozen=True)
class Progress:
    """Where training stands. The counts are over the agent's whole life."""

    steps: int
    episodes: int
    updates: int
    seconds: float  # Spent in train().
    mean_return: float  # Of the last 100 training episodes; for a game, against random play.
    solved: bool
    update: UpdateStats | None = dataclasses.field(repr=False)  # The last one.
    stopped_by: str | None = None  # "steps", "episodes", "seconds", "target_return" or "hook"
    # The means of `log_info`'s numbers, and of is_success, over the same episodes.
    info: dict[str, float] = dataclasses.field(default_factory=dict)
    advice: str | None = None  # If a limit stopped training unsolved: what the metrics point to.

    def crossed(self, every: int | None) -> bool:
        """Whether the last update took the step count past a multiple of `every`."""
        return bool(every and self.update and self.steps % every < self.update.steps)


class Callback:
    """What goes on beside training: a display, a run's folder, the user's hook."""

    def record(self, progress: Progress) -> None:
        """With each update, which Ctrl-C cannot part it from. It must be quick."""

    def after_update(self, progress: Progress) -> object:
        """True stops training."""
        return None

    def end(self, error: BaseException | None) -> None:
        """However training ends, and before its envs are closed."""


class Hook(Callback):
    def __init__(self, on_update: Callable[[Progress], object]) -> None:
        self._on_update = on_update

    def after_update(self, progress: Progress) -> object:
        return self._on_update(progress)


class Trainer:
    """Feeds a learner from a task's envs, and keeps the count."""

    def __init__(self, learner: Learner, engine: LiveEngine, task: Task) -> None:
        self.learner, self.engine, self.task = learner, engine, task
        self.episodes, self.seconds = 0, 0.0

    def train(
        self,
        rules: StopRules,
        options: Options,
        callbacks: Sequence[Callback],
        workers: int,
        ray: str | None,
    ) -> Progress:
        """Collect and learn until the agent's own totals meet a rule."""
        sampler, episodes_before = self.task.sampler(), self.episodes
        if (progress := self._progress(rules, None)).stopped_by:
            return progress
        # No episode without a time limit may outlast the whole budget, unless that is tiny.
        longest = min(options.max_episode_steps, max(1000, rules.steps or np.inf))
        limit = episode_limit(sampler.source, int(longest))
        with sampler.running(options, limit, workers, ray):
            failure = None
            try:
                progress, cut = self._loop(rules, options, callbacks)
            except BaseException as error:
                failure = error
                raise
            finally:
                self.learner.baseline.wait()
                for callback in callbacks:
                    callback.end(failure)
        if cut:
            warnings.warn(never_ended(cut, limit), stacklevel=5)
        elif self.episodes > episodes_before:
            warn_of_missing(options.log_info, progress.info)
        elif not self.episodes and not sampler.source.time_limit:
            warnings.warn(
                "No episode ended, so there is no return to report. If the env never ends, wrap "
                "it in gymnasium.wrappers.TimeLimit.",
                stacklevel=5,
            )
        return progress

    def count(
        self,
        episodes: list[Episode],
        played: Arrays,
        matches: Sequence[Episode] | None = None,
        by_hand: bool = False,
    ) -> None:
        """Add the update just made, on a batch that these weights played. The returns of
        self-play say nothing, so a game is scored by its `matches`."""
        self.episodes += len(episodes)
        self.task.settle()
        if by_hand and self.task.source:
            self.task.sampler().env_was_played()
        scored = episodes if matches is None else list(matches)
        self.task.scores.add(scored, self.learner.steps, played, self.learner.weights.get())

    def totals(self) -> dict[str, float]:
        """What stop rules count."""
        return {"steps": self.learner.steps, "episodes": self.episodes, "seconds": self.seconds}

    def get_state(self) -> dict[str, Any]:
        counters = {"episodes": self.episodes, "seconds": self.seconds}
        return {**self.learner.get_state(), **self.task.get_state(), **counters}

    def set_state(self, state: dict[str, Any]) -> None:
        self.learner.set_state(state)
        self.task.set_state(state)
        self.episodes, self.seconds = state["episodes"], state["seconds"]

    def _loop(
        self, rules: StopRules, options: Options, callbacks: Sequence[Callback]
    ) -> tuple[Progress, int]:
        """Also gives the number of episodes that had to be cut."""
        learner, sampler = self.learner, self.task.sampler()
        started, cut = time.perf_counter() - self.seconds, 0
        diagnosis, is_first = Diagnosis(learner.policy.interface.actions), not learner.updates
        while True:
            played = learner.weights.get()
            seed = derive_seed(derive_seed(options.seed or 0, "envs", learner.updates), 0)
            scoring = learner.updates % MATCHES_EVERY == 0
            experience, position, matches = sampler.collect(
                self.engine.program, played, seed, scoring
            )
            cut += sum(episode.cut for episode in experience.episodes)
            with uninterrupted():
                stats = learner.update(experience, options)
                learner.policy.interface.needs_mask |= experience.masks is not None
                sampler.advance(position)
                self.count(experience.episodes, played, matches if sampler.source.is_game else None)
                self.seconds = time.perf_counter() - started
                progress = self._progress(rules, stats)
                diagnosis.add(stats)
                if progress.stopped_by and not (progress.solved or sampler.source.is_game):
                    advice = diagnosis.advice(self.goal(rules) is not None, is_first)
                    progress = dataclasses.replace(progress, advice=advice)
                for callback in callbacks:
                    callback.record(progress)
            answers = [callback.after_update(progress) for callback in callbacks]
            could_go_on = progress.stopped_by in (None, "target_return")
            if could_go_on and any(x is True or x is np.True_ for x in answers):
                progress = dataclasses.replace(progress, stopped_by="hook")
            if progress.stopped_by:
                return progress, cut

    def goal(self, rules: StopRules) -> float | None:
        """The return that counts as solved, whether or not training stops there."""
        target = rules.target_return
        return self.task.sampler().source.goal if target is None else target

    def _progress(self, rules: StopRules, stats: UpdateStats | None) -> Progress:
        scores, target = self.task.scores, rules.target_return
        return Progress(
            steps=self.learner.steps,
            episodes=self.episodes,
            updates=self.learner.updates,
            seconds=self.seconds,
            mean_return=scores.mean_return,
            solved=scores.reached(self.goal(rules)),
            update=stats,
            stopped_by="target_return"
            if scores.may_stop_at(target, self.learner.steps)
            else rules.limit_met(self.totals()),
            info=mean_info(scores.infos),
        )
