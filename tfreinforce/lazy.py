"""Names that are imported on first use: workers, `--help` and TFLite policies must start
without TensorFlow."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def lazy_attributes(package: str, by_module: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """A `__getattr__` for the package."""
    modules = {name: module for module, names in by_module.items() for name in names}

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"tfreinforce.{modules[name]}"), name)

    return get
