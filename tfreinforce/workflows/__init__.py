"""All that the command does, as functions built on `ReinforceAgent`."""

from typing import TYPE_CHECKING

from tfreinforce.lazy import lazy_attributes

if TYPE_CHECKING:
    from tfreinforce.runs.config import RunConfig, option_fields
    from tfreinforce.runs.summary import RunSummary
    from tfreinforce.workflows.starting import (
        creating_runs,
        plan_run,
        read_config,
        resume,
        runs_in,
        summary_of,
    )
    from tfreinforce.workflows.stored import evaluate, export, play, plot
    from tfreinforce.workflows.tuning import tune
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "runs.config": ["RunConfig", "option_fields"],
            "runs.summary": ["RunSummary"],
            "workflows.starting": [
                "creating_runs",
                "plan_run",
                "read_config",
                "resume",
                "runs_in",
                "summary_of",
            ],
            "workflows.stored": ["evaluate", "export", "play", "plot"],
            "workflows.tuning": ["tune"],
        },
    )

__all__ = [
    "RunConfig",
    "RunSummary",
    "creating_runs",
    "evaluate",
    "export",
    "option_fields",
    "plan_run",
    "play",
    "plot",
    "read_config",
    "resume",
    "runs_in",
    "summary_of",
    "tune",
]
