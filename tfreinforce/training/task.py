"""An agent's env, with all that belongs to that env rather than to the agent."""

import dataclasses
from typing import Any

from tfreinforce.envs.description import EnvDescription
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError
from tfreinforce.rollout.position import Position
from tfreinforce.spaces.interface import Interface
from tfreinforce.training.sampler import Sampler
from tfreinforce.training.scores import Scores

# What a checkpoint says of an agent that has never had an env.
NO_ENV = {"env": None, "env_class": None, "normalizes_outside": False}


class Task:
    """Scores and open episodes stay with the env that they come from."""

    def __init__(self, source: EnvSource | None, interface: Interface) -> None:
        if source:
            interface.check_spaces(source.observation_space, source.action_space, "The agent")
        self.scores = Scores()
        self._interface = interface
        self._sampler = Sampler(source, interface) if source else None
        self._stored: dict[str, Any] = {**NO_ENV, "position": None}  # Until there is an env.
        self._in_doubt: dict[str, Any] | None = None

    @property
    def source(self) -> EnvSource | None:
        return self._sampler.source if self._sampler else None

    def sampler(self) -> Sampler:
        """For a loaded agent that was given no env, this makes the stored one."""
        if self._sampler is None:
            if self._stored["env"] is None:
                raise InputError("No env is known for this agent. Pass one as env=.")
            description = EnvDescription(**self._stored["env"])
            description.check_trusted("Pass the env as env=")
            source = EnvSource(description.without_window())
            self._interface.check_spaces(source.observation_space, source.action_space, "The agent")
            self._sampler = Sampler(source, self._interface)
            self._take_position(self._stored)
        return self._sampler

    def describe(self) -> dict[str, Any]:
        if (source := self.source) is None:
            return {name: self._stored[name] for name in NO_ENV}
        description = source.description()
        return {
            "env": description and dataclasses.asdict(description),
            "env_class": source.class_name,
            "normalizes_outside": source.normalizes_outside,
        }

    def get_state(self) -> dict[str, Any]:
        position = self._stored["position"]
        if self._sampler:
            position = self._sampler.position and self._sampler.position.get_state()
        return {**self.describe(), "scores": self.scores.get_state(), "position": position}

    def set_state(self, state: dict[str, Any]) -> None:
        """Take the stored scores and episodes only if this is surely the env that they are of."""
        source = self.source
        if source is None:
            self._stored = {name: state[name] for name in self._stored}
            self._take(state)
        elif state["env"] and (description := source.description()):
            if description.same_task(EnvDescription(**state["env"])):
                self._take(state)
        elif state["env_class"] in (None, source.class_name):
            self._in_doubt = {name: state[name] for name in ("scores", "position")}

    def settle(self, same_env: bool = False) -> None:
        """Decide about an env that may be the stored one. Going on with a run says that it is."""
        if self._in_doubt and same_env:
            self._take(self._in_doubt)
        self._in_doubt = None

    def close(self) -> None:
        if self._sampler:
            self._sampler.close()

    def copy_from(self, other: Task) -> None:
        """Take the scores of a task on the same source. An env object is never replayed."""
        self._take(other.get_state())
        self._in_doubt = None
        if self.source and self.source.given is not None:
            self.sampler().position = None

    def _take(self, state: dict[str, Any]) -> None:
        self.scores = Scores(**state["scores"])
        self._take_position(state)

    def _take_position(self, state: dict[str, Any]) -> None:
        if self._sampler and state["position"]:
            self._sampler.position = Position(**state["position"])
