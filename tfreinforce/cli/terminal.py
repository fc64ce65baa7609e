"""What reaches the terminal: one line for an error or a warning, and none of TensorFlow's noise."""

import gc
import io
import os
import shlex
import signal
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import click

from tfreinforce import ReinforceError
from tfreinforce.system.process import environment, native_logs_hidden
from tfreinforce.system.signals import STOP_SIGNALS, handling, uninterrupted

GRACE_SECONDS = 2
# Keras and TensorFlow import these where they are installed, for audio, pictures and tables.
UNUSED_BY_KERAS = ("cv2", "matplotlib", "pandas", "scipy")


class OneLineErrors(click.Group):
    def main(self, *arguments: Any, **keywords: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):  # A console may lack a letter of a path.
            if isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
                stream.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **keywords)

    def invoke(self, ctx: click.Context) -> Any:
        if os.getcwd() not in sys.path:  # For module:Id, after all that is installed.
            sys.path.append(os.getcwd())
        quiet = {"PYGAME_HIDE_SUPPORT_PROMPT": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
        quiet = {name: os.environ.get(name, value) for name, value in quiet.items()}
        interrupt = Interrupt()
        with environment(**quiet), handling(STOP_SIGNALS, interrupt), _warnings_as_lines():
            try:
                return super().invoke(ctx)
            except click.exceptions.NoArgsIsHelpError:
                raise
            except click.UsageError as error:
                error.ctx = None  # Leaves out the usage lines.
                raise
            except (KeyboardInterrupt, ReinforceError, OSError) as error:
                if isinstance(error, KeyboardInterrupt) or interrupt.number:
                    with suppress(OSError):  # The terminal may be gone.
                        note("Interrupted.")
                    ctx.exit(128 + (interrupt.number or signal.SIGINT))
                if os.environ.get("TFREINFORCE_TRACEBACK") or isinstance(error, BrokenPipeError):
                    raise
                raise click.ClickException(str(error)) from error


class Interrupt:
    """Turns each stop signal into Ctrl-C. One soon after another is dropped, so that it cannot
    spoil the saving that the first begins; a later one gets past an env that hangs."""

    def __init__(self) -> None:
        self.number, self._time = 0, -float("inf")

    def __call__(self, number: int, frame: object) -> None:
        if time.monotonic() - self._time > GRACE_SECONDS:
            self.number, self._time = self.number or number, time.monotonic()
            raise KeyboardInterrupt


@contextmanager
def _warnings_as_lines() -> Iterator[None]:
    said: set[str] = set()

    def say(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            note(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = say
        yield


def import_tensorflow(distributions: bool = True) -> None:
    """Its start-up messages are dropped, but a failure raises. Acting needs no `distributions`."""
    with uninterrupted(), native_logs_hidden(), _uncollected(), _as_if_absent(UNUSED_BY_KERAS):
        import_module("tfreinforce").ReinforceAgent  # noqa: B018 (it is imported on first use)
        import_module("tensorflow").config.list_logical_devices()
        if distributions:
            dir(import_module("tensorflow_probability").distributions)


@contextmanager
def _as_if_absent(packages: Iterable[str]) -> Iterator[None]:
    hidden: dict[str, Any] = {name: None for name in packages if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def _uncollected() -> Iterator[None]:
    """Keep the garbage collector off TensorFlow's modules, which live as long as the process.
    Searching them as they load, while tracing and at exit takes longer than a short run."""
    first = "tensorflow" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if first:
            gc.freeze()
        gc.enable()


def note(message: str) -> None:
    click.echo(message, err=True)


def command_line(*words: object) -> str:
    return shlex.join(["tfreinforce", *map(str, words)])
