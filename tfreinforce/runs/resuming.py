"""Works out from a run's folder how to go on with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfreinforce.checkpoints.archive import checkpoints_in, read_checkpoint
from tfreinforce.config import Options
from tfreinforce.envs.description import EnvDescription
from tfreinforce.envs.sources import EnvLike
from tfreinforce.errors import InputError
from tfreinforce.runs.config import RunConfig, RunSettings, restopped
from tfreinforce.runs.folder import RunFolder

NAME_THE_ENV = "Give it with --env module:Id or --env module:factory, or in Python as env="


class Resumption(NamedTuple):
    env: EnvLike
    start: Path | None  # The run itself, what it is initialised from, or nothing.
    options: dict[str, Any]  # To give the agent.
    settings: RunSettings


def plan_resumption(
    folder: RunFolder, env: EnvLike | None, changes: Mapping[str, Any], has_hook: bool
) -> Resumption:
    changed_options = {k: v for k, v in changes.items() if k not in RunSettings.names()}
    changed_settings = {k: v for k, v in changes.items() if k in RunSettings.names()}
    config = restopped(folder.read_config(), changed_settings)
    settings = config.settings
    if not settings.ever_stops() and not has_hook:
        raise InputError(f"{folder.config} does not say when to stop. Give it steps, or --steps.")
    if env is None and not settings.env:
        raise InputError(f"The env of the run in {folder.path} has no name. {NAME_THE_ENV}.")
    options, start = _plain_options(config), settings.init_from and Path(settings.init_from)
    if checkpoints_in(folder.path):
        options, start = _edits(options, read_checkpoint(folder.path).state["options"]), folder.path
    elif folder.has_begun():
        raise InputError(
            f"The run in {folder.path} has no checkpoints to go on from, and is left as it is."
        )
    env = described_env(settings) if env is None else env
    return Resumption(env, start or None, options | changed_options, settings)


def described_env(settings: RunSettings) -> EnvDescription:
    return EnvDescription(
        settings.env, settings.env_args, settings.wrappers, settings.envpool, settings.atari
    )


def _plain_options(config: RunConfig) -> dict[str, Any]:
    """A network that is not named is left out: it may be a checkpoint's."""
    values = config.as_dict()
    unset = [name for name in ("network", "value_network", "seed") if values.get(name) is None]
    return {k: v for k, v in values.items() if k in Options.names() and k not in unset}


def _edits(options: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Those that differ from the checkpoint's. The rest stay given or unset, as they were."""
    edited = {
        name
        for name, value in options.items()
        if stored.get(name) != (list(value) if isinstance(value, tuple) else value)
    }
    for pair in ({"optimizer", "learning_rate"}, {"value_optimizer", "value_learning_rate"}):
        edited |= pair if edited & pair else set()
    return {name: value for name, value in options.items() if name in edited}
