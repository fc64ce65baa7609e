"""Takes a run from its newest checkpoint, or from nothing, to its export and summary."""

import math
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfreinforce.checkpoints.archive import checkpoint_path, checkpoints_in
from tfreinforce.checkpoints.contents import load_checkpoint, save_checkpoint
from tfreinforce.deploy.export import export_policy
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import NotFiniteError, ReinforceError, TrainingError
from tfreinforce.runs.config import RunConfig
from tfreinforce.runs.folder import RunFolder
from tfreinforce.runs.logs import Log
from tfreinforce.runs.plots import plot_runs
from tfreinforce.system import uninterrupted
from tfreinforce.training.display import progress_display
from tfreinforce.training.state import AgentState
from tfreinforce.training.trainer import Hooks, Progress, crosses, train
from tfreinforce.workflows.starting import goal_of

KEPT_CHECKPOINTS = 3
PLAYOFF_EPISODES = 64


def run(folder: RunFolder, config: RunConfig, source: EnvSource) -> dict[str, Any]:
    """Train in a locked folder and return the summary. Ctrl-C ends training, not the run."""
    started = time.perf_counter()
    folder.sweep()
    if checkpoints_in(folder.path):
        state = load_run(folder.path, config)
        state.attach(source)
    else:
        state = AgentState.for_env(source, config.options)
    try:
        with closing(Log(folder, state.learner.updates, state.score.seconds)) as log:
            stopped_by = _train(folder, config, state, log, started)
    except tf.errors.OpError as error:  # TensorFlow's file errors are not OSErrors.
        raise TrainingError(error.message.splitlines()[0]) from error
    with suppress(KeyboardInterrupt), uninterrupted():
        summary = _finish(folder, config, state, stopped_by)
    return summary


def load_run(path: Path, config: RunConfig | None) -> AgentState:
    """A checkpoint, or a run's newest, with the networks that the run's own config names."""
    options = config.options.as_dict() if config else {}
    networks = {name: options[name] for name in ("network", "value_network") if options.get(name)}
    return load_checkpoint(path, **networks)


def load_exported(folder: RunFolder) -> AgentState:
    """The run's agent, with the weights that the run chose to export."""
    state, summary = load_run(folder.path, folder.read_config()), folder.read_summary()
    if summary.get("exported") in state.snapshots and summary["steps"] == state.learner.steps:
        state.learner.policy.set_weights(state.snapshots[summary["exported"]])
    return state


def _train(
    folder: RunFolder, config: RunConfig, state: AgentState, log: Log, started: float
) -> str | None:
    settings = config.settings

    def checkpoint() -> None:
        with uninterrupted():
            log.sync()
            save_checkpoint(state, checkpoint_path(folder.path, state.learner.steps))
            for old in checkpoints_in(folder.path)[:-KEPT_CHECKPOINTS]:
                old.unlink()

    def record(progress: Progress) -> None:
        evaluated = math.nan
        try:
            if crosses(progress, settings.evaluate_every):
                evaluated = state.evaluate(settings.evaluate_episodes, True, 0).mean_return
        finally:
            log.write(progress, evaluated)
        show(progress)

    hooks = Hooks(record, None, checkpoint, settings.checkpoint_every)
    try:
        if not state.learner.updates:
            checkpoint()
        state.score.seconds += time.perf_counter() - started
        with progress_display(settings.steps, state.learner.steps) as show:
            stopped_by = train(
                state, settings, hooks, settings.workers or 0, settings.ray
            ).stopped_by
    except KeyboardInterrupt:
        stopped_by = "interrupt"
    except NotFiniteError:
        raise  # The present weights are suspect: the last checkpoint stays the newest.
    except ReinforceError:
        checkpoint()
        raise
    with suppress(KeyboardInterrupt):
        checkpoint()
    return stopped_by


def _finish(
    folder: RunFolder, config: RunConfig, state: AgentState, stopped_by: str | None
) -> dict[str, Any]:
    score, goal = state.score, goal_of(config, state.env_source())
    exported = _choose_policy(state, goal if stopped_by == "target_return" else None)
    export_policy(state, folder.savedmodel)
    if score.episodes:
        plot_runs([folder.path], folder.curve)
    summary = {
        "env": config.settings.env,
        "seed": state.seed,
        "steps": state.learner.steps,
        "episodes": score.episodes,
        "mean_return": score.mean_return if score.recent else None,
        "solved": score.reached(goal),
        "goal": goal,
        "seconds": round(score.seconds, 3),
        "stopped_by": stopped_by,
        "best_mean_return": score.best_return,
        "best_steps": score.best_steps,
        "exported": exported,
    }
    folder.write_summary(summary)
    return summary


def _choose_policy(state: AgentState, reached: float | None) -> str:
    """Leave the weights to export in the policy, and name them.

    The training return lags the weights and comes from sampled actions. So if it has fallen, or
    has just `reached` its target, the final weights must prove themselves in greedy play.
    """
    if reached is None and not state.score.has_fallen():
        return "final"
    final = state.evaluate(PLAYOFF_EPISODES, True, 0)
    if reached is not None and final.confidence_interval[0] >= reached:
        return "final"
    candidates = {"final": state.learner.weights.get(), **state.snapshots}
    scores = {"final": final.mean_return}
    for name in sorted(state.snapshots):
        state.learner.policy.set_weights(candidates[name])
        scores[name] = state.evaluate(PLAYOFF_EPISODES, True, 0).mean_return
    winner = max(scores, key=scores.__getitem__)
    state.learner.policy.set_weights(candidates[winner])
    return winner
