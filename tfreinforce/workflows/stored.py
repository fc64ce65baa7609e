"""Opens a run, a checkpoint or an export as an actor with an env to play."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfreinforce.acting.actor import Actor
from tfreinforce.checkpoints.archive import is_archive
from tfreinforce.deploy.loading import load_policy
from tfreinforce.deploy.manifest import format_of
from tfreinforce.envs.description import EnvDescription, trusted
from tfreinforce.errors import InputError
from tfreinforce.runs.folder import RunFolder
from tfreinforce.workflows.starting import description_for

if TYPE_CHECKING:
    from tfreinforce.training.state import AgentState


@dataclasses.dataclass(frozen=True)
class Stored:
    actor: Actor
    description: EnvDescription
    max_episode_steps: int


def needs_tensorflow(path: Path) -> bool:
    return path.is_dir() or is_archive(path)


def open_agent(path: Path) -> "AgentState":
    """A run's agent, with the policy that the run exported; or a checkpoint's."""
    from tfreinforce.runs.run import load_exported, load_run

    if RunFolder(path).config.is_file():
        return load_exported(RunFolder(path))
    return load_run(path, RunFolder(run).read_config() if (run := _run_around(path)) else None)


def open_stored(path: Path, env: str | None, env_args: Mapping[str, Any], seed: int) -> Stored:
    if not path.exists():
        raise InputError(f"There is nothing at {path}.")
    if format_of(path):
        policy = load_policy(path, seed=seed)
        actor, limit = policy.actor, policy.metadata["options"]["max_episode_steps"]
        description = EnvDescription(**policy.metadata["env"]) if policy.metadata["env"] else None
    elif needs_tensorflow(path):
        state = open_agent(path)
        actor, limit = state.new_actor("scoring", seed), state.options.max_episode_steps
        description = state.description
    else:
        raise InputError(f"{path} is not a run, a checkpoint or an export, or it is damaged.")

    if env and description and description.id.rpartition(":")[2] == env.rpartition(":")[2]:
        # The user vouches for the module of the env, but not for those of any wrappers.
        trusted(dataclasses.replace(description, id=""), "Keep it in its run's folder")
        description = dataclasses.replace(description, id=env)
    elif env:
        description = EnvDescription(env)
    elif run := _run_around(path):  # A run's config.toml is the user's own, like a script.
        description = description_for(RunFolder(run).read_config().settings)
    else:
        description = trusted(description, "Name the env with --env")
    description = dataclasses.replace(
        description, args={**description.args, **env_args}, envpool=False
    )
    return Stored(actor, description, limit)


def _run_around(path: Path) -> Path | None:
    """The run that this is, or whose own export or checkpoint this is."""
    path = path.resolve()
    if path.parent.name == "checkpoints":
        path = path.parent
    if path.name in ("checkpoints", "savedmodel"):
        path = path.parent
    return path if RunFolder(path).config.is_file() else None
