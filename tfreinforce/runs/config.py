"""A run's configuration: its layers (preset, file, command line), and its TOML form."""

import dataclasses
import json
import re
import secrets
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomli_w

from tfreinforce.config import Options, StopRules
from tfreinforce.errors import InputError, suggestion
from tfreinforce.fields import optional, setting, switch, text, whole
from tfreinforce.system import atomic_write


def _table(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ValueError("a table of keyword arguments")
    arguments = {key: None if value == "None" else value for key, value in given.items()}
    try:
        json.dumps(arguments)
        tomli_w.dumps({key: value for key, value in arguments.items() if value is not None})
    except TypeError:
        raise ValueError("numbers, text, true, false, or lists and tables of those") from None
    return arguments


def _wrappers(given: Any) -> list[dict[str, Any]]:
    listed = given if isinstance(given, list | tuple) else [given]
    tables = [{"name": each} if isinstance(each, str) else each for each in listed]
    if not all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in tables):
        raise ValueError('a list of names, or of tables such as {name = "TimeLimit", ...}')
    return tables


@dataclass(frozen=True)
class RunSettings(StopRules):
    """What a run adds to the agent's options."""

    env: str = setting("", text, "The env's id, or module:id.")
    env_args: dict[str, Any] = setting({}, _table, "Keyword arguments for the env.")
    wrappers: list[dict[str, Any]] = setting(
        [], _wrappers, "Wrappers for the env, innermost first."
    )
    envpool: bool = setting(False, switch, "Train on EnvPool's version of the env.")
    workers: int | None = setting(
        None, optional(whole(0)), "Processes that play the envs; one per core, if unset and faster."
    )
    ray: str | None = setting(
        None, optional(text), "Run the workers on Ray: local, or a cluster's address."
    )
    checkpoint_every: int = setting(250_000, whole(1), "Env steps between checkpoints.")
    evaluate_every: int | None = setting(
        None, optional(whole(1)), "Env steps between greedy evaluations; never if unset."
    )
    evaluate_episodes: int = setting(20, whole(1), "Episodes in each of those evaluations.")


@dataclass(frozen=True)
class RunConfig:
    settings: RunSettings
    options: Options

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        check_names(values)
        run, agent = ({k: v for k, v in values.items() if k in kind.names()} for kind in KINDS)
        return cls(RunSettings.of(run), Options.of(agent))

    def as_dict(self) -> dict[str, Any]:
        return {"env": self.settings.env, **self.settings.as_dict(), **self.options.as_dict()}

    def changed(self, **values: Any) -> Self:
        return self.of(self.as_dict() | values)


KINDS = (RunSettings, Options)


def layered(preset: Mapping[str, Any], given: Mapping[str, Any]) -> RunConfig:
    """What the user gave, over as much of the preset as goes with it."""
    values = {**preset, **given}
    # A preset's are dropped if the chosen returns or baseline forbid them.
    unset = {"horizon", "gae_lambda", "value_lambda"}
    if not RunConfig.of({k: v for k, v in values.items() if k not in unset}).options.bootstraps:
        values = {k: v for k, v in values.items() if k in given or k not in unset}
    config = restopped(RunConfig.of(values), given)
    steps, decay_steps = config.settings.steps, config.options.decay_steps
    if steps and decay_steps and "decay_steps" not in given:
        config = config.changed(decay_steps=max(steps, decay_steps))
    return config if config.options.seed is not None else config.changed(seed=secrets.randbits(31))


def restopped(config: RunConfig, given: Mapping[str, Any]) -> RunConfig:
    """A limit that the user gives replaces the earlier ones, and `steps` the target too."""
    limits = {"steps", "episodes", "seconds"}
    dropped = [*limits] if limits & given.keys() else []
    if "steps" in given:
        dropped.append("target_return")
    return config.changed(**dict.fromkeys(dropped) | dict(given))


def check_names(values: Mapping[str, Any], where: str = "") -> None:
    known = [name for kind in KINDS for name in kind.names()]
    for name, value in values.items():
        if name not in known:
            section = " Options go at the top, under no [section]." * isinstance(value, dict)
            raise InputError(f"Unknown option {name!r}{where}.{suggestion(name, known) or section}")


def read_toml(path: Path) -> dict[str, Any]:
    """The file's options. `learning-rate` and `Learning_Rate` both mean `learning_rate`."""
    try:
        source = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(source)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"line (\d+)", str(error))
        line = source.split("\n")[int(found[1]) - 1 if found else -1].strip()
        raise InputError(
            f"{path} is not valid TOML: {error}, in {line!r}. Write name = value, with "
            'text in plain "quotes", true or false in lower case, and numbers like 0.5.'
        ) from None
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in values:
            raise InputError(f"{path} sets {name} twice.")
        values[name] = value
    check_names(values, f" in {path}")
    return values


def write_toml(path: Path, values: Mapping[str, Any]) -> None:
    content = tomli_w.dumps(_spell_none(values))
    with atomic_write(path) as file:
        file.write(content.encode())


def _spell_none(values: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has no None. An option's is "none"; in `env_args`, where that may be text, "None"."""
    spelled = {name: "none" if value is None else value for name, value in values.items()}
    arguments = values.get("env_args", {})
    return spelled | {"env_args": {k: "None" if v is None else v for k, v in arguments.items()}}


def option_fields() -> list[dataclasses.Field[Any]]:
    return [field for kind in KINDS for field in dataclasses.fields(kind)]
