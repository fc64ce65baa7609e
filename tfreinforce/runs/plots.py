"""Learning curves. Runs that differ only in their seed share a line, with a band around it."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from tfreinforce.errors import InputError
from tfreinforce.runs.folder import RunFolder
from tfreinforce.runs.metrics import read_metrics
from tfreinforce.system.files import atomic_write

Curve = tuple[np.ndarray, np.ndarray]


def plot_runs(paths: Sequence[Path], out: Path) -> None:
    """Each path is a run, or a folder of runs."""
    groups: dict[str, list[RunFolder]] = {}
    envs = set()
    for path in paths:
        runs = [path] if _is_run(path) else _runs_within(path)
        for run in map(RunFolder, runs):
            settings = _settings(run)
            envs.add(settings["env"])
            groups.setdefault(json.dumps(settings, default=str), []).append(run)

    figure = Figure(figsize=(7, 4), dpi=100, layout="constrained")
    axes, lines, labels = figure.subplots(), [], []
    for folders in groups.values():
        steps, returns = _aligned([_read_curve(folder) for folder in folders])
        lines += axes.plot(steps, returns.mean(axis=0), marker="." if len(steps) == 1 else None)
        labels.append(_label(folders))
        if len(folders) > 1:
            band = (returns.min(axis=0), returns.max(axis=0))
            axes.fill_between(steps, *band, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    axes.set_title(", ".join(sorted(filter(None, envs))), parse_math=False)
    axes.set(xlabel="env steps", ylabel="mean return of the last 100 episodes")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    for text in axes.legend(lines, labels, frameon=False).get_texts():
        text.set_parse_math(False)
    kind = out.suffix[1:].lower()
    if kind not in ("png", "svg", "pdf", "jpg"):
        raise InputError(f"A plot's file must end in .png, .svg, .pdf or .jpg, got {out}.")
    with atomic_write(out) as file:
        figure.savefig(file, format=kind)


def _is_run(path: Path) -> bool:
    return RunFolder(path).config.exists() or RunFolder(path).metrics.exists()


def _settings(run: RunFolder) -> dict[str, Any]:
    """Equal for runs that differ only in their seed. An env with no name may be any env."""
    try:
        settings = run.read_config().changed(seed=0, workers=0).as_dict()
    except InputError as error:
        warnings.warn(str(error), stacklevel=1)
        return {"env": "", "path": run.path}
    return settings if settings["env"] else settings | {"path": run.path.resolve().parent}


def _runs_within(path: Path) -> list[Path]:
    runs = sorted(metrics.parent for metrics in path.glob("*/metrics.csv"))
    if not runs:
        raise InputError(f"{path} is not a run's folder, and holds none.")
    return runs


def _read_curve(folder: RunFolder) -> Curve:
    rows = [row for row in read_metrics(folder.metrics)[0] if row.get("mean_return")]
    points = [(float(row["steps"]), float(row["mean_return"])) for row in rows]
    if not points:
        raise InputError(f"The run in {folder.path} has finished no episode yet.")
    steps, returns = np.array(points).T
    return steps, returns


def _aligned(curves: list[Curve]) -> Curve:
    """Steps, and [runs, steps] returns. A run that has stopped keeps its last value."""
    first, last = max(steps[0] for steps, _ in curves), max(steps[-1] for steps, _ in curves)
    grid = np.unique(np.linspace(first, last, 400))
    return grid, np.array([np.interp(grid, *curve) for curve in curves])


def _label(folders: list[RunFolder]) -> str:
    paths = [folder.path.resolve() for folder in folders]
    if len(paths) == 1:
        return paths[0].name
    together = len({path.parent for path in paths}) == 1 and paths[0].name.startswith("seed-")
    name = paths[0].parent.name if together else f"{paths[0].name} and others"
    return f"{name}: mean and range of {len(paths)} seeds"
