"""Training's progress on the terminal: a live bar, or plain lines when piped."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from tfreinforce.training.evaluation import format_return
from tfreinforce.training.trainer import Progress

LINE_SECONDS = 5


@contextmanager
def progress_display(total: int | None, steps: int) -> Iterator[Callable[[Progress], None]]:
    """Yields the function to call after each update. `steps` of the `total` are already done."""
    started = shown = time.perf_counter()

    def status(progress: Progress) -> str:
        speed = (progress.steps - steps) / (time.perf_counter() - started)
        mean = "n/a" if math.isnan(progress.mean_return) else format_return(progress.mean_return)
        line = f"{progress.steps:,} steps  return {mean}  {speed:,.0f} steps/s"
        if total:
            minutes, seconds = divmod(round(max(total - progress.steps, 0) / speed), 60)
            line += f"  {minutes}:{seconds:02d} left at most"
        return line

    def print_line(progress: Progress) -> None:
        nonlocal shown
        if time.perf_counter() - shown >= LINE_SECONDS:
            shown = time.perf_counter()
            print(status(progress), file=sys.stderr, flush=True)

    def move_bar(progress: Progress) -> None:
        nonlocal shown
        if due := time.perf_counter() - shown >= 0.2:
            shown = time.perf_counter()
        if due or progress.stopped_by:
            bar.update(task, completed=progress.steps, description=status(progress), refresh=True)

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield print_line
        return
    columns = (bars.BarColumn(20), bars.TextColumn("{task.description}", markup=False))
    with bars.Progress(*columns, console=console, auto_refresh=False, transient=True) as bar:
        task = bar.add_task("starting", total=total, completed=steps)
        yield move_bar
