"""The built-in network's layers for an image."""

from collections.abc import Iterator

import keras
import numpy as np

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


def _fitted(sides: np.ndarray) -> Iterator[tuple[int, list[int], list[int]]]:
    """Filters, size and strides of layers that halve the image until it is small. Each size is
    such that no row or column is left over."""
    yield 16, (PATCH + sides % PATCH).tolist(), [PATCH, PATCH]
    sides = sides // PATCH
    while sides.prod() > MAX_CELLS:
        size = np.minimum(4 - sides % 2, sides)
        sides = (sides - size) // 2 + 1
        filters = 32 if sides.prod() > MAX_CELLS else min(64, MAX_OUTPUTS // sides.prod())
        yield int(filters), size.tolist(), [2, 2]
