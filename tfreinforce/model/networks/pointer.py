"""The built-in network for choosing among items."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tfreinforce.model.items import ItemEncoder
from tfreinforce.model.networks.body import Body
from tfreinforce.model.networks.linear import Linear, normalized
from tfreinforce.model.networks.taps import Affine

HEADS, KEY = 2, 8
DIV = 2
MASKKEYS = 0
GAIN = 0.5
FF = 1


class PointerBody(Body):
    """Gives [batch, items, width]: each item in the light of the others. All go through the same
    weights and meet only in sums, so their order and their number play no part."""

    def __init__(self, encoder: ItemEncoder, hidden_sizes: Sequence[int], extra: int) -> None:
        """`extra` is the number of further columns that each item comes with."""
        super().__init__()
        (_, features), *context = encoder.shapes
        self.width = width = max(hidden_sizes, default=64) // DIV
        self.embedding = Linear(features + extra, width, gain=1.0, bias=None)
        self.context = Linear(context[0][0], width, gain=1.0) if context else None
        self.blocks = [Block(width, units * FF // DIV) for units in hidden_sizes]
        self.built = True

    def call(self, features: list[tf.Tensor], extra: list[tf.Tensor]) -> tf.Tensor:
        hidden = self.embedding.call(tf.concat([features[0], *extra], 2))
        if self.context:
            hidden += tf.expand_dims(self.context.call(features[1]), 1)
        hidden = tf.nn.relu(normalized(hidden))
        for block in self.blocks:
            hidden = block.call(hidden, extra)
        return hidden

    def affines(self) -> list[Affine]:
        linears = [self.embedding, self.context, *(x for each in self.blocks for x in each.linears)]
        return [linear.affine() for linear in linears if linear]


class Block(keras.layers.Layer):
    """Self-attention, then a dense layer over each item and what it has gathered."""

    def __init__(self, width: int, units: int) -> None:
        super().__init__(dtype="float32")
        self.linears = [
            Linear(width, 3 * HEADS * KEY, gain=1.0),
            Linear(width + HEADS * KEY, units, gain=1.0, bias=None),
        ] + ([Linear(units, width, gain=GAIN)] if FF > 1 else [])
        self.built = True

    def call(self, hidden: tf.Tensor, extra) -> tf.Tensor:
        parts = tf.split(self.linears[0].call(hidden), 3 * HEADS, 2)
        bias = tf.transpose(extra[0] - 1, [0, 2, 1]) * MASKKEYS if MASKKEYS and extra else None
        gathered = []
        for query, key, value in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            scores = tf.matmul(query, key, transpose_b=True)
            gathered.append(
                tf.matmul(tf.nn.softmax(scores if bias is None else scores + bias), value)
            )
        new = tf.nn.relu(normalized(self.linears[1].call(tf.concat([hidden, *gathered], 2))))
        return hidden + (self.linears[2].call(new) if FF > 1 else new)
