"""Writes an export beside its place, checks it, and only then puts it there."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfreinforce.checkpoints.description import describe_agent
from tfreinforce.config import Options
from tfreinforce.deploy.manifest import FORMATS, IN_SAVEDMODEL, Manifest, format_of
from tfreinforce.deploy.runtimes import RUNTIMES
from tfreinforce.deploy.signatures import Signatures
from tfreinforce.deploy.verification import verify
from tfreinforce.deploy.writers import WRITERS
from tfreinforce.envs.sources import check_exportable
from tfreinforce.errors import ExportError, InputError, ReinforceError, describe, suggestion
from tfreinforce.model.policy import Policy
from tfreinforce.spaces.layout import Arrays
from tfreinforce.system.files import sync
from tfreinforce.system.process import claim_tensorflow, converting_quietly
from tfreinforce.system.signals import uninterrupted
from tfreinforce.training.trainer import Trainer


def export_policy(
    trainer: Trainer,
    options: Options,
    path: Path,
    kind: str | None = None,
    weights: Arrays | None = None,
) -> Path:
    """Export the policy with these weights, or with its present ones."""
    suffix = path.suffix[1:].lower()
    kind = kind.lower() if kind else suffix if suffix in FORMATS else "savedmodel"
    if kind not in FORMATS:
        known = ", ".join(FORMATS)
        raise InputError(f"format must be one of {known}, got {kind!r}.{suggestion(kind, FORMATS)}")
    claim_tensorflow()
    learner, env = trainer.learner, trainer.task.describe()
    check_exportable(env["normalizes_outside"])
    place, policy = path.resolve(), learner.policy
    _check_replaceable(place, kind)
    weights = weights or learner.weights.get()
    description = describe_agent(learner, options) | {"env": env["env"]}
    manifest = Manifest.of(description, policy.interface)
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f".{place.name}.", place.parent) as staging:
        new = Path(staging, "new")
        try:
            # On the CPU, as the agent acts: a GPU's TF32 products are less exact than the check.
            with converting_quietly(), tf.device("/CPU:0"):
                WRITERS[kind](Signatures(policy, weights, manifest), manifest, new)
                masked = manifest.needs_mask or bool(policy.interface.mask_leaves)
                verify(RUNTIMES[kind](new), trainer.engine.fixed_at(weights), policy, masked)
        except Exception as error:
            raise _explained(error, kind, policy) from error
        with uninterrupted():
            _swap(new, place, Path(staging, "old"))
    return path


def _explained(error: Exception, kind: str, policy: Policy) -> Any:
    is_ours = isinstance(error, ReinforceError | OSError)
    unusual = sorted(policy.body.precisions() - {"float32"})
    if unusual and (isinstance(error, ExportError) or not is_ours):
        return ExportError(
            f"Export as {kind} failed, since the network computes in {unusual[0]}. Export a "
            "SavedModel, or load the agent with a float32 precision copy as its network=."
        )
    return error if is_ours else ExportError(f"Export as {kind} failed: {describe(error)[:400]}")


def _check_replaceable(path: Path, kind: str) -> None:
    if path.is_dir():
        is_empty = all(entry.name == ".DS_Store" for entry in path.iterdir())
        if kind == "savedmodel" and (is_empty or (path / IN_SAVEDMODEL).exists()):
            return
    elif not path.exists() or (
        kind != "savedmodel" and (format_of(path) or not path.stat().st_size)
    ):
        return
    raise InputError(f"{path} holds something other than a {kind} export, so it is left as it is.")


def _swap(new: Path, place: Path, aside: Path) -> None:
    if place.is_dir():
        _keep_other_files(place, new)
    for entry in (*new.rglob("*"), new):
        sync(entry)
    if place.is_dir():
        place.rename(aside)
    try:
        new.replace(place)
    except OSError:
        if aside.exists():
            aside.rename(place)
        raise
    sync(place.parent)


def _keep_other_files(old: Path, new: Path) -> None:
    """Such as TensorFlow Serving's warm-up requests."""
    for entry in old.iterdir():
        twin = new / entry.name
        if entry.is_dir() and not entry.is_symlink():
            twin.mkdir(exist_ok=True)
            _keep_other_files(entry, twin)
        elif not twin.exists():
            shutil.copy2(entry, twin, follow_symlinks=False)
