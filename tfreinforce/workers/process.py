"""A worker process: a `RolloutWorker` that answers `ProcessPool`'s calls until its input closes."""

import os
import pickle
import signal
import sys
import traceback
from contextlib import ExitStack, suppress
from typing import BinaryIO

from tfreinforce.envs.description import describe
from tfreinforce.errors import InputError, NotFiniteError, ReinforceError, TrainingError
from tfreinforce.rollout.collector import RolloutWorker


def portable(error: Exception) -> Exception:
    """The error in a form that the learner's process can load, with its traceback as a note."""
    kind = type(error) if type(error) in (InputError, NotFiniteError) else TrainingError
    copy = kind(str(error) if isinstance(error, ReinforceError) else describe(error))
    copy.add_note("In a worker:\n" + "".join(traceback.format_exception(error)))
    return copy


def serve(calls: BinaryIO, answers: BinaryIO) -> None:
    def answer(value: object) -> None:
        answers.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        answers.flush()

    with ExitStack() as stack:
        try:
            collector = RolloutWorker(pickle.load(calls))
            stack.callback(collector.close)
            while True:
                method, arguments = pickle.load(calls)
                answer(getattr(collector, method)(*arguments))
        except (EOFError, BrokenPipeError):
            pass  # The learner has finished, or is gone.
        except Exception as error:
            with suppress(BrokenPipeError):
                answer(portable(error))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # What an env prints must not mix with the answers.
        serve(sys.stdin.buffer, pipe)
    sys.stdout.flush()
    os._exit(0)  # The learner is waiting, and Python's own shutdown is slow.
