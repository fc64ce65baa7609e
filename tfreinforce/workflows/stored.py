"""What can be done with a path: a run, a checkpoint or an export."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tfreinforce.checkpoints.archive import is_checkpoint, read_checkpoint
from tfreinforce.deploy.loading import as_opponent, load_policy
from tfreinforce.deploy.manifest import format_of
from tfreinforce.envs.description import EnvDescription
from tfreinforce.envs.sources import EnvLike, EnvSource
from tfreinforce.errors import InputError
from tfreinforce.runs.folder import RunFolder
from tfreinforce.runs.resuming import NAME_THE_ENV, described_env
from tfreinforce.runs.summary import exported_weights
from tfreinforce.system.files import FilePath
from tfreinforce.training import evaluation
from tfreinforce.training.evaluation import Evaluation, EvaluationPlan
from tfreinforce.workflows.starting import named_networks, renamed

if TYPE_CHECKING:
    from tfreinforce.agent import ReinforceAgent


class Stored(NamedTuple):
    score: Callable[[EnvLike, EvaluationPlan], Evaluation]
    env: dict[str, Any] | None  # As the file describes it.


def evaluate(
    path: FilePath, env: str | None = None, env_args: Mapping[str, Any] | None = None, **plan: Any
) -> Evaluation:
    """Score a stored policy on fresh episodes.

    Args:
        path: A run, for the policy that it exported; a checkpoint; or an export.
        env: An id, module:id or module:factory, if the path names none or another.
        env_args: Keyword arguments for the env, over the stored ones.
        **plan: The other arguments of the agent's `evaluate`.

    Raises:
        InputError: If the path holds no policy, or its env is not known.
    """
    plan["opponent"] = as_opponent(plan.get("opponent"))
    checked, stored = EvaluationPlan.of(plan), _open(path := Path(path).expanduser())
    return stored.score(_env_for(path, stored, env, env_args or {}), checked)


def play(
    path: FilePath,
    video: FilePath | None = None,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    **plan: Any,
) -> Evaluation:
    """`evaluate` for one episode, unless told more, in a window or into a .gif or .mp4 `video`."""
    from tfreinforce.runs.video import check_output, show

    check_output(video := None if video is None else Path(video))
    plan["opponent"] = as_opponent(plan.get("opponent"))
    checked, path = EvaluationPlan.of({"episodes": 1} | plan), Path(path).expanduser()
    stored = _open(path)
    description = _env_for(path, stored, env, env_args or {})
    result = show(description, video, lambda shown: stored.score(shown, checked))
    return dataclasses.replace(result, env=description.id)


def export(path: FilePath, out: FilePath, format: str | None = None) -> Path:
    """Export a checkpoint's policy, or the one that a run exported, as the agent's `export` does.

    Raises:
        InputError: If `path` is an export whose weights no checkpoint holds.
    """
    path = Path(path).expanduser()
    run = RunFolder.around(path)
    if format_of(path):
        is_runs = run and path.resolve() == run.savedmodel
        if not (run and is_runs and exported_weights(run, read_checkpoint(run.path).state)):
            raise InputError(f"{path} is an export. Give the run or checkpoint that it came from.")
        path = run.path
    return _open_agent(path)[0].export(out, format)


def plot(paths: Sequence[FilePath], out: FilePath) -> None:
    """Draw the learning curves of runs, or of folders of runs, into a .png, .svg, .pdf or .jpg."""
    from tfreinforce.runs.plots import plot_runs

    plot_runs([Path(path).expanduser() for path in paths], Path(out))


def _open(path: Path) -> Stored:
    if not path.exists():
        raise InputError(f"There is nothing at {path}.")
    if format_of(path):
        return _open_export(path)
    if not path.is_dir() and not is_checkpoint(path):
        raise InputError(f"{path} is not a run, a checkpoint or an export, or it is damaged.")
    try:
        agent, env = _open_agent(path)
    except InputError as error:
        if not format_of(path / "savedmodel"):
            raise
        warnings.warn(f"The run's export is used: {error}", stacklevel=1)
        return _open_export(path / "savedmodel")

    def score(env: EnvLike, plan: EvaluationPlan) -> Evaluation:
        arguments = {name: x for name, x in plan.as_dict().items() if name != "purpose"}
        return agent.evaluate(env=env, **arguments)

    return Stored(score, env)


def _open_export(path: Path) -> Stored:
    policy = load_policy(path)
    actor, options = policy.actor, policy.metadata["options"]

    def score(env: EnvLike, plan: EvaluationPlan) -> Evaluation:
        return evaluation.evaluate(actor.engine, actor.interface, EnvSource(env), plan, options)

    return Stored(score, policy.metadata["env"])


def _open_agent(path: Path) -> tuple[ReinforceAgent, dict[str, Any] | None]:
    """A run's agent, with the policy that the run exported; or a checkpoint's. And its env."""
    from tfreinforce.agent import ReinforceAgent

    checkpoint, run = read_checkpoint(path), _readable_run(path)
    networks: dict[str, Any] = named_networks(run)
    agent = ReinforceAgent.load(checkpoint.path, extra_loss=None, **networks)
    if weights := path.is_dir() and exported_weights(RunFolder(path), checkpoint.state):
        agent.policy.set_weights(weights)
    elif format_of(path / "savedmodel") and _steps_of(path / "savedmodel") >= agent.steps:
        raise InputError(f"Which weights the run exported is not known: {path} is damaged.")
    return agent, checkpoint.state["env"]


def _steps_of(export: Path) -> int:
    return int(load_policy(export).metadata["steps"])


def _readable_run(path: Path) -> RunFolder | None:
    run = RunFolder.around(path)
    try:
        return run if run and run.read_config() else None
    except InputError as error:
        warnings.warn(str(error), stacklevel=1)
        return None


def _env_for(
    path: Path, stored: Stored, env: str | None, env_args: Mapping[str, Any]
) -> EnvDescription:
    run, fields = _readable_run(path), dict(stored.env or {})
    withheld = fields.pop("withheld", [])
    known = EnvDescription(**fields) if fields else None
    if run and (settings := run.read_config().settings).env:  # The user's own, like a script.
        known, withheld = described_env(settings), []
    elif known and not env:
        known.check_trusted("Name the env with --env")
    elif known and env and known.name == EnvDescription(env).name:
        # The user vouches for the module of the env, but not for those of any wrappers.
        dataclasses.replace(known, id="").check_trusted("Keep it in its run's folder")
    description = renamed(known, env, env_args)
    if description is None:
        raise InputError(f"No env is known for this policy. {NAME_THE_ENV}.")
    missing = [name for name in withheld if name not in env_args]
    if missing and known and known.name == description.name:
        raise InputError(
            f"An export does not carry its env's argument {missing[0]}. "
            f"Give it with --env-arg {missing[0]}=VALUE."
        )
    return dataclasses.replace(description.without_window(), envpool=False)
