"""Writes an export beside its place, checks it, and only then puts it there."""

import tempfile
from pathlib import Path

from tfreinforce.checkpoints.description import describe_agent
from tfreinforce.deploy.manifest import FORMATS, Manifest, format_of
from tfreinforce.deploy.runtimes import RUNTIMES
from tfreinforce.deploy.signatures import Signatures
from tfreinforce.deploy.verification import verify
from tfreinforce.deploy.writers import WRITERS
from tfreinforce.envs.description import describe
from tfreinforce.envs.sources import check_exportable
from tfreinforce.errors import ExportError, InputError, ReinforceError, suggestion
from tfreinforce.model.compiling import quiet_converter
from tfreinforce.system import uninterrupted
from tfreinforce.training.state import AgentState

SAVEDMODEL_ENTRIES = {"saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra"}


def export_policy(state: AgentState, path: Path, kind: str | None = None) -> Path:
    suffix = path.suffix[1:].lower()
    kind = kind.lower() if kind else suffix if suffix in FORMATS else "savedmodel"
    if kind not in FORMATS:
        known = ", ".join(FORMATS)
        raise InputError(f"format must be one of {known}, got {kind!r}.{suggestion(kind, FORMATS)}")
    check_exportable(state.normalizes_outside)
    place = path.resolve()
    _check_replaceable(place, kind)
    policy, weights = state.learner.policy, state.learner.weights.get()
    manifest = Manifest.of(describe_agent(state), state.interface)
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f".{place.name}.", place.parent) as staging:
        new = Path(staging, "new")
        try:
            with quiet_converter():
                WRITERS[kind](Signatures(policy, weights, manifest), manifest, new)
                masked = manifest.needs_mask or bool(state.interface.mask_leaves)
                verify(RUNTIMES[kind](new), state.engine, policy, masked)
        except (ReinforceError, OSError):
            raise
        except Exception as error:
            raise ExportError(f"Export as {kind} failed: {describe(error)[:400]}") from error
        with uninterrupted():
            _swap(new, place, Path(staging, "old"))
    return path


def _check_replaceable(path: Path, kind: str) -> None:
    if path.is_dir():
        entries = {entry.name for entry in path.iterdir()} - {".DS_Store"}
        ours = format_of(path) and entries <= SAVEDMODEL_ENTRIES
        if kind == "savedmodel" and (ours or not entries):
            return
    elif not path.exists() or (
        kind != "savedmodel" and (format_of(path) or not path.stat().st_size)
    ):
        return
    raise InputError(f"{path} holds something other than a {kind} export, so it is left as it is.")


def _swap(new: Path, place: Path, aside: Path) -> None:
    if place.is_dir():
        place.rename(aside)
    try:
        new.replace(place)
    except OSError:
        if aside.exists():
            aside.rename(place)
        raise
