"""Starting and resuming runs. A bad config is refused before TensorFlow is imported."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tfreinforce.checkpoints.archive import read_checkpoint
from tfreinforce.config import ARCHITECTURE, POINTER, Options
from tfreinforce.envs.description import EnvDescription
from tfreinforce.envs.sources import EnvSource, check_exportable, traits_of
from tfreinforce.errors import InputError
from tfreinforce.presets import settings_for
from tfreinforce.runs.config import RunConfig, RunSettings, check_names, layered, read_toml
from tfreinforce.runs.folder import RunFolder
from tfreinforce.runs.resuming import NAME_THE_ENV, described_env
from tfreinforce.runs.summary import RunSummary, read_summary
from tfreinforce.system.files import FilePath
from tfreinforce.system.process import usable_cores

MIN_LANES_PER_WORKER = 2


def read_config(path: FilePath) -> dict[str, Any]:
    """The settings in a TOML file. A run's own come filled in, so that no preset adds to them.

    Raises:
        InputError: If the file is missing, is not TOML, or has an unknown name.
    """
    path, run = Path(path), RunFolder(Path(path).parent)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path == run.config and run.has_begun():
        return run.read_config().as_dict()
    return read_toml(path)


def plan_run(given: Mapping[str, Any], use_preset: bool = True) -> RunConfig:
    """Settle every setting of a new run.

    Args:
        given: Settings and options by their names in config.toml. `env` is needed.
        use_preset: Whether to start from the env's own preset, if it has one.

    Raises:
        InputError: If a setting is wrong, or the env cannot be made.
    """
    check_names(given)
    settings = RunSettings.of({k: v for k, v in given.items() if k in RunSettings.names()})
    if not settings.env:
        raise InputError("Name an env, as in: tfreinforce train CartPole-v1")
    if settings.python_objects:
        raise InputError(
            f"That run's {settings.python_objects[0]} was a Python object, so its config cannot "
            "repeat it. Run its script again, or resume it."
        )
    description = described_env(settings)
    if "atari" not in given:
        description = description.as_usual()
        given = {**given, "atari": description.atari}
    source = EnvSource(description)
    check_exportable(source.normalizes_outside)
    traits = traits_of(source.observation_space, source.action_space, source.is_game)
    options = Options.read({k: v for k, v in given.items() if k in Options.names()})
    env_id = getattr(description.entry(), "id", None) if use_preset else None
    preset = settings_for(options, traits, env_id)
    if settings.init_from:
        start = _stored_agent(Path(settings.init_from).expanduser())
        preset, given = preset | _architecture(start), {**given, "init_from": str(start)}
    config = layered({"target_return": source.reward_threshold, **preset}, given)
    if config.settings.workers is None:
        workers = min(usable_cores(), config.options.lanes // MIN_LANES_PER_WORKER)
        gains = workers > 1 and not source.steps_as_one
        config = config.changed(workers=max(workers, 1) if gains or config.settings.ray else 0)
    return config


@contextmanager
def creating_runs(
    config: RunConfig, out: FilePath | None = None, seeds: Sequence[Any] = ()
) -> Iterator[Path]:
    """Claim a folder and write the config into it, ready for `resume`.

    Args:
        config: From `plan_run`.
        out: The folder; a new one in runs/ if unset.
        seeds: If given, the folder gets a run named seed-N for each.

    Yields:
        The folder. If the block is refused, the runs that have not begun are removed again.

    Raises:
        InputError: If the folder is in use.
    """
    configs = [config.changed(seed=seed) for seed in seeds]
    path = Path(out).expanduser() if out else _claim_default_folder(config.settings.env)
    runs = {path / f"seed-{each.options.seed}": each for each in configs} or {path: config}
    folder = RunFolder(path)
    with folder.locked():
        if not folder.is_unused():
            raise folder.in_use()
        for run, each in runs.items():
            RunFolder(run).write_config(each)
    try:
        yield path
    except InputError, ImportError:
        for run in (*runs, path):
            RunFolder(run).remove_if_unbegun()
        raise


def runs_in(path: FilePath) -> list[Path]:
    """The run at `path`, or its run for each seed."""
    path = Path(path).expanduser()
    seeds = sorted(config.parent for config in path.glob("seed-*/config.toml"))
    return [path] if RunFolder(path).config.exists() or not seeds else seeds


def resume(
    path: FilePath,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    **settings: Any,
) -> None:
    """`ReinforceAgent.resume`, with the env given by name.

    Args:
        path: The run's folder.
        env: An id, module:id or module:factory, if the config names none or another.
        env_args: Keyword arguments for the env, over the config's.
        **settings: As for `ReinforceAgent.resume`.
    """
    from tfreinforce.agent import ReinforceAgent

    stored = described_env(RunFolder(Path(path)).read_config().settings)
    description = renamed(stored if stored.id else None, env, env_args or {})
    ReinforceAgent.resume(path, description, **settings).close()


def summary_of(path: FilePath) -> RunSummary | None:
    """How the run in this folder last ended; None if it never has."""
    return read_summary(RunFolder(Path(path)))


def renamed(
    stored: EnvDescription | None, env: str | None, env_args: Mapping[str, Any]
) -> EnvDescription | None:
    """The env that the user names. If it is the stored one, it keeps its arguments."""
    if env and stored and stored.name == EnvDescription(env).name:
        stored = dataclasses.replace(stored, id=env)
    elif env:
        stored = EnvDescription(env, dict(env_args)).as_usual()
    elif stored and ":" not in stored.id:  # A script may have registered it.
        try:
            stored.entry()
        except InputError:
            raise InputError(f"No env is registered as {stored.id}. {NAME_THE_ENV}.") from None
    return stored and dataclasses.replace(stored, args={**stored.args, **env_args})


def default_folder(env: str, prefix: str = "") -> Path:
    return Path("runs", prefix + re.sub(r"[^\w.-]+", "-", env.rpartition(":")[2]))


def _claim_default_folder(env: str) -> Path:
    first = default_folder(env)
    for number in itertools.count(1):
        path = first.with_name(f"{first.name}-{number}") if number > 1 else first
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path


def _stored_agent(path: Path) -> Path:
    """A run's export stands for the run."""
    run = RunFolder.around(path)
    return run.path if run and path.resolve() == run.savedmodel else path.resolve()


def _architecture(path: Path) -> dict[str, Any]:
    """The options that shape the stored networks. A run's config may name their code."""
    stored = read_checkpoint(path).state["options"]
    values = {name: stored[name] for name in ARCHITECTURE if not name.endswith("network")}
    values |= {"network": POINTER} if stored["network"] == POINTER else {}
    return values | named_networks(RunFolder.around(path))


def named_networks(run: RunFolder | None) -> dict[str, str]:
    options = run.read_config().options.as_dict() if run else {}
    return {name: options[name] for name in ("network", "value_network") if options.get(name)}
