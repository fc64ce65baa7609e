"""A run's folder: where things go in it, and who may write it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from tfreinforce.checkpoints.migrations import with_plain_encoder, with_plain_networks
from tfreinforce.errors import InputError
from tfreinforce.runs.config import RunConfig, read_toml, write_toml

LOCK = ".lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics = path / "metrics.csv"
        self.events = path / "tensorboard"
        self.checkpoints = path / "checkpoints"
        self.savedmodel = path / "savedmodel"
        self.curve = path / "curve.png"
        self.summary = path / "summary.json"

    @classmethod
    def around(cls, path: Path) -> RunFolder | None:
        """The run that this is, or whose own export or checkpoint this is."""
        path = path.resolve()
        if path.parent.name == "checkpoints":
            path = path.parent
        if path.name in ("checkpoints", "savedmodel"):
            path = path.parent
        return cls(path) if cls(path).config.is_file() else None

    def read_config(self) -> RunConfig:
        if not self.config.is_file():
            raise InputError(f"{self.path} is not a run's folder: it has no config.toml.")
        values = read_toml(self.config)
        if self.has_begun() and not values.keys() & {"activation", "layer_norm"}:
            values = with_plain_networks(values)  # It is older than those options.
        return RunConfig.of(with_plain_encoder(values) if self.has_begun() else values)

    def write_config(self, config: RunConfig) -> None:
        write_toml(self.config, config.as_dict())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system lets go of the lock if this process is killed."""
        if self.path.exists() and not self.path.is_dir():
            raise self.in_use()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / LOCK)
        had_lock_file = (self.path / LOCK).exists()
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another process is writing the run in {self.path}.") from None
        try:
            yield
        except InputError:
            if not had_lock_file:  # A refusal leaves no trace.
                with suppress(OSError):
                    (self.path / LOCK).unlink()
            raise
        finally:
            lock.release()

    def is_unused(self) -> bool:
        return not self.path.exists() or (self.path.is_dir() and not self._entries())

    def has_begun(self) -> bool:
        """Whether it holds any work, rather than a config at most."""
        work = (self.metrics, self.savedmodel, self.summary, *self.checkpoints.glob("step-*"))
        return any(entry.exists() for entry in work)

    def in_use(self) -> InputError:
        is_run = self.config.exists() or any(self.path.glob("seed-*/config.toml"))
        advice = "Choose another folder" + ", or resume that run" * is_run
        return InputError(f"{self.path} already exists, and is never overwritten. {advice}.")

    def sweep(self) -> None:
        """Remove what a killed process left half written."""
        for pattern in (".*.partial", "checkpoints/.*.partial"):
            for entry in self.path.glob(pattern):
                _remove(entry)

    def undo_start(self) -> None:
        """Remove all but the config, of a run that was refused before its first update."""
        for entry in (self.checkpoints, self.metrics, self.events):
            if entry.exists():
                _remove(entry)

    def remove_if_unbegun(self) -> None:
        if not self.has_begun():
            for name in (self.config.name, LOCK):
                (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                self.path.rmdir()

    def _entries(self) -> list[Path]:
        entries = (x for x in self.path.iterdir() if x.name not in (LOCK, ".DS_Store"))
        return [entry for entry in entries if not entry.match(".*.partial")]


def set_aside(damaged: Path) -> Path:
    """Rename a damaged file or folder, so that the run goes on and nothing is deleted."""
    aside = damaged.with_name(f"{damaged.name}.damaged")
    while aside.exists():
        aside = aside.with_name(f"{aside.name}~")
    return damaged.rename(aside)


def _remove(entry: Path) -> None:
    if entry.is_dir():
        shutil.rmtree(entry)
    else:
        entry.unlink()
