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

from tfreinforce.config import Options, overriding
from tfreinforce.errors import InputError, suggestion
from tfreinforce.fields import names, optional, setting, switch, text, whole
from tfreinforce.system.files import atomic_write
from tfreinforce.training.stop_rules import LIMITS, StopRules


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

    env: str = setting("", text, "The env's id, module:id or module:factory.")
    env_args: dict[str, Any] = setting({}, _table, "Keyword arguments for the env.")
    wrappers: list[dict[str, Any]] = setting(
        [], _wrappers, "Wrappers for the env, innermost first."
    )
    envpool: bool = setting(False, switch, "Train on EnvPool's version of the env.")
    atari: bool = setting(False, switch, "The usual Atari preprocessing; on for a new ALE/ run.")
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
    init_from: str | None = setting(
        None, optional(text), "A run or checkpoint whose weights this run starts from."
    )
    python_objects: tuple[str, ...] = setting(
        (), names, "Written by train(out=): the options that were objects, which TOML cannot hold."
    )


@dataclass(frozen=True)
class RunConfig:
    """All that a run's config.toml holds."""

    settings: RunSettings
    options: Options

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        run, agent = _by_kind(values)
        return cls(RunSettings.of(run), Options.of(agent))

    def as_dict(self) -> dict[str, Any]:
        """Flat, and without the options that are Python objects."""
        values = {"env": self.settings.env, **self.settings.as_dict(), **self.options.as_dict()}
        for name in (*self.settings.python_objects, "extra_loss"):
            values.pop(name, None)
        if not self.settings.python_objects:
            del values["python_objects"]
        return values

    def changed(self, **values: Any) -> Self:
        return self.of(self.as_dict() | values)

    @classmethod
    def for_agent(
        cls, settings: RunSettings, options: Options, env: Mapping[str, Any] | None
    ) -> Self:
        """`env` is the description of the agent's, if it has one."""
        objects = [name for name, value in options.as_dict().items() if not _is_data(value)]
        objects += ["learning_rate"] * ("optimizer" in objects)
        if not (env and _is_toml(env["wrappers"]) and all(map(_is_data, env["args"].values()))):
            env = {"id": "", "args": {}, "wrappers": [], "envpool": False, "atari": False}
        named = {"env": env["id"], "env_args": env["args"]}
        named |= {name: env[name] for name in ("wrappers", "envpool", "atari")}
        return cls(
            RunSettings.of(settings.as_dict() | named | {"python_objects": objects}), options
        )


KINDS = (RunSettings, Options)


def _by_kind(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    check_names(values)
    return [{k: v for k, v in values.items() if k in kind.names()} for kind in KINDS]


def _is_toml(value: Any) -> bool:
    try:
        tomli_w.dumps({"value": value})
    except TypeError:
        return False
    return True


def _is_data(value: Any) -> bool:
    return value is None or _is_toml(value)


def layered(preset: Mapping[str, Any], given: Mapping[str, Any]) -> RunConfig:
    """What the user gave, over as much of the preset as goes with it."""
    run, agent = _by_kind(given)
    given = RunSettings.read(run) | Options.read(agent)
    config = restopped(RunConfig.of(overriding(preset, given)), given)
    steps, decay_steps = config.settings.steps, config.options.decay_steps
    # A decay that lasts the preset's whole budget is stretched to a longer one.
    stretches = isinstance(decay_steps, int) and decay_steps >= preset["steps"]
    if steps and stretches and "decay_steps" not in given:
        config = config.changed(decay_steps=max(steps, preset["decay_steps"]))
    return config if config.options.seed is not None else config.changed(seed=secrets.randbits(31))


def restopped(config: RunConfig, given: Mapping[str, Any]) -> RunConfig:
    """A limit that the user gives replaces the earlier ones, and `steps` the target too."""
    dropped = [*LIMITS] if given.keys() & LIMITS else []
    if "steps" in given:
        dropped.append("target_return")
    return config.changed(**dict.fromkeys(dropped) | dict(given))


def check_names(values: Mapping[str, Any], where: str = "") -> None:
    known = [name for kind in KINDS for name in kind.names()]
    for name, value in values.items():
        if name not in known:
            hint = suggestion(name, known)
            if isinstance(value, dict):
                section = " Options go at the top, under no [section]."
                hint = suggestion(name, ["env_args", "wrappers"]) or section
            raise InputError(f"Unknown option {name!r}{where}.{hint}")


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
    """The settings that a user can type."""
    fields = (field for kind in KINDS for field in dataclasses.fields(kind))
    return [field for field in fields if field.name not in ("extra_loss", "python_objects")]
