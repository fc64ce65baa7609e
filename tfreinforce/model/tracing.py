"""Which of several equal forms a network's graph takes. They differ only in speed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Form(NamedTuple):
    chunks: int = 1  # That a batch of images is split into.
    packed: bool = False  # Whether a recurrent policy's segments share rows.
    unfolded: bool = False  # Whether the built-in convolutions are matrix products.

    @contextmanager
    def traced(self) -> Iterator[None]:
        """Give this form to the graph that is traced within the block."""
        token = _form.set(self)
        try:
            yield
        finally:
            _form.reset(token)


_form: ContextVar[Form | None] = ContextVar("form", default=None)


def current_form() -> Form:
    return _form.get() or Form()
