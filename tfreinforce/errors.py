"""The errors that the package raises on purpose, and the wording they share."""

import difflib
import pkgutil
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any


class ReinforceError(Exception):
    """An error whose message names its cause, so that the command shows it without a traceback."""


class InputError(ReinforceError, ValueError):
    """An argument, option or file was refused, and nothing was changed."""


class TrainingError(ReinforceError, RuntimeError):
    """Training or acting cannot go on: an env raised, say, or a worker died."""


class NotFiniteError(TrainingError):
    """A weight, a gradient or a network's output is NaN or infinite."""


class DivergedError(NotFiniteError):
    """The policy's own weights or outputs are not finite, so it is of no further use."""


class ExportError(ReinforceError, RuntimeError):
    """A policy could not be converted, or its export does not act as it does."""


class MissingExtraError(ReinforceError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, needed_by: str, extra: str) -> None:
        # Box2D is built from source, and an isolated build would not find pip's swig.
        how = "swig && pip install --no-build-isolation " if extra == "box2d" else ""
        super().__init__(
            f"{needed_by} needs the '{extra}' extra: in tfreinforce's folder, "
            f'run pip install {how}".[{extra}]"'
        )


class DamagedFileError(InputError):
    """A stored file cannot be read."""


def require(module: str, needed_by: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(needed_by, extra) from error


def resolve(name: str) -> Any:
    """Import the object that "module:name" stands for, or say why that failed."""
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"Importing {name} failed: {describe(error)}") from error


def describe(error: BaseException) -> str:
    """Another library's error, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def suggestion(wrong: object, known: Iterable[str]) -> str:
    """A sentence to append that names the nearest of `known`; empty if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(str(wrong).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
