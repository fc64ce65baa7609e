"""One layer's share of the Fisher matrix, as the Kronecker product of two running moments."""

import math
from collections.abc import Sequence

import tensorflow as tf

from tfreinforce.learning.graphs import when
from tfreinforce.model.networks.taps import Affine

DAMPING = 0.01
# A moment costs the square of its width for each row, and its inverse the cube. So a wide layer
# adds only a sample of each batch, and keeps its inverses for more batches.
PRODUCTS, MIN_ROWS, MIN_SAMPLES = 2**24, 128, 16
WIDTH_PER_BATCH = 24


class LayerCurvature:
    """(second moment of the layer's inputs) ⊗ (that of the score's slope at its outputs)."""

    def __init__(self, affine: Affine) -> None:
        self.affine = affine
        self._moments, self._inverses = ([zeros(n, n) for n in affine.shape] for _ in range(2))
        self._width, self._batches = max(affine.shape), zeros()
        self.variables = [*self._moments, *self._inverses, self._batches]

    def observe(
        self, uses: Sequence[tuple[tf.Tensor, tf.Tensor]], steps: tf.Tensor, share: tf.Tensor
    ) -> None:
        """Blend in a batch of `steps`, from the inputs and slopes of each use of the layer."""
        samples = [self._sample(*use) for use in uses]
        inputs, slopes = (tf.concat(rows, 0) for rows in zip(*samples, strict=True))
        places = sum(tf.cast(tf.size(slope), tf.float32) for _, slope in uses) / slopes.shape[1]
        batches = self._batches.assign_add(1)
        share = tf.maximum(1 / batches, share)
        weight = share / tf.cast(tf.shape(inputs)[0], tf.float32)
        moments = [
            moment.assign((1 - share) * moment + scale * tf.matmul(rows, rows, transpose_a=True))
            for moment, rows, scale in zip(
                self._moments, (inputs, slopes), (weight, weight * places / steps), strict=True
            )
        ]

        def invert() -> None:
            for variable, inverse in zip(self._inverses, _damped_inverses(moments), strict=True):
                variable.assign(inverse)

        # The first moments change fast, so the wait grows with their age.
        wait = tf.minimum(self._width / WIDTH_PER_BATCH + 1, tf.sqrt(batches)) // 1
        is_due = (batches % wait == 0) | (self._inverses[1][0, 0] == 0)  # Or it has none yet.
        when(is_due, invert)

    def inverses(self) -> list[tf.Tensor]:
        return list(map(tf.identity, self._inverses))

    def _sample(self, inputs: tf.Tensor, slopes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        places = math.prod(size or 1 for size in slopes.shape[1:-1])
        most = max(MIN_SAMPLES, max(MIN_ROWS, PRODUCTS // self._width**2) // places)
        count = tf.shape(inputs)[0]
        chosen = tf.range(0, count, (count - 1) // most + 1)
        slopes = tf.reshape(tf.gather(slopes, chosen), [-1, slopes.shape[-1]])
        return self.affine.rows(tf.gather(inputs, chosen)), slopes


def zeros(*shape: int) -> tf.Variable:
    return tf.Variable(tf.zeros(shape), trainable=False)


def _damped_inverses(moments: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """The damping is split between the two in proportion to their sizes."""
    diagonals = list(map(tf.linalg.diag_part, moments))
    sizes = [tf.reduce_mean(diagonal) + 1e-12 for diagonal in diagonals]
    ridge = tf.sqrt(DAMPING / sizes[0] / sizes[1]) + 1e-5
    return [
        tf.linalg.inv(tf.linalg.set_diag(moment, diagonal + ridge * size))
        for moment, diagonal, size in zip(moments, diagonals, sizes, strict=True)
    ]
