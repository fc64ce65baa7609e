"""Command-line options, made from the settings' own declarations."""

import ast
import dataclasses
import json
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from tfreinforce import workflows

PATH = click.Path(path_type=Path)
Command = Callable[..., Any]


def _read_env_args(context: object, parameter: object, pairs: tuple[str, ...]) -> dict[str, Any]:
    arguments = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise click.BadParameter(f"expected KEY=VALUE, got {pair!r}.")
        arguments[key.strip()] = _literal(value)
    return arguments


def _literal(text: str) -> Any:
    """A TOML or Python literal; anything else is text."""
    if text.strip().lower() in ("true", "false"):  # As text, FALSE would be true.
        return text.strip().lower() == "true"
    with suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"value = {text}")["value"]
        return text if hasattr(value, "isoformat") else value
    with suppress(ValueError, SyntaxError, TypeError):
        # Through JSON, so that a tuple is the list that it will be when the run is resumed.
        return json.loads(json.dumps(ast.literal_eval(text.strip())))
    return text


env_arguments = click.option(
    "--env-arg",
    "env_args",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_read_env_args,
    help="A keyword argument for the env, such as is_slippery=false. Repeatable.",
)


def env_options(command: Command) -> Command:
    help = "The env's id, module:id or module:factory, if PATH names none or another."
    return click.option("--env", help=help)(env_arguments(command))


def setting_options(*names: str) -> Callable[[Command], Command]:
    """An option for each named setting, or for all. Those not given arrive as None."""

    def decorate(command: Command) -> Command:
        for field in reversed(workflows.option_fields()):
            if field.name in names or not (names or field.name in ("env", "env_args", "wrappers")):
                command = _option(field)(command)
        return command

    return decorate


def configuration_options(command: Command) -> Command:
    """All that `given_values` takes."""
    for decorate in (
        setting_options(),
        click.option("--wrapper", "wrappers", multiple=True, help="A wrapper's name. Repeatable."),
        env_arguments,
        click.option("--no-preset", is_flag=True, help="Ignore the settings tuned for this env."),
        click.option("--config", type=PATH, help="A TOML file of options; these override it."),
        click.argument("env", required=False),
    ):
        command = decorate(command)
    return command


def given_values(config: Path | None, env_args: dict[str, Any], **typed: Any) -> dict[str, Any]:
    """The file's options, with those typed over them."""
    values = workflows.read_config(config) if config else {}
    if env_args and isinstance(values.get("env_args", {}), dict):
        values["env_args"] = values.get("env_args", {}) | env_args
    return values | {name: value for name, value in typed.items() if value not in (None, ())}


def _option(field: dataclasses.Field[Any]) -> Callable[[Command], Command]:
    flag, help = field.name.replace("_", "-"), field.metadata["help"]
    if field.type is bool:
        return click.option(f"--{flag}/--no-{flag}", default=None, help=help)
    if field.type == tuple[str, ...]:
        return click.option(f"--{flag}", metavar="NAME", multiple=True, help=f"{help} Repeatable.")
    return click.option(f"--{flag}", metavar="VALUE", help=help)
