"""The process that the package is a guest in: its environment, output, cores and forks."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tfreinforce.errors import TrainingError

THREAD_PREFIX = "tfreinforce"  # Of the package's own threads, which print nothing.
_tensorflow_pid: int | None = None


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables for the length of the block."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def in_notebook() -> bool:
    """A script may import ipykernel too, but then its streams are its own."""
    return "ipykernel" in sys.modules and sys.stderr is not sys.__stderr__


@contextmanager
def native_logs_hidden() -> Iterator[None]:
    """Drop what a C++ library writes to standard error, unless another thread might write too.
    A notebook always has threads, but what Python prints there goes another way."""
    others = [t for t in threading.enumerate() if not t.name.startswith(THREAD_PREFIX)]
    in_a_cell = in_notebook() and threading.current_thread() is threading.main_thread()
    if (len(others) > 1 and not in_a_cell) or sys.stderr is None or sys.__stderr__ is None:
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def converting_quietly() -> Iterator[None]:
    """Around TensorFlow's converters. Where logging is not yet configured, they would configure
    it, and the user's own `basicConfig` would then do nothing."""
    logger, thread = logging.getLogger("tensorflow"), threading.get_ident()

    def matters(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or record.thread != thread

    with ExitStack() as stack:
        logger.addFilter(matters)  # In a notebook, it would name each temporary folder.
        stack.callback(logger.removeFilter, matters)
        if not logging.root.handlers and logging.lastResort:
            logging.root.addHandler(logging.lastResort)
            stack.callback(logging.root.removeHandler, logging.lastResort)
        stack.enter_context(native_logs_hidden())
        yield


def claim_tensorflow() -> None:
    """Call before running TensorFlow. Its threads do not survive a fork, so a child would hang."""
    global _tensorflow_pid
    _tensorflow_pid = _tensorflow_pid or os.getpid()
    if _tensorflow_pid != os.getpid():
        raise TrainingError(
            "TensorFlow cannot run in a process that was forked after it started. Use "
            'multiprocessing.get_context("spawn"), or make the agent or load the policy after '
            "the fork. A TFLite export works in either case."
        )


def usable_cores() -> int:
    """How many cores this process may run on."""
    return os.process_cpu_count() or 1
