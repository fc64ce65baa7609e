"""REINFORCE for TensorFlow/Keras 3 and Gymnasium."""

from typing import TYPE_CHECKING

from tfreinforce.config import AgentOptions, Options
from tfreinforce.errors import (
    DamagedFileError,
    DivergedError,
    ExportError,
    InputError,
    MissingExtraError,
    NotFiniteError,
    ReinforceError,
    TrainingError,
)
from tfreinforce.lazy import lazy_attributes

if TYPE_CHECKING:
    from tfreinforce.agent import ReinforceAgent
    from tfreinforce.deploy.loading import LoadedPolicy, load_policy
    from tfreinforce.learning.learner import UpdateStats
    from tfreinforce.offline.estimation import Estimate
    from tfreinforce.offline.fitting import Fit
    from tfreinforce.training.evaluation import Evaluation
    from tfreinforce.training.trainer import Progress
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "agent": ["ReinforceAgent"],
            "deploy.loading": ["LoadedPolicy", "load_policy"],
            "learning.learner": ["UpdateStats"],
            "offline.estimation": ["Estimate"],
            "offline.fitting": ["Fit"],
            "training.evaluation": ["Evaluation"],
            "training.trainer": ["Progress"],
        },
    )

__version__ = "0.3.0.dev0"
__all__ = [
    "AgentOptions",
    "DamagedFileError",
    "DivergedError",
    "Estimate",
    "Evaluation",
    "ExportError",
    "Fit",
    "InputError",
    "LoadedPolicy",
    "MissingExtraError",
    "NotFiniteError",
    "Options",
    "Progress",
    "ReinforceAgent",
    "ReinforceError",
    "TrainingError",
    "UpdateStats",
    "load_policy",
]
