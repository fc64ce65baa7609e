"""`evaluate`, `play`, `export` and `plot`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tfreinforce.cli.options import PATH, Command, env_arguments
from tfreinforce.cli.terminal import import_tensorflow

if TYPE_CHECKING:
    from tfreinforce.training.evaluation import Evaluation
    from tfreinforce.workflows.stored import Stored


def playing_options(command: Command) -> Command:
    for decorate in (
        env_arguments,
        click.option("--env", help="The env's id or module:id, if not the one it was trained on."),
        click.option("--seed", default=0, type=click.IntRange(0), help="Seed for the episodes."),
        click.option("--sample", is_flag=True, help="Sample actions rather than act greedily."),
        click.argument("path", type=PATH),
    ):
        command = decorate(command)
    return command


@click.command()
@click.option("--episodes", default=100, type=click.IntRange(1), show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@playing_options
def evaluate(episodes: int, as_json: bool, sample: bool, seed: int, **where: Any) -> None:
    """Score the run, checkpoint or export at PATH on fresh episodes."""
    from tfreinforce.envs.sources import EnvSource
    from tfreinforce.training import evaluation

    stored = _open(seed=seed, **where)
    source, limit = EnvSource(stored.description), stored.max_episode_steps
    result = evaluation.evaluate(stored.actor, source, episodes, not sample, seed, limit)
    if not as_json:
        click.echo(_sentence(stored, result))
        return
    spread = None if math.isnan(result.std_return) else result.std_return
    fields = {
        "env": stored.description.id,
        "episodes": len(result.returns),
        "deterministic": result.deterministic,
        "mean_return": result.mean_return,
        "std_return": spread,
        "confidence_interval": None if spread is None else result.confidence_interval,
        "cut": result.cut,
        "returns": result.returns,
        "lengths": result.lengths,
    }
    click.echo(json.dumps(fields))


@click.command()
@click.option("--video", type=PATH, help="Write a .gif or .mp4 instead of opening a window.")
@click.option("--episodes", default=1, type=click.IntRange(1), show_default=True)
@playing_options
def play(video: Path | None, episodes: int, sample: bool, seed: int, **where: Any) -> None:
    """Watch the run, checkpoint or export at PATH."""
    from tfreinforce.runs import video as playing

    playing.check_output(video)
    stored = _open(seed=seed, **where)
    click.echo(_sentence(stored, playing.play(stored, video, episodes, not sample, seed)))
    if video:
        click.echo(f"Video: {video}")


@click.command()
@click.argument("path", metavar="DIR", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=PATH)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["savedmodel", "tflite", "onnx"], case_sensitive=False),
    help="If unset: by OUT's ending, else savedmodel.",
)
def export(path: Path, out: Path, kind: str | None) -> None:
    """Export the policy of the run (or checkpoint) DIR to OUT."""
    import_tensorflow()
    from tfreinforce.deploy.export import export_policy
    from tfreinforce.workflows.stored import open_agent

    click.echo(
        f"Checked against the agent, and written: {export_policy(open_agent(path), out, kind)}"
    )


@click.command()
@click.argument("paths", metavar="DIR...", nargs=-1, required=True, type=PATH)
@click.option("--out", default="curves.png", type=PATH, show_default=True)
def plot(paths: tuple[Path, ...], out: Path) -> None:
    """Draw the learning curves of runs, with a band over those that differ only in seed."""
    from tfreinforce.runs.plots import plot_runs

    plot_runs(paths, out)
    click.echo(f"Plot: {out}")


def _open(path: Path, env: str | None, env_args: dict[str, Any], seed: int) -> "Stored":
    from tfreinforce.workflows.stored import needs_tensorflow, open_stored

    if needs_tensorflow(path):
        import_tensorflow()
    return open_stored(path, env, env_args, seed)


def _sentence(stored: "Stored", result: "Evaluation") -> str:
    from tfreinforce.training.evaluation import format_return

    how, count = "greedy" if result.deterministic else "sampled", len(result.returns)
    start, mean = f"{stored.description.id}, {how} actions:", format_return(result.mean_return)
    if count == 1:
        return f"{start} return {mean} in {result.lengths[0]} steps."
    low, high = map(format_return, result.confidence_interval)
    return f"{start} mean return {mean} over {count} episodes (95% interval {low} to {high})."
