"""`train`, `resume` and `tune`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tfreinforce.cli.options import PATH, configuration_options, given_values, setting_options
from tfreinforce.cli.terminal import command_line, import_tensorflow, note, was_interrupted
from tfreinforce.errors import InputError, TrainingError

if TYPE_CHECKING:
    from tfreinforce.envs.sources import EnvSource
    from tfreinforce.runs.config import RunConfig
    from tfreinforce.runs.folder import RunFolder

TRIAL_STEPS = 100_000


@click.command()
@click.option("--out", type=PATH, help="The run's folder; a new one in runs/ if unset.")
@click.option("--seeds", metavar="0,1,2", help="One run for each seed, and a plot of them all.")
@configuration_options
def train(out: Path | None, seeds: str | None, no_preset: bool, **typed: Any) -> None:
    """Train a policy for ENV (an id, or module:id) and export it.

    Without --steps, this stops when the env is solved or the preset's budget is spent.
    """
    from tfreinforce.runs.folder import RunFolder, unused_folder
    from tfreinforce.workflows.starting import plan_run

    if seeds and typed["seed"]:
        raise InputError("Give either --seed or --seeds, not both.")
    config, source = plan_run(given_values(**typed), use_preset=not no_preset)
    out = out or unused_folder(config.settings.env)
    RunFolder(out).check_unused()
    runs = {out: config}
    if seeds:
        configs = [config.changed(seed=seed) for seed in seeds.replace(",", " ").split()]
        runs = {out / f"seed-{each.options.seed}": each for each in configs}
    for path, each in runs.items():
        with (folder := RunFolder(path)).created(each):
            _run(folder, each, source)
    if seeds:
        from tfreinforce.runs.plots import plot_runs

        plot_runs([out], out / "curve.png")
        click.echo(f"All seeds: {out / 'curve.png'}")


@click.command()
@click.argument("path", metavar="DIR", type=PATH)
@setting_options("steps", "episodes", "seconds", "target_return", "workers", "ray")
def resume(path: Path, **typed: Any) -> None:
    """Go on with the run in DIR, from its newest checkpoint.

    --steps is the new total.
    """
    from tfreinforce.envs.sources import EnvSource
    from tfreinforce.runs.config import restopped
    from tfreinforce.runs.folder import RunFolder
    from tfreinforce.workflows.starting import description_for

    folder = RunFolder(path)
    config = restopped(folder.read_config(), given_values(None, {}, **typed))
    with folder.locked():
        source = EnvSource(description_for(config.settings))
        if config != folder.read_config():
            folder.write_config(config)
        _run(folder, config, source)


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
    from tfreinforce.runs.folder import default_folder
    from tfreinforce.workflows.starting import plan_run

    given = {"steps": TRIAL_STEPS, **given_values(**typed)}
    config, source = plan_run(given, use_preset=not no_preset)
    import_tensorflow()
    from tfreinforce.workflows import tuning

    out = out or default_folder(config.settings.env, "tune-")
    try:
        best = tuning.tune(config, source, given, trials, out, storage, click.echo)
    except KeyboardInterrupt:
        note("Finished trials are kept. Run the same command to go on.")
        raise
    click.echo(f"Next: {command_line('train', config.settings.env, '--config', best)}")


def _run(folder: "RunFolder", config: "RunConfig", source: "EnvSource") -> None:
    note(f"Training {config.settings.env} with seed {config.options.seed} in {folder.path}")
    with _offering_resume(folder.path):
        import_tensorflow()
        from tfreinforce.runs.run import run

        _report(folder, run(folder, config, source))
        if was_interrupted():
            raise KeyboardInterrupt
    click.echo(f"Next:  {command_line('evaluate', folder.path)}")
    click.echo(f"       {command_line('play', folder.path, '--video', 'play.gif')}")


@contextmanager
def _offering_resume(path: Path) -> Iterator[None]:
    advice = f"Go on with: {command_line('resume', path)}"
    try:
        yield
    except KeyboardInterrupt:
        click.echo(advice)
        raise
    except (TrainingError, OSError) as error:
        kept = f"{str(error).rstrip('.')}. The last good checkpoint is kept. {advice}"
        raise TrainingError(kept) from error


def _report(folder: "RunFolder", summary: dict[str, Any]) -> None:
    from tfreinforce.training.evaluation import format_return

    line = "Solved" if summary["solved"] else "Stopped"
    line += f" after {summary['steps']:,} steps in {summary['seconds']:.1f} s: "
    if summary["mean_return"] is None:
        line += "no episode ended"
    else:
        line += f"the last {min(summary['episodes'], 100)} episodes average "
        line += format_return(summary["mean_return"])
    if summary["goal"] is not None:
        line += f" (goal {summary['goal']:g})"
    click.echo(f"{line}.")
    which = "the final policy"
    if summary["exported"] == "best":
        which = f"the best policy, from step {summary['best_steps']:,}: the final one is worse"
    elif summary["exported"] == "average":
        which = "the average of the last policies, which plays better than the final one"
    click.echo(f"Model: {folder.savedmodel} ({which})")
    if summary["episodes"]:
        click.echo(f"Curve: {folder.curve}")
