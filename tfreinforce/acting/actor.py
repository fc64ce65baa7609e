"""Chooses actions for callers of `act`: an engine, its noise and the recurrent state."""

import copy
import threading
from types import SimpleNamespace
from typing import Any

import numpy as np

from tfreinforce.acting.engines import ScoringEngine
from tfreinforce.acting.noise import Noise
from tfreinforce.errors import InputError
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, Maybe


class Actor:
    """Safe to call from several threads. Each has a recurrent state of its own."""

    def __init__(self, engine: ScoringEngine, interface: Interface, seed: int | None) -> None:
        self.engine, self.interface = engine, interface
        # Items are alike and of any number, so each gets a row of noise.
        self.noise = Noise(interface.is_gumbel[: 1 if interface.per_item else None], seed)
        self._lock = threading.Lock()  # An engine serves one caller at a time.
        self._own: Any = threading.local()  # Has a `state` once this thread has acted or reset.
        self._latest: Maybe = None  # Whichever thread's state changed last.

    def act(
        self, observations: Arrays, mask: Maybe, deterministic: bool = False, scored: bool = False
    ) -> Arrays:
        """One action for each of a batch of checked observations. If `scored`, their
        log-probabilities follow the action's leaves."""
        if self.interface.needs_mask:
            self.interface.require_mask(mask)
        batch = len(observations[0])
        with self._lock:
            state = self._continued_state(batch) if self.interface.state_size else None
            if deterministic:
                noise = None
            elif (items := self.interface.items) is None:
                noise = self.noise.take(batch)
            else:
                noise = self.noise.take(batch * observations[items].shape[1]).reshape(batch, -1)
            run = self.engine.run_scored if scored else self.engine.run
            outputs = run(observations, noise, mask, state)
            if state is not None:
                self._own.state = self._latest = outputs.pop(-1 - scored)
        return outputs

    def run(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        """As an `Engine`, for a caller with noise and states of its own."""
        with self._lock:
            return self.engine.run(observations, noise, mask, state)

    def fork(self) -> Actor:
        """One with the same engine and noise, and a single state whichever thread calls it."""
        other = copy.copy(self)
        other._own, other._latest = SimpleNamespace(state=None), None
        return other

    def state(self, batch: int) -> np.ndarray:
        """What each lane of this thread remembers, [batch, state_size]."""
        state: Maybe = getattr(self._own, "state", None)
        if state is not None and len(state) == batch:
            return state
        return np.zeros((batch, self.interface.state_size), np.float32)

    def set_state(self, state: Maybe) -> None:
        self._own.state = self._latest = state

    def reset(self, lanes: Any = slice(None)) -> None:
        """Forget this thread's episode in these lanes."""
        state = getattr(self._own, "state", None)
        if state is not None:
            state = state.copy()  # The memory holds on to the old array.
            state[lanes] = 0
        self.set_state(state)

    def _continued_state(self, batch: int) -> np.ndarray:
        """Refuses where it would have to guess whose episode this call belongs to."""
        if not hasattr(self._own, "state") and self._latest is not None and self._latest.any():
            raise InputError(
                "Another thread is in the middle of an episode of this recurrent policy. Each "
                "thread has its own state: play an episode in one thread, and begin it with "
                "reset()."
            )
        state = getattr(self._own, "state", None)
        if state is not None and len(state) != batch and state.any():
            raise InputError(
                f"The recurrent state is for {len(state)} observations at a time, but {batch} "
                "came. Call reset() to drop it, or keep the batch's size."
            )
        return self.state(batch)
