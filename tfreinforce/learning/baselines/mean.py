"""The mean return of other episodes."""

import numpy as np

from tfreinforce.config import Options
from tfreinforce.learning.advantages import Prediction, monte_carlo_credit
from tfreinforce.learning.baselines.baseline import Baseline
from tfreinforce.learning.optimizers.optimizer import State
from tfreinforce.learning.returns import first_steps, means_of_others
from tfreinforce.model.policy import Policy
from tfreinforce.rollout.experience import Experience

REMEMBERED_EPISODES = 100


class MeanBaseline(Baseline):
    """Of the batch's other episodes, and of the last ones before it."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self._earlier: list[float] = []

    def predict(self, experience: Experience, options: Options) -> Prediction:
        own = monte_carlo_credit(experience, options)[first_steps(experience.lengths)]
        means = means_of_others(own, self._earlier)
        return Prediction(np.repeat(means, experience.lengths))

    def fit(self, experience: Experience, returns: np.ndarray, rate: float) -> None:
        self._earlier += returns[first_steps(experience.lengths)].tolist()
        del self._earlier[:-REMEMBERED_EPISODES]

    def get_state(self) -> State:
        return {"episode_returns": list(self._earlier)}

    def set_state(self, state: State) -> None:
        self._earlier = list(state["episode_returns"])
