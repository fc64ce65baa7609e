"""The JSON that each export carries: its spaces, env, options, and the names of its tensors."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from tfreinforce.checkpoints.archive import check_format
from tfreinforce.config import POINTER
from tfreinforce.envs.atari import PREPROCESSING
from tfreinforce.envs.description import gymnasium_wrapper, is_gymnasiums
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Layout
from tfreinforce.spaces.leaves import Leaf
from tfreinforce.spaces.serialization import space_from_json

FORMAT = 3
FORMATS = ("savedmodel", "tflite", "onnx")
LOG_PROB = "log_prob"  # An output of the signatures that sample, from format 3 on.
FILE_NAME = "tfreinforce.json"
IN_SAVEDMODEL = Path("assets.extra", FILE_NAME)
PORTABLE_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")


class Manifest:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.interface = Interface(
            space_from_json(fields["observation_space"]),
            space_from_json(fields["action_space"]),
            fields["state_size"],
            points=fields["options"].get("network") == POINTER,
        )
        self.observations: dict[str, np.dtype] = _dtypes(fields["observations"])
        self.actions: dict[str, np.dtype] = _dtypes(fields["actions"])
        self.needs_mask = self.interface.needs_mask = fields["needs_mask"]
        # Whether the greedy signature takes a mask. A Dict observation may carry it instead.
        self.mask_input = self.needs_mask and not self.interface.mask_leaves
        self.outputs = [*self.actions, *(["next_state"] if fields["state_size"] else [])]

    @classmethod
    def of(cls, description: dict[str, Any], interface: Interface) -> Manifest:
        return cls(
            {
                "export_format": FORMAT,
                "observations": _tensors(interface.observations),
                "actions": _tensors(interface.actions),
                "state_size": interface.state_size,
                **description,
                "env": _public_env(description["env"]),
                "preprocessing": PREPROCESSING if (description["env"] or {}).get("atari") else None,
                "options": _public_options(description["options"]),
            }
        )

    def to_json(self) -> str:
        return json.dumps(self.fields, indent=1)


def format_of(path: Path) -> str | None:
    """Which format the path looks like, by its content."""
    if path.is_dir():
        return "savedmodel" if (path / IN_SAVEDMODEL).is_file() else None
    content = path.read_bytes() if path.is_file() else b""
    if FILE_NAME.encode() not in content:
        return None
    return "tflite" if content[4:8] == b"TFL3" else "onnx" if content[:1] == b"\x08" else None


def read_manifest(path: Path, text: str | bytes) -> Manifest:
    fields = json.loads(text)
    check_format(path, fields["export_format"], FORMAT)
    if fields["export_format"] == 1 and fields["env"]:  # It held all of the env's arguments.
        fields["env"]["withheld"] = []
    return Manifest(fields)


def _public_env(env: dict[str, Any] | None) -> dict[str, Any] | None:
    """An export travels, and an env's arguments may be keys or paths. So it keeps only the
    numbers given to Gymnasium's own envs and wrappers, and the names of the other arguments."""
    if env is None:
        return None
    for wrapper in env["wrappers"]:
        arguments = [value for name, value in wrapper.items() if name != "name"]
        if arguments and not (gymnasium_wrapper(wrapper["name"]) and _are_numbers(arguments)):
            return None
    own, args = is_gymnasiums(env["id"]) or env.get("atari"), env["args"]
    kept = {k: v for k, v in args.items() if (own or k == "max_episode_steps") and _are_numbers(v)}
    withheld = sorted(args.keys() - kept.keys() - {"render_mode"})
    return env | {"args": kept, "envpool": False, "withheld": withheld}


def _are_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_are_numbers, value))
    return value is None or isinstance(value, int | float)


def _public_options(options: dict[str, Any]) -> dict[str, Any]:
    """A Keras object's config can hold code, paths and data. Its class says enough."""
    return {
        name: {"class_name": value["class_name"]} if isinstance(value, dict) else value
        for name, value in options.items()
    }


def _tensors(layout: Layout) -> list[dict[str, Any]]:
    """Signatures need unique lower-case ASCII names, which Dict keys are not."""
    tensors: dict[str, Leaf] = {}
    for leaf in layout.leaves:
        words = re.findall("[a-z0-9]+", " ".join(map(str, (layout.role, *leaf.path))).lower())
        name = "_".join(words)
        while name in tensors or name.endswith("_probabilities"):
            name += f"_{len(tensors)}"
        tensors[name] = leaf
    return [
        {
            "name": name,
            "path": list(leaf.path),
            "dtype": str(leaf.native if leaf.native.name in PORTABLE_DTYPES else leaf.dtype),
        }
        for name, leaf in tensors.items()
    ]


def _dtypes(tensors: list[dict[str, Any]]) -> dict[str, np.dtype]:
    return {tensor["name"]: np.dtype(tensor["dtype"]) for tensor in tensors}
