"""How a run ended, and which weights it exported."""

import dataclasses
import json
import warnings
from dataclasses import dataclass, field
from typing import Any

from tfreinforce.runs.folder import RunFolder
from tfreinforce.spaces.layout import Arrays
from tfreinforce.system.files import atomic_write
from tfreinforce.training.evaluation import format_return
from tfreinforce.training.scores import WINDOW


@dataclass(frozen=True)
class RunSummary:
    """A run's summary.json. Printing it gives one sentence."""

    env: str | None
    seed: int
    steps: int
    episodes: int
    mean_return: float | None  # Of the last 100 training episodes.
    solved: bool
    goal: float | None
    seconds: float
    stopped_by: str | None  # As in `Progress`, or "interrupt" or "error".
    best_mean_return: float | None
    best_steps: int
    exported: str  # "final", "best" or "average"
    info: dict[str, float] = field(default_factory=dict)
    advice: str | None = None  # As in `Progress`.
    matches: int | None = None  # In a game, the return is that of this many against random play.

    def __str__(self) -> str:
        line = "Solved" if self.solved else "Stopped"
        line += f" after {self.steps:,} steps in {self.seconds:.1f} s: "
        if self.mean_return is None:
            line += "no episode ended"
        elif self.matches:
            line += f"the last {self.matches} games against random play average "
            line += format_return(self.mean_return)
        else:
            line += f"the last {min(self.episodes, WINDOW)} episodes average "
            line += format_return(self.mean_return)
        if self.goal is not None:
            line += f" (goal {self.goal:g})"
        return line + "".join(f", {name} {format_return(x)}" for name, x in self.info.items()) + "."


def write_summary(folder: RunFolder, summary: RunSummary) -> None:
    with atomic_write(folder.summary) as file:
        text = json.dumps(dataclasses.asdict(summary), indent=2, allow_nan=False)
        file.write(f"{text}\n".encode())


def read_summary(folder: RunFolder) -> RunSummary | None:
    """None if the run has never come to an end, or the file is damaged."""
    if not folder.summary.exists():
        return None
    try:
        values = json.loads(folder.summary.read_bytes())
        names = (field.name for field in dataclasses.fields(RunSummary))
        return RunSummary(**{name: values[name] for name in names if name in values})
    except ValueError, TypeError:
        warnings.warn(f"{folder.summary} is damaged, so it is not used.", stacklevel=1)
        return None


def exported_weights(folder: RunFolder, state: dict[str, Any]) -> Arrays | None:
    """Those of a checkpoint's weights that the run exported; None if it exported none of them."""
    summary = read_summary(folder)
    if summary is None or summary.steps != state["steps"]:
        return None
    candidates = {"final": state["policy"]["weights"], **state["scores"]["snapshots"]}
    return candidates.get(summary.exported)
