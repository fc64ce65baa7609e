"""Searches the options that matter with Optuna, through the one training loop."""

import math
import statistics
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tfreinforce.acting.noise import derive_seed
from tfreinforce.agent import ReinforceAgent
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError, NotFiniteError, require
from tfreinforce.runs.config import RunConfig, write_toml
from tfreinforce.runs.resuming import described_env
from tfreinforce.spaces.interface import Interface
from tfreinforce.system.files import FilePath
from tfreinforce.training.evaluation import format_return
from tfreinforce.training.stop_rules import StopRules
from tfreinforce.training.trainer import Progress
from tfreinforce.workflows.starting import default_folder, plan_run

TRIAL_STEPS = 100_000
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
    given: Mapping[str, Any],
    trials: int = 30,
    out: FilePath | None = None,
    storage: str | None = None,
    use_preset: bool = True,
    say: Callable[[str], None] = print,
) -> Path:
    """Bring a study up to `trials` finished trials, and write the winner's TOML.

    Args:
        given: As for `plan_run`. These stay fixed, and `steps` is a trial's length.
        trials: How many in all, earlier ones included.
        out: The study's folder; runs/tune-ENV if unset.
        storage: The URL of a database that several machines share.
        use_preset: As for `plan_run`.
        say: Gets a line for each trial.

    Returns:
        The path of best.toml, which leaves the budget to the run that uses it.

    Raises:
        InputError: If a setting is wrong, or differs from those that the study was begun with.
    """
    config = plan_run({"steps": TRIAL_STEPS, **given}, use_preset)
    optuna = require("optuna", "tfreinforce tune", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    folder = Path(out) if out else default_folder(config.settings.env, "tune-")
    folder.mkdir(parents=True, exist_ok=True)
    study = _open_study(optuna, config, storage or _sqlite_url(folder / "study.db"))
    source = EnvSource(described_env(config.settings))
    seed = study.user_attrs["seed"]
    names = [name for name in SEARCH if name not in given and _applies(name, config, source)]
    states = optuna.trial.TrialState
    finished = (states.COMPLETE, states.PRUNED)

    def objective(trial: Any) -> float:
        def prune(report: int, score: float) -> None:
            trial.report(score, report)
            if trial.should_prune():
                say(f"trial {trial.number}: pruned")
                raise optuna.TrialPruned

        values = {name: _suggest(trial, name) for name in names}
        score = _score(config.changed(**values, seed=derive_seed(seed, trial.number)), prune)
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
        runs = [_score(config.changed(**values, seed=each)) for each in seeds]
        scores[name] = statistics.fmean(runs)
        say(f"{name}, on {RECHECK_SEEDS} fresh seeds: {format_return(scores[name])}")
    winner = max(scores, key=scores.__getitem__)
    say(f"Best: {winner}.")
    best = config.changed(**candidates[winner]).as_dict()
    left_out = {"seed", "workers", *StopRules.names()} | ({"decay_steps"} - given.keys())
    write_toml(folder / "best.toml", {k: v for k, v in best.items() if k not in left_out})
    return folder / "best.toml"


def _sqlite_url(path: Path) -> str:
    """SQLAlchemy unquotes the path, and would cut it at a question mark."""
    return f"sqlite:///{quote(path.resolve().as_posix())}"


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


def _score(config: RunConfig, prune: Callable[[int, float], None] | None = None) -> float:
    """The training return, averaged over the second half of the steps; −inf if it diverges."""
    settings, steps = config.settings, config.settings.steps or 1
    reports: list[float] = []

    def report(progress: Progress) -> None:
        while len(reports) < min(REPORTS, progress.steps * REPORTS // steps):
            reports.append(progress.mean_return)
            if prune and not math.isnan(progress.mean_return):
                prune(len(reports), progress.mean_return)

    env, options = described_env(settings), config.options.as_dict()
    if settings.init_from:
        options = {k: v for k, v in options.items() if v is not None or "network" not in k}
        agent = ReinforceAgent.load(settings.init_from, env, weights_only=True, **options)
    else:
        agent = ReinforceAgent(env, **options)
    try:
        with closing(agent):
            workers, ray = settings.workers or 0, settings.ray
            agent.train(steps, on_update=report, workers=workers, ray=ray, progress=False)
    except NotFiniteError:
        return -math.inf
    known = [score for score in reports[REPORTS // 2 :] if not math.isnan(score)]
    if not known:
        raise InputError(f"No episode ended within a trial's {steps:,} steps: raise --steps.")
    return statistics.fmean(known)
