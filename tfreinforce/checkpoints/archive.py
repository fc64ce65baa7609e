"""The checkpoint file: a NumPy .npz of arrays and one JSON manifest. See docs/formats.md."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfreinforce.envs.description import describe
from tfreinforce.errors import InputError
from tfreinforce.system import atomic_write

FORMAT = 1
MANIFEST = "manifest.json"


def write_archive(path: Path, manifest: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    if path.exists() and not is_archive(path) and (path.is_dir() or path.stat().st_size):
        raise InputError(f"{path} exists and is not a checkpoint, so it is left as it is.")
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, json.dumps({"checkpoint_format": FORMAT, **manifest}))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            check_format(path, manifest["checkpoint_format"], FORMAT)
            return manifest, {
                name.removesuffix(".npy"): np.load(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
                if name != MANIFEST
            }
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no checkpoint at {path}.") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged, or not a checkpoint ({describe(error)}).") from error


def is_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return b"checkpoint_format" in archive.read(MANIFEST)
    except (OSError, KeyError, zipfile.BadZipFile):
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
    return sorted((run / "checkpoints").glob("step-*.npz"))
