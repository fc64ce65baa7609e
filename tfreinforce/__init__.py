"""REINFORCE for TensorFlow/Keras 3 and Gymnasium."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfreinforce.errors import InputError, ReinforceError, TrainingError

if TYPE_CHECKING:
    from tfreinforce.agent import ReinforceAgent
    from tfreinforce.deploy.loading import load_policy

__version__ = "0.2.0"
__all__ = ["InputError", "ReinforceAgent", "ReinforceError", "TrainingError", "load_policy"]

# Imported on first use: workers, `--help` and TFLite policies must start without TensorFlow.
_LAZY = {"ReinforceAgent": "tfreinforce.agent", "load_policy": "tfreinforce.deploy.loading"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
