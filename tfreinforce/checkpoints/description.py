"""What checkpoints and exports both say about their agent, as JSON."""

from importlib.metadata import version
from typing import Any

import tensorflow as tf

import tfreinforce
from tfreinforce.checkpoints.options import options_to_json
from tfreinforce.config import Options
from tfreinforce.learning.learner import Learner
from tfreinforce.spaces.serialization import space_to_json


def describe_agent(learner: Learner, options: Options) -> dict[str, Any]:
    interface = learner.policy.interface
    return {
        "versions": {
            "tfreinforce": tfreinforce.__version__,
            "tensorflow": tf.__version__,
            **{name: version(name) for name in ("keras", "gymnasium")},
        },
        "observation_space": space_to_json(interface.observations.space),
        "action_space": space_to_json(interface.actions.space),
        "options": options_to_json(options, learner),
        "needs_mask": interface.needs_mask,
        "steps": learner.steps,
    }
