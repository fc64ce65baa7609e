"""The workers of a training run, in this process or in worker processes."""

import os
import pickle
import signal
import subprocess
import sys
import warnings
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import cloudpickle

from tfreinforce.errors import InputError, TrainingError, describe
from tfreinforce.workers.worker import Job, RolloutWorker


class Pool(Protocol):
    def send(self, method: str, *arguments: Any) -> None:
        """Have each `RolloutWorker` start on a call."""

    def receive(self) -> list[Any]:
        """Each worker's answer to the oldest call that is not yet answered."""

    def close(self) -> None: ...


class LocalPool:
    def __init__(self, job: Job) -> None:
        self.worker = RolloutWorker(job)
        self._calls: deque[tuple[str, tuple[Any, ...]]] = deque()

    def start(self, job: Job) -> None:
        """Go on with the same envs, for another call of `train()`."""
        self.worker.job = job
        self._calls.clear()

    def send(self, method: str, *arguments: Any) -> None:
        self._calls.append((method, arguments))

    def receive(self) -> list[Any]:
        method, arguments = self._calls.popleft()
        return [getattr(self.worker, method)(*arguments)]

    def close(self) -> None:
        self.worker.close()


class ProcessPool:
    """One process per job, spoken to over its standard input and output.

    `multiprocessing` would import the user's script in each, and TensorFlow with it.
    """

    def __init__(self, jobs: Sequence[Job]) -> None:
        messages = list(map(pickle_job, jobs))
        self._workers: list[subprocess.Popen[bytes]] = []
        self._unread = 0
        environment = {
            "OPENBLAS_NUM_THREADS": "1",  # The workers fill the cores already.
            "OMP_NUM_THREADS": "1",
            **os.environ,
            "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),
        }
        try:
            for _ in jobs:
                self._workers.append(
                    subprocess.Popen(
                        [sys.executable, "-P", "-m", "tfreinforce.workers.process"],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        stderr=None if sys.__stderr__ else subprocess.DEVNULL,
                        env=environment,
                        start_new_session=True,  # Ctrl-C is for the learner to handle.
                    )
                )
            self._write(messages)
        except BaseException:
            self.close()
            raise

    def send(self, method: str, *arguments: Any) -> None:
        message = pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL)
        self._write([message] * len(self._workers))
        self._unread += 1

    def receive(self) -> list[Any]:
        answers = [self._read(index) for index in range(len(self._workers))]
        self._unread -= 1
        return answers

    def close(self) -> None:
        for worker in self._workers:
            with suppress(OSError):
                worker.stdin.close()  # type: ignore[union-attr]
            worker.stdout.close()  # type: ignore[union-attr]
            if self._unread:  # It is busy: this has it close its envs and leave.
                worker.terminate()
        for worker in self._workers:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(timeout=3)
            worker.kill()
            with suppress(OSError, AttributeError):  # And whatever its envs have left running.
                os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()

    def _write(self, messages: list[bytes]) -> None:
        for worker, message in zip(self._workers, messages, strict=True):
            assert worker.stdin is not None
            with suppress(BrokenPipeError):  # Reading its answer will say what became of it.
                worker.stdin.write(message)
                worker.stdin.flush()

    def _read(self, index: int) -> Any:
        worker = self._workers[index]
        try:
            answer, said = pickle.load(worker.stdout)  # type: ignore[arg-type]
        except EOFError, pickle.UnpicklingError:
            code = worker.wait()
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise TrainingError(f"Worker {index} {how}.") from None
        for message in said:
            warnings.warn(message, stacklevel=2)
        if isinstance(answer, Exception):
            raise answer
        return answer


def pickle_job(job: Job) -> bytes:
    try:
        return bytes(cloudpickle.dumps(job))
    except Exception as error:
        raise InputError(
            f"The env cannot be sent to workers ({describe(error)}). Pass its id, or a function "
            "that makes it."
        ) from error
