"""Tuned settings as data: `general.toml` for any env, and what differs on top of that."""

import copy
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from tfreinforce.config import POINTER, overriding


class Traits(NamedTuple):
    """What the defaults depend on, of an env."""

    tabular: bool  # Observations and actions are all discrete.
    pixels: bool  # An observation holds an image.
    game: bool


def preset_names() -> list[str]:
    names = (entry.name for entry in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name[0].isupper())


def load_preset(env_id: str | None, tabular: bool = False) -> dict[str, Any]:
    """The command's settings for an env, as a new dict.

    Args:
        env_id: The env's id. For None, or an id with no preset, the general settings.
        tabular: Whether the env's observations and actions are all discrete, and show its state.

    Returns:
        Options for `ReinforceAgent`, with the budget as `steps`, and perhaps a `target_return`.
    """
    values = _read("general") | (_read("tabular") if tabular else {})
    return values | (_read(env_id) if env_id and env_id in preset_names() else {})


def settings_for(
    given: Mapping[str, Any], traits: Traits, env_id: str | None = None
) -> dict[str, Any]:
    """Those of `train()` or the command that suit the `given` options, which are checked."""
    values = load_preset(env_id, traits.tabular and not given.get("recurrent"))
    if traits.pixels:
        values |= _read("pixels")
    if given.get("baseline") == "group":
        values |= _read("group") | _read("group_training")
    return values | (_read("game") if traits.game else {}) | architecture_for(given, traits)


def architecture_for(given: Mapping[str, Any], traits: Traits) -> dict[str, Any]:
    if given.get("network") == POINTER:
        return _read("pointer")
    return _read("pixels_network") if traits.pixels and given.get("encoder") != "plain" else {}


def with_general_settings(given: Mapping[str, Any], traits: Traits) -> dict[str, Any]:
    """The options that `train()` uses for an agent that was `given` these."""
    general = settings_for(given, traits)
    del general["steps"]
    if "learning_rate" in given:  # A learning rate is Adam's, unless it is said to be K-FAC's.
        del general["optimizer"]
    return overriding(general, given)


def with_own_loop_settings(given: Mapping[str, Any], traits: Traits) -> dict[str, Any]:
    """The options that `learn()` uses for an agent that was `given` these."""
    chooses = given.keys() & {"optimizer", "learning_rate"}
    values = {} if chooses else _read("own_loop")
    values |= {name: _read("game")[name] for name in ("entropy_bonus", "magnet") if traits.game}
    return overriding(values | (_read("group") if given.get("baseline") == "group" else {}), given)


def goal_of(env_id: str | None, reward_threshold: float | None) -> float | None:
    """The return that counts as solved."""
    goal = load_preset(env_id).get("target_return", reward_threshold)
    return None if goal == "none" else goal


def _read(name: str) -> dict[str, Any]:
    return copy.deepcopy(_parsed(name))


@cache
def _parsed(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text("utf-8"))
