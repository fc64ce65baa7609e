"""Several episodes at once: one for each player, customer or machine."""

import threading
from collections.abc import Hashable
from typing import Any

import numpy as np

from tfreinforce.acting.actor import Actor
from tfreinforce.acting.keys import Keyed, checked
from tfreinforce.config import Options
from tfreinforce.envs.results import read_flag, read_rewards
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError
from tfreinforce.rollout.buffer import RolloutBuffer
from tfreinforce.rollout.experience import Experience, combine
from tfreinforce.rollout.memory import Memory


class KeyedMemory:
    """A `Memory` for each open key, beside the `main` one of the calls that give none.

    A key's episode joins the finished ones when it ends, and only those are learned from.
    """

    def __init__(self, actor: Actor, options: Options, source: EnvSource | None) -> None:
        self.main, self._actor = Memory(actor, options, source), actor
        self._keys = Keyed(lambda: Memory(actor.fork(), options, None))
        self._finished = RolloutBuffer(actor.interface, 1)
        self._last_steps: dict[Hashable, int] = {}  # Where in it each key's latest episode ends.
        self._lock = threading.Lock()

    def of(self, key: Hashable) -> Memory:
        return self.main if key is None else self._keys.of(key)

    def in_episode(self) -> bool:
        return any(memory.in_episode() for memory in (self.main, *self._keys.open.values()))

    def remember(self, key: Hashable, *step: Any) -> None:
        if key is None:
            self.main.remember(*step)
        else:
            self._finished.check_room()
            self._keys.of(key).remember(*step)
            self._collect(key)

    def add_reward(self, key: Hashable, reward: Any, terminated: Any) -> None:
        memory = self.main if key is None else self._keys.open.get(checked(key))
        if memory and memory.buffer:
            memory.add_reward(reward, terminated)
            if key is not None:
                self._collect(key)
        elif key in self._last_steps:
            ended = np.array([read_flag("terminated", terminated)])
            self._finished.amend(read_rewards(reward, 1), ended, self._last_steps[key])
        elif read_rewards(reward, 1).any():  # As a seat's first turn shows it, 0 is no loss.
            whose = "There is" if key is None else f"The key {key!r} has"
            raise InputError(
                f"{whose} no step to add a reward to: none was remembered, or learn() has used "
                "it. Leave an episode open until its last reward is in."
            )

    def experience(self) -> Experience:
        if not self._finished and not self.main.buffer and self._keys.open:
            raise InputError(
                "There is nothing to learn from: no key's episode has ended. End one with "
                "terminated=True, in remember() or add_reward()."
            )
        parts = [self.main.experience()] if self.main.buffer or not self._finished else []
        if self._finished:
            start = np.zeros((1, self._actor.interface.state_size), np.float32)
            parts.append(self._finished.experience(start, None, None))
        return combine(parts)

    def clear(self) -> None:
        if self.main.buffer:
            self.main.clear()
        self._finished.clear()
        self._last_steps.clear()

    def reset(self, key: Hashable) -> None:
        self._keys.drop(key)
        if key is None:
            self.main.reset()

    def copy_from(self, other: KeyedMemory) -> None:
        self.main.copy_from(other.main)
        for key, memory in other._keys.open.items():
            self._keys.of(key).copy_from(memory)
        self._finished = other._finished.copy(self._actor.interface)
        self._last_steps = dict(other._last_steps)

    def _collect(self, key: Hashable) -> None:
        if not (memory := self._keys.open[key]).in_episode():
            with self._lock:
                self._finished.extend(memory.buffer)
                self._last_steps[key] = len(self._finished) - 1
            self._keys.drop(key)
