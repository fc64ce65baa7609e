"""Runs convolutions on a large batch in chunks. On the CPU, the gradient of one whose input is
over about half a gigabyte takes a hundred times longer for each image."""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfreinforce.model.tracing import current_form

CHUNK_BYTES = 2**28


def chunks_for(rows: int, shapes: Sequence[Sequence[int]]) -> int:
    """How many a batch of features needs. It is a power of two, so that few graphs are traced."""
    size = 4 * rows * max((math.prod(shape) for shape in shapes if len(shape) > 1), default=0)
    return 2 ** math.ceil(math.log2(max(1, size / CHUNK_BYTES)))


def in_chunks(function: Callable[..., tf.Tensor], *inputs: tf.Tensor) -> tf.Tensor:
    if (count := current_form().chunks) == 1:
        return function(*inputs)
    sizes = (tf.shape(inputs[0])[0] + tf.range(count)) // count
    parts = zip(*(tf.split(x, sizes, num=count) for x in inputs), strict=True)
    return tf.concat([function(*part) for part in parts], 0)
