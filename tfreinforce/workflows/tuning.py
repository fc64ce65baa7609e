"""Searches the options that matter with Optuna, through the one training loop."""

import math
import statistics
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from tfreinforce.acting.noise import derive_seed
from tfreinforce.config import StopRules
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError, NotFiniteError, require
from tfreinforce.runs.config import RunConfig, write_toml
from tfreinforce.spaces.interface import Interface
from tfreinforce.training.evaluation import format_return
from tfreinforce.training.state import AgentState
from tfreinforce.training.trainer import Hooks, Progress, train

REPORTS = 10  # Per trial, for pruning and for its score.
FINALISTS = 3
RECHECK_SEEDS = 3
SEARCH: dict[str, tuple[float, float] | list[float]] = {  # A log-uniform range, or choices.
    "learning_rate": (3e-4, 3e-2),
    "value_learning_rate": (5e-4, 2e-2),
    "entropy_bonus": (1e-4, 1e-1),
    "gamma": [0.9, 0.95, 0.98, 0.99, 0.995, 0.999],
    "gae_lambda": [0.7, 0.8, 0.9, 0.95, 0.98],
    "horizon": [8, 16, 32, 64, 128],
    "initial_std": [0.2, 0.4, 0.6, 1.0],
}


def tune(
    config: RunConfig,
    source: EnvSource,
    fixed: Collection[str],
    trials: int,
    folder: Path,
    storage: str | None,
    say: Callable[[str], None],
) -> Path:
    """Bring the study up to `trials` finished trials, and write the winner's TOML."""
    optuna = require("optuna", "tfreinforce tune", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    folder.mkdir(parents=True, exist_ok=True)
    study = _open_study(optuna, config, storage or f"sqlite:///{folder.resolve() / 'study.db'}")
    seed = study.user_attrs["seed"]
    names = [name for name in SEARCH if name not in fixed and _applies(name, config, source)]
    states = optuna.trial.TrialState
    finished = (states.COMPLETE, states.PRUNED)

    def objective(trial: Any) -> float:
        def prune(report: int, score: float) -> None:
            trial.report(score, report)
            if trial.should_prune():
                say(f"trial {trial.number}: pruned")
                raise optuna.TrialPruned

        values = {name: _suggest(trial, name) for name in names}
        score = _score(
            config.changed(**values, seed=derive_seed(seed, trial.number)), source, prune
        )
        say(f"trial {trial.number}: {format_return(score)}")
        return score

    while len(study.get_trials(False, finished)) < trials:  # Other machines may add theirs.
        study.optimize(objective, n_trials=1)

    # A trial's score is one seed's luck as well, so the best meet the starting point on new seeds.
    ranked = sorted(study.get_trials(False, [states.COMPLETE]), key=lambda trial: -trial.value)
    candidates: dict[str, dict[str, Any]] = {"the starting point": {}}
    candidates |= {f"trial {trial.number}": trial.params for trial in ranked[:FINALISTS]}
    seeds = [derive_seed(seed, "recheck", index) for index in range(RECHECK_SEEDS)]
    scores = {}
    for name, values in candidates.items():
        runs = [_score(config.changed(**values, seed=each), source) for each in seeds]
        scores[name] = statistics.fmean(runs)
        say(f"{name}, on {RECHECK_SEEDS} fresh seeds: {format_return(scores[name])}")
    winner = max(scores, key=scores.__getitem__)
    say(f"Best: {winner}.")
    best = config.changed(**candidates[winner]).as_dict()
    write_toml(
        folder / "best.toml", {k: v for k, v in best.items() if k not in ("seed", "workers")}
    )
    return folder / "best.toml"


def _open_study(optuna: Any, config: RunConfig, storage: str) -> Any:
    try:
        study = optuna.create_study(
            storage=storage,
            study_name=config.settings.env,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_warmup_steps=REPORTS // 3),
            load_if_exists=True,
        )
    except Exception as error:  # SQLAlchemy's, or a missing database driver's.
        raise InputError(
            f"The study's storage cannot be opened: {type(error).__name__}."
        ) from error
    task = {k: str(v) for k, v in config.as_dict().items() if k not in ("seed", "workers", "ray")}
    if "task" not in study.user_attrs:
        study.set_user_attr("seed", config.options.seed)
        study.set_user_attr("task", task)
    for name, value in study.user_attrs["task"].items():
        if task.get(name) != value:
            raise InputError(
                f"The study was begun with {name} = {value}, so its scores would not compare. "
                "Keep that, or choose another --out or --storage."
            )
    seed = derive_seed(config.options.seed or 0, "sampler", len(study.trials))
    study.sampler = optuna.samplers.TPESampler(seed=seed)
    return study


def _applies(name: str, config: RunConfig, source: EnvSource) -> bool:
    options = config.options
    if name == "initial_std":
        return not Interface(source.observation_space, source.action_space).is_gumbel.all()
    if name in ("gae_lambda", "horizon"):
        return options.bootstraps
    return name != "value_learning_rate" or options.baseline == "value"


def _suggest(trial: Any, name: str) -> Any:
    if isinstance(choices := SEARCH[name], list):
        return trial.suggest_categorical(name, choices)
    return trial.suggest_float(name, *choices, log=True)


def _score(
    config: RunConfig, source: EnvSource, prune: Callable[[int, float], None] | None = None
) -> float:
    """The training return, averaged over the second half of the steps; −inf if it diverges."""
    settings, steps = config.settings, config.settings.steps or 1
    reports: list[float] = []

    def report(progress: Progress) -> None:
        while len(reports) < min(REPORTS, progress.steps * REPORTS // steps):
            reports.append(progress.mean_return)
            if prune and not math.isnan(progress.mean_return):
                prune(len(reports), progress.mean_return)

    state = AgentState.for_env(source, config.options)
    try:
        train(state, StopRules(steps), Hooks(on_update=report), settings.workers or 0, settings.ray)
    except NotFiniteError:
        return -math.inf
    known = [score for score in reports[REPORTS // 2 :] if not math.isnan(score)]
    if not known:
        raise InputError(f"No episode ended within a trial's {steps:,} steps: raise --steps.")
    return statistics.fmean(known)
