"""A run's folder: where things go in it, and who may write it."""

import itertools
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from tfreinforce.errors import InputError
from tfreinforce.runs.config import RunConfig, read_toml, write_toml
from tfreinforce.system import atomic_write

LOCK = ".lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics = path / "metrics.csv"
        self.events = path / "tensorboard"
        self.savedmodel = path / "savedmodel"
        self.curve = path / "curve.png"
        self.summary = path / "summary.json"

    def read_config(self) -> RunConfig:
        if not self.config.is_file():
            raise InputError(f"{self.path} is not a run's folder: it has no config.toml.")
        return RunConfig.of(read_toml(self.config))

    def write_config(self, config: RunConfig) -> None:
        write_toml(self.config, config.as_dict())

    def read_summary(self) -> dict[str, Any]:
        return json.loads(self.summary.read_bytes()) if self.summary.is_file() else {}

    def write_summary(self, summary: dict[str, Any]) -> None:
        with atomic_write(self.summary) as file:
            file.write(json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system lets go of the lock if this process is killed."""
        lock = filelock.FileLock(self.path / LOCK)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another process is writing the run in {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def created(self, config: RunConfig) -> Iterator[None]:
        """Claim the folder for a new run, and give it up again if the run is refused at once."""
        self.check_unused()
        self.path.mkdir(parents=True, exist_ok=True)
        with self.locked():
            self.check_unused()
            self.write_config(config)
            try:
                yield
            except InputError:
                if not self.metrics.exists() or self.metrics.read_bytes().count(b"\n") < 2:
                    for entry in self._entries():
                        _remove(entry)
                raise

    def check_unused(self) -> None:
        if self.path.is_file() or (self.path.is_dir() and self._entries()):
            advice = "Choose another --out" + ", or resume it" * self.config.exists()
            raise InputError(f"{self.path} already exists, and is never overwritten. {advice}.")

    def sweep(self) -> None:
        """Remove what a killed process left half written."""
        for pattern in (".*.partial", "checkpoints/.*.partial"):
            for entry in self.path.glob(pattern):
                _remove(entry)

    def _entries(self) -> list[Path]:
        return [x for x in self.path.iterdir() if x.name != LOCK and not x.match(".*.partial")]


def default_folder(env: str, prefix: str = "") -> Path:
    return Path("runs", prefix + re.sub(r"[^\w.-]+", "-", env.rpartition(":")[2]))


def unused_folder(env: str) -> Path:
    first = default_folder(env)
    others = (first.with_name(f"{first.name}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([first], others) if not path.exists())


def _remove(entry: Path) -> None:
    if entry.is_dir():
        shutil.rmtree(entry)
    else:
        entry.unlink()
