"""The checkpoint file: a tree of plain data, as a NumPy .npz with a manifest. See docs/formats.md.

Imports without TensorFlow.
"""

import hashlib
import io
import json
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfreinforce.checkpoints.migrations import MIGRATIONS, State
from tfreinforce.errors import DamagedFileError, InputError, describe
from tfreinforce.system.files import atomic_write

FORMAT = 4
MANIFEST = "manifest.json"
ARRAY = "$array"  # In the manifest, {ARRAY: name} stands for the member name.npy.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError),
    *(LookupError, TypeError, ValueError),
)


class Checkpoint(NamedTuple):
    state: State  # In the present format.
    digest: str  # Tells this checkpoint from any other.
    path: Path


def write_checkpoint(path: Path, state: State) -> str:
    """Returns its digest."""
    if path.exists() and not is_checkpoint(path) and (path.is_dir() or path.stat().st_size):
        raise InputError(f"{path} exists and is not a checkpoint, so it is left as it is.")
    arrays: dict[str, np.ndarray] = {}
    manifest = json.dumps({"checkpoint_format": FORMAT, **_without_arrays(state, "", arrays)})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, manifest)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return _digest(manifest.encode())


def read_checkpoint(path: Path) -> Checkpoint:
    """`path` is a checkpoint, or a run's folder, for its newest that is whole."""
    if not path.is_dir():
        return _read(path)
    found = checkpoints_in(path.parent if path.name == "checkpoints" else path)
    if not found:
        raise InputError(f"{path} has no checkpoints, so it is not a run to go on from.")
    for newer in reversed(found[1:]):
        try:
            return _read(newer)
        except DamagedFileError:
            warnings.warn(f"{newer} is damaged, so the one before it is used.", stacklevel=1)
    return _read(found[0])


def is_checkpoint(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return b"checkpoint_format" in archive.read(MANIFEST)
    except (OSError, *DAMAGE):
        return False


def check_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(
            f"{path} has format {found}, and this version reads up to {newest}: "
            "upgrade tfreinforce."
        )


def checkpoint_path(run: Path, steps: int) -> Path:
    return run / "checkpoints" / f"step-{steps:012d}.npz"


def checkpoints_in(run: Path) -> list[Path]:
    """Oldest first."""
    return sorted((run / "checkpoints").glob(f"step-{'[0-9]' * 12}.npz"))


def _read(path: Path) -> Checkpoint:
    try:
        with zipfile.ZipFile(path) as archive:
            text = archive.read(MANIFEST)
            manifest = json.loads(text)
            check_format(path, found := manifest["checkpoint_format"], FORMAT)
            arrays = {
                name.removesuffix(".npy"): np.load(
                    io.BytesIO(archive.read(name)), allow_pickle=False
                )
                for name in archive.namelist()
                if name != MANIFEST
            }
        state = _with_arrays(manifest, arrays)
        for version in range(found, FORMAT):
            state = MIGRATIONS[version](state, arrays)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no checkpoint at {path}.") from None
    except (*DAMAGE, OSError) as error:
        if isinstance(error, PermissionError):
            raise
        raise DamagedFileError(
            f"{path} is damaged, or not a checkpoint ({describe(error)})."
        ) from error
    return Checkpoint(state, _digest(text), path)


def _without_arrays(node: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, np.ndarray | np.generic):
        arrays[name[1:]] = np.asarray(node)
        return {ARRAY: name[1:]}
    if isinstance(node, dict):
        return {key: _without_arrays(x, f"{name}/{key}", arrays) for key, x in node.items()}
    if isinstance(node, list | tuple):
        return [_without_arrays(x, f"{name}/{index}", arrays) for index, x in enumerate(node)]
    return node


def _with_arrays(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, dict):
        if node.keys() == {ARRAY}:
            return arrays[node[ARRAY]]
        return {key: _with_arrays(x, arrays) for key, x in node.items()}
    return [_with_arrays(x, arrays) for x in node] if isinstance(node, list) else node


def _digest(manifest: bytes) -> str:
    return hashlib.sha256(manifest).hexdigest()[:16]
