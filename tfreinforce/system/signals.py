"""Ctrl-C, and the signals that ask a process to end."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Give these signals a handler for the length of the block.

    One that is handled outside Python is left as it is, and so is SIGHUP under `nohup`.
    """
    previous = {}
    if threading.current_thread() is threading.main_thread():  # Signals reach no other.
        for number in numbers:
            earlier = signal.getsignal(number)
            is_nohup = earlier == signal.SIG_IGN and number == getattr(signal, "SIGHUP", None)
            if earlier is not None and not is_nohup:
                previous[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold the stop signals back until the block is done. It must run no env, which may hang."""
    held: list[int] = []
    try:
        with handling(STOP_SIGNALS, lambda number, _: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def unwinding_before_exit() -> Iterator[None]:
    """A signal that would end the process at once first interrupts the block, as Ctrl-C does."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    fatal = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    try:
        with handling(fatal, interrupt):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
