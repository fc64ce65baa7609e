"""The one training loop."""

import dataclasses
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from tfreinforce.acting.noise import derive_seed
from tfreinforce.config import StopRules
from tfreinforce.errors import InputError
from tfreinforce.learning.learner import UpdateStats
from tfreinforce.rollout.collector import Job, share
from tfreinforce.rollout.experience import combine, in_order
from tfreinforce.system import uninterrupted
from tfreinforce.training.evaluation import episode_limit, never_ended
from tfreinforce.training.state import AgentState
from tfreinforce.workers.pools import LocalPool, Pool, ProcessPool


@dataclass(frozen=True)
class Progress:
    """Where training stands. The counts are over the agent's whole life."""

    steps: int
    episodes: int
    updates: int
    seconds: float
    mean_return: float  # Of the last 100 training episodes.
    solved: bool
    update: UpdateStats | None  # The last one.
    stopped_by: str | None = None  # "steps", "episodes", "seconds", "target_return" or "hook"


@dataclass(frozen=True)
class Hooks:
    record: Callable[[Progress], None] | None = None  # Ctrl-C cannot part it from its update.
    on_update: Callable[[Progress], object] | None = None  # True stops training.
    checkpoint: Callable[[], None] = lambda: None
    checkpoint_every: int | None = None


def train(
    state: AgentState, rules: StopRules, hooks: Hooks, workers: int = 0, ray: str | None = None
) -> Progress:
    """Collect and learn until the agent's own totals meet a rule."""
    learner, score = state.learner, state.score
    started = time.perf_counter() - score.seconds
    progress = _progress(state, rules, None)
    if progress.stopped_by:
        return progress
    episodes_before, cut = score.episodes, 0
    with closing(_make_team(state, rules, workers, ray)) as team, state.in_training():
        team.send("restart", derive_seed(state.seed, "envs", learner.updates))
        program = state.engine.program  # Made while the workers start.
        team.send("load", program, state.actor.needs_mask)
        while True:
            team.send("collect", learner.weights.get())
            experience = combine(team.receive())
            cut += sum(episode.cut for episode in experience.episodes)
            with uninterrupted():
                stats = state.learn(experience)
                score.seconds = time.perf_counter() - started
                progress = _progress(state, rules, stats)
                if hooks.record:
                    hooks.record(progress)
            if hooks.on_update and hooks.on_update(progress) and not progress.stopped_by:
                progress = dataclasses.replace(progress, stopped_by="hook")
            if progress.stopped_by:
                break
            if crosses(progress, hooks.checkpoint_every):
                # Envs cannot be saved, so every run goes on from new ones here, as a resumed one
                # must. Open episodes are played out first: dropping them would favour short ones.
                team.send("finish_episodes")
                finished = in_order(team.receive())
                with uninterrupted():
                    score.add(finished)
                    hooks.checkpoint()
                if (progress := _progress(state, rules, stats)).stopped_by:
                    break
                team.send("restart", derive_seed(state.seed, "envs", learner.updates))
    if cut:
        warnings.warn(never_ended(cut, _limit(state, rules)), stacklevel=3)
    elif score.episodes == episodes_before and not state.env_source().time_limit:
        warnings.warn(
            "No episode ended, so there is no return to report. If the env never ends, wrap it "
            "in gymnasium.wrappers.TimeLimit.",
            stacklevel=3,
        )
    return progress


def crosses(progress: Progress, every: int | None) -> bool:
    """Whether the last update took the step count past a multiple of `every`."""
    return bool(every and progress.update and progress.steps % every < progress.update.steps)


def _progress(state: AgentState, rules: StopRules, stats: UpdateStats | None) -> Progress:
    learner, score = state.learner, state.score
    met = ["target_return"] if score.reached(rules.target_return) else []
    limits, totals = rules.as_dict(), state.totals()
    met += [name for name in totals if limits[name] is not None and totals[name] >= limits[name]]
    target = rules.target_return
    solved = score.reached(state.env_source().reward_threshold if target is None else target)
    return Progress(
        learner.steps,
        score.episodes,
        learner.updates,
        score.seconds,
        score.mean_return,
        solved,
        stats,
        met[0] if met else None,
    )


def _limit(state: AgentState, rules: StopRules) -> int:
    """No episode without a time limit may outlast the whole budget, unless that is tiny."""
    longest = state.options.max_episode_steps
    budget = max(1000, rules.steps or longest)
    return episode_limit(state.env_source(), min(longest, budget))


def _make_team(state: AgentState, rules: StopRules, workers: int, ray: str | None) -> Pool:
    options, source = state.options, state.env_source()
    job = Job(source, state.interface, options.lanes, options.horizon, _limit(state, rules))
    if not workers and not ray:
        return LocalPool(job)
    if not 1 <= workers <= options.lanes:
        raise InputError(
            f"workers must be from 1 to lanes ({options.lanes}), since they share the lanes, "
            f"got {workers}."
        )
    job = dataclasses.replace(job, source=source.detached())
    counts = share(options.lanes, workers).tolist()
    jobs = [dataclasses.replace(job, count=count, index=i) for i, count in enumerate(counts)]
    if ray is None:
        return ProcessPool(jobs)
    from tfreinforce.workers.cluster import RayPool

    return RayPool(jobs, ray)
