"""The interface of a baseline."""

import numpy as np

from tfreinforce.config import Options
from tfreinforce.learning.advantages import Prediction
from tfreinforce.learning.optimizers.optimizer import State
from tfreinforce.model.policy import Policy
from tfreinforce.rollout.experience import Experience


class Baseline:
    """What is subtracted from each step's return. As it stands, this is no baseline at all."""

    def __init__(self, policy: Policy, options: Options) -> None:
        pass

    def predict(self, experience: Experience, options: Options) -> Prediction:
        """A step's value must not depend on its action, or the gradient is biased."""
        return Prediction(np.zeros(len(experience.rewards)))

    def fit(self, experience: Experience, returns: np.ndarray, rate: float) -> None:
        """Learn from the batch last predicted, at this learning rate. That may go on in the
        background until `wait`."""

    def wait(self) -> None:
        pass

    def needs_raw_features(self) -> bool:
        return False

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:
        pass
