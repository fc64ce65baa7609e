"""`evaluate`, `play`, `export` and `plot`."""

import json
import math
from pathlib import Path
from typing import Any

import click

from tfreinforce import workflows
from tfreinforce.cli.options import PATH, Command, env_options, setting_options
from tfreinforce.cli.terminal import import_tensorflow


def playing_options(command: Command) -> Command:
    for decorate in (
        setting_options("log_info"),
        env_options,
        click.option("--seed", default=0, type=click.IntRange(0), help="Seed for the episodes."),
        click.option("--sample", is_flag=True, help="Sample actions rather than act greedily."),
        click.option("--opponent", help="In a game: random (the default), self, or an export."),
        click.argument("path", type=PATH),
    ):
        command = decorate(command)
    return command


@click.command()
@click.option("--episodes", default=100, type=click.IntRange(1), show_default=True)
@click.option("--best-of", type=click.IntRange(1), help="Sampled tries at each; the best counts.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@playing_options
def evaluate(as_json: bool, **typed: Any) -> None:
    """Score the run, checkpoint or export at PATH on fresh episodes."""
    result = workflows.evaluate(**_prepared(**typed))
    if not as_json:
        click.echo(result)
        return
    std = None if math.isnan(result.std_return) else result.std_return
    fields = {
        "env": result.env,
        "episodes": len(result.returns),
        "deterministic": result.deterministic,
        "best_of": result.best_of,
        "mean_return": result.mean_return,
        "std_return": std,
        "confidence_interval": None if std is None else result.confidence_interval,
        "cut": result.cut,
        "info": result.info,
        "returns": result.returns,
        "lengths": result.lengths,
    }
    click.echo(json.dumps(fields))


@click.command()
@click.option("--video", type=PATH, help="Write a .gif or .mp4 instead of opening a window.")
@click.option("--episodes", default=1, type=click.IntRange(1), show_default=True)
@playing_options
def play(video: Path | None, **typed: Any) -> None:
    """Watch the run, checkpoint or export at PATH."""
    click.echo(workflows.play(video=video, **_prepared(**typed)))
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
    click.echo(f"Checked against the agent, and written: {workflows.export(path, out, kind)}")


@click.command()
@click.argument("paths", metavar="DIR...", nargs=-1, required=True, type=PATH)
@click.option("--out", default="curves.png", type=PATH, show_default=True)
def plot(paths: tuple[Path, ...], out: Path) -> None:
    """Draw the learning curves of runs, with a band over those that differ only in seed."""
    workflows.plot(paths, out)
    click.echo(f"Plot: {out}")


def _prepared(path: Path, sample: bool, log_info: tuple[str, ...], **typed: Any) -> dict[str, Any]:
    if path.exists() and path.suffix.lower() not in (".tflite", ".onnx"):
        import_tensorflow(distributions=False)
    return {"path": path, "deterministic": not sample, "log_info": log_info or None, **typed}
