"""All that the package takes from TensorFlow's private modules, each for a measured gain.

They are why pyproject.toml bounds TensorFlow's version from above.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

_DIRECT = context.FunctionCallOptions(
    "SINGLE_THREADED_EXECUTOR",
    tf.compat.v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}}),
)


@contextmanager
def running_directly() -> Iterator[None]:
    """Run graphs as traced, on the calling thread. On small networks a thread pool costs more
    than the ops do, and so do the optimiser's fused kernels, rebuilt for each batch length.
    The public switch for the latter would change the user's other functions too."""
    thread = context.context()
    usual, thread.function_call_options = thread.function_call_options, _DIRECT
    try:
        yield
    finally:
        thread.function_call_options = usual


def call_flat(function: Any, tensors: list[tf.Tensor]) -> Any:
    """Call a concrete function on inputs that are flat and typed, with its captures last.
    Matching them again would cost 0.1 ms."""
    return function.inference_fn.call_preflattened(tensors)


def variable_reader(variables: Sequence[tf.Variable]) -> Callable[[], Sequence[tf.Tensor]]:
    """A function that reads all these variables in one op, where one each is 15 times slower."""
    handles = [variable.handle for variable in variables]
    dtypes = [variable.dtype.as_datatype_enum for variable in variables]
    attributes = ("N", len(handles), "dtypes", dtypes)
    arguments = ("", "_ReadVariablesOp", handles, attributes, len(handles))
    return partial(pywrap_tfe.TFE_Py_Execute, context.context()._handle, *arguments)
