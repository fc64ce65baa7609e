"""What reaches the terminal: one line for an error or a warning, and none of TensorFlow's noise."""

import gc
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from tfreinforce.errors import ReinforceError
from tfreinforce.system import STOP_SIGNALS, silenced, uninterrupted


class OneLineErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if os.getcwd() not in sys.path:  # For module:Id, after all that is installed.
            sys.path.append(os.getcwd())
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        handlers = [signal.signal(number, _interrupt_once) for number in STOP_SIGNALS]
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
                return super().invoke(ctx)
        except KeyboardInterrupt:
            note("Interrupted.")
            ctx.exit(130)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            error.ctx = None  # Leaves out the usage lines.
            raise
        except (ReinforceError, OSError) as error:
            if os.environ.get("TFREINFORCE_TRACEBACK"):
                raise
            raise click.ClickException(str(error)) from error
        finally:
            for number, handler in zip(STOP_SIGNALS, handlers, strict=True):
                if signal.getsignal(number) is _interrupt_once:
                    signal.signal(number, handler)


def was_interrupted() -> bool:
    return signal.getsignal(signal.SIGINT) is _ignore


def _interrupt_once(number: int, frame: object) -> None:
    """Later signals are ignored, so that they cannot spoil the saving that the first begins."""
    for each in STOP_SIGNALS:
        signal.signal(each, _ignore)
    raise KeyboardInterrupt


def _ignore(number: int, frame: object) -> None:
    """Unlike SIG_IGN, this is not inherited by child processes."""


def import_tensorflow() -> None:
    """Its start-up messages are dropped. A failure still raises."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with uninterrupted(), silenced(), _uncollected():
        import_module("tfreinforce.model")
        import_module("tfreinforce.runs.run")
        import_module("tensorflow").config.list_logical_devices()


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
