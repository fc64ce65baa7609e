"""Workers as Ray actors."""

import math
import pickle
import signal
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfreinforce.acting.noise import derive_seed
from tfreinforce.errors import TrainingError, describe, require
from tfreinforce.system.process import environment
from tfreinforce.system.signals import STOP_SIGNALS
from tfreinforce.workers.pools import pickle_job
from tfreinforce.workers.process import portable
from tfreinforce.workers.worker import Job, RolloutWorker

MAX_REPLACEMENTS = 3  # Of one worker in one call: an env that kills each is not tried forever.


class RemoteWorker:
    """What Ray hosts. Errors are answers, so that Ray's own mean only that the worker is lost."""

    def __init__(self, job: bytes) -> None:
        self._job = job
        self._worker: RolloutWorker | None = None

    def call(self, calls: list[tuple[str, tuple[Any, ...]]]) -> Any:
        try:
            self._worker = self._worker or RolloutWorker(pickle.loads(self._job))
            return [getattr(self._worker, name)(*arguments) for name, arguments in calls][-1]
        except Exception as error:
            return portable(error)


class RayPool:
    def __init__(self, jobs: Sequence[Job], address: str) -> None:
        self._jobs = list(map(pickle_job, jobs))
        variables = {"RAY_USAGE_STATS_ENABLED": "0"}
        if address == "local":  # Read at import: it keeps Ray on the loopback address.
            variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        with environment(**variables), _keeping_handlers():
            self._ray = require("ray", "Training on Ray", "ray")
            self._connected_here = not self._ray.is_initialized()
            if self._connected_here:
                self._connect(address)
        # No CPU is reserved, so that the survivors of a lost node always find room.
        self._host = self._ray.remote(num_cpus=0)(RemoteWorker)
        self._actors = [self._start(index) for index in range(len(jobs))]
        self._queued: list[tuple[str, tuple[Any, ...]]] = []
        self._latest: dict[str, tuple[Any, ...]] = {}
        self._replaced = 0

    def send(self, method: str, *arguments: Any) -> None:
        self._queued.append((method, arguments))
        self._latest[method] = arguments

    def receive(self) -> list[Any]:
        call = self._queued.pop(0)
        pending = [actor.call.remote([call]) for actor in self._actors]
        return [self._answer(index, reference, call) for index, reference in enumerate(pending)]

    def close(self) -> None:
        closing = [actor.call.remote([("close", ())]) for actor in self._actors]
        self._ray.wait(closing, num_returns=len(closing), timeout=3)
        for actor in self._actors:
            self._ray.kill(actor)
        if self._connected_here:
            self._ray.shutdown()

    def _start(self, index: int) -> Any:
        """Workers are dealt out over the living nodes, in proportion to their CPUs."""
        slots = sorted(
            (cpu / node["Resources"]["CPU"], node["NodeID"])
            for node in self._ray.nodes()
            for cpu in range(math.ceil(node["Resources"].get("CPU", 0)) if node["Alive"] else 0)
        )
        if not slots:
            raise TrainingError("The Ray cluster has no node with a CPU.")
        strategies = self._ray.util.scheduling_strategies
        place = strategies.NodeAffinitySchedulingStrategy(slots[index % len(slots)][1], soft=False)
        return self._host.options(scheduling_strategy=place).remote(self._jobs[index])

    def _answer(self, index: int, reference: Any, call: tuple[str, tuple[Any, ...]]) -> Any:
        """A lost worker's replacement plays the same call, so never with stale weights."""
        for _ in range(MAX_REPLACEMENTS + 1):
            try:
                answer = self._ray.get(reference)
            except self._ray.exceptions.RayError as error:
                lost = error
            else:
                if isinstance(answer, Exception):
                    raise answer
                return answer
            warnings.warn(f"Ray worker {index} was lost, and is being replaced.", stacklevel=2)
            self._replaced += 1
            self._ray.kill(self._actors[index])
            self._actors[index] = self._start(index)
            seed = derive_seed(self._latest["open"][0], "replacement", self._replaced)
            calls = [("open", (seed, None)), ("load", self._latest["load"]), call]
            reference = self._actors[index].call.remote(calls)
        raise TrainingError(f"Ray worker {index} keeps dying: {describe(lost)[:300]}")

    def _connect(self, address: str) -> None:
        local = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        modules = _own_modules()
        try:
            self._ray.init(
                address,
                runtime_env={"py_modules": modules} if modules else None,  # Ray refuses [].
                logging_level="ERROR",
                **(local if address == "local" else {}),
            )
        except (ConnectionError, ValueError) as error:
            raise TrainingError(f"Ray at {address} cannot be reached: {describe(error)}") from error


@contextmanager
def _keeping_handlers() -> Iterator[None]:
    """Ray's own SIGTERM handler would end the process with the run unsaved."""
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    hook = sys.excepthook
    try:
        yield
    finally:
        sys.excepthook = hook
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)


def _own_modules() -> list[str]:
    """The imported modules and packages that are not installed, which other nodes would lack."""
    folders = [*sysconfig.get_paths().values(), *site.getsitepackages(), site.getusersitepackages()]
    installed = [folder for folder in folders if folder != sysconfig.get_path("data")]
    own = []
    for name, module in list(sys.modules.items()):
        spec = vars(module).get("__spec__") if hasattr(module, "__dict__") else None
        if spec is None or "." in name or name != spec.name:
            continue
        for place in spec.submodule_search_locations or (
            [spec.origin] if spec.has_location else []
        ):
            if Path(place).exists() and not any(map(Path(place).is_relative_to, installed)):
                own.append(place)
    return own
