"""The mean return of other tries at the same instance (Kool, van Hoof and Welling, 2019)."""

import numpy as np

from tfreinforce.config import Options
from tfreinforce.errors import InputError
from tfreinforce.learning.advantages import Prediction, monte_carlo_credit
from tfreinforce.learning.baselines.baseline import Baseline
from tfreinforce.learning.returns import first_steps, means_of_others
from tfreinforce.rollout.experience import Experience


class GroupBaseline(Baseline):
    """Whatever makes an instance easy or hard is the same for all of its group, and cancels."""

    def predict(self, experience: Experience, options: Options) -> Prediction:
        own = monte_carlo_credit(experience, options)[first_steps(experience.lengths)]
        if len(own) < 2:
            raise InputError(
                'With baseline="group", learn() compares the episodes that it is given, and one '
                "is no group. Remember two or more from the same start; this one is kept."
            )
        means = means_of_others(own.reshape(-1, experience.group_size or len(own)))
        return Prediction(np.repeat(means.ravel(), experience.lengths))
