"""The built-in network's layers for an image."""

import math
from collections.abc import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from tfreinforce.model.networks.chunks import in_chunks
from tfreinforce.model.tracing import current_form
from tfreinforce.spaces.images import MIN_IMAGE_SIDE

PATCH = 4  # Pixels. The first layer costs the most, so its patches hardly overlap.
MAX_CELLS, MAX_OUTPUTS = 25, 512  # Of the last layer. K-FAC inverts a matrix as wide as that.
PLAIN = ((16, 8, 4), (32, 4, 2))  # The layers of Mnih et al.'s 2013 Atari network.


def convolutions(shape: tuple[int, ...], plain: bool) -> keras.Model:
    layers = [
        keras.layers.Conv2D(
            filters,
            size,
            strides,
            activation="relu",
            kernel_initializer=keras.initializers.Orthogonal(2**0.5),
            data_format="channels_last",
            dtype="float32",
        )
        for filters, size, strides in (PLAIN if plain else _fitted(np.array(shape[:2])))
    ]
    return keras.Sequential([keras.Input(shape, dtype="float32"), *layers])


def convolve(network: keras.Model, images: tf.Tensor) -> tf.Tensor:
    """Where a kernel is an input, as when acting, LiteRT's convolution takes three times as long
    as its product with the patches."""
    if not current_form().unfolded:
        return in_chunks(network, images)
    for layer in network.layers:
        rows = _patches(images, layer.input.shape[1:], layer.kernel_size, layer.strides)
        kernel = tf.reshape(layer.kernel, [-1, layer.filters])
        images = layer.activation(tf.nn.bias_add(tf.matmul(rows, kernel), layer.bias))
    return tf.reshape(images, [-1, *network.output_shape[1:]])


def _patches(
    images: tf.Tensor, shape: Sequence[int], size: Sequence[int], strides: Sequence[int]
) -> tf.Tensor:
    """A row for each place of a window in each image of that shape."""
    height, width, channels = shape
    run = math.gcd(width, size[1], strides[1])  # Pixels that always go together.
    runs = np.arange(height * width // run).reshape(height, -1)
    windows = np.lib.stride_tricks.sliding_window_view(runs, (size[0], size[1] // run))
    chosen = windows[:: strides[0], :: strides[1] // run].ravel().astype(np.int32)
    gathered = tf.gather(tf.reshape(images, [-1, runs.size, run * channels]), chosen, axis=1)
    return tf.reshape(gathered, [-1, math.prod(size) * channels])


def _fitted(sides: np.ndarray) -> Iterator[tuple[int, list[int], list[int]]]:
    """Filters, size and strides of layers that halve the image until it is small. Each size is
    such that no row or column is left over."""
    is_small = sides.min() < MIN_IMAGE_SIDE  # A grid, in which each cell matters.
    if is_small:
        yield 16, [3, 3], [1, 1]
        sides = sides - 2
    else:
        yield 16, (PATCH + sides % PATCH).tolist(), [PATCH, PATCH]
        sides = sides // PATCH
    while sides.prod() > MAX_CELLS:
        size = np.minimum(2 + sides % 2 if is_small else 4 - sides % 2, sides)
        sides = (sides - size) // 2 + 1
        filters = 32 if sides.prod() > MAX_CELLS else min(64, MAX_OUTPUTS // sides.prod())
        yield int(filters), size.tolist(), [2, 2]
