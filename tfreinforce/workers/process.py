"""A worker process: a `RolloutWorker` that answers `ProcessPool`'s calls until its input closes."""

import os
import pickle
import signal
import sys
import traceback
import warnings
from contextlib import ExitStack, suppress
from typing import BinaryIO

from tfreinforce.errors import DivergedError, InputError, ReinforceError, TrainingError, describe
from tfreinforce.workers.worker import RolloutWorker


def portable(error: Exception) -> Exception:
    """The error in a form that the learner's process can load, with its traceback as a note."""
    kind = type(error) if type(error) in (InputError, DivergedError) else TrainingError
    copy = kind(str(error) if isinstance(error, ReinforceError) else describe(error))
    copy.add_note("In a worker:\n" + "".join(traceback.format_exception(error)))
    return copy


def serve(calls: BinaryIO, answers: BinaryIO) -> None:
    """Each answer goes with the warnings that the call raised."""
    with ExitStack() as stack, warnings.catch_warnings(record=True) as caught:

        def answer(value: object) -> None:
            said = [str(warning.message) for warning in caught]
            caught.clear()
            answers.write(pickle.dumps((value, said), pickle.HIGHEST_PROTOCOL))
            answers.flush()

        try:
            worker = RolloutWorker(pickle.load(calls))
            stack.callback(worker.close)
            while True:
                method, arguments = pickle.load(calls)
                answer(getattr(worker, method)(*arguments))
        except EOFError, BrokenPipeError:
            pass  # The learner has finished, or is gone.
        except Exception as error:
            with suppress(BrokenPipeError):
                answer(portable(error))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinds, so that the envs close.
    # An env must neither read the calls nor print among the answers. Nor may a process that it
    # forks keep the pipes open, which would hide this one's death.
    pipes, null = (os.dup(0), os.dup(1)), os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: [os.dup2(null, pipe) for pipe in pipes])
    with suppress(BrokenPipeError, KeyboardInterrupt):
        serve(os.fdopen(pipes[0], "rb"), os.fdopen(pipes[1], "wb"))
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(0)  # The learner is waiting, and Python's own shutdown is slow.


if __name__ == "__main__":
    main()
