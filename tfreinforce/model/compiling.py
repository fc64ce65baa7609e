"""Turns the policy into a `Program` for the fast path, and keeps that path's weights fresh."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from tfreinforce.acting.engines import Program, ProgramEngine
from tfreinforce.errors import InputError, NotFiniteError
from tfreinforce.model.networks import UserBody
from tfreinforce.model.policy import Policy
from tfreinforce.spaces.layout import Arrays
from tfreinforce.spaces.leaves import Leaf
from tfreinforce.system import silenced

# LiteRT repacks weights that are inputs at every call, so TensorFlow is faster on large networks.
# The choice goes by size and never by a timing, or seeded runs would not repeat.
MAX_LITERT_WEIGHTS = 1_000_000


def leaf_specs(leaves: list[Leaf]) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([None, *leaf.shape], leaf.dtype) for leaf in leaves]


def compile_policy(policy: Policy, weights: Arrays) -> Program:
    function, inputs = _trace(policy)
    names = [tensor.name for tensor in function.inputs]
    outputs = [tensor.name for tensor in function.outputs]
    if len(names) > inputs + len(weights):
        raise InputError(
            "The network captures a variable or tensor. Make it a Keras weight, and use no "
            "@tf.function on a call() that reads weights."
        )
    graph = function.graph.as_graph_def().SerializeToString()
    on_tensorflow = Program("tensorflow", graph, names[:inputs], names[inputs:], outputs)
    if sum(weight.size for weight in weights) > MAX_LITERT_WEIGHTS:
        return on_tensorflow
    try:
        with quiet_converter():
            content = tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()
        on_litert = Program("litert", content, names[:inputs], names[inputs:], outputs)
        built_in = not isinstance(policy.body, UserBody)
        if built_in or _agree(on_litert, on_tensorflow, policy, weights):
            return on_litert
    except Exception:  # Whatever LiteRT objects to, TensorFlow can run.
        logging.getLogger(__name__).debug("The policy runs on TensorFlow.", exc_info=True)
    return on_tensorflow


@contextmanager
def quiet_converter() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with silenced():
            yield
    finally:
        logging.disable(level)


class WeightWatch:
    """A NumPy copy of the policy's weights that notices when Keras assigns to them."""

    def __init__(self, policy: Policy) -> None:
        self._variables = policy.weights
        self._ends = np.cumsum([math.prod(variable.shape) for variable in self._variables])
        self.copy: Arrays | None = None  # None while it is out of date.
        for variable in self._variables:
            variable.assign = self._noticing(variable.assign)

    def get(self) -> Arrays:
        if self.copy is None:
            self.set_flat(np.concatenate([v.numpy().ravel() for v in self._variables]))
        assert self.copy is not None
        return self.copy

    def set_flat(self, flat: np.ndarray) -> None:
        """Take the weights, end to end, from an update that has them at hand."""
        self.copy = None
        pairs = list(zip(self._variables, np.split(flat, self._ends[:-1]), strict=True))
        if not np.isfinite(flat).all():
            path = next(variable.path for variable, part in pairs if not np.isfinite(part).all())
            raise NotFiniteError(f"The policy's weights are not finite: {path} has NaN or inf.")
        self.copy = [part.reshape(variable.shape) for variable, part in pairs]

    def _noticing(self, assign: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def noticed(value: Any) -> Any:
            if tf.executing_eagerly():
                self.copy = None
            return assign(value)

        return noticed


def _trace(policy: Policy) -> tuple[Any, int]:
    """The graph of `Policy.decide` over flat inputs, and how many come before the weights."""
    interface = policy.interface
    specs = leaf_specs(interface.observations.leaves)
    count = len(specs)
    specs.append(tf.TensorSpec([None, interface.noise_size]))
    if interface.mask_size:
        specs.append(tf.TensorSpec([None, interface.mask_size], tf.bool))
    if interface.state_size:
        specs.append(tf.TensorSpec([None, interface.state_size]))

    def act(*tensors: tf.Tensor) -> list[tf.Tensor]:
        mask = tensors[count + 1] if interface.mask_size else None
        state = tensors[len(specs) - 1] if interface.state_size else None
        actions, state, outputs = policy.decide(
            tensors[len(specs) :], tensors[:count], tensors[count], mask, state
        )
        return [*actions, *([] if state is None else [state]), tf.reduce_sum(outputs)]

    function = tf.function(act, autograph=False)
    weights = [tf.TensorSpec(weight.shape) for weight in policy.weights]
    return function.get_concrete_function(*specs, *weights), len(specs)


def _agree(first: Program, second: Program, policy: Policy, weights: Arrays) -> bool:
    """Whether two programs give the same outputs, at two batch sizes."""
    interface, generator = policy.interface, np.random.default_rng(0)
    engines = [ProgramEngine(program, interface) for program in (first, second)]
    for batch in (1, 3):
        observations = [
            generator.uniform(0, 2, (batch, *leaf.shape)).astype(leaf.dtype)
            for leaf in interface.observations.leaves
        ]
        state = np.zeros((batch, interface.state_size), "f") if interface.state_size else None
        sums = []
        for engine in engines:
            engine.set_weights(weights)
            sums.append(engine.call(interface.inputs(observations, None, None, state))[-1])
        if not np.allclose(sums[0], sums[1], rtol=1e-3, atol=1e-5):
            return False
    return True
