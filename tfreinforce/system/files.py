"""Files that are either whole or absent."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    """Put a file's content, or a folder's list of names, on disk."""
    with suppress(OSError):  # Not every system can, for a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def plain_path(folder: Path) -> Iterator[str]:
    """A name for the folder that TensorFlow will not take for a pattern, as it does "run [2]"."""
    if set(str(folder.resolve())).isdisjoint("[]*?%"):
        yield str(folder.resolve())
        return
    with tempfile.TemporaryDirectory() as temporary:
        Path(temporary, "link").symlink_to(folder.resolve(), target_is_directory=True)
        yield str(Path(temporary, "link"))
