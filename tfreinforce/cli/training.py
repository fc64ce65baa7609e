"""`train`, `resume` and `tune`."""

from pathlib import Path
from typing import Any

import click

from tfreinforce import InputError, TrainingError, workflows
from tfreinforce.cli.options import (
    PATH,
    configuration_options,
    env_options,
    given_values,
    setting_options,
)
from tfreinforce.cli.terminal import command_line, import_tensorflow, note

EXPORTS = {
    "final": "the final policy",
    "best": "the best policy, from just before step {best_steps:,}: the final one is worse",
    "average": "the average of the last policies, which plays better than the final one",
}


@click.command()
@click.option("--out", type=PATH, help="The run's folder; a new one in runs/ if unset.")
@click.option("--seeds", metavar="0,1,2", help="One run for each seed, and a plot of them all.")
@configuration_options
def train(out: Path | None, seeds: str | None, no_preset: bool, **typed: Any) -> None:
    """Train a policy for ENV (an id, module:id or module:factory) and export it.

    Without --steps, this stops when the env is solved or the preset's budget is spent.
    """
    if seeds and typed["seed"]:
        raise InputError("Give either --seed or --seeds, not both.")
    config = workflows.plan_run(given_values(**typed), use_preset=not no_preset)
    with workflows.creating_runs(config, out, (seeds or "").replace(",", " ").split()) as path:
        _run_all(path)


@click.command()
@click.argument("path", metavar="DIR", type=PATH)
@setting_options("steps", "episodes", "seconds", "target_return", "workers", "ray")
@env_options
def resume(path: Path, env: str | None, env_args: dict[str, Any], **typed: Any) -> None:
    """Go on with the run in DIR, or with its run for each seed, as config.toml says.

    --steps is the new total.
    """
    _run_all(path, env=env, env_args=env_args, **given_values(None, {}, **typed))


@click.command()
@click.option("--trials", default=30, type=click.IntRange(1), help="How many trials in all.")
@click.option("--out", type=PATH, help="The study's folder; runs/tune-ENV if unset.")
@click.option("--storage", metavar="URL", help="A database that several machines share.")
@configuration_options
def tune(trials: int, out: Path | None, storage: str | None, no_preset: bool, **typed: Any) -> None:
    """Search for good options for ENV, and write them as a TOML for train --config.

    --steps is each trial's length (100,000 if unset). Options that you give are kept fixed.
    Run the same command again to go on with an interrupted study.
    """
    given = given_values(**typed)
    import_tensorflow()
    try:
        best = workflows.tune(given, trials, out, storage, not no_preset, click.echo)
    except KeyboardInterrupt:
        note("Finished trials are kept. Run the same command to go on.")
        raise
    click.echo(f"Next: {command_line('train', '--config', best)}")


def _run_all(path: Path, **changes: Any) -> None:
    advice = f"Go on with: {command_line('resume', path)}"
    runs = workflows.runs_in(path)
    try:
        for run in runs:
            _run(run, changes)
    except KeyboardInterrupt:
        click.echo(advice)
        raise
    except BrokenPipeError:
        raise
    except (TrainingError, OSError) as error:
        kept = f"{str(error).rstrip('.')}. The last good checkpoint is kept. {advice}"
        raise TrainingError(kept) from error
    if runs != [path] and any((run / "curve.png").exists() for run in runs):
        workflows.plot([run for run in runs if (run / "curve.png").exists()], path / "curve.png")
        click.echo(f"All seeds: {path / 'curve.png'}")


def _run(run: Path, changes: dict[str, Any]) -> None:
    if not (run / "config.toml").is_file():
        raise InputError(f"{run} is not a run's folder: it has no config.toml.")
    config = workflows.read_config(run / "config.toml")
    env = changes.get("env") or config.get("env") or "an env"
    note(f"Training {env} with seed {config.get('seed')} in {run}")
    import_tensorflow()
    earlier = workflows.summary_of(run)
    try:
        workflows.resume(run, **changes)
    except KeyboardInterrupt:
        if workflows.summary_of(run) != earlier:
            _report(run)
        raise
    _report(run)
    click.echo(f"Next:  {command_line('evaluate', run)}")
    click.echo(f"       {command_line('play', run, '--video', 'play.gif')}")


def _report(run: Path) -> None:
    if summary := workflows.summary_of(run):
        click.echo(summary)
        if summary.advice:
            click.echo(summary.advice)
        which = EXPORTS[summary.exported].format(best_steps=summary.best_steps)
        click.echo(f"Model: {run / 'savedmodel'} ({which})")
        if (run / "curve.png").exists():
            click.echo(f"Curve: {run / 'curve.png'}")
