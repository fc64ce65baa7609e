"""The optimisers, each an `Optimizer` in a file of its own."""

import re
from collections.abc import Callable
from typing import Any

import keras

from tfreinforce.errors import InputError, suggestion
from tfreinforce.learning.optimizers.first_order import KerasOptimizer
from tfreinforce.learning.optimizers.kfac import Kfac
from tfreinforce.learning.optimizers.optimizer import Optimizer, Schedule, State

# Each takes the model, a schedule if there is one, and a stored state if there is one.
OPTIMIZERS: dict[str, Callable[[Any, Schedule | None, State | None], Optimizer]] = {"kfac": Kfac}
KERAS_OPTIMIZERS = {
    name.lower(): value
    for name, value in vars(keras.optimizers).items()
    if isinstance(value, type) and name not in ("Optimizer", "LossScaleOptimizer")
}


def optimizer_name(optimizer: Any) -> str:
    """The name under which its state is kept. This also checks the option."""
    if isinstance(optimizer, keras.optimizers.Optimizer):
        return type(unwrapped(optimizer)).__name__.lower()
    if not isinstance(optimizer, str):
        raise InputError(f"optimizer must be a name or a Keras 3 optimiser, got {optimizer}.")
    if optimizer.lower() not in (known := [*OPTIMIZERS, *KERAS_OPTIMIZERS]):
        raise InputError(f"There is no optimizer {optimizer!r}.{suggestion(optimizer, known)}")
    return optimizer.lower()


def make_optimizer(
    model: Any, optimizer: Any, learning_rate: Any, decays: bool, state: State | None
) -> Optimizer:
    """`optimizer` is a name, or the user's Keras optimiser, which brings its own rate."""
    name = optimizer_name(optimizer)
    if not isinstance(optimizer, str):
        optimizer = unwrapped(optimizer)
        learning_rate = own_rate(optimizer)
        if optimizer.built:
            raise InputError("This optimizer is already in use. Give each agent a new one.")
    elif not isinstance(learning_rate, float | Schedule):
        raise InputError(f"learning_rate must be a number or a schedule, got {learning_rate}.")
    if decays and not isinstance(learning_rate, float):
        raise InputError("Give either decay_steps or a learning-rate schedule, not both.")
    if not isinstance(optimizer, str):
        return KerasOptimizer(model.weights, optimizer, state, sets_rate=decays)
    schedule = None if isinstance(learning_rate, float) else learning_rate
    if name in OPTIMIZERS:
        return OPTIMIZERS[name](model, schedule, state)
    named = _by_name(name, learning_rate, model)
    return KerasOptimizer(model.weights, named, state, sets_rate=schedule is None)


def own_rate(optimizer: keras.optimizers.Optimizer) -> Any:
    """A number, or a schedule's config."""
    return unwrapped(optimizer).get_config()["learning_rate"]


def unwrapped(optimizer: keras.optimizers.Optimizer) -> keras.optimizers.Optimizer:
    """The loss is float32 and its advantages are scaled, so it needs no loss scaling."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def _by_name(name: str, learning_rate: Any, model: Any) -> keras.optimizers.Optimizer:
    if name != "muon":
        return KERAS_OPTIMIZERS[name](learning_rate)
    last = [weight for weight in model.weights if len(weight.shape) == 2][-1]
    last = model.head.kernel if model.head else last
    # An orthogonalised step would move the output layer far more than its small start.
    return keras.optimizers.Muon(
        learning_rate,
        momentum=0.9,
        weight_decay=None,
        adam_weight_decay=None,
        exclude_layers=[re.escape(last.path)],
    )
