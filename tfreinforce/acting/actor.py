"""Chooses actions: an engine, its noise and the recurrent state."""

from typing import Any

import numpy as np

from tfreinforce.acting.engines import Engine
from tfreinforce.acting.noise import Noise
from tfreinforce.errors import InputError
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays


class Actor:
    def __init__(
        self, engine: Engine, interface: Interface, seed: int | None, needs_mask: bool = False
    ) -> None:
        self.engine, self.interface, self.needs_mask = engine, interface, needs_mask
        self.noise = Noise(interface.is_gumbel, seed)
        self._state = np.zeros((0, interface.state_size), np.float32)

    def act(
        self, observations: Arrays, mask: np.ndarray | None, deterministic: bool = False
    ) -> Arrays:
        """One action for each of a batch of checked observations."""
        if mask is None and self.needs_mask:
            raise missing_mask()
        batch = len(observations[0])
        noise = None if deterministic else self.noise.take(batch)
        if not self.interface.state_size:
            return self.engine.run(observations, noise, mask, None)
        outputs = self.engine.run(observations, noise, mask, self.state(batch))
        self._state = outputs.pop()
        return outputs

    def state(self, batch: int) -> np.ndarray:
        """What each lane remembers, [batch, state_size]."""
        if len(self._state) == batch:
            return self._state
        return np.zeros((batch, self.interface.state_size), np.float32)

    def reset(self, lanes: Any = slice(None)) -> None:
        """Forget the episode in these lanes."""
        if self._state.size:
            self._state = self._state.copy()  # Recorders hold on to the old array.
            self._state[lanes] = 0


def missing_mask() -> InputError:
    return InputError(
        "This policy is trained with action masks, but no mask came. Pass mask= (all ones "
        'allows everything), or have the env give info["action_mask"] or action_masks().'
    )
