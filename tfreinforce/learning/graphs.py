"""Compiles the learner's methods, and the batch that they take."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfreinforce.acting.direct import DirectCall
from tfreinforce.model.compiling import leaf_specs
from tfreinforce.model.policy import Policy
from tfreinforce.model.recurrence import needs_packing
from tfreinforce.model.runtime import DIRECT, call_flat, running_directly, tracing_own_graph
from tfreinforce.rollout.experience import Experience
from tfreinforce.spaces.interface import Interface

MAX_SMALL_WEIGHTS, MAX_SMALL_ITEMS = 200_000, 15
MAX_SERIAL_PRODUCTS = 50_000_000  # Rows times weights.
PER_STEP = tf.TensorSpec([None])


class Batch(NamedTuple):
    """What the networks need of an `Experience`."""

    observations: list[Any]
    lengths: Any  # These two are None unless the policy is recurrent.
    states: Any

    @classmethod
    def of(cls, experience: Experience) -> Batch:
        if not experience.states.size:
            return cls(experience.observations, None, None)
        return cls(experience.observations, experience.lengths, experience.states)

    def is_ragged(self) -> bool:
        return self.lengths is not None and needs_packing(self.lengths)

    @classmethod
    def spec(cls, interface: Interface) -> Batch:
        observations = leaf_specs(interface.observations.leaves)
        if not interface.state_size:
            return cls(observations, None, None)
        states = tf.TensorSpec([None, interface.state_size])
        return cls(observations, tf.TensorSpec([None], tf.int32), states)


class Graph:
    """`method` as a `tf.function`, traced once for batches of any length.

    It is a plain graph: XLA would compile for each length, and take longer over it than a
    small task takes to solve.
    """

    def __init__(self, method: Callable[..., Any], *specs: Any, models: Sequence[Any]) -> None:
        """`models` are the policy, and any other network that it runs."""
        small = are_small(*models)
        self._serial_rows = MAX_SERIAL_PRODUCTS // sum(model.count_params() for model in models)
        self._dtypes = [spec.dtype.as_numpy_dtype for spec in _present(specs)]

        def flat(*tensors: tf.Tensor) -> Any:
            given = iter(tensors)
            return method(*tf.nest.map_structure(lambda spec: spec and next(given), specs))

        with running_directly() if small else nullcontext(), tracing_own_graph():
            function = tf.function(flat, autograph=False)
            self._function = function.get_concrete_function(*_present(specs))
        self._captured = self._function.captured_inputs
        self._direct = DirectCall(self._function, True, **DIRECT.as_attrs()) if small else None

    def __call__(self, *arguments: Any) -> Any:
        """The first argument has a row for each step."""
        tensors = [
            x if isinstance(x, tf.Tensor) else tf.constant(np.asarray(x, dtype))
            for x, dtype in zip(_present(arguments), self._dtypes, strict=True)
        ]
        if self._direct is None or len(tensors[0]) > self._serial_rows:
            return call_flat(self._function, tensors + self._captured)
        return self._function.function_type.pack_output(self._direct(tensors, serial=True))


def specs_like(tensors: list[tf.Tensor]) -> list[tf.TensorSpec]:
    """For any number of rows."""
    return [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in tensors]


def when(condition: tf.Tensor, action: Callable[[], object]) -> None:
    """In place of tf.cond, which in a graph that runs directly waits for a thread of the pool,
    and so for ever on one core."""

    def once(_: tf.Tensor) -> list[bool]:
        action()
        return [False]

    tf.while_loop(tf.identity, once, [condition])


def are_small(policy: Policy, *others: keras.Model) -> bool:
    """Whether these networks' ops are too light to gain from threads or a GPU."""
    models = (policy, *others)
    weights = [weight for model in models for weight in model.weights]
    convolves = any(len(weight.shape) > 2 for weight in weights)
    light = sum(model.count_params() for model in models) < MAX_SMALL_WEIGHTS
    if policy.interface.items is not None:
        light &= policy.interface.mask_size <= MAX_SMALL_ITEMS
    return light and not convolves and not tf.config.list_logical_devices("GPU")


def _present(nested: Any) -> list[Any]:
    return [leaf for leaf in tf.nest.flatten(nested) if leaf is not None]
