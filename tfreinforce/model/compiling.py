"""Turns the policy into a `Program` for the fast path, and runs it."""

import logging
import threading
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from tfreinforce.acting.engines import Program, ProgramEngine
from tfreinforce.errors import InputError
from tfreinforce.model.networks.custom import CustomBody
from tfreinforce.model.policy import Policy
from tfreinforce.model.tracing import Form
from tfreinforce.model.weights import WeightCache
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, Maybe
from tfreinforce.spaces.leaves import Leaf
from tfreinforce.system.process import claim_tensorflow, converting_quietly

# LiteRT repacks weights that are inputs at every call, so TensorFlow is faster on large networks.
# The choice goes by size and never by a timing, or seeded runs would not repeat.
MAX_LITERT_WEIGHTS = 1_000_000


def leaf_specs(leaves: list[Leaf]) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([None, *leaf.shape], leaf.dtype) for leaf in leaves]


def acting_specs(interface: Interface) -> tuple[list[tf.TensorSpec], int | None, int | None]:
    """Those of the observation, and the widths of noise and mask, for any number of items."""
    specs = leaf_specs(interface.observations.leaves)
    for index in interface.per_item:
        specs[index] = tf.TensorSpec([None, None, *specs[index].shape[2:]], specs[index].dtype)
    if interface.per_item:
        return specs, None, None
    return specs, interface.noise_size, interface.mask_size


def compile_policy(policy: Policy, weights: Arrays, scored: bool = False) -> Program:
    """If it is `scored`, the program gives the actions' log-probability after its other results."""
    claim_tensorflow()
    function, inputs = _trace(policy, scored)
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
        with converting_quietly():
            content = tf.lite.TFLiteConverter([function]).convert()
        on_litert = Program("litert", content, names[:inputs], names[inputs:], outputs)
        built_in = not isinstance(policy.body, CustomBody)
        if built_in or _agree(on_litert, on_tensorflow, policy, weights):
            return on_litert
    except Exception:  # Whatever LiteRT objects to, TensorFlow can run.
        logging.getLogger(__name__).debug("The policy runs on TensorFlow.", exc_info=True)
    return on_tensorflow


class LiveEngine:
    """The fast path, compiled on first use and always on the policy's present weights."""

    def __init__(self, policy: Policy, weights: WeightCache, scored: bool = False) -> None:
        self._policy, self._weights, self._scored = policy, weights, scored
        self._lock = threading.Lock()
        self._program: Program | None = None
        self._engine: ProgramEngine | None = None

    def program(self) -> Program:
        with self._lock:
            self._weights.check_structure()
            if self._program is None:
                self._program = compile_policy(self._policy, self._weights.get(), self._scored)
            return self._program

    def run(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        """For one caller at a time."""
        engine, weights = self._engine, self._weights.get()
        if engine is None:
            engine = self._engine = self.fixed_at(weights)
        elif engine.weights is not weights:
            engine.set_weights(weights)
        return engine.run(observations, noise, mask, state)

    def run_scored(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        return self._with_scores.run(observations, noise, mask, state)

    @cached_property
    def _with_scores(self) -> LiveEngine:
        """A program of its own, since `act` should not pay for a log-probability."""
        return LiveEngine(self._policy, self._weights, scored=True)

    def fixed_at(self, weights: Arrays) -> ProgramEngine:
        """An engine of the caller's own, on these weights."""
        engine = ProgramEngine(self.program(), self._policy.interface)
        engine.set_weights(weights)
        return engine


def _trace(policy: Policy, scored: bool) -> tuple[Any, int]:
    """The graph of `Policy.decide` over flat inputs, and how many come before the weights."""
    interface = policy.interface
    specs, noise_size, mask_size = acting_specs(interface)
    count = len(specs)
    specs.append(tf.TensorSpec([None, noise_size]))
    if interface.mask_size:
        specs.append(tf.TensorSpec([None, mask_size], tf.bool))
    if interface.state_size:
        specs.append(tf.TensorSpec([None, interface.state_size]))

    def act(*tensors: tf.Tensor) -> list[tf.Tensor]:
        mask = tensors[count + 1] if interface.mask_size else None
        state = tensors[len(specs) - 1] if interface.state_size else None
        actions, state, outputs = policy.decide(
            tensors[len(specs) :], tensors[:count], tensors[count], mask, state
        )
        results = [*actions, *([] if state is None else [state])]
        if scored:
            results.append(policy.distribution(outputs, mask).log_prob(actions, portable=True))
        return [*results, tf.reduce_sum(outputs)]

    function = tf.function(act, autograph=False)
    weights = [tf.TensorSpec(weight.shape, weight.dtype) for weight in policy.weights]
    with Form(unfolded=True).traced():
        return function.get_concrete_function(*specs, *weights), len(specs)


def _agree(first: Program, second: Program, policy: Policy, weights: Arrays) -> bool:
    """Whether two programs give the same outputs, at two batch sizes."""
    interface, generator = policy.interface, np.random.default_rng(0)
    engines = [ProgramEngine(program, interface) for program in (first, second)]
    for batch in (1, 3):
        observations = [
            generator.uniform(0, 2, (batch, *leaf.shape))
            .clip(leaf.low, leaf.high)
            .astype(leaf.dtype)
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
