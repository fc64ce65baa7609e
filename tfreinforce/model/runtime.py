"""What the learner takes from TensorFlow's private modules, each for a measured gain.

This and acting/direct.py are why pyproject.toml bounds TensorFlow's version from above.
"""

import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

_is_own: ContextVar[bool] = ContextVar("is_own", default=False)
DIRECT = context.FunctionCallOptions(
    "SINGLE_THREADED_EXECUTOR",
    tf.compat.v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}}),
)


@contextmanager
def running_directly() -> Iterator[None]:
    """Run graphs as traced, op after op. On small networks a thread pool costs more
    than the ops do, and so do the optimiser's fused kernels, rebuilt for each batch length.
    The public switch for the latter would change the user's other functions too."""
    thread = context.context()
    usual, thread.function_call_options = thread.function_call_options, DIRECT
    try:
        yield
    finally:
        thread.function_call_options = usual


def call_flat(function: Any, tensors: list[tf.Tensor]) -> Any:
    """Call a concrete function on inputs that are flat and typed, with its captures last.
    Matching them again would cost 0.1 ms."""
    return function.inference_fn.call_preflattened(tensors)


@contextmanager
def tracing_own_graph() -> Iterator[None]:
    """A graph traced in this block is the package's, which announces its own changes."""
    token = _is_own.set(True)
    try:
        yield
    finally:
        _is_own.reset(token)


class VariableWatch:
    """Says whether variables may have changed, for far less than reading them costs.

    Whatever writes to a variable needs its handle. An eager op asks the variable for that, and
    a compiled function, such as `model.fit`'s, keeps a reference to it. So nothing has changed
    if nobody has asked since a moment when nobody held one.
    """

    def __init__(self, variables: Sequence[tf.Variable]) -> None:
        self.is_stirred = True
        self._variables = variables
        self._can_tell = all(type(x) in (ResourceVariable, _WatchedVariable) for x in variables)
        if self._can_tell:
            for variable in variables:
                _WatchedVariable.adopt(variable).watches.add(self)
            self._unheld = _WatchedVariable.adopt(tf.Variable(0.0)).references()

    def settle(self) -> None:
        """Call just before reading them."""
        self.is_stirred = False  # First, so that a stir during the count is not lost.
        if not self._can_tell or any(x.references() > self._unheld for x in self._variables):
            self.is_stirred = True

    def announce(self) -> None:
        """Say that an own graph has changed them, also to any other agent that has them."""
        for variable in self._variables if self._can_tell else ():
            variable.stir()

    def reader(self) -> Callable[[], Sequence[tf.Tensor]]:
        """A function that reads them all in one op, where one each is 15 times slower."""
        with tracing_own_graph():
            handles = [variable.handle for variable in self._variables]
        dtypes = [variable.dtype.as_datatype_enum for variable in self._variables]
        attributes = ("N", len(handles), "dtypes", dtypes)
        arguments = ("", "_ReadVariablesOp", handles, attributes, len(handles))
        return partial(pywrap_tfe.TFE_Py_Execute, context.context()._handle, *arguments)


class _WatchedVariable(ResourceVariable):
    """Gives the package's own graphs a second handle, so that they are not counted as holders."""

    @classmethod
    def adopt(cls, variable: Any) -> Any:
        if type(variable) is not cls:
            own = tf.identity(variable.handle)
            own._handle_data = variable.handle._handle_data
            variable._own_handle, variable.watches = own, weakref.WeakSet()
            variable.__class__ = cls
        return variable

    @property
    def _handle(self) -> tf.Tensor:
        if _is_own.get():
            return self._own_handle
        handle = vars(self)["_handle"]
        self.stir()
        return handle

    def stir(self) -> None:
        for watch in self.watches:
            watch.is_stirred = True

    def references(self) -> int:
        return sys.getrefcount(vars(self)["_handle"])
