"""The collectors of a training run, in this process or in worker processes."""

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import cloudpickle

from tfreinforce.envs.description import describe
from tfreinforce.errors import InputError, TrainingError
from tfreinforce.rollout.collector import Job, RolloutWorker


class Pool(Protocol):
    def send(self, method: str, *arguments: Any) -> None:
        """Have each `RolloutWorker` start on a call."""

    def receive(self) -> list[Any]:
        """Each collector's answer to the call that was sent last."""

    def close(self) -> None: ...


class LocalPool:
    def __init__(self, job: Job) -> None:
        self._collector = RolloutWorker(job)

    def send(self, method: str, *arguments: Any) -> None:
        self._answer = getattr(self._collector, method)(*arguments)

    def receive(self) -> list[Any]:
        return [self._answer]

    def close(self) -> None:
        self._collector.close()


class ProcessPool:
    """One `worker` process per job, spoken to over its standard input and output.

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
        answers = []
        while self._unread:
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
            answer = pickle.load(worker.stdout)  # type: ignore[arg-type]
        except (EOFError, pickle.UnpicklingError):
            code = worker.wait()
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise TrainingError(f"Worker {index} {how}.") from None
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
