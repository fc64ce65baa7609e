"""What checkpoints and exports both say about their agent, as JSON."""

import dataclasses
from importlib.metadata import version
from typing import Any

import tensorflow as tf

import tfreinforce
from tfreinforce.checkpoints.keras_objects import to_json
from tfreinforce.spaces.layout import space_to_json
from tfreinforce.training.state import AgentState


def describe_agent(state: AgentState) -> dict[str, Any]:
    learner, options = state.learner, state.options.as_dict()
    if not isinstance(options["optimizer"], str):
        options["optimizer"] = learner.descent.config
    if not isinstance(options["learning_rate"], float):
        options["learning_rate"] = to_json(options["learning_rate"])
    if options["network"] is not None:
        options["network"] = to_json(learner.policy.body.network)
    if options["value_network"] is not None and learner.value:
        options["value_network"] = to_json(learner.value.network.body.network)
    return {
        "versions": {
            "tfreinforce": tfreinforce.__version__,
            "tensorflow": tf.__version__,
            **{name: version(name) for name in ("keras", "gymnasium")},
        },
        "observation_space": space_to_json(state.interface.observations.space),
        "action_space": space_to_json(state.interface.actions.space),
        "env": state.description and dataclasses.asdict(state.description),
        "options": options,
        "needs_mask": state.actor.needs_mask,
        "steps": learner.steps,
    }
