"""Settles a new run's configuration, and refuses a bad one before TensorFlow is imported."""

from collections.abc import Mapping
from typing import Any

from tfreinforce.envs.description import EnvDescription
from tfreinforce.envs.sources import EnvSource, check_exportable
from tfreinforce.errors import InputError
from tfreinforce.presets import load_preset
from tfreinforce.runs.config import RunConfig, RunSettings, layered
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.leaves import ChoiceLeaf
from tfreinforce.system import usable_cores

MIN_LANES_PER_WORKER = 2


def description_for(settings: RunSettings) -> EnvDescription:
    return EnvDescription(settings.env, settings.env_args, settings.wrappers, settings.envpool)


def plan_run(given: Mapping[str, Any], use_preset: bool) -> tuple[RunConfig, EnvSource]:
    settings = RunConfig.of({k: v for k, v in given.items() if k in RunSettings.names()}).settings
    if not settings.env:
        raise InputError("Name an env, as in: tfreinforce train CartPole-v1")
    description = description_for(settings)
    source = EnvSource(description)
    check_exportable(source.normalizes_outside)
    interface = Interface(source.observation_space, source.action_space)
    leaves = interface.observations.leaves + interface.actions.leaves
    tabular = all(isinstance(leaf, ChoiceLeaf) for leaf in leaves)
    preset = load_preset(description.spec().id if use_preset else None, tabular)
    config = layered({"target_return": source.reward_threshold, **preset}, given)
    if config.settings.workers is None:
        workers = min(usable_cores(), config.options.lanes // MIN_LANES_PER_WORKER)
        gains = workers > 1 and not source.is_vectorised
        config = config.changed(workers=max(workers, 1) if gains or config.settings.ray else 0)
    return config, source


def goal_of(config: RunConfig, source: EnvSource) -> float | None:
    """The return that counts as solved, whether or not the run stops there."""
    if config.settings.target_return is not None:
        return config.settings.target_return
    goal = load_preset(config.settings.env).get("target_return", source.reward_threshold)
    return None if goal == "none" else goal
