"""Runtimes that evaluate the traced policy: LiteRT where it can, TensorFlow otherwise."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tfreinforce.errors import DivergedError
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, Maybe
from tfreinforce.system.process import claim_tensorflow, native_logs_hidden


class Engine(Protocol):
    def run(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        """The action's leaves, then the next state if there is one. See `Interface`."""


class ScoringEngine(Engine, Protocol):
    def run_scored(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        """`run`, and last of all the actions' log-probability."""


@dataclass(frozen=True)
class Program:
    """The policy as bytes that any process can run, with its weights as further inputs."""

    runtime: str  # "litert" for a flatbuffer, "tensorflow" for a GraphDef.
    content: bytes
    inputs: list[str]  # Tensor names, in the order of `Interface.inputs`.
    weights: list[str]
    outputs: list[str]  # The last is a sum that is finite only if the network's outputs are.


class LiteRT:
    """A flatbuffer's first graph, called on a list of arrays of any batch size. The shape of
    the input `items` says when the sizes have changed."""

    def __init__(self, content: bytes, items: int | None = None) -> None:
        with native_logs_hidden():
            self.interpreter = Interpreter(model_content=content, num_threads=1)
        self._inputs: list[int] = []
        self._outputs: list[int] = []
        self._held: list[tuple[int, np.ndarray]] = []
        self._telling, self._shape = items or 0, tuple[int, ...]()

    def bind(self, inputs: list[int], outputs: list[int]) -> None:
        """Say which tensors a call sets and returns."""
        self._inputs, self._outputs = inputs, outputs

    def hold(self, tensors: list[tuple[int, np.ndarray]]) -> None:
        """Give the inputs that stay the same from call to call."""
        self._held = tensors
        if self._shape:
            for index, array in tensors:
                self.interpreter.set_tensor(index, array)

    def __call__(self, inputs: Arrays) -> Arrays:
        interpreter = self.interpreter
        if inputs[self._telling].shape != self._shape:
            for index, array in zip(self._inputs, inputs, strict=True):
                interpreter.resize_tensor_input(index, array.shape)
            with nullcontext() if self._shape else native_logs_hidden():  # It speaks only once.
                interpreter.allocate_tensors()
            self._shape = inputs[self._telling].shape
            self.hold(self._held)
        native = interpreter._interpreter  # Its wrapper would cost a tenth of an act().
        for index, array in zip(self._inputs, inputs):  # noqa: B905 (the hottest loop)
            native.SetTensor(index, array)
        native.Invoke()
        return list(map(native.GetTensor, self._outputs))


class ProgramEngine:
    """Runs a `Program` on the weights that were last set."""

    def __init__(self, program: Program, interface: Interface) -> None:
        self._interface = interface
        self.weights: Arrays = []
        on_litert = program.runtime == "litert"
        self.call = _OnLiteRT(program, interface.items) if on_litert else _OnTensorFlow(program)

    def set_weights(self, weights: Arrays) -> None:
        self.call.set_weights(weights)
        self.weights = weights

    def run(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        outputs = self.call(self._interface.inputs(observations, noise, mask, state))
        if not math.isfinite(outputs.pop().item()):
            raise DivergedError(
                "The policy's output is not finite for this observation. Look for NaN or huge "
                "weights, or a layer of the network that is undefined here."
            )
        return outputs


class _OnLiteRT(LiteRT):
    def __init__(self, program: Program, items: int | None) -> None:
        super().__init__(program.content, items)
        details = self.interpreter.get_input_details() + self.interpreter.get_output_details()
        index = {f"{detail['name']}:0": detail["index"] for detail in details}
        self.bind([index[n] for n in program.inputs], [index[n] for n in program.outputs])
        self._weights = [index[name] for name in program.weights]

    def set_weights(self, weights: Arrays) -> None:
        self.hold(list(zip(self._weights, weights, strict=True)))


class _OnTensorFlow:
    def __init__(self, program: Program) -> None:
        import tensorflow as tf  # Only here: a worker needs it for no other network.

        graph = tf.compat.v1.GraphDef.FromString(program.content)
        imported = tf.compat.v1.wrap_function(
            lambda: tf.graph_util.import_graph_def(graph, name=""), []
        )
        self._function = imported.prune(program.inputs + program.weights, program.outputs)
        self._constant = tf.constant
        self._weights: Sequence[Any] = ()

    def set_weights(self, weights: Arrays) -> None:
        self._weights = list(map(self._constant, weights))

    def __call__(self, inputs: Arrays) -> Arrays:
        claim_tensorflow()
        outputs = self._function(*map(self._constant, inputs), *self._weights)
        return [output.numpy() for output in outputs]
