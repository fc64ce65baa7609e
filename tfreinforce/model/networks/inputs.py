"""How a user's network takes an observation: as the encoder's features, or by leaves' names."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfreinforce.errors import InputError
from tfreinforce.model.features import Encoder, is_given_raw, reshape
from tfreinforce.spaces.images import image_shape, is_image
from tfreinforce.spaces.leaves import Leaf


class Inputs:
    """The encoder's features, in order."""

    raw_leaves: frozenset[int] = frozenset()  # Those that it passes on unchanged.

    def __init__(self, encoder: Encoder) -> None:
        self.specs = [tf.TensorSpec([None, *shape]) for shape in encoder.shapes]

    def read(self, encoder: Encoder, observations: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return encoder.call(observations)

    def arranged(self, features: Sequence[Any]) -> Any:
        """As the network's argument."""
        return one_or_all(features)


class NamedInputs(Inputs):
    """For each of a model's inputs, the leaf of a Dict that has its name."""

    def __init__(self, encoder: Encoder, structure: Any, leaves: list[int]) -> None:
        tensors = keras.tree.flatten(structure)
        self.specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors]
        self.raw_leaves = frozenset(i for i in leaves if is_given_raw(encoder.layout.leaves[i]))
        self._structure, self._leaves = structure, leaves

    def read(self, encoder: Encoder, observations: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return [
            reshape(tf.cast(encoder.leaf(index, observations), spec.dtype), shape)
            for index, spec in zip(self._leaves, self.specs, strict=True)
            for shape in [_shape_for(spec.shape[1:], encoder.layout.leaves[index])]
        ]

    def arranged(self, features: Sequence[Any]) -> Any:
        return keras.tree.pack_sequence_as(self._structure, list(features))


def inputs_of(network: keras.layers.Layer, encoder: Encoder, option: str) -> Inputs:
    """By name, if that is how the model was meant: one that fits the features by their order,
    and not the leaves, has only happened on a leaf's name."""
    in_order, leaves = Inputs(encoder), encoder.layout.leaves
    by_name = {_name(leaf.path): index for index, leaf in enumerate(leaves) if leaf.path}
    if encoder.is_plain or not by_name or not getattr(network, "inputs", None):
        return in_order
    structure = network.inputs[0] if isinstance(network, keras.Sequential) else network.input
    is_dict = isinstance(structure, dict)
    paths, tensors = zip(*keras.tree.flatten_with_path(structure), strict=True)
    names = list(map(_name, paths)) if is_dict else [tensor.name for tensor in tensors]
    problems = [
        _problem(name, tensor, leaves[by_name[name]] if name in by_name else None, list(by_name))
        for name, tensor in zip(names, tensors, strict=True)
    ]
    if not any(problems):
        return NamedInputs(encoder, structure, [by_name[name] for name in names])
    fits_in_order = [x.shape[1:] for x in tensors] == list(map(tuple, encoder.shapes))
    if is_dict or (not fits_in_order and (len(names) > 1 or names[0] in by_name)):
        raise InputError(f"The {option}'s {next(filter(None, problems))}")
    return in_order


def one_or_all(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def squeezed(shape: Sequence[Any]) -> list[Any]:
    return [size for size in shape if size != 1]


def _problem(name: str, tensor: Any, leaf: Leaf | None, known: list[str]) -> str | None:
    if leaf is None:
        return f"input {name!r} is none of the observation's leaves, which are {known}."
    if _shape_for(tensor.shape[1:], leaf) is None:
        own = image_shape(leaf) if is_image(leaf) else leaf.shape
        return f"input {name!r} must have shape {own}, as {leaf.name} has: got {tensor.shape[1:]}."
    return None


def _shape_for(declared: Sequence[int | None], leaf: Leaf) -> Any:
    """The leaf's shape as that input takes it, which may differ by axes of one; or None."""
    own = image_shape(leaf) if is_image(leaf) else leaf.shape
    if tf.TensorShape(declared).is_compatible_with(own):
        return own
    fits = squeezed(declared) == squeezed(own)
    return tuple(declared) if fits else None


def _name(path: Sequence[Any]) -> str:
    return "_".join(map(str, path))
