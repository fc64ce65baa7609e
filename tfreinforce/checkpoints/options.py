"""An agent's options in a checkpoint, and the options that a stored agent goes on with."""

from collections.abc import Mapping
from typing import Any

from tfreinforce.checkpoints.archive import State
from tfreinforce.checkpoints.keras_objects import cloned, from_json, to_json
from tfreinforce.config import ARCHITECTURE, POINTER, Options, overriding
from tfreinforce.errors import InputError
from tfreinforce.learning.learner import Learner
from tfreinforce.learning.optimizers import unwrapped
from tfreinforce.model.networks.custom import layers_of, make_network

NETWORKS = ("network", "value_network")
KERAS_OPTIONS = (*NETWORKS, "optimizer", "learning_rate")


def options_to_json(options: Options, learner: Learner) -> dict[str, Any]:
    values = options.as_dict()
    if not isinstance(options.optimizer, str):
        values["optimizer"] = to_json(unwrapped(options.optimizer))
        if options.decay_steps and "config" in values["optimizer"]:
            values["optimizer"]["config"]["learning_rate"] = learner.own_rate
    if not isinstance(options.learning_rate, float):
        values["learning_rate"] = to_json(options.learning_rate)
    if options.extra_loss:
        values["extra_loss"] = {"class_name": getattr(options.extra_loss, "__name__", "function")}
    return values | {name: to_json(network) for name, network in user_networks(learner).items()}


def user_networks(learner: Learner) -> dict[str, Any]:
    """By the option that gave each."""
    models = (learner.policy, getattr(learner.baseline, "network", None))
    found = {
        name: getattr(model.body, "network", None)
        for name, model in zip(NETWORKS, models, strict=True)
        if model is not None
    }
    return {name: network for name, network in found.items() if network is not None}


def options_to_go_on(
    state: State, changes: Mapping[str, Any], custom_objects: Mapping[str, Any], fresh: bool
) -> dict[str, Any]:
    """The options that the stored agent was given, under the user's checked `changes`.

    A `fresh` agent keeps only those that shape its networks.
    """
    stored, changes = state["options"], dict(changes)
    _check_architecture(stored, changes)
    kept = {name: stored[name] for name in (*ARCHITECTURE, *(() if fresh else state["given"]))}
    if kept.get("extra_loss") and "extra_loss" not in changes:
        raise InputError(
            f"This agent learned with an extra_loss ({kept['extra_loss']['class_name']}), which "
            "is code and is not stored. Pass it to load() again, or extra_loss=None to drop it."
        )
    if isinstance(optimizer := kept.get("optimizer"), dict):
        if "optimizer" in changes:
            del kept["optimizer"]
        elif (rate := changes.pop("learning_rate", None)) is not None:
            config = {"learning_rate": rate if isinstance(rate, float) else to_json(rate)}
            kept["optimizer"] = optimizer | {"config": optimizer.get("config", {}) | config}
            changes |= {} if isinstance(rate, float) else {"decay_steps": None}
    if not isinstance(changes.get("optimizer", ""), str):
        kept.pop("learning_rate", None)
    values = overriding(kept, changes)
    for name in values.keys() & KERAS_OPTIONS - changes.keys():
        if isinstance(values[name], dict):
            values[name] = from_json(values[name], name, custom_objects)
        elif name in NETWORKS and values[name] not in (None, POINTER):
            raise TypeError(f"{name} names code")  # As text, it would be imported.
    return Options.read(values)


def copied_options(given: Mapping[str, Any], learner: Learner) -> dict[str, Any]:
    """The same, with Keras objects that share no weights with the learner's."""
    copies, shapes = {}, learner.policy.encoder.shapes
    for name, network in user_networks(learner).items():
        made = make_network(given[name], name, list(map(tuple, shapes)))
        is_new = set(map(id, layers_of(made))).isdisjoint(map(id, layers_of(network)))
        copies[name] = made if is_new else cloned(network, shapes)
    if not isinstance(optimizer := given.get("optimizer", ""), str):
        config = unwrapped(optimizer).get_config()
        config |= {"learning_rate": learner.own_rate} if given.get("decay_steps") else {}
        copies["optimizer"] = type(unwrapped(optimizer)).from_config(config)
    return {**given, **copies}


def _kind_of_network(network: Any) -> str:
    if network is None:
        return "the built-in one"
    return POINTER if network == POINTER else "one of your own"


def _check_architecture(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    for name in (name for name in ARCHITECTURE if name in changes):
        if name in NETWORKS:  # The user's again: its weights will show whether it is the same.
            dropped = name == "value_network" and changes.get("baseline", "value") != "value"
            was = _kind_of_network(stored[name])
            same = dropped or _kind_of_network(changes[name]) == was
        else:
            was = Options.read({name: stored[name]})[name]
            same = changes[name] == was
        if not same:
            raise InputError(
                f"{name} is part of the stored networks, so it cannot be changed: it is {was}."
            )
