"""The policy's weights as NumPy arrays, which is how acting, workers and exports take them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
import numpy as np

from tfreinforce.errors import DivergedError, InputError
from tfreinforce.model.runtime import VariableWatch
from tfreinforce.spaces.layout import Arrays


class WeightCache:
    """A copy of a model's weights. It is replaced when they change, and never written to."""

    def __init__(self, model: keras.Model) -> None:
        self._lock = threading.RLock()
        self._model, self._variables = model, model.weights
        self._index = {id(variable): index for index, variable in enumerate(self._variables)}
        self._watch = VariableWatch([variable.value for variable in self._variables])
        try:
            self._read: Callable[[], Sequence[Any]] = self._watch.reader()
            b"".join(self._read())
        except Exception:  # The weights are on a GPU, say.
            self._read = partial(_read_each, self._variables)
        self._content = b""
        self._arrays: Arrays | None = None

    def get(self) -> Arrays:
        arrays = self._arrays
        if arrays is not None and not self._watch.is_stirred:
            return arrays
        with self._lock:
            arrays, self._arrays = self._arrays, None  # So that other threads wait for this.
            self._watch.settle()
            values = self._read()
            content = b"".join(values)
            if arrays is None or content != self._content:
                arrays, self._content = self._checked(values), content
            self._arrays = arrays
            return arrays

    def of(self, variable: keras.Variable) -> np.ndarray:
        return self.get()[self._index[id(variable)]]

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around an update, so that no other thread reads half of one."""
        with self._lock:
            try:
                yield
            finally:
                self._watch.announce()

    def check_structure(self) -> None:
        if list(map(id, self._model.weights)) != list(map(id, self._variables)):
            raise InputError(
                "The network has gained or lost weights since the agent was made. Make a new "
                "agent with it: ReinforceAgent(env, network=...)."
            )

    def _checked(self, values: Sequence[Any]) -> Arrays:
        arrays = [np.array(memoryview(value)) for value in values]
        for variable, array in zip(self._variables, arrays, strict=True):
            if not np.isfinite(array).all():
                raise DivergedError(
                    f"The policy's weights are not finite: {variable.path} has NaN or inf."
                )
        return arrays


def model_state(model: keras.Model) -> dict[str, Any]:
    weights = _read_each(model.weights)
    for variable, array in zip(model.weights, weights, strict=True):
        if not np.isfinite(array).all():
            raise DivergedError(f"The weights {variable.path} are not finite.")
    return {"weights": weights, "trainable": [weight.trainable for weight in model.weights]}


def restore_model(model: keras.Model, state: dict[str, Any], option: str) -> None:
    """`option` is the one that gave the model its body."""
    stored, wanted = ([tuple(x.shape) for x in each] for each in (state["weights"], model.weights))
    if stored != wanted:
        raise InputError(
            f"The checkpoint does not fit this {option}: its weights have the shapes {stored}, "
            f"and these {wanted}."
        )
    model.set_weights(state["weights"])
    model.body.weights_were_loaded()
    for variable, trainable in zip(model.weights, state["trainable"] or (), strict=False):
        variable.trainable = trainable


def _read_each(variables: Sequence[Any]) -> Arrays:
    return [np.asarray(variable.numpy(), order="C") for variable in variables]
