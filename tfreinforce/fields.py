"""Dataclass fields that carry their own help and checks, so that one declaration serves
Python, the command line and TOML."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Self

from tfreinforce.errors import InputError, suggestion

# Takes a value as typed (text included) and returns it in its proper type. Otherwise it raises
# ValueError with a phrase for what was expected.
Reader = Callable[[Any], Any]


def setting(default: Any, read: Reader, help: str) -> Any:
    return dataclasses.field(default_factory=lambda: default, metadata={"read": read, "help": help})


def read_value(name: str, given: Any, read: Reader) -> Any:
    try:
        return read(given)
    except (ValueError, TypeError, OverflowError) as expected:
        hint = "".join(expected.args[1:])
        raise InputError(f"{name} must be {expected.args[0]}, got {given!r}.{hint}") from None


@dataclasses.dataclass(frozen=True)
class Checked:
    """Settings that are read and checked as they are made."""

    def __post_init__(self) -> None:
        for name, value in self.read(self.as_dict()).items():
            object.__setattr__(self, name, value)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """These values alone, each checked and in its proper type."""
        readers = {field.name: field.metadata["read"] for field in dataclasses.fields(cls)}
        checked = {}
        for name, given in values.items():
            if name not in readers:
                raise InputError(f"Unknown option {name!r}.{suggestion(name, readers)}")
            checked[name] = read_value(name, given, readers[name])
        return checked

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        return cls(**cls.read(values))

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names()}


def number(low: float = -math.inf, high: float = math.inf, *, whole: bool = False) -> Reader:
    expected = "a whole number" if whole else "a number"
    if math.isfinite(low):
        expected += f" from {low:g} to {high:g}" if math.isfinite(high) else f" of at least {low:g}"

    def read(given: Any) -> float:
        try:
            value = float(given)
        except ValueError, TypeError:
            raise ValueError(expected) from None
        fits = math.isfinite(value) and low <= value <= high and not isinstance(given, bool)
        if not fits or (whole and not value.is_integer()):
            raise ValueError(expected)
        if whole:  # Not through the float where the digits are exact: seeds can be long.
            exact = isinstance(given, numbers.Integral) or str(given).isdigit()
            return int(given if exact else value)
        return value

    return read


def whole(low: float, high: float = math.inf) -> Reader:
    return number(low, high, whole=True)


def optional(read: Reader) -> Reader:
    """TOML and the command line have no None, so the word "none" stands for it."""
    return lambda given: None if given is None or str(given).lower() == "none" else read(given)


def one_of(*choices: str) -> Reader:
    def read(given: Any) -> str:
        if (word := str(given).lower()) not in choices:
            raise ValueError(f"one of {', '.join(choices)}", suggestion(given, choices))
        return word

    return read


def switch(given: Any) -> bool:
    return bool(one_of("true", "false")(given) == "true")


def text(given: Any) -> str:
    if not isinstance(given, str):
        raise ValueError("text")
    return given


def sizes(given: Any) -> tuple[int, ...]:
    parts = given.strip("[]()").replace(",", " ").split() if isinstance(given, str) else given
    try:
        return tuple(map(whole(1), [parts] if isinstance(parts, int) else parts))
    except ValueError, TypeError:
        raise ValueError("a list of positive whole numbers, such as 64,64") from None


def names(given: Any) -> tuple[str, ...]:
    """A list of names. As text, commas part them."""
    parts = [] if given is None else [given] if isinstance(given, str) else given
    try:
        found = [name.strip() for part in parts for name in text(part).split(",")]
    except ValueError, TypeError:
        raise ValueError("a list of names") from None
    return tuple(dict.fromkeys(filter(None, found)))


def function(given: Any) -> Any:
    if not callable(given):
        raise ValueError("a function")
    return given


def or_word(word: str, read: Reader) -> Reader:
    def either(given: Any) -> Any:
        try:
            return word if str(given).lower() == word else read(given)
        except ValueError as expected:
            raise ValueError(f'{expected.args[0]}, or "{word}"') from None

    return either


def or_object(read: Reader) -> Reader:
    """Let a Keras object or a factory through; the layer that uses it checks it."""
    return lambda given: given if callable(given) or hasattr(given, "get_config") else read(given)
