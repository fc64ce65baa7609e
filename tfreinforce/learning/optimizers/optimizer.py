"""The interface of an optimiser."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfreinforce.model.networks.taps import Affine, Taps

Schedule = keras.optimizers.schedules.LearningRateSchedule
State = dict[str, Any]  # JSON's types, and arrays.


class StepSize(NamedTuple):
    learning_rate: tf.Tensor  # Unused if the optimiser has a schedule, or a rate of its own.
    decay: tf.Tensor  # The share of that rate to use.
    per_step: tf.Tensor | float = 1.0  # Turns the loss into a mean over steps.


class Optimizer:
    """Steps the weights of a model that are trainable now.

    `prepare` runs before a graph is traced, and the next four within it.
    """

    affines: Sequence[Affine] = ()  # Those that `observe` wants tapped.

    def __init__(self, weights: Sequence[keras.Variable]) -> None:
        self.weights = list(weights)

    def prepare(self) -> None:
        """Make the state that weights need which have become trainable."""

    def observe(self, tape: tf.GradientTape, taps: Taps, scores: tf.Tensor) -> Any:
        """What `step` wants to know of the batch besides its gradient. `scores` are the
        log-probabilities of the actions taken, or a value network's outputs, [steps]."""
        return None

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> dict[int, tf.Tensor]:
        """By the `id` of each trainable weight."""
        sources = {id(weight): weight.value for weight in self.trainable()}
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        return {key: tf.convert_to_tensor(gradient) for key, gradient in gradients.items()}

    def step(self, gradients: dict[int, tf.Tensor], curvature: Any, size: StepSize) -> None:
        raise NotImplementedError

    def measured_step(
        self,
        gradients: dict[int, tf.Tensor],
        curvature: Any,
        size: StepSize,
        divergence: Callable[[], tf.Tensor],
    ) -> tf.Tensor:
        """`step`, and its KL. `divergence` measures that from the present weights."""
        self.step(gradients, curvature, size)
        return divergence()

    def get_state(self) -> State:
        """What its constructor takes to go on from here."""
        raise NotImplementedError

    def trainable(self) -> list[keras.Variable]:
        return [weight for weight in self.weights if weight.trainable]

    def tape(self, persistent: bool = False) -> tf.GradientTape:
        """A tape that watches the trainable weights, even those that were made frozen."""
        tape = tf.GradientTape(persistent, watch_accessed_variables=False)
        with tape:
            tape.watch([weight.value for weight in self.trainable()])
        return tape


def restore(variables: Sequence[Any], arrays: Sequence[Any]) -> None:
    """Assign a stored state, unless it is that of an optimiser with other settings."""
    if [tuple(variable.shape) for variable in variables] == [array.shape for array in arrays]:
        for variable, array in zip(variables, arrays, strict=True):
            variable.assign(array)
