"""The baselines, each a `Baseline` in a file of its own."""

from tfreinforce.learning.baselines.baseline import Baseline
from tfreinforce.learning.baselines.group import GroupBaseline
from tfreinforce.learning.baselines.mean import MeanBaseline
from tfreinforce.learning.baselines.value import ValueBaseline

__all__ = ["BASELINES", "Baseline", "ValueBaseline"]

BASELINES: dict[str, type[Baseline]] = {
    "value": ValueBaseline,
    "group": GroupBaseline,
    "mean": MeanBaseline,
    "none": Baseline,
}
