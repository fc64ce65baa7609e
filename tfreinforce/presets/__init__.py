"""Tuned settings as data: `general.toml` for any env, and at most one more file on top."""

import tomllib
from importlib.resources import files
from typing import Any


def preset_names() -> list[str]:
    names = (entry.name for entry in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name[0].isupper())


def load_preset(env_id: str | None, tabular: bool = False) -> dict[str, Any]:
    """`tabular` says that the env's observations and actions are all discrete."""
    names = ["general"]
    if env_id in preset_names():
        names.append(env_id)
    elif tabular:
        names.append("tabular")
    values: dict[str, Any] = {}
    for name in names:
        values |= tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text("utf-8"))
    return values
