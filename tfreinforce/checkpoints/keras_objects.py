"""A user's network, optimiser or schedule as JSON, and back without running code that it names."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras

from tfreinforce.errors import InputError, describe
from tfreinforce.model.networks.custom import layers_of
from tfreinforce.model.networks.inputs import one_or_all

_PLAIN_DATA = re.compile(r"__(tuple|keras_tensor|numpy|tensor|slice|ellipsis|bytes)__")
_KERAS_CLASS = re.compile(
    r"keras\.(Sequential|Model|(dtype_policies\.)?(Float)?DTypePolicy|src\.models\.functional\.Functional"
    r"|(layers|initializers|regularizers|constraints|optimizers(\.schedules)?|src\.(ops|activations)\.\w+)"
    r"\.[A-Z]\w*)"
)
# Keras's own classes that call a function, or read a file, named in their config.
_RUNS_CODE = re.compile(r"Lambda|TFSM|Torch|Jax|Flax|Lookup|TextVectorization")
_ACTIVATIONS = {name for name in dir(keras.activations) if name[0] != "_"}
_ACTIVATIONS -= {"get", "serialize", "deserialize"}


def to_json(keras_object: Any) -> dict[str, Any]:
    """An object that has no config is stored by name, for the user to pass in again."""
    try:
        config = keras.saving.serialize_keras_object(keras_object)
        return dict(json.loads(json.dumps(config)))
    except Exception:
        return {"class_name": type(keras_object).__name__}


def from_json(config: dict[str, Any], option: str, custom_objects: Mapping[str, Any]) -> Any:
    remedy = f"Pass it to load() as {option}=, or its classes in custom_objects=."
    known = {*keras.saving.get_custom_objects(), *custom_objects}
    for node in _objects(config):
        kind = str(node["class_name"])
        name = node.get("config") if kind == "function" else node.get("registered_name")
        is_keras = _KERAS_CLASS.fullmatch(f"{node.get('module')}.{kind}")
        safe = _PLAIN_DATA.fullmatch(kind) or (is_keras and not _RUNS_CODE.search(kind))
        if kind == "function":
            is_module = node.get("module") in ("builtins", "keras.activations")
            safe = is_module and str(name) in _ACTIVATIONS
        if not safe and str(name) not in known:
            raise InputError(f"The stored {option} uses {name or kind}, which is code. {remedy}")
    try:
        return keras.saving.deserialize_keras_object(config, dict(custom_objects), safe_mode=True)
    except Exception as error:
        reason = describe(error)[:200]
        raise InputError(f"The stored {option} cannot be rebuilt ({reason}). {remedy}") from error


def cloned(network: keras.layers.Layer, shapes: Sequence[Sequence[int]]) -> keras.layers.Layer:
    """A copy, for inputs of these shapes. Its code is at hand, so none needs trusting."""
    layers = layers_of(network)
    functions = [getattr(layer, "activation", None) for layer in layers]
    code = {getattr(x, "__name__", ""): x for x in (*map(type, layers), *functions)}

    def clone_layer(layer: keras.layers.Layer) -> keras.layers.Layer:
        return (
            type(layer).from_config(layer.get_config())
            if getattr(layer, "weights", None)
            else layer
        )

    try:
        with keras.saving.custom_object_scope(code):
            if isinstance(network, keras.Sequential | keras.Function):
                twin = keras.models.clone_model(network, clone_function=clone_layer, recursive=True)
            else:
                twin = clone_layer(network)
        if not isinstance(twin, keras.Function):  # Which is built already.
            twin(one_or_all([keras.Input(shape) for shape in shapes]))
        twin.set_weights(network.get_weights())
    except Exception as error:
        raise InputError(
            f"The network cannot be copied ({describe(error)[:200]}). Give it a get_config(), "
            "or give the agent a function that makes it."
        ) from error
    return twin


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        if "class_name" in node:
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _objects(child)
