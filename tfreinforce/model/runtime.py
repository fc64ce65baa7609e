"""All that the package takes from TensorFlow's private modules, each for a measured gain.

They are why pyproject.toml bounds TensorFlow's version from above.
"""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow.python import _pywrap_tfe, pywrap_tfe
from tensorflow.python.eager import context
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

_is_own: ContextVar[bool] = ContextVar("is_own", default=False)
_DIRECT = context.FunctionCallOptions(
    "SINGLE_THREADED_EXECUTOR",
    tf.compat.v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}}),
)
# Of core/util/work_sharder.h, which Python has no binding for. Windows spells them otherwise.
_core = ctypes.PyDLL(_pywrap_tfe.__file__)  # Which keeps the GIL.
_get_parallelism = getattr(_core, "_ZN10tensorflow26GetPerThreadMaxParallelismEv", lambda: 1)
_set_parallelism = getattr(_core, "_ZN10tensorflow26SetPerThreadMaxParallelismEi", lambda _: None)


@contextmanager
def running_directly() -> Iterator[None]:
    """Run graphs as traced, op after op. On small networks a thread pool costs more
    than the ops do, and so do the optimiser's fused kernels, rebuilt for each batch length.
    The public switch for the latter would change the user's other functions too."""
    thread = context.context()
    usual, thread.function_call_options = thread.function_call_options, _DIRECT
    try:
        yield
    finally:
        thread.function_call_options = usual


class DirectCall:
    """`call_flat`, for a function that was traced `running_directly`. Called as an op, it runs on
    the calling thread, where a function is handed to another."""

    _lock, _running, _any_dropped = threading.Lock(), 0, False

    def __init__(self, function: Any) -> None:
        self._pack = function.function_type.pack_output
        types = [output.dtype for output in function.outputs]
        self._attributes = {"f": function, "Tout": types, **_DIRECT.as_attrs()}
        weakref.finalize(self, setattr, DirectCall, "_any_dropped", True)

    def __call__(self, tensors: list[tf.Tensor], serial: bool) -> Any:
        """If `serial`, its products stay on this thread too. TensorFlow shares out some so small
        that waking a thread takes longer, and the public switch is for the whole process."""
        usual = _get_parallelism()
        with self._counted():
            try:
                _set_parallelism(1 if serial else usual)
                outputs = tf.raw_ops.StatefulPartitionedCall(args=tensors, **self._attributes)
            finally:
                _set_parallelism(usual)
        return self._pack(outputs or [])

    @classmethod
    @contextmanager
    def _counted(cls) -> Iterator[None]:
        """The op's kernels outlive their functions, at 4 MB each. They can only be dropped all
        together, and only while none is being made."""
        with cls._lock:
            if cls._any_dropped and not cls._running:
                cls._any_dropped = False
                for name in context.context().list_function_names():
                    if name.startswith("__wrapped__StatefulPartitionedCall"):
                        context.remove_function(name)
            cls._running += 1
        try:
            yield
        finally:
            with cls._lock:
                cls._running -= 1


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
