"""One layer's share of the Fisher matrix, as the Kronecker product of two running moments."""

import math
from collections.abc import Sequence

import tensorflow as tf

from tfreinforce.learning.graphs import when
from tfreinforce.model.networks.taps import Affine

DAMPING = 0.01
MAX_WIDTH = 2048  # Of a wider moment, only the diagonal is kept.
# A moment costs the square of its width for each row, and its inverse the cube. So a wide layer
# adds only a sample of each batch, and keeps its inverses for more batches.
PRODUCTS, MIN_ROWS, MIN_SAMPLES = 2**24, 128, 16
WIDTH_PER_BATCH = 24


class LayerCurvature:
    """(second moment of the layer's inputs) ⊗ (that of the score's slope at its outputs)."""

    def __init__(self, affine: Affine) -> None:
        self.affine = affine
        *inputs, outputs = affine.kernel.shape
        self.shape = (math.prod(inputs) + (affine.bias is not None), outputs)
        shapes = [(width,) if width > MAX_WIDTH else (width, width) for width in self.shape]
        self._moments, self._inverses = ([zeros(*shape) for shape in shapes] for _ in range(2))
        self._width = max(shape[0] if len(shape) == 2 else 1 for shape in shapes)
        self._batches = zeros()
        self.variables = [*self._moments, *self._inverses, self._batches]

    def observe(
        self, uses: Sequence[tuple[tf.Tensor, tf.Tensor]], steps: tf.Tensor, share: tf.Tensor
    ) -> list[tf.Tensor]:
        """Blend in a batch of `steps`, from the inputs and slopes of each use of the layer.
        Gives the inverses."""
        samples = [self._sample(*use) for use in uses]
        inputs, slopes = (tf.concat(rows, 0) for rows in zip(*samples, strict=True))
        places = sum(tf.cast(tf.size(slope), tf.float32) for _, slope in uses) / self.shape[1]
        batches = self._batches.assign_add(1)
        share = tf.maximum(1 / batches, share)
        weight = share / tf.cast(tf.shape(inputs)[0], tf.float32)
        moments = [
            moment.assign((1 - share) * moment + scale * _products(rows, moment.shape.rank))
            for moment, rows, scale in zip(
                self._moments, (inputs, slopes), (weight, weight * places / steps), strict=True
            )
        ]

        def invert() -> None:
            for variable, inverse in zip(self._inverses, _damped_inverses(moments), strict=True):
                variable.assign(inverse)

        # The first moments change fast, so the wait grows with their age.
        wait = tf.minimum(self._width / WIDTH_PER_BATCH + 1, tf.sqrt(batches)) // 1
        is_due = (batches % wait == 0) | (tf.reshape(self._inverses[1], [-1])[0] == 0)
        when(is_due, invert)
        return list(map(tf.identity, self._inverses))

    def _sample(self, inputs: tf.Tensor, slopes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        places = math.prod(size or 1 for size in slopes.shape[1:-1])
        most = max(MIN_SAMPLES, max(MIN_ROWS, PRODUCTS // self._width**2) // places)
        count = tf.shape(inputs)[0]
        chosen = tf.range(0, count, (count - 1) // most + 1)
        slopes = tf.reshape(tf.gather(slopes, chosen), [-1, self.shape[1]])
        return self.affine.rows(tf.gather(inputs, chosen)), slopes


def preconditioned(gradient: tf.Tensor, inverses: Sequence[tf.Tensor]) -> tf.Tensor:
    left, right = inverses
    gradient = left @ gradient if left.shape.rank == 2 else left[:, None] * gradient
    return gradient @ right if right.shape.rank == 2 else gradient * right


def zeros(*shape: int) -> tf.Variable:
    return tf.Variable(tf.zeros(shape), trainable=False)


def _products(rows: tf.Tensor, rank: int) -> tf.Tensor:
    return tf.matmul(rows, rows, transpose_a=True) if rank == 2 else tf.reduce_sum(rows**2, 0)


def _damped_inverses(moments: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """The damping is split between the two in proportion to their sizes."""
    diagonals = [tf.linalg.diag_part(x) if x.shape.rank == 2 else x for x in moments]
    sizes = [tf.reduce_mean(diagonal) + 1e-12 for diagonal in diagonals]
    ridge = tf.sqrt(DAMPING / sizes[0] / sizes[1]) + 1e-5
    return [
        tf.linalg.inv(tf.linalg.set_diag(moment, diagonal + ridge * size))
        if moment.shape.rank == 2
        else 1 / (moment + ridge * size)
        for moment, diagonal, size in zip(moments, diagonals, sizes, strict=True)
    ]
