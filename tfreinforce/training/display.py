"""Training's progress: one line that is rewritten, or a line now and then when piped."""

import math
import shutil
import sys
import time
from contextlib import suppress

from tfreinforce.system.process import in_notebook
from tfreinforce.training.evaluation import format_return
from tfreinforce.training.trainer import Callback, Progress

LIVE_SECONDS, PIPED_SECONDS = 0.2, 5
BAR_WIDTH = 20


class ProgressDisplay(Callback):
    """`steps` of the `total` are done already. If it `advises`, that is its last line."""

    def __init__(self, total: int | None, steps: int, advises: bool) -> None:
        self._total, self._steps, self._advises = total, steps, advises
        self._advice: str | None = None
        self._started = self._shown = time.perf_counter()
        self._in_notebook = in_notebook()
        self._live = self._in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        self._width = 0  # Of the line on show.

    def after_update(self, progress: Progress) -> None:
        self._advice = progress.advice if self._advises else None
        interval = LIVE_SECONDS if self._live else PIPED_SECONDS
        is_last = self._in_notebook and progress.stopped_by
        if time.perf_counter() - self._shown < interval and not is_last:
            return
        self._shown, line = time.perf_counter(), self._status(progress)
        if not self._live:
            self._write(f"{line}\n")
            return
        if self._total:
            done = min(BAR_WIDTH, BAR_WIDTH * progress.steps // self._total)
            line = f"[{'#' * done:<{BAR_WIDTH}}] {line}"
        if not self._in_notebook:
            line = line[: shutil.get_terminal_size().columns - 1]
        self._write(f"\r{line:<{self._width}}")
        self._width = len(line)

    def end(self, error: BaseException | None) -> None:
        with suppress(OSError):  # The terminal may be gone.
            if self._width:
                self._write("\n" if self._in_notebook else f"\r{'':<{self._width}}\r")
            if self._advice:
                self._write(f"{self._advice}\n")

    def _status(self, progress: Progress) -> str:
        speed = (progress.steps - self._steps) / (time.perf_counter() - self._started)
        mean = "n/a" if math.isnan(progress.mean_return) else format_return(progress.mean_return)
        numbers = "".join(f"  {name} {format_return(x)}" for name, x in progress.info.items())
        line = f"{progress.steps:,} steps  return {mean}{numbers}  {speed:,.0f} steps/s"
        if self._total:
            minutes, seconds = divmod(round(max(self._total - progress.steps, 0) / speed), 60)
            line += f"  {minutes}:{seconds:02d} left at most"
        return line

    def _write(self, text: str) -> None:
        stream = sys.stdout if self._in_notebook else sys.stderr  # A notebook paints errors red.
        if stream is not None:
            stream.write(text)
            stream.flush()
