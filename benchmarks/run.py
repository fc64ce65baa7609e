"""Runs the benchmarks, and prints a Markdown table for each. See docs/performance.md."""

from pathlib import Path

import click
import field
import items
import numpy as np
import other_sources
import pixels
import quality
import suites
import waits
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

MODULES = (suites, waits, quality, field, items, pixels, other_sources)
SUITES = {name: suite for module in MODULES for name, suite in module.SUITES.items()}
NAMES = {
    "ours": "tfreinforce",
    "sb3": "Stable-Baselines3 PPO",
    "trpo": "sb3-contrib TRPO",
    "sbx": "SBX PPO",
    "tianshou": "Tianshou REINFORCE",
    "tf-agents": "TF-Agents REINFORCE",
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--curves", type=click.Path(path_type=Path), help="Draw the races into this folder.")
@click.option("--first-seed", default=suites.FIRST_SEED, show_default=True)
def main(names: tuple[str, ...], curves: Path | None, first_seed: int) -> None:
    """Run the named suites; or all but `cluster`, which starts Ray."""
    suites.FIRST_SEED = first_seed
    for name in names or [name for name in SUITES if name != "cluster"]:
        print(f"\n## {name}\n\n| | tfreinforce | peer | ratio |\n|---|---|---|---|", flush=True)
        for row in SUITES[name]():
            print("| " + " | ".join(row) + " |", flush=True)
        if suites.CURVES:
            env, sides = suites.CURVES.popitem()
            if curves:
                draw(env, sides, curves / f"{name}-race.png")


def draw(env: str, sides: dict[str, list], path: Path) -> None:
    """One line for each run."""
    figure = Figure(figsize=(5.7, 3.6), dpi=90, layout="constrained")
    axes = figure.subplots()
    for colour, (side, curves) in enumerate(sides.items()):
        for index, curve in enumerate(curves):
            label = None if index else NAMES.get(side, side)
            style = {"linewidth": 0.9, "alpha": 0.8, "zorder": -colour}  # The first side on top.
            axes.plot(*np.array(curve).T, f"C{colour}", label=label, **style)
    axes.set(title=env, xlabel="env steps", ylabel="mean of the last 100 returns")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside lower center", ncols=2)
    figure.savefig(path)


if __name__ == "__main__":
    main()
