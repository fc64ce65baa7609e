"""Saving and restoring everything that an agent needs to go on training."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfreinforce.checkpoints.archive import checkpoints_in, read_archive, write_archive
from tfreinforce.checkpoints.description import describe_agent
from tfreinforce.checkpoints.keras_objects import from_json
from tfreinforce.config import Options
from tfreinforce.envs.description import EnvDescription, describe
from tfreinforce.errors import InputError, NotFiniteError
from tfreinforce.learning.advantages import History, RunningMoments
from tfreinforce.spaces.layout import space_from_json
from tfreinforce.training.state import AgentState, Scores

KERAS_OPTIONS = ("network", "value_network", "optimizer", "learning_rate")
SNAPSHOTS = ("best", "average")


def save_checkpoint(state: AgentState, path: Path) -> None:
    learner = state.learner
    learner.wait()
    manifest = {
        **describe_agent(state),
        "updates": learner.updates,
        "normalizes_outside": state.normalizes_outside,
        "score": dataclasses.asdict(state.score),
        "history": dataclasses.asdict(learner.history),
        "random": {
            "minibatches": learner.generator.bit_generator.state,
            "acting": state.actor.noise.get_state(),
        },
    }
    arrays = {name: variable.numpy() for name, variable in _variables(state).items()}
    for name, array in arrays.items():
        if name.startswith(("policy/", "value/")) and not np.isfinite(array).all():
            raise NotFiniteError(f"The weights {name} are not finite, so they were not saved.")
    for name, weights in state.snapshots.items():
        arrays |= {f"{name}/{index}": array for index, array in enumerate(weights)}
    write_archive(path, manifest, arrays)


def load_checkpoint(
    path: Path, custom_objects: Mapping[str, Any] | None = None, **given: Any
) -> AgentState:
    """`path` is a checkpoint or a run's folder. `given` stand in for stored Keras objects."""
    for name in given.keys() - KERAS_OPTIONS:
        raise InputError(f"load() keeps the stored {name}. It takes {', '.join(KERAS_OPTIONS)}.")
    if path.is_dir():
        if not (found := checkpoints_in(path) or checkpoints_in(path.parent)):
            raise InputError(f"{path} is not a run's folder: it has no checkpoints.")
        path = found[-1]
    manifest, arrays = read_archive(path)
    try:
        options = dict(manifest["options"])
        for name in KERAS_OPTIONS:
            if name in given:
                options[name] = given[name]
            elif isinstance(options[name], dict):
                options[name] = from_json(options[name], name, custom_objects or {})
            elif name.endswith("network") and options[name] is not None:
                raise TypeError(f"{name} names code")  # As text, it would be imported.
        spaces = (space_from_json(manifest[f"{role}_space"]) for role in ("observation", "action"))
        state = AgentState(next(spaces), next(spaces), Options.of(options))
        _restore(state, manifest, arrays)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({describe(error)}).") from error
    return state


def _restore(state: AgentState, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    learner, variables = state.learner, _variables(state)
    stored = {name: array.shape for name, array in arrays.items() if not name.startswith(SNAPSHOTS)}
    wanted = {name: tuple(variable.shape) for name, variable in variables.items()}
    for name in sorted(stored.keys() | wanted.keys()):
        if stored.get(name) != wanted.get(name):
            raise InputError(
                f"The checkpoint does not fit this network and optimiser: {name} has shape "
                f"{stored.get(name)} in the file, and {wanted.get(name)} here."
            )
    for name, variable in variables.items():
        variable.assign(arrays[name])
    count = len(learner.policy.weights)
    for name in (name for name in SNAPSHOTS if f"{name}/0" in arrays):
        state.snapshots[name] = [arrays[f"{name}/{index}"] for index in range(count)]
    learner.steps, learner.updates = manifest["steps"], manifest["updates"]
    history = manifest["history"]
    learner.history = History(
        RunningMoments(**history["advantages"]),
        RunningMoments(**history["returns"]),
        history["episode_returns"],
    )
    learner.generator.bit_generator.state = manifest["random"]["minibatches"]
    state.actor.noise.set_state(manifest["random"]["acting"])
    state.actor.needs_mask = manifest["needs_mask"]
    state.score = Scores(**manifest["score"])
    state.description = EnvDescription(**manifest["env"]) if manifest["env"] else None
    state.normalizes_outside = manifest["normalizes_outside"]


def _variables(state: AgentState) -> dict[str, Any]:
    learner = state.learner
    groups = {"policy": learner.policy.weights, "policy_optimizer": learner.descent.variables}
    if learner.value:
        groups["value"] = learner.value.network.weights
        groups["value_optimizer"] = learner.value.descent.variables
    return {f"{name}/{i}": v for name, group in groups.items() for i, v in enumerate(group)}
