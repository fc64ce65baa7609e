"""One way to step a network, whichever optimiser was asked for."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfreinforce.errors import InputError, suggestion
from tfreinforce.learning.optimizers.kfac import Curvature, Kfac
from tfreinforce.model.networks import Linear, Tap

Schedule = keras.optimizers.schedules.LearningRateSchedule
KERAS_OPTIMIZERS = {
    name.lower(): value
    for name, value in vars(keras.optimizers).items()
    if isinstance(value, type) and name not in ("Optimizer", "LossScaleOptimizer")
}


class Descent:
    """A Keras optimiser; or K-FAC on our dense layers, with Adam for any other weights."""

    def __init__(
        self, model: keras.Model, optimizer: Any, learning_rate: Any, decays: bool
    ) -> None:
        if not isinstance(learning_rate, float | Schedule):
            raise InputError(f"learning_rate must be a number or a schedule, got {learning_rate}.")
        name = optimizer.lower() if isinstance(optimizer, str) else None
        linears = [*getattr(model.body, "linears", []), model.head, getattr(model, "spread", None)]
        natural = [x for x in linears if name == "kfac" and x is not None and Kfac.suits(x)]
        self._kfac = Kfac(natural) if natural else None
        natural_weights = [weight for layer in natural for weight in (layer.kernel, layer.bias)]
        taken = set(map(id, natural_weights))
        self._others = [weight for weight in model.trainable_weights if id(weight) not in taken]
        self.weights = self._others + natural_weights

        self.optimizer = optimizer if name is None else _by_name(name, learning_rate, model.head)
        if not isinstance(self.optimizer, keras.optimizers.Optimizer):
            raise InputError(f"optimizer must be a name or a Keras 3 optimiser, got {optimizer}.")
        if self.optimizer.built:
            raise InputError("This optimizer is already in use. Give each agent a new one.")
        self.config = keras.optimizers.serialize(self.optimizer)  # Before any decay changes it.
        self._rate, self._decays = self.config["config"]["learning_rate"], decays
        if decays and not isinstance(self._rate, float):
            raise InputError("Give either decay_steps or a learning-rate schedule, not both.")
        self.optimizer.build(self._others)
        self.variables = [*self.optimizer.variables, *(self._kfac.variables if self._kfac else [])]

    def observe(
        self, tape: tf.GradientTape, taps: Mapping[Linear, Tap], scores: tf.Tensor
    ) -> Curvature | None:
        """The curvature that `step` wants; None unless this is K-FAC."""
        return self._kfac.observe(tape, taps, scores) if self._kfac else None

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> list[tf.Tensor]:
        sources = [weight.value for weight in self.weights]
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        return list(map(tf.convert_to_tensor, gradients))

    def step(
        self,
        gradients: Sequence[tf.Tensor],
        curvature: Curvature | None,
        decay: tf.Tensor,
        per_step: tf.Tensor | float = 1.0,
    ) -> None:
        """`decay` scales the step size; `per_step` turns the loss into a mean over steps."""
        if self._decays:
            self.optimizer.learning_rate = self._rate * decay
        others = len(self._others)
        if self._kfac and curvature:
            natural = [per_step * gradient for gradient in gradients[others:]]
            self._kfac.step(natural, curvature, tf.cast(self.optimizer.learning_rate, tf.float32))
        if others:
            self.optimizer.apply(gradients[:others], self._others)
        else:
            self.optimizer.iterations.assign_add(1)  # Schedules read it.


def _by_name(name: str, learning_rate: Any, head: Linear) -> keras.optimizers.Optimizer:
    if name == "muon":
        # An orthogonalised step would move the output layer far more than its small start.
        return keras.optimizers.Muon(
            learning_rate,
            momentum=0.9,
            weight_decay=None,
            adam_weight_decay=None,
            exclude_layers=[re.escape(head.kernel.path)],
        )
    if name != "kfac" and name not in KERAS_OPTIMIZERS:
        names = ["kfac", *KERAS_OPTIMIZERS]
        raise InputError(f"There is no optimizer {name!r}.{suggestion(name, names)}")
    return KERAS_OPTIMIZERS["adam" if name == "kfac" else name](learning_rate)
