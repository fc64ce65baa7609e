"""Any Keras optimiser."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfreinforce.learning.optimizers.optimizer import Optimizer, State, StepSize, restore


class KerasOptimizer(Optimizer):
    """A Keras optimiser cannot take on weights once it is built. So those that are unfrozen
    later form a group with a copy of it."""

    def __init__(
        self,
        weights: Sequence[keras.Variable],
        optimizer: keras.optimizers.Optimizer,
        state: State | None,
        sets_rate: bool,
    ) -> None:
        """Unless it `sets_rate` at each step, the optimiser keeps its own."""
        super().__init__(weights)
        self.optimizer, self._sets_rate = optimizer, sets_rate
        self._groups: list[tuple[keras.optimizers.Optimizer, list[int]]] = []
        for group in state["groups"] if state else ():
            members = group["weights"]
            self._add_group(self._unclaimed() if members is None else members)
            restore(_slots(self._groups[-1][0]), group["variables"])
        self.prepare()

    def prepare(self) -> None:
        if self._unclaimed() or not self._groups:
            self._add_group(self._unclaimed())

    def step(self, gradients: dict[int, tf.Tensor], curvature: Any, size: StepSize) -> None:
        if self._sets_rate:
            self.optimizer.learning_rate = size.learning_rate * size.decay
        rate = self.optimizer.learning_rate
        for optimizer, members in self._groups:
            if optimizer is not self.optimizer:
                optimizer.learning_rate = rate
            weights = [self.weights[i] for i in members if id(self.weights[i]) in gradients]
            if weights:  # `apply` takes the gradients of a scaled loss.
                optimizer.apply([optimizer.scale_loss(gradients[id(w)]) for w in weights], weights)
            else:
                optimizer.variables[0].assign_add(1)  # Its count of steps, which schedules read.

    def get_state(self) -> State:
        groups = [
            {"weights": members, "variables": [slot.numpy() for slot in _slots(optimizer)]}
            for optimizer, members in self._groups
        ]
        return {"groups": groups}

    def _unclaimed(self) -> list[int]:
        claimed = {index for _, members in self._groups for index in members}
        return [i for i, weight in enumerate(self.weights) if weight.trainable and i not in claimed]

    def _add_group(self, members: list[int]) -> None:
        optimizer = self.optimizer
        if self._groups:
            optimizer = type(optimizer).from_config(optimizer.get_config() | {"learning_rate": 0.0})
        optimizer.build([self.weights[index] for index in members])
        self._groups.append((optimizer, members))


def _slots(optimizer: keras.optimizers.Optimizer) -> list[keras.Variable]:
    """Its state without its learning rate, which is an option."""
    return [variable for variable in optimizer.variables if variable.name != "learning_rate"]
