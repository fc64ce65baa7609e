"""Runs a TensorFlow function on the calling thread. Handing a small one to another thread takes
longer than its arithmetic."""

import ctypes
import threading
import weakref
from collections.abc import Sequence
from typing import Any, ClassVar

import tensorflow as tf
from tensorflow.python import _pywrap_tfe
from tensorflow.python.eager import context

# Of core/util/work_sharder.h, which Python has no binding for. Windows spells them otherwise.
_core = ctypes.PyDLL(_pywrap_tfe.__file__)  # Which keeps the GIL.
get_parallelism = getattr(_core, "_ZN10tensorflow26GetPerThreadMaxParallelismEv", lambda: 1)
set_parallelism = getattr(_core, "_ZN10tensorflow26SetPerThreadMaxParallelismEi", lambda _: None)


class DirectCall:
    """A concrete function as an op, which unlike a function stays on the thread that calls it."""

    _lock, _running = threading.Lock(), 0
    _stale: ClassVar[set[str]] = set()  # Ops that have kernels for functions that are gone.

    def __init__(self, function: Any, stateful: bool, **attributes: Any) -> None:
        name = "StatefulPartitionedCall" if stateful else "PartitionedCall"
        self._op, self._captured = getattr(tf.raw_ops, name), function.captured_inputs
        self._attributes = {
            "f": function,
            "Tout": [x.dtype for x in function.outputs],
            **attributes,
        }
        weakref.finalize(self, self._stale.add, name)

    def __call__(self, tensors: Sequence[tf.Tensor], serial: bool = False) -> list[tf.Tensor]:
        """Gives its outputs flat. If `serial`, its products stay on this thread too: the public
        switch for that is for the whole process."""
        usual = get_parallelism()
        with self._lock:
            if self._stale and not DirectCall._running:  # Or a kernel may be half made.
                _drop_kernels(self._stale.pop())
            DirectCall._running += 1
        try:
            set_parallelism(1 if serial else usual)
            outputs = self._op(args=[*tensors, *self._captured], **self._attributes)
        finally:
            set_parallelism(usual)
            with self._lock:
                DirectCall._running -= 1
        return outputs or []


def _drop_kernels(op: str) -> None:
    """They outlive their functions, at megabytes each. Those still needed are made again."""
    for name in context.context().list_function_names():
        if name.startswith(f"__wrapped__{op}"):
            context.remove_function(name)
